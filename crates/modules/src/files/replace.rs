use callsheet_regex::Flags;

use crate::disk::{Attributes, Encoding, TextFile, WriteOptions};
use crate::pattern::Pattern;
use crate::prelude::*;
use crate::text::non_empty;

/// Replaces every match of a regular expression in a file.
#[derive(Args)]
pub(crate) struct Replace {
    /// The file.
    #[arg(alias = "dest destfile name")]
    path: HostPath,
    /// What to find; `^` and `$` match at every line.
    regexp: String,
    /// What to put there, with `\1` or `\g<name>` for groups.
    #[arg(default = "")]
    replace: String,
    /// Only look after the first match of this.
    after: Option<String>,
    /// Only look before a match of this.
    before: Option<String>,
    /// The file's encoding. UTF-8 and Latin-1 are native.
    encoding: Encoding,
    #[arg(flatten)]
    write_options: WriteOptions,
    #[arg(flatten)]
    attributes: Attributes,
}

impl Module for Replace {
    const UNDOABLE: bool = true;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        let file = TextFile::open(host, plan, &self.path, self.encoding)?
            .with_universal_newlines(host.rules.normalizes_line_ends);
        if !file.exists {
            bail!("Path {} does not exist !", self.path; "rc" => 257);
        }
        host.set("rc", 0);
        let text = &file.text;
        let mut range = 0..text.len();
        if let Some(bounds) = self.bounds() {
            let found = Pattern::with(&bounds, Flags { dot_all: true, ..Flags::default() })?.search(text)?;
            let Some(part) = found.and_then(|found| found.named("subsection")) else {
                host.set("msg", format!("Pattern for before/after params did not match the given file: {bounds}"));
                return Ok(());
            };
            let start = part.as_ptr().addr() - text.as_ptr().addr();
            range = start..start + part.len();
        }
        let (part, count) = Pattern::multiline(&self.regexp)?.replace_all(&text[range.clone()], &self.replace)?;
        let new = [&text[..range.start], &part, &text[range.end..]].concat();
        let diff = file.plain_diff(&new);
        let new = (new != *text).then(|| (new, format!("{count} replacements made")));
        let shows_diff = new.is_some() && host.wants_diff();
        file.save(host, plan, new, &self.attributes, &self.write_options)?;
        if shows_diff {
            host.set("diff", diff)
        } else {
            host.unset("diff")
        }
        Ok(())
    }

    fn unsupported(args: &Map) -> Option<String> {
        Encoding::unsupported(args)
    }
}

impl Replace {
    fn bounds(&self) -> Option<String> {
        match (non_empty(&self.after), non_empty(&self.before)) {
            (Some(after), Some(before)) => Some(format!("{after}(?P<subsection>.*?){before}")),
            (Some(after), None) => Some(format!("{after}(?P<subsection>.*)")),
            (None, Some(before)) => Some(format!("(?P<subsection>.*){before}")),
            (None, None) => None,
        }
    }
}

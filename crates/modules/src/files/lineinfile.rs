use crate::disk::{Attributes, Encoding, TextFile, WriteOptions};
use crate::pattern::Pattern;
use crate::prelude::*;

/// Keeps one line in a file, or keeps matching lines out of it.
#[derive(Args)]
#[arg(exclusive = "insertbefore insertafter", exclusive = "regexp search_string")]
pub(crate) struct LineInFile {
    /// The file.
    #[arg(alias = "dest destfile name")]
    path: HostPath,
    /// Whether the line should be there.
    #[arg(default = "present")]
    state: Presence,
    /// The line.
    #[arg(alias = "value")]
    line: Option<String>,
    /// Finds the line to replace (the last match), or the lines to remove.
    #[arg(alias = "regex")]
    regexp: Option<String>,
    /// The same, by plain text.
    search_string: Option<String>,
    /// Fill `regexp`'s groups into `line`; with no match, add nothing.
    backrefs: bool,
    /// A new line goes after the last match of this, or at `EOF`.
    #[arg(empty_is_unset)]
    insertafter: Option<String>,
    /// A new line goes before the last match of this, or at `BOF`.
    #[arg(empty_is_unset)]
    insertbefore: Option<String>,
    /// Take first matches instead of last ones.
    firstmatch: bool,
    /// Make the file if it is missing.
    create: bool,
    /// The file's encoding. UTF-8 and Latin-1 are native.
    encoding: Encoding,
    #[arg(flatten)]
    write_options: WriteOptions,
    #[arg(flatten)]
    attributes: Attributes,
}

impl Module for LineInFile {
    const UNDOABLE: bool = true;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        if self.backrefs && self.search_string.is_some() {
            bail!("parameters are mutually exclusive: backrefs|search_string");
        }
        let remedy = " If this is desired, use '^' to match every line in the file and avoid this warning.";
        for (pattern, name, remedy) in
            [(&self.regexp, "regular expression", remedy), (&self.search_string, "search string", "")]
        {
            if pattern.as_deref() == Some("") {
                host.warn(format!(
                    "The {name} is an empty string, which will match every line in the file. This may have unintended \
                     consequences, such as replacing the last line in the file rather than appending.{remedy}"
                ));
            }
        }
        let mut file = TextFile::open(host, plan, &self.path, self.encoding)?
            .with_universal_newlines(host.rules.normalizes_line_ends);
        file.backup_key = "backup";
        let new = match self.state {
            Presence::Present => {
                let Some(line) = &self.line else { bail!("line is required with state=present") };
                if self.backrefs && self.regexp.is_none() {
                    bail!("regexp is required with backrefs=true");
                }
                if !file.exists && !self.create {
                    bail!("Destination {} does not exist !", self.path; "rc" => 257);
                }
                self.with_line(host, &file.text, line)?
            }
            Presence::Absent if self.regexp.is_none() && self.search_string.is_none() && self.line.is_none() => {
                bail!("one of line, search_string, or regexp is required with state=absent")
            }
            Presence::Absent if !file.exists => {
                host.set("msg", "file not present");
                return Ok(());
            }
            Presence::Absent => {
                let (text, found) = self.without_lines(host, &file.text)?;
                host.set("found", found);
                (found > 0).then(|| (text, format!("{found} line(s) removed")))
            }
        };
        host.set("backup", "");
        file.save(host, plan, new, &self.attributes, &self.write_options)
    }

    fn unsupported(args: &Map) -> Option<String> {
        Encoding::unsupported(args)
    }
}

fn bare(line: &str) -> &str {
    line.trim_end_matches(['\r', '\n'])
}

impl LineInFile {
    /// The lines that `regexp` or `search_string` selects.
    fn selected(&self, lines: &[&str], regexp: Option<&Pattern>) -> Result<Vec<usize>> {
        match (regexp, &self.search_string) {
            (Some(regexp), _) => regexp.matching(lines),
            (_, Some(text)) => Ok((0..lines.len()).filter(|index| lines[*index].contains(text)).collect()),
            _ => Ok(Vec::new()),
        }
    }

    fn choose(&self, matches: Vec<usize>) -> Option<usize> {
        if self.firstmatch { matches.first() } else { matches.last() }.copied()
    }

    fn with_line(&self, host: &Host, text: &str, line: &str) -> Result<Option<(String, String)>> {
        let lines: Vec<&str> = text.split_inclusive('\n').collect();
        let regexp = self.regexp.as_deref().map(|regexp| Pattern::for_lines(regexp, host)).transpose()?;
        let replace = |index: usize, new: &str| {
            let new = format!("{new}{}", if new.ends_with('\n') { "" } else { "\n" });
            let text = || [&lines[..index], &[&*new], &lines[index + 1..]].concat().concat();
            (lines[index] != new).then(|| (text(), "line replaced".to_owned()))
        };
        if let Some(index) = self.choose(self.selected(&lines, regexp.as_ref())?) {
            return Ok(match regexp.filter(|_| self.backrefs) {
                Some(regexp) => replace(index, &regexp.expand(lines[index], line)?),
                None => replace(index, line),
            });
        }
        let anchor = self.insertafter.as_deref().or(self.insertbefore.as_deref()).unwrap_or("EOF");
        let anchored = match anchor {
            "BOF" => None,
            "EOF" if self.insertbefore.is_none() => None,
            _ => {
                let mut matches = Pattern::for_lines(anchor, host)?.matching(&lines)?;
                matches.retain(|index| bare(lines[*index]) != line);
                self.choose(matches)
            }
        };
        // With `firstmatch`, Ansible stops looking for the line itself at the anchor.
        let searched = anchored.filter(|_| self.firstmatch).map_or(lines.len(), |index| index + 1);
        if let Some(index) = lines[..searched].iter().rposition(|old| bare(old) == line) {
            return Ok(replace(index, line));
        }
        let after = usize::from(self.insertafter.is_some());
        let at = anchored.map_or(if anchor == "BOF" { 0 } else { lines.len() }, |index| index + after);
        if self.backrefs || (after == 1 && lines.get(at).is_some_and(|next| bare(next) == line)) {
            return Ok(None);
        }
        let head = lines[..at].concat();
        let end = if head.is_empty() || head.ends_with(['\n', '\r']) { "" } else { "\n" };
        Ok(Some((format!("{head}{end}{line}\n{}", lines[at..].concat()), "line added".into())))
    }

    fn without_lines(&self, host: &Host, text: &str) -> Result<(String, usize)> {
        let lines: Vec<&str> = text.split_inclusive('\n').collect();
        let regexp = self.regexp.as_deref().map(|regexp| Pattern::for_lines(regexp, host)).transpose()?;
        let unwanted = match &self.line {
            Some(line) if regexp.is_none() && self.search_string.is_none() => {
                (0..lines.len()).filter(|index| bare(lines[*index]) == line).collect()
            }
            _ => self.selected(&lines, regexp.as_ref())?,
        };
        let kept = lines.iter().enumerate().filter(|(index, _)| unwanted.binary_search(index).is_err());
        Ok((kept.map(|(_, line)| *line).collect(), unwanted.len()))
    }
}

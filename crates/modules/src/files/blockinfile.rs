use crate::disk::{Attributes, Encoding, TextFile, WriteOptions};
use crate::pattern::Pattern;
use crate::prelude::*;

/// Keeps a block of lines between two markers in a file.
#[derive(Args)]
#[arg(exclusive = "insertbefore insertafter")]
pub(crate) struct BlockInFile {
    /// The file.
    #[arg(alias = "dest destfile name")]
    path: HostPath,
    /// Whether the block should be there.
    #[arg(default = "present")]
    state: Presence,
    /// The lines. An empty block is removed, markers included.
    #[arg(default = "", alias = "content")]
    block: String,
    /// The marker line; `{mark}` stands for the next two.
    #[arg(default = "# {mark} ANSIBLE MANAGED BLOCK")]
    marker: String,
    /// The word in the opening marker.
    #[arg(default = "BEGIN")]
    marker_begin: String,
    /// The word in the closing marker.
    #[arg(default = "END")]
    marker_end: String,
    /// A new block goes after the last match of this, or at `EOF`.
    insertafter: Option<String>,
    /// A new block goes before the last match of this, or at `BOF`.
    insertbefore: Option<String>,
    /// Keep a blank line before the block.
    prepend_newline: bool,
    /// Keep a blank line after the block.
    append_newline: bool,
    /// Make the file if it is missing.
    create: bool,
    /// The file's encoding. UTF-8 and Latin-1 are native.
    encoding: Encoding,
    #[arg(flatten)]
    write_options: WriteOptions,
    #[arg(flatten)]
    attributes: Attributes,
}

impl Module for BlockInFile {
    const UNDOABLE: bool = true;

    fn plan<'a>(&'a self, host: &'a Host, plan: &mut Plan<'a>) -> Result<()> {
        let file = TextFile::open(host, plan, &self.path, self.encoding)?;
        if !file.exists && !self.create {
            bail!("Path {} does not exist !", self.path; "rc" => 257);
        }
        if !file.exists && self.state == Presence::Absent {
            host.set("msg", format!("File {} not present", self.path));
            return Ok(());
        }
        // Python ends a line at these too, and reads a backslash in a marker's word as an escape.
        let has_other_line_ends = file
            .text
            .replace("\r\n", "")
            .contains(['\r', '\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}']);
        if has_other_line_ends || self.marker_begin.contains('\\') || self.marker_end.contains('\\') {
            fall_back!("unusual line ends, or a backslash in a marker");
        }
        let text = self.edited(host, &file.text)?;
        let message = match () {
            () if !file.exists => Some("File created"),
            () if text == file.text => None,
            () if self.has_block() => Some("Block inserted"),
            () => Some("Block removed"),
        };
        file.save(host, plan, message.map(|message| (text, message.into())), &self.attributes, &self.write_options)
    }

    fn unsupported(args: &Map) -> Option<String> {
        Encoding::unsupported(args)
    }
}

impl BlockInFile {
    fn has_block(&self) -> bool {
        self.state == Presence::Present && !self.block.is_empty()
    }

    fn edited(&self, host: &Host, text: &str) -> Result<String> {
        let lines: Vec<&str> = text.split_inclusive('\n').collect();
        let [begin, end] =
            [&self.marker_begin, &self.marker_end].map(|mark| self.marker.replace("{mark}", mark) + "\n");
        let last = |marker: &str| lines.iter().rposition(|line| *line == marker);
        let (from, to) = match last(&begin).zip(last(&end)) {
            Some((begin, end)) => (begin.min(end), begin.max(end) + 1),
            None => self.place(host, text, &lines).map(|at| (at, at))?,
        };
        let present = self.state == Presence::Present;
        let mut new = lines[..from].concat();
        if !new.is_empty() && !new.ends_with('\n') {
            new.push('\n');
        }
        if present && self.prepend_newline && from > 0 && lines[from - 1] != "\n" {
            new.push('\n');
        }
        if self.has_block() {
            new.extend([&*begin, &self.block, if self.block.ends_with('\n') { "" } else { "\n" }, &end]);
        }
        if present && self.append_newline && lines.get(to).is_some_and(|next| *next != "\n") {
            new.push('\n');
        }
        Ok(new + &lines[to..].concat())
    }

    /// The index of the line before which a new block goes.
    fn place(&self, host: &Host, text: &str, lines: &[&str]) -> Result<usize> {
        let (anchor, after) = match (self.insertafter.as_deref(), self.insertbefore.as_deref()) {
            (_, Some("BOF")) => return Ok(0),
            (Some("EOF"), _) | (None, None) => return Ok(lines.len()),
            (Some(anchor), _) => (anchor, true),
            (_, Some(anchor)) => (anchor, false),
        };
        let pattern = Pattern::for_lines(anchor, host)?;
        let flags = anchor.strip_prefix("(?").map(|rest| rest.split(|c: char| !c.is_ascii_alphabetic()).next());
        let line = if flags.flatten().is_some_and(|flags| flags.contains('m')) {
            pattern.line_span(text)?.map(|(start, end)| if after { end } else { start })
        } else {
            pattern.matching(lines)?.pop()
        };
        Ok(line.map_or(lines.len(), |line| line + usize::from(after)).min(lines.len()))
    }
}

//! Standard output, standard error and the log file.

use std::borrow::Cow;
use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use callsheet_events::Status;
use parking_lot::{Condvar, Mutex};

/// Lines wait this long for others, so that a fast run makes few writes and a slow one shows each at once.
const PATIENCE: Duration = Duration::from_millis(15);
const FULL_BYTES: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tone {
    Plain,
    Ok,
    Changed,
    Skip,
    Error,
    Unreachable,
    Warn,
    Deprecate,
    Debug,
    Verbose,
    Included,
    DiffAdd,
    DiffRemove,
    DiffLines,
}

impl From<Status> for Tone {
    fn from(status: Status) -> Self {
        match status {
            Status::Ok => Self::Ok,
            Status::Changed => Self::Changed,
            Status::Skipped => Self::Skip,
            Status::Failed => Self::Error,
            Status::Unreachable => Self::Unreachable,
        }
    }
}

/// The terminal's code for each tone. Empty when there is no colour.
#[derive(Default)]
pub struct Palette(Vec<(Tone, String)>);

impl Palette {
    /// Colours are named as in Ansible's settings; an unknown name gives none.
    pub fn new(names: impl IntoIterator<Item = (Tone, String)>) -> Self {
        Self(names.into_iter().filter_map(|(tone, name)| Some((tone, colour_code(&name)?))).collect())
    }
}

fn colour_code(name: &str) -> Option<String> {
    let number = |prefix: &str| name.strip_prefix(prefix)?.parse::<u16>().ok();
    let cube = number("rgb").map(|rgb| 16 + rgb / 100 * 36 + rgb / 10 % 10 * 6 + rgb % 10);
    if let Some(index) = number("color").or(cube).or(number("gray").map(|level| level.saturating_add(232))) {
        return Some(format!("38;5;{index}"));
    }
    let (bright, base) = match name {
        "dark gray" => (1, "black"),
        "bright gray" => (0, "gray"),
        "white" => (1, "gray"),
        "magenta" | "bright magenta" => (u8::from(name != "magenta"), "purple"),
        _ => name.strip_prefix("bright ").map_or((0, name), |base| (1, base)),
    };
    let index = ["black", "red", "green", "yellow", "blue", "purple", "cyan", "gray"]
        .iter()
        .position(|known| *known == base)?;
    Some(format!("{bright};3{index}"))
}

/// Control characters, and bytes that are not UTF-8, as visible escapes. Line ends and tabs stay.
pub(crate) fn harmless(text: &str) -> Cow<'_, str> {
    let is_suspect = |byte: &u8| matches!(byte, 0..=8 | 11..=31 | 127 | 0xc2 | 0xf4);
    if !text.as_bytes().iter().any(is_suspect) {
        return text.into();
    }
    let mut safe = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        if c.is_control() && !matches!(c, '\n' | '\t') && !text[at..].starts_with("\r\n") {
            safe.push_str(&format!("\\u{:04x}", u32::from(c)));
        } else {
            safe.push(c);
        }
    }
    callsheet_bytes::display(&safe).into_owned().into()
}

pub struct Screen {
    palette: Palette,
    /// The width of a banner.
    pub columns: usize,
    pending: Mutex<Vec<u8>>,
    filled: Condvar,
    /// The file, and what stands between the time and the text of each line.
    log: Option<(Mutex<File>, String)>,
    closed: AtomicBool,
    /// How many lines of progress are shown. The cursor stands at the end of the last.
    status_lines: AtomicUsize,
}

impl Screen {
    pub fn new(palette: Palette, columns: usize, log: Option<(File, &str)>) -> Arc<Self> {
        let log = log.map(|(file, user)| (Mutex::new(file), format!("p={} u={user} n=ansible", std::process::id())));
        let screen = Arc::new(Self {
            palette,
            columns,
            pending: Mutex::default(),
            filled: Condvar::new(),
            log,
            closed: AtomicBool::new(false),
            status_lines: AtomicUsize::new(0),
        });
        let flusher = screen.clone();
        std::thread::spawn(move || {
            loop {
                flusher.filled.wait_while(&mut flusher.pending.lock(), |pending| pending.is_empty());
                std::thread::sleep(PATIENCE);
                flusher.flush();
            }
        });
        screen
    }

    /// Whether standard output has no reader left.
    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed)
    }

    pub fn flush(&self) {
        self.write_out(&mut self.pending.lock());
    }

    fn write_out(&self, pending: &mut Vec<u8>) {
        let mut out = std::io::stdout().lock();
        if !pending.is_empty() && out.write_all(pending).and_then(|()| out.flush()).is_err() {
            self.closed.store(true, Ordering::Relaxed);
        }
        pending.clear();
    }

    pub fn line(&self, tone: Tone, text: &str) {
        self.say(Stream::Out, &[(tone, text)]);
    }

    /// Writes the pieces as one line, ending it unless the last does.
    pub fn say(&self, stream: Stream, pieces: &[(Tone, &str)]) {
        let mut line = String::new();
        for (tone, text) in pieces {
            let text = harmless(text);
            match self.palette.0.iter().find(|(known, _)| known == tone) {
                None => line.push_str(&text),
                Some((_, code)) => {
                    let painted: Vec<_> = text
                        .split('\n')
                        .map(|part| if part.is_empty() { String::new() } else { format!("\x1b[{code}m{part}\x1b[0m") })
                        .collect();
                    line.push_str(&painted.join("\n"));
                }
            }
        }
        if !line.ends_with('\n') {
            line.push('\n');
        }
        self.write(stream, &line);
        self.log(pieces);
    }

    /// Writes to the log file alone.
    pub(crate) fn log(&self, pieces: &[(Tone, &str)]) {
        if let Some((file, origin)) = &self.log {
            let text: String = pieces.iter().map(|(_, text)| harmless(text)).collect();
            let level = match pieces.first() {
                Some((Tone::Error | Tone::Unreachable, _)) => "ERROR",
                Some((Tone::Warn | Tone::Deprecate, _)) => "WARNING",
                _ => "INFO",
            };
            let time = jiff::ZonedDateTime::now().strftime("%Y-%m-%d %H:%M:%S,%3f").to_string();
            let _ = file.lock().write_all(format!("{time} {origin} {level}| {}\n", text.trim_matches('\n')).as_bytes());
        }
    }

    /// Writes text of our own as it is, control codes included.
    pub fn write(&self, stream: Stream, text: &str) {
        let mut pending = self.pending.lock();
        self.erase_status(&mut pending);
        if stream == Stream::Err {
            self.write_out(&mut pending);
            let _ = std::io::stderr().write_all(text.as_bytes());
            return;
        }
        if pending.is_empty() {
            self.filled.notify_one();
        }
        pending.extend(text.as_bytes());
        if pending.len() > FULL_BYTES {
            self.write_out(&mut pending);
        }
    }

    fn erase_status(&self, pending: &mut Vec<u8>) {
        if let Some(above) = self.status_lines.swap(0, Ordering::Relaxed).checked_sub(1) {
            self.filled.notify_one();
            pending.extend(["\r\x1b[K", &"\x1b[A\x1b[K".repeat(above)].concat().as_bytes());
        }
    }

    /// Shows lines until anything is written over them.
    pub(crate) fn status(&self, lines: &[(Tone, String)]) {
        let mut pending = self.pending.lock();
        self.erase_status(&mut pending);
        if lines.is_empty() {
            return;
        }
        let painted = lines.iter().map(|(tone, text)| {
            let line: String = harmless(text).chars().take_while(|c| !"\r\n".contains(*c)).take(self.columns).collect();
            let code = self.palette.0.iter().find(|(known, _)| known == tone);
            code.map_or(line.clone(), |(_, code)| format!("\x1b[{code}m{line}\x1b[0m"))
        });
        // With wrapping off, the lines can be counted on a terminal of any width.
        pending.extend(format!("\x1b[?7l{}\x1b[?7h", painted.collect::<Vec<_>>().join("\n")).as_bytes());
        self.status_lines.store(lines.len(), Ordering::Relaxed);
        self.write_out(&mut pending);
    }

    pub fn banner(&self, title: &str) {
        let stars = "*".repeat(self.columns.saturating_sub(title.chars().count()).max(3));
        self.line(Tone::Plain, &format!("\n{title} {stars}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_codes_become_visible() {
        assert_eq!(harmless("a\x1b[2J\u{9b}b\rc\r\n\td é"), "a\\u001b[2J\\u009bb\\u000dc\r\n\td é");
    }

    #[test]
    fn colours_have_ansibles_codes() {
        let codes =
            ["green", "bright red", "dark gray", "color9", "rgb123", "gray2"].map(|name| colour_code(name).unwrap());
        assert_eq!(codes, ["0;32", "1;31", "1;30", "38;5;9", "38;5;67", "38;5;234"]);
    }
}

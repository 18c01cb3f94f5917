//! Standard output that is a command's whole result, rather than a run's progress.

use std::io::{IsTerminal, Write};
use std::process::{Command, Stdio};

use callsheet_config::{Config, keys};

/// A reader that has left, as `head` does, is no error.
pub fn print(text: &str) {
    let mut output = std::io::stdout().lock();
    let _ = output.write_all(text.as_bytes()).and_then(|()| output.flush());
}

/// Shows text in the user's pager if there is a terminal, and otherwise prints it, ending its last line.
pub fn page(text: &str, config: &Config) {
    let pager = config.text(keys::PAGER).filter(|pager| !pager.is_empty() && std::io::stdout().is_terminal());
    let paged = pager.and_then(|pager| {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &pager]).env("LESS", std::env::var_os("LESS").unwrap_or_else(|| "FRSX".into()));
        let mut shell = shell.stdin(Stdio::piped()).spawn().ok()?;
        let _ = shell.stdin.take()?.write_all(text.as_bytes());
        shell.wait().ok().filter(|status| status.code() != Some(127))
    });
    if paged.is_none() {
        print(text);
        print(if text.ends_with('\n') { "" } else { "\n" });
    }
}

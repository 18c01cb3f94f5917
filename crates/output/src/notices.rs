//! Warnings and explanations, which go to standard error whatever standard output shows.

use std::sync::Arc;

use callsheet_events::{Event, Sink};
use callsheet_source::Diagnostic;

use crate::{Screen, Stream, Tone, explain};

#[derive(Clone)]
pub struct Notices {
    pub screen: Arc<Screen>,
    pub verbosity: u8,
    /// Notes up to this level go to the log file, even if the screen does not get them.
    pub log_verbosity: u8,
    pub deprecations: bool,
    /// For a command that loads one project several times, and has shown its warnings.
    pub hides_warnings: bool,
}

impl Notices {
    pub fn error(&self, diagnostic: &Diagnostic) {
        let text = explain("error", diagnostic);
        let (first, rest) = text.split_once('\n').unwrap_or((&text, ""));
        self.screen.say(Stream::Err, &[(Tone::Error, first), (Tone::Plain, "\n"), (Tone::Plain, rest)]);
    }

    pub fn warning(&self, diagnostic: &Diagnostic) {
        if self.hides_warnings {
            return;
        }
        self.screen.say(Stream::Err, &[(Tone::Warn, &explain("[WARNING]", diagnostic))]);
    }
}

impl Sink for Notices {
    fn reads_loop_facts(&self) -> bool {
        false
    }

    fn emit(&mut self, event: &Event<'_>) {
        match event {
            Event::Warning(diagnostic) => self.warning(diagnostic),
            Event::Deprecation(text) if self.deprecations => {
                self.screen.say(Stream::Err, &[(Tone::Deprecate, "[DEPRECATION WARNING]: "), (Tone::Deprecate, text)])
            }
            Event::Noted { verbosity, text } if *verbosity <= self.verbosity => {
                self.screen.say(Stream::Err, &[(Tone::Verbose, text)])
            }
            Event::Noted { verbosity, text } if *verbosity <= self.log_verbosity => {
                self.screen.log(&[(Tone::Verbose, text)])
            }
            Event::Output { host, line, .. } => {
                self.screen.say(Stream::Err, &[(Tone::Skip, host), (Tone::Skip, " | "), (Tone::Plain, line)])
            }
            Event::Explained { diagnostic, task, hosts } => {
                let place = task.span.map(|span| format!(" ({span})")).unwrap_or_default();
                let whose = match hosts {
                    [] => return,
                    [only] => only.to_string(),
                    [first, second] => format!("{first} and {second}"),
                    [first, others @ ..] => format!("{first} and {} other hosts", others.len()),
                };
                self.error(
                    &(*diagnostic)
                        .clone()
                        .note(format!("in task \"{}\"{place}", task.name))
                        .note(format!("on {whose}")),
                );
            }
            _ => {}
        }
    }
}

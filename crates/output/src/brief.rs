//! The `minimal` and `oneline` callbacks, which ad hoc commands use.

use std::sync::Arc;

use callsheet_events::{Event, Outcome, Sink, Status};
use callsheet_value::{Value, json};

use crate::{Screen, Style, Tone, diff};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Brevity {
    Minimal,
    OneLine,
}

pub struct Brief {
    pub screen: Arc<Screen>,
    pub style: Style,
    pub brevity: Brevity,
}

impl Brief {
    pub(crate) fn line(&self, outcome: &Outcome) -> String {
        let (host, result) = (&outcome.host, &outcome.result);
        let text = |key| result.get(key).filter(|value| !value.is_none()).map(Value::to_text).unwrap_or_default();
        let state = match outcome.status {
            Status::Ok => "SUCCESS",
            Status::Changed => "CHANGED",
            Status::Failed => "FAILED",
            Status::Unreachable => "UNREACHABLE",
            Status::Skipped => return format!("{host} | SKIPPED"),
        };
        let is_command = ["command", "shell", "raw"].iter().any(|name| outcome.task.is_builtin(name))
            && outcome.status != Status::Unreachable
            && !result.contains("ansible_job_id");
        let code = result.get("rc").map_or("-1".into(), Value::to_text);
        let mark = if outcome.status.is_bad() { "!" } else { "" };
        let escaped = |key| text(key).replace('\n', "\\n").replace('\r', "\\r");
        match (self.brevity, is_command) {
            (Brevity::Minimal, true) => {
                format!("{host} | {state} | rc={code} >>\n{}{}{}\n", text("stdout"), text("stderr"), text("msg"))
            }
            (Brevity::Minimal, false) => {
                format!("{host} | {state}{mark} => {}", self.style.dump(self.style.abridged(outcome), true))
            }
            (Brevity::OneLine, _) if outcome.status == Status::Unreachable => {
                format!("{host} | UNREACHABLE!: {}", text("msg"))
            }
            (Brevity::OneLine, true) if text("stderr").is_empty() => {
                format!("{host} | {state} | rc={code} | (stdout) {}", escaped("stdout"))
            }
            (Brevity::OneLine, true) => {
                format!("{host} | {state} | rc={code} | (stdout) {} (stderr) {}", escaped("stdout"), escaped("stderr"))
            }
            (Brevity::OneLine, false) => {
                let options = json::Options {
                    indent: Some(if outcome.shown { 4 } else { 0 }),
                    sort_keys: true,
                    ensure_ascii: false,
                    ..Default::default()
                };
                let mut shown = self.style.abridged(outcome);
                if outcome.task.is_builtin("debug") {
                    shown.insert("changed", outcome.status == Status::Changed);
                }
                format!("{host} | {state}{mark} => {}", json::dump(&shown.into(), &options).replace('\n', ""))
            }
        }
    }
}

impl Sink for Brief {
    fn emit(&mut self, event: &Event<'_>) {
        match *event {
            Event::Item(outcome) if self.brevity == Brevity::Minimal => {
                diff::show(&self.screen, outcome, self.style.diff_context)
            }
            Event::Finished(outcome) => {
                if self.brevity == Brevity::Minimal {
                    diff::show(&self.screen, outcome, self.style.diff_context);
                }
                self.screen.line(outcome.status.into(), &self.line(outcome));
            }
            Event::Said(text) => self.screen.line(Tone::Plain, text),
            _ => {}
        }
    }
}

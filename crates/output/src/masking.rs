//! Keeps passwords and what came out of vaults from every sink. Only a `debug` task shows them, and not
//! even that shows the value of a module's `no_log` option.

use std::collections::HashSet;
use std::sync::Arc;

use callsheet_events::{Event, Outcome, Sink, TaskInfo};
use callsheet_source::Diagnostic;
use callsheet_value::{Dict, Value};
use callsheet_vault::Keyring;

use crate::finder::{self, Finder};

const MASK: &str = "********";
/// A shorter value is masked only where it stands alone: within other text it may be an ordinary word, and hiding
/// that word everywhere would give it away.
const SHORTEST: usize = 8;

pub struct Masked<S> {
    inner: S,
    keyring: Arc<Keyring>,
    secrets: Finder,
    short: HashSet<Arc<str>>,
    /// How many of the keyring's secrets have been taken.
    taken: usize,
}

impl<S> Masked<S> {
    pub fn new(inner: S, keyring: Arc<Keyring>) -> Self {
        Self { inner, keyring, secrets: Finder::default(), short: HashSet::new(), taken: 0 }
    }

    /// Whether there is anything to mask.
    fn catch_up(&mut self) -> bool {
        let new = self.keyring.secrets_after(self.taken);
        if !new.is_empty() {
            self.taken += new.len();
            self.short.extend(new.iter().filter(|secret| (1..SHORTEST).contains(&secret.len())).cloned());
            // A result may hold a secret whole, or line by line.
            let forms = new.iter().flat_map(|secret| {
                secret.lines().map(str::trim).filter(|line| line.len() >= SHORTEST).chain([&**secret])
            });
            forms.filter(|secret| secret.len() >= SHORTEST).for_each(|secret| self.secrets.add(secret));
        }
        self.taken > 0
    }

    fn text(&self, text: &str) -> String {
        if self.short.contains(text.trim()) {
            return MASK.to_owned();
        }
        finder::masked(text, self.secrets.find(text.as_bytes()), MASK)
    }

    fn value(&self, value: &Value) -> Value {
        match value {
            Value::Str(text) => match self.text(text) {
                unchanged if unchanged == **text && text.is_secret() && !text.is_empty() => MASK.into(),
                masked => text.derive(masked).into(),
            },
            Value::Vaulted(_) => MASK.into(),
            other => other.try_map(|member| Ok::<_, ()>(Some(self.value(member)))).unwrap_or_default(),
        }
    }

    fn dict(&self, dict: &Dict) -> Dict {
        dict.iter().map(|(key, value)| (key, self.value(value))).collect()
    }

    fn task(&self, task: &TaskInfo) -> Arc<TaskInfo> {
        Arc::new(TaskInfo { name: self.text(&task.name), args: self.dict(&task.args), ..task.clone() })
    }

    fn outcome(&self, outcome: &Outcome) -> Outcome {
        let mut masked = Outcome { task: self.task(&outcome.task), ..outcome.clone() };
        if !outcome.task.is_builtin("debug") {
            masked.result = self.dict(&outcome.result);
            masked.label = outcome.label.as_ref().map(|label| self.value(label));
        } else if let withheld @ [_, ..] = &mut self.keyring.withheld()[..] {
            withheld.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
            masked.result = outcome.result.iter().map(|(key, value)| (key, without(value, withheld))).collect();
            masked.label = outcome.label.as_ref().map(|label| without(label, withheld));
        }
        masked
    }

    pub fn masked(&mut self, value: &Value) -> Value {
        if self.catch_up() { self.value(value) } else { value.clone() }
    }

    pub fn diagnostic(&mut self, diagnostic: &Diagnostic) -> Diagnostic {
        let mut masked = diagnostic.clone();
        if self.catch_up() {
            let details = &mut *masked;
            for text in [&mut details.message].into_iter().chain(&mut details.notes).chain(&mut details.hint) {
                *text = self.text(text);
            }
        }
        masked
    }
}

/// Masks `secrets` and no others. A short one is sought only in text that is known to hold a secret.
fn without(value: &Value, secrets: &[Arc<str>]) -> Value {
    let Value::Str(text) = value else {
        return value.try_map(|member| Ok::<_, ()>(Some(without(member, secrets)))).unwrap_or_default();
    };
    let sought =
        secrets.iter().filter(|secret| secret.len() >= SHORTEST || text.is_secret() || text.trim() == &***secret);
    text.derive(sought.fold(text.as_str().to_owned(), |text, secret| text.replace(&**secret, MASK))).into()
}

impl<S: Sink> Sink for Masked<S> {
    fn reads_loop_facts(&self) -> bool {
        self.inner.reads_loop_facts()
    }

    fn emit(&mut self, event: &Event<'_>) {
        if !self.catch_up() {
            return self.inner.emit(event);
        }
        match *event {
            Event::TaskStarted { task, hosts } => {
                self.inner.emit(&Event::TaskStarted { task: &self.task(task), hosts })
            }
            Event::HostStarted { task, host } => self.inner.emit(&Event::HostStarted { task: &self.task(task), host }),
            Event::Output { task, host, line } => {
                self.inner.emit(&Event::Output { task: &self.task(task), host, line: &self.text(line) })
            }
            Event::TaskEnded(task) => self.inner.emit(&Event::TaskEnded(&self.task(task))),
            Event::Item(outcome) => self.inner.emit(&Event::Item(&self.outcome(outcome))),
            Event::Polled(outcome) => self.inner.emit(&Event::Polled(&self.outcome(outcome))),
            Event::Finished(outcome) => self.inner.emit(&Event::Finished(&self.outcome(outcome))),
            Event::Retrying { outcome, left } => {
                self.inner.emit(&Event::Retrying { outcome: &self.outcome(outcome), left })
            }
            Event::Included { what, hosts, label } => {
                self.inner.emit(&Event::Included { what, hosts, label: label.map(|label| self.value(label)).as_ref() });
            }
            Event::Explained { diagnostic, task, hosts } => {
                let diagnostic = &self.diagnostic(diagnostic);
                self.inner.emit(&Event::Explained { diagnostic, task: &self.task(task), hosts });
            }
            Event::Warning(warning) => {
                let warning = self.diagnostic(warning);
                self.inner.emit(&Event::Warning(&warning));
            }
            Event::Said(text) => self.inner.emit(&Event::Said(&self.text(text))),
            Event::Deprecation(text) => self.inner.emit(&Event::Deprecation(&self.text(text))),
            Event::Noted { verbosity, text } => self.inner.emit(&Event::Noted { verbosity, text: &self.text(text) }),
            _ => self.inner.emit(event),
        }
    }
}

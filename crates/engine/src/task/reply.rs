//! What an action gives back, and what a task leaves for the scheduler.

use std::borrow::Cow;

use callsheet_connection::{LinkError, Request};
use callsheet_events::Status;
use callsheet_inventory::HostId;
use callsheet_source::Diagnostic;
use callsheet_templar::Error;
use callsheet_value::{Dict, Str, Trust, Value, dict, json};

use super::Call;
use crate::vars::Facts;

/// A change to the run's state. Without a `host`, it is for the task's own, or for all of them under `run_once`.
#[derive(Clone)]
pub(crate) enum Effect {
    Set { host: Option<HostId>, values: Dict },
    Load { host: Option<HostId>, values: Dict },
    Facts { host: Option<HostId>, facts: Facts },
    AddHost { name: Str, groups: Vec<String>, vars: Dict },
    Join { group: String, parents: Vec<String> },
    Stats { data: Dict, per_host: bool, aggregate: bool },
    Include { args: Dict, loop_vars: Dict, label: Option<Value> },
}

/// The result of acting once.
#[derive(Default)]
pub struct Reply {
    pub result: Dict,
    /// Whether the result is the task's whole point, as with `debug`.
    pub shown: bool,
    /// Whether the task ran with `diff` on.
    pub(crate) diffed: bool,
    pub(crate) secrets: Vec<String>,
    /// The task never got as far as a result, so `failed_when` and `until` have no say.
    pub aborted: bool,
    /// This error stands for the whole loop, whose later items do not run.
    pub(crate) ends_loop: bool,
    /// The connection broke after the task was sent, so it may have run.
    pub is_lost: bool,
    /// Only the status is known, so `changed_when`, `failed_when` and `until` have nothing to go by.
    pub is_assumed: bool,
    pub(crate) effects: Vec<Effect>,
    /// The result says `failed`, and yet the host goes on.
    pub(crate) failure_ignored: bool,
    /// The action asks for its result to be hidden, as `no_log` would.
    pub(crate) hidden: bool,
    /// Our explanation, beside the result's `msg`.
    pub problem: Option<Diagnostic>,
}

/// What an action has decided to do. Making one changes nothing.
pub(crate) enum Plan {
    Done(Reply),
    /// All that is left is one native module, whose result is the task's.
    Module(Box<Request>),
    /// Ansible runs the whole task. The text says why.
    Python(String),
    /// Work that needs several requests, or the connection itself.
    Later(Box<Perform>),
}

type Perform = dyn FnOnce(&Call<'_>) -> Result<Reply, Error>;

impl Plan {
    pub fn later(perform: impl FnOnce(&Call<'_>) -> Result<Reply, Error> + 'static) -> Self {
        Self::Later(Box::new(perform))
    }
}

pub(crate) struct TaskResult {
    pub status: Status,
    pub changed: bool,
    pub ignored: bool,
    /// Kept only for a failure, which `rescue` may read, and for the debugger.
    pub result: Option<Dict>,
    pub registered: Dict,
    pub effects: Vec<Effect>,
    pub notify: Vec<String>,
    pub problems: Vec<Diagnostic>,
}

impl From<Dict> for Reply {
    fn from(result: Dict) -> Self {
        Self { result, ..Self::default() }
    }
}

impl From<Reply> for Plan {
    fn from(reply: Reply) -> Self {
        Self::Done(reply)
    }
}

impl From<Dict> for Plan {
    fn from(result: Dict) -> Self {
        Self::Done(result.into())
    }
}

pub(crate) fn is_set(result: &Dict, key: &str) -> bool {
    result.get(key).is_some_and(Value::is_truthy)
}

impl Reply {
    pub fn failed(message: impl Into<String>) -> Self {
        dict! { "failed" => true, "msg" => Str::new(message.into(), Trust::Unsafe, None) }.into()
    }

    /// A failure that has more to say than its message.
    pub fn explained(problem: Diagnostic) -> Self {
        Self { problem: Some(problem.clone()), ..Self::failed(problem.message.clone()) }
    }

    pub fn shown(self) -> Self {
        Self { shown: true, ..self }
    }

    pub(crate) fn with(mut self, effect: Effect) -> Self {
        self.effects.push(effect);
        self
    }

    pub fn is_failed(&self) -> bool {
        is_set(&self.result, "failed") || is_set(&self.result, "unreachable")
    }

    pub(crate) fn status(&self) -> Status {
        [
            ("unreachable", Status::Unreachable),
            ("failed", Status::Failed),
            ("skipped", Status::Skipped),
            ("changed", Status::Changed),
        ]
        .into_iter()
        .filter(|(_, status)| !(self.failure_ignored && *status == Status::Failed))
        .find_map(|(key, status)| is_set(&self.result, key).then_some(status))
        .unwrap_or(Status::Ok)
    }

    /// What a module printed. None of its text is ever a template, and none of its keys affects the run.
    pub fn of_module(output: &[u8]) -> Self {
        match json::parse(&json_text(output), Trust::Unsafe) {
            Ok(Value::Dict(result)) => Self::of_result(result),
            _ => Self::failed("the module's result is not a JSON object"),
        }
    }

    pub fn of_result(mut result: Dict) -> Self {
        // From ansible-core 2.22 on, a module names its secrets and leaves the masking to the controller.
        let named = result.remove("_ansible_new_secrets");
        let secrets: Vec<_> = named.iter().filter_map(Value::as_list).flatten().map(Value::to_text).collect();
        if !secrets.is_empty() {
            result = result.try_map(|value| Ok::<_, ()>(Some(marked_secret(value, &secrets)))).unwrap_or_default();
        }
        let is_internal = |key: &Value| {
            key.as_str().is_some_and(|key| key.starts_with("_ansible_") || matches!(key, "add_host" | "add_group"))
        };
        let hidden = is_set(&result, "_ansible_no_log");
        // Our own key, for what Ansible would have raised as an error on the controller.
        let aborted = is_set(&result, "_ansible_aborted") && is_set(&result, "failed");
        if result.keys().any(is_internal) {
            result.retain(|key, _| !is_internal(key));
        }
        add_lines(&mut result);
        Self { secrets, hidden, aborted, ..result.into() }
    }

    pub fn of_error(error: LinkError, action: &str, timeout_seconds: u64) -> Self {
        let is_lost = matches!(error, LinkError::Lost(_));
        let mut reply = match error {
            LinkError::Unreachable(why) | LinkError::Lost(why) => {
                dict! { "unreachable" => true, "msg" => Str::new(why, Trust::Unsafe, None), "changed" => false }.into()
            }
            LinkError::Failed(why) | LinkError::NoAgent(why) => Self::failed(why),
            LinkError::Declined(why) => Self::failed(why.to_string()),
            LinkError::TimedOut => {
                let mut reply = Self::failed(format!(
                    "The {action} action failed to execute in the expected time frame ({timeout_seconds}) and was terminated"
                ));
                reply.result.extend(
                    dict! { "changed" => false, "timedout" => dict! { "period" => timeout_seconds as i64 } }.iter(),
                );
                reply
            }
        };
        reply.aborted = true;
        reply.is_lost = is_lost;
        reply
    }
}

/// The agent's JSON is UTF-8 with its escapes in place. Another program's may hold any bytes.
fn json_text(output: &[u8]) -> Cow<'_, str> {
    str::from_utf8(output).map_or_else(|_| callsheet_bytes::decode(output), Cow::from)
}

fn marked_secret(value: &Value, secrets: &[String]) -> Value {
    match value {
        Value::Str(text) if secrets.iter().any(|secret| text.contains(secret.as_str())) => text.as_secret().into(),
        other => other.try_map(|member| Ok::<_, ()>(Some(marked_secret(member, secrets)))).unwrap_or_default(),
    }
}

/// Adds `stdout_lines` and `stderr_lines`, split as Python's `splitlines` does.
pub(crate) fn add_lines(result: &mut Dict) {
    for (whole, lines) in [("stdout", "stdout_lines"), ("stderr", "stderr_lines")] {
        let Some(text) = result.get(whole).and_then(Value::as_text).filter(|_| !result.contains(lines)).cloned() else {
            continue;
        };
        let is_break = |c| matches!(c, '\n'..='\r' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}');
        let (mut parts, mut rest) = (Vec::new(), text.as_str());
        while !rest.is_empty() {
            let (line, after) = rest.split_at(rest.find(is_break).unwrap_or(rest.len()));
            parts.push(Value::from(text.derive(line)));
            rest = after.strip_prefix("\r\n").or(after.strip_prefix(is_break)).unwrap_or(after);
        }
        result.insert(lines, parts);
    }
}

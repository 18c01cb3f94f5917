//! What one program did in one run, in a form that both programs fill the same way.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use callsheet_value::{Dict, Value, json};
use foldhash::{HashMap, HashSet};

/// A larger file is compared by its checksum.
pub(super) const LARGEST_BYTES: u64 = 16 << 20;
/// An action that reaches no host is compared by its status, by these keys, and by what later tasks make of it.
pub(super) const RESULT_KEYS: [(&str, &str); 2] = [("debug", "msg"), ("set_fact", "ansible_facts")];

/// One thing about a task that is compared.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Aspect {
    Status,
    ItemStatuses,
    Place,
    User,
    Notify,
    Argument(String),
    Environment(String),
    /// By its name within a tree, or empty if the task has only one.
    File(String),
    /// What a module such as `lineinfile` would leave in its file.
    EditedFile,
    Result(String),
}

impl Aspect {
    pub fn name(&self) -> String {
        match self {
            Self::Status => "status".into(),
            Self::ItemStatuses => "statuses of the items".into(),
            Self::Place => "where it runs".into(),
            Self::User => "as whom it runs".into(),
            Self::Notify => "handlers to notify".into(),
            Self::Argument(name) => format!("argument {name}"),
            Self::Environment(name) => format!("environment variable {name}"),
            Self::File(name) => format!("file {name}").trim_end().into(),
            Self::EditedFile => "edited file".into(),
            Self::Result(name) => format!("value of {name}"),
        }
    }

    pub fn is_file(&self) -> bool {
        matches!(self, Self::File(_) | Self::EditedFile)
    }

    /// Whether it may hold anything of a variable's.
    pub fn is_content(&self) -> bool {
        self.is_file() || matches!(self, Self::Argument(_) | Self::Environment(_) | Self::Result(_))
    }
}

pub(super) type Fields = BTreeMap<Aspect, Arc<str>>;

/// What is about to be sent for one item of a task.
#[derive(Default)]
pub(super) struct Call {
    pub args: Dict,
    pub environment: Vec<(String, String)>,
    pub notify: Vec<String>,
    pub delegate: Option<String>,
    pub connection: String,
    /// The address, the port and the user, where the connection is SSH.
    pub ssh: Option<(String, u16, Option<String>)>,
    /// The method and the user.
    pub escalation: Option<(String, String)>,
    pub is_hidden: bool,
    pub is_real: bool,
}

/// One pass through a task, on one host.
#[derive(Default)]
pub(super) struct Step {
    /// A real path and a line, or the action for a task that nobody wrote.
    pub place: String,
    /// As written, where that is known.
    pub name: Option<String>,
    pub action: String,
    pub fields: Fields,
    /// Those of each item that was not skipped by its condition.
    pub calls: Vec<Fields>,
    pub item_count: usize,
    /// By `no_log` or `diff: false`.
    pub is_hidden: bool,
    /// Whether it ran outside check mode.
    pub is_real: bool,
}

impl Step {
    pub fn status(&self) -> &str {
        self.fields.get(&Aspect::Status).map_or("", |status| status)
    }
}

#[derive(Default)]
pub(super) struct Trace {
    pub hosts: BTreeMap<String, Vec<Step>>,
    pub elapsed: Duration,
    /// Why it ended before its recap.
    pub error: Option<String>,
    /// The places of tasks that would have run outside check mode, with no consent.
    pub refused: Vec<String>,
    /// Each host's present step, and the statuses of its items.
    open: HashMap<String, (Step, Vec<String>)>,
    /// So that a file which all hosts get is held once.
    texts: HashSet<Arc<str>>,
}

pub(super) fn short_name(name: &str) -> &str {
    ["ansible.builtin.", "ansible.legacy."].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name)
}

/// Ansible has several long names for one connection or `become` plugin.
pub(super) fn plugin_name(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

fn canonical(value: &Value) -> String {
    json::dump(value, &json::Options { sort_keys: true, ensure_ascii: false, ..json::Options::default() })
}

impl Trace {
    fn intern(&mut self, text: &str) -> Arc<str> {
        self.texts.get(text).cloned().unwrap_or_else(|| {
            let text = Arc::<str>::from(text);
            self.texts.insert(text.clone());
            text
        })
    }

    fn open(&mut self, host: &str) -> &mut (Step, Vec<String>) {
        self.open.entry(host.to_owned()).or_default()
    }

    /// Gives the call's position in its step.
    pub fn add_call(&mut self, host: &str, call: Call) -> usize {
        let mut place = plugin_name(&call.connection).to_owned();
        let mut user = String::from("the login's own user");
        if let Some((address, port, login)) = call.ssh {
            (place, user) = (format!("{place} to {address}, port {port}"), login.unwrap_or(user));
        }
        place.extend(call.delegate.map(|delegate| format!(", delegated to {delegate}")));
        user.extend(call.escalation.map(|(method, to)| format!(", then {to} by {}", plugin_name(&method))));
        let mut fields = vec![(Aspect::Place, place), (Aspect::User, user), (Aspect::Notify, call.notify.join(", "))];
        fields.extend(call.args.iter().map(|(name, value)| (Aspect::Argument(name.to_text()), canonical(value))));
        fields.extend(call.environment.into_iter().map(|(name, value)| (Aspect::Environment(name), value)));
        let fields = fields.into_iter().map(|(aspect, text)| (aspect, self.intern(&text))).collect();
        let (step, _) = self.open(host);
        (step.is_hidden, step.is_real) = (step.is_hidden || call.is_hidden, step.is_real || call.is_real);
        step.calls.push(fields);
        step.calls.len() - 1
    }

    fn add_field(&mut self, host: &str, call: usize, aspect: Aspect, text: &str) {
        let text = self.intern(text);
        self.open(host).0.calls.get_mut(call).map(|fields| fields.insert(aspect, text));
    }

    pub fn add_files(&mut self, host: &str, call: usize, files: Vec<(String, Vec<u8>)>) {
        let is_single = files.len() == 1;
        for (name, bytes) in files {
            let name = if is_single { String::new() } else { name };
            self.add_field(host, call, Aspect::File(name), &callsheet_bytes::decode(&bytes));
        }
    }

    /// `diff` is that of a result which says `changed`.
    pub fn add_diff(&mut self, host: &str, call: usize, diff: &Value) {
        if let Some(after) = diff.one_or_many().iter().find_map(|diff| diff.as_dict()?.get("after")?.as_str()) {
            self.add_field(host, call, Aspect::EditedFile, after);
        }
    }

    fn add_result(&mut self, host: &str, action: &str, result: &Dict) {
        let key = RESULT_KEYS.iter().find(|(name, _)| *name == action);
        let Some((key, value)) = key.and_then(|(_, key)| Some((*key, result.get(key)?))) else { return };
        let values = value.as_dict().filter(|_| action == "set_fact").cloned();
        let values = values.unwrap_or_else(|| Dict::from_iter([(key, value.clone())]));
        let fields =
            values.iter().map(|(name, it)| (Aspect::Result(name.to_text()), self.intern(&canonical(it)))).collect();
        self.open(host).0.calls.push(fields);
    }

    pub fn end_item(&mut self, host: &str, action: &str, status: &str, result: &Dict) {
        // Ansible's callbacks hear of an unreachable item as failed.
        self.open(host).1.push(if status == "unreachable" { "failed" } else { status }.to_owned());
        if matches!(status, "ok" | "changed") {
            self.add_result(host, action, result);
        }
    }

    pub fn end_task(
        &mut self,
        host: &str,
        place: String,
        name: Option<&str>,
        action: &str,
        status: &str,
        result: &Dict,
    ) {
        if self.open(host).1.is_empty() && matches!(status, "ok" | "changed") {
            self.add_result(host, action, result);
        }
        let (mut step, items) = self.open.remove(host).unwrap_or_default();
        // What an include brings is compared in its place.
        if matches!(action, "include_role" | "include_tasks" | "meta") && status != "failed" {
            return;
        }
        let is_implicit = matches!(action, "gather_facts" | "validate_argument_spec");
        for fields in &mut step.calls {
            let has_file = fields.keys().any(|aspect| matches!(aspect, Aspect::File(_)));
            fields.retain(|aspect, _| match aspect {
                Aspect::Argument(_) => !is_implicit,
                Aspect::EditedFile => !has_file,
                _ => true,
            });
        }
        step.fields.insert(Aspect::Status, self.intern(status));
        step.fields.insert(Aspect::ItemStatuses, self.intern(&items.join(", ")));
        step.place = if is_implicit { action.to_owned() } else { place };
        (step.name, step.action, step.item_count) = (name.map(str::to_owned), action.to_owned(), items.len());
        self.hosts.entry(host.to_owned()).or_default().push(step);
    }
}

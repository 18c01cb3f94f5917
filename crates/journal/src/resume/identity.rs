//! What tells one operation from another, and what it costs to repeat one.

use std::path::{Path, PathBuf};

use callsheet_connection::Login;
use callsheet_engine::Operation;
use callsheet_protocol::Program;
use callsheet_search::Found;
use callsheet_value::{Dict, Value, json};
use foldhash::HashMap;
use parking_lot::Mutex;
use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

/// The first half of a SHA-256.
pub(crate) type Digest = [u8; 16];

const LONGEST_LABEL_CHARS: usize = 60;

/// What running an operation a second time would do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Effect {
    /// It only looks, or waits.
    ReadOnly,
    /// It brings the host to a state, and does nothing if the host is there.
    Converging,
    /// It does its work again. So does, for all we know, any module that is not listed here.
    #[default]
    Command,
}

const READ_ONLY: &str = "async_status find gather_facts getent package_facts pause ping service_facts setup slurp \
    stat wait_for wait_for_connection";
const CONVERGING: &str = "apt apt_repository assemble authorized_key blockinfile copy cron dnf fetch file firewalld \
    get_url git group hostname ini_file modprobe package pam_limits pip sysctl template unarchive user yum_repository";

impl Effect {
    pub fn of(operation: &Operation<'_>) -> Self {
        match operation.action.found {
            _ if operation.mode.check => Self::ReadOnly,
            Found::Native(name) if operation.mode.async_seconds == 0 => Self::of_action(name, Some(operation.args)),
            _ => Self::Command,
        }
    }

    /// Without `args`, an action that depends on them counts as a command.
    pub fn of_action(name: &str, args: Option<&Dict>) -> Self {
        let name = name.strip_prefix("ansible.builtin.").unwrap_or(name);
        let is_among = |option: &str, values: &[&str]| {
            let value = |args: &Dict| args.get(option).filter(|it| !it.is_none()).map(|it| it.to_text().to_lowercase());
            args.is_some_and(|args| value(args).is_none_or(|value| values.contains(&value.as_str())))
        };
        match name {
            _ if READ_ONLY.split_whitespace().any(|known| known == name) => Self::ReadOnly,
            _ if CONVERGING.split_whitespace().any(|known| known == name) => Self::Converging,
            "lineinfile" if is_among("backrefs", &["false", "no"]) => Self::Converging,
            "mount" if is_among("state", &["absent", "mounted", "present", "unmounted"]) => Self::Converging,
            "service" | "systemd" if is_among("state", &["started", "stopped"]) => Self::Converging,
            _ => Self::Command,
        }
    }
}

/// It is sealed, since a short password could be guessed from a digest.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Identity {
    /// The action and its source, the arguments, files and environment, the delegate, the connection and the users.
    pub operation: Digest,
    /// The address and the port. They don't count for a task that any one host may do for all.
    pub address: Digest,
    pub item: Digest,
    /// The file that it writes, if it says so.
    pub path: Option<Digest>,
    /// What to call the item in a question.
    pub label: Option<String>,
    /// Only `operation` is known, as format 1 computed it.
    pub is_format_1: bool,
}

struct Hasher(Context);

impl Hasher {
    fn digest(fill: impl FnOnce(&mut Self)) -> Digest {
        let mut hasher = Self(Context::new(&SHA256));
        fill(&mut hasher);
        *hasher.0.finish().as_ref().first_chunk().expect("SHA-256 gives 32 bytes")
    }

    fn add(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.update(&(bytes.as_ref().len() as u32).to_le_bytes());
        self.0.update(bytes.as_ref());
    }

    fn add_value(&mut self, value: &Value) {
        match value.as_str() {
            Some(text) => self.add(text),
            None => self.add(json::dump(value, &json::Options::default())),
        }
    }

    /// Options mean the same in any order.
    fn add_options(&mut self, options: &Dict) {
        let mut options: Vec<_> = options.iter().collect();
        options.sort_by_key(|(name, _)| name.as_str());
        self.add((options.len() as u32).to_le_bytes());
        options.into_iter().flat_map(|(name, value)| [name, value]).for_each(|part| self.add_value(part));
    }
}

pub(super) fn item_digest(item: &Value) -> Digest {
    Hasher::digest(|hasher| hasher.add_value(item))
}

/// The digests of Python modules and action plugins, each read once.
#[derive(Default)]
pub(super) struct Sources(Mutex<HashMap<PathBuf, Digest>>);

impl Sources {
    fn digest(&self, file: &Path) -> Digest {
        let read = || Hasher::digest(|hasher| hasher.add(std::fs::read(file).unwrap_or_default()));
        *self.0.lock().entry(file.to_owned()).or_insert_with(read)
    }
}

impl Identity {
    pub(super) fn of(operation: &Operation<'_>, sources: &Sources) -> Self {
        let ssh = operation.endpoint.and_then(|it| if let Login::Ssh(ssh) = &*it.login { Some(ssh) } else { None });
        let escalation = operation.endpoint.and_then(|endpoint| endpoint.escalation.as_ref());
        let whole = |hasher: &mut Hasher| {
            hasher.add([operation.mode.check, operation.mode.async_seconds > 0].map(u8::from));
            hasher.add(&operation.action.name);
            if let Found::Python { module, action } = &operation.action.found {
                module.iter().chain(action).for_each(|plugin| hasher.add(sources.digest(&plugin.file)));
            }
            hasher.add(operation.delegate.map_or("", |name| name.as_str()));
            hasher.add(operation.connection);
            hasher.add(ssh.and_then(|ssh| ssh.user.as_deref()).unwrap_or_default());
            hasher.add(escalation.map_or("", |it| &it.method));
            hasher.add(escalation.map_or("", |it| &it.user));
            hasher.add_options(operation.args);
            operation.environment.iter().flat_map(|(name, value)| [name, value]).for_each(|part| hasher.add(part));
            operation.request.iter().flat_map(|it| &it.call.offers).for_each(|offer| hasher.add(&offer.sha1));
        };
        let item = operation.item.map(|(index, items)| &items[index]);
        // A `label` is often there to keep an item's password off the screen.
        let has_label = operation.task.looping.as_ref().is_some_and(|control| control.label.is_some());
        let label = item.filter(|_| !operation.mode.no_log && !has_label).and_then(plain_text);
        let path = ["dest", "path", "destfile"].iter().find_map(|option| operation.args.get(option));
        Self {
            operation: Hasher::digest(whole),
            address: ssh.map_or_else(Digest::default, |ssh| {
                Hasher::digest(|hasher| {
                    hasher.add(&ssh.host);
                    hasher.add(ssh.port.unwrap_or(22).to_le_bytes());
                })
            }),
            item: item.map(item_digest).unwrap_or_default(),
            path: path.map(item_digest),
            label,
            is_format_1: false,
        }
    }
}

/// A short string or a number. Anything else is known by its position.
fn plain_text(item: &Value) -> Option<String> {
    match item {
        Value::Int(number) => Some(number.to_string()),
        Value::Str(text) if !text.is_secret() && text.chars().nth(LONGEST_LABEL_CHARS).is_none() => {
            Some(text.to_string())
        }
        _ => None,
    }
}

/// Whether anything reads more of the result than its status.
pub(crate) fn reads_result(operation: &Operation<'_>) -> bool {
    let task = operation.task;
    let has_conditions = [&task.changed_when, &task.failed_when, &task.until].iter().any(|it| !it.is_empty());
    // An action may ask `stat` a question of its own.
    let is_stat =
        operation.request.is_some_and(|it| matches!(&it.call.program, Program::Native(name) if name == "stat"));
    task.register.is_some() || has_conditions || is_stat
}

#[cfg(test)]
mod tests {
    use callsheet_value::dict;

    use super::*;

    #[test]
    fn only_what_is_known_to_converge_is_no_command() {
        for (name, args, effect) in [
            ("stat", None, Effect::ReadOnly),
            ("ansible.builtin.copy", None, Effect::Converging),
            ("service", Some(dict! { "enabled" => true }), Effect::Converging),
            ("systemd", Some(dict! { "state" => "restarted" }), Effect::Command),
            ("service", None, Effect::Command),
            ("lineinfile", Some(dict! { "backrefs" => true }), Effect::Command),
            ("replace", Some(Dict::new()), Effect::Command),
            ("acme.tools.copy", None, Effect::Command),
        ] {
            assert_eq!(Effect::of_action(name, args.as_ref()), effect, "{name}");
        }
    }
}

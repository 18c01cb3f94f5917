//! One side of a preview: the playbooks are run with every host's part left out, and what they ask for is kept.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::sync::Arc;

use callsheet_connection::{Content, Request};
use callsheet_engine::{Begun, Engine, Halt, Offline, Operation, Recorder};
use callsheet_events::{Event, Sink};
use callsheet_output::{Secrets, cause};
use callsheet_playbook::Playbook;
use callsheet_value::{Dict, Str, Value};
use foldhash::HashMap;
use parking_lot::Mutex;

use super::compare::{Kind, Subject};

/// A larger file is compared by its checksum.
const LARGEST_BYTES: u64 = 16 << 20;

/// What one host gets.
#[derive(Default)]
pub struct Share {
    /// A subject may come up more than once, as in a loop or a second play.
    pub things: BTreeMap<Subject, Vec<Value>>,
    /// Those that `no_log` or `diff: false` hides.
    pub hidden: BTreeSet<Subject>,
    /// The tasks that could not be worked out.
    pub failed_tasks: BTreeSet<String>,
    /// By subject, the task that it comes from.
    pub tasks: HashMap<Subject, String>,
    pub unknown: BTreeSet<String>,
}

#[derive(Default)]
pub struct Rendering {
    pub hosts: BTreeMap<Str, Share>,
    /// What could not be known, of no host in particular.
    pub remarks: BTreeSet<String>,
    /// A temporary directory that stands for `/`.
    pub root: Option<String>,
    /// By checksum, so that a file which all hosts get is held once.
    contents: HashMap<String, Value>,
}

/// Takes an engine's events, and answers its operations in the hosts' place.
#[derive(Clone)]
pub struct Listener {
    rendering: Arc<Mutex<Rendering>>,
    secrets: Arc<Secrets>,
}

impl Rendering {
    /// The engine must be offline, with `listener` as a sink.
    pub fn of(engine: &Arc<Engine>, playbooks: &[Playbook], listener: &Listener) -> Result<Self, Halt> {
        engine.set_recorder(Arc::new(listener.clone()));
        let hosts = engine.inventory().host_names();
        let without_facts: Vec<_> =
            hosts.iter().filter_map(Value::as_text).filter(|host| !engine.has_facts(host)).collect();
        for playbook in playbooks {
            engine.run(playbook)?;
            listener.add_variables(engine, playbook)?;
        }
        let mut rendering = std::mem::take(&mut *listener.rendering.lock());
        for host in without_facts {
            let Some(share) = rendering.hosts.get_mut(host) else { continue };
            if share.tasks.keys().any(|subject| subject.kind == Kind::Task && subject.name == "Gathering Facts") {
                share.unknown.insert("no facts are cached".into());
            }
        }
        Ok(rendering)
    }

    fn content(&mut self, request: &Request, index: usize) -> Value {
        let offer = &request.call.offers[index];
        let read = || {
            let mut bytes = Vec::new();
            match &request.contents[index] {
                _ if offer.size > LARGEST_BYTES => return None,
                Content::Bytes(held) => bytes.extend_from_slice(held),
                Content::File(path) => _ = std::fs::File::open(path).ok()?.read_to_end(&mut bytes).ok()?,
            }
            String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
        };
        let text = || read().unwrap_or_else(|| format!("({} bytes, SHA-1 {})\n", offer.size, offer.sha1)).into();
        self.contents.entry(offer.sha1.clone()).or_insert_with(text).clone()
    }
}

/// Each file that a request offers, by where it would go.
fn destinations(operation: &Operation<'_>, request: &Request) -> Vec<(String, usize)> {
    if request.contents.is_empty() {
        return Vec::new();
    }
    let sent: serde_json::Value = serde_json::from_str(&request.call.args).unwrap_or_default();
    let (name, destination) = (sent["_original_basename"].as_str().unwrap_or_default(), sent["dest"].as_str());
    let below = |path: &str| format!("{}/{path}", destination.unwrap_or_default().trim_end_matches('/'));
    match (sent["_tree"].as_array(), destination) {
        (Some(entries), _) => entries
            .iter()
            .filter_map(|it| Some((below(it["path"].as_str()?), it["offer"].as_u64()? as usize)))
            .collect(),
        (_, Some(path)) if path.ends_with('/') || operation.task.native() == Some("unarchive") => {
            vec![(below(name), 0)]
        }
        (_, path) => vec![(path.unwrap_or(name).to_owned(), 0)],
    }
}

impl Listener {
    pub fn new(secrets: Arc<Secrets>) -> Self {
        Self { rendering: Arc::default(), secrets }
    }

    fn add_variables(&self, engine: &Engine, playbook: &Playbook) -> Result<(), Halt> {
        for play in &playbook.plays {
            let Some(context) = engine.variable_context(play, None)? else { continue };
            for host in engine.play_hosts(play)?.1 {
                let variables = engine.project_variables(&context, &host);
                let mut rendering = self.rendering.lock();
                let share = rendering.hosts.entry(host).or_default();
                for (name, value, problem) in
                    variables.inspect_err(|it| _ = share.unknown.insert(it.message.clone())).unwrap_or_default()
                {
                    share
                        .unknown
                        .extend(problem.map(|problem| format!("variable {name} is compared as written: {problem}")));
                    let values =
                        share.things.entry(Subject { kind: Kind::Variable, name: name.to_string() }).or_default();
                    if values.last().is_none_or(|last| last.fingerprint() != value.fingerprint()) {
                        values.push(value);
                    }
                }
            }
        }
        Ok(())
    }
}

impl Recorder for Listener {
    fn begin(&self, operation: &Operation<'_>) -> Begun {
        let files = operation.request.map(|request| destinations(operation, request)).unwrap_or_default();
        let mut args: Dict = operation.args.clone();
        if !files.is_empty() {
            args.remove("content");
        }
        args.extend(
            (!operation.environment.is_empty())
                .then(|| ("(environment)", operation.environment.iter().cloned().collect::<Dict>())),
        );
        args.extend(operation.endpoint.and_then(|it| it.escalation.as_ref()).map(|it| ("(become)", it.user.as_str())));
        // A task's name is rendered for one of its hosts, who may not be the same on both sides.
        let task = operation.task.titled(operation.task.name.as_ref().unwrap_or(&operation.task.action).to_string());
        let mut rendering = self.rendering.lock();
        let mut things = vec![(Subject { kind: Kind::Task, name: task }, Value::from(args))];
        for (name, index) in files {
            things.extend(
                operation
                    .request
                    .map(|request| (Subject { kind: Kind::File, name }, rendering.content(request, index))),
            );
        }
        let share = rendering.hosts.entry(operation.host.clone()).or_default();
        if operation.request.is_none() && matches!(operation.task.native(), Some("assemble" | "copy" | "template")) {
            share.unknown.insert(format!("task \"{}\": only Python can work out its file", operation.info.name));
        }
        let refuses_diffs =
            operation.task.context.values(callsheet_playbook::Keyword::Diff).next().is_some() && !operation.mode.diff;
        for (subject, value) in things {
            if operation.mode.no_log || refuses_diffs && subject.kind == Kind::File {
                share.hidden.insert(subject.clone());
            }
            share.tasks.insert(subject.clone(), operation.info.name.clone());
            share.things.entry(subject).or_default().push(value);
        }
        Begun { reply: Some(Offline::reply()), ..Begun::default() }
    }

    fn has_more(&self, _: &Str) -> bool {
        true
    }

    fn conceal(&self, value: &Value) {
        self.secrets.add(value);
    }
}

impl Sink for Listener {
    fn emit(&mut self, event: &Event<'_>) {
        match *event {
            Event::Item(outcome) | Event::Finished(outcome) if outcome.status.is_bad() && !outcome.looped => {
                let cause = cause(&callsheet_events::Outcome { label: None, ..outcome.clone() });
                let cause = cause.trim_end().rsplit("The error was: ").next().unwrap_or_default();
                let mut rendering = self.rendering.lock();
                let share = rendering.hosts.entry(outcome.host.clone()).or_default();
                let rest = if outcome.ignored { "" } else { ", and all after it" };
                share.unknown.insert(format!("task \"{}\"{rest}: {cause}", outcome.task.name));
                share.failed_tasks.insert(outcome.task.name.clone());
            }
            Event::Warning(warning) => _ = self.rendering.lock().remarks.insert(warning.message.clone()),
            _ => {}
        }
    }
}

//! Runs the playbooks under callsheet in check mode, and notes what each task is about to do.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use callsheet_config::keys;
use callsheet_connection::{Content, Login, Request};
use callsheet_engine::{Begun, Engine, Offline, Operation, Options, Recorder, Reply, Unattended};
use callsheet_events::{Event, Sink, TaskInfo};
use callsheet_output::Secrets;
use callsheet_playbook::{Keyword, Playbook};
use callsheet_search::absolute;
use callsheet_value::{Dict, Str, Value, dict};
use foldhash::HashMap;
use parking_lot::Mutex;

use super::Flags;
use super::ansible::RealResults;
use super::consent::Consent;
use super::trace::{Call, LARGEST_BYTES, Trace, plugin_name, short_name};
use crate::failure::Failure;
use crate::setup::Setup;
use crate::{playbook, run};

/// A fresh engine, which shares nothing with an earlier run but the vault passwords. The first has no `sink`, and
/// it alone shows the inventory's warnings.
pub(super) fn prepare(
    first: &Setup,
    flags: &Flags,
    options: Options,
    sink: Option<Box<dyn Sink>>,
) -> Result<(Setup, Arc<Engine>, Vec<Playbook>), Failure> {
    let mut config = run::config(&flags.running)?;
    if flags.force_handlers {
        config.set(keys::DEFAULT_FORCE_HANDLERS, true);
    }
    let mut setup = first.with_config(config)?;
    setup.notices.hides_warnings = sink.is_some();
    let sink = sink.unwrap_or_else(|| Box::new(Vec::<Box<dyn Sink>>::new()));
    for path in flags.playbook.iter().map(absolute) {
        path.parent().into_iter().for_each(|dir| setup.catalog.add_playbook_dir(dir));
    }
    let options = Options {
        tags: flags.tags.wanted(&setup.config),
        skip_tags: flags.tags.skipped(&setup.config),
        start_at_task: flags.start_at_task.clone(),
        ..options
    };
    let engine = run::assemble(&setup, &flags.running, options, sink, Box::new(Unattended))?;
    let playbooks = flags.playbook.iter().map(|name| playbook::load(&engine, name)).collect::<Result<_, _>>()?;
    Ok((setup, engine, playbooks))
}

/// Options for a run that reaches no host.
pub(super) fn offline() -> Options {
    Options { offline: Some(Offline::default()), ..Options::default() }
}

/// A task's file, with links resolved as on Ansible's side, and its line.
pub(super) fn place(task: &TaskInfo) -> String {
    let Some(span) = task.span else { return String::new() };
    let path = span.path();
    format!("{}:{}", callsheet_bytes::from_os(path.canonicalize().unwrap_or_else(|_| absolute(&path))), span.line)
}

/// What the runs of one comparison share.
pub(super) struct Runner<'a> {
    pub setup: &'a Setup,
    pub flags: &'a Flags,
    pub passwords: [Option<String>; 2],
    pub consent: &'a Consent,
    pub secrets: Arc<Secrets>,
}

pub(super) struct Run {
    pub trace: Trace,
    pub has_drawn_random: bool,
    /// What was not native.
    pub in_python: Vec<String>,
}

impl Runner<'_> {
    /// With `real_results`, tasks outside check mode get those, and do not run another time.
    pub fn run(&self, real_results: Option<RealResults>) -> Result<Run, Failure> {
        let (began, [password, become_password]) = (Instant::now(), self.passwords.clone());
        let watcher = Arc::new(Watcher {
            state: Mutex::new(State { real_results, ..State::default() }),
            consent: self.consent.clone(),
            secrets: self.secrets.clone(),
            has_drawn_random: AtomicBool::new(false),
        });
        let options = Options { password, become_password, ..Options::default() };
        let (setup, engine, playbooks) =
            prepare(self.setup, self.flags, options, Some(Box::new(Results(watcher.clone()))))?;
        engine.set_recorder(watcher.clone());
        let mut error = None;
        for playbook in &playbooks {
            error = engine.run(playbook).err().map(|halt| Failure::from(halt).diagnostic.message.clone());
            if error.is_some() || run::exit_code(&engine.recap()) != 0 {
                break;
            }
        }
        engine.link.close();
        let mut trace = std::mem::take(&mut watcher.state.lock().trace);
        (trace.error, trace.elapsed) = (error, began.elapsed());
        Ok(Run { trace, has_drawn_random: watcher.has_drawn_random.load(Relaxed), in_python: setup.python.used() })
    }
}

struct Watcher {
    state: Mutex<State>,
    consent: Consent,
    secrets: Arc<Secrets>,
    has_drawn_random: AtomicBool,
}

#[derive(Default)]
struct State {
    trace: Trace,
    real_results: Option<RealResults>,
    /// Each host's latest call. Later operations for the same item are its retries, or its further steps.
    latest: HashMap<Str, Latest>,
}

struct Latest {
    item: Option<usize>,
    position: usize,
    real_result: Option<Dict>,
}

fn describe(operation: &Operation<'_>) -> Call {
    let endpoint = operation.endpoint;
    let ssh = endpoint.and_then(|it| if let Login::Ssh(ssh) = &*it.login { Some(ssh) } else { None });
    let refuses_diffs = operation.task.context.values(Keyword::Diff).next().is_some() && !operation.mode.diff;
    Call {
        args: operation.args.clone(),
        environment: operation.environment.to_vec(),
        notify: operation.notifications.to_vec(),
        delegate: operation.delegate.map(ToString::to_string),
        connection: operation.connection.to_owned(),
        ssh: ssh
            .filter(|_| plugin_name(operation.connection) == "ssh")
            .map(|it| (it.host.clone(), it.port.unwrap_or(22), it.user.clone())),
        escalation: endpoint.and_then(|it| it.escalation.as_ref()).map(|it| (it.method.clone(), it.user.clone())),
        is_hidden: operation.mode.no_log || refuses_diffs,
        is_real: !operation.mode.check,
    }
}

/// Each file that a request offers, by its name within its tree.
fn files(request: &Request) -> Vec<(String, Vec<u8>)> {
    if request.contents.is_empty() {
        return Vec::new();
    }
    let sent: serde_json::Value = serde_json::from_str(&request.call.args).unwrap_or_default();
    let in_tree =
        |entry: &serde_json::Value| Some((entry["path"].as_str()?.to_owned(), entry["offer"].as_u64()? as usize));
    let names =
        sent["_tree"].as_array().map_or(vec![(String::new(), 0)], |tree| tree.iter().filter_map(in_tree).collect());
    let read = |(name, index): (String, usize)| {
        let offer = request.call.offers.get(index)?;
        let bytes = match request.contents.get(index)? {
            _ if offer.size > LARGEST_BYTES => format!("({} bytes, SHA-1 {})", offer.size, offer.sha1).into_bytes(),
            Content::Bytes(bytes) => bytes.to_vec(),
            Content::File(path) => std::fs::read(path).ok()?,
        };
        Some((name, bytes))
    };
    names.into_iter().filter_map(read).collect()
}

impl Recorder for Watcher {
    fn begin(&self, operation: &Operation<'_>) -> Begun {
        let (host, item) = (operation.host, operation.item.map(|(index, _)| index));
        let files = operation.request.map(files).unwrap_or_default();
        let real_place = (!operation.mode.check).then(|| place(operation.info));
        let State { trace, real_results, latest } = &mut *self.state.lock();
        if latest.get(host).is_none_or(|latest| latest.item != item) {
            let queue = real_place.clone().and_then(|place| real_results.as_mut()?.get_mut(&(host.to_string(), place)));
            let (position, real_result) =
                (trace.add_call(host, describe(operation)), queue.and_then(|it| it.pop_front()));
            latest.insert(host.clone(), Latest { item, position, real_result });
        }
        let call = &latest[host];
        trace.add_files(host, call.position, files);
        let skipped = || dict! { "skipped" => true };
        let reply = match real_place {
            Some(_) if real_results.is_some() => Some(call.real_result.clone().unwrap_or_else(skipped)),
            Some(place) if !self.consent.covers(&place) => {
                trace.refused.push(place);
                Some(skipped())
            }
            _ => None,
        };
        Begun { id: call.position as u64, reply: reply.map(Reply::of_result), owes_change: false }
    }

    fn end(&self, host: &Str, id: u64, reply: &Reply) {
        if let Some(diff) =
            reply.result.get("diff").filter(|_| reply.result.get("changed").is_some_and(Value::is_truthy))
        {
            self.state.lock().trace.add_diff(host, id as usize, diff);
        }
    }

    fn has_stopped(&self) -> bool {
        !self.state.lock().trace.refused.is_empty()
    }

    fn random_seed(&self, _host: &str, _task: &str) -> Option<[u8; 32]> {
        self.has_drawn_random.store(true, Relaxed);
        None
    }

    fn conceal(&self, value: &Value) {
        self.secrets.add(value);
    }
}

/// It sees results unmasked, and shows none.
struct Results(Arc<Watcher>);

impl Sink for Results {
    fn emit(&mut self, event: &Event<'_>) {
        let (Event::Item(outcome) | Event::Finished(outcome)) = *event else { return };
        let (State { trace, latest, .. }, task) = (&mut *self.0.state.lock(), &outcome.task);
        let (host, action, status) = (&outcome.host, short_name(&task.action), outcome.status.name());
        if matches!(event, Event::Item(_)) {
            trace.end_item(host, action, status, &outcome.result);
        } else {
            latest.remove(host);
            trace.end_task(host, place(task), Some(&task.written_name), action, status, &outcome.result);
        }
    }
}

//! Writes down each act as it begins and ends, and answers for those that a resumed run has on record.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use callsheet_connection::{Content, Login};
use callsheet_engine::{Act, Begun, Recorder, Reply};
use callsheet_events::TaskInfo;
use callsheet_protocol::Program;
use callsheet_report::Secrets;
use callsheet_value::{Dict, Str, Trust, Value, json};
use foldhash::HashMap;
use parking_lot::Mutex;

use crate::digest::{Digests, names_a_secret};
use crate::entries::{Beginning, Ending, Entry};
use crate::history::{History, Past};
use crate::replay::{Replayed, Track, take_match};
use crate::spool::Spool;

/// A result with more output than this is not kept.
const LARGEST_BYTES: usize = 16 << 20;

pub(crate) struct Keeper {
    spool: Arc<Spool>,
    secrets: Arc<Secrets>,
    digests: Digests,
    /// Gives acts their ids, and rescues their moments.
    clock: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    hosts: HashMap<Str, Host>,
    /// The acts on record that one host did for all. Another host may be the one now.
    shared: VecDeque<Past>,
    under_way: HashMap<u64, Care>,
    replayed: Replayed,
}

#[derive(Default)]
struct Host {
    track: Track,
    task: Option<Arc<TaskInfo>>,
    /// When an act made a task fail, and which, unless a `rescue` has made up for it.
    blamed: Vec<(u64, u64)>,
}

/// How an act's result is to be kept.
#[derive(Clone, Copy)]
struct Care {
    /// Anything but the verdict is of use.
    is_read: bool,
    /// The result may tell of a secret, if only by a checksum.
    is_secret: bool,
}

impl Keeper {
    pub fn new(spool: Arc<Spool>, secrets: Arc<Secrets>, digests: Digests, history: Option<History>) -> Self {
        let acts = history.map(|history| history.acts).unwrap_or_default();
        let clock = AtomicU64::new(acts.last_key_value().map_or(0, |(id, _)| id.saturating_add(1)));
        let (mut state, mut by_host) = (State::default(), HashMap::<Str, Vec<Past>>::default());
        for act in acts.into_values() {
            match act.beginning.visit {
                Some(_) => by_host.entry(act.beginning.host.as_str().into()).or_default().push(act),
                None => state.shared.push_back(act),
            }
        }
        state.hosts = by_host
            .into_iter()
            .map(|(name, acts)| (name, Host { track: Track::new(acts), ..Host::default() }))
            .collect();
        Self { spool, secrets, digests, clock, state: Mutex::new(state) }
    }

    pub fn replayed(&self) -> Replayed {
        self.state.lock().replayed.clone()
    }

    fn holds_secrets(&self, act: &Act<'_>) -> bool {
        if let Some(endpoint) = act.endpoint {
            let login = if let Login::Ssh(ssh) = &*endpoint.login { ssh.password.as_ref() } else { None };
            let passwords = login.into_iter().chain(endpoint.escalation.iter().flat_map(|it| &it.password));
            passwords.for_each(|password| self.secrets.add(&password.0.as_str().into()));
        }
        let is_password =
            |(name, value): (&Value, &Value)| value.as_str().is_some() && name.as_str().is_some_and(names_a_secret);
        let in_content =
            |content: &Content| matches!(content, Content::Bytes(bytes) if self.secrets.are_in_bytes(bytes));
        act.args.iter().any(is_password)
            || act.args.values().any(|value| self.secrets.are_in(value))
            || act.environment.iter().any(|(_, value)| self.secrets.are_in_bytes(value.as_bytes()))
            || act.request.is_some_and(|request| request.contents.iter().any(in_content))
    }

    fn care(&self, act: &Act<'_>) -> Care {
        let task = act.task;
        let is_judged = [&task.changed_when, &task.failed_when, &task.until].iter().any(|it| !it.is_empty());
        // An action may ask `stat` a question of its own.
        let is_asked =
            act.request.is_some_and(|it| matches!(&it.call.program, Program::Native(name) if name == "stat"));
        let is_typed_unseen =
            task.native() == Some("pause") && act.args.get("echo").and_then(Value::as_bool_like) == Some(false);
        Care {
            is_read: task.register.is_some() || is_judged || is_asked,
            is_secret: act.mode.no_log || is_typed_unseen || self.holds_secrets(act),
        }
    }

    /// Gives the act its place on its host's track, and finds it on record.
    fn meet(&self, act: &Act<'_>, now: &mut Beginning) -> (Option<Past>, Vec<u64>) {
        let State { hosts, shared, replayed, .. } = &mut *self.state.lock();
        let host = hosts.entry(act.host.clone()).or_default();
        let had_departed = host.track.has_departed;
        let past = if act.once {
            let past = take_match(shared, now);
            host.track.dropped.extend(past.iter().filter(|_| had_departed).map(|past| past.beginning.id));
            past.filter(|_| !had_departed)
        } else {
            if host.task.as_ref().is_none_or(|task| !Arc::ptr_eq(task, act.info)) {
                host.task = Some(act.info.clone());
                host.track.advance();
            }
            now.visit = Some(host.track.visit);
            host.track.meet(now)
        };
        if host.track.has_departed && !had_departed {
            replayed.departures.entry(now.task.clone()).or_default().push(now.host.clone());
        }
        replayed.results += usize::from(past.as_ref().is_some_and(|past| !past.is_done_again()));
        (past, std::mem::take(&mut host.track.dropped))
    }

    /// The reply that stands for an act on record.
    fn replay(&self, past: Past) -> Begun {
        let id = past.beginning.id;
        let ending = past.ending.filter(|ending| !(ending.lost && past.redo)).unwrap_or_else(|| {
            // The user's word is kept, so that the next resume need not ask.
            let ending = Ending { result: r#"{"changed": true}"#.into(), ..Ending::default() };
            self.spool.append(&Entry::Begin(past.beginning.clone()));
            self.spool.append(&Entry::End(id, ending.clone()));
            ending
        });
        let mut reply = match json::parse(&ending.result, Trust::Unsafe) {
            Ok(Value::Dict(result)) => Reply::of_result(result),
            _ => Reply::failed("the journal's record of this task is damaged"),
        };
        (reply.aborted, reply.shown) = (ending.aborted, ending.shown);
        Begun { id, reply: Some(reply) }
    }
}

/// What decides a task's status.
fn verdict(result: &Dict) -> Dict {
    let flags = ["changed", "failed", "skipped", "unreachable"].into_iter();
    let mut verdict: Dict = flags.filter_map(|key| Some((key, result.get(key)?.is_truthy()))).collect();
    if result.get("rc").is_some_and(is_bad_code) && !result.contains("failed") {
        verdict.insert("failed", true);
    }
    verdict
}

fn is_bad_code(code: &Value) -> bool {
    *code != 0.into() && code.as_str() != Some("0")
}

impl Recorder for Keeper {
    fn begin(&self, act: &Act<'_>) -> Begun {
        let care = self.care(act);
        let is_guessable = act.mode.no_log || care.is_secret && !self.digests.is_keyed();
        let name = act.task.name.as_ref().map_or_else(|| act.task.action.to_string(), ToString::to_string);
        let mut now = Beginning {
            id: self.clock.fetch_add(1, Relaxed),
            host: act.host.to_string(),
            visit: None,
            task: act.task.titled(name),
            action: act.info.resolved_action.clone(),
            digest: (!is_guessable).then(|| self.digests.of(act, care.is_read, &self.spool)),
        };
        let (mut past, mut dropped) = self.meet(act, &mut now);
        let id = now.id;
        dropped.extend(past.take_if(|past| past.is_done_again()).map(|past| past.beginning.id));
        // In this order, a kill between the two leaves a doubt, and no gap.
        if past.is_none() {
            self.state.lock().under_way.insert(id, care);
            self.spool.append(&Entry::Begin(now));
        }
        if !dropped.is_empty() {
            self.spool.append(&Entry::Forget(dropped));
        }
        past.map_or(Begun { id, reply: None }, |past| self.replay(past))
    }

    fn end(&self, _host: &Str, id: u64, reply: &Reply) {
        let Some(care) = self.state.lock().under_way.remove(&id) else { return };
        let (result, verdict) = (&reply.result, verdict(&reply.result));
        let is_needed = care.is_read || result.contains("ansible_facts");
        // A `rescue` may read a failure.
        let is_wanted =
            is_needed || reply.shown || reply.is_failed() || verdict.get("failed").is_some_and(Value::is_truthy);
        let mut kept = result.clone();
        if is_wanted && kept.contains("invocation") {
            kept.remove("invocation");
        }
        let kept = Value::from(kept);
        let bytes: usize = result.values().filter_map(Value::as_str).map(str::len).sum();
        let is_open =
            is_wanted && bytes <= LARGEST_BYTES && !care.is_secret && !reply.is_hidden() && !self.secrets.are_in(&kept);
        let whole = is_open.then(|| json::try_dump(&kept, &json::Options::default()).ok()).flatten();
        let ending = Ending {
            withheld: is_needed && whole.is_none(),
            result: whole.unwrap_or_else(|| json::dump(&verdict.into(), &json::Options::default())),
            lost: reply.is_lost,
            aborted: reply.aborted,
            shown: reply.shown,
        };
        self.spool.append(&Entry::End(id, ending));
    }

    fn blame(&self, host: &Str, ids: &[u64]) {
        if !ids.is_empty() {
            let now = self.now();
            self.state.lock().hosts.entry(host.clone()).or_default().blamed.extend(ids.iter().map(|id| (now, *id)));
        }
    }

    fn now(&self) -> u64 {
        self.clock.fetch_add(1, Relaxed)
    }

    fn rescued(&self, host: &Str, since: u64) {
        if let Some(host) = self.state.lock().hosts.get_mut(host) {
            host.blamed.retain(|(when, _)| *when < since);
        }
    }

    fn failed(&self, host: &Str) {
        let blamed = self.state.lock().hosts.get_mut(host).map(|host| std::mem::take(&mut host.blamed));
        if let Some(blamed) = blamed.filter(|blamed| !blamed.is_empty()) {
            self.spool.append(&Entry::Redo(blamed.into_iter().map(|(_, id)| id).collect()));
        }
    }

    fn has_more(&self, host: &Str) -> bool {
        self.state.lock().hosts.get(host).is_some_and(|host| host.track.has_more())
    }

    fn conceal(&self, value: &Value) {
        self.secrets.add(value);
    }
}

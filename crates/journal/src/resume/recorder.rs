//! Writes down each operation as it begins and ends, and answers for those that a resume has on record.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use callsheet_engine::{Begun, Judgement, Operation, Position, Recorder, Reply};
use callsheet_events::Status;
use callsheet_playbook::{PlayHead, Task};
use callsheet_source::Diagnostic;
use callsheet_value::{Dict, Str, Trust, Value, dict, json};
use foldhash::HashMap;
use parking_lot::Mutex;

use super::clock::Draws;
use super::identity::Sources;
use super::matcher::{Decision, Matcher};
use super::pool::Current;
use super::{
    BlockRef, Digest, Effect, Ending, Entry, History, Identity, Outcome, Past, Progress, Record, Verdict, reads_result,
};
use crate::format1::DigestKey;
use crate::pending::{Changes, PlayKey, ToRun};
use crate::storage::{Cipher, Frames, Header, Log, Totals};

/// A result with more output than this is not stored.
const LARGEST_BYTES: usize = 16 << 20;
/// Nor is a command's that nothing reads, above this. A smaller one is, in case the fix adds a `register`.
const LARGEST_UNREAD_BYTES: usize = 16 << 10;

pub(crate) struct JournalRecorder {
    spool: Log,
    cipher: Cipher,
    format_1_key: Option<DigestKey>,
    run_started: i64,
    is_check: bool,
    /// Added to the engine's numbers for blocks and handlers, which every run counts from zero.
    first_number: u64,
    next_id: AtomicU64,
    has_stopped: AtomicBool,
    sources: Sources,
    matcher: Mutex<Matcher>,
    hosts: Mutex<HashMap<Str, Host>>,
    draws: Mutex<Draws>,
    pub handler_changes: Mutex<Changes>,
    pub handlers_to_run: Mutex<ToRun>,
}

#[derive(Default)]
struct Host {
    /// The operations that are not judged yet.
    open: Vec<Open>,
    /// Those that a `rescue` may still make up for.
    failures: Vec<Failure>,
    /// Whether all of the present handler has been replayed. `None` until its first operation.
    handler_was_replayed: Option<bool>,
    is_held: bool,
}

struct Open {
    id: u64,
    is_live: bool,
    is_read: bool,
    effect: Effect,
    reported: Verdict,
    path: Option<Digest>,
    notifies: Vec<String>,
}

struct Failure {
    task: Option<String>,
    ids: Vec<u64>,
    /// The blocks in whose bodies it happened.
    blocks: Vec<u64>,
}

fn play_name(task: &Task) -> String {
    task.context.play.name.as_ref().map(Value::to_text).unwrap_or_default()
}

fn reported(result: &Dict) -> Verdict {
    let is_set = |key| result.get(key).is_some_and(Value::is_truthy);
    let has_bad_code = result.get("rc").is_some_and(|code| *code != 0.into() && code.as_str() != Some("0"));
    let failed = is_set("unreachable") || result.get("failed").map_or(has_bad_code, Value::is_truthy);
    Verdict { changed: is_set("changed"), failed }
}

impl JournalRecorder {
    /// `spool` already holds the history.
    pub fn new(spool: Log, header: &Header, history: History) -> Self {
        let first_number = history.first_free_number();
        let History { cipher, records, is_cut, draws, format_1_key, finished_since, answers, .. } = history;
        Self {
            spool,
            cipher,
            format_1_key,
            run_started: header.started,
            is_check: header.subject.check,
            first_number,
            next_id: AtomicU64::new(first_number),
            has_stopped: AtomicBool::new(false),
            sources: Sources::default(),
            matcher: Mutex::new(Matcher::new(records.into_values().collect(), answers, finished_since, is_cut)),
            hosts: Mutex::default(),
            draws: Mutex::new(draws),
            handler_changes: Mutex::default(),
            handlers_to_run: Mutex::default(),
        }
    }

    pub fn outcome(&self) -> Outcome {
        self.matcher.lock().outcome()
    }

    /// Says whether all of the run could be written.
    pub fn close(&self) -> Result<(), Diagnostic> {
        self.write([Entry::Closed]);
        self.spool.status()
    }

    fn push(&self, frames: &mut Frames, entry: &Entry, sealed: &[u8]) {
        self.handler_changes.lock().apply(entry);
        frames.push(entry, sealed);
    }

    /// In one write, so that a kill leaves all of them or none.
    fn write_after(&self, mut frames: Frames, entries: impl IntoIterator<Item = Entry>) {
        entries.into_iter().for_each(|entry| self.push(&mut frames, &entry, &[]));
        if !frames.is_empty() {
            self.spool.append(frames, Totals::default());
        }
    }

    fn write(&self, entries: impl IntoIterator<Item = Entry>) {
        self.write_after(self.spool.frames(), entries);
    }

    fn with_host<T>(&self, name: &Str, change: impl FnOnce(&mut Host) -> T) -> T {
        change(self.hosts.lock().entry(name.clone()).or_default())
    }

    fn describe<'a>(&self, operation: &'a Operation<'a>) -> Current<'a> {
        let Operation { task, position, .. } = operation;
        let block =
            |it: &callsheet_engine::BlockFrame| BlockRef { id: it.id + self.first_number, is_cleanup: it.is_cleanup };
        let record = Record {
            id: self.next_id.fetch_add(1, Relaxed),
            host: operation.host.to_string(),
            is_shared: operation.once,
            play: Some(play_name(task)),
            task: operation.info.written_name.clone(),
            is_named: task.name.is_some(),
            place: operation.info.place(),
            item: operation.item.map(|(index, _)| index as u32),
            effect: Effect::of(operation),
            is_retried: !task.until.is_empty() || task.retries.is_some(),
            blocks: position.blocks.iter().map(block).collect(),
            handler: position.handler.as_ref().map(|it| (it.id + self.first_number, it.name.clone())),
            run_started: self.run_started,
            ..Record::default()
        };
        let format_1_digest = self.format_1_key.as_ref().map(|key| key.digest(operation));
        Current { operation, record, identity: Identity::of(operation, &self.sources), format_1_digest }
    }

    fn replay(&self, past: &Past) -> Reply {
        let Progress::Ended(ending) = past.progress else { unreachable!("only what has ended is replayed") };
        let stored = self.cipher.open(&past.sealed_result).and_then(|bytes| String::from_utf8(bytes).ok());
        let mut reply = match stored.map(|text| json::parse(&text, Trust::Unsafe)) {
            Some(Ok(Value::Dict(result))) => Reply::of_result(result),
            _ => {
                let Verdict { changed, failed } = ending.verdict();
                let mut reply = Reply::from(dict! { "changed" => changed, "failed" => failed });
                reply.result.extend(ending.skipped.then_some(("skipped", true)));
                reply.is_assumed = ending.is_assumed;
                reply
            }
        };
        (reply.aborted, reply.shown) = (ending.aborted, ending.shown);
        reply
    }

    fn stand_in(&self, decision: &Decision) -> Reply {
        let mut reply = match decision {
            Decision::Hold(Some(past)) if !past.sealed_result.is_empty() => return self.replay(past),
            Decision::Hold(Some(past)) => self.replay(past),
            Decision::HoldLast => dict! { "unreachable" => true }.into(),
            _ => dict! { "changed" => false }.into(),
        };
        reply.is_assumed = true;
        reply
    }

    /// What the engine says once the run has stopped follows from stand-ins.
    fn write_unless_stopped(&self, entry: Option<Entry>) {
        self.write(entry.filter(|_| !self.has_stopped()));
    }

    fn fail(&self, host: &Str, task: Option<&Task>, ids: &[u64], position: &Position, is_final: bool) -> Option<Entry> {
        let bodies = position.blocks.iter().filter(|block| !block.is_cleanup);
        let blocks = bodies.map(|block| block.id + self.first_number).collect();
        let failures = self.with_host(host, |host| {
            host.failures.push(Failure { task: task.map(Task::written_title), ids: ids.to_vec(), blocks });
            is_final.then(|| std::mem::take(&mut host.failures))
        })?;
        Some(Entry::Failed {
            host: host.to_string(),
            tasks: failures.iter().filter_map(|failure| failure.task.clone()).collect(),
            ids: failures.iter().flat_map(|failure| &failure.ids).copied().collect(),
            blocks: failures.iter().flat_map(|failure| &failure.blocks).copied().collect(),
        })
    }
}

fn notification(host: &Str, task: &Task, handlers: &[String], pending_on: Option<u64>) -> Entry {
    let (play, handlers) = (PlayKey::of(&task.context.play), handlers.to_vec());
    Entry::Notified { host: host.to_string(), play, task: task.written_title(), handlers, pending_on }
}

impl Recorder for JournalRecorder {
    fn begin(&self, operation: &Operation<'_>) -> Begun {
        let (mut now, mut entries, mut frames) = (self.describe(operation), Vec::new(), self.spool.frames());
        let decision = self.matcher.lock().decide(&mut now, &mut entries);
        let (Current { record, identity, .. }, host) = (now, operation.host);
        let (effect, path) = (record.effect, identity.path);
        let begun = match &decision {
            Decision::Replay(past) | Decision::Assume(past) => {
                if matches!(decision, Decision::Assume(_)) {
                    past.write_to(&mut frames, &self.cipher);
                }
                Begun { id: past.record.id, reply: Some(self.replay(past)), owes_change: past.record.owes_change }
            }
            Decision::Hold(_) | Decision::HoldLast => {
                self.has_stopped.store(true, Relaxed);
                self.with_host(host, |host| host.is_held = true);
                self.write(entries);
                return Begun { id: record.id, reply: Some(self.stand_in(&decision)), owes_change: false };
            }
            Decision::Run => {
                if effect != Effect::ReadOnly && !operation.notifies.is_empty() {
                    entries.push(notification(host, operation.task, operation.notifies, Some(record.id)));
                }
                let begun = Begun { id: record.id, reply: None, owes_change: record.owes_change };
                Past::new(record, Some(identity)).write_to(&mut frames, &self.cipher);
                begun
            }
        };
        self.write_after(frames, entries);
        let is_live = begun.reply.is_none();
        let open = Open {
            id: begun.id,
            is_live,
            is_read: reads_result(operation),
            effect,
            reported: begun.reply.as_ref().map(|reply| reported(&reply.result)).unwrap_or_default(),
            path,
            notifies: operation.notifies.to_vec(),
        };
        self.with_host(host, |host| {
            host.open.push(open);
            if operation.position.handler.is_some() {
                host.handler_was_replayed = Some(!is_live && host.handler_was_replayed != Some(false));
            }
        });
        begun
    }

    fn end(&self, host: &Str, id: u64, reply: &Reply) {
        let (result, reported) = (&reply.result, reported(&reply.result));
        let open = self.with_host(host, |host| {
            let open = host.open.iter_mut().find(|open| open.id == id)?;
            open.reported = reported;
            Some((open.is_read, open.effect))
        });
        let Some((is_read, effect)) = open else { return };
        // A `rescue` may read a failure.
        let needs_result = is_read || reported.failed || reply.shown || result.contains("ansible_facts");
        let bytes: usize = result.values().filter_map(Value::as_str).map(str::len).sum();
        let is_stored = if needs_result {
            bytes <= LARGEST_BYTES
        } else {
            effect == Effect::Command && bytes <= LARGEST_UNREAD_BYTES
        };
        let json =
            is_stored.then(|| json::try_dump(&reply.to_result().into(), &json::Options::default()).ok()).flatten();
        let ending = Ending {
            reported,
            skipped: result.get("skipped").is_some_and(Value::is_truthy),
            is_lost: reply.is_lost,
            aborted: reply.aborted,
            shown: reply.shown,
            needs_result,
            ..Ending::default()
        };
        let (mut frames, sealed) = (self.spool.frames(), json.map(|json| self.cipher.seal(json.into_bytes())));
        self.push(&mut frames, &Entry::Progress(id, Progress::Ended(ending)), &sealed.unwrap_or_default());
        self.write_after(frames, []);
    }

    fn judged(&self, judgement: &Judgement<'_>) {
        let Judgement { host, task, position, status, ignored, changed, .. } = *judgement;
        let is_judged = |open: &mut Open| judgement.ids.contains(&open.id);
        let open: Vec<Open> = self.with_host(host, |host| host.open.extract_if(.., is_judged).collect());
        // An item with a held operation is judged by its stand-in.
        let is_real = |last: &&Open| open.len() == judgement.ids.len() && (last.is_live || !self.has_stopped());
        let Some(last) = open.last().filter(is_real) else { return };
        let (ids, mut entries): (Vec<u64>, _) = (open.iter().map(|open| open.id).collect(), Vec::new());
        if status.is_bad() && !ignored {
            let is_final = status == Status::Unreachable || !position.is_rescuable;
            entries.extend(self.fail(host, Some(task), &ids, position, is_final));
        }
        if last.is_live && last.effect != Effect::ReadOnly && changed && !status.is_bad() {
            self.matcher.lock().note_change(host, &last.notifies, last.path, &mut entries);
        }
        let verdict = Verdict { changed, failed: status.is_bad() };
        if open.iter().any(|open| open.is_live && (open.reported.failed || open.reported != verdict)) {
            entries.push(Entry::Judged(ids, verdict));
        }
        self.write(entries);
    }

    fn waits_for_slot(&self, host: &Str) {
        self.write([Entry::Waiting(host.to_string(), true)]);
    }

    fn has_slot(&self, host: &Str) {
        self.write([Entry::Waiting(host.to_string(), false)]);
    }

    fn failed(&self, host: &Str, task: Option<&Task>, position: &Position) {
        self.with_host(host, |host| host.handler_was_replayed = None);
        self.write_unless_stopped(self.fail(host, task, &[], position, !position.is_rescuable));
    }

    fn rescued(&self, host: &Str, block: u64) {
        self.with_host(host, |host| host.failures.retain(|it| !it.blocks.contains(&(block + self.first_number))));
    }

    fn notified(&self, host: &Str, task: &Task, handlers: &[String]) {
        self.write_unless_stopped((!self.is_check).then(|| notification(host, task, handlers, None)));
    }

    fn handler_ran(&self, host: &Str, play: &PlayHead, handler: &str) {
        let was_replayed = self.with_host(host, |host| host.handler_was_replayed.take()) == Some(true);
        let (host, play, handler) = (host.to_string(), PlayKey::of(play), handler.to_owned());
        self.handlers_to_run.lock().remove(&host, &play, &handler);
        self.write_unless_stopped((!self.is_check).then_some(Entry::HandlerRan { host, play, handler, was_replayed }));
    }

    fn pending_handlers(&self, host: &Str, play: &PlayHead, notifier: Option<&Task>) -> Vec<String> {
        self.handlers_to_run.lock().get(host, play, notifier)
    }

    fn has_record(&self, host: &Str, task: &Task) -> bool {
        self.matcher.lock().has_record(host, &play_name(task), &task.written_title())
    }

    fn has_more(&self, host: &Str) -> bool {
        self.has_stopped() || self.matcher.lock().has_more(host)
    }

    fn has_stopped(&self) -> bool {
        self.has_stopped.load(Relaxed)
    }

    fn has_held(&self, host: &Str) -> bool {
        self.has_stopped() && self.with_host(host, |host| host.is_held)
    }

    fn looks_ahead(&self) -> bool {
        self.matcher.lock().has_finished_commands()
    }

    fn runner_on_record(&self, task: &Task, batch: &[Str]) -> Option<String> {
        self.matcher.lock().runner_on_record(&play_name(task), &task.written_title(), batch)
    }

    fn time(&self, host: &str, task: &str, now: i64) -> i64 {
        let (time, entry) = self.draws.lock().next_time(host, task, now);
        self.write_unless_stopped(entry);
        time
    }

    fn random_seed(&self, host: &str, task: &str) -> Option<[u8; 32]> {
        Some(self.cipher.random_for(&self.draws.lock().next_seed_context(host, task)))
    }
}

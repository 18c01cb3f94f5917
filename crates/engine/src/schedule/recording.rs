//! What the scheduler tells the recorder: where a task stands, and what becomes of handlers.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use callsheet_playbook::{Keyword, Task};
use callsheet_source::Diagnostic;

use super::batch::{Batch, BatchState, Host, HostIndex};
use super::halt::Halt;
use super::state_machine::Boundary;
use crate::task::Step;
use crate::{BlockFrame, Engine, HandlerFrame, Position};

/// For a block, or a pass through a handler.
pub(super) fn new_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

pub(super) fn position(host: &Host) -> Position {
    Position {
        blocks: host.state.written_blocks().map(|(id, is_cleanup)| BlockFrame { id, is_cleanup }).collect(),
        is_rescuable: host.state.would_be_rescued(),
        handler: host.handler.clone().filter(|_| host.state.is_in_handlers()),
        batch: Vec::new(),
    }
}

/// Gives a step what its operations pass on. All of its hosts stand where `first` does.
pub(super) fn prepare(batch: &Batch, step: &mut Step, first: HostIndex, once: bool) {
    if batch.engine.recorder().is_none() {
        return;
    }
    let state = &mut *batch.state.lock();
    step.position = position(&state.hosts[first]);
    if once {
        step.position.batch.clone_from(&batch.names);
    }
    if step.task.context.values(Keyword::Notify).next().is_some() {
        state.handlers.resolve(&batch.engine, &state.variables);
        step.handler_titles = Some(state.handlers.titles.clone());
    }
}

/// Which of `hosts` runs a task for all. In a resume it is the one that did before, since its variables went into
/// the task, even if an earlier host has caught up since.
pub(super) fn runner<'a>(batch: &Batch, task: &Task, hosts: &'a [HostIndex]) -> &'a HostIndex {
    let recorded = batch.engine.recorder().and_then(|recorder| recorder.runner_on_record(task, &batch.names));
    recorded.and_then(|name| hosts.iter().find(|host| *batch.names[**host] == *name)).unwrap_or(&hosts[0])
}

/// Ends a run that its recorder has stopped, unless that one looks ahead and may.
pub(super) fn check_stop(engine: &Engine, may_look_ahead: bool) -> Result<(), Halt> {
    let Some(recorder) = engine.recorder().filter(|recorder| recorder.has_stopped()) else { return Ok(()) };
    if may_look_ahead && recorder.looks_ahead() {
        engine.is_unseen.store(true, Relaxed);
        return Ok(());
    }
    Err(Diagnostic::new("the run has met a task that needs confirmation").into())
}

/// Such a handler has run only once what it included has.
pub(super) fn is_include(handler: &Task) -> bool {
    matches!(handler.native(), Some("include_role" | "include_tasks"))
}

pub(super) fn start_handler(batch: &Batch, state: &mut BatchState, handler: &Task, hosts: &[HostIndex]) {
    let frame = HandlerFrame { id: new_id(), name: handler.handler_title() };
    hosts.iter().for_each(|host| state.hosts[*host].handler = Some(frame.clone()));
    // It may end the play, and so never come back.
    if handler.native() == Some("meta") {
        handler_ran(batch, handler, hosts.iter().copied());
    }
}

pub(super) fn handler_ran(batch: &Batch, handler: &Task, hosts: impl IntoIterator<Item = HostIndex>) {
    if let Some(recorder) = batch.engine.recorder() {
        let title = handler.handler_title();
        hosts.into_iter().for_each(|host| recorder.handler_ran(&batch.names[host], &batch.play.head, &title));
    }
}

pub(super) fn pass(batch: &Batch, state: &BatchState, host: HostIndex, boundary: Boundary) {
    match boundary {
        Boundary::Rescued { block } => _ = batch.engine.recorder().inspect(|it| it.rescued(&batch.names[host], block)),
        Boundary::HandlerEnded { index } => {
            let handler = state.handlers.task(index);
            if is_include(handler) {
                handler_ran(batch, handler, [host]);
            }
        }
    }
}

pub(super) fn notified(batch: &Batch, host: HostIndex, by: &Task, notifications: &[String]) {
    if let Some(recorder) = batch.engine.recorder().filter(|_| !notifications.is_empty()) {
        let titles = batch.state.lock().handlers.titles.clone();
        let handlers: Vec<_> = notifications.iter().filter_map(|name| titles.get(name)).flatten().cloned().collect();
        recorder.notified(&batch.names[host], by, &handlers);
    }
}

/// The titles of the handlers that an earlier run left: those that this task had notified, or without one the rest.
pub(super) fn pending_handlers(batch: &Batch, host: HostIndex, notifier: Option<&Task>) -> Vec<String> {
    let recorder = batch.engine.recorder();
    recorder.map(|it| it.pending_handlers(&batch.names[host], &batch.play.head, notifier)).unwrap_or_default()
}

pub(super) fn notify_pending(batch: &Batch, state: &mut BatchState, host: HostIndex, notifier: Option<&Task>) {
    let (engine, options) = (&batch.engine, &batch.engine.options);
    for title in pending_handlers(batch, host, notifier) {
        let indexes = state.handlers.titled(&title);
        if indexes.is_empty() && notifier.is_none() {
            // Otherwise a role that was left out may still have it.
            let is_whole_play =
                options.tags == ["all"] && options.skip_tags.is_empty() && options.start_at_task.is_none();
            let fate = if is_whole_play { "is dropped" } else { "stays pending" };
            engine.warn(Diagnostic::new(format!("the pending handler \"{title}\" is not in this play, and {fate}")));
            engine
                .recorder()
                .filter(|_| is_whole_play)
                .inspect(|it| it.handler_ran(&batch.names[host], &batch.play.head, &title));
        }
        state.change_notified(host, |notified| notified.extend(indexes));
    }
}

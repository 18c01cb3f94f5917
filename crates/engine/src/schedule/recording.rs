//! What the scheduler tells the recorder: where a task stands, and what becomes of handlers.

use std::sync::atomic::Ordering::Relaxed;

use callsheet_playbook::{Keyword, Task};
use callsheet_source::Diagnostic;

use super::batch::{Batch, BatchState, HostIndex};
use super::halt::Halt;
use super::program::new_id;
use crate::task::Step;
use crate::{Engine, HandlerFrame};

/// Gives a step what its operations pass on. All of its hosts stand where `first` does.
pub(super) fn prepare(batch: &Batch, step: &mut Step, first: HostIndex, once: bool) {
    let state = &mut *batch.state.lock();
    step.position = state.hosts[first].position();
    if batch.engine.recorder().is_none() {
        return;
    }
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

pub(super) fn start_handler(batch: &Batch, state: &mut BatchState, handler: &Task, hosts: &[HostIndex]) {
    let frame = HandlerFrame { id: new_id(), name: handler.handler_title() };
    hosts.iter().for_each(|host| state.hosts[*host].handler = Some(frame.clone()));
    // It may end the play, and so never come back.
    if handler.native() == Some("meta") {
        batch.note_handler_ran(handler, hosts.iter().copied());
    }
}

pub(super) fn notified(batch: &Batch, host: HostIndex, by: &Task, notifications: &[String]) {
    if let Some(recorder) = batch.engine.recorder().filter(|_| !notifications.is_empty()) {
        let titles = batch.state.lock().handlers.titles.clone();
        let handlers: Vec<_> = notifications.iter().filter_map(|name| titles.get(name)).flatten().cloned().collect();
        recorder.notified(&batch.names[host], by, &handlers);
    }
}

pub(super) fn notify_pending(batch: &Batch, state: &mut BatchState, host: HostIndex, notifier: Option<&Task>) {
    let (engine, options) = (&batch.engine, &batch.engine.options);
    for title in batch.pending_handlers(host, notifier) {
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

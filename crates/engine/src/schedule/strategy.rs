//! Which hosts run which instruction next.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::atomic::{AtomicUsize, Ordering};

use callsheet_events::Event;
use parking_lot::Mutex;

use super::batch::{Batch, HostIndex, Next, Strategy};
use super::dispatch;
use super::halt::Halt;
use super::program::{Instruction, Searching};
use super::state_machine::{HostState, Transition};
use crate::STACK_BYTES;

/// Without lockstep each host takes a thread; past this many, the rest wait for one to finish.
const MAX_HOST_THREADS: usize = 1024;

/// The hosts at each position in the play.
type Waiting = BTreeMap<Vec<usize>, Vec<(HostIndex, Next)>>;

pub(super) fn run(batch: &Batch, start: &HostState<Instruction>) -> Result<(), Halt> {
    if batch.is_lockstep() { linear(batch, start) } else { free(batch) }?;
    batch.finish();
    Ok(())
}

/// Goes down the play, and runs each instruction for the hosts that are waiting at it. At the end it starts from the
/// top again, for hosts that were left behind, such as those whose errors were cleared.
fn linear(batch: &Batch, start: &HostState<Instruction>) -> Result<(), Halt> {
    let (mut waiting, mut late) = (Waiting::new(), LateFlushes::default());
    let (mut moved, mut last, mut position) = (Vec::new(), None, Vec::new());
    loop {
        let mut state = batch.state.lock();
        if std::mem::take(&mut state.is_disturbed) {
            waiting.clear();
            moved = (0..batch.ids.len()).collect();
        }
        for host in moved.drain(..) {
            let next = state.next(batch, host);
            if next.instruction.is_some() {
                next.state.position(&mut position);
                late.adjust(host, &mut position);
                match waiting.get_mut(&position) {
                    Some(others) => others.push((host, next)),
                    None => _ = waiting.insert(position.clone(), vec![(host, next)]),
                }
            }
        }
        last.iter().for_each(|last| late.move_up(&mut waiting, last, start));
        let later = last.take().and_then(|last| waiting.range((Excluded(last), Unbounded)).next());
        last = later.or(waiting.first_key_value()).map(|(position, _)| position.clone());
        let Some(mut group) = last.as_ref().and_then(|position| waiting.remove(position)) else { return Ok(()) };
        let Some(instruction) = group[0].1.instruction.clone() else { return Ok(()) };
        group.sort_by_key(|(host, _)| *host);
        for (host, next) in group {
            state.start(batch, host, next);
            moved.push(host);
        }
        drop(state);
        let outcome = dispatch::run(batch, &instruction, &moved)?;
        if outcome.has_results && stops_for_failures(batch, &outcome.failed, &outcome.unreachable) {
            return Ok(());
        }
    }
}

/// To Ansible, the flushes that end a play's sections are one task. So a host that was left behind at one of them runs
/// its handlers when the play reaches the next.
#[derive(Default)]
struct LateFlushes {
    /// For each such host, the position of its own flush and of the one that it joins.
    moved: BTreeMap<HostIndex, (Vec<usize>, Vec<usize>)>,
}

impl LateFlushes {
    fn move_up(&mut self, waiting: &mut Waiting, last: &Vec<usize>, start: &HostState<Instruction>) {
        let is_at_flush =
            |group: &[(HostIndex, Next)]| matches!(group[0].1.instruction, Some(Instruction::Flush { .. }));
        if !waiting.range::<Vec<usize>, _>(..last).any(|(_, group)| is_at_flush(group)) {
            return;
        }
        let (mut walk, mut flush) = (start.clone(), Vec::new());
        while flush <= *last {
            match walk.advance(&Searching, &mut Vec::new()) {
                Some(Instruction::Flush { .. }) => walk.position(&mut flush),
                Some(_) => {}
                None => return,
            }
        }
        let behind: Vec<_> = waiting.extract_if(..last.clone(), |_, group| is_at_flush(group)).collect();
        for (own, group) in behind {
            self.moved.extend(group.iter().map(|(host, _)| (*host, (own.clone(), flush.clone()))));
            waiting.entry(flush.clone()).or_default().extend(group);
        }
    }

    /// Gives a host's handlers the position that they would have in the flush that it has joined.
    fn adjust(&mut self, host: HostIndex, position: &mut Vec<usize>) {
        if let Some((own, joined)) = self.moved.remove(&host).filter(|(own, _)| position.starts_with(own)) {
            position.splice(..own.len(), joined.iter().copied());
            self.moved.insert(host, (own, joined));
        }
    }
}

/// Applies `max_fail_percentage`, given the hosts that the last instruction lost.
fn stops_for_failures(batch: &Batch, failed: &[HostIndex], unreachable: &[HostIndex]) -> bool {
    let Some(percentage) = batch.policy.max_fail_percentage else { return false };
    let (engine, state) = (&batch.engine, &mut *batch.state.lock());
    let exceeded = |count: usize| count as f64 / batch.ids.len() as f64 > percentage / 100.0;
    if !exceeded(state.marked_failed.len()) {
        if exceeded(state.marked_failed.len() + unreachable.len()) {
            let warning = "unreachable hosts do not count towards max_fail_percentage, so the play goes on";
            engine.warn(callsheet_source::Diagnostic::new(warning).at(batch.play.head.span));
        }
        return false;
    }
    let hosts = batch.reachable_before(unreachable);
    for &host in hosts.iter().filter(|host| failed.binary_search(host).is_err()) {
        state.marked_failed.insert(host);
        state.apply(batch, host, Transition::Fail);
    }
    state.is_disturbed = true;
    engine.run_state.lock().exceeded_max_fail_percentage = true;
    engine.emit(&Event::NoHostsLeft);
    // A host that has just failed may still have an `always` to run.
    let stops = state.marked_failed.len() >= hosts.len();
    if stops {
        engine.emit(&Event::NoHostsLeft);
    }
    stops
}

/// `free` and `host_pinned`: each host goes at its own pace.
fn free(batch: &Batch) -> Result<(), Halt> {
    let forks = batch.engine.forks;
    let most = if batch.policy.strategy == Strategy::Free { MAX_HOST_THREADS.max(forks) } else { forks };
    let halt = Mutex::new(None);
    // A host may be brought back by `clear_host_errors` after its thread has ended.
    while halt.lock().is_none() {
        let state = batch.state.lock();
        let hosts: Vec<_> =
            (0..batch.ids.len()).filter(|host| state.next(batch, *host).instruction.is_some()).collect();
        drop(state);
        if hosts.is_empty() {
            break;
        }
        let taken = AtomicUsize::new(0);
        let work = || {
            while let Some(&host) = hosts.get(taken.fetch_add(1, Ordering::Relaxed)) {
                run_host(batch, host, &halt);
            }
        };
        std::thread::scope(|threads| {
            // Where no more threads can be had, those that exist take the remaining hosts.
            let _ = (1..hosts.len().min(most)).try_for_each(|_| {
                std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(threads, work).map(drop)
            });
            work();
        });
    }
    halt.into_inner().map_or(Ok(()), Err)
}

fn run_host(batch: &Batch, host: HostIndex, halt: &Mutex<Option<Halt>>) {
    while halt.lock().is_none() {
        let mut state = batch.state.lock();
        let next = state.next(batch, host);
        let Some(instruction) = next.instruction.clone() else { return };
        state.start(batch, host, next);
        drop(state);
        if let Err(why) = dispatch::run(batch, &instruction, &[host]) {
            halt.lock().get_or_insert(why);
        }
    }
}

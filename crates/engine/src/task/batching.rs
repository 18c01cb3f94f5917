//! The shortcut that sends several items of a loop in one round trip.
//!
//! It equals running them one by one if a later item's request, and an earlier item's verdict, depend on nothing that
//! the items change. [`Call::can_be_batched`] checks the task, and a `Lookahead` checks each item as it is rendered.

use callsheet_connection::{Login, Request};
use callsheet_protocol::Program;
use callsheet_templar::Error;

use super::sending::Stopped;
use super::{Call, Reply};

impl Call<'_> {
    /// Whether later items may be prepared before this one has run.
    pub(super) fn can_be_batched(&self, request: &Request) -> bool {
        let task = self.task();
        let Program::Native(module) = &request.call.program else { return false };
        let Some(spec) = callsheet_modules::find(module) else { return false };
        let mut verdicts = task.changed_when.iter().chain(&task.failed_when);
        self.engine().takes_shortcuts
            && task.resolved.is_some()
            && !self.repeats()
            && self.mode.async_seconds == 0
            && !self.step.reads_own_result
            && !spec.gives_facts
            // On the controller's own machine an item may write a file that the next one is made from.
            && self.endpoint().is_ok_and(|endpoint| spec.only_reads || *endpoint.login != Login::Local)
            && verdicts.all(|condition| self.scope.condition_reads_only_variables(condition))
    }
}

/// Runs calls that have one endpoint, and gives each reply to `take` as it comes, in order and with its position.
pub(super) fn run_together(
    calls: &[&Call<'_>],
    mut requests: Vec<Request>,
    take: &mut dyn FnMut(usize, Result<Reply, Error>),
) {
    let (ids, mut recorded): (Vec<_>, Vec<_>) =
        calls.iter().zip(&requests).map(|(call, request)| call.begin(Some(request))).unzip();
    let (mut next, mut most) = (0, calls.len());
    while next < calls.len() {
        if let Some(reply) = recorded[next].take() {
            take(next, Ok(reply));
            next += 1;
            continue;
        }
        let first = next;
        let count = recorded[first..].iter().take(most).take_while(|reply| reply.is_none()).count();
        let mut complete = |offset: usize, response| {
            next = first + offset + 1;
            take(first + offset, calls[first + offset].complete(ids[first + offset], response));
        };
        let mut answered = 0;
        let mut batch = calls[first..].iter().zip(&requests[first..first + count]);
        let sent = batch.try_for_each(|(call, request)| call.note_if_irreversible(&request.call)).and_then(|()| {
            calls[first].send_batch(
                &mut requests[first..first + count],
                &|offset, request| calls[first + offset].streamed(request),
                &mut |offset, response| {
                    answered = offset + 1;
                    complete(offset, Ok(response));
                },
            )
        });
        match sent {
            Ok(None) => {}
            Ok(Some(Stopped { position, why })) => {
                complete(position, Ok(Err(why)));
                // The rest may well need Python too, and would be sent again each time.
                most = 1;
            }
            Err(error) => (answered..count).for_each(|offset| complete(offset, Err(error.clone()))),
        }
    }
}

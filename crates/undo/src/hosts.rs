//! Asking hosts about their records.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use callsheet_connection::{Endpoint, Link, LinkError, Request};
use callsheet_protocol::undo::{Action, RecordId, Report, UndoRequest};
use callsheet_protocol::{ModuleCall, Program};

/// How many hosts are asked at once, where asking disturbs nothing.
pub(crate) const WIDTH: usize = 256;

/// Why a host gave no report.
#[derive(Clone)]
pub(crate) struct Problem {
    pub message: String,
    pub is_unreachable: bool,
}

impl From<String> for Problem {
    fn from(message: String) -> Self {
        Self { message, is_unreachable: false }
    }
}

pub(crate) fn send(
    link: &dyn Link,
    endpoint: &Endpoint,
    call: ModuleCall,
    timeout: Option<Duration>,
) -> Result<Vec<u8>, Problem> {
    let mut response = Err(LinkError::Lost("the connection was closed".into()));
    link.run(endpoint, vec![Request { call, contents: Vec::new(), download: None, timeout }], &mut |it| response = it);
    response.map_err(|error| match error {
        LinkError::Unreachable(why) | LinkError::Lost(why) => {
            Problem { message: why.trim().into(), is_unreachable: true }
        }
        LinkError::TimedOut => Problem { message: "it did not answer in time".into(), is_unreachable: true },
        LinkError::Failed(why) | LinkError::NoAgent(why) => why.trim().to_owned().into(),
        LinkError::Declined(why) => why.to_string().into(),
    })
}

pub(crate) fn ask(
    link: &dyn Link,
    (endpoint, record): (&Endpoint, &RecordId),
    action: Action,
    timeout: Option<Duration>,
) -> Result<Report, Problem> {
    let call = ModuleCall::new(Program::Undo(UndoRequest { record: record.clone(), action }), "{}".into());
    let mut report: Report = serde_json::from_slice(&send(link, endpoint, call, timeout)?)
        .map_err(|error| format!("the host's answer can't be read: {error}"))?;
    report.error.take().map_or(Ok(report), |error| Err(error.into()))
}

/// Works on up to `width` items at once. The results are in the items' order.
pub(crate) fn in_parallel<T: Sync, R: Send>(items: &[T], width: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let (next, results) = (AtomicUsize::new(0), parking_lot::Mutex::new(Vec::new()));
    let take_turns = || {
        while let index = next.fetch_add(1, Ordering::Relaxed)
            && let Some(item) = items.get(index)
        {
            let result = work(item);
            results.lock().push((index, result));
        }
    };
    std::thread::scope(|scope| {
        // With fewer threads it only takes longer.
        (1..width.min(items.len())).for_each(|_| drop(std::thread::Builder::new().spawn_scoped(scope, take_turns)));
        take_turns();
    });
    let mut results = results.into_inner();
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

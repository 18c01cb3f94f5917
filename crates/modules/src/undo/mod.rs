//! Undo records: what a run's native changes replaced, kept on the host.
//!
//! Under `--undoable`, a step tells its `Writer` what it is about to change (`recording`). That stores a `Change` in
//! the run's `Record`, with the `State` of a `Subject`: a path (`files`), or an account, setting or service
//! (`settings`). When the step ends, the new state is stored too. `restore` walks the changes backwards, and leaves
//! alone whatever is in none of the states that the run saw. Under `--confirm-within`, a `watchdog` does that by itself.

mod files;
mod format;
mod record;
mod recording;
mod restore;
mod settings;
mod watchdog;

use std::cell::RefCell;

use callsheet_protocol::undo::{Action, Report, UndoRequest};
use callsheet_protocol::{Channel, ModuleCall};
pub(crate) use format::{Service, StoredCommand};
use record::Record;
pub use record::remove_expired;
pub(crate) use recording::OpenChanges;
use restore::Undo;
pub use watchdog::watch;

use crate::prelude::*;

/// Carries out a request, and gives its [`Report`].
pub fn serve(request: &UndoRequest, call: &ModuleCall, channel: &mut dyn Channel) -> Map {
    let channel = RefCell::new(channel);
    let report = answer(request, &Host::new(call, &channel, false))
        .unwrap_or_else(|failure| Report { error: Some(failure.message().to_owned()), ..Report::default() });
    object(json!(report))
}

fn answer(request: &UndoRequest, host: &Host) -> Result<Report> {
    let Some(record) = Record::find(&request.record)? else { return Ok(Report::default()) };
    let mut report = Report { has_record: true, ..Report::default() };
    match &request.action {
        Action::Describe { diff } => {
            let undo = Undo::open(host, &record)?;
            (report.items, report.sequences) = (undo.describe(*diff), undo.sequences());
        }
        Action::Restore { sequences, force } => report.items = Undo::open(host, &record)?.restore(sequences, *force)?,
        Action::Restart { force } => report.items = Undo::open(host, &record)?.restart(*force)?,
        Action::Forget => record.remove()?,
        Action::Postpone => watchdog::postpone(&record)?,
        Action::Confirm => watchdog::confirm(&record)?,
    }
    Ok(Report { is_undoing: record.is_undoing(), ..report })
}

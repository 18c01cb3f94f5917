//! The controller's half of `--undoable`, `--confirm-within` and `callsheet undo`.
//!
//! What a run replaced stays on its hosts, in a record for each user. The controller keeps only a [`Log`]: how each
//! record was reached, and the tasks that no record covers. A [`Recorder`] writes it for the engine. A [`Plan`] asks the
//! hosts what an undo would do, and then has them do it. A [`Heartbeat`] keeps hosts from undoing a run by themselves,
//! until [`confirm`] has seen them accept a new login.

mod confirm;
mod hosts;
mod log;
mod plan;
mod recorder;

pub use confirm::{Heartbeat, confirm};
pub use log::{Header, Irreversible, Log};
pub use plan::{Finding, Outcome, Plan};
pub use recorder::{Limits, Recorder};

//! Who runs what, when. Only this module changes the run's state.
//!
//! - `program` turns a play's tree into the instructions that its tags select.
//! - `state_machine` holds one host's place among them, and every rule for how a failure moves it. It knows nothing of
//!   the engine.
//! - `batch` holds those states for the hosts that go through a play together.
//! - `strategy` picks the next instruction and its hosts; `dispatch` runs it, through `meta`, `commit` and `include`.
//! - `play` splits a play's hosts into batches, and `run_state` is what outlasts them.
//! - `recording` tells a journal what it can't see from a task's operations.

mod batch;
mod commit;
mod debugger;
mod dispatch;
mod halt;
mod handlers;
mod include;
mod meta;
mod play;
mod play_hosts;
mod program;
mod recording;
mod run_state;
mod selection;
mod state_machine;
mod strategy;
mod writes;

pub use halt::Halt;
pub use run_state::RunOutcome;
pub(crate) use run_state::RunState;
pub use selection::Listing;

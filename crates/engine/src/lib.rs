//! Runs plays: variables, scheduling, task stages, lookups and the controller's half of actions.
//! It reaches hosts through [`Link`](callsheet_connection::Link) and Python through [`Bridge`], and prints nothing.

mod actions;
mod bridge;
mod callback_hooks;
mod engine;
mod explain;
mod files;
mod lookups;
mod offline;
mod pool;
mod recorder;
mod rules;
mod schedule;
mod slots;
mod task;
mod vars;

pub use actions::{native, options_of};
pub use bridge::Bridge;
pub use callback_hooks::StartedPlay;
pub use engine::{Console, Engine, Options, Parts, Unattended};
pub use explain::{Explanation, Standpoint, templates_in};
pub use lookups::lookup_names;
pub use offline::Offline;
pub use pool::{STACK_BYTES, blocking};
pub use recorder::{Begun, BlockFrame, HandlerFrame, Judgement, Operation, Position, Recorder};
pub use schedule::{Ending, Halt, Listing};
pub use task::{Call, Mode, Reply};
pub use vars::{CachePlugin, cached_facts};

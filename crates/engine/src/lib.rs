//! Runs plays: variables, scheduling, task stages, lookups and the controller's half of actions.
//!
//! An [`Engine`] is made from [`Parts`], and runs playbooks. For each host and item of a task it makes a [`Call`], and
//! gets a [`Reply`]. It reaches hosts through a [`Link`](callsheet_connection::Link) and Python through a [`Bridge`],
//! tells a [`Recorder`] of whatever has side effects, and reports to a [`Sink`](callsheet_events::Sink). It prints
//! nothing. ARCHITECTURE.md follows one task through the modules.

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

pub use actions::controller_actions;
pub use actions::{choices_of, describe_module, native, native_names, options_of, with_option_hint};
pub use bridge::{Bridge, BridgeState};
pub use callback_hooks::StartedPlay;
pub use engine::{Console, Engine, Options, Parts, Unattended};
pub use explain::{Explanation, VariableContext, templates_in};
pub use lookups::lookup_names;
pub use offline::Offline;
pub use pool::{STACK_BYTES, blocking};
pub use recorder::{Begun, BlockFrame, HandlerFrame, Judgement, Operation, Position, Recorder};
pub use schedule::{Halt, Listing, RunOutcome};
pub use task::{Call, IRREVERSIBLE_COMMAND, Interpreter, Mode, Reply, UndoLog};
pub use vars::{CachePlugin, cached_facts};

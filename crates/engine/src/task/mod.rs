//! One task on one host, in stages: list the items; for each, resolve, act and judge; then sum up.
//! Nothing here changes the run's state: a [`TaskResult`] carries the effects to the scheduler.

mod batching;
mod call;
mod connection;
mod interpreter;
mod items;
mod judge;
mod looping;
mod module_args;
mod omit;
mod polling;
mod recording;
mod register;
mod reply;
mod resolve;
mod run;
mod sending;
mod step;
mod streaming;
mod undo;

pub use call::{Call, Mode};
pub(crate) use connection::ConnectionDefaults;
pub use interpreter::Interpreter;
pub(crate) use omit::refuse_embedded_omit;
pub(crate) use register::add_exceptions;
pub use reply::Reply;
pub(crate) use reply::{Effect, Plan, TaskResult, add_lines, is_set};
pub(crate) use resolve::first_false_condition;
pub(crate) use step::{Step, counts_as_true, flag, keyword, number};
pub use undo::{IRREVERSIBLE_COMMAND, UndoLog};

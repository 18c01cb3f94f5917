//! One task on one host, in stages: list the items; for each, resolve, act and judge; then sum up.
//! Nothing here changes the run's state: a [`Report`] carries the effects to the scheduler.

mod call;
mod connection;
mod items;
mod judge;
pub(crate) mod lookahead;
mod looping;
mod module_args;
mod polling;
mod recording;
mod reply;
mod resolve;
mod run;
mod step;
mod streaming;

pub use call::{Call, Mode};
pub(crate) use connection::ConnectionDefaults;
pub use reply::Reply;
pub(crate) use reply::{Effect, Plan, Report, add_lines, is_set};
pub(crate) use resolve::unmet;
pub(crate) use step::{Step, flag, holds_back, keyword, number};

//! Sinks for a run's events. Whatever a host said reaches the user as text, never as a terminal command.
//!
//! A run has one sink for standard output ([`Text`], [`Folded`], [`Brief`] or [`JsonDocument`]), [`Notices`] for its
//! warnings, and any of those that the settings add, such as [`Junit`] and [`EventLines`]. [`Awx`] wraps them for
//! ansible-runner, and [`Masked`] wraps them all to hide secrets. Whatever they print goes through one [`Screen`].

mod awx;
mod awx_result;
mod brief;
mod cause;
mod diagnostics;
mod diff;
mod drift;
mod finder;
mod folded;
mod folded_brief;
mod json;
mod junit;
mod lines;
mod masking;
mod node_set;
mod notices;
mod profile;
mod progress;
mod results;
mod screen;
mod secrets;
mod text;
mod timing;
mod tree;

pub use awx::Awx;
pub use brief::{Brevity, Brief};
pub use cause::cause;
pub use diagnostics::explain;
pub use diff::{diff_hunks, text_diff, unified_diff};
pub use drift::{Drift, DriftReport};
pub use folded::Folded;
pub use folded_brief::FoldedBrief;
pub use json::JsonDocument;
pub use junit::{Junit, JunitOptions};
pub use lines::EventLines;
pub use masking::Masked;
pub use node_set::node_set;
pub use notices::Notices;
pub use profile::{Cost, Profile};
pub use results::{Format, Style};
pub use screen::{Palette, Screen, Stream, Tone};
pub use secrets::Secrets;
pub use text::{Text, TextOptions};
pub use timing::{SortOrder, TaskTimes, Timer};
pub use tree::Tree;

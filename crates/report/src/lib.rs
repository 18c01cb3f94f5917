//! Sinks for a run's events. Whatever a host said reaches the user as text, never as a terminal command.

mod brief;
mod diagnostics;
mod diff;
mod masking;
mod notices;
mod results;
mod screen;
mod text;
mod tree;

pub use brief::{Brevity, Brief};
pub use diagnostics::explain;
pub use masking::Masked;
pub use notices::Notices;
pub use results::{Format, Style};
pub use screen::{Palette, Screen, Stream, Tone};
pub use text::{Text, TextOptions};
pub use tree::Tree;

//! Where things were written, and what to tell the user when they are wrong.
//!
//! A file is registered once as a [`SourceId`]. A [`Span`] is a line and column in one, small enough for every string
//! to carry. A [`Diagnostic`] is a message with a span, notes and a hint; other crates render it. [`FileStamp`] tells
//! whether a file must be read again.

mod diagnostic;
mod names;
mod paths;
mod span;
mod stamp;
mod text;

pub use diagnostic::{Diagnostic, Result, closest};
pub use names::short_name;
pub use paths::{expand_home, expand_variables};
pub use span::{Source, SourceId, Span};
pub use stamp::FileStamp;
pub use text::{decode, decode_template, read_bytes, read_text, reason};

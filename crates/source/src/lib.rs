//! Where things were written, and what to tell the user when they are wrong.

mod diagnostic;
mod span;

pub use diagnostic::{Diagnostic, Result, closest};
pub use span::{Source, SourceId, Span};

//! Where things were written, and what to tell the user when they are wrong.

mod diagnostic;
mod names;
mod paths;
mod span;
mod text;

pub use diagnostic::{Diagnostic, Result, closest};
pub use names::short_name;
pub use paths::{expand_home, expand_variables};
pub use span::{Source, SourceId, Span};
pub use text::{decode, decode_as, decode_verbatim, encode_verbatim, read_bytes, read_text, reason};

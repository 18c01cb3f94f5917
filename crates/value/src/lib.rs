//! Python's values, immutable and shared: cloning one copies a pointer.
//!
//! A [`Value`] is a scalar, a [`Str`], a [`List`], a [`Dict`], or an [`Object`] such as `hostvars` that answers key by
//! key. A string carries its [`Trust`], which decides whether it may be rendered, and where it was written. Each
//! container keeps a summary of what it [`Holds`], so that a large table with no template in it is never walked twice.

mod compare;
mod dialect;
mod dict;
mod error;
pub mod json;
mod list;
pub mod literal;
mod moment;
mod object;
pub mod repr;
mod summary;
mod text;
mod value;

pub use dialect::Dialect;
pub use dict::Dict;
pub use error::{Error, ErrorKind, Undefined};
pub use list::List;
pub use moment::Moment;
pub use object::{Object, Shape};
pub use summary::Holds;
pub use text::{Form, Str, Trust};
pub use value::{Value, Vaulted};

/// How deep lists and dictionaries may nest in anything parsed here.
pub const MAX_DEPTH: usize = 200;

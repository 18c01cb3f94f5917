//! Python's values, frozen and shared: cloning one copies a pointer.

mod dialect;
mod dict;
mod text;
mod value;

pub use dialect::Dialect;
pub use dict::Dict;
pub use text::{Str, Trust};
pub use value::{List, Object, Undefined, Value, Vaulted};

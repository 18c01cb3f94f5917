//! Jinja with Python's values.
//!
//! A [`Template`] is compiled once, for a [`Syntax`]. A [`Run`] renders it. It knows nothing of hosts or files: a
//! [`Context`] gives it names and filters, and a loader gives it other templates. [`Joining`] says how the printed
//! pieces become one value, which is where Ansible's versions differ.

pub mod access;
mod ast;
pub mod call;
mod cell;
mod context;
mod eval;
pub mod format;
mod globals;
mod lexer;
pub mod methods;
mod objects;
pub mod operators;
mod output;
mod parser;
mod rules;
mod scopes;
mod syntax;

pub use ast::{Template, Uses};
pub use context::{Callee, Context, Kind, Limits, Loaded, Loader};
pub use eval::Run;
pub use globals::{GLOBALS, function};
pub use objects::Range;
pub use output::storable;
pub use rules::{Joining, Rules};
pub use syntax::{Goal, Syntax};

pub type Result<T> = std::result::Result<T, callsheet_value::Error>;
#[doc(hidden)]
pub use callsheet_value::Value;

/// Returns an error with this message.
#[macro_export]
macro_rules! bail {
    ($($message:tt)*) => {
        return Err(callsheet_value::Error::new(format!($($message)*)))
    };
}

//! Running what the user names.

pub(crate) mod command;
pub(crate) mod ping;
pub(crate) mod script;

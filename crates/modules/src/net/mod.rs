//! Downloads, requests and waiting for ports.

mod exchange;
pub(crate) mod get_url;
pub(crate) mod http;
pub(crate) mod uri;
mod url;
pub(crate) mod wait_for;

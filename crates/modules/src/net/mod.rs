//! Downloads, requests and waiting for ports.

mod cookies;
mod exchange;
pub(crate) mod get_url;
pub(crate) mod http;
mod tls;
pub(crate) mod uri;
mod url;
pub(crate) mod wait_for;

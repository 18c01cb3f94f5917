//! The transport against real OpenSSH servers, started by `tools/fleet`. Needs root.

mod bounds;
mod builtin;
mod escalation;
mod exchanges;
mod host_keys;
mod logins;
mod rig;

//! The transport against real OpenSSH servers, started by `tools/fleet`. Needs root.

mod escalation;
mod exchanges;
mod logins;
mod rig;

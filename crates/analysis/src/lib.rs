//! What can be learned about a project without reaching a host. It prints nothing.
//!
//! [`check`] reads playbooks for faults. [`preview`] runs them with a recorder in the hosts' place, and compares two
//! such runs. Both take an [`Engine`](callsheet_engine::Engine) that was made offline.

pub mod check;
pub mod preview;

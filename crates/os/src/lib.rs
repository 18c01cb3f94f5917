//! Every call that only Linux has, in the controller and in the modules that it links. The rest needs only Unix.
//!
//! On another system each function gives the answer that is safe without it. Only the Linux half has been run.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "other.rs")]
mod system;

pub use system::*;

//! Messages between the controller and the agent. Both ends are one build.

mod call;

pub use call::{Background, Channel, ModuleCall, Offer, Program};

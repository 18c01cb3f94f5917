//! The engine with no hosts: a script stands in for them.

mod rig;
mod round_trips;
mod scheduling;

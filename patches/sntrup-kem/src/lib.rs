//! russh pins `sntrup-kem` and turns off its vector code, which leaves making a key most of a login's cost. The
//! workspace's `[patch]` puts this crate in its place: `sntrup` has the same interface, and vector code for each processor.

pub use sntrup::sntrup761;

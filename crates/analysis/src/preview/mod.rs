//! What each host would be asked to do, and how that differs between two revisions or inventories.

mod checkout;
mod compare;
mod rendering;

pub use checkout::Checkout;
pub use compare::{Change, Comparison, Kind, Subject, compare};
pub use rendering::{Listener, Rendering};

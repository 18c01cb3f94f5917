//! Ansible's encrypted files and values.
//!
//! A [`Key`] is a password with its id. The [`Keyring`] holds a run's keys, opens vaults with them, and remembers what
//! it has opened, so that output can mask it. [`encrypt`] and [`decrypt`] work with one password and remember nothing.

mod envelope;
mod keyring;
mod password;

pub use envelope::{decrypt, encrypt, is_encrypted};
pub use keyring::{Keyring, Opened};
pub use password::{Key, split_vault_id};

/// The id of a password that was given none.
pub const DEFAULT_ID: &str = "default";

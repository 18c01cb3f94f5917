//! Ansible's encrypted files and values.

mod envelope;
mod keyring;
mod password;

pub use envelope::{decrypt, encrypt, is_encrypted};
pub use keyring::{Keyring, Opened};
pub use password::{Key, split_vault_id};

/// The id of a password that was given none.
pub const DEFAULT_ID: &str = "default";

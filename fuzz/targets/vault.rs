//! No envelope opens without a key, and none panics.
#![no_main]

use callsheet_vault::{Keyring, decrypt, is_encrypted};

libfuzzer_sys::fuzz_target!(|vault: &[u8]| {
    is_encrypted(vault);
    assert!(Keyring::new().decrypt(vault).is_err());
    // Deriving a key is slow on purpose, so few inputs get that far.
    if vault.iter().map(|byte| usize::from(*byte)).sum::<usize>().is_multiple_of(512) {
        assert!(decrypt(vault, b"not its password").is_err());
    }
});

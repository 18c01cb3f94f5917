//! Any file loads as an INI inventory or gives an error.
#![no_main]

libfuzzer_sys::fuzz_target!(|content: &[u8]| {
    if let Some(inventory) = callsheet_fuzz::ini_inventory(content) {
        inventory.groups();
        for host in inventory.hosts().iter().take(8) {
            let _ = inventory.variables(*host);
        }
    }
});

//! A pattern selects no host twice, or gives an error.
#![no_main]

use std::collections::HashSet;

use callsheet_inventory::{Inventory, parse_address};

thread_local! {
    static INVENTORY: Inventory = {
        let content = "[web]\nweb[01:12]\n[db]\ndb-[a:c].example\n192.0.2.7\n2001:db8::1\n[site:children]\nweb\ndb\n";
        callsheet_fuzz::ini_inventory(content.as_bytes()).unwrap()
    };
}

libfuzzer_sys::fuzz_target!(|pattern: &str| {
    if let Ok(selection) = INVENTORY.with(|inventory| inventory.select(pattern)) {
        assert_eq!(selection.hosts.iter().collect::<HashSet<_>>().len(), selection.hosts.len());
    }
    let _ = parse_address(pattern);
});

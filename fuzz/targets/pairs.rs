//! Any text splits into `k=v` arguments or gives an error.
#![no_main]

use callsheet_playbook::{parse_pairs, split_words};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = split_words(text);
    for command_line in [false, true] {
        let _ = parse_pairs(&callsheet_fuzz::trusted(text), command_line);
    }
});

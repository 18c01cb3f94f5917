//! Python's literals and JSON parse or are refused, and what parses can be written again.
#![no_main]

use callsheet_value::{Trust, json, literal};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let readings = [
        literal::parse(text, Trust::Plain),
        literal::parse_with_json_names(text, Trust::Plain),
        literal::integer(text, 0),
        json::parse(text, Trust::Plain).ok(),
    ];
    for value in readings.into_iter().flatten() {
        value.repr();
        let _ = json::try_dump(&value, &json::Options::default());
    }
    literal::float(text);
    literal::unescape(text);
});

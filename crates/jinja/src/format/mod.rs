//! Python's `%` and `str.format`, on settled values.

mod braces;
mod percent;
mod spec;

pub use braces::braces;
pub use percent::percent;

/// One character as `unicode_escape` writes it.
pub(crate) fn ascii_escape(c: char) -> String {
    match callsheet_bytes::to_python(c) {
        0x09 | 0x0a | 0x0d | 0x5c => c.escape_default().to_string(),
        0x20..0x7f => c.to_string(),
        code @ ..0x100 => format!("\\x{code:02x}"),
        code @ ..0x10000 => format!("\\u{code:04x}"),
        code => format!("\\U{code:08x}"),
    }
}

/// `str`, `repr` or `ascii`, by its first letter.
fn converted(value: &callsheet_value::Value, letter: char) -> Option<String> {
    match letter {
        's' => Some(value.to_text()),
        'r' => Some(value.repr()),
        'a' => Some(value.repr().chars().map(|c| if c.is_ascii() { c.to_string() } else { ascii_escape(c) }).collect()),
        _ => None,
    }
}

//! Bytes that are not UTF-8, in JSON for and from Python. It writes one as `\udcXX`, which serde_json refuses.

use std::borrow::Cow;
use std::fmt::Write;

use callsheet_bytes::{from_python, has_escapes, to_python, unescape};

/// Writes each of `callsheet_bytes`' escapes as a lone surrogate.
pub(super) fn for_python(json: &str) -> Cow<'_, str> {
    if !has_escapes(json) {
        return json.into();
    }
    let mut written = String::with_capacity(json.len());
    for character in json.chars() {
        match unescape(character) {
            Some(_) => _ = write!(written, "\\u{:04x}", to_python(character)),
            None => written.push(character),
        }
    }
    written.into()
}

fn code_unit(text: &str) -> Option<u32> {
    u32::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok()
}

/// Turns each lone surrogate that stands for a byte into its escape.
pub(super) fn from_python_json(mut json: &str) -> String {
    let mut read = String::with_capacity(json.len());
    while let Some(backslash) = json.find('\\') {
        let (plain, rest) = json.split_at(backslash);
        read.push_str(plain);
        let length = match code_unit(rest) {
            Some(code @ 0xDC80..=0xDCFF) => {
                read.extend(from_python(code));
                json = &rest[6..];
                continue;
            }
            Some(0xD800..=0xDBFF) if code_unit(&rest[6..]).is_some() => 12,
            _ if rest.starts_with("\\\\") => 2,
            _ => 1,
        };
        read.push_str(&rest[..length]);
        json = &rest[length..];
    }
    read + json
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lone_surrogates_are_bytes() {
        let python = r#""\udcff \ud83d\udc80 \\udc80 \\\udc80""#;
        let text: String = serde_json::from_str(&from_python_json(python)).unwrap();
        assert_eq!(&*callsheet_bytes::encode(&text), b"\xff \xf0\x9f\x92\x80 \\udc80 \\\x80");
        assert_eq!(for_python(&from_python_json(python)), python);
    }
}

//! The one place where a user's file becomes text.

use std::io;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::{Diagnostic, Result};

/// Reads UTF-8 or UTF-16, with or without a byte order mark. Bytes that are neither are taken as Latin-1.
pub fn decode(bytes: impl AsRef<[u8]>) -> String {
    decode_with(bytes.as_ref(), |text, strays| text.push_str(&WINDOWS_1252.decode_without_bom_handling(strays).0))
}

/// Reads an encoding that the user has named, as Python spells it. `None` if that takes one which we do not know.
pub fn decode_as(bytes: &[u8], name: &str) -> Option<String> {
    let name = name.trim_end_matches("-sig");
    let spellings = [name.to_owned(), name.replace('_', "-"), name.replace(['-', '_'], "")];
    match spellings.iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes())) {
        Some(encoding) if encoding != UTF_8 => Some(encoding.decode(bytes).0.into_owned()),
        known => (known.is_some() || bytes.is_ascii()).then(|| decode(bytes)),
    }
}

/// Bytes that are not UTF-8 are kept as this plus their value, in the last private-use plane.
const STRAYS: u32 = 0x10_FE00;

/// As [`decode`], but [`encode_verbatim`] gives the bytes that are not UTF-8 back unchanged.
pub fn decode_verbatim(bytes: &[u8]) -> String {
    decode_with(bytes, |text, strays| {
        text.extend(strays.iter().filter_map(|byte| char::from_u32(STRAYS + u32::from(*byte))))
    })
}

pub fn encode_verbatim(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for c in text.chars() {
        match u8::try_from(u32::from(c).wrapping_sub(STRAYS)) {
            Ok(stray @ 128..) => bytes.push(stray),
            _ => bytes.extend(c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    bytes
}

fn decode_with(bytes: &[u8], add_strays: impl Fn(&mut String, &[u8])) -> String {
    let (encoding, mark) = Encoding::for_bom(bytes).unwrap_or(match bytes {
        [1..=127, 0, 1..=127, 0, ..] => (UTF_16LE, 0),
        [0, 1..=127, 0, 1..=127, ..] => (UTF_16BE, 0),
        _ => (UTF_8, 0),
    });
    let bytes = &bytes[mark..];
    if encoding != UTF_8 {
        return encoding.decode_without_bom_handling(bytes).0.into_owned();
    }
    // One Latin-1 comment must not spoil the UTF-8 around it.
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        add_strays(&mut text, chunk.invalid());
    }
    text
}

pub fn read_bytes(path: impl AsRef<Path>) -> Result<Vec<u8>> {
    let path = path.as_ref();
    std::fs::read(path).map_err(|error| Diagnostic::new(format!("cannot read {}: {}", path.display(), reason(&error))))
}

pub fn read_text(path: impl AsRef<Path>) -> Result<String> {
    read_bytes(path).map(decode)
}

/// The system's words for an error, without Rust's `(os error N)`.
pub fn reason(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stray_bytes_come_back_unchanged() {
        let bytes = b"\xc3\xa9 \xe9 \x80\xff";
        assert_eq!(encode_verbatim(&decode_verbatim(bytes)), bytes);
    }

    #[test]
    fn a_named_encoding_is_read_or_refused() {
        assert_eq!(decode_as(b"\xe9", "latin-1").unwrap(), "é");
        assert_eq!(decode_as(b"\xe9", "cp1251").unwrap(), "й");
        assert_eq!(decode_as(b"\xef\xbb\xbfa", "utf-8-sig").unwrap(), "a");
        assert_eq!(decode_as(b"a", "cp437").unwrap(), "a");
        assert_eq!(decode_as(b"\x82", "cp437"), None);
    }

    #[test]
    fn every_usual_encoding_gives_the_same_text() {
        let saved: [&[u8]; 6] = [
            b"a: \xc3\xa9",
            b"\xef\xbb\xbfa: \xc3\xa9",
            b"a: \xe9",
            b"\xff\xfea\0:\0 \0\xe9\0",
            b"\xfe\xff\0a\0:\0 \0\xe9",
            b"a\0:\0 \0\xe9\0",
        ];
        for bytes in saved {
            assert_eq!(decode(bytes), "a: é", "{bytes:?}");
        }
        assert_eq!(decode(b"\xc3\xa9 # \xe9"), "é # é");
    }
}

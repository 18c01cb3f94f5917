//! The one place where a user's file becomes text.

use std::borrow::Cow;
use std::io;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

use crate::{Diagnostic, Result};

/// Reads UTF-8 or UTF-16, with or without a byte order mark. Bytes that are neither are taken as Latin-1.
pub fn decode(bytes: impl AsRef<[u8]>) -> String {
    let bytes = bytes.as_ref();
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
        text.push_str(&WINDOWS_1252.decode_without_bom_handling(chunk.invalid()).0);
    }
    text
}

/// A template's bytes all reach its output, so nothing is guessed. Only a mark that would hide a header is dropped.
pub fn decode_template(bytes: &[u8]) -> Cow<'_, str> {
    callsheet_bytes::decode(
        bytes.strip_prefix(b"\xef\xbb\xbf").filter(|rest| rest.starts_with(b"#jinja2:")).unwrap_or(bytes),
    )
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

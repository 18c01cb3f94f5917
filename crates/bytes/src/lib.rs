//! The one way to hold any bytes in a Rust string: Python's `surrogateescape`.
//!
//! Python keeps a byte that is not UTF-8 as a lone surrogate, U+DC80 to U+DCFF, and Ansible relies on that to carry a
//! binary key through variables. A Rust string can't hold a surrogate, so here the byte is an *escape*: one of the
//! last 128 code points, U+10FF80 to U+10FFFF, which are private use.
//!
//! Call [`decode`] where bytes come in, and [`encode`] where text goes to a file, a path or a program. Between the
//! controller and the agent, strings keep their escapes. [`display`] loses information, and is only for people to read.
//!
//! ```
//! let text = callsheet_bytes::decode(b"key \xff");
//! assert_eq!(text.chars().count(), 5);
//! assert_eq!(&*callsheet_bytes::encode(&text), b"key \xff");
//! assert_eq!(callsheet_bytes::display(&text), "key \\xff");
//! ```

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

const ESCAPE_BASE: u32 = 0x10_FF00;
const SURROGATE_BASE: u32 = 0xDC00;
/// The first byte of every escape's UTF-8 form. Ordinary text never has it, which makes the usual case one search.
const ESCAPE_LEAD: u8 = 0xF4;

/// The character that stands for a byte: itself if it is ASCII, or else its escape.
pub fn escape(byte: u8) -> char {
    char::from_u32(ESCAPE_BASE + u32::from(byte)).filter(|_| !byte.is_ascii()).unwrap_or(byte.into())
}

/// The byte that a character stands for, if it is an escape.
pub fn unescape(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(ESCAPE_BASE)?).ok().filter(|byte| !byte.is_ascii())
}

/// The code point that Python would have: a surrogate for an escape.
pub fn to_python(character: char) -> u32 {
    unescape(character).map_or(character.into(), |byte| SURROGATE_BASE + u32::from(byte))
}

/// The character for one of Python's code points. `None` for a surrogate that stands for no byte.
pub fn from_python(code: u32) -> Option<char> {
    match code {
        0xDC80..=0xDCFF => Some(escape(code as u8)),
        _ => char::from_u32(code),
    }
}

/// Whether the text holds a byte that is not UTF-8.
pub fn has_escapes(text: &str) -> bool {
    text.as_bytes().contains(&ESCAPE_LEAD) && text.chars().any(|character| unescape(character).is_some())
}

/// Reads any bytes, such that [`encode`] gives them back.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    if let Some(text) = str::from_utf8(bytes).ok().filter(|text| !has_escapes(text)) {
        return text.into();
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match unescape(character) {
                None => text.push(character),
                // The input really holds one of our code points. Escaping its four bytes keeps it.
                Some(_) => text.extend(character.encode_utf8(&mut [0; 4]).bytes().map(escape)),
            }
        }
        text.extend(chunk.invalid().iter().copied().map(escape));
    }
    text.into()
}

/// UTF-8, with each escape as the byte that it stands for.
pub fn encode(text: &str) -> Cow<'_, [u8]> {
    if !has_escapes(text) {
        return text.as_bytes().into();
    }
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match unescape(character) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes.into()
}

/// A path, an argument or a variable of the environment, as text.
pub fn from_os(text: impl AsRef<OsStr>) -> String {
    decode(text.as_ref().as_bytes()).into_owned()
}

/// Text as an argument or a variable of the environment.
pub fn to_os(text: &str) -> OsString {
    OsString::from_vec(encode(text).into_owned())
}

/// Text as a path.
pub fn to_path(text: &str) -> PathBuf {
    to_os(text).into()
}

/// For people to read: each escape is written `\xNN`.
pub fn display(text: &str) -> Cow<'_, str> {
    if !has_escapes(text) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match unescape(character) {
            Some(byte) => shown.extend(byte.escape_ascii().map(char::from)),
            None => shown.push(character),
        }
    }
    shown.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_come_back_unchanged() {
        // Every string of up to five of the bytes that matter to UTF-8 and to the escapes' own form.
        let alphabet = [0x00, b'a', 0x80, 0x8F, 0xBE, 0xBF, 0xC3, 0xED, 0xF4, 0xFF];
        for length in 0..=5 {
            for number in 0..alphabet.len().pow(length) {
                let bytes: Vec<u8> = (0..length).map(|place| alphabet[number / 10usize.pow(place) % 10]).collect();
                assert_eq!(encode(&decode(&bytes)), bytes);
            }
        }
    }

    #[test]
    fn an_escape_is_a_surrogate_to_python() {
        assert_eq!(to_python(escape(0xFF)), 0xDCFF);
        assert_eq!(from_python(0xDC80), Some(escape(0x80)));
        assert_eq!((to_python('é'), from_python(0xE9), from_python(0xD800)), (0xE9, Some('é'), None));
    }
}

//! Between text and bytes, in the encodings that need no table.

use std::sync::Arc;

use callsheet_value::{Error, Str, Value, literal};

use crate::call::Builtin;
use crate::{Result, bail, builtins};

pub(super) const BYTES: &[Builtin] = builtins![
    "decode" => decode_value(bytes, encoding = "utf-8", errors = "strict"),
    "hex" => hex_value(bytes),
];

#[derive(Clone, Copy)]
enum Encoding {
    Utf8,
    Utf16 {
        big_endian: bool,
        marked: bool,
    },
    /// One byte for each character up to this one.
    Bytewise(char),
    Escapes,
}

fn named(name: &str) -> Result<Encoding> {
    Ok(match name.to_lowercase().replace(['-', '_', ' '], "").as_str() {
        "utf8" | "u8" => Encoding::Utf8,
        "utf16" => Encoding::Utf16 { big_endian: false, marked: true },
        "utf16le" => Encoding::Utf16 { big_endian: false, marked: false },
        "utf16be" => Encoding::Utf16 { big_endian: true, marked: false },
        "ascii" | "usascii" => Encoding::Bytewise('\x7f'),
        "latin1" | "latin" | "l1" | "iso88591" => Encoding::Bytewise('\u{ff}'),
        "unicodeescape" => Encoding::Escapes,
        _ => bail!("unknown encoding: {name}"),
    })
}

pub fn to_bytes(text: &str, encoding: &str, errors: &str) -> Result<Vec<u8>> {
    Ok(match named(encoding)? {
        Encoding::Utf8 => text.into(),
        Encoding::Utf16 { big_endian, marked } => {
            let units = marked.then_some(0xfeff).into_iter().chain(text.encode_utf16());
            units.flat_map(if big_endian { u16::to_be_bytes } else { u16::to_le_bytes }).collect()
        }
        Encoding::Escapes => text.chars().flat_map(|c| crate::format::ascii_escape(c).into_bytes()).collect(),
        Encoding::Bytewise(last) => {
            let byte = |c: char| match errors {
                _ if c <= last => Some(Ok(c as u8)),
                "ignore" => None,
                "replace" => Some(Ok(b'?')),
                _ => Some(Err(Error::new(format!("'{encoding}' codec can't encode character {c:?}")))),
            };
            text.chars().filter_map(byte).collect::<Result<_>>()?
        }
    })
}

pub fn to_text(bytes: &[u8], encoding: &str, errors: &str) -> Result<String> {
    let latin = || bytes.iter().copied().map(char::from);
    let chars: Vec<Option<char>> = match named(encoding)? {
        Encoding::Utf8 => {
            let chunks = bytes.utf8_chunks();
            chunks
                .flat_map(|it| it.valid().chars().map(Some).chain((!it.invalid().is_empty()).then_some(None)))
                .collect()
        }
        Encoding::Utf16 { big_endian, marked } => {
            let (big_endian, bytes) = match bytes {
                [first @ 0xfe, 0xff, rest @ ..] | [first @ 0xff, 0xfe, rest @ ..] if marked => (*first == 0xfe, rest),
                _ => (big_endian, bytes),
            };
            let (pairs, odd) = bytes.as_chunks();
            let units = pairs.iter().copied().map(if big_endian { u16::from_be_bytes } else { u16::from_le_bytes });
            char::decode_utf16(units).map(|c| c.ok()).chain(odd.iter().map(|_| None)).collect()
        }
        Encoding::Bytewise(last) => latin().map(|c| (c <= last).then_some(c)).collect(),
        Encoding::Escapes => {
            literal::unescape(&latin().collect::<String>()).map_or(vec![None], |it| it.chars().map(Some).collect())
        }
    };
    match errors {
        "ignore" => Ok(chars.into_iter().flatten().collect()),
        "replace" => Ok(chars.into_iter().map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()),
        _ => chars
            .into_iter()
            .collect::<Option<_>>()
            .ok_or_else(|| Error::new(format!("'{encoding}' codec can't decode these bytes"))),
    }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]).filter_map(|half| char::from_digit(half.into(), 16)).collect()
}

pub(super) fn encode(text: Str, encoding: Str, errors: Str) -> Result<Value> {
    Ok(Value::Bytes(Arc::new(to_bytes(&text, &encoding, &errors)?)))
}

fn bytes_of(value: &Value) -> &[u8] {
    if let Value::Bytes(bytes) = value { bytes } else { &[] }
}

fn decode_value(bytes: Value, encoding: Str, errors: Str) -> Result<String> {
    to_text(bytes_of(&bytes), &encoding, &errors)
}

fn hex_value(bytes: Value) -> String {
    hex(bytes_of(&bytes))
}

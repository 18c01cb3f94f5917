//! Between text and bytes, as Python's codecs convert them. The rarer encodings are left to Python itself.

use std::sync::Arc;

use callsheet_value::{Error, Str, Trust, Value, literal};

use crate::call::Builtin;
use crate::{Context, Kind, Result, builtins};

pub(super) const BYTES: &[Builtin] = builtins![
    "decode" => decode_value(context, bytes, encoding = "utf-8", errors = "strict"),
    "hex" => hex_value(bytes),
];

/// The filter by which the bridge converts for us. No template can spell its name.
pub const CODEC_PLUGIN: &str = "callsheet codec";

#[derive(Clone, Copy)]
enum Encoding {
    Utf8 {
        marked: bool,
    },
    Utf16 {
        big_endian: bool,
        marked: bool,
    },
    /// One byte for each character up to this one.
    Bytewise(char),
    /// A Windows code page. Its table is the web's, but for the gaps, which the web fills with control characters.
    CodePage(&'static encoding_rs::Encoding),
    Escapes,
}

/// `None` if the encoding or the error handler is one that only Python has.
fn native(name: &str, errors: &str) -> Option<Encoding> {
    let encoding = match name.to_lowercase().replace(['-', '_', ' '], "").as_str() {
        "utf8" | "u8" => Encoding::Utf8 { marked: false },
        "utf8sig" => Encoding::Utf8 { marked: true },
        "utf16" => Encoding::Utf16 { big_endian: false, marked: true },
        "utf16le" => Encoding::Utf16 { big_endian: false, marked: false },
        "utf16be" => Encoding::Utf16 { big_endian: true, marked: false },
        "ascii" | "usascii" => Encoding::Bytewise('\x7f'),
        "latin1" | "latin" | "l1" | "iso88591" => Encoding::Bytewise('\u{ff}'),
        "cp1250" | "windows1250" => Encoding::CodePage(encoding_rs::WINDOWS_1250),
        "cp1251" | "windows1251" => Encoding::CodePage(encoding_rs::WINDOWS_1251),
        "cp1252" | "windows1252" => Encoding::CodePage(encoding_rs::WINDOWS_1252),
        "unicodeescape" => Encoding::Escapes,
        _ => return None,
    };
    matches!(errors, "strict" | "ignore" | "replace" | "surrogateescape").then_some(encoding)
}

fn in_python(context: &dyn Context, direction: &str, data: &str, encoding: &str, errors: &str) -> Result<String> {
    if !context.has_plugin(Kind::Filter, CODEC_PLUGIN) {
        return Err(Error::new(format!("unknown encoding: {encoding}")));
    }
    let arguments = [direction, data, encoding, errors].map(|text| Str::new(text, Trust::Plain, None).into());
    Ok(context.call_plugin(Kind::Filter, CODEC_PLUGIN, &arguments, &[])?.to_text())
}

fn is_gap(character: char) -> bool {
    matches!(character, '\u{80}'..='\u{9f}')
}

pub fn to_bytes(context: &dyn Context, text: &str, encoding: &str, errors: &str) -> Result<Vec<u8>> {
    let Some(known) = native(encoding, errors) else {
        return Ok(in_python(context, "encode", text, encoding, errors)?.chars().map(|c| c as u8).collect());
    };
    let mut bytes = Vec::with_capacity(text.len());
    if matches!(known, Encoding::Utf8 { marked: true } | Encoding::Utf16 { marked: true, .. }) {
        known.encode('\u{feff}', &mut bytes);
    }
    if matches!(known, Encoding::Utf8 { .. }) && !callsheet_bytes::has_escapes(text) {
        bytes.extend(text.as_bytes());
        return Ok(bytes);
    }
    for character in text.chars() {
        match (known.encode(character, &mut bytes), errors, callsheet_bytes::unescape(character)) {
            (Some(()), ..) | (_, "ignore", _) => {}
            (_, "replace", _) => _ = known.encode('?', &mut bytes),
            (_, "surrogateescape", Some(byte)) if !matches!(known, Encoding::Utf16 { .. }) => bytes.push(byte),
            _ => {
                let shown = Value::from(character.to_string()).repr();
                return Err(Error::new(format!("'{encoding}' codec can't encode character {shown}")));
            }
        }
    }
    Ok(bytes)
}

impl Encoding {
    /// `None` if it has no such character.
    fn encode(self, character: char, bytes: &mut Vec<u8>) -> Option<()> {
        let buffer = &mut [0; 4];
        match self {
            Self::Escapes => bytes.extend(crate::format::ascii_escape(character).bytes()),
            _ if callsheet_bytes::unescape(character).is_some() => return None,
            Self::Utf8 { .. } => bytes.extend(character.encode_utf8(buffer).bytes()),
            Self::Utf16 { big_endian, .. } => {
                let to_bytes = if big_endian { u16::to_be_bytes } else { u16::to_le_bytes };
                bytes.extend(character.encode_utf16(&mut [0; 2]).iter().copied().flat_map(to_bytes));
            }
            Self::Bytewise(last) => bytes.push(u8::try_from(character).ok().filter(|_| character <= last)?),
            Self::CodePage(table) => {
                let (encoded, _, is_unmapped) = table.encode(character.encode_utf8(buffer));
                bytes.extend((!is_unmapped && !is_gap(character)).then_some(&*encoded)?);
            }
        }
        Some(())
    }
}

pub fn to_text(context: &dyn Context, bytes: &[u8], encoding: &str, errors: &str) -> Result<String> {
    let latin = || bytes.iter().copied().map(char::from);
    let Some(known) = native(encoding, errors) else {
        return in_python(context, "decode", &latin().collect::<String>(), encoding, errors);
    };
    let mut text = String::with_capacity(bytes.len());
    let mut add = |piece: std::result::Result<&str, &[u8]>| {
        match (piece, errors) {
            (Ok(piece), _) => text.push_str(piece),
            (Err([]), _) | (_, "ignore") => {}
            (_, "replace") => text.push(char::REPLACEMENT_CHARACTER),
            (Err(bytes), "surrogateescape") if bytes.iter().all(|byte| !byte.is_ascii()) => {
                text.extend(bytes.iter().copied().map(callsheet_bytes::escape))
            }
            _ => return Err(Error::new(format!("'{encoding}' codec can't decode these bytes"))),
        }
        Ok(())
    };
    match known {
        Encoding::Utf8 { marked } => {
            for chunk in bytes.strip_prefix("\u{feff}".as_bytes()).filter(|_| marked).unwrap_or(bytes).utf8_chunks() {
                add(Ok(&callsheet_bytes::decode(chunk.valid().as_bytes())))?;
                add(Err(chunk.invalid()))?;
            }
        }
        Encoding::Utf16 { big_endian, marked } => {
            let (big_endian, bytes) = match bytes {
                [first @ 0xfe, 0xff, rest @ ..] | [first @ 0xff, 0xfe, rest @ ..] if marked => (*first == 0xfe, rest),
                _ => (big_endian, bytes),
            };
            let (pairs, odd) = bytes.as_chunks();
            let units = pairs.iter().copied().map(if big_endian { u16::from_be_bytes } else { u16::from_le_bytes });
            for decoded in char::decode_utf16(units) {
                match decoded {
                    Ok(character) => add(Ok(character.encode_utf8(&mut [0; 4])))?,
                    Err(error) => add(Err(&error.unpaired_surrogate().to_le_bytes()))?,
                }
            }
            add(Err(odd))?;
        }
        Encoding::Bytewise(last) => {
            for (character, byte) in latin().zip(bytes.chunks(1)) {
                add((character <= last).then_some(&*character.encode_utf8(&mut [0; 4])).ok_or(byte))?;
            }
        }
        Encoding::CodePage(table) => {
            for byte in bytes.chunks(1) {
                let decoded = table.decode_without_bom_handling(byte).0;
                add((!decoded.contains(is_gap)).then_some(&*decoded).ok_or(byte))?;
            }
        }
        Encoding::Escapes => add(literal::unescape(&latin().collect::<String>()).as_deref().ok_or(b"\\"))?,
    }
    Ok(text)
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]).filter_map(|half| char::from_digit(half.into(), 16)).collect()
}

pub(super) fn encode(context: &dyn Context, text: Str, encoding: Str, errors: Str) -> Result<Value> {
    Ok(Value::Bytes(Arc::new(to_bytes(context, &text, &encoding, &errors)?)))
}

fn bytes_of(value: &Value) -> &[u8] {
    if let Value::Bytes(bytes) = value { bytes } else { &[] }
}

fn decode_value(context: &dyn Context, bytes: Value, encoding: Str, errors: Str) -> Result<String> {
    to_text(context, bytes_of(&bytes), &encoding, &errors)
}

fn hex_value(bytes: Value) -> String {
    hex(bytes_of(&bytes))
}

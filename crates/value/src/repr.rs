//! Python's `str` and `repr`.

use std::fmt::{self, Write};
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use crate::{Shape, Value};

/// What `omit` is in classic. It is random, so that no data is mistaken for it.
pub fn omit_token() -> &'static str {
    static TOKEN: LazyLock<String> = LazyLock::new(|| {
        let random = |part: u8| RandomState::new().hash_one(part);
        format!("__omit_place_holder__{:016x}{:016x}{:08x}", random(0), random(1), random(2) as u32)
    });
    &TOKEN
}

impl Value {
    /// Python's `str()`.
    pub fn to_text(&self) -> String {
        let mut text = String::new();
        self.write_text(&mut text);
        text
    }

    /// What goes into a file: bytes as they are, and anything else as its text.
    pub fn to_bytes(&self) -> Vec<u8> {
        match self {
            Self::Bytes(bytes) => bytes.to_vec(),
            Self::Str(text) => callsheet_bytes::encode(text).into_owned(),
            _ => callsheet_bytes::encode(&self.to_text()).into_owned(),
        }
    }

    /// Python's `repr()`.
    pub fn repr(&self) -> String {
        let mut text = String::new();
        self.write_repr(&mut text);
        text
    }

    #[inline]
    pub fn write_text(&self, out: &mut String) {
        match self {
            Self::Str(text) => out.push_str(text),
            Self::Omit => out.push_str("<<Omit>>"),
            Self::Vaulted(vaulted) => out.push_str(&(vaulted.open)().unwrap_or_else(|_| vaulted.ciphertext.clone())),
            Self::Undefined(_) => {}
            Self::Object(object) if object.shape() == Shape::Opaque => out.push_str(&object.to_text()),
            _ => self.write_repr(out),
        }
    }

    pub fn write_repr(&self, out: &mut String) {
        let each = |out: &mut String, items: &[Value]| {
            for (index, item) in items.iter().enumerate() {
                out.push_str(if index == 0 { "" } else { ", " });
                item.write_repr(out);
            }
        };
        match self {
            Self::None => out.push_str("None"),
            Self::Bool(flag) => out.push_str(if *flag { "True" } else { "False" }),
            Self::Int(number) => _ = write!(out, "{number}"),
            Self::BigInt(number) => _ = write!(out, "{number}"),
            Self::Float(number) => out.push_str(&float(*number)),
            Self::Str(text) => quote(out, text, is_printable),
            Self::Omit | Self::Vaulted(_) => quote(out, &self.to_text(), is_printable),
            Self::Bytes(bytes) => {
                out.push('b');
                quote(out, &bytes.iter().copied().map(char::from).collect::<String>(), |c| matches!(c, ' '..='~'));
            }
            Self::List(items) => {
                out.push('[');
                each(out, items);
                out.push(']');
            }
            Self::Tuple(items) => {
                out.push('(');
                each(out, items);
                out.push_str(if items.len() == 1 { ",)" } else { ")" });
            }
            Self::Dict(dict) => {
                out.push('{');
                for (index, (key, value)) in dict.iter().enumerate() {
                    out.push_str(if index == 0 { "" } else { ", " });
                    key.write_repr(out);
                    out.push_str(": ");
                    value.write_repr(out);
                }
                out.push('}');
            }
            Self::Undefined(undefined) if undefined.is_lenient() => out.push_str("Undefined"),
            Self::Undefined(_) => out.push_str("AnsibleUndefined"),
            Self::Object(object) => out.push_str(&object.repr()),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Str(text) => f.pad(text),
            _ => f.pad(&self.to_text()),
        }
    }
}

/// The shortest text that reads back as this float.
pub fn float(number: f64) -> String {
    if !number.is_finite() {
        return number.to_string().to_lowercase();
    }
    // Rust's `Debug` changes notation where Python does, but writes the exponent bare.
    let text = format!("{number:?}");
    match text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => text,
    }
}

/// Python's `str.isprintable`, for one character.
pub fn is_printable(c: char) -> bool {
    if c.is_ascii() {
        return matches!(c, ' '..='~');
    }
    // After a first character, Rust escapes the same categories as Python.
    !c.is_whitespace() && String::from_iter(['a', c]).escape_debug().nth(1) == Some(c)
}

fn quote(out: &mut String, text: &str, printable: fn(char) -> bool) {
    let mark = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    out.push(mark);
    for c in text.chars() {
        match c {
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            _ if c == mark || c == '\\' => out.extend(['\\', c]),
            _ if printable(c) => out.push(c),
            _ => match callsheet_bytes::to_python(c) {
                code @ ..0x100 => _ = write!(out, "\\x{code:02x}"),
                code @ ..0x10000 => _ = write!(out, "\\u{code:04x}"),
                code => _ = write!(out, "\\U{code:08x}"),
            },
        }
    }
    out.push(mark);
}

//! Bytes as text, and the few pieces of Python's string handling that results depend on.

use std::ffi::{OsStr, OsString};
use std::fmt::Write;

use crate::prelude::*;

/// Bytes, a path or a file name as text, without loss. See [`callsheet_bytes`].
pub(crate) trait ToText {
    fn to_text(&self) -> String;
}

impl ToText for [u8] {
    fn to_text(&self) -> String {
        decode(self)
    }
}

impl ToText for OsStr {
    fn to_text(&self) -> String {
        callsheet_bytes::from_os(self)
    }
}

impl ToText for Path {
    fn to_text(&self) -> String {
        callsheet_bytes::from_os(self)
    }
}

/// The way back: text or a path, as the bytes that the system gets. `AsRef<OsStr>` would pass escapes on undecoded.
pub(crate) trait ToOs {
    fn to_os(&self) -> OsString;

    fn to_path(&self) -> PathBuf {
        self.to_os().into()
    }
}

impl<T: ToOs + ?Sized> ToOs for &T {
    fn to_os(&self) -> OsString {
        T::to_os(self)
    }
}

macro_rules! to_os {
    ($convert:path: $($type:ty),+) => {$(
        impl ToOs for $type {
            fn to_os(&self) -> OsString {
                $convert(self)
            }
        }
    )+};
}

to_os!(callsheet_bytes::to_os: str, String);
to_os!(OsString::from: OsStr, OsString, Path, PathBuf, HostPath);

/// The members of a `json!({..})`.
pub(crate) fn object(value: Json) -> Map {
    match value {
        Json::Object(members) => members,
        _ => Map::new(),
    }
}

pub(crate) fn decode(bytes: &[u8]) -> String {
    callsheet_bytes::decode(bytes).into_owned()
}

pub(crate) fn encode(text: &str) -> Vec<u8> {
    callsheet_bytes::encode(text).into_owned()
}

/// As Python reads a text file: `\r\n` and `\r` become `\n`.
pub(crate) fn universal_newlines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Python's `str`.
pub(crate) fn python_str(value: &Json) -> String {
    let repr = |value: &Json| value.as_str().map_or_else(|| python_str(value), python_repr);
    match value {
        Json::Null => "None".into(),
        Json::Bool(true) => "True".into(),
        Json::Bool(false) => "False".into(),
        Json::Number(number) => number.to_string(),
        Json::String(text) => text.clone(),
        Json::Array(items) => format!("[{}]", items.iter().map(repr).collect::<Vec<_>>().join(", ")),
        Json::Object(members) => {
            let member = |(key, value): (&String, &Json)| format!("{}: {}", python_repr(key), repr(value));
            format!("{{{}}}", members.iter().map(member).collect::<Vec<_>>().join(", "))
        }
    }
}

/// A byte that is not UTF-8, as Python writes it in a literal.
fn surrogate(escape: char) -> String {
    format!("\\u{:04x}", callsheet_bytes::to_python(escape))
}

pub(crate) fn python_repr(text: &str) -> String {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    let mut repr = String::from(quote);
    for character in text.chars() {
        match character {
            '\\' | '\n' | '\r' | '\t' => repr.extend(character.escape_default()),
            _ if character == quote => repr.extend(['\\', quote]),
            _ if callsheet_bytes::unescape(character).is_some() => repr += &surrogate(character),
            _ if character.is_control() => drop(write!(repr, "\\x{:02x}", u32::from(character))),
            _ => repr.push(character),
        }
    }
    repr.push(quote);
    repr
}

/// Python's `json.dumps`: spaces after separators, and only ASCII.
pub(crate) fn python_json(value: &Json) -> String {
    let joined = |parts: Vec<String>| parts.join(", ");
    let ascii = |character: char| match callsheet_bytes::unescape(character) {
        Some(_) => surrogate(character),
        None if character.is_ascii() => character.to_string(),
        None => character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
    };
    match value {
        Json::Array(items) => format!("[{}]", joined(items.iter().map(python_json).collect())),
        Json::Object(members) => {
            let member =
                |(key, value): (&String, &Json)| format!("{}: {}", python_json(&json!(key)), python_json(value));
            format!("{{{}}}", joined(members.iter().map(member).collect()))
        }
        plain => plain.to_string().chars().map(ascii).collect(),
    }
}

/// Python's `shlex.split`, which differs from a shell: `#` starts no comment, and `"\$"` keeps its backslash.
pub(crate) fn split_words(line: &str) -> Result<Vec<String>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        if quote.is_none() && matches!(character, ' ' | '\t' | '\r' | '\n') {
            words.extend(word.take());
            continue;
        }
        let word = word.get_or_insert_default();
        match (quote, character) {
            (None, '\'' | '"') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            (None | Some('"'), '\\') => {
                let Some(escaped) = characters.next() else { bail!("No escaped character") };
                if quote.is_some() && !matches!(escaped, '"' | '\\') {
                    word.push('\\');
                }
                word.push(escaped);
            }
            _ => word.push(character),
        }
    }
    if quote.is_some() {
        bail!("No closing quotation");
    }
    words.extend(word);
    Ok(words)
}

/// One word for a shell.
pub(crate) fn quote(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c)) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r#"'"'"'"#))
}

/// Whether a program's version, such as `2.39.5`, is `least` or later. Text that is no version is not.
pub(crate) fn is_at_least(version: &str, least: &[u32]) -> bool {
    let numbers: Vec<u32> = version.split(|c: char| !c.is_ascii_digit()).map_while(|part| part.parse().ok()).collect();
    numbers.as_slice() >= least
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The value of an optional text option, unless it is empty.
pub(crate) fn non_empty(option: &Option<String>) -> Option<&str> {
    option.as_deref().filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_survive_editing() {
        for bytes in [&b"caf\xe9\r\n\xff\xfe"[..], "é\u{10FFFF}x\u{10FF80}".as_bytes(), b"\xf4\x8f", b""] {
            assert_eq!(encode(&decode(bytes)), bytes);
        }
        assert_eq!(python_repr(&decode(b"a\xff")), r"'a\udcff'");
        assert_eq!(python_json(&json!([decode(b"\xff"), "é😀"])), r#"["\udcff", "\u00e9\ud83d\ude00"]"#);
    }

    #[test]
    fn words_split_as_in_python() {
        assert_eq!(split_words(r#"a "b \$c\"" d\ e '' #f 'g\'"#).unwrap(), ["a", r#"b \$c""#, "d e", "", "#f", "g\\"]);
        assert_eq!(split_words("'a").unwrap_err().message(), "No closing quotation");
    }
}

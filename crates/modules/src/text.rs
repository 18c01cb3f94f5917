//! Bytes as text, and the few pieces of Python's string handling that results depend on.

use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;

use crate::prelude::*;

/// Bytes for a result: what is not UTF-8 is escaped as `\xNN`.
pub trait Shown {
    fn shown(&self) -> String;
}

impl Shown for [u8] {
    fn shown(&self) -> String {
        let mut text = String::with_capacity(self.len());
        for chunk in self.utf8_chunks() {
            text += chunk.valid();
            text.extend(chunk.invalid().escape_ascii().map(char::from));
        }
        text
    }
}

impl Shown for Path {
    fn shown(&self) -> String {
        self.as_os_str().as_bytes().shown()
    }
}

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

pub(crate) fn python_repr(text: &str) -> String {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    let mut repr = String::from(quote);
    for character in text.chars() {
        match character {
            '\\' | '\n' | '\r' | '\t' => repr.extend(character.escape_default()),
            _ if character == quote => repr.extend(['\\', quote]),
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
    let unit = |unit: u16| {
        u8::try_from(unit)
            .ok()
            .filter(u8::is_ascii)
            .map_or_else(|| format!("\\u{unit:04x}"), |byte| char::from(byte).into())
    };
    match value {
        Json::Array(items) => format!("[{}]", joined(items.iter().map(python_json).collect())),
        Json::Object(members) => {
            let member =
                |(key, value): (&String, &Json)| format!("{}: {}", python_json(&json!(key)), python_json(value));
            format!("{{{}}}", joined(members.iter().map(member).collect()))
        }
        plain => plain.to_string().encode_utf16().map(unit).collect(),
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

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The value of an optional text option, unless it is empty.
pub(crate) fn filled(option: &Option<String>) -> Option<&str> {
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
        assert_eq!(b"a\xffb".shown(), "a\\xffb");
    }

    #[test]
    fn words_split_as_in_python() {
        assert_eq!(split_words(r#"a "b \$c\"" d\ e '' #f 'g\'"#).unwrap(), ["a", r#"b \$c""#, "d e", "", "#f", "g\\"]);
        assert_eq!(split_words("'a").unwrap_err().message(), "No closing quotation");
    }
}

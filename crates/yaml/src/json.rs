//! JSON with positions. Ansible tries it before YAML, which types `1e3` differently and refuses tabs.

use callsheet_value::{Dict, Trust, Value};

use crate::libyaml::Mark;
use crate::{Reading, scalar};

/// `None` when the text is not JSON, or nests too deep; YAML then has its say.
pub fn read(text: &str, reading: &Reading) -> Option<Value> {
    let mut reader = Reader { rest: text, at: Mark::default(), reading };
    let value = reader.value(0, false)?;
    reader.skip_blanks();
    reader.rest.is_empty().then_some(value)
}

struct Reader<'a> {
    rest: &'a str,
    at: Mark,
    reading: &'a Reading,
}

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        self.at.column += taken.chars().count() as u32;
        taken
    }

    fn skip_blanks(&mut self) {
        while let Some(blank @ (b' ' | b'\t' | b'\r' | b'\n')) = self.rest.bytes().next() {
            self.take(1);
            if blank == b'\n' {
                self.at = Mark { line: self.at.line + 1, column: 0 };
            }
        }
    }

    fn eat(&mut self, token: char) -> Option<()> {
        self.skip_blanks();
        self.rest.starts_with(token).then(|| _ = self.take(1))
    }

    fn value(&mut self, depth: usize, is_key: bool) -> Option<Value> {
        self.skip_blanks();
        match self.rest.bytes().next()? {
            b'"' => self.string(is_key),
            _ if is_key || depth > self.reading.limits.depth => None,
            b'[' => {
                let mut items = Vec::new();
                self.members(']', |reader| reader.value(depth + 1, false).map(|item| items.push(item)))?;
                Some(items.into())
            }
            b'{' => self.object(depth),
            _ => self.word(),
        }
    }

    fn members(&mut self, close: char, mut member: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        self.take(1);
        if self.eat(close).is_some() {
            return Some(());
        }
        loop {
            member(self)?;
            if self.eat(',').is_none() {
                return self.eat(close);
            }
        }
    }

    fn object(&mut self, depth: usize) -> Option<Value> {
        let mut dict = Dict::new();
        self.members('}', |reader| {
            let key = reader.value(depth + 1, true)?;
            reader.eat(':')?;
            dict.insert(key, reader.value(depth + 1, false)?);
            Some(())
        })?;
        Some(match (dict.get("__ansible_vault"), dict.get("__ansible_unsafe")) {
            (Some(Value::Str(ciphertext)), _) => self.reading.keyring.inline(ciphertext.clone()),
            (_, Some(Value::Str(text))) => text.with_trust(Trust::Unsafe).into(),
            _ => dict.into(),
        })
    }

    fn string(&mut self, is_key: bool) -> Option<Value> {
        let (at, bytes) = (self.at, self.rest.as_bytes());
        let mut end = 1;
        while *bytes.get(end)? != b'"' {
            end += if bytes[end] == b'\\' { 2 } else { 1 };
        }
        let text: String = serde_json::from_str(self.take(end + 1)).ok()?;
        Some(self.reading.text(text, self.reading.trust, at, is_key).into())
    }

    fn word(&mut self) -> Option<Value> {
        let length = self.rest.bytes().take_while(|b| b.is_ascii_alphanumeric() || b"+-.".contains(b)).count();
        Some(match self.take(length) {
            "null" => Value::None,
            "true" => true.into(),
            "false" => false.into(),
            word @ ("NaN" | "Infinity" | "-Infinity") => Value::Float(word.parse().ok()?),
            number => {
                serde_json::from_str::<serde::de::IgnoredAny>(number).ok()?;
                if number.contains(['.', 'e', 'E']) { Value::Float(number.parse().ok()?) } else { scalar::int(number)? }
            }
        })
    }
}

//! JSON as Python's `json` reads and writes it.

use std::fmt::Write;

use callsheet_source::Diagnostic;

use crate::{Dict, Error, MAX_DEPTH, Moment, Shape, Str, Trust, Value, literal, repr};

#[derive(Clone, Debug)]
pub struct Options {
    pub indent: Option<usize>,
    pub sort_keys: bool,
    pub ensure_ascii: bool,
    /// Write `NaN` and `Infinity`, which are not JSON, rather than refuse them.
    pub allow_nan: bool,
    /// Between items, and after a key. By default as Python chooses them.
    pub separators: Option<(String, String)>,
    /// Write unsafe text as `{"__ansible_unsafe": ...}`.
    pub mark_unsafe: bool,
    /// Write a vaulted value as `{"__ansible_vault": ...}` instead of opening it.
    pub mark_vaulted: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            indent: None,
            sort_keys: false,
            ensure_ascii: true,
            allow_nan: true,
            separators: None,
            mark_unsafe: false,
            mark_vaulted: false,
        }
    }
}

/// Never fails: what JSON cannot hold is written as its text, and keys that have no order are sorted as text.
pub fn dump(value: &Value, options: &Options) -> String {
    let mut writer = Writer { out: String::new(), options, refused: None };
    writer.value(value, 0);
    writer.out
}

/// Fails where Python would.
pub fn try_dump(value: &Value, options: &Options) -> Result<String, Error> {
    let mut writer = Writer { out: String::new(), options, refused: None };
    writer.value(value, 0);
    writer.refused.map_or(Ok(writer.out), Err)
}

struct Writer<'a> {
    out: String,
    options: &'a Options,
    refused: Option<Error>,
}

impl Writer<'_> {
    fn value(&mut self, value: &Value, depth: usize) {
        match value {
            Value::None => self.out.push_str("null"),
            Value::Bool(flag) => _ = write!(self.out, "{flag}"),
            Value::Float(number) if !number.is_finite() && !self.options.allow_nan => {
                self.outcome(Err(Error::new("Out of range float values are not JSON compliant")), value, depth);
            }
            Value::Float(number) => self.out += &repr::float(*number).replace("inf", "Infinity").replace("nan", "NaN"),
            Value::Int(_) | Value::BigInt(_) => value.write_repr(&mut self.out),
            Value::Str(text) if self.options.mark_unsafe && text.trust() == Trust::Unsafe => {
                self.marked("__ansible_unsafe", text, depth);
            }
            Value::Str(text) => self.text(text),
            Value::Bytes(bytes) => self.text(&callsheet_bytes::decode(bytes)),
            Value::Vaulted(vaulted) if self.options.mark_vaulted => {
                self.marked("__ansible_vault", &vaulted.ciphertext, depth)
            }
            Value::Vaulted(vaulted) => {
                self.outcome((vaulted.open)().map(Value::Str).map_err(Error::from), value, depth)
            }
            Value::List(items) | Value::Tuple(items) => {
                self.members(['[', ']'], items, depth, |writer, item| writer.value(item, depth + 1));
            }
            Value::Dict(dict) => self.dict(dict, depth),
            Value::Omit => self.outcome(Err(Error::new("`omit` is not JSON serializable")), value, depth),
            Value::Undefined(undefined) => self.outcome(Err(undefined.error()), value, depth),
            Value::Object(object) => match value.as_moment() {
                Some(moment @ (Moment::Date(_) | Moment::DateTime(..))) => self.text(&moment.isoformat('T')),
                _ if object.shape() != Shape::Opaque => self.outcome(object.snapshot(), value, depth),
                _ => {
                    let message = format!("Object of type {} is not JSON serializable", value.type_name());
                    self.outcome(Err(Error::new(message)), value, depth);
                }
            },
        }
    }

    fn outcome(&mut self, outcome: Result<Value, Error>, original: &Value, depth: usize) {
        match outcome {
            Ok(value) => self.value(&value, depth),
            Err(error) => {
                self.refused.get_or_insert(error);
                self.text(&original.to_text());
            }
        }
    }

    fn marked(&mut self, mark: &str, text: &str, depth: usize) {
        self.dict(&crate::dict! { mark => text }, depth);
    }

    fn dict(&mut self, dict: &Dict, depth: usize) {
        let mut pairs: Vec<_> = dict.iter().collect();
        if self.options.sort_keys
            && let Err(error) = Value::sort_by_key(&mut pairs, |pair| pair.0)
        {
            self.refused.get_or_insert(error);
            pairs = dict.iter().collect();
            pairs.sort_by_cached_key(|pair| pair.0.to_text());
        }
        self.members(['{', '}'], &pairs, depth, |writer, (key, value)| {
            match key {
                Value::Str(text) => writer.text(text),
                Value::None | Value::Bool(_) | Value::Float(_) => writer.text(&dump(key, &Options::default())),
                Value::Int(_) | Value::BigInt(_) => writer.text(&key.to_text()),
                _ => {
                    let message = format!("keys must be str, int, float, bool or None, not {}", key.type_name());
                    writer.outcome(Err(Error::new(message)), key, depth);
                }
            }
            writer.out.push_str(writer.options.separators.as_ref().map_or(": ", |pair| &pair.1));
            writer.value(value, depth + 1);
        });
    }

    fn members<T>(&mut self, brackets: [char; 2], members: &[T], depth: usize, write: impl Fn(&mut Self, &T)) {
        let usual = if self.options.indent.is_some() { "," } else { ", " };
        self.out.push(brackets[0]);
        for (index, member) in members.iter().enumerate() {
            if index > 0 {
                self.out.push_str(self.options.separators.as_ref().map_or(usual, |pair| &pair.0));
            }
            self.new_line(depth + 1);
            write(self, member);
        }
        if !members.is_empty() {
            self.new_line(depth);
        }
        self.out.push(brackets[1]);
    }

    fn new_line(&mut self, depth: usize) {
        if let Some(indent) = self.options.indent {
            self.out.push('\n');
            self.out.extend(std::iter::repeat_n(' ', indent * depth));
        }
    }

    fn text(&mut self, text: &str) {
        let (out, ascii) = (&mut self.out, self.options.ensure_ascii);
        out.push('"');
        let mut rest = text;
        while let Some(at) = rest.bytes().position(|byte| matches!(byte, ..b' ' | b'"' | b'\\') || ascii && byte > b'~')
        {
            out.push_str(&rest[..at]);
            let mut chars = rest[at..].chars();
            match chars.next().unwrap_or_default() {
                c @ ('"' | '\\') => out.extend(['\\', c]),
                '\n' => out.push_str("\\n"),
                '\r' => out.push_str("\\r"),
                '\t' => out.push_str("\\t"),
                '\x08' => out.push_str("\\b"),
                '\x0c' => out.push_str("\\f"),
                c if callsheet_bytes::unescape(c).is_some() => {
                    _ = write!(out, "\\u{:04x}", callsheet_bytes::to_python(c))
                }
                c => c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(out, "\\u{unit:04x}")),
            }
            rest = chars.as_str();
        }
        out.push_str(rest);
        out.push('"');
    }
}

pub fn parse(text: &str, trust: Trust) -> Result<Value, Diagnostic> {
    Reader { text, at: 0, trust, vaulted: None }.whole()
}

/// As `parse`, but `{"__ansible_unsafe": text}` gives unsafe text, and `{"__ansible_vault": envelope}`
/// gives what `vaulted` makes of the envelope.
pub fn parse_marked(text: &str, trust: Trust, vaulted: &dyn Fn(&Str) -> Value) -> Result<Value, Diagnostic> {
    Reader { text, at: 0, trust, vaulted: Some(vaulted) }.whole()
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
    trust: Trust,
    vaulted: Option<&'a dyn Fn(&Str) -> Value>,
}

impl Reader<'_> {
    fn whole(mut self) -> Result<Value, Diagnostic> {
        let value = self.value(0)?;
        if self.peek().is_some() { Err(self.error("Extra data")) } else { Ok(value) }
    }

    fn error(&self, what: &str) -> Diagnostic {
        let before = &self.text[..self.at];
        let (line, offset) = (before.matches('\n').count() + 1, before.chars().count());
        let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
        Diagnostic::new(format!("{what}: line {line} column {column} (char {offset})"))
    }

    fn peek(&mut self) -> Option<u8> {
        let bytes = self.text.as_bytes();
        while matches!(bytes.get(self.at), Some(b' ' | b'\t' | b'\n' | b'\r')) {
            self.at += 1;
        }
        bytes.get(self.at).copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    fn value(&mut self, depth: usize) -> Result<Value, Diagnostic> {
        match self.peek() {
            Some(b'[' | b'{') if depth >= MAX_DEPTH => Err(self.error("Nested too deeply")),
            Some(b'"') => Ok(Str::new(self.string()?, self.trust, None).into()),
            Some(b'[') => {
                let mut items = Vec::new();
                self.members(b']', |reader| reader.value(depth + 1).map(|item| items.push(item)))?;
                Ok(items.into())
            }
            Some(b'{') => self.dict(depth),
            _ => self.scalar().ok_or_else(|| self.error("Expecting value")),
        }
    }

    fn members(
        &mut self,
        close: u8,
        mut read: impl FnMut(&mut Self) -> Result<(), Diagnostic>,
    ) -> Result<(), Diagnostic> {
        self.at += 1;
        if self.eat(close) {
            return Ok(());
        }
        loop {
            read(self)?;
            if !self.eat(b',') {
                return if self.eat(close) { Ok(()) } else { Err(self.error("Expecting ',' delimiter")) };
            }
        }
    }

    fn dict(&mut self, depth: usize) -> Result<Value, Diagnostic> {
        let mut pairs = Vec::new();
        self.members(b'}', |reader| {
            if reader.peek() != Some(b'"') {
                return Err(reader.error("Expecting property name enclosed in double quotes"));
            }
            let key = Str::new(reader.string()?, reader.trust, None);
            if !reader.eat(b':') {
                return Err(reader.error("Expecting ':' delimiter"));
            }
            reader.value(depth + 1).map(|value| pairs.push((key, value)))
        })?;
        Ok(match (self.vaulted, pairs.as_slice()) {
            (Some(_), [(key, value)]) if **key == *"__ansible_unsafe" => value.with_trust(Trust::Unsafe),
            (Some(vaulted), [(key, Value::Str(envelope))]) if **key == *"__ansible_vault" => vaulted(envelope),
            _ => Dict::from_iter(pairs).into(),
        })
    }

    fn scalar(&mut self) -> Option<Value> {
        let rest = &self.text[self.at..];
        let names = [
            ("null", Value::None),
            ("true", true.into()),
            ("false", false.into()),
            ("NaN", f64::NAN.into()),
            ("Infinity", f64::INFINITY.into()),
            ("-Infinity", f64::NEG_INFINITY.into()),
        ];
        if let Some((name, value)) = names.into_iter().find(|(name, _)| rest.starts_with(name)) {
            self.at += name.len();
            return Some(value);
        }
        let is = |at: usize, among: &[u8]| rest.as_bytes().get(at).is_some_and(|byte| among.contains(byte));
        let digits = |at: usize| {
            Some(rest[at..].bytes().take_while(u8::is_ascii_digit).count()).filter(|n| *n > 0).map(|n| at + n)
        };
        let start = usize::from(is(0, b"-"));
        let whole = if is(start, b"0") { start + 1 } else { digits(start)? };
        let mut end = if is(whole, b".") { digits(whole + 1).unwrap_or(whole) } else { whole };
        if is(end, b"eE") {
            end = digits(end + 1 + usize::from(is(end + 1, b"+-"))).unwrap_or(end);
        }
        self.at += end;
        if end == whole { literal::integer(&rest[..end], 10) } else { rest[..end].parse().ok().map(Value::Float) }
    }

    fn string(&mut self) -> Result<String, Diagnostic> {
        let (start, mut text) = (self.at, String::new());
        self.at += 1;
        loop {
            let rest = &self.text[self.at..];
            let Some(run) = rest.bytes().position(|byte| matches!(byte, b'"' | b'\\' | ..b' ')) else {
                self.at = start;
                return Err(self.error("Unterminated string starting at"));
            };
            text.push_str(&rest[..run]);
            self.at += run;
            match rest.as_bytes()[run..] {
                [b'"', ..] => break,
                [b'\\', b'u', ..] => {
                    let units: Vec<u16> = std::iter::from_fn(|| self.code_unit()).collect();
                    if units.is_empty() {
                        return Err(self.error("Invalid \\uXXXX escape"));
                    }
                    let lone =
                        |unit: u16| callsheet_bytes::from_python(unit.into()).unwrap_or(char::REPLACEMENT_CHARACTER);
                    text.extend(
                        char::decode_utf16(units).map(|c| c.unwrap_or_else(|error| lone(error.unpaired_surrogate()))),
                    );
                }
                [b'\\', letter, ..] => {
                    let index = b"\"\\/bfnrt".iter().position(|known| *known == letter);
                    text.push(b"\"\\/\x08\x0c\n\r\t"[index.ok_or_else(|| self.error("Invalid \\escape"))?].into());
                    self.at += 2;
                }
                _ => return Err(self.error("Invalid control character at")),
            }
        }
        self.at += 1;
        Ok(text)
    }

    fn code_unit(&mut self) -> Option<u16> {
        let digits = self.text[self.at..].strip_prefix("\\u")?.get(..4).filter(|digits| !digits.contains('+'))?;
        u16::from_str_radix(digits, 16).ok().inspect(|_| self.at += 6)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn round_trips_and_refusals() {
        for (text, expected) in [
            (
                r#"{"a":[1,2.0,1e2,null,NaN],"é":"\ud83d\ude00\n"}"#,
                r#"{"a": [1, 2.0, 100.0, null, NaN], "\u00e9": "\ud83d\ude00\n"}"#,
            ),
            (r#""\udcff\udc80a""#, r#""\udcff\udc80a""#),
            ("12345678901234567890", "12345678901234567890"),
            ("[1,]", "Expecting value: line 1 column 4 (char 3)"),
            ("01", "Extra data: line 1 column 2 (char 1)"),
            ("\"a", "Unterminated string starting at: line 1 column 1 (char 0)"),
            (&"[".repeat(9999), "Nested too deeply: line 1 column 201 (char 200)"),
        ] {
            let found = parse(text, Trust::Plain)
                .map_or_else(|error| error.to_string(), |value| dump(&value, &Options::default()));
            assert_eq!(found, expected);
        }
    }

    #[test]
    fn unsafe_text_keeps_its_mark() {
        let text = r#"[{"__ansible_unsafe": "{{ a }}"}, "b"]"#;
        let value = parse_marked(text, Trust::Trusted, &|_| Value::None).unwrap();
        assert_eq!(dump(&value, &Options { mark_unsafe: true, ..Options::default() }), text);
    }
}

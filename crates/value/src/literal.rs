//! Python's literals, as `ast.literal_eval` reads them. Sets and complex numbers are refused.

use std::sync::Arc;

use num_bigint::BigInt;

use crate::{Dict, MAX_DEPTH, Str, Trust, Value};

pub fn parse(text: &str, trust: Trust) -> Option<Value> {
    Reader { rest: text.trim_start_matches([' ', '\t']), trust, depth: 0, json_names: false }.whole()
}

/// As `parse`, but `true`, `false` and `null` are allowed.
pub fn parse_with_json_names(text: &str, trust: Trust) -> Option<Value> {
    Reader { rest: text, trust, depth: 0, json_names: true }.whole()
}

/// Python's `int(text, base)`, where base 0 goes by the prefix.
pub fn integer(text: &str, base: u32) -> Option<Value> {
    let text = text.trim();
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let prefixed = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => 16,
        [b'0', b'o' | b'O', ..] => 8,
        [b'0', b'b' | b'B', ..] => 2,
        _ => 0,
    };
    let (digits, radix) = match base {
        _ if prefixed != 0 && (base == 0 || base == prefixed) => {
            (unsigned[2..].strip_prefix('_').unwrap_or(&unsigned[2..]), prefixed)
        }
        0 if unsigned.starts_with('0') && unsigned.contains(|c| !matches!(c, '0' | '_')) => return None,
        0 => (unsigned, 10),
        2..=36 => (unsigned, base),
        _ => return None,
    };
    // Python refuses more digits than this too: reading them takes quadratic time.
    if digits.len() > 4300 || !digits.split('_').all(|run| !run.is_empty() && run.chars().all(|c| c.is_digit(radix))) {
        return None;
    }
    let negative = text.starts_with('-');
    if let Ok(small) = i64::from_str_radix(digits, radix) {
        return Some(Value::Int(if negative { -small } else { small }));
    }
    let size = BigInt::parse_bytes(digits.as_bytes(), radix)?;
    Some(if negative { -size } else { size }.into())
}

/// Python's `float(text)`.
pub fn float(text: &str) -> Option<f64> {
    let text = text.trim();
    let digit_at = |at: usize| text.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
    let grouped = text.match_indices('_').all(|(at, _)| digit_at(at.wrapping_sub(1)) && digit_at(at + 1));
    grouped.then(|| text.replace('_', "").parse().ok())?
}

/// The text of a string literal's body. `None` if an escape is malformed.
pub fn unescape(body: &str) -> Option<String> {
    let mut text = String::with_capacity(body.len());
    let mut rest = body;
    while let Some((before, after)) = rest.split_once('\\') {
        text.push_str(before);
        let letter = after.chars().next()?;
        rest = &after[letter.len_utf8()..];
        match letter {
            '\n' => {}
            '\\' | '\'' | '"' => text.push(letter),
            'a' | 'b' | 't' | 'n' | 'v' | 'f' | 'r' => text.push(char::from(7 + "abtnvfr".find(letter)? as u8)),
            '0'..='7' => {
                let digits = after.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
                text.push(char::from_u32(u32::from_str_radix(&after[..digits], 8).ok()?)?);
                rest = &after[digits..];
            }
            'x' | 'u' | 'U' => {
                let digits;
                (digits, rest) = rest.split_at_checked(2 << "xuU".find(letter)?)?;
                let code =
                    u32::from_str_radix(digits, 16).ok().filter(|code| *code <= 0x10ffff && !digits.contains('+'))?;
                text.push(callsheet_bytes::from_python(code).unwrap_or(char::REPLACEMENT_CHARACTER));
            }
            'N' => return None,
            _ => text.extend(['\\', letter]),
        }
    }
    Some(text + rest)
}

struct Reader<'a> {
    rest: &'a str,
    trust: Trust,
    depth: usize,
    json_names: bool,
}

impl Reader<'_> {
    fn whole(mut self) -> Option<Value> {
        self.skip_blank_lines();
        let value = self.tuple(None)?;
        self.skip_space(true);
        (self.rest.is_empty()).then_some(value)
    }

    fn skip_blank_lines(&mut self) {
        let blank = self.rest.len() - self.rest.trim_start_matches([' ', '\t', '\r', '\n']).len();
        self.rest = &self.rest[self.rest[..blank].rfind('\n').map_or(0, |at| at + 1)..];
    }

    fn skip_space(&mut self, newlines: bool) {
        loop {
            self.rest = self
                .rest
                .trim_start_matches(|c| matches!(c, ' ' | '\t' | '\x0c') || newlines && matches!(c, '\n' | '\r'));
            match self.rest.as_bytes() {
                [b'#', ..] => self.rest = self.rest.trim_start_matches(|c| c != '\n'),
                [b'\\', b'\n', ..] => self.rest = &self.rest[2..],
                _ => return,
            }
        }
    }

    fn eat(&mut self, mark: char) -> bool {
        self.skip_space(self.depth > 0);
        self.rest.strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    fn ends(&mut self, close: Option<char>) -> bool {
        match close {
            Some(close) => self.eat(close),
            None => {
                self.skip_space(false);
                self.rest.is_empty() || self.rest.starts_with(['\n', '\r'])
            }
        }
    }

    /// The items, and whether there was a comma.
    fn items(&mut self, close: Option<char>) -> Option<(Vec<Value>, bool)> {
        let mut items = Vec::new();
        while !self.ends(close) {
            items.push(self.value()?);
            if !self.eat(',') {
                let comma = items.len() > 1;
                return self.ends(close).then_some((items, comma));
            }
        }
        Some((items, true))
    }

    fn tuple(&mut self, close: Option<char>) -> Option<Value> {
        match self.items(close)? {
            (mut items, false) => items.pop(),
            (items, true) => (close.is_some() || !items.is_empty()).then(|| Value::Tuple(items.into())),
        }
    }

    fn dict(&mut self) -> Option<Value> {
        let mut dict = Dict::new();
        while !self.eat('}') {
            let key = self.value().filter(|key| key.is_hashable() && self.eat(':'))?;
            dict.insert(key, self.value()?);
            if !self.eat(',') {
                return self.eat('}').then(|| dict.into());
            }
        }
        Some(dict.into())
    }

    fn value(&mut self) -> Option<Value> {
        self.skip_space(self.depth > 0);
        let first = self.rest.chars().next()?;
        match first {
            '[' | '(' | '{' if self.depth < MAX_DEPTH => {
                self.rest = &self.rest[1..];
                self.depth += 1;
                let value = match first {
                    '[' => self.items(Some(']')).map(|(items, _)| items.into()),
                    '(' => self.tuple(Some(')')),
                    _ => self.dict(),
                };
                self.depth -= 1;
                value
            }
            '+' | '-' => {
                self.rest = &self.rest[1..];
                self.skip_space(self.depth > 0);
                self.number(first)
            }
            '0'..='9' | '.' => self.number('+'),
            _ if self.string_prefix().is_some() => self.strings(),
            _ => {
                let name;
                (name, self.rest) =
                    self.rest.split_at(self.rest.find(|c: char| !c.is_alphanumeric()).unwrap_or(self.rest.len()));
                match (name, self.json_names) {
                    ("True", _) | ("true", true) => Some(true.into()),
                    ("False", _) | ("false", true) => Some(false.into()),
                    ("None", _) | ("null", true) => Some(Value::None),
                    _ => None,
                }
            }
        }
    }

    fn number(&mut self, sign: char) -> Option<Value> {
        let bytes = self.rest.as_bytes();
        let belongs = |at: &usize| match bytes[*at] {
            b'+' | b'-' => *at > 0 && bytes[at - 1].eq_ignore_ascii_case(&b'e'),
            byte => byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'_'),
        };
        let digits;
        (digits, self.rest) = self.rest.split_at((0..bytes.len()).take_while(belongs).count());
        let signed = format!("{sign}{digits}");
        let is_float = digits.contains(['.', 'e', 'E']) && digits.starts_with(|c: char| c == '.' || c.is_ascii_digit());
        integer(&signed, 0).or_else(|| float(&signed).filter(|_| is_float).map(Value::Float))
    }

    fn string_prefix(&self) -> Option<String> {
        let length = self.rest.bytes().take(3).position(|byte| matches!(byte, b'\'' | b'"'))?;
        Some(self.rest[..length].to_ascii_lowercase())
            .filter(|it| ["", "r", "u", "b", "br", "rb"].contains(&it.as_str()))
    }

    /// Neighbouring string literals, joined.
    fn strings(&mut self) -> Option<Value> {
        let (mut text, bytes) = (String::new(), self.string_prefix()?.contains('b'));
        while let Some(prefix) = self.string_prefix() {
            let rest = &self.rest[prefix.len()..];
            let quote = &rest[..if rest.starts_with("'''") || rest.starts_with("\"\"\"") { 3 } else { 1 }];
            let rest = &rest[quote.len()..];
            let mut end = 0;
            while !rest.as_bytes().get(end..)?.starts_with(quote.as_bytes()) {
                match rest.as_bytes().get(end)? {
                    b'\n' | b'\r' if quote.len() == 1 => return None,
                    b'\\' => end += 2,
                    _ => end += 1,
                }
            }
            let body =
                Some(&rest[..end]).filter(|body| prefix.contains('b') == bytes && (!bytes || body.is_ascii()))?;
            text += &if prefix.contains('r') { body.to_owned() } else { unescape(body)? };
            self.rest = &rest[end + quote.len()..];
            self.skip_space(self.depth > 0);
        }
        Some(match bytes {
            true => Value::Bytes(Arc::new(text.chars().map(|c| c as u8).collect())),
            false => Str::new(text, self.trust, None).into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn literals() {
        for (text, expected) in [
            ("[1, -2.5, 'a' \"b\", None, (1,), {1: True},]\n", Some("[1, -2.5, 'ab', None, (1,), {1: True}]")),
            ("1, 2 # note", Some("(1, 2)")),
            (r"['\x41\n', r'\n', b'\xff', 'é\u00a0']", Some(r"['A\n', '\\n', b'\xff', 'é\xa0']")),
            ("[0x1f, 1_000, 1e16, 1e-5, 99999999999999999999]", Some("[31, 1000, 1e+16, 1e-05, 99999999999999999999]")),
            ("007", None),
            ("10.0.0.1", None),
            ("-inf", None),
            ("[a]", None),
            ("true", None),
            ("[1]\n[2]", None),
            ("{[1]: 2}", None),
            ("", None),
        ] {
            assert_eq!(parse(text, Trust::Plain).map(|value| value.repr()).as_deref(), expected, "{text}");
        }
        assert!(parse(&"[".repeat(100_000), Trust::Plain).is_none());
    }
}

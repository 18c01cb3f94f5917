//! Rewrites a Python pattern for the engine, whose syntax is larger and differs in its corners.

use std::fmt::Write;

use crate::{Error, Flags, Result};

pub(crate) struct Translated {
    pub(crate) source: String,
    /// One for each capturing group.
    pub(crate) names: Vec<Option<String>>,
}

struct Translator<'a> {
    rest: &'a str,
    out: String,
    names: Vec<Option<String>>,
    flags: Flags,
    /// The flags outside each open group.
    outer: Vec<Flags>,
}

enum Escape {
    Char(char),
    Class(String),
}

fn fail<T>(message: impl Into<String>) -> Result<T> {
    Err(Error(message.into()))
}

/// An octal escape and its length. Unless `short`, it takes three digits, since fewer name a group.
pub(crate) fn octal(text: &str, short: bool) -> Option<(char, usize)> {
    let length = text.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
    Some((u8::from_str_radix(&text[..length], 8).ok().filter(|_| short || length == 3)?.into(), length))
}

pub(crate) fn translate(pattern: &str, flags: Flags, final_newline: bool) -> Result<Translated> {
    let mut it = Translator { rest: pattern, out: String::new(), names: Vec::new(), flags, outer: Vec::new() };
    let mut repeatable = false;
    while let Some(c) = it.next() {
        if it.flags.verbose && (c.is_ascii_whitespace() || c == '#') {
            it.rest = it.rest.trim_start_matches(|next| c == '#' && next != '\n');
            continue;
        }
        if let Some(quantifier) = it.quantifier(c) {
            if !std::mem::take(&mut repeatable) {
                return fail("nothing to repeat");
            }
            it.out += &quantifier;
            continue;
        }
        repeatable = !matches!(c, '(' | '|' | '^' | '$');
        match c {
            '\\' => it.escape()?,
            '[' => it.class()?,
            '(' => repeatable = it.open()?,
            ')' => {
                it.flags = it.outer.pop().map_or_else(|| fail("unbalanced parenthesis"), Ok)?;
                it.out.push(')');
            }
            '$' if it.flags.multiline => it.out.push_str("(?m:$)"),
            '$' if final_newline => it.out.push_str(r"(?=\n?\z)"),
            '^' if it.flags.multiline => it.out.push_str("(?m:^)"),
            '.' if it.flags.dot_all => it.out.push_str("(?s:.)"),
            '^' | '$' | '.' | '|' => it.out.push(c),
            _ => it.literal(c),
        }
    }
    if !it.outer.is_empty() {
        return fail("missing ), unterminated subpattern");
    }
    Ok(Translated { source: if it.flags.ignore_case { format!("(?i){}", it.out) } else { it.out }, names: it.names })
}

impl<'a> Translator<'a> {
    fn next(&mut self) -> Option<char> {
        self.rest.chars().next().inspect(|c| self.rest = &self.rest[c.len_utf8()..])
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, end: char) -> Result<&'a str> {
        let Some((text, rest)) = self.rest.split_once(end) else { return fail(format!("missing {end}")) };
        self.rest = rest;
        Ok(text)
    }

    fn literal(&mut self, c: char) {
        if c.is_alphanumeric() { self.out.push(c) } else { _ = write!(self.out, "\\x{{{:x}}}", c as u32) }
    }

    fn quantifier(&mut self, c: char) -> Option<String> {
        let mut text = match c {
            '*' | '+' | '?' => c.to_string(),
            '{' => {
                let (body, rest) = self.rest.split_once('}')?;
                let (low, high) = body.split_once(',').unwrap_or((body, body));
                if body.is_empty() || !low.bytes().chain(high.bytes()).all(|byte| byte.is_ascii_digit()) {
                    return None;
                }
                self.rest = rest;
                format!("{{{},{high}}}", if low.is_empty() { "0" } else { low })
            }
            _ => return None,
        };
        text.extend(["?", "+"].into_iter().find(|mark| self.eat(mark)));
        Some(text)
    }

    fn group_number(&self, name: &str) -> Result<usize> {
        let named = || self.names.iter().position(|known| known.as_deref() == Some(name)).map(|index| index + 1);
        let number = name.parse().ok().or_else(named).filter(|number| (1..=self.names.len()).contains(number));
        number.map_or_else(|| fail(format!("invalid group reference {name}")), Ok)
    }

    /// Gives whether it was a whole element, which may be repeated.
    fn open(&mut self) -> Result<bool> {
        let outside = self.flags;
        if self.eat("?#") {
            return self.until(')').map(|_| true);
        } else if self.eat("?P=") {
            let name = self.until(')')?;
            self.out += &format!("(?:\\{})", self.group_number(name)?);
            return Ok(true);
        } else if self.eat("?P<") {
            let name = self.until('>')?;
            if name.is_empty()
                || name.contains(|c: char| !c.is_alphanumeric() && c != '_')
                || self.group_number(name).is_ok()
            {
                return fail(format!("bad group name '{name}'"));
            }
            self.names.push(Some(name.into()));
            self.out.push('(');
        } else if self.eat("?(") {
            let name = self.until(')')?;
            self.out += &format!("(?({})", self.group_number(name)?);
        } else if let Some(kind) = ["?:", "?=", "?!", "?<=", "?<!", "?>"].into_iter().find(|kind| self.eat(kind)) {
            self.out.extend(["(", kind]);
        } else if self.eat("?") {
            if !self.inline_flags()? {
                return Ok(false);
            }
            self.out.push_str(if self.flags.ignore_case { "(?i:" } else { "(?-i:" });
        } else {
            self.names.push(None);
            self.out.push('(');
        }
        self.outer.push(outside);
        Ok(false)
    }

    /// Gives whether they open a group.
    fn inline_flags(&mut self) -> Result<bool> {
        let mut on = true;
        loop {
            match self.next() {
                Some('i') => self.flags.ignore_case = on,
                Some('m') => self.flags.multiline = on,
                Some('s') => self.flags.dot_all = on,
                Some('x') => self.flags.verbose = on,
                Some(letter @ ('a' | 'u')) => self.flags.ascii = letter == 'a',
                Some('-') => on = false,
                Some(':') => return Ok(true),
                Some(')') if self.out.is_empty() => return Ok(false),
                Some(')') => return fail("global flags not at the start of the expression"),
                _ => return fail("unknown extension"),
            }
        }
    }

    fn escape(&mut self) -> Result<()> {
        let digits = self.rest.bytes().take(2).take_while(u8::is_ascii_digit).count();
        if digits > 0 && octal(self.rest, self.rest.starts_with('0')).is_none() {
            self.out += &format!("(?:\\{})", self.group_number(&self.rest[..digits])?);
            self.rest = &self.rest[digits..];
        } else if let Some(letter) = ["A", "Z", "b", "B"].into_iter().find(|letter| self.eat(letter)) {
            self.out.extend(["\\", if letter == "Z" { "z" } else { letter }]);
        } else {
            match self.common_escape()? {
                Escape::Char(c) => self.literal(c),
                Escape::Class(class) => self.out += &class,
            }
        }
        Ok(())
    }

    /// What means the same inside brackets and outside.
    fn common_escape(&mut self) -> Result<Escape> {
        if let Some((c, length)) = octal(self.rest, true) {
            self.rest = &self.rest[length..];
            return Ok(Escape::Char(c));
        }
        let Some(letter) = self.next() else { return fail("bad escape (end of pattern)") };
        if let Some(index) = "abtnvfr".find(letter) {
            return Ok(Escape::Char(char::from(7 + index as u8)));
        }
        if let Some(index) = "xuU".find(letter)
            && let Some((digits, rest)) = self.rest.split_at_checked(2 << index)
            && let Some(c) = u32::from_str_radix(digits, 16).ok().and_then(char::from_u32)
        {
            self.rest = rest;
            return Ok(Escape::Char(c));
        }
        let ascii = match letter.to_ascii_lowercase() {
            'd' => "0-9",
            'w' => "0-9A-Za-z_",
            's' => r"\t-\r\x20",
            _ if letter.is_ascii_alphanumeric() => return fail(format!("bad escape \\{letter}")),
            _ => return Ok(Escape::Char(letter)),
        };
        let negation = if letter.is_uppercase() { "^" } else { "" };
        Ok(Escape::Class(if self.flags.ascii { format!("[{negation}{ascii}]") } else { format!("\\{letter}") }))
    }

    fn member(&mut self) -> Result<Escape> {
        match self.next() {
            Some('\\') => self.common_escape(),
            Some(c) => Ok(Escape::Char(c)),
            None => fail("unterminated character set"),
        }
    }

    fn class(&mut self) -> Result<()> {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out.push_str(opening);
        loop {
            let low = self.member()?;
            let high = if !self.rest.starts_with("-]") && self.eat("-") { Some(self.member()?) } else { None };
            match (low, high) {
                (Escape::Char(c), None) => self.literal(c),
                (Escape::Class(class), None) => self.out += &class,
                (Escape::Char(low), Some(Escape::Char(high))) if low <= high => {
                    self.literal(low);
                    self.out.push('-');
                    self.literal(high);
                }
                _ => return fail("bad character range"),
            }
            if self.eat("]") {
                self.out.push(']');
                return Ok(());
            }
        }
    }
}

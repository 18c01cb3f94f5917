//! Splits a template into text and tokens, and applies whitespace control.

use callsheet_value::{Value, literal};

use crate::Syntax;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Token<'a> {
    Text(&'a str),
    VariableStart,
    VariableEnd,
    BlockStart,
    BlockEnd,
    Name(&'a str),
    Symbol(&'static str),
    String(String),
    Number(Value),
    End,
}

impl Token<'_> {
    pub(crate) fn describe(&self) -> &str {
        match self {
            Self::Text(_) => "template data / text",
            Self::VariableStart => "begin of print statement",
            Self::VariableEnd => "end of print statement",
            Self::BlockStart => "begin of statement block",
            Self::BlockEnd => "end of statement block",
            Self::Name(text) | Self::Symbol(text) => text,
            Self::String(_) => "string",
            Self::Number(number) => number.type_name(),
            Self::End => "end of template",
        }
    }
}

/// A message, and the line that it is about.
pub(crate) type Lexed<T> = Result<T, (String, u32)>;

const SYMBOLS: [&str; 26] = [
    "**", "//", "==", "!=", "<=", ">=", "+", "-", "/", "*", "%", "~", "[", "]", "(", ")", "{", "}", ">", "<", "=", ".",
    ":", "|", ",", ";",
];

#[derive(Clone, Copy, PartialEq)]
enum Tag {
    Variable,
    Block,
    Comment,
    LineStatement,
    LineComment,
    /// The whole text is one expression.
    Bare,
}

pub(crate) struct Lexer<'a> {
    source: &'a str,
    at: usize,
    line: u32,
    syntax: &'a Syntax,
    tokens: Vec<(Token<'a>, u32)>,
}

impl<'a> Lexer<'a> {
    /// The source's line ends must all be `\n`.
    pub(crate) fn new(source: &'a str, syntax: &'a Syntax) -> Self {
        Self { source, at: 0, line: 1, syntax, tokens: Vec::new() }
    }

    pub(crate) fn expression(mut self) -> Lexed<Vec<(Token<'a>, u32)>> {
        self.inside(Tag::Bare)?;
        self.push(Token::End);
        Ok(self.tokens)
    }

    pub(crate) fn template(mut self) -> Lexed<Vec<(Token<'a>, u32)>> {
        while let Some((start, length, tag)) = self.next_tag() {
            self.text_before_tag(start, length, tag);
            match tag {
                Tag::Comment => self.comment()?,
                Tag::LineComment => self.advance(self.rest().find('\n').unwrap_or(self.rest().len())),
                Tag::Block if self.keyword_tag("raw", false) => self.raw()?,
                _ => {
                    let variable = tag == Tag::Variable;
                    self.push(if variable { Token::VariableStart } else { Token::BlockStart });
                    if self.inside(tag)? {
                        self.push(if variable { Token::VariableEnd } else { Token::BlockEnd });
                    }
                }
            }
        }
        self.text(self.rest());
        self.push(Token::End);
        Ok(self.tokens)
    }

    fn rest(&self) -> &'a str {
        &self.source[self.at..]
    }

    fn advance(&mut self, length: usize) {
        self.line += self.rest()[..length].matches('\n').count() as u32;
        self.at += length;
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest().starts_with(text).then(|| self.advance(text.len())).is_some()
    }

    fn skip_space(&mut self) {
        self.advance(self.rest().len() - self.rest().trim_start().len());
    }

    fn push(&mut self, token: Token<'a>) {
        self.tokens.push((token, self.line));
    }

    fn text(&mut self, text: &'a str) {
        if !text.is_empty() {
            self.push(Token::Text(text));
        }
    }

    fn fail<T>(&self, message: impl Into<String>) -> Lexed<T> {
        Err((message.into(), self.line))
    }

    /// The offset, length and kind of the next opening delimiter. The longest wins a tie.
    fn next_tag(&self) -> Option<(usize, usize, Tag)> {
        let syntax = self.syntax;
        let openers = [
            (Some(&syntax.variable_start), Tag::Variable),
            (Some(&syntax.block_start), Tag::Block),
            (Some(&syntax.comment_start), Tag::Comment),
            (syntax.line_statement_prefix.as_ref(), Tag::LineStatement),
            (syntax.line_comment_prefix.as_ref(), Tag::LineComment),
        ];
        let openers: Vec<_> =
            openers.into_iter().filter_map(|(text, tag)| Some((text.filter(|it| !it.is_empty())?, tag))).collect();
        let rest = self.rest().as_bytes();
        (0..rest.len()).find_map(|offset| {
            let starts_line = || {
                self.source[..self.at + offset]
                    .trim_end_matches([' ', '\t'])
                    .bytes()
                    .last()
                    .is_none_or(|it| it == b'\n')
            };
            let here = openers.iter().filter(|(text, tag)| {
                rest[offset] == text.as_bytes()[0]
                    && rest[offset..].starts_with(text.as_bytes())
                    && (*tag != Tag::LineStatement || starts_line())
            });
            here.max_by_key(|(text, _)| text.len()).map(|(text, tag)| (offset, text.len(), *tag))
        })
    }

    fn text_before_tag(&mut self, start: usize, length: usize, tag: Tag) {
        let (text, after) = (&self.rest()[..start], &self.rest()[start + length..]);
        let line_start =
            text.rfind('\n').map(|at| at + 1).or((self.at == 0 || self.source[..self.at].ends_with('\n')).then_some(0));
        let sign = after.chars().next().filter(|sign| matches!(sign, '-' | '+'));
        self.text(match (sign, line_start) {
            (Some('-'), _) => text.trim_end(),
            _ if matches!(tag, Tag::LineStatement | Tag::LineComment) => text.trim_end_matches([' ', '\t']),
            (None, Some(at)) if self.syntax.lstrip_blocks && tag != Tag::Variable && text[at..].trim().is_empty() => {
                &text[..at]
            }
            _ => text,
        });
        self.advance(start + length + usize::from(sign.is_some()));
    }

    /// Takes a closing delimiter, with the whitespace that it removes.
    fn close(&mut self, end: &str, trims: bool) -> bool {
        let signed = |sign: char| self.rest().strip_prefix(sign).is_some_and(|rest| rest.starts_with(end));
        if signed('-') {
            self.advance(1 + end.len());
            self.skip_space();
        } else if signed('+') && trims {
            self.advance(1 + end.len());
        } else if self.eat(end) {
            _ = trims && self.syntax.trim_blocks && self.eat("\n");
        } else {
            return false;
        }
        true
    }

    fn comment(&mut self) -> Lexed<()> {
        let Some(end) = self.rest().find(&self.syntax.comment_end) else {
            return self.fail("Missing end of comment tag");
        };
        self.advance(end - usize::from(self.rest()[..end].ends_with(['-', '+'])));
        self.close(&self.syntax.comment_end, true);
        Ok(())
    }

    /// Takes the rest of a tag that is this one word, or else nothing.
    fn keyword_tag(&mut self, word: &str, trims: bool) -> bool {
        let before = (self.at, self.line);
        self.skip_space();
        let found = self.eat(word) && {
            self.skip_space();
            self.close(&self.syntax.block_end, trims)
        };
        if !found {
            (self.at, self.line) = before;
        }
        found
    }

    fn raw(&mut self) -> Lexed<()> {
        let opener = self.syntax.block_start.as_str();
        for (start, _) in self.rest().match_indices(opener) {
            let tag = self.rest()[start + opener.len()..].trim_start_matches(['-', '+']).trim_start();
            let after = tag.strip_prefix("endraw").map(|after| after.trim_start().trim_start_matches(['-', '+']));
            if after.is_some_and(|after| after.starts_with(&self.syntax.block_end)) {
                self.text_before_tag(start, opener.len(), Tag::Block);
                if self.keyword_tag("endraw", true) {
                    return Ok(());
                }
                break;
            }
        }
        self.fail("Missing end of raw directive")
    }

    /// The tokens of one tag. Gives whether it was closed.
    fn inside(&mut self, tag: Tag) -> Lexed<bool> {
        let mut open = Vec::new();
        loop {
            let closed = open.is_empty()
                && match tag {
                    Tag::Variable => self.close(&self.syntax.variable_end, false),
                    Tag::Block => self.close(&self.syntax.block_end, true),
                    Tag::LineStatement => self.line_end(),
                    _ => false,
                };
            let Some(first) = self.rest().chars().next().filter(|_| !closed) else { return Ok(closed) };
            if first.is_whitespace() {
                self.skip_space();
            } else if first.is_ascii_digit() {
                self.number()?;
            } else if first.is_alphabetic() || first == '_' {
                let length = self.rest().find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(self.rest().len());
                self.push(Token::Name(&self.rest()[..length]));
                self.advance(length);
            } else if matches!(first, '"' | '\'') {
                self.string(first as u8, self.syntax.literal_backslashes && tag != Tag::Block)?;
            } else if let Some(symbol) = SYMBOLS.into_iter().find(|symbol| self.eat(symbol)) {
                match "([{".find(first) {
                    Some(index) => open.push(char::from(b")]}"[index])),
                    None if ")]}".contains(first) && open.pop() != Some(first) => {
                        return self.fail(format!("unexpected '{first}'"));
                    }
                    None => {}
                }
                self.push(Token::Symbol(symbol));
            } else {
                return self.fail(format!("unexpected char '{first}' at {}", self.at));
            }
        }
    }

    fn line_end(&mut self) -> bool {
        let blank = &self.rest()[..self.rest().len() - self.rest().trim_start().len()];
        let end = if blank.len() == self.rest().len() { Some(blank.len()) } else { blank.rfind('\n').map(|at| at + 1) };
        end.map(|end| self.advance(end)).is_some()
    }

    fn string(&mut self, quote: u8, literal_backslashes: bool) -> Lexed<()> {
        let (bytes, mut end) = (self.rest().as_bytes(), 1);
        while bytes.get(end) != Some(&quote) {
            let Some(byte) = bytes.get(end) else { return self.fail("a string has no closing quote") };
            end += if *byte == b'\\' { 2 } else { 1 };
        }
        let body = self.rest()[1..end].replace('\n', &self.syntax.newline_sequence);
        let Some(text) = (if literal_backslashes { Some(body) } else { literal::unescape(&body) }) else {
            return self.fail("a string has a malformed escape");
        };
        self.push(Token::String(text));
        self.advance(end + 1);
        Ok(())
    }

    fn number(&mut self) -> Lexed<()> {
        let (rest, bytes) = (self.rest(), self.rest().as_bytes());
        let run = |from: usize, radix: u32| {
            let digits =
                rest[from..].bytes().take_while(|byte| char::from(*byte).is_digit(radix) || *byte == b'_').count();
            from + rest[from..from + digits].trim_end_matches('_').len()
        };
        let digit_at = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_digit);
        let whole = match bytes {
            [b'0', b'x' | b'X' | b'o' | b'O' | b'b' | b'B', ..] if run(2, 16) > 2 => run(2, 16),
            _ => run(0, 10),
        };
        let mut end = whole;
        // In `a.0.1`, the digits are two indexes.
        if !self.source[..self.at].ends_with('.') {
            if bytes.get(end) == Some(&b'.') && digit_at(end + 1) {
                end = run(end + 1, 10);
            }
            let exponent = end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-')));
            if matches!(bytes.get(end), Some(b'e' | b'E')) && digit_at(exponent) {
                end = run(exponent, 10);
            }
        }
        let text = &rest[..end];
        let number = if end == whole { literal::integer(text, 0) } else { literal::float(text).map(Value::Float) };
        let Some(number) = number else {
            return self.fail(format!("'{text}' is not a number; quote it if it is text"));
        };
        self.push(Token::Number(number));
        self.advance(end);
        Ok(())
    }
}

//! One value, laid out by a format specification.

use callsheet_value::{Value, repr};
use num_bigint::{BigInt, Sign};

use crate::{Result, bail};

/// Rust's own formatting takes no more.
const MAX_PRECISION: usize = 60_000;
const MAX_WIDTH: usize = 1 << 24;

#[derive(Default)]
pub(super) struct Spec {
    pub(super) fill: Option<char>,
    pub(super) align: Option<char>,
    pub(super) sign: Option<char>,
    pub(super) alternate: bool,
    pub(super) width: usize,
    pub(super) grouping: Option<char>,
    pub(super) precision: Option<usize>,
    pub(super) kind: Option<char>,
}

pub(super) fn take(rest: &mut &str, among: &str) -> Option<char> {
    rest.chars().next().filter(|c| among.contains(*c)).inspect(|c| *rest = &rest[c.len_utf8()..])
}

pub(super) fn take_number(rest: &mut &str) -> Option<usize> {
    let digits;
    (digits, *rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    (!digits.is_empty()).then(|| digits.parse().unwrap_or(usize::MAX))
}

impl Spec {
    pub(super) fn parse(mut rest: &str, is_text: bool) -> Result<Self> {
        let (mut spec, whole) = (Self::default(), rest);
        let mut chars = rest.chars();
        if let Some(fill) = chars.next()
            && chars.as_str().starts_with(['<', '>', '^', '='])
        {
            (spec.fill, rest) = (Some(fill), chars.as_str());
        }
        spec.align = take(&mut rest, "<>^=");
        spec.sign = take(&mut rest, "+- ");
        spec.alternate = take(&mut rest, "#").is_some();
        if spec.fill.is_none() && take(&mut rest, "0").is_some() {
            (spec.fill, spec.align) = (Some('0'), spec.align.or((!is_text).then_some('=')));
        }
        spec.width = take_number(&mut rest).unwrap_or(0);
        spec.grouping = take(&mut rest, ",_");
        spec.precision = take(&mut rest, ".").and_then(|_| take_number(&mut rest));
        spec.kind = take(&mut rest, "bcdeEfFgGnosxX%");
        if rest.is_empty() { spec.checked() } else { bail!("Invalid format specifier '{whole}'") }
    }

    pub(super) fn checked(self) -> Result<Self> {
        if self.width > MAX_WIDTH || self.precision > Some(MAX_PRECISION) {
            bail!("a format's width or precision is too big");
        }
        Ok(self)
    }

    pub(super) fn value(&self, value: &Value) -> Result<String> {
        match (value, self.kind, value.as_big_int(), value.as_float()) {
            (Value::Str(text), None | Some('s'), ..) if self.sign.is_none() && self.align != Some('=') => {
                Ok(self.text(text))
            }
            (_, Some('c'), Some(_), _) => Ok(self.padded("", &character(value)?.to_string(), '>')),
            (_, None | Some('b' | 'd' | 'n' | 'o' | 'x' | 'X'), Some(number), _) if self.precision.is_none() => {
                Ok(self.integer(&number))
            }
            (Value::Float(number), None | Some('n'), ..) => Ok(self.float(*number)),
            (_, Some('e' | 'E' | 'f' | 'F' | 'g' | 'G' | '%'), _, Some(number)) => Ok(self.float(number)),
            _ => bail!("unsupported format for an object of type '{}'", value.type_name()),
        }
    }

    pub(super) fn text(&self, text: &str) -> String {
        let end = self.precision.and_then(|count| text.char_indices().nth(count)).map_or(text.len(), |(at, _)| at);
        self.padded("", &text[..end], '<')
    }

    fn padded(&self, prefix: &str, body: &str, usual: char) -> String {
        let gap = self.width.saturating_sub(prefix.len() + body.chars().count());
        let fill = |count: usize| self.fill.unwrap_or(' ').to_string().repeat(count);
        match self.align.unwrap_or(usual) {
            '<' => format!("{prefix}{body}{}", fill(gap)),
            '^' => format!("{}{prefix}{body}{}", fill(gap / 2), fill(gap - gap / 2)),
            '=' => format!("{prefix}{}{body}", fill(gap)),
            _ => format!("{}{prefix}{body}", fill(gap)),
        }
    }

    fn number(&self, negative: bool, base: &str, digits: &str, tail: &str, group: usize) -> String {
        let sign = if negative { Some('-') } else { self.sign.filter(|sign| *sign != '-') };
        let prefix: String = sign.into_iter().chain(base.chars()).collect();
        let mut body = digits.to_owned();
        if let Some(mark) = self.grouping.filter(|_| !digits.is_empty()) {
            let zero_filled = self.fill == Some('0') && self.align == Some('=');
            let least = if zero_filled { self.width.saturating_sub(prefix.len() + tail.len()) } else { 0 };
            let mut reversed = Vec::new();
            for (index, digit) in digits.chars().rev().chain(std::iter::repeat('0')).enumerate() {
                if index >= digits.len() && reversed.len() >= least {
                    break;
                }
                reversed.extend((index > 0 && index % group == 0).then_some(mark).into_iter().chain([digit]));
            }
            body = reversed.into_iter().rev().collect();
        }
        let text = self.padded(&prefix, &(body + tail), '>');
        if self.kind.is_some_and(|kind| kind.is_uppercase()) { text.to_uppercase() } else { text }
    }

    pub(super) fn integer(&self, number: &BigInt) -> String {
        let (radix, base) = match self.kind {
            Some('b') => (2, "0b"),
            Some('o') => (8, "0o"),
            Some('x' | 'X') => (16, "0x"),
            _ => (10, ""),
        };
        let digits = format!("{:0>1$}", number.magnitude().to_str_radix(radix), self.precision.unwrap_or(0));
        self.number(
            number.sign() == Sign::Minus,
            if self.alternate { base } else { "" },
            &digits,
            "",
            if radix == 10 { 3 } else { 4 },
        )
    }

    pub(super) fn float(&self, number: f64) -> String {
        let (size, precision) = (number.abs(), self.precision.unwrap_or(6));
        let mut text = match self.kind.map(|kind| kind.to_ascii_lowercase()) {
            _ if !size.is_finite() => repr::float(size),
            Some('f') => format!("{size:.precision$}"),
            Some('%') => format!("{:.precision$}%", size * 100.0),
            Some('e') => {
                let (digits, exponent) = scientific(size, precision);
                format!("{digits}e{exponent:+03}")
            }
            None if self.precision.is_none() => repr::float(size),
            _ => self.general(size, precision.max(1)),
        };
        let whole = text.bytes().take_while(u8::is_ascii_digit).count();
        if self.alternate && whole > 0 && !text.contains('.') {
            text.insert(whole, '.');
        }
        self.number(number.is_sign_negative() && !number.is_nan(), "", &text[..whole], &text[whole..], 3)
    }

    fn general(&self, size: f64, significant: usize) -> String {
        let trimmed = |text: &str| match text.contains('.') && !self.alternate {
            true => text.trim_end_matches('0').trim_end_matches('.').to_owned(),
            false => text.to_owned(),
        };
        let (digits, exponent) = scientific(size, significant - 1);
        if !(-4..significant as i32 - i32::from(self.kind.is_none())).contains(&exponent) {
            return format!("{}e{exponent:+03}", trimmed(&digits));
        }
        let text = trimmed(&format!("{size:.*}", (significant as i32 - 1 - exponent) as usize));
        if self.kind.is_none() && !text.contains('.') { text + ".0" } else { text }
    }
}

fn scientific(size: f64, precision: usize) -> (String, i32) {
    let text = format!("{size:.precision$e}");
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (digits.to_owned(), exponent.parse().unwrap_or(0))
}

pub(super) fn character(value: &Value) -> Result<char> {
    let only = value.as_str().and_then(|text| text.parse().ok());
    match only.or_else(|| char::from_u32(value.as_index()?.try_into().ok()?)) {
        Some(c) => Ok(c),
        None => bail!("%c requires int or char"),
    }
}

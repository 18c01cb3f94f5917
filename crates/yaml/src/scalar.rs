//! YAML 1.1's typing of plain scalars, in PyYAML's reading of it.

use std::sync::Arc;

use callsheet_value::Value;
use num_bigint::BigInt;
use num_traits::ToPrimitive;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Bool,
    Int,
    Float,
    Timestamp,
    /// `<<` and `=`, which are text to us but must be quoted for others.
    Reserved,
    Text,
}

pub fn kind(text: &str) -> Kind {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Kind::Null,
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Kind::Bool,
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Kind::Bool,
        "<<" | "=" => Kind::Reserved,
        _ if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => Kind::Text,
        _ if is_int(text) => Kind::Int,
        _ if is_float(text) => Kind::Float,
        _ if timestamp(text).is_some() => Kind::Timestamp,
        _ => Kind::Text,
    }
}

fn signed(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text))
}

fn digits(text: &str, radix: u32) -> bool {
    text.chars().all(|c| c == '_' || c.is_digit(radix))
}

/// Decimal digits, then any number of `:59`.
fn is_whole_part(text: &str) -> bool {
    let mut parts = text.split(':');
    parts.next().is_some_and(|first| first.starts_with(|c: char| c.is_ascii_digit()) && digits(first, 10))
        && parts.all(|part| matches!(part.as_bytes(), [b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9']))
}

fn is_int(text: &str) -> bool {
    let (_, body) = signed(text);
    match body.as_bytes() {
        [b'0', b'b', _, ..] => digits(&body[2..], 2),
        [b'0', b'x', _, ..] => digits(&body[2..], 16),
        [b'0', ..] => digits(body, 8),
        _ => is_whole_part(body),
    }
}

fn is_float(text: &str) -> bool {
    let (_, body) = signed(text);
    if matches!(body, ".inf" | ".Inf" | ".INF") || matches!(text, ".nan" | ".NaN" | ".NAN") {
        return true;
    }
    let Some((whole, rest)) = body.split_once('.') else { return false };
    let fraction = match rest.split_once(['e', 'E']) {
        None => rest,
        Some((fraction, exponent)) => match exponent.strip_prefix(['+', '-']) {
            Some(power) if !power.is_empty() && power.bytes().all(|b| b.is_ascii_digit()) && !whole.contains(':') => {
                fraction
            }
            _ => return false,
        },
    };
    let bare_fraction = text.starts_with('.') && fraction.starts_with(|c: char| c.is_ascii_digit());
    digits(fraction, 10) && (bare_fraction || is_whole_part(whole))
}

pub fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "yes" | "true" | "on" => Some(true),
        "no" | "false" | "off" => Some(false),
        _ => None,
    }
}

/// Python refuses longer numbers too: converting one takes quadratic time.
const MOST_DIGITS: usize = 4300;

pub fn int(text: &str) -> Option<Value> {
    let text = text.replace('_', "");
    let (negative, body) = signed(&text);
    if !body.starts_with('0')
        && let Ok(small) = text.parse::<i64>()
    {
        return Some(Value::Int(small));
    }
    let parse = |digits: &str, radix| BigInt::parse_bytes(digits.as_bytes(), radix);
    let magnitude = match body.as_bytes() {
        [b'0', b'b', ..] => parse(&body[2..], 2)?,
        [b'0', b'x', ..] => parse(&body[2..], 16)?,
        [b'0', ..] => parse(body, 8)?,
        _ if body.len() > MOST_DIGITS => return None,
        _ => body.split(':').try_fold(BigInt::ZERO, |sum, part| Some(sum * 60 + parse(part, 10)?))?,
    };
    let number = if negative { -magnitude } else { magnitude };
    Some(number.to_i64().map_or_else(|| Value::BigInt(Arc::new(number)), Value::Int))
}

pub fn float(text: &str) -> Option<f64> {
    let text = text.replace('_', "").to_ascii_lowercase();
    let (negative, body) = signed(&text);
    let magnitude = match body {
        ".inf" => f64::INFINITY,
        ".nan" => f64::NAN,
        _ => {
            let mut places = body.rsplit(':').zip(0..);
            places.try_fold(0.0, |sum, (part, power)| Some(sum + part.parse::<f64>().ok()? * 60f64.powi(power)))?
        }
    };
    Some(if negative { -magnitude } else { magnitude })
}

pub struct Timestamp {
    pub date: (i16, i8, i8),
    /// Hour, minute, second and microsecond.
    pub time: Option<(i8, i8, i8, i32)>,
    pub offset_seconds: Option<i32>,
}

impl Timestamp {
    /// `None` if there is no such day or time.
    pub fn value(self) -> Option<Value> {
        match self.time {
            None => Value::date(self.date.0, self.date.1, self.date.2),
            Some(time) => Value::datetime(self.date, time, self.offset_seconds),
        }
    }
}

struct Cursor<'a>(&'a str);

impl Cursor<'_> {
    fn skip(&mut self, any_of: &[char]) -> Option<()> {
        self.0 = self.0.strip_prefix(any_of)?;
        Some(())
    }

    fn skip_blanks(&mut self) {
        self.0 = self.0.trim_start_matches([' ', '\t']);
    }

    fn digits(&mut self) -> &str {
        let (digits, rest) = self.0.split_at(self.0.bytes().take_while(u8::is_ascii_digit).count());
        self.0 = rest;
        digits
    }

    fn number<T: std::str::FromStr>(&mut self, fewest: usize, most: usize) -> Option<T> {
        Some(self.digits()).filter(|digits| (fewest..=most).contains(&digits.len()))?.parse().ok()
    }

    fn after<T: std::str::FromStr>(&mut self, separator: char, fewest: usize) -> Option<T> {
        self.skip(&[separator])?;
        self.number(fewest, 2)
    }
}

pub fn timestamp(text: &str) -> Option<Timestamp> {
    let mut rest = Cursor(text);
    let date = (rest.number(4, 4)?, rest.after('-', 1)?, rest.after('-', 1)?);
    if rest.0.is_empty() {
        return (text.len() == 10).then_some(Timestamp { date, time: None, offset_seconds: None });
    }
    if rest.skip(&['T', 't']).is_none() {
        rest.skip(&[' ', '\t'])?;
        rest.skip_blanks();
    }
    let (hour, minute, second) = (rest.number(1, 2)?, rest.after(':', 2)?, rest.after(':', 2)?);
    let microsecond = match rest.skip(&['.']) {
        Some(()) => format!("{:0<6.6}", rest.digits()).parse().ok()?,
        None => 0,
    };
    let offset_seconds = if rest.0.is_empty() { None } else { Some(offset(rest)?) };
    Some(Timestamp { date, time: Some((hour, minute, second, microsecond)), offset_seconds })
}

fn offset(mut rest: Cursor) -> Option<i32> {
    rest.skip_blanks();
    if rest.0 == "Z" {
        return Some(0);
    }
    let sign = if rest.0.starts_with('-') { -1 } else { 1 };
    rest.skip(&['+', '-'])?;
    let hours: i32 = rest.number(1, 2)?;
    let minutes: i32 = if rest.0.is_empty() { 0 } else { rest.after(':', 2)? };
    rest.0.is_empty().then_some(sign * (hours * 3600 + minutes * 60))
}

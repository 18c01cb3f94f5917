//! Arithmetic, and sizes for people.

use callsheet_jinja::call::{Builtin, Text};
use callsheet_jinja::operators::{self, Operator};
use callsheet_jinja::{Context, Result, bail, builtins};
use callsheet_value::{Error, Moment, Str, Value};
use num_bigint::BigInt;
use num_traits::{FromPrimitive, Signed};

use crate::general::to_float;

pub(crate) const FILTERS: &[Builtin] = builtins![
    "abs" => abs(value),
    "round" => round(context, value, precision = 0, method = "common"),
    "log" => log(x, base),
    "pow" => pow(context, x, y),
    "root" => root(context, x, base = 2.0),
    "filesizeformat" => file_size(value, binary = false),
    "human_readable" => human_readable(size, isbits = false, unit),
    "human_to_bytes" => human_to_bytes(size, default_unit, isbits = false),
];

/// By power of 1024.
const UNITS: [&str; 9] = ["", "kilo", "mega", "giga", "tera", "peta", "exa", "zetta", "yotta"];
const LETTERS: &str = "BKMGTPEZY";

fn abs(value: Value) -> Result<Value> {
    let negative =
        value.as_float().is_some_and(f64::is_sign_negative) || matches!(value.as_moment(), Some(Moment::Delta(..0)));
    operators::sign(&value, negative)
}

/// To the nearest multiple of a power of ten, and of two as near, the even one.
fn round_whole(number: &BigInt, zeros: u32) -> BigInt {
    let unit = BigInt::from(10).pow(zeros);
    let (count, rest) = (number.abs() / &unit, number.abs() % &unit * 2);
    let up = rest > unit || rest == unit && count.bit(0);
    (count + u8::from(up)) * unit * number.signum()
}

fn round(context: &dyn Context, value: Value, precision: i64, method: Str) -> Result<Value> {
    let (precision, Some(number)) = (precision.clamp(-400, 400), value.as_float()) else {
        bail!("type {} doesn't define __round__ method", value.type_name());
    };
    let scale = 10f64.powi(precision as i32);
    match (&*method, value.as_big_int()) {
        ("common", Some(whole)) => Ok(round_whole(&whole, (-precision).max(0) as u32).into()),
        ("common", None) if precision >= 0 => {
            Ok(format!("{number:.*}", precision as usize).parse().unwrap_or(number).into())
        }
        ("common", None) => {
            let unit = 10f64.powi(-precision.max(-308) as i32);
            Ok(((number / unit).round_ties_even() * unit).into())
        }
        ("ceil" | "floor", _) => {
            let whole = if *method == *"ceil" { (number * scale).ceil() } else { (number * scale).floor() };
            Operator::Divide.apply(&(whole + 0.0).into(), &scale.into(), context.limits())
        }
        _ => bail!("method must be common, ceil or floor"),
    }
}

fn operand(value: &Value, complaint: &str) -> Result<f64> {
    value.as_float().ok_or_else(|| Error::new(format!("{complaint}, not {}", value.repr())))
}

fn log(number: Value, base: Option<f64>) -> Result<f64> {
    let number = operand(&number, "log() can only be used on numbers")?;
    match base {
        _ if number <= 0.0 || base.is_some_and(|base| base <= 0.0 || base == 1.0) => bail!("math domain error"),
        Some(10.0) => Ok(number.log10()),
        Some(base) => Ok(number.ln() / base.ln()),
        None => Ok(number.ln()),
    }
}

fn pow(context: &dyn Context, base: Value, exponent: f64) -> Result<Value> {
    let base = operand(&base, "pow() can only be used on numbers")?;
    Operator::Power.apply(&base.into(), &exponent.into(), context.limits())
}

fn root(context: &dyn Context, number: Value, degree: Value) -> Result<Value> {
    let number = operand(&number, "root() can only be used on numbers")?;
    match to_float(&degree) {
        Some(2.0) if number >= 0.0 => Ok(number.sqrt().into()),
        Some(degree) if degree != 0.0 => pow(context, number.into(), 1.0 / degree),
        _ => bail!("root() can only be used on numbers"),
    }
}

fn file_size(value: Value, binary: bool) -> Result<String> {
    let Some(size) = to_float(&value) else { bail!("could not convert {} to float", value.repr()) };
    let base: f64 = if binary { 1024.0 } else { 1000.0 };
    let power = (0..8).find(|power| size < base.powi(power + 1)).unwrap_or(8);
    Ok(match (&LETTERS[power as usize..][..1], binary) {
        _ if size == 1.0 => "1 Byte".into(),
        ("B", _) => format!("{} Bytes", size as i64),
        ("K", false) => format!("{:.1} kB", size / base),
        (letter, _) => format!("{:.1} {letter}{}B", base * size / base.powi(power + 1), if binary { "i" } else { "" }),
    })
}

fn human_readable(size: Value, bits: bool, unit: Option<Str>) -> Result<String> {
    let size = operand(&size, "human_readable() failed on bad input: it takes a number")?;
    let power = match unit {
        Some(unit) => unit.get(..1).filter(|_| unit.len() == 1).and_then(|letter| LETTERS.find(&letter.to_uppercase())),
        None => (0..UNITS.len()).rev().find(|power| size >= 1024f64.powi(*power as i32)),
    };
    let (power, word) = (power.unwrap_or(0), if bits { "bits" } else { "Bytes" });
    let suffix = if power == 0 { word.into() } else { format!("{}{}", &LETTERS[power..][..1], &word[..1]) };
    Ok(format!("{:.2} {suffix}", size / 1024f64.powi(power as i32)))
}

fn human_to_bytes(size: Text, default_unit: Option<Str>, bits: bool) -> Result<BigInt> {
    let refused = || Error::new(format!("human_to_bytes() can't interpret following string: {}", *size));
    let (number, unit) = size.split_at(size.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(size.len()));
    let unit = Some(unit.trim()).filter(|unit| !unit.is_empty()).or(default_unit.as_deref()).unwrap_or("B");
    let letter = unit.get(..1).ok_or_else(refused)?.to_uppercase();
    let power = LETTERS.find(&letter).ok_or_else(refused)?;
    let (short, long) = if bits { ("b", "bit") } else { ("B", "byte") };
    let is_known = unit.len() == 1
        || unit == format!("{letter}{short}")
        || unit.to_lowercase() == format!("{}{long}", UNITS[power]);
    let number = number.parse::<f64>().ok().filter(|_| is_known && !number.ends_with('.')).ok_or_else(refused)?;
    BigInt::from_f64((number * 1024f64.powi(power as i32)).round_ties_even()).ok_or_else(refused)
}

//! `text % values`

use callsheet_value::{Error, Value};
use num_bigint::BigInt;
use num_traits::FromPrimitive;

use super::spec::{Spec, character, take, take_number};
use crate::{Result, bail};

pub fn percent(format: &str, values: &Value) -> Result<String> {
    let mut remaining =
        if let Value::Tuple(items) = values { items.iter() } else { std::slice::from_ref(values).iter() };
    let (mut result, mut rest) = (String::new(), format);
    while let Some((before, after)) = rest.split_once('%') {
        result.push_str(before);
        rest = after;
        if take(&mut rest, "%").is_some() {
            result.push('%');
            continue;
        }
        let mut next = || remaining.next().ok_or_else(|| Error::new("not enough arguments for format string"));
        let keyed = match rest.strip_prefix('(').and_then(|rest| rest.split_once(')')) {
            Some((key, after)) => {
                rest = after;
                let Value::Dict(dict) = values else { bail!("format requires a mapping") };
                Some(dict.get(key).ok_or_else(|| Error::new(format!("KeyError: '{key}'")))?)
            }
            None => None,
        };
        let spec = specification(&mut rest, || next()?.as_index().ok_or_else(|| Error::new("* wants int")))?;
        result += &formatted(spec, keyed.map_or_else(next, Ok)?)?;
    }
    // Python lets whatever could be a mapping go unused.
    if remaining.len() > 0 && !matches!(values, Value::Dict(_) | Value::List(_)) {
        bail!("not all arguments converted during string formatting");
    }
    Ok(result + rest)
}

fn specification(rest: &mut &str, mut star: impl FnMut() -> Result<i64>) -> Result<Spec> {
    let flags: String = std::iter::from_fn(|| take(rest, "-+ #0")).collect();
    let mut number = |rest: &mut &str| match take(rest, "*") {
        Some(_) => star(),
        None => Ok(take_number(rest).unwrap_or(0).try_into().unwrap_or(i64::MAX)),
    };
    let width = number(rest)?;
    let precision = take(rest, ".").map(|_| number(rest)).transpose()?.map(|count| count.max(0) as usize);
    take(rest, "hlL");
    let Some(kind) = take(rest, "sradiuoxXeEfFgGc") else {
        bail!("unsupported format character {}", rest.chars().next().map_or("at the end".into(), |c| format!("'{c}'")));
    };
    let (fill, align) = match flags.contains('0') && !"srac".contains(kind) {
        _ if flags.contains('-') || width < 0 => (' ', '<'),
        true => ('0', '='),
        false => (' ', '>'),
    };
    Spec {
        fill: Some(fill),
        align: Some(align),
        sign: ['+', ' '].into_iter().find(|sign| flags.contains(*sign)),
        alternate: flags.contains('#'),
        width: width.unsigned_abs() as usize,
        grouping: None,
        precision,
        kind: Some(kind),
    }
    .checked()
}

fn formatted(spec: Spec, value: &Value) -> Result<String> {
    let kind = spec.kind.unwrap_or('s');
    let text = match kind {
        'c' => Some(spec.text(&character(value)?.to_string())),
        'd' | 'i' | 'u' => {
            value.as_big_int().or_else(|| BigInt::from_f64(value.as_float()?.trunc())).map(|it| spec.integer(&it))
        }
        'o' | 'x' | 'X' => value.as_big_int().map(|number| spec.integer(&number)),
        's' | 'r' | 'a' => super::converted(value, kind).map(|text| spec.text(&text)),
        _ => value.as_float().map(|number| spec.float(number)),
    };
    text.ok_or_else(|| Error::new(format!("%{kind} format: a real number is required, not {}", value.type_name())))
}

//! The methods and arithmetic of dates.

use callsheet_value::{Error, Moment, Str, Value};
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, ZonedDateTime};

use crate::call::{Builtin, Convert, Named};
use crate::operators::Operator;
use crate::{Context, Result, bail, builtins};

pub(super) const DATETIME: &[Builtin] = builtins![
    "strftime" => format(moment, format),
    "isoformat" => isoformat(moment, sep = "T", timespec = "auto"),
    "ctime" => ctime(moment),
    "timestamp" => timestamp(moment),
    "weekday" => weekday(moment),
    "isoweekday" => iso_weekday(moment),
    "isocalendar" => iso_calendar(moment),
    "toordinal" => ordinal(moment),
    "date" => date(moment),
    "replace" => replace(moment, fields),
    "utcoffset" => utc_offset(moment),
    "astimezone" => in_local_zone(moment),
    "fromtimestamp" => from_timestamp(moment, timestamp),
];

pub(super) const DELTA: &[Builtin] = builtins!["total_seconds" => timestamp(delta),];

impl Convert for Moment {
    fn convert(value: &Value, _: &dyn Context) -> Result<Self> {
        value.as_moment().ok_or_else(|| Error::new(format!("expected a date, not '{}'", value.type_name())))
    }
}

pub fn failure(error: jiff::Error) -> Error {
    Error::new(error.to_string())
}

fn civil(moment: Moment) -> (DateTime, Option<i32>) {
    match moment {
        Moment::Date(date) => (date.into(), None),
        Moment::DateTime(time, offset) => (time, offset),
        Moment::Delta(_) => (DateTime::default(), None),
    }
}

/// A time without an offset is a local one.
fn zoned(moment: Moment) -> Result<ZonedDateTime> {
    let (time, offset) = civil(moment);
    let zone = offset.map_or(Ok(TimeZone::system()), |offset| Offset::from_seconds(offset).map(TimeZone::fixed));
    zone.and_then(|zone| time.to_zoned_datetime(zone)).map_err(failure)
}

/// C's `strftime` in the C locale. `%z` and `%Z` give nothing unless the time is `aware`.
pub fn strftime(time: &ZonedDateTime, aware: bool, format: &str) -> String {
    let (mut result, mut rest) = (String::new(), format);
    while let Some(at) = rest.find('%') {
        result.push_str(&rest[..at]);
        let flags = rest[at + 1..].bytes().take_while(|byte| b"-_0^#:".contains(byte) || byte.is_ascii_digit()).count();
        let directive;
        (directive, rest) = rest[at..].split_at(rest[at..].ceil_char_boundary(flags + 2));
        let known = match directive {
            "%z" | "%Z" if !aware => "",
            "%c" => "%a %b %e %H:%M:%S %Y",
            "%x" => "%m/%d/%y",
            "%X" => "%H:%M:%S",
            "%r" => "%I:%M:%S %p",
            "%f" => "%6f",
            "%N" | "%Q" => "%",
            other => other,
        };
        result += &jiff::fmt::strtime::format(known, time).unwrap_or_else(|_| directive.into());
    }
    result + rest
}

pub fn format(moment: Moment, format: Str) -> Result<String> {
    Ok(strftime(&zoned(moment)?, civil(moment).1.is_some(), &format))
}

fn ctime(moment: Moment) -> Result<String> {
    format(moment, "%c".into())
}

fn isoformat(moment: Moment, separator: Str, precision: Str) -> Result<String> {
    let separator = separator.chars().next().unwrap_or('T');
    let (Moment::DateTime(time, offset), false) = (moment, *precision == *"auto") else {
        return Ok(moment.isoformat(separator));
    };
    let clock = match &*precision {
        "hours" => "%H",
        "minutes" => "%H:%M",
        "seconds" => "%T",
        "milliseconds" => "%T.%3f",
        "microseconds" => "%T.%6f",
        _ => bail!("Unknown timespec value"),
    };
    let clock = format(moment, format!("{clock}{}", if offset.is_some() { "%:z" } else { "" }).into())?;
    Ok(format!("{}{separator}{clock}", Moment::Date(time.date()).isoformat(separator)))
}

fn timestamp(moment: Moment) -> Result<f64> {
    let microseconds =
        if let Moment::Delta(length) = moment { length } else { zoned(moment)?.timestamp().as_microsecond() };
    Ok(microseconds as f64 / 1e6)
}

fn weekday(moment: Moment) -> i64 {
    civil(moment).0.weekday().to_monday_zero_offset().into()
}

fn iso_weekday(moment: Moment) -> i64 {
    weekday(moment) + 1
}

fn iso_calendar(moment: Moment) -> Value {
    let week = civil(moment).0.date().iso_week_date();
    Value::tuple([week.year().into(), week.week().into(), iso_weekday(moment)])
}

fn ordinal(moment: Moment) -> i64 {
    const EPOCH: i64 = 719_163;
    date(moment).microseconds() / 86_400_000_000 + EPOCH
}

fn date(moment: Moment) -> Moment {
    Moment::Date(civil(moment).0.date())
}

fn utc_offset(moment: Moment) -> Option<Moment> {
    civil(moment).1.map(|offset| Moment::Delta(i64::from(offset) * 1_000_000))
}

fn in_local_zone(moment: Moment) -> Result<Moment> {
    let local = zoned(moment)?.with_time_zone(TimeZone::system());
    Ok(Moment::DateTime(local.datetime(), Some(local.offset().seconds())))
}

fn from_timestamp(_: Moment, seconds: f64) -> Result<Moment> {
    let instant = jiff::Timestamp::from_microsecond((seconds * 1e6).round() as i64).map_err(failure)?;
    Ok(Moment::DateTime(instant.to_zoned_datetime(TimeZone::system()).datetime(), None))
}

fn replace(moment: Moment, fields: Named) -> Result<Moment> {
    let (time, mut offset) = civil(moment);
    let mut changed = time.with();
    for (name, value) in &fields.0 {
        let number = value.as_int().unwrap_or(i64::MIN);
        let small = i8::try_from(number).unwrap_or(i8::MIN);
        match &**name {
            "year" => changed = changed.year(number.try_into().unwrap_or(i16::MIN)),
            "month" => changed = changed.month(small),
            "day" => changed = changed.day(small),
            "hour" => changed = changed.hour(small),
            "minute" => changed = changed.minute(small),
            "second" => changed = changed.second(small),
            "microsecond" => changed = changed.subsec_nanosecond(number.saturating_mul(1000).try_into().unwrap_or(-1)),
            "tzinfo" if value.is_none() => offset = None,
            _ => bail!("'{name}' is an invalid keyword argument for replace()"),
        }
    }
    let time = changed.build().map_err(failure)?;
    Ok(if let Moment::Date(_) = moment { Moment::Date(time.date()) } else { Moment::DateTime(time, offset) })
}

fn shifted(moment: Moment, microseconds: i64) -> Option<Moment> {
    let moved = |time: DateTime| time.checked_add(SignedDuration::from_micros(microseconds)).ok();
    Some(match moment {
        Moment::Date(date) => Moment::Date(moved(date.into())?.date()),
        Moment::DateTime(time, offset) => Moment::DateTime(moved(time)?, offset),
        Moment::Delta(length) => Moment::Delta(length.checked_add(microseconds)?),
    })
}

/// `None` where Python has no such operation.
pub(crate) fn arithmetic(operator: Operator, left: &Value, right: &Value) -> Option<Value> {
    use Moment::Delta;
    let scaled = |length: i64, factor: f64| {
        Some(length as f64 * factor).filter(|it| it.abs() < 9e18).map(|it| Delta(it.round_ties_even() as i64))
    };
    Some(Value::from(match (operator, left.as_moment(), right.as_moment()) {
        (Operator::Add, Some(moment), Some(Delta(length))) | (Operator::Add, Some(Delta(length)), Some(moment)) => {
            shifted(moment, length)?
        }
        (Operator::Subtract, Some(moment), Some(Delta(length))) => shifted(moment, length.checked_neg()?)?,
        (Operator::Subtract, Some(a), Some(b)) => a.compare(b).map(|_| Delta(a.microseconds() - b.microseconds()))?,
        (Operator::Multiply, Some(Delta(length)), None) => scaled(length, right.as_float()?)?,
        (Operator::Multiply, None, Some(Delta(length))) => scaled(length, left.as_float()?)?,
        (Operator::Divide, Some(Delta(length)), None) => scaled(length, 1.0 / right.as_float()?)?,
        (Operator::Divide, Some(Delta(a)), Some(Delta(b))) if b != 0 => return Some(Value::Float(a as f64 / b as f64)),
        (Operator::FloorDivide, Some(Delta(a)), Some(Delta(b))) if b > 0 => return Some(Value::Int(a.div_euclid(b))),
        _ => return None,
    }))
}

//! Dates and the clock.

use callsheet_jinja::call::Builtin;
use callsheet_jinja::methods::moments::{self, failure};
use callsheet_jinja::{Context, Result, bail, builtins};
use callsheet_value::{Error, Moment, Str, Value};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

pub(crate) const FILTERS: &[Builtin] = builtins![
    "strftime" => strftime(context, string_format, second, utc = false),
    "to_datetime" => to_datetime(string, format = "%Y-%m-%d %H:%M:%S"),
];

fn zone(utc: bool) -> TimeZone {
    if utc { TimeZone::UTC } else { TimeZone::system() }
}

fn present(context: &dyn Context) -> Result<Timestamp> {
    context.reads_outside()?;
    Timestamp::from_microsecond(context.repeatable_time(Timestamp::now().as_microsecond())).map_err(failure)
}

/// The global function `now`.
pub fn now(context: &dyn Context, utc: bool, format: Option<Str>) -> Result<Value> {
    let moment = Moment::DateTime(zone(utc).to_datetime(present(context)?), None);
    format
        .filter(|format| !format.is_empty())
        .map_or(Ok(moment.into()), |format| moments::format(moment, format).map(Value::from))
}

fn strftime(context: &dyn Context, format: Str, seconds: Option<Value>, utc: bool) -> Result<String> {
    let instant = match seconds.as_ref().map(crate::general::to_float) {
        None => present(context)?,
        Some(Some(seconds)) => Timestamp::from_microsecond((seconds * 1e6).round() as i64).map_err(failure)?,
        Some(None) => bail!("Invalid value for epoch value ({})", seconds.unwrap_or_default()),
    };
    let rules = crate::rules::Rules::of(context);
    let (zone_name, fraction) =
        (if utc { rules.utc_name } else { "%Z" }, if rules.strftime_has_fractions { "%f" } else { "%%f" });
    let parts: Vec<_> = format.split("%%").map(|part| part.replace("%Z", zone_name).replace("%f", fraction)).collect();
    let format = parts.join("%%");
    Ok(moments::strftime(&instant.to_zoned_datetime(zone(utc)), true, &format))
}

fn to_datetime(text: Str, format: Str) -> Result<Moment> {
    let parse = |text: &str, format: &str| jiff::fmt::strtime::parse(format, text);
    let pattern = format.replace("%c", "%a %b %d %H:%M:%S %Y").replace("%x", "%m/%d/%y").replace("%X", "%H:%M:%S");
    // Python takes an offset with or without its colon, or as `Z`; and of zones' names, only these.
    let parsed = parse(&text, &pattern)
        .or_else(|_| parse(&text, &pattern.replace("%z", "%:z")))
        .or_else(|_| parse(&text.replace('Z', "+0000"), &pattern))
        .or_else(|_| parse(&text.replace("GMT", "UTC"), &pattern.replace("%Z", "UTC")))
        .map_err(|_| Error::new(format!("time data '{text}' does not match format '{format}'")))?;
    let (year, month, day) = (parsed.year().unwrap_or(1900), parsed.month().unwrap_or(1), parsed.day().unwrap_or(1));
    let date = parsed.to_date().or_else(|_| jiff::civil::Date::new(year, month, day)).map_err(failure)?;
    let time = DateTime::from_parts(date, parsed.to_time().unwrap_or_default());
    Ok(Moment::DateTime(time, parsed.offset().map(|offset| offset.seconds())))
}

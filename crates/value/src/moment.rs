//! Python's `date`, `datetime` and `timedelta`.

use std::cmp::Ordering;
use std::fmt::Write;

use jiff::civil::{Date, DateTime};

use crate::{Object, Value};

const DAY: i64 = 86_400_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    Date(Date),
    /// With its offset from UTC in seconds, if it has one.
    DateTime(DateTime, Option<i32>),
    /// In microseconds.
    Delta(i64),
}

impl Value {
    /// `None` if there is no such day.
    pub fn date(year: i16, month: i8, day: i8) -> Option<Self> {
        Some(Moment::Date(Date::new(year, month, day).ok().filter(|_| year > 0)?).into())
    }

    /// `offset` is in seconds east of UTC. `None` if there is no such time.
    pub fn datetime(
        (year, month, day): (i16, i8, i8),
        (hour, minute, second, microsecond): (i8, i8, i8, i32),
        offset: Option<i32>,
    ) -> Option<Self> {
        let time = DateTime::new(year, month, day, hour, minute, second, microsecond.checked_mul(1000)?).ok()?;
        (year > 0).then(|| Moment::DateTime(time, offset).into())
    }
}

impl Moment {
    /// Microseconds since 1970, reading a time without an offset as UTC.
    pub fn microseconds(self) -> i64 {
        let since = |time: DateTime| time.duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0)).as_micros() as i64;
        match self {
            Self::Date(date) => since(date.into()),
            Self::DateTime(time, offset) => since(time) - i64::from(offset.unwrap_or(0)) * 1_000_000,
            Self::Delta(length) => length,
        }
    }

    /// `None` where Python refuses to compare them.
    pub fn compare(self, other: Self) -> Option<Ordering> {
        let alike = match (self, other) {
            (Self::DateTime(_, a), Self::DateTime(_, b)) => a.is_some() == b.is_some(),
            _ => self.type_name() == other.type_name(),
        };
        alike.then(|| self.microseconds().cmp(&other.microseconds()))
    }

    /// Python's `isoformat(separator)`.
    pub fn isoformat(self, separator: char) -> String {
        match self {
            Self::Date(date) => format!("{:04}-{:02}-{:02}", date.year(), date.month(), date.day()),
            Self::DateTime(time, offset) => {
                let mut text = Self::Date(time.date()).isoformat(separator);
                _ = write!(text, "{separator}{:02}:{:02}:{:02}", time.hour(), time.minute(), time.second());
                if time.subsec_nanosecond() >= 1000 {
                    _ = write!(text, ".{:06}", time.subsec_nanosecond() / 1000);
                }
                if let Some(offset) = offset {
                    let (sign, size) = (if offset < 0 { '-' } else { '+' }, offset.abs());
                    _ = write!(text, "{sign}{:02}:{:02}", size / 3600, size / 60 % 60);
                }
                text
            }
            Self::Delta(length) => {
                let (days, seconds, micros) = split(length);
                let plural = if days.abs() == 1 { "" } else { "s" };
                let mut text = if days == 0 { String::new() } else { format!("{days} day{plural}, ") };
                _ = write!(text, "{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
                if micros != 0 {
                    _ = write!(text, ".{micros:06}");
                }
                text
            }
        }
    }
}

/// Days, seconds and microseconds, of which only the days may be negative.
fn split(length: i64) -> (i64, i64, i64) {
    let rest = length.rem_euclid(DAY);
    (length.div_euclid(DAY), rest / 1_000_000, rest % 1_000_000)
}

impl Object for Moment {
    fn type_name(&self) -> &'static str {
        match self {
            Self::Date(_) => "date",
            Self::DateTime(..) => "datetime",
            Self::Delta(_) => "timedelta",
        }
    }

    fn attribute(&self, name: &str) -> Option<Value> {
        Some(Value::Int(match (*self, name) {
            (Self::Date(date), "year") => date.year().into(),
            (Self::Date(date), "month") => date.month().into(),
            (Self::Date(date), "day") => date.day().into(),
            (Self::DateTime(time, _), "hour") => time.hour().into(),
            (Self::DateTime(time, _), "minute") => time.minute().into(),
            (Self::DateTime(time, _), "second") => time.second().into(),
            (Self::DateTime(time, _), "microsecond") => (time.subsec_nanosecond() / 1000).into(),
            (Self::DateTime(_, None), "tzinfo") => return Some(Value::None),
            (Self::DateTime(time, _), _) => return Self::Date(time.date()).attribute(name),
            (Self::Delta(length), "days") => split(length).0,
            (Self::Delta(length), "seconds") => split(length).1,
            (Self::Delta(length), "microseconds") => split(length).2,
            _ => return None,
        }))
    }

    fn repr(&self) -> String {
        let field = |name: &str| self.attribute(name).and_then(|value| value.as_int());
        let mut parts: Vec<String> = match self {
            Self::Delta(0) => vec!["0".into()],
            Self::Delta(_) => ["days", "seconds", "microseconds"]
                .into_iter()
                .filter_map(|name| field(name).filter(|size| *size != 0).map(|size| format!("{name}={size}")))
                .collect(),
            _ => {
                let names = ["year", "month", "day", "hour", "minute", "second", "microsecond"];
                names.into_iter().filter_map(field).map(|number| number.to_string()).collect()
            }
        };
        while parts.len() > 5 && parts.last().is_some_and(|part| part == "0") {
            parts.pop();
        }
        match *self {
            Self::DateTime(_, Some(0)) => parts.push("tzinfo=datetime.timezone.utc".into()),
            Self::DateTime(_, Some(offset)) => {
                parts.push(format!("tzinfo=datetime.timezone({})", Self::Delta(i64::from(offset) * 1_000_000).repr()));
            }
            _ => {}
        }
        format!("datetime.{}({})", self.type_name(), parts.join(", "))
    }

    fn to_text(&self) -> String {
        self.isoformat(' ')
    }

    fn fingerprint(&self) -> Option<u128> {
        Some(xxhash_rust::xxh3::xxh3_128(self.repr().as_bytes()))
    }
}

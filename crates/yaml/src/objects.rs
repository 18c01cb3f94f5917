//! Dates and sets, to and from YAML.

use callsheet_value::Value;

use crate::scalar::Timestamp;

pub fn moment(stamp: Timestamp) -> Option<Value> {
    let _ = (stamp.time, stamp.offset_seconds);
    Some(jiff::civil::Date::new(stamp.date.0, stamp.date.1, stamp.date.2).ok()?.to_string().into())
}

pub fn set(members: impl Iterator<Item = Value>) -> Value {
    Value::list(members)
}

//! The Rust types that an option can have.

use super::{Args, Schema, Values, coerce};
use crate::prelude::{Host, HostPath};
use crate::text::python_str;
use crate::{Json, Kind, Map, Result};

pub(crate) trait Arg: Sized {
    const KIND: Kind;
    const OPTIONAL: bool = false;
    const DEFAULT: Option<&'static str> = None;
    const CHOICES: &'static [&'static str] = &[];

    /// Takes a coerced value, or null for an option that was left out.
    fn from_json(value: Json, host: &Host) -> Option<Self>;
}

macro_rules! plain {
    ($($type:ty: $kind:ident, |$value:ident| $read:expr;)*) => {$(
        impl Arg for $type {
            const KIND: Kind = Kind::$kind;

            fn from_json($value: Json, _: &Host) -> Option<Self> {
                $read
            }
        }
    )*};
}

plain! {
    String: Text, |value| Some(if value.is_null() { String::new() } else { python_str(&value) });
    i64: Int, |value| coerce::integer(&value);
    u32: Int, |value| coerce::integer(&value)?.try_into().ok();
    usize: Int, |value| coerce::integer(&value)?.try_into().ok();
    f64: Float, |value| value.as_f64();
    Json: Raw, |value| Some(value);
    Map: Dict, |value| value.as_object().cloned();
}

impl Arg for bool {
    const KIND: Kind = Kind::Bool;
    const DEFAULT: Option<&'static str> = Some("false");

    fn from_json(value: Json, _: &Host) -> Option<Self> {
        value.as_bool()
    }
}

impl Arg for HostPath {
    const KIND: Kind = Kind::Path;

    fn from_json(value: Json, host: &Host) -> Option<Self> {
        Some(host.path(&host.expand(&python_str(&value))))
    }
}

impl<T: Arg> Arg for Option<T> {
    const KIND: Kind = T::KIND;
    const OPTIONAL: bool = true;
    const CHOICES: &'static [&'static str] = T::CHOICES;

    fn from_json(value: Json, host: &Host) -> Option<Self> {
        if value.is_null() { Some(None) } else { T::from_json(value, host).map(Some) }
    }
}

impl<T: Arg> Arg for Vec<T> {
    const KIND: Kind = Kind::List;
    const OPTIONAL: bool = true;
    const CHOICES: &'static [&'static str] = T::CHOICES;

    fn from_json(value: Json, host: &Host) -> Option<Self> {
        let Json::Array(items) = value else { return Some(Vec::new()) };
        items.into_iter().map(|item| T::from_json(item, host)).collect()
    }
}

/// An option that sends the task to Python when it is used.
#[derive(Default)]
pub(crate) struct NotNative;

impl Arg for NotNative {
    const KIND: Kind = Kind::NotNative;
    const OPTIONAL: bool = true;

    fn from_json(_: Json, _: &Host) -> Option<Self> {
        Some(Self)
    }
}

/// As a last, flattened field: the options that no earlier field took.
pub(crate) struct Forwarded(pub Map);

impl Args for Forwarded {
    const SUMMARY: &'static str = "";

    fn declare(schema: &mut Schema) {
        schema.forwards = true;
    }

    fn read(values: &mut Values) -> Result<Self> {
        Ok(Self(std::mem::take(&mut values.members)))
    }
}

/// Declares an enum for an option with fixed choices.
macro_rules! choices {
    ($visibility:vis $name:ident { $($variant:ident = $word:literal $(| $synonym:literal)*),+ $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $visibility enum $name { $($variant),+ }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                formatter.write_str(match self { $(Self::$variant => $word),+ })
            }
        }

        impl $crate::args::Arg for $name {
            const KIND: $crate::Kind = $crate::Kind::Text;
            const CHOICES: &'static [&'static str] = &[$($word $(, $synonym)*),+];

            fn from_json(value: $crate::Json, _: &$crate::host::Host) -> Option<Self> {
                match value.as_str()? {
                    $($word $(| $synonym)* => Some(Self::$variant),)+
                    _ => None,
                }
            }
        }
    };
}
pub(crate) use choices;

choices!(pub(crate) Presence { Absent = "absent", Present = "present" });

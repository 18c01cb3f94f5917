//! Binds a template's arguments to a typed Rust function: by position or name, converted, with
//! undefined input refused unless the parameter's type allows it.

use std::ops::Deref;

use callsheet_value::{Dict, Error, List, Str, Value};

use crate::access::{iterate, settle, shallow};
use crate::{Context, Result, bail};

#[derive(Debug)]
pub struct Builtin {
    /// Its name, then its aliases.
    pub names: &'static [&'static str],
    /// As a call is written, with the defaults.
    pub parameters: &'static [&'static str],
    pub run: fn(&mut Call) -> Result<Value>,
}

/// A table of builtins. Each line is `"name" | "alias" => function(parameter, other = default)`,
/// and the function's own signature says how each parameter is converted.
#[macro_export]
macro_rules! builtins {
    ($($($name:literal)|+ => $function:ident $(::$more:ident)* ($($parameter:ident $(= $default:expr)?),*),)*) => {
        &[$($crate::call::Builtin {
            names: &[$($name),+],
            parameters: &[$(concat!(stringify!($parameter) $(, "=", stringify!($default))?)),*],
            run: |call| {
                let function = $function $(::$more)*;
                $(let $parameter = $crate::call::Argument::take(
                    call,
                    stringify!($parameter),
                    || None $(.or(Some($crate::Value::from($default))))?,
                )?;)*
                call.finish()?;
                $crate::call::Outcome::outcome(function($($parameter),*))
            },
        }),*]
    };
}

pub struct Call<'a> {
    context: &'a dyn Context,
    function: &'static str,
    positional: &'a [Value],
    named: &'a [(Str, Value)],
    /// One bit for each named argument that a parameter took.
    taken: u64,
}

impl<'a> Call<'a> {
    #[inline]
    pub fn new(
        context: &'a dyn Context,
        function: &'static str,
        positional: &'a [Value],
        named: &'a [(Str, Value)],
    ) -> Self {
        Self { context, function, positional, named, taken: 0 }
    }

    #[inline]
    fn next(&mut self, name: &str) -> Option<&'a Value> {
        if let Some((first, rest)) = self.positional.split_first() {
            self.positional = rest;
            return Some(first);
        }
        let index = self.named.iter().take(64).position(|(key, _)| **key == *name)?;
        self.taken |= 1 << index;
        Some(&self.named[index].1)
    }

    fn left_over(&self) -> impl Iterator<Item = &'a (Str, Value)> + use<'a> {
        let taken = self.taken;
        self.named.iter().enumerate().filter(move |(index, _)| *index >= 64 || taken >> index & 1 == 0).map(|it| it.1)
    }

    #[inline]
    pub fn finish(&self) -> Result<()> {
        if !self.positional.is_empty() {
            bail!("{}() was given too many positional arguments", self.function);
        }
        match self.left_over().next() {
            Some((name, _)) => bail!("{}() got an unexpected keyword argument '{name}'", self.function),
            None => Ok(()),
        }
    }
}

pub trait Argument<'a>: Sized {
    fn take(call: &mut Call<'a>, name: &str, default: fn() -> Option<Value>) -> Result<Self>;
}

pub trait Convert: Sized {
    fn convert(value: &Value, context: &dyn Context) -> Result<Self>;

    fn absent() -> Option<Self> {
        None
    }
}

impl<T: Convert> Argument<'_> for T {
    #[inline]
    fn take(call: &mut Call, name: &str, default: fn() -> Option<Value>) -> Result<Self> {
        if let Some(given) = call.next(name) {
            return T::convert(given, call.context).map_err(|error| match error.is_undefined() {
                true => error,
                false => error.explain(|it| it.note(format!("in the argument `{name}` of `{}`", call.function))),
            });
        }
        match default() {
            Some(default) => T::convert(&default, call.context),
            None => T::absent()
                .ok_or_else(|| Error::new(format!("{}() missing required argument: '{name}'", call.function))),
        }
    }
}

impl<'a> Argument<'a> for &'a dyn Context {
    fn take(call: &mut Call<'a>, _: &str, _: fn() -> Option<Value>) -> Result<Self> {
        Ok(call.context)
    }
}

/// The remaining positional arguments, as they are.
pub struct Rest<'a>(pub &'a [Value]);

impl Rest<'_> {
    pub fn converted<T: Convert>(&self, context: &dyn Context) -> Result<Vec<T>> {
        self.0.iter().map(|value| T::convert(value, context)).collect()
    }
}

impl<'a> Argument<'a> for Rest<'a> {
    fn take(call: &mut Call<'a>, _: &str, _: fn() -> Option<Value>) -> Result<Self> {
        Ok(Self(std::mem::take(&mut call.positional)))
    }
}

/// The remaining named arguments, as they are.
pub struct Named(pub Vec<(Str, Value)>);

impl Named {
    pub fn settled(&self) -> Result<Dict> {
        self.0.iter().map(|(name, value)| Ok((name, settle(value)?))).collect()
    }
}

impl Argument<'_> for Named {
    fn take(call: &mut Call, _: &str, _: fn() -> Option<Value>) -> Result<Self> {
        let named = call.left_over().cloned().collect();
        call.named = &[];
        Ok(Self(named))
    }
}

macro_rules! wrappers {
    ($($(#[$doc:meta])* $name:ident($inner:ty);)*) => {$(
        $(#[$doc])*
        pub struct $name(pub $inner);

        impl Deref for $name {
            type Target = $inner;

            fn deref(&self) -> &$inner {
                &self.0
            }
        }
    )*};
}

wrappers! {
    /// As it is, even undefined. A plain `Value` parameter is settled to any depth.
    Raw(Value);
    /// As it is, but undefined only where the dialect lets a function see that.
    Unforced(Value);
    /// Python's `str()` of anything. A `Str` parameter takes nothing but text.
    Text(Str);
    /// What iterating gives, with the items left as they are.
    Items(List);
    /// A dictionary, with its values left as they are.
    Mapping(Dict);
}

fn expected<T>(what: &str, value: &Value) -> Result<T> {
    bail!("expected {what}, not '{}'", value.type_name())
}

macro_rules! conversions {
    ($($type:ty => |$value:ident| $body:expr;)*) => {$(
        impl Convert for $type {
            #[inline]
            fn convert($value: &Value, _: &dyn Context) -> Result<Self> {
                $body
            }
        }
    )*};
}

conversions! {
    Value => |value| settle(value);
    Raw => |value| Ok(Self(value.clone()));
    Items => |value| iterate(value).map(Self);
    bool => |value| crate::access::truth(value);
    i64 => |value| shallow(value)?.as_index().map_or_else(|| expected("an integer", value), Ok);
    f64 => |value| shallow(value)?.as_float().map_or_else(|| expected("a number", value), Ok);
    Str => |value| match shallow(value)? {
        Value::Str(text) => Ok(text),
        _ => expected("a string", value),
    };
    Text => |value| Ok(Self(match settle(value)? {
        Value::Str(text) => text,

        other => other.to_text().into(),
    }));
    Dict => |value| match settle(value)? {
        Value::Dict(dict) => Ok(dict),
        _ => expected("a dictionary", value),
    };
    Mapping => |value| match shallow(value)? {
        Value::Dict(dict) => Ok(Self(dict)),
        _ => expected("a dictionary", value),
    };
    List => |value| iterate(value)?.try_map(crate::access::settled_if_needed);
}

impl Convert for Unforced {
    #[inline]
    fn convert(value: &Value, context: &dyn Context) -> Result<Self> {
        match value {
            Value::Undefined(undefined) if context.rules().failures_wait && !undefined.is_lenient() => {
                Err(undefined.error())
            }
            _ => Ok(Self(value.clone())),
        }
    }
}

/// `None` when it is left out, or given as `none`.
impl<T: Convert> Convert for Option<T> {
    #[inline]
    fn convert(value: &Value, context: &dyn Context) -> Result<Self> {
        if value.is_none() { Ok(None) } else { T::convert(value, context).map(Some) }
    }

    fn absent() -> Option<Self> {
        Some(None)
    }
}

/// What a builtin may return: a value, or a `Result` of one. `How` only keeps the two apart.
pub trait Outcome<How> {
    fn outcome(self) -> Result<Value>;
}

impl<T: Into<Value>> Outcome<Value> for T {
    #[inline]
    fn outcome(self) -> Result<Value> {
        Ok(self.into())
    }
}

impl<T: Into<Value>> Outcome<Error> for Result<T> {
    #[inline]
    fn outcome(self) -> Result<Value> {
        self.map(Into::into)
    }
}

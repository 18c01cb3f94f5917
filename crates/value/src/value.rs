use std::any::Any;
use std::convert::Infallible;
use std::fmt::Debug;
use std::sync::Arc;

use callsheet_source::{Diagnostic, Span};
use num_bigint::BigInt;
use num_traits::ToPrimitive;

use crate::{Dict, Holds, List, Moment, Object, Str, Trust, Undefined};

#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    None,
    Bool(bool),
    Int(i64),
    /// Only what does not fit `Int`.
    BigInt(Arc<BigInt>),
    Float(f64),
    Str(Str),
    Bytes(Arc<Vec<u8>>),
    List(List),
    Tuple(List),
    Dict(Dict),
    /// An inline `!vault` value, opened when it is used.
    Vaulted(Arc<Vaulted>),
    Undefined(Arc<Undefined>),
    Omit,
    /// Dates, sets, views such as `hostvars`, and whatever lives only within a render.
    Object(Arc<dyn Object>),
}

pub struct Vaulted {
    /// The envelope, as written.
    pub ciphertext: Str,
    pub open: Box<dyn Fn() -> Result<Str, Diagnostic> + Send + Sync>,
}

impl Debug for Vaulted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Vaulted")
    }
}

impl Value {
    pub fn list<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::List(items.into_iter().collect())
    }

    #[inline]
    pub fn as_str(&self) -> Option<&str> {
        self.as_text().map(Str::as_str)
    }

    #[inline]
    pub fn as_text(&self) -> Option<&Str> {
        if let Self::Str(text) = self { Some(text) } else { None }
    }

    #[inline]
    pub fn as_int(&self) -> Option<i64> {
        if let Self::Int(number) = self { Some(*number) } else { None }
    }

    /// The items of a list or tuple.
    #[inline]
    pub fn as_list(&self) -> Option<&[Value]> {
        if let Self::List(items) | Self::Tuple(items) = self { Some(items) } else { None }
    }

    /// The items of a list or tuple, or else the value as the only one.
    pub fn one_or_many(&self) -> &[Value] {
        self.as_list().unwrap_or(std::slice::from_ref(self))
    }

    #[inline]
    pub fn as_dict(&self) -> Option<&Dict> {
        if let Self::Dict(dict) = self { Some(dict) } else { None }
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Self::None)
    }

    pub fn object(object: impl Object) -> Self {
        Self::Object(Arc::new(object))
    }

    pub fn tuple<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::Tuple(items.into_iter().collect())
    }

    #[inline]
    pub fn downcast<T: Object>(&self) -> Option<&T> {
        if let Self::Object(object) = self { (&**object as &dyn Any).downcast_ref() } else { None }
    }

    pub fn as_moment(&self) -> Option<Moment> {
        self.downcast().copied()
    }

    /// An integer, or a boolean as Python counts it.
    #[inline]
    pub fn as_index(&self) -> Option<i64> {
        if let Self::Bool(flag) = self { Some(i64::from(*flag)) } else { self.as_int() }
    }

    /// Any number, booleans included.
    pub fn as_float(&self) -> Option<f64> {
        match self {
            Self::Float(number) => Some(*number),
            Self::BigInt(number) => number.to_f64(),
            _ => self.as_index().map(|number| number as f64),
        }
    }

    /// A number, or text that spells one.
    pub fn as_number_like(&self) -> Option<f64> {
        self.as_float().or_else(|| self.as_str()?.trim().parse().ok())
    }

    /// Any integer, booleans included.
    pub fn as_big_int(&self) -> Option<BigInt> {
        if let Self::BigInt(number) = self { Some((**number).clone()) } else { self.as_index().map(BigInt::from) }
    }

    /// What Ansible takes for a boolean: yes, no, on, off, true, false, y, n, t, f, 1 and 0, in any case.
    pub fn as_bool_like(&self) -> Option<bool> {
        let Self::Str(text) = self else {
            return self.as_float().filter(|number| [0.0, 1.0].contains(number)).map(|number| number == 1.0);
        };
        let among = |words: [&str; 6]| words.iter().any(|word| text.trim().eq_ignore_ascii_case(word));
        match among(["y", "yes", "on", "1", "true", "t"]) {
            true => Some(true),
            false => among(["n", "no", "off", "0", "false", "f"]).then_some(false),
        }
    }

    /// `self[key]` of a plain list, tuple or dictionary.
    #[inline]
    pub fn member(&self, key: &Value) -> Option<&Value> {
        match self {
            Self::Dict(dict) => dict.get_any(key),
            Self::List(items) | Self::Tuple(items) => {
                let index = key.as_index()?;
                items.get(usize::try_from(if index < 0 { index + items.len() as i64 } else { index }).ok()?)
            }
            _ => None,
        }
    }

    /// Python's `bool()`.
    #[inline]
    pub fn is_truthy(&self) -> bool {
        match self {
            Self::None | Self::Undefined(_) => false,
            Self::Bool(flag) => *flag,
            Self::Int(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Str(text) => !text.is_empty(),
            Self::Bytes(bytes) => !bytes.is_empty(),
            Self::List(items) | Self::Tuple(items) => !items.is_empty(),
            Self::Dict(dict) => !dict.is_empty(),
            Self::BigInt(_) | Self::Vaulted(_) | Self::Omit => true,
            Self::Object(object) => match object.shape() {
                crate::Shape::Opaque => self.as_moment() != Some(Moment::Delta(0)),
                _ => !matches!(object.length(), Ok(0)),
            },
        }
    }

    /// The name of its Python type.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::None => "NoneType",
            Self::Bool(_) => "bool",
            Self::Int(_) | Self::BigInt(_) => "int",
            Self::Float(_) => "float",
            Self::Str(_) | Self::Vaulted(_) => "str",
            Self::Bytes(_) => "bytes",
            Self::List(_) => "list",
            Self::Tuple(_) => "tuple",
            Self::Dict(_) => "dict",
            Self::Undefined(_) => "AnsibleUndefined",
            Self::Omit => "_OmitType",
            Self::Object(object) => object.type_name(),
        }
    }

    /// With a list for each tuple in it, as a variable that holds it reads.
    pub fn without_tuples(&self) -> Self {
        match self {
            _ if !self.holds().any(Holds::TUPLE) => self.clone(),
            Self::List(items) | Self::Tuple(items) => Self::list(items.iter().map(Self::without_tuples)),
            Self::Dict(dict) => dict.without_tuples().into(),
            _ => self.clone(),
        }
    }

    /// All text in it, keys aside, given this trust.
    pub fn with_trust(&self, trust: Trust) -> Self {
        let differs = match trust {
            Trust::Unsafe => Holds::SAFE_TEXT,
            Trust::Trusted => Holds::UNTRUSTED,
            Trust::Plain => Holds::SAFE_TEXT | Holds::UNSAFE,
        };
        self.map_text(differs, &|text| text.with_trust(trust))
    }

    /// Changes the text that holds any of `kinds`, keys aside, and shares the rest.
    pub fn map_text(&self, kinds: Holds, change: &impl Fn(&Str) -> Str) -> Self {
        let within =
            |value: &Self| Ok::<_, Infallible>(value.holds().any(kinds).then(|| value.map_text(kinds, change)));
        let Ok(changed) = match self {
            _ if !self.holds().any(kinds) => Ok(self.clone()),
            Self::Str(text) => Ok(change(text).into()),
            _ => self.try_map(within),
        };
        changed
    }

    /// A container with each member changed, or kept where `change` gives `None`.
    pub fn try_map<E>(&self, change: impl FnMut(&Self) -> Result<Option<Self>, E>) -> Result<Self, E> {
        Ok(match self {
            Self::List(items) => Self::List(items.try_map(change)?),
            Self::Tuple(items) => Self::Tuple(items.try_map(change)?),
            Self::Dict(dict) => Self::Dict(dict.try_map(change)?),
            _ => self.clone(),
        })
    }

    /// Where it was written: for a container, where its first text was.
    pub fn span(&self) -> Option<Span> {
        match self {
            Self::Str(text) => text.span(),
            Self::Vaulted(vaulted) => vaulted.ciphertext.span(),
            Self::Dict(dict) => dict.keys().next()?.span(),
            Self::List(items) | Self::Tuple(items) => items.first()?.span(),
            _ => None,
        }
    }
}

macro_rules! into_value {
    ($($from:ty => |$it:ident| $value:expr,)*) => {
        $(impl From<$from> for Value {
            #[inline]
            fn from($it: $from) -> Self {
                $value
            }
        })*
    };
}

into_value! {
    bool => |it| Self::Bool(it),
    i32 => |it| Self::Int(it.into()),
    u32 => |it| Self::Int(it.into()),
    i64 => |it| Self::Int(it),
    usize => |it| Self::Int(it as i64),
    u64 => |it| i64::try_from(it).map_or_else(|_| BigInt::from(it).into(), Self::Int),
    BigInt => |it| it.to_i64().map_or_else(|| Self::BigInt(Arc::new(it)), Self::Int),
    Moment => |it| Self::object(it),
    f64 => |it| Self::Float(it),
    &str => |it| Self::Str(it.into()),
    String => |it| Self::Str(it.into()),
    Str => |it| Self::Str(it),
    &Str => |it| Self::Str(it.clone()),
    &Value => |it| it.clone(),
    List => |it| Self::List(it),
    Vec<Value> => |it| Self::List(it.into()),
    Dict => |it| Self::Dict(it),
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::None, Into::into)
    }
}

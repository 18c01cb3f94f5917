use std::any::Any;
use std::fmt::Debug;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use callsheet_source::{Diagnostic, Span};
use num_bigint::BigInt;

use crate::{Dict, Str};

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

pub trait Object: Any + Debug + Send + Sync {}

#[derive(Debug)]
pub struct Undefined {
    pub message: String,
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

#[derive(Clone, Debug, Default, PartialEq)]
pub struct List(Arc<Vec<Value>>);

impl Deref for List {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0
    }
}

impl From<Vec<Value>> for List {
    fn from(items: Vec<Value>) -> Self {
        Self(Arc::new(items))
    }
}

impl<T: Into<Value>> FromIterator<T> for List {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self(Arc::new(items.into_iter().map(Into::into).collect()))
    }
}

impl Value {
    pub fn list<T: Into<Value>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::List(items.into_iter().collect())
    }

    pub fn as_str(&self) -> Option<&str> {
        self.as_text().map(Str::as_str)
    }

    pub fn as_text(&self) -> Option<&Str> {
        if let Self::Str(text) = self { Some(text) } else { None }
    }

    pub fn as_int(&self) -> Option<i64> {
        if let Self::Int(number) = self { Some(*number) } else { None }
    }

    /// The items of a list or tuple.
    pub fn as_list(&self) -> Option<&[Value]> {
        if let Self::List(items) | Self::Tuple(items) = self { Some(items) } else { None }
    }

    pub fn as_dict(&self) -> Option<&Dict> {
        if let Self::Dict(dict) = self { Some(dict) } else { None }
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Self::None)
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

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::None, Self::None) | (Self::Omit, Self::Omit) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Float(a), Self::Float(b)) => a == b,
            (Self::Str(a), Self::Str(b)) => a == b,
            (Self::List(a), Self::List(b)) | (Self::Tuple(a), Self::Tuple(b)) => a == b,
            (Self::Dict(a), Self::Dict(b)) => a == b,
            _ => false,
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Str(text) => text.hash(state),
            Self::Int(number) => number.hash(state),
            _ => {}
        }
    }
}

macro_rules! into_value {
    ($($from:ty => |$it:ident| $value:expr,)*) => {
        $(impl From<$from> for Value {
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

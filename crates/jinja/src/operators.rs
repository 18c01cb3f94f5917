//! Python's arithmetic, comparison and `in`.

use std::cmp::Ordering;
use std::sync::Arc;

use callsheet_value::{Error, ErrorKind, Moment, Shape, Value};
use num_bigint::BigInt;
use num_integer::Integer;
use num_traits::{Signed, ToPrimitive, Zero};

use crate::access::{self, settle, shallow};
use crate::{Limits, Range, Result, bail, format};

/// Python cannot print an integer of much more than this.
const MAX_BITS: u64 = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Modulo,
    Power,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    NotIn,
}

impl Operator {
    pub(crate) fn symbol(self) -> &'static str {
        ["+", "-", "*", "/", "//", "%", "**"][self as usize]
    }

    pub fn apply(self, left: &Value, right: &Value, limits: &Limits) -> Result<Value> {
        if let (Value::Int(a), Value::Int(b)) = (left, right)
            && let Some(result) = self.small(*a, *b)
        {
            return Ok(Value::Int(result));
        }
        let (a, b) = (shallow(left)?, shallow(right)?);
        match (self, &a, &b) {
            (Self::Modulo, Value::Str(text), _) => return Ok(format::percent(text, &settle(right)?)?.into()),
            _ if left.downcast::<Range>().or(right.downcast()).is_some() => {}
            (Self::Add, Value::Str(a), Value::Str(b)) => {
                limits.check_text(a.len() + b.len())?;
                return Ok([a.as_str(), b].concat().into());
            }
            (Self::Add, Value::List(x), Value::List(y)) | (Self::Add, Value::Tuple(x), Value::Tuple(y)) => {
                limits.check_items(x.len() + y.len())?;
                return Ok(like(&a, [&**x, y].concat()));
            }
            (Self::Add, Value::Bytes(a), Value::Bytes(b)) => return Ok(Value::Bytes(Arc::new([&a[..], b].concat()))),
            (Self::Multiply, sequence @ (Value::Str(_) | Value::List(_) | Value::Tuple(_)), count)
            | (Self::Multiply, count, sequence @ (Value::Str(_) | Value::List(_) | Value::Tuple(_))) => {
                return repeat(sequence, count, limits);
            }
            _ => {}
        }
        if let (Some(a), Some(b)) = (a.as_big_int(), b.as_big_int()) {
            return self.whole(a, b);
        }
        if let (Some(a), Some(b)) = (a.as_float(), b.as_float()) {
            return self.float(a, b).map(Value::Float);
        }
        let (left, right) = (left.type_name(), right.type_name());
        crate::methods::moments::arithmetic(self, &a, &b).ok_or_else(|| {
            Error::new(match (self, left) {
                (Self::Add, "str" | "list" | "tuple") => {
                    format!("can only concatenate {left} (not \"{right}\") to {left}")
                }
                _ => format!("unsupported operand type(s) for {}: '{left}' and '{right}'", self.symbol()),
            })
        })
    }

    fn small(self, a: i64, b: i64) -> Option<i64> {
        match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::FloorDivide if b > 0 => Some(a.div_euclid(b)),
            Self::Modulo if b > 0 => Some(a.rem_euclid(b)),
            _ => None,
        }
    }

    fn whole(self, a: BigInt, b: BigInt) -> Result<Value> {
        let too_large = || Error::limit(format!("this would make an integer of more than {MAX_BITS} bits"));
        Ok(Value::from(match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply if a.bits() + b.bits() > MAX_BITS => return Err(too_large()),
            Self::Multiply => a * b,
            Self::FloorDivide | Self::Modulo if b.is_zero() => {
                return Err(Error::new("integer division or modulo by zero").with_kind(ErrorKind::ZeroDivision));
            }
            Self::FloorDivide => a.div_floor(&b),
            Self::Modulo => a.mod_floor(&b),
            Self::Power if !b.is_negative() => {
                let fits = |power: &u32| a.bits().saturating_sub(1) * u64::from(*power) <= MAX_BITS;
                a.pow(b.to_u32().filter(fits).ok_or_else(too_large)?)
            }
            Self::Power | Self::Divide => {
                let float = |number: &BigInt| number.to_f64().unwrap_or(f64::NAN);
                return self.float(float(&a), float(&b)).map(Value::Float);
            }
        }))
    }

    fn float(self, a: f64, b: f64) -> Result<f64> {
        let remainder = || {
            Some(a % b).filter(|rest| *rest != 0.0).map(|rest| if (rest < 0.0) != (b < 0.0) { rest + b } else { rest })
        };
        Ok(match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide | Self::FloorDivide | Self::Modulo if b == 0.0 => {
                return Err(Error::new("division by zero").with_kind(ErrorKind::ZeroDivision));
            }
            Self::Divide => a / b,
            Self::FloorDivide => ((a - remainder().unwrap_or(0.0)) / b).round().copysign(a / b),
            Self::Modulo => remainder().unwrap_or(0f64.copysign(b)),
            Self::Power => match a.powf(b) {
                result if result.is_finite() || !a.is_finite() || !b.is_finite() => result,
                _ => bail!("{a} to the power {b} is not a real number in range"),
            },
        })
    }
}

fn like(model: &Value, items: Vec<Value>) -> Value {
    if matches!(model, Value::Tuple(_)) { Value::Tuple(items.into()) } else { items.into() }
}

fn repeat(sequence: &Value, count: &Value, limits: &Limits) -> Result<Value> {
    let Some(count) = count.as_index() else {
        bail!("can't multiply sequence by non-int of type '{}'", count.type_name());
    };
    let count = count.max(0) as usize;
    if let Value::Str(text) = sequence {
        limits.check_text(text.len().saturating_mul(count))?;
        return Ok(text.repeat(count).into());
    }
    let items = sequence.as_list().unwrap_or_default();
    limits.check_items(items.len().saturating_mul(count))?;
    Ok(like(sequence, items.iter().cycle().take(items.len() * count).cloned().collect()))
}

/// Unary `-`, or `+`.
pub fn sign(value: &Value, negate: bool) -> Result<Value> {
    let value = shallow(value)?;
    let factor = if negate { -1 } else { 1 };
    Ok(match (&value, value.as_big_int(), value.as_moment()) {
        (Value::Float(number), ..) => Value::Float(if negate { -number } else { *number }),
        (_, Some(number), _) => Value::from(number * factor),
        (.., Some(Moment::Delta(length))) => Moment::Delta(length.saturating_mul(factor)).into(),
        _ => bail!("bad operand type for unary {}: '{}'", if negate { '-' } else { '+' }, value.type_name()),
    })
}

#[inline]
pub fn equal(left: &Value, right: &Value) -> Result<bool> {
    match (left, right) {
        (Value::Str(a), Value::Str(b)) => Ok(a == b),
        (Value::Undefined(it), _) | (_, Value::Undefined(it)) if !it.is_lenient() => Err(it.error()),
        // Neither is looked into, so a broken member does no harm.
        _ if access::shape(left) != access::shape(right) => Ok(false),
        _ if access::shape(left) != Shape::Opaque && access::length(left)? != access::length(right)? => Ok(false),
        _ => Ok(settle(left)? == settle(right)?),
    }
}

pub fn contains(container: &Value, member: &Value) -> Result<bool> {
    match container {
        Value::Dict(dict) => Ok(dict.get_any(&access::key(member)?).is_some()),
        Value::Object(object) if object.shape() == Shape::Mapping => object.has_key(&access::key(member)?),
        Value::Vaulted(_) => contains(&shallow(container)?, member),
        Value::Str(text) => match shallow(member)? {
            Value::Str(part) => Ok(text.contains(part.as_str())),
            other => bail!("'in <string>' requires string as left operand, not {}", other.type_name()),
        },
        _ => match container.downcast::<Range>().zip(member.as_index()) {
            Some((range, number)) => Ok(range.contains(number)),
            None => Ok(position(&access::iterate(container)?, member)?.is_some()),
        },
    }
}

pub(crate) fn position(items: &[Value], member: &Value) -> Result<Option<usize>> {
    for (index, item) in items.iter().enumerate() {
        if equal(item, member)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

impl Comparison {
    pub(crate) const SYMBOLS: [(&str, Self); 6] = [
        ("==", Self::Equal),
        ("!=", Self::NotEqual),
        ("<", Self::Less),
        ("<=", Self::LessOrEqual),
        (">", Self::Greater),
        (">=", Self::GreaterOrEqual),
    ];

    pub fn named(symbol: &str) -> Option<Self> {
        Self::SYMBOLS.iter().find(|(known, _)| *known == symbol).map(|(_, comparison)| *comparison)
    }

    #[inline]
    pub fn apply(self, left: &Value, right: &Value) -> Result<bool> {
        match self {
            Self::Equal => equal(left, right),
            Self::NotEqual => Ok(!equal(left, right)?),
            Self::In => contains(right, left),
            Self::NotIn => Ok(!contains(right, left)?),
            _ => match settle(left)?.compare(&settle(right)?) {
                Ok(order) => Ok(order.is_some_and(|order| self.accepts(order))),
                Err(error) => bail!("{}", error.message().replacen('<', Self::SYMBOLS[self as usize].0, 1)),
            },
        }
    }

    pub fn accepts(self, order: Ordering) -> bool {
        match self {
            Self::Equal | Self::In => order.is_eq(),
            Self::NotEqual | Self::NotIn => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }
}

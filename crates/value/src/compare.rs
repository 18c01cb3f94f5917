//! Python's equality, hashing and order: `1`, `True` and `1.0` are one key.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use num_bigint::BigInt;
use num_traits::FromPrimitive;

use crate::{Error, Value};

fn is_number(value: &Value) -> bool {
    matches!(value, Value::Bool(_) | Value::Int(_) | Value::BigInt(_) | Value::Float(_))
}

/// Exact, even where an integer has no float of its own.
fn compare_numbers(a: &Value, b: &Value) -> Option<Ordering> {
    match (a, b) {
        (Value::Int(a), Value::Int(b)) => Some(a.cmp(b)),
        (Value::Float(a), Value::Float(b)) => a.partial_cmp(b),
        (Value::Float(_), _) => compare_numbers(b, a).map(Ordering::reverse),
        (_, Value::Float(float)) => match BigInt::from_f64(float.trunc()) {
            Some(whole) => Some(a.as_big_int()?.cmp(&whole).then(0.0.partial_cmp(&float.fract())?)),
            None => 0.0.partial_cmp(float),
        },
        _ => Some(a.as_big_int()?.cmp(&b.as_big_int()?)),
    }
}

impl PartialEq for Value {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Str(a), Self::Str(b)) => a == b,
            (Self::Int(a), Self::Int(b)) => a == b,
            _ => self.equals(other),
        }
    }
}

impl Eq for Value {}

impl Hash for Value {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Str(text) => state.write_u64(text.text_hash()),
            Self::Bytes(bytes) => bytes.hash(state),
            Self::List(items) | Self::Tuple(items) => items.iter().for_each(|item| item.hash(state)),
            // Order must not count.
            Self::Dict(dict) => {
                let texts = dict.iter().flat_map(|(key, value)| [key, value]).filter_map(Value::as_text);
                state.write_u64(texts.fold(0, |sum, text| sum.wrapping_add(text.text_hash())));
            }
            _ => state.write_u64(self.as_float().map_or(0, |number| (number + 0.0).to_bits())),
        }
    }
}

impl Value {
    fn equals(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::None, Self::None) | (Self::Omit, Self::Omit) => true,
            (Self::Bool(a), Self::Bool(b)) => a == b,
            (Self::Bytes(a), Self::Bytes(b)) => a == b,
            (Self::List(a), Self::List(b)) | (Self::Tuple(a), Self::Tuple(b)) => a == b,
            (Self::Dict(a), Self::Dict(b)) => a == b,
            (Self::Vaulted(a), Self::Vaulted(b)) => a.ciphertext == b.ciphertext,
            (Self::Object(a), Self::Object(b)) => {
                Arc::ptr_eq(a, b) || self.compare(other).is_ok_and(|it| it == Some(Ordering::Equal))
            }
            _ => is_number(self) && is_number(other) && compare_numbers(self, other) == Some(Ordering::Equal),
        }
    }

    /// Python's `<` and its kin. `None` is for NaN; unlike types are an error.
    pub fn compare(&self, other: &Self) -> Result<Option<Ordering>, Error> {
        match (self, other) {
            (Self::Str(a), Self::Str(b)) => Ok(Some(a.cmp(b))),
            (Self::Bytes(a), Self::Bytes(b)) => Ok(Some(a.cmp(b))),
            (Self::List(a), Self::List(b)) | (Self::Tuple(a), Self::Tuple(b)) => {
                match a.iter().zip(b.iter()).find(|(a, b)| a != b) {
                    Some((a, b)) => a.compare(b),
                    None => Ok(Some(a.len().cmp(&b.len()))),
                }
            }
            _ if is_number(self) && is_number(other) => Ok(compare_numbers(self, other)),
            (Self::Undefined(undefined), _) | (_, Self::Undefined(undefined)) => Err(undefined.error()),
            _ => match self.as_moment().zip(other.as_moment()).and_then(|(a, b)| a.compare(b)) {
                Some(order) => Ok(Some(order)),
                None => {
                    let (a, b) = (self.type_name(), other.type_name());
                    Err(Error::new(format!("'<' not supported between instances of '{a}' and '{b}'")))
                }
            },
        }
    }

    /// Whether Python would take it as a key.
    pub fn is_hashable(&self) -> bool {
        match self {
            Self::List(_) | Self::Dict(_) => false,
            Self::Tuple(items) => items.iter().all(Self::is_hashable),
            Self::Object(object) => object.shape() == crate::Shape::Opaque,
            _ => true,
        }
    }

    /// A stable sort by Python's order of `key`, which fails where Python's would.
    pub fn sort_by_key<T>(items: &mut Vec<T>, key: impl Fn(&T) -> &Self) -> Result<(), Error> {
        let all = |test: fn(&Self) -> bool| items.iter().all(|item| test(key(item)));
        if all(|key| matches!(key, Self::Str(_))) {
            items.sort_by(|a, b| key(a).as_str().cmp(&key(b).as_str()));
            return Ok(());
        }
        // The standard sort may panic on an order that is not total, as NaN's is not.
        merge_sort(items, &key)
    }
}

fn merge_sort<T>(items: &mut Vec<T>, key: &dyn Fn(&T) -> &Value) -> Result<(), Error> {
    if items.len() < 2 {
        return Ok(());
    }
    let mut right = items.split_off(items.len() / 2);
    merge_sort(items, key)?;
    merge_sort(&mut right, key)?;
    merge(items, right, key)
}

fn merge<T>(items: &mut Vec<T>, right: Vec<T>, key: &dyn Fn(&T) -> &Value) -> Result<(), Error> {
    let (mut left, mut right) = (std::mem::take(items).into_iter().peekable(), right.into_iter().peekable());
    while let (Some(a), Some(b)) = (left.peek(), right.peek()) {
        let side = if key(b).compare(key(a))? == Some(Ordering::Less) { &mut right } else { &mut left };
        items.extend(side.next());
    }
    items.extend(left.chain(right));
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::{Value, dict};

    #[test]
    fn equal_numbers_are_one_key() {
        assert_eq!(Value::from(dict! { 1 => "a", true => "b", 1.0 => "c" }).repr(), "{1: 'c'}");
        assert_ne!(Value::Int(1).fingerprint(), Value::Bool(true).fingerprint());
        assert_ne!(Value::Int(i64::MAX), Value::Float(i64::MAX as f64));
    }

    #[test]
    fn unlike_types_have_no_order() {
        assert!(Value::sort_by_key(&mut vec![Value::from(1), "a".into()], |it| it).is_err());
    }
}

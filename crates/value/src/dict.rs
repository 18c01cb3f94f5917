//! A dictionary in insertion order. A key read from a file carries the position of its definition.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use indexmap::{Equivalent, IndexMap};

use crate::summary::Summary;
use crate::text::hash_text;
use crate::{Holds, Str, Value};

type Map = IndexMap<Value, Value, foldhash::fast::RandomState>;

/// Cloning shares it; the first change to a shared one copies it.
#[derive(Clone, Default)]
pub struct Dict(Arc<Inner>);

#[derive(Clone, Default)]
struct Inner {
    map: Map,
    summary: Summary,
}

struct TextKey<'a>(&'a str, u64);

impl<'a> TextKey<'a> {
    fn of(text: &'a str) -> Self {
        Self(text, hash_text(text))
    }
}

impl Hash for TextKey<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.1);
    }
}

impl Equivalent<Value> for TextKey<'_> {
    #[inline]
    fn equivalent(&self, key: &Value) -> bool {
        key.as_str() == Some(self.0)
    }
}

impl Dict {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn len(&self) -> usize {
        self.0.map.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.map.is_empty()
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.0.map.get(&TextKey::of(key))
    }

    /// The stored key, which knows where it was written, and its value.
    pub fn entry(&self, key: &str) -> Option<(&Value, &Value)> {
        self.0.map.get_key_value(&TextKey::of(key))
    }

    pub fn get_any(&self, key: &Value) -> Option<&Value> {
        self.0.map.get(key)
    }

    pub fn contains(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn insert(&mut self, key: impl Into<Value>, value: impl Into<Value>) -> Option<Value> {
        self.make_mut().insert(key.into(), value.into())
    }

    /// As `insert`, but a key that is there already takes on the new one's source position.
    pub fn redefine(&mut self, key: Value, value: Value) {
        match indexmap::map::MutableKeys::get_full_mut2(self.make_mut(), &key) {
            Some((_, old_key, old_value)) => (*old_key, *old_value) = (key, value),
            None => _ = self.insert(key, value),
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<Value> {
        let index = self.0.map.get_index_of(&TextKey::of(key))?;
        self.make_mut().shift_remove_index(index).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&Value, &Value)> + ExactSizeIterator {
        self.0.map.iter()
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &Value> + ExactSizeIterator {
        self.0.map.keys()
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &Value> + ExactSizeIterator {
        self.0.map.values()
    }

    /// As `get`, with the hash that the text already has.
    #[inline]
    pub fn get_text(&self, key: &Str) -> Option<&Value> {
        self.0.map.get(&TextKey(key, key.text_hash()))
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Value> {
        self.make_mut().get_mut(&TextKey::of(key))
    }

    pub fn remove_any(&mut self, key: &Value) -> Option<Value> {
        self.make_mut().shift_remove(key)
    }

    pub fn pop(&mut self) -> Option<(Value, Value)> {
        self.make_mut().pop()
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&Value, &Value) -> bool) {
        self.make_mut().retain(|key, value| keep(key, value));
    }

    /// Whether anything else holds it too.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// Whether both are one allocation.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Each value changed, or kept where `change` gives `None`. It is copied only if one changed.
    pub fn try_map<E>(&self, mut change: impl FnMut(&Value) -> Result<Option<Value>, E>) -> Result<Self, E> {
        let mut result = self.clone();
        for (index, value) in self.values().enumerate() {
            if let Some(changed) = change(value)? {
                result.make_mut()[index] = changed;
            }
        }
        Ok(result)
    }

    /// See [`Value::without_tuples`].
    pub fn without_tuples(&self) -> Self {
        if !self.values().any(|member| member.holds().any(Holds::TUPLE)) {
            return self.clone();
        }
        self.iter().map(|(key, member)| (key, member.without_tuples())).collect()
    }

    /// `other` over `self`. With `recursive`, dictionaries under the same key are merged too.
    pub fn merged(&self, other: &Self, recursive: bool) -> Self {
        if self.is_empty() {
            return other.clone();
        }
        let mut merged = self.clone();
        for (key, value) in other.iter() {
            match (self.get_any(key), value) {
                (Some(Value::Dict(old)), Value::Dict(new)) if recursive => merged.insert(key, old.merged(new, true)),
                _ => merged.insert(key, value),
            };
        }
        merged
    }

    fn make_mut(&mut self) -> &mut Map {
        let inner = Arc::make_mut(&mut self.0);
        inner.summary = Summary::default();
        &mut inner.map
    }

    pub(crate) fn summary(&self) -> &Summary {
        &self.0.summary
    }
}

impl PartialEq for Dict {
    fn eq(&self, other: &Self) -> bool {
        self.is_same(other) || self.0.map == other.0.map
    }
}

impl fmt::Debug for Dict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map.fmt(f)
    }
}

impl<K: Into<Value>, V: Into<Value>> FromIterator<(K, V)> for Dict {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let map = pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        Self(Arc::new(Inner { map, summary: Summary::default() }))
    }
}

impl<K: Into<Value>, V: Into<Value>> Extend<(K, V)> for Dict {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, pairs: I) {
        self.make_mut().extend(pairs.into_iter().map(|(key, value)| (key.into(), value.into())));
    }
}

/// `dict! { "changed" => true, "msg" => text }`
#[macro_export]
macro_rules! dict {
    ($($key:expr => $value:expr),* $(,)?) => {
        <$crate::Dict as FromIterator<($crate::Value, $crate::Value)>>::from_iter(
            [$(($crate::Value::from($key), $crate::Value::from($value))),*]
        )
    };
}

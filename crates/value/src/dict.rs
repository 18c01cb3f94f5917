//! A dictionary in insertion order. A key read from a file carries the position of its definition.

use std::sync::Arc;

use indexmap::{Equivalent, IndexMap};

use crate::Value;

type Map = IndexMap<Value, Value, foldhash::fast::RandomState>;

/// Cloning shares it; the first change to a shared one copies it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dict(Arc<Map>);

#[derive(Hash)]
struct TextKey<'a>(&'a str);

impl Equivalent<Value> for TextKey<'_> {
    fn equivalent(&self, key: &Value) -> bool {
        key.as_str() == Some(self.0)
    }
}

impl Dict {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.0.get(&TextKey(key))
    }

    /// The stored key, which knows where it was written, and its value.
    pub fn entry(&self, key: &str) -> Option<(&Value, &Value)> {
        self.0.get_key_value(&TextKey(key))
    }

    pub fn get_any(&self, key: &Value) -> Option<&Value> {
        self.0.get(key)
    }

    pub fn contains(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn insert(&mut self, key: impl Into<Value>, value: impl Into<Value>) -> Option<Value> {
        Arc::make_mut(&mut self.0).insert(key.into(), value.into())
    }

    pub fn remove(&mut self, key: &str) -> Option<Value> {
        let index = self.0.get_index_of(&TextKey(key))?;
        Arc::make_mut(&mut self.0).shift_remove_index(index).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&Value, &Value)> + ExactSizeIterator {
        self.0.iter()
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &Value> + ExactSizeIterator {
        self.0.keys()
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &Value> + ExactSizeIterator {
        self.0.values()
    }
}

impl<K: Into<Value>, V: Into<Value>> FromIterator<(K, V)> for Dict {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(Arc::new(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect()))
    }
}

impl<K: Into<Value>, V: Into<Value>> Extend<(K, V)> for Dict {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, pairs: I) {
        Arc::make_mut(&mut self.0).extend(pairs.into_iter().map(|(key, value)| (key.into(), value.into())));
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

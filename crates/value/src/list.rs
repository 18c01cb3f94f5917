use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use crate::Value;
use crate::summary::Summary;

/// Cloning shares it; the first change to a shared one copies it.
#[derive(Clone, Default)]
pub struct List(Arc<Inner>);

#[derive(Clone, Default)]
struct Inner {
    items: Vec<Value>,
    summary: Summary,
}

impl List {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn make_mut(&mut self) -> &mut Vec<Value> {
        let inner = Arc::make_mut(&mut self.0);
        inner.summary = Summary::default();
        &mut inner.items
    }

    pub fn into_vec(self) -> Vec<Value> {
        Arc::try_unwrap(self.0).map_or_else(|shared| shared.items.clone(), |inner| inner.items)
    }

    /// Whether anything else holds it too.
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// Whether both are one allocation.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Each item changed, or kept where `change` gives `None`. It is copied only if one changed.
    pub fn try_map<E>(&self, mut change: impl FnMut(&Value) -> Result<Option<Value>, E>) -> Result<Self, E> {
        let mut result = self.clone();
        for (index, item) in self.iter().enumerate() {
            if let Some(changed) = change(item)? {
                result.make_mut()[index] = changed;
            }
        }
        Ok(result)
    }

    pub(crate) fn summary(&self) -> &Summary {
        &self.0.summary
    }
}

impl Deref for List {
    type Target = [Value];

    #[inline]
    fn deref(&self) -> &[Value] {
        &self.0.items
    }
}

impl PartialEq for List {
    fn eq(&self, other: &Self) -> bool {
        self.is_same(other) || **self == **other
    }
}

impl fmt::Debug for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.items.fmt(f)
    }
}

impl From<Vec<Value>> for List {
    #[inline]
    fn from(items: Vec<Value>) -> Self {
        Self(Arc::new(Inner { items, summary: Summary::default() }))
    }
}

impl<T: Into<Value>> FromIterator<T> for List {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        items.into_iter().map(Into::into).collect::<Vec<_>>().into()
    }
}

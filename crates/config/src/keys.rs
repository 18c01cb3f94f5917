//! A constant for each row of `settings.txt`: `DEFAULT_FORKS` as it is, and a plugin's `ssh.port` as `ssh::PORT`.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::LazyLock;

/// Names a setting whose value is a `T`. A plain `Key` may be of any type.
pub struct Key<T = ()> {
    pub(crate) index: usize,
    kind: PhantomData<fn() -> T>,
}

impl<T> Clone for Key<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Key<T> {}

impl<T> Key<T> {
    const fn new(index: usize) -> Self {
        Self { index, kind: PhantomData }
    }

    pub fn name(self) -> &'static str {
        NAMES[self.index]
    }

    /// For a list of settings of several types.
    pub const fn untyped(self) -> Key {
        Key::new(self.index)
    }
}

impl Key {
    /// For a name that the user wrote.
    pub fn named(name: &str) -> Option<Self> {
        static INDICES: LazyLock<HashMap<&str, usize>> = LazyLock::new(|| NAMES.iter().copied().zip(0..).collect());
        INDICES.get(name).map(|index| Self::new(*index))
    }
}

include!(concat!(env!("OUT_DIR"), "/keys.rs"));

//! Facts about a whole value, worked out once and kept on each container, so that a large shared
//! table is never walked twice.

use std::ops::BitOr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use xxhash_rust::xxh3::{xxh3_128, xxh3_128_with_seed};

use crate::{Moment, Str, Trust, Value};

/// Kinds of thing that a value holds, at any depth. Keys count for none of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Holds(u32);

impl Holds {
    /// Trusted text with Jinja's delimiters.
    pub const TEMPLATE: Self = Self(1);
    pub const UNSAFE: Self = Self(1 << 1);
    pub const SECRET: Self = Self(1 << 2);
    pub const VAULTED: Self = Self(1 << 3);
    pub const UNDEFINED: Self = Self(1 << 4);
    pub const OMIT: Self = Self(1 << 5);
    pub const TUPLE: Self = Self(1 << 6);
    /// An object other than a date.
    pub const OBJECT: Self = Self(1 << 7);
    /// What `repr` does not write as a literal: dates, infinities.
    pub const NOT_LITERAL: Self = Self(1 << 8);
    /// Text that is not marked unsafe.
    pub const SAFE_TEXT: Self = Self(1 << 9);
    /// Text with Jinja's delimiters that is neither trusted nor unsafe.
    pub const PLAIN_BRACES: Self = Self(1 << 10);
    /// Text that is not trusted.
    pub const UNTRUSTED: Self = Self(1 << 11);

    /// Text that is neither trusted nor unsafe.
    pub const PLAIN: Self = Self(1 << 12);

    const KNOWN: u32 = 1 << 15;
    const DEPTH_SHIFT: u32 = 16;

    pub const fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[inline]
    pub fn any(self, of: Self) -> bool {
        self.0 & of.0 != 0
    }

    /// How many containers deep it is.
    pub fn depth(self) -> usize {
        (self.0 >> Self::DEPTH_SHIFT) as usize
    }

    pub(crate) fn text(trust: Trust, secret: bool, braces: bool) -> Self {
        let marks = match (trust, braces) {
            (Trust::Unsafe, _) => Self::UNSAFE | Self::UNTRUSTED,
            (Trust::Trusted, true) => Self::SAFE_TEXT | Self::TEMPLATE,
            (Trust::Trusted, false) => Self::SAFE_TEXT,
            (Trust::Plain, true) => Self::SAFE_TEXT | Self::UNTRUSTED | Self::PLAIN | Self::PLAIN_BRACES,
            (Trust::Plain, false) => Self::SAFE_TEXT | Self::UNTRUSTED | Self::PLAIN,
        };
        if secret { marks | Self::SECRET } else { marks }
    }
}

impl BitOr for Holds {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.or(other)
    }
}

#[derive(Default)]
pub(crate) struct Summary {
    holds: AtomicU32,
    fingerprint: OnceLock<Option<[u8; 16]>>,
}

/// A container is only cloned in order to be changed.
impl Clone for Summary {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Summary {
    fn holds<'a>(&self, members: impl Iterator<Item = &'a Value>) -> Holds {
        let known = self.holds.load(Relaxed);
        if known != 0 {
            return Holds(known);
        }
        let (mut kinds, mut depth) = (Holds::KNOWN, 0);
        for member in members {
            let holds = member.holds();
            kinds |= holds.0 & (Holds::KNOWN - 1);
            depth = depth.max(holds.depth());
        }
        let found = kinds | ((depth + 1).min(0xffff) as u32) << Holds::DEPTH_SHIFT;
        self.holds.store(found, Relaxed);
        Holds(found)
    }

    fn fingerprint<'a>(&self, members: impl Iterator<Item = &'a Value>) -> Option<u128> {
        let digest = self.fingerprint.get_or_init(|| {
            let mut bytes = Vec::with_capacity(members.size_hint().0 * 16);
            for member in members {
                bytes.extend(member.fingerprint()?.to_le_bytes());
            }
            Some(xxh3_128(&bytes).to_le_bytes())
        });
        digest.map(u128::from_le_bytes)
    }
}

impl Str {
    /// See `Value::fingerprint`.
    pub fn fingerprint(&self) -> u128 {
        let marks = [self.form() as u8, self.trust() as u8, self.is_secret().into(), self.span().is_some().into()];
        xxh3_128_with_seed(self.as_bytes(), 1 << 32 | u64::from(u32::from_le_bytes(marks)))
    }
}

impl Value {
    #[inline]
    pub fn holds(&self) -> Holds {
        match self {
            Self::Str(text) => text.holds(),
            Self::None | Self::Bool(_) | Self::Int(_) => Holds::default(),
            _ => self.holds_within(),
        }
    }

    fn holds_within(&self) -> Holds {
        match self {
            Self::List(items) => items.summary().holds(items.iter()),
            Self::Tuple(items) => items.summary().holds(items.iter()) | Holds::TUPLE,
            Self::Dict(dict) => dict.summary().holds(dict.values()),
            Self::Float(number) if !number.is_finite() => Holds::NOT_LITERAL,
            Self::Vaulted(_) => Holds::VAULTED,
            Self::Undefined(_) => Holds::UNDEFINED,
            Self::Omit => Holds::OMIT,
            Self::Object(_) if self.downcast::<Moment>().is_some() => Holds::NOT_LITERAL,
            Self::Object(_) => Holds::OBJECT,
            _ => Holds::default(),
        }
    }

    /// A digest of type, content, order and marks, so `1`, `true` and `1.0` differ. `None` for what
    /// may change, such as a view.
    pub fn fingerprint(&self) -> Option<u128> {
        let tagged = |tag: u64, bytes: &[u8]| Some(xxh3_128_with_seed(bytes, tag));
        match self {
            Self::Str(text) => Some(text.fingerprint()),
            Self::None => tagged(1, &[]),
            Self::Bool(flag) => tagged(2, &[u8::from(*flag)]),
            Self::Int(number) => tagged(3, &number.to_le_bytes()),
            Self::BigInt(number) => tagged(4, &number.to_signed_bytes_le()),
            Self::Float(number) => tagged(5, &number.to_le_bytes()),
            Self::Bytes(bytes) => tagged(6, bytes),
            Self::List(items) => tagged(7, &items.summary().fingerprint(items.iter())?.to_le_bytes()),
            Self::Tuple(items) => tagged(8, &items.summary().fingerprint(items.iter())?.to_le_bytes()),
            Self::Dict(dict) => {
                tagged(9, &dict.summary().fingerprint(dict.iter().flat_map(|(key, value)| [key, value]))?.to_le_bytes())
            }
            Self::Vaulted(vaulted) => tagged(10, vaulted.ciphertext.as_bytes()),
            Self::Undefined(undefined) if undefined.is_failure() => None,
            Self::Undefined(undefined) => tagged(11 + u64::from(undefined.is_lenient()), undefined.message.as_bytes()),
            Self::Omit => tagged(13, &[]),
            Self::Object(object) => tagged(14, &object.fingerprint()?.to_le_bytes()),
        }
    }
}

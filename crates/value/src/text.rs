//! Text, with where it came from.

use std::borrow::Borrow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

use callsheet_source::Span;
use compact_str::CompactString;
use xxhash_rust::xxh3::xxh3_64;

use crate::Holds;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Trust {
    /// Made by us. Never a template, and taints nothing.
    #[default]
    Plain,
    /// Written in the project or on the command line. The only text that is rendered.
    Trusted,
    /// From a host, a lookup or `!unsafe`. Never a template, and in classic it taints a render that reads it.
    Unsafe,
}

/// Subclasses of Python's `str` that templates can tell apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Form {
    #[default]
    Ordinary,
    /// From `string`, `to_json` and their kin: classic never reads it as a literal.
    Verbatim,
    /// Already escaped for HTML.
    Markup,
    /// The whole plaintext of an inline vault, which `to_yaml` can be asked to hide.
    Decrypted,
}

/// Shared text. Equality and hashing look at the characters alone.
#[derive(Clone)]
pub struct Str(Arc<Marked>);

struct Marked {
    text: CompactString,
    trust: Trust,
    secret: bool,
    form: Form,
    span: Option<Span>,
    /// Zero until asked for; then 1 without Jinja's delimiters, and 2 with.
    braces: AtomicU8,
    /// Zero until asked for.
    hash: AtomicU64,
}

pub(crate) fn hash_text(text: &str) -> u64 {
    xxh3_64(text.as_bytes()).max(1)
}

impl Str {
    pub fn new(text: impl Into<Box<str>>, trust: Trust, span: Option<Span>) -> Self {
        Self::build(text.into().into(), trust, false, span)
    }

    #[inline]
    fn build(text: CompactString, trust: Trust, secret: bool, span: Option<Span>) -> Self {
        Self::build_as(Form::Ordinary, text, trust, secret, span)
    }

    #[inline]
    fn build_as(form: Form, text: CompactString, trust: Trust, secret: bool, span: Option<Span>) -> Self {
        Self(Arc::new(Marked { text, trust, secret, form, span, braces: AtomicU8::new(0), hash: AtomicU64::new(0) }))
    }

    pub fn form(&self) -> Form {
        self.0.form
    }

    pub fn with_form(&self, form: Form) -> Self {
        Self::build_as(form, self.0.text.clone(), self.0.trust, self.0.secret, self.0.span)
    }

    /// Whether it is the text that stands for `omit` in classic.
    #[inline]
    pub fn is_omit(&self) -> bool {
        self.starts_with("__omit_") && self.as_str() == crate::repr::omit_token()
    }

    /// A hash of the characters, worked out once.
    #[inline]
    pub fn text_hash(&self) -> u64 {
        match self.0.hash.load(Relaxed) {
            0 => {
                let hash = hash_text(self);
                self.0.hash.store(hash, Relaxed);
                hash
            }
            known => known,
        }
    }

    /// Whether it holds `{{`, `{%` or `{#`, or starts with a `#jinja2:` header.
    #[inline]
    pub fn has_braces(&self) -> bool {
        match self.0.braces.load(Relaxed) {
            0 => {
                let opens = |(at, _)| matches!(self.as_bytes().get(at + 1), Some(b'{' | b'%' | b'#'));
                let found =
                    self.starts_with("#jinja2:") || self.match_indices('{').any(|found: (usize, &str)| opens(found));
                self.0.braces.store(1 + u8::from(found), Relaxed);
                found
            }
            known => known == 2,
        }
    }

    #[inline]
    pub(crate) fn holds(&self) -> Holds {
        let holds = Holds::text(self.0.trust, self.0.secret, self.0.trust != Trust::Unsafe && self.has_braces());
        if self.is_omit() { holds | Holds::OMIT } else { holds }
    }

    #[inline]
    pub fn as_str(&self) -> &str {
        &self.0.text
    }

    pub fn trust(&self) -> Trust {
        self.0.trust
    }

    /// Whether it came out of a vault.
    pub fn is_secret(&self) -> bool {
        self.0.secret
    }

    pub fn span(&self) -> Option<Span> {
        self.0.span
    }

    /// Other characters with the same marks and position, such as a part of this text.
    pub fn derive(&self, text: impl Into<Box<str>>) -> Self {
        Self::build(text.into().into(), self.0.trust, self.0.secret, self.0.span)
    }

    pub fn with_trust(&self, trust: Trust) -> Self {
        if self.trust() == trust {
            return self.clone();
        }
        Self::build_as(self.0.form, self.0.text.clone(), trust, self.0.secret, self.0.span)
    }

    pub fn as_secret(&self) -> Self {
        Self::build_as(self.0.form, self.0.text.clone(), self.0.trust, true, self.0.span)
    }
}

impl From<&str> for Str {
    #[inline]
    fn from(text: &str) -> Self {
        Self::build(text.into(), Trust::Plain, false, None)
    }
}

impl From<String> for Str {
    #[inline]
    fn from(text: String) -> Self {
        Self::build(text.into(), Trust::Plain, false, None)
    }
}

impl Deref for Str {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl Borrow<str> for Str {
    fn borrow(&self) -> &str {
        self.as_str()
    }
}

impl PartialEq for Str {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.as_str() == other.as_str()
    }
}

impl Eq for Str {}

impl PartialOrd for Str {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Str {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.as_str().cmp(other)
    }
}

impl Hash for Str {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_str().hash(state);
    }
}

impl fmt::Display for Str {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

impl fmt::Debug for Str {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

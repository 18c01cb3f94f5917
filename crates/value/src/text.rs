//! Text, with where it came from.

use std::borrow::Borrow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use callsheet_source::Span;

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

/// Shared text. Equality and hashing look at the characters alone.
#[derive(Clone)]
pub struct Str(Arc<Marked>);

struct Marked {
    text: Box<str>,
    trust: Trust,
    secret: bool,
    span: Option<Span>,
}

impl Str {
    pub fn new(text: impl Into<Box<str>>, trust: Trust, span: Option<Span>) -> Self {
        Self(Arc::new(Marked { text: text.into(), trust, secret: false, span }))
    }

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
        Self(Arc::new(Marked { text: text.into(), ..*self.0 }))
    }

    pub fn with_trust(&self, trust: Trust) -> Self {
        if self.trust() == trust {
            return self.clone();
        }
        Self(Arc::new(Marked { text: self.0.text.clone(), trust, ..*self.0 }))
    }

    pub fn as_secret(&self) -> Self {
        Self(Arc::new(Marked { text: self.0.text.clone(), secret: true, ..*self.0 }))
    }
}

impl From<&str> for Str {
    fn from(text: &str) -> Self {
        Self::new(text, Trust::Plain, None)
    }
}

impl From<String> for Str {
    fn from(text: String) -> Self {
        Self::new(text, Trust::Plain, None)
    }
}

impl Deref for Str {
    type Target = str;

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
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.as_str() == other.as_str()
    }
}

impl Eq for Str {}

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

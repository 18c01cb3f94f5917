//! A version of ansible-core.

use std::fmt;

use callsheet_value::Dialect;

/// A pre-release counts as the release that it leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
}

impl Version {
    pub const fn new(major: u32, minor: u32, patch: u32) -> Self {
        Self { major, minor, patch }
    }

    /// Reads `2.18.4`, `2.19.0rc1` or `2.22.0.dev0`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split('.').map(|part| part.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok());
        Some(Self::new(numbers.next()??, numbers.next()??, numbers.next().flatten().unwrap_or(0)))
    }

    pub fn dialect(self) -> Dialect {
        if self >= Self::new(2, 19, 0) { Dialect::Modern } else { Dialect::Classic }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

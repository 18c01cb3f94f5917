/// Which line of ansible-core to behave as. Each crate turns this into named rules, once, in its `rules.rs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dialect {
    /// ansible-core 2.18 and earlier.
    Classic,
    /// ansible-core 2.19 and later.
    Modern,
}

impl Dialect {
    pub fn name(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::Modern => "modern",
        }
    }
}

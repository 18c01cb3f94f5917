use parking_lot::RwLock;

/// Bounds on one document.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Levels of lists and mappings.
    pub depth: usize,
    /// Values that aliases add to those written out.
    pub aliased_values: u64,
}

static CURRENT: RwLock<Limits> = RwLock::new(Limits { depth: 200, aliased_values: 20_000_000 });

impl Limits {
    pub fn current() -> Self {
        *CURRENT.read()
    }

    /// Makes these the bounds of everything that the process reads from now on.
    pub fn apply(self) {
        *CURRENT.write() = self;
    }
}

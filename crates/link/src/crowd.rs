//! Hundreds of threads may wait for hosts at once, and whatever each keeps for itself meanwhile adds up.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Fewer waiting threads than this are left as they are.
const CROWD: usize = 32;

static WAITING: AtomicUsize = AtomicUsize::new(0);
static LIGHTEN: OnceLock<fn()> = OnceLock::new();

/// Names what a thread calls as it joins a crowd, so that the allocator can lend its spare memory to others.
pub fn lighten_crowds_with(lighten: fn()) {
    LIGHTEN.get_or_init(|| lighten);
}

/// Runs something that puts this thread to sleep, and allocates next to nothing first.
pub fn asleep<T>(wait: impl FnOnce() -> T) -> T {
    if WAITING.fetch_add(1, Relaxed) >= CROWD {
        LIGHTEN.get().inspect(|lighten| lighten());
    }
    let value = wait();
    WAITING.fetch_sub(1, Relaxed);
    value
}

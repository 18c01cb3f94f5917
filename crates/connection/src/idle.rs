//! Hundreds of threads may wait for hosts at once, and the free memory that the allocator keeps for each adds up.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// With fewer blocked threads than this, the hook is not worth its cost.
const HOOK_THRESHOLD: usize = 32;

static BLOCKED_THREADS: AtomicUsize = AtomicUsize::new(0);
static IDLE_HOOK: OnceLock<fn()> = OnceLock::new();

/// Sets what a thread calls before it blocks among many others. The program uses it to release the thread's free
/// memory.
pub fn set_idle_hook(hook: fn()) {
    IDLE_HOOK.get_or_init(|| hook);
}

/// Runs `wait`, which must block this thread and allocate next to nothing first.
pub fn while_blocked<T>(wait: impl FnOnce() -> T) -> T {
    if BLOCKED_THREADS.fetch_add(1, Relaxed) >= HOOK_THRESHOLD {
        IDLE_HOOK.get().inspect(|hook| hook());
    }
    let value = wait();
    BLOCKED_THREADS.fetch_sub(1, Relaxed);
    value
}

//! mimalloc, which gives each thread pages of its own. Only on Linux, where it was measured.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Lets other threads fill this one's pages. Hundreds of waiting threads would keep half a megabyte each.
#[allow(unsafe_code)]
pub fn lend_pages() {
    // SAFETY: a thread may give up its own heap's pages at any time outside the allocator. Live blocks stay valid.
    unsafe { mimalloc::sys::mi_theap_quiescent_abandon(mimalloc::sys::mi_theap_get_default()) }
}

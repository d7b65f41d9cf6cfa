//! Giving memory back to the system.
#![allow(unsafe_code)]

/// Returns the free pages of the C library's allocator to the system, so that resident size falls.
///
/// glibc otherwise keeps them for as long as the process lives. With another C library this does
/// nothing, and another global allocator returns pages on its own schedule.
pub fn release_free_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `malloc_trim` takes the allocator's locks itself, and touches only free blocks.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Whether going from `held` bytes to `kept` is worth a walk through all of the allocator's free
/// blocks, and the page faults if the heap grows again.
#[cfg(any(feature = "arena", feature = "cache"))]
pub(crate) fn is_worth_releasing(held: rt_core::Bytes, kept: rt_core::Bytes) -> bool {
    held.saturating_sub(kept) >= held.scale(1.0 / 16.0).max(rt_core::Bytes::mib(1))
}

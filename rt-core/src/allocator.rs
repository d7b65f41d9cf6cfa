//! The counting allocator.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};

use crate::memory::{self, Owner};

/// The owner is kept behind the block, where it costs no padding whatever the alignment.
const TRAILER: usize = size_of::<Owner>();

/// Charges every block to the memory domain of the thread that allocates it, and gives it back to
/// that domain whichever thread frees it.
///
/// It never refuses a block, since Rust would abort. It counts the sizes that the program asks
/// for, and adds one pointer to each block.
///
/// ```
/// use rt_core::{Allocator, Domain};
///
/// #[global_allocator]
/// static ALLOCATOR: Allocator = Allocator::system();
///
/// fn main() {
///     let cache = Domain::builder("memory/cache").build();
///     let block = cache.scope(|| vec![0_u8; 1000]);
///     assert_eq!(cache.used(), 1000);
///     drop(block);
///     assert_eq!(cache.used(), 0);
/// }
/// ```
#[derive(Debug, Default)]
pub struct Allocator<A = System>(A);

impl Allocator {
    /// Counts on top of the system's allocator.
    pub const fn system() -> Self {
        Self(System)
    }
}

impl<A> Allocator<A> {
    /// Counts on top of `inner`.
    pub const fn new(inner: A) -> Self {
        Self(inner)
    }
}

/// The layout of a block of `size` bytes with its trailer, unless that is too large to exist.
#[inline(always)]
fn padded(size: usize, align: usize) -> Option<Layout> {
    // `size` is at most `isize::MAX`, so the sum cannot wrap.
    let size = size + TRAILER;
    // SAFETY: `align` comes from a layout, and the condition is the other rule for one.
    (size <= isize::MAX as usize - (align - 1))
        .then(|| unsafe { Layout::from_size_align_unchecked(size, align) })
}

/// Allocates a block with `allocate`, charges for it and writes its trailer.
///
/// # Safety
/// `allocate` returns null or a block that is valid for the layout that it is given.
#[inline(always)]
unsafe fn new_block(layout: Layout, allocate: impl FnOnce(Layout) -> *mut u8) -> *mut u8 {
    let block = padded(layout.size(), layout.align()).map_or(std::ptr::null_mut(), allocate);
    if !block.is_null() {
        let owner = memory::charge(layout.size() as u64);
        // SAFETY: the block has room for the trailer behind the caller's bytes.
        unsafe { block.add(layout.size()).cast::<Owner>().write_unaligned(owner) };
    }
    block
}

/// The owner of a block, and the layout that the inner allocator knows it by.
///
/// # Safety
/// `block` is live, and came from an [`Allocator`] with `layout`.
#[inline(always)]
unsafe fn old_block(block: *mut u8, layout: Layout) -> (Owner, Layout) {
    // SAFETY: the trailer was written, and the padded layout checked, when the block was made.
    unsafe {
        let owner = block.add(layout.size()).cast::<Owner>().read_unaligned();
        (owner, Layout::from_size_align_unchecked(layout.size() + TRAILER, layout.align()))
    }
}

// SAFETY: every block comes from the inner allocator with the caller's alignment and at least the
// caller's size, and goes back to it with the same padded layout. Counting never unwinds: the only
// foreign code that it runs is the overrun hook, whose panics are caught.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Allocator<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: a padded layout is never empty.
        unsafe { new_block(layout, |padded| self.0.alloc(padded)) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: a padded layout is never empty.
        unsafe { new_block(layout, |padded| self.0.alloc_zeroed(padded)) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller passes a live block of ours with its layout.
        unsafe {
            let (owner, padded) = old_block(block, layout);
            memory::release(owner, layout.size() as u64);
            self.0.dealloc(block, padded);
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        let Some(wanted) = padded(size, layout.align()) else { return std::ptr::null_mut() };
        // SAFETY: the caller passes a live block of ours with its layout, and `wanted` is a valid
        // layout with room for the trailer. On failure the old block is untouched.
        unsafe {
            let (owner, padded) = old_block(block, layout);
            let block = self.0.realloc(block, padded, wanted.size());
            if !block.is_null() {
                let owner = memory::resize(owner, layout.size() as u64, size as u64);
                block.add(size).cast::<Owner>().write_unaligned(owner);
            }
            block
        }
    }
}

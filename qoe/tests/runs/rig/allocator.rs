//! Lets one binary be a program with `qoe::Allocator`, and one without.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::CStr;
use std::sync::OnceLock;

/// A process that starts with this variable set uses `qoe::Allocator`.
pub(super) const COUNTED: &CStr = c"QOE_TEST_COUNTED";

#[global_allocator]
static ALLOCATOR: Either = Either;

struct Either;

fn chosen() -> &'static dyn GlobalAlloc {
    static COUNTING: qoe::Allocator = qoe::Allocator::system();
    static IS_COUNTED: OnceLock<bool> = OnceLock::new();
    // SAFETY: the first allocation comes before any other thread, which could change the environment.
    // `std::env` would allocate.
    let is_set = || unsafe { !libc::getenv(COUNTED.as_ptr()).is_null() };
    if *IS_COUNTED.get_or_init(is_set) { &COUNTING } else { &System }
}

// SAFETY: every call of a process goes, unchanged, to one and the same allocator.
unsafe impl GlobalAlloc for Either {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { chosen().alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { chosen().alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { chosen().realloc(block, layout, size) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { chosen().dealloc(block, layout) }
    }
}

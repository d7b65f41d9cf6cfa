//! A decision runs on the program's thread, where it must leave the allocator alone.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use rt_policy::HeapReading;

use crate::program::{Program, recurring};

struct Counting;

thread_local!(static BLOCKS: Cell<u64> = const { Cell::new(0) });

#[allow(unsafe_code)]
// SAFETY: each call is passed on to the system's allocator as it is.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        BLOCKS.set(BLOCKS.get() + 1);
        // SAFETY: the caller keeps to the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps to the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn auto_decides_without_allocating() {
    let mut run = Program::new("{ min: 1MiB }", 1).run(&[&recurring(5000)]);
    let before = BLOCKS.get();
    run.parts[0].resizer.decide(&HeapReading::default(), None);
    assert!(before > 0 && BLOCKS.get() == before);
}

//! The sensors against the running kernel.

mod process;
mod rewrite;

use parking_lot::Mutex;
use rt_core::Bytes;

/// The sensors see the whole process, so each test holds this.
static ALONE: Mutex<()> = Mutex::new(());

const MIB: usize = 1 << 20;

/// Memory that is resident, and large enough for the allocator to unmap it when it is dropped.
fn resident(mib: usize) -> Vec<u8> {
    std::hint::black_box(vec![1; mib * MIB])
}

#[track_caller]
fn assert_near(actual: Bytes, mib: u64, within: u64) {
    let error = actual.get().abs_diff(Bytes::mib(mib).get());
    assert!(error <= Bytes::mib(within).get(), "{actual} is not within {within} of {mib} MiB");
}

//! The two heaps, through their public interface and against the kernel's count of resident memory.

mod arena;
mod cache;
mod curves;

use parking_lot::{Mutex, MutexGuard};
use rt_heap::Bytes;

/// Resident size belongs to the whole process, so the tests take turns.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock()
}

fn resident() -> Bytes {
    rt_host::usage().expect("/proc is mounted").memory
}

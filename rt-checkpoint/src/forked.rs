//! Whether this process is a child that writes a checkpoint.

use std::sync::atomic::{AtomicI32, Ordering};

/// The id of the parent. It is set in such a child only.
pub(crate) static PARENT: AtomicI32 = AtomicI32::new(0);

pub(crate) fn is_in_child() -> bool {
    PARENT.load(Ordering::Relaxed) != 0
}

//! Notices two `Arc`s or `Rc`s to one value that can change: [`Sharing`].
//!
//! serde writes such a value once for each pointer, so a restore would split it, and the copies would
//! drift apart. A serializer is told nothing of pointers or locks. But it is handed each field and
//! element with its type, and the name of that type tells.
#![allow(unsafe_code)]

use std::any::type_name;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::error::Fault;
use super::locks;

const POINTERS: [&str; 2] = ["alloc::sync::Arc<", "alloc::rc::Rc<"];

/// Where the types come from that can change behind a shared reference.
const CELLS: [&str; 5] =
    ["std::sync::", "core::cell::", "core::sync::atomic::", "lock_api::", "parking_lot::"];

/// What to do about shared values and locks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Care {
    #[default]
    None,
    RefuseSharing,
    /// As well, take no lock: the thread may be holding it.
    AvoidLocks,
}

#[derive(Default)]
pub(super) struct Sharing {
    care: Care,
    /// Counts the cells so far, to tell whether a pointer has led to one.
    cells: u64,
    shared: BTreeSet<usize>,
    has_skipped: bool,
}

/// A value that [`Sharing::enter`] has let in.
pub(super) struct Entered {
    pointee: Option<*const AtomicUsize>,
    cells: u64,
}

/// Whether values of this type need [`Sharing::enter`]. An optimised build knows at compile time.
#[inline(always)]
pub(super) fn may_matter<T: ?Sized>() -> bool {
    let name = type_name::<T>();
    let name = name.strip_prefix('&').unwrap_or(name);
    name.len() > POINTERS[1].len()
        && (name.starts_with("alloc::sync::Arc<")
            || name.starts_with("alloc::rc::Rc<")
            || name.starts_with("alloc::boxed::Box<std::sync::")
            || name.starts_with("std::sync::")
            || name.starts_with("core::cell::")
            || name.starts_with("core::sync::")
            || name.starts_with("lock_api::")
            || name.starts_with("parking_lot::"))
}

impl Sharing {
    pub(super) fn new(care: Care) -> Self {
        Self { care, ..Self::default() }
    }

    /// Call it before `value` is written. Says too whether it may be.
    pub(super) fn enter<T: ?Sized>(&mut self, value: &T) -> Result<(Entered, bool), Fault> {
        let entered = Entered { pointee: None, cells: self.cells };
        if self.care == Care::None {
            return Ok((entered, true));
        }
        locks::await_free(value, self.care == Care::RefuseSharing)?;
        // The types that serde passes through, as in `Arc<Mutex<…>>`.
        let is_cell = |layer: &&str| CELLS.iter().any(|home| layer.starts_with(home));
        let layers = type_name::<T>().trim_start_matches('&').split_inclusive('<');
        let mut layers = layers.take_while(|layer| {
            is_cell(layer) || POINTERS.contains(layer) || *layer == "alloc::boxed::Box<"
        });
        self.cells += layers.clone().filter(is_cell).count() as u64;
        let is_skipped = self.care == Care::AvoidLocks
            && layers.any(|layer| ["Mutex<", "RwLock<"].iter().any(|lock| layer.ends_with(lock)));
        self.has_skipped |= is_skipped;
        Ok((Entered { pointee: pointee(value), ..entered }, !is_skipped))
    }

    /// Call it after the value has been written, while it is still borrowed.
    pub(super) fn leave(&mut self, entered: &Entered) -> Result<(), Fault> {
        let Some(pointee) = entered.pointee.filter(|_| self.cells > entered.cells) else {
            return Ok(());
        };
        // SAFETY: the pointer is still borrowed, so its allocation lives. That is `repr(C)`, and starts
        // with the strong count, which only this thread can change unless it is atomic.
        let owners = unsafe { &*pointee }.load(Ordering::Relaxed);
        if owners > 1 && !self.shared.insert(pointee.addr()) {
            return Err(Fault::new(
                "it shares a value that can change with an earlier `Arc` or `Rc`, and a restore would \
                 give each its own; keep one in the state, and give the others #[serde(skip)] and \
                 clone it into them after `resume`",
            ));
        }
        Ok(())
    }

    /// Whether a lock was left out, and the addresses of the mutable values that have several owners.
    pub(super) fn into_findings(self) -> (bool, BTreeSet<usize>) {
        (self.has_skipped, self.shared)
    }
}

/// The allocation behind `value`, if that is an `Arc` or an `Rc`, or a reference to one.
fn pointee<T: ?Sized>(value: &T) -> Option<*const AtomicUsize> {
    let name = type_name::<T>();
    let (mut word, name) = match name.strip_prefix('&') {
        // SAFETY: `T` is a reference, whose first word is its address.
        Some(rest) => (unsafe { *std::ptr::from_ref(value).cast::<*const ()>() }, rest),
        None => (std::ptr::from_ref(value).cast::<()>(), name),
    };
    if !POINTERS.iter().any(|pointer| name.starts_with(pointer)) {
        return None;
    }
    // SAFETY: `word` is the address of a borrowed `Arc` or `Rc`, which is one pointer.
    word = unsafe { *word.cast::<*const ()>() };
    Some(word.cast())
}

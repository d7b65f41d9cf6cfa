//! What each thread keeps for itself: its slots, and whether it is being charged.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::ledger::Kind;
use crate::slot::Slot;
use crate::sync::per_thread;
use crate::tree::Node;
use crate::{Domain, Resource};

/// The size of the direct-mapped caches in front of a thread's map of slots.
pub(crate) const LANES: usize = 32;

type Lanes = [Cell<Option<&'static Slot>>; LANES];

/// It has no destructor, so reaching it costs nothing and works at any point in a thread's life.
pub(crate) struct Local {
    /// Zero until [`Local::identity`] is first called. Never used for a second thread.
    pub(crate) id: Cell<u64>,
    /// The slot that allocations draw on. `None` sends them down the slow path.
    pub(crate) heap: Cell<Option<&'static Slot>>,
    /// The domain of each built-in resource that the thread is bound to, if it chose one.
    pub(crate) bound: [Cell<Option<Domain>>; Resource::ALL.len()],
    /// Whether it is bound to any domain of the program's own resources.
    pub(crate) binds_own: Cell<bool>,
    pub(crate) unaccounted: Cell<bool>,
    pub(crate) in_callback: Cell<bool>,
    /// Set by the allocator whenever it serves an unaccounted block.
    pub(crate) allocator_seen: Cell<bool>,
    requests: Lanes,
    blocks: Lanes,
}

impl Local {
    const fn new() -> Self {
        Self {
            id: Cell::new(0),
            heap: Cell::new(None),
            bound: [const { Cell::new(None) }; _],
            binds_own: Cell::new(false),
            unaccounted: Cell::new(false),
            in_callback: Cell::new(false),
            allocator_seen: Cell::new(false),
            requests: [const { Cell::new(None) }; LANES],
            blocks: [const { Cell::new(None) }; LANES],
        }
    }

    #[inline]
    pub(crate) fn identity(&self) -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        if self.id.get() == 0 {
            self.id.set(NEXT.fetch_add(1, Ordering::Relaxed));
        }
        self.id.get()
    }

    #[inline(always)]
    pub(crate) fn lane(&self, node: &Node, kind: Kind) -> &Cell<Option<&'static Slot>> {
        let lanes = match kind {
            Kind::Requests => &self.requests,
            Kind::Blocks => &self.blocks,
        };
        &lanes[node.id % LANES]
    }
}

/// Every slot of the thread. Dropping it hands them back.
struct Slots(RefCell<BTreeMap<(usize, Kind), &'static Slot>>);

impl Drop for Slots {
    fn drop(&mut self) {
        with(|local| {
            local.heap.set(None);
            local.requests.iter().chain(&local.blocks).for_each(|lane| lane.set(None));
        });
        for slot in self.0.take().into_values() {
            slot.node.tree.lock().retire(slot);
        }
    }
}

per_thread!(LOCAL: Local = Local::new());
per_thread!(SLOTS: Slots = Slots(RefCell::new(BTreeMap::new())));

#[inline(always)]
pub(crate) fn with<R>(work: impl Fn(&Local) -> R) -> R {
    // Only loom ever destroys it.
    LOCAL.try_with(&work).unwrap_or_else(|_| work(&Local::new()))
}

/// The calling thread's slot in `node`, or `None` if the thread is past having any.
#[inline]
pub(crate) fn slot(node: &'static Node, kind: Kind) -> Option<&'static Slot> {
    let cached = with(|local| local.lane(node, kind).get());
    cached.filter(|slot| std::ptr::eq(slot.node, node)).or_else(|| find_slot(node, kind))
}

#[cold]
fn find_slot(node: &'static Node, kind: Kind) -> Option<&'static Slot> {
    let _pause = Unaccounted::begin();
    let found = SLOTS.try_with(|slots| {
        *slots.0.borrow_mut().entry((node.id, kind)).or_insert_with(|| {
            // The allocator may be running on behalf of `thread::current` itself.
            let thread = (kind == Kind::Requests).then(std::thread::current);
            node.tree.lock_quietly().enrol(node.index, kind, thread)
        })
    });
    let slot = found.ok()?;
    with(|local| local.lane(node, kind).set(Some(slot)));
    Some(slot)
}

/// While it lives, the thread's allocations go uncounted and never enter the ledger.
pub(crate) struct Unaccounted {
    before: bool,
}

impl Unaccounted {
    #[inline]
    pub(crate) fn begin() -> Self {
        with(|local| {
            local.heap.set(None);
            Self { before: local.unaccounted.replace(true) }
        })
    }
}

impl Drop for Unaccounted {
    #[inline]
    fn drop(&mut self) {
        with(|local| local.unaccounted.set(self.before));
    }
}

/// Runs foreign code that must neither wait for units nor unwind into us. False if it panicked.
pub(crate) fn call_back(callback: impl FnOnce()) -> bool {
    let before = with(|local| local.in_callback.replace(true));
    let returned = catch_unwind(AssertUnwindSafe(callback)).is_ok();
    with(|local| local.in_callback.set(before));
    returned
}

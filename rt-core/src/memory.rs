//! Charging memory to domains, which is never refused.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::Once;

use crate::ledger::{Kind, Ledger};
use crate::slot::{Slot, Take};
use crate::tree::{Node, Quiet};
use crate::{Bytes, Resource, local, overrun, registry, sys};

/// The domain that a block was charged to, or `None` if it went uncounted.
pub(crate) type Owner = Option<&'static Node>;

/// No machine maps more at once, and sums of these cannot overflow in practice.
const LARGEST_CHARGE: u64 = 1 << 50;

/// Charges `size` bytes to the calling thread's memory domain.
#[inline(always)]
pub(crate) fn charge(size: u64) -> Owner {
    let Some(slot) = local::with(|local| local.heap.get()) else { return find_and_charge(size) };
    match slot.take(size) {
        Take::Done => {}
        take => top_up(slot, size, take),
    }
    Some(slot.node)
}

/// Gives `size` bytes back to `owner`, from any thread.
#[inline(always)]
pub(crate) fn release(owner: Owner, size: u64) {
    match local::with(|local| local.heap.get()) {
        Some(slot) if owner.is_some_and(|owner| std::ptr::eq(owner, slot.node)) => give(slot, size),
        _ => find_and_release(owner, size),
    }
}

/// Charges for a block that changed its size. Like a new one, it goes to the thread's domain.
#[inline(always)]
pub(crate) fn resize(owner: Owner, old: u64, new: u64) -> Owner {
    let payer = local::with(|local| local.heap.get()).map(|slot| slot.node).or_else(payer);
    if owner.map(Node::address) != payer.map(Node::address) {
        release(owner, old);
        charge(new)
    } else if new > old {
        charge(new - old)
    } else {
        release(owner, old - new);
        owner
    }
}

#[inline(always)]
fn give(slot: &'static Slot, size: u64) {
    if !slot.give(size) {
        pay_in(slot);
    }
}

#[inline]
fn payer() -> Owner {
    local::with(|local| {
        if local.unaccounted.get() {
            local.allocator_seen.set(true);
            return None;
        }
        Some(
            local.bound[Resource::Memory as usize]
                .get()
                .unwrap_or_else(|| Resource::Memory.root())
                .0,
        )
    })
}

#[cold]
#[inline(never)]
fn find_and_charge(size: u64) -> Owner {
    let node = payer()?;
    guard_forks();
    match local::slot(node, Kind::Blocks) {
        Some(slot) => {
            local::with(|local| local.heap.set(Some(slot)));
            charge(size);
        }
        None => book(node, |ledger| ledger.force(node, size)),
    }
    Some(node)
}

#[inline(never)]
fn find_and_release(owner: Owner, size: u64) {
    let Some(node) = owner else { return };
    if local::with(|local| local.unaccounted.get()) {
        return node.give_later(size);
    }
    match local::slot(node, Kind::Blocks) {
        Some(slot) => {
            if payer().is_some_and(|payer| std::ptr::eq(payer, node)) {
                local::with(|local| local.heap.set(Some(slot)));
            }
            give(slot, size);
        }
        None => book(node, |ledger| ledger.release(node, size)),
    }
}

#[cold]
#[inline(never)]
fn top_up(slot: &'static Slot, size: u64, take: Take) {
    if take == Take::Unsure && slot.kept_after_fence() {
        return;
    }
    book(slot.node, |ledger| {
        if !(ledger.settle(slot) && take == Take::Unsure) {
            ledger.force(slot.node, size);
        }
        ledger.lend(slot, size);
    });
}

#[cold]
#[inline(never)]
fn pay_in(slot: &'static Slot) {
    if !slot.kept_after_fence() {
        book(slot.node, |ledger| {
            ledger.settle(slot);
            ledger.review(slot.node);
            ledger.lend(slot, 0);
        });
    }
}

/// Changes the ledger from inside the allocator, where no code but the overrun hook may run.
fn book(node: &'static Node, change: impl FnOnce(&mut Ledger)) {
    let mut ledger = node.tree.lock_quietly();
    change(&mut ledger);
    let Some(effects) = ledger.effects.as_mut() else { return };
    let overruns = std::mem::take(&mut effects.overruns);
    let notices = std::mem::take(&mut effects.notices);
    drop(ledger);
    overruns.iter().for_each(overrun::report);
    if let Some(notifier) = node.tree.notifier.get().filter(|_| notices) {
        notifier.raise();
    }
}

/// Holds the ledger's lock across every `fork`, as malloc does with its own, so that the child
/// can allocate.
fn guard_forks() {
    thread_local!(static HELD: Cell<Option<ManuallyDrop<Quiet>>> = const { Cell::new(None) });
    extern "C" fn before() {
        HELD.set(Some(ManuallyDrop::new(registry::built_in(Resource::Memory).tree.lock_quietly())));
    }
    extern "C" fn after() {
        drop(HELD.take().map(ManuallyDrop::into_inner));
    }
    static REGISTER: Once = Once::new();
    REGISTER.call_once(|| sys::around_fork(before, after));
}

/// Memory that is charged to a domain until this is dropped, on any thread.
#[must_use = "the memory is given back as soon as the charge is dropped"]
pub struct Charge {
    owner: Owner,
    size: u64,
}

/// Charges memory that did not come from the allocator, such as a mapping, to the calling thread's
/// memory domain. It is never refused, and may fire the overrun hook.
pub fn charge_memory(size: Bytes) -> Charge {
    let size = size.get().min(LARGEST_CHARGE);
    Charge { owner: charge(size), size }
}

impl Drop for Charge {
    fn drop(&mut self) {
        release(self.owner, self.size);
    }
}

impl std::fmt::Debug for Charge {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let domain = self.owner.map(crate::Domain);
        f.debug_struct("Charge").field("domain", &domain).field("size", &self.size).finish()
    }
}

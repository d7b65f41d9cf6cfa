//! Units that are held, and units that are guaranteed.

use std::fmt;
use std::mem::ManuallyDrop;

use crate::slot::{Mode, Slot};
use crate::{Domain, local};

/// Units of a domain. Dropping it, on any thread, gives them back unless the resource is used up.
#[must_use = "the units go back as soon as the guard is dropped"]
pub struct Guard {
    pub(crate) slot: &'static Slot,
    pub(crate) amount: u64,
}

impl Guard {
    /// The units that it holds.
    pub fn amount(&self) -> u64 {
        self.amount
    }

    /// The domain that they came from.
    pub fn domain(&self) -> Domain {
        Domain(self.slot.node)
    }

    /// Keeps `used` units and returns the rest as if they had never been granted, even to a rate or
    /// a resource that is used up. What is kept is rounded up to the resource's granularity.
    pub fn shrink_to(&mut self, used: u64) {
        let tree = self.slot.node.tree;
        let kept = used.checked_next_multiple_of(tree.attributes.granularity).unwrap_or(u64::MAX);
        if kept < self.amount {
            let unused = std::mem::replace(&mut self.amount, kept) - kept;
            tree.lock().refund(self.slot, unused);
        }
    }
}

/// The unit of a running thread. It is dropped where code is cold and every page that is touched
/// costs a TLB miss, so the way back is inlined.
pub(crate) struct Seat(ManuallyDrop<Guard>);

impl From<Guard> for Seat {
    #[inline]
    fn from(guard: Guard) -> Self {
        Self(ManuallyDrop::new(guard))
    }
}

impl Drop for Seat {
    #[inline(always)]
    fn drop(&mut self) {
        give_from_another_thread(self.0.slot, self.0.amount);
    }
}

impl Drop for Guard {
    #[inline(always)]
    fn drop(&mut self) {
        let Self { slot, amount } = *self;
        // One way out keeps the drop glue small enough to be inlined.
        if !(is_mine(slot) && slot.give(amount)) {
            finish_giving(slot, amount);
        }
    }
}

#[inline(always)]
fn is_mine(slot: &Slot) -> bool {
    slot.is_owned_by(local::with(|local| local.id.get()))
}

#[cold]
#[inline(never)]
fn finish_giving(slot: &'static Slot, amount: u64) {
    if is_mine(slot) { settle(slot, amount) } else { give_from_another_thread(slot, amount) }
}

#[inline(always)]
fn give_from_another_thread(slot: &'static Slot, amount: u64) {
    let node = slot.node;
    if node.tree.attributes.disposable && amount > 0 {
        slot.note_returned(amount);
        // The ledger must hear of it if the slot is waiting to be recycled.
        if !(slot.has_owner() && node.tally.give(amount)) {
            take_in(slot, amount);
        }
    }
}

#[cold]
#[inline(never)]
fn take_in(slot: &'static Slot, amount: u64) {
    slot.node.tree.lock().take_in(slot, amount);
}

/// Follows a return that the slot could not keep.
fn settle(slot: &'static Slot, amount: u64) {
    if slot.serves(slot.node, Mode::Scarce) || slot.serves(slot.node, Mode::Tallied) {
        slot.empty();
        slot.note_tallied(amount.wrapping_neg());
        if !slot.node.tally.give(amount) {
            take_in(slot, amount);
        }
    } else if !slot.kept_after_fence() {
        let mut ledger = slot.node.tree.lock();
        ledger.settle(slot);
        ledger.review(slot.node);
        ledger.wake_heads(slot.node);
        ledger.lend(slot, amount);
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guard")
            .field("domain", &self.domain())
            .field("amount", &self.amount)
            .finish()
    }
}

/// A guarantee from [`Domain::reserve`], which lasts until it is dropped or the domain ends.
#[derive(Debug)]
#[must_use = "the guarantee ends as soon as the reservation is dropped"]
pub struct Reservation {
    pub(crate) domain: Domain,
    pub(crate) amount: u64,
    pub(crate) epoch: u64,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let node = self.domain.0;
        node.tree.lock().unreserve(node, self.amount, self.epoch);
    }
}

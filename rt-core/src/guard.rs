//! Units that are held, and units that are guaranteed.

use std::fmt;

use crate::slot::Slot;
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

impl Drop for Guard {
    #[inline(always)]
    fn drop(&mut self) {
        let Self { slot, amount } = *self;
        if !slot.is_owned_by(local::with(|local| local.id.get())) {
            give_from_afar(slot, amount);
        } else if !slot.give(amount) {
            settle(slot, amount);
        }
    }
}

#[cold]
#[inline(never)]
fn give_from_afar(slot: &'static Slot, amount: u64) {
    let tree = slot.node.tree;
    if tree.attributes.disposable && amount > 0 {
        tree.lock().give_back(slot, amount);
    }
}

#[cold]
#[inline(never)]
fn settle(slot: &'static Slot, amount: u64) {
    if !slot.kept_after_fence() {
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

//! Waiting in turn. A request stands in the queue of the account that holds it up, so it delays
//! only those who draw on that account, and it keeps its ticket when it moves to another.

use std::task::Waker;

use super::{Ledger, lineage};
use crate::tree::Node;

/// Where a request is waiting.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub(crate) ticket: u64,
    account: usize,
}

impl Ledger {
    /// Queues a request at `at`. Returns its place, whether it is the first there, and the waker
    /// that it had before, which is to be dropped unlocked.
    pub(crate) fn enqueue(
        &mut self,
        place: Option<Place>,
        at: &'static Node,
        waker: Waker,
    ) -> (Place, bool, Option<Waker>) {
        let moved = place.filter(|place| place.account != at.index);
        let old = moved.and_then(|place| self.dequeue(place));
        self.serial += 1;
        let ticket = place.map_or(self.serial, |place| place.ticket);
        // From here on every return must pass through the ledger, to wake the queue.
        if self.accounts[at.index].open_to_requests > 0 {
            self.recall(at.index);
        }
        let queue = &mut self.accounts[at.index].queue;
        let old = queue.insert(ticket, Some(waker)).flatten().or(old);
        (Place { ticket, account: at.index }, queue.keys().next() == Some(&ticket), old)
    }

    /// Removes a request from its queue. Returns its waker, which is to be dropped unlocked.
    pub(crate) fn dequeue(&mut self, place: Place) -> Option<Waker> {
        let waker = self.accounts[place.account].queue.remove(&place.ticket).flatten();
        self.wake_head(place.account);
        waker
    }

    /// Lets the first request of each queue at or above `node` ask again.
    #[inline]
    pub(crate) fn wake_heads(&mut self, node: &'static Node) {
        for index in lineage(node) {
            if self.accounts[index].queue.is_empty() {
                continue;
            }
            // Units that return to a reservation serve its domain, wherever that stands in line.
            if lineage(node).any(|index| self.accounts[index].spare() > 0) {
                self.wake_all(index);
            } else {
                self.wake_head(index);
            }
        }
    }

    fn wake_head(&mut self, index: usize) {
        if let Some(waker) = self.accounts[index].queue.values_mut().next().and_then(Option::take) {
            self.effects().wakers.push(waker);
        }
    }

    pub(super) fn wake_all(&mut self, index: usize) {
        for waker in self.accounts[index].queue.values_mut().filter_map(Option::take) {
            self.effects.get_or_insert_default().wakers.push(waker);
        }
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.interrupted
    }

    pub(crate) fn set_interrupted(&mut self, interrupted: bool) {
        self.interrupted = interrupted;
        (0..self.len()).for_each(|index| self.wake_all(index));
    }
}

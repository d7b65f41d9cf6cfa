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
    /// Queues a request at `at`. Returns its place, and whether it is the first there.
    ///
    /// The request has just failed to get by, so no credit for requests is out at or below `at`, and
    /// none is given while anyone waits there. Every return thus reaches the ledger, and the queue.
    pub(crate) fn enqueue(
        &mut self,
        place: Option<Place>,
        at: &'static Node,
        waker: Waker,
    ) -> (Place, bool) {
        if let Some(place) = place.filter(|place| place.account != at.index) {
            self.dequeue(place);
        }
        self.serial += 1;
        let ticket = place.map_or(self.serial, |place| place.ticket);
        debug_assert_eq!(self.accounts[at.index].open_to_requests, 0);
        let queue = &mut self.accounts[at.index].queue;
        let old = queue.insert(ticket, Some(waker)).flatten();
        let first = queue.keys().next() == Some(&ticket);
        self.discard(old);
        (Place { ticket, account: at.index }, first)
    }

    /// Ends the wait of a request that was granted, refused or dropped.
    #[cold]
    pub(crate) fn give_up_place(&mut self, place: Place) {
        self.waits.remove(&place.ticket);
        self.dequeue(place);
    }

    fn dequeue(&mut self, place: Place) {
        let waker = self.accounts[place.account].queue.remove(&place.ticket).flatten();
        self.discard(waker);
        self.wake_head(place.account);
    }

    fn discard(&mut self, waker: Option<Waker>) {
        if let Some(waker) = waker {
            self.effects().discarded.push(waker);
        }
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

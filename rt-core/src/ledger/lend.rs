//! Deciding how much credit a thread may have.

use std::sync::Arc;

use super::{Account, Kind, Ledger, lineage};
use crate::Resource;
use crate::closures::ClosureCache;
use crate::slot::{Mode, Slot};
use crate::tally::{MOST_TALLIED, Opening};

/// The credit that a thread gets at once for allocations, if the limits leave room.
const BLOCK_BATCH: u64 = 1 << 20;

/// The same for requests, in multiples of the last one.
const REQUEST_BATCH: u64 = 1024;

/// Keeps the sums of caps from overflowing.
const LARGEST_BATCH: u64 = 1 << 40;

impl Account {
    fn sees_every_request(&self) -> bool {
        !self.code.histories.is_empty()
            || !self.operator.histories.is_empty()
            || self.ended
            || !self.queue.is_empty()
            || self.drawn > self.ceiling()
            || self.watchers.iter().any(|watcher| watcher.mark().is_none())
    }
}

impl Ledger {
    /// Opens the acting thread's settled slot, if every account above it can do with credit out.
    #[inline]
    pub(crate) fn lend(&mut self, slot: &'static Slot, last_amount: u64) {
        // A thread's unit always comes back from another thread, which credit would make take the lock.
        let handed_over = self.resource == Some(Resource::Threads)
            && self.accounts[slot.node.index].closures.is_none();
        if handed_over && self.is_unlent(slot) && self.open_tally(slot, Opening::Closures(0)) {
            return;
        }
        if self.share_while_scarce(slot) {
            return;
        }
        if let Some(mode) = self.mode(slot, false) {
            self.open(slot, last_amount, mode);
        }
    }

    /// The same for a domain with closures, which need to know its use. A thread that has the domain
    /// to itself gets sole credit, and threads that compete share the tally.
    pub(crate) fn lend_under_closures(
        &mut self,
        slot: &'static Slot,
        last_amount: u64,
    ) -> Option<ClosureCache> {
        let closures = self.accounts[slot.node.index].closures.clone()?;
        if !self.is_unlent(slot) {
            return None;
        }
        let contended = self.accounts[slot.node.index].cooling > 0;
        let opened = if contended || self.resource == Some(Resource::Threads) {
            self.open_tally(slot, Opening::Closures(Arc::as_ptr(&closures).addr()))
        } else {
            self.mode(slot, true) == Some(Mode::Plain) && self.open(slot, last_amount, Mode::Sole)
        };
        opened.then(|| ClosureCache {
            slot,
            closures,
            use_and_credit: self.accounts[slot.node.index].drawn,
        })
    }

    /// Whether the account's `drawn` is its use, and only requests can change it.
    pub(super) fn is_unlent(&self, slot: &Slot) -> bool {
        let account = &self.accounts[slot.node.index];
        account.slack == 0 && account.reserved == 0 && self.resource != Some(Resource::Memory)
    }

    pub(super) fn open_tally(&mut self, slot: &Slot, opening: Opening) -> bool {
        let (node, used) = (slot.node, self.accounts[slot.node.index].drawn);
        let mut rise = MOST_TALLIED.saturating_sub(used);
        for index in lineage(node) {
            let (account, own) = (&self.accounts[index], index == node.index);
            // The use may fall all the way unseen, so no mark may lie below it.
            let lowest_mark = account.marks().fold(account.ceiling(), u64::min);
            let Some(room) = lowest_mark.checked_sub(account.drawn) else { return false };
            let has_closures_above = !own && account.closures.is_some();
            if has_closures_above || account.sees_every_request() || account.has_rates() {
                return false;
            }
            rise = rise.min(if own { room } else { room / 4 });
        }
        let top = used + rise;
        let is_useful = match opening {
            Opening::Closures(_) => top > 0,
            Opening::AtLimit => top == self.accounts[node.index].ceiling(),
        };
        if !is_useful || top > MOST_TALLIED || self.attributes.granularity > 1 {
            return false;
        }
        self.raise(node.index, rise);
        for index in lineage(node) {
            // Any slack shows that there is something to call in, also under a limit of zero.
            self.accounts[index].slack += top.max(1);
            self.accounts[index].open_to_requests += 1;
        }
        self.accounts[node.index].tally_top = Some(top);
        self.serial += 1;
        node.tally.open(used, top, opening, self.serial);
        slot.set_mode(if opening == Opening::AtLimit { Mode::Scarce } else { Mode::Tallied });
        true
    }

    /// How the slot could be opened, if at all. Each call is one step of cooling down.
    #[inline]
    fn mode(&mut self, slot: &Slot, sole: bool) -> Option<Mode> {
        let for_requests = self.line(slot).kind == Kind::Requests;
        let (mut barred, mut paced) = (for_requests && self.attributes.granularity > 1, false);
        for index in lineage(slot.node) {
            let account = &mut self.accounts[index];
            if for_requests && account.closures.is_some() && !(sole && index == slot.node.index) {
                return None;
            }
            barred |= account.cooling > 0 || (for_requests && account.sees_every_request());
            paced |= for_requests && account.has_rates();
            account.cooling = account.cooling.saturating_sub(1);
        }
        // CPU time is spent first and booked later, and tokens would let a thread outrun its debt.
        barred |= paced && self.resource == Some(Resource::CpuTime);
        (!barred).then_some(if paced { Mode::Paced } else { Mode::Plain })
    }

    fn open(&mut self, slot: &Slot, last_amount: u64, mode: Mode) -> bool {
        let for_requests = self.line(slot).kind == Kind::Requests;
        let batch = match for_requests {
            true => last_amount.saturating_mul(REQUEST_BATCH).min(LARGEST_BATCH),
            false => BLOCK_BATCH,
        };
        let (rise, fall) = self.leeway(slot, batch, for_requests);
        let (cap, mut tokens) = (rise + fall, 0);
        if mode == Mode::Paced {
            tokens = LARGEST_BATCH;
            for index in lineage(slot.node) {
                tokens = self.accounts[index]
                    .buckets()
                    .fold(tokens, |n, bucket| n.min(bucket.lendable()));
            }
        }
        if cap == 0 || (mode == Mode::Paced && tokens < last_amount) {
            return false;
        }
        self.draw(slot, rise);
        let line = self.line(slot);
        (line.cap, line.tokens) = (cap, tokens);
        self.accounts[slot.node.index].sole = mode == Mode::Sole;
        for index in lineage(slot.node) {
            let account = &mut self.accounts[index];
            account.slack += cap;
            account.open_to_requests += usize::from(for_requests);
            if tokens > 0 {
                account.buckets().for_each(|bucket| bucket.lend(tokens));
            }
        }
        slot.open(rise, cap, tokens, mode);
        true
    }

    /// How far the use may rise and fall unseen. Each thread leaves most of the way to others.
    fn leeway(&self, slot: &Slot, batch: u64, for_requests: bool) -> (u64, u64) {
        let (mut rise, mut fall) = (batch, batch);
        for index in lineage(slot.node) {
            let account = &self.accounts[index];
            let ceiling = (for_requests || account.open_to_requests > 0).then(|| account.ceiling());
            for mark in account.marks().chain(ceiling) {
                match mark.checked_sub(account.drawn) {
                    Some(room) => rise = rise.min(room / 4),
                    None => {
                        let lowest = account.drawn.saturating_sub(account.slack);
                        fall = fall.min(lowest.saturating_sub(mark + 1) / 4);
                    }
                }
            }
        }
        (rise, fall)
    }
}

//! Deciding how much credit a thread may have.

use super::{Account, Kind, Ledger, lineage};
use crate::Resource;
use crate::judge::Sole;
use crate::slot::{Mode, Slot};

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
        if let Some(mode) = self.mode(slot, false) {
            self.open(slot, last_amount, mode);
        }
    }

    /// The same for a domain with closures, which need to know its use: the thread gets credit only
    /// if no other has any.
    pub(crate) fn lend_solely(&mut self, slot: &'static Slot, last_amount: u64) -> Option<Sole> {
        let account = &self.accounts[slot.node.index];
        let possible = account.judges.is_some()
            && account.slack == 0
            && account.reserved == 0
            && self.resource != Some(Resource::Memory)
            && self.mode(slot, true) == Some(Mode::Plain);
        if !(possible && self.open(slot, last_amount, Mode::Sole)) {
            return None;
        }
        let account = &self.accounts[slot.node.index];
        Some(Sole { slot, judges: account.judges.clone()?, use_and_credit: account.drawn })
    }

    /// How the slot could be opened, if at all. Each call is one step of cooling down.
    #[inline]
    fn mode(&mut self, slot: &Slot, sole: bool) -> Option<Mode> {
        let for_requests = self.line(slot).kind == Kind::Requests;
        let (mut barred, mut paced) = (for_requests && self.attributes.granularity > 1, false);
        for index in lineage(slot.node) {
            let account = &mut self.accounts[index];
            if for_requests && account.judges.is_some() && !(sole && index == slot.node.index) {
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

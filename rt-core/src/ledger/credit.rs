//! The ledger's side of the threads' slots: enrolling them, settling them and calling them in.

use std::thread::Thread;

use super::{Account, Ledger, lineage};
use crate::Domain;
use crate::refusal::Consumer;
use crate::slot::Slot;
use crate::sync::{self, Ordering, fence, heavy_fence};
use crate::tree::Node;

/// Changes made under the lock after credit ran short, which pay for the barrier that it cost.
/// Tests shorten it, so that a few steps pass through every state.
pub(super) const COOLING: u32 = if cfg!(test) { 1 } else { 1024 };

/// What a slot's credit is for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    /// Requests, which may be refused, and are given back to the slot that they came from.
    Requests,
    /// Allocations, which only limits and thresholds need to hear of.
    Blocks,
}

/// The ledger's side of a slot.
pub(super) struct Line {
    slot: &'static Slot,
    pub(super) kind: Kind,
    /// Zero while the slot is closed.
    pub(super) cap: u64,
    /// The tokens that it was lent by every rate above it.
    pub(super) tokens: u64,
    /// The credit that the slot showed when it was called in, until its owner settles.
    seen: u64,
    /// With [`Slot::unbooked`], the credit and the live guards of a slot for requests. It wraps.
    drawn: u64,
    thread: Option<Thread>,
    retired: bool,
}

impl Line {
    fn held(&self) -> u64 {
        self.drawn.wrapping_add(self.slot.unbooked())
    }

    pub(super) fn idle(&self) -> u64 {
        if self.cap == 0 { 0 } else { self.slot.credit() }
    }
}

impl Account {
    /// Whether idle credit leaves it open if the use is above `mark`.
    pub(super) fn straddles(&self, mark: u64) -> bool {
        self.drawn > mark && self.drawn.saturating_sub(self.slack) <= mark
    }

    /// The levels of use whose crossing must be noticed.
    pub(super) fn marks(&self) -> impl Iterator<Item = u64> {
        let limits = self.code.limit.into_iter().chain(self.operator.limit);
        let limits = limits.map(|limit| limit.saturating_add(self.outside));
        limits.chain(self.watchers.iter().filter_map(|watcher| watcher.mark()))
    }
}

impl Ledger {
    /// Gives the acting thread a slot, which starts closed.
    pub(crate) fn enrol(
        &mut self,
        index: usize,
        kind: Kind,
        thread: Option<Thread>,
    ) -> &'static Slot {
        let account = &mut self.accounts[index];
        let recycled = account.free_lines.pop().map(|line| account.lines[line].slot);
        let slot = recycled
            .unwrap_or_else(|| Box::leak(Box::new(Slot::new(account.node, account.lines.len()))));
        let drawn = slot.unbooked().wrapping_neg();
        let line = Line { slot, kind, cap: 0, tokens: 0, seen: 0, drawn, thread, retired: false };
        match account.lines.get_mut(slot.line) {
            Some(old) => *old = line,
            None => account.lines.push(line),
        }
        slot.set_owner(self.attributes.disposable.then_some(self.holder));
        slot
    }

    /// Takes back the slot of a thread that is ending. It is recycled once its guards are gone.
    pub(crate) fn retire(&mut self, slot: &'static Slot) {
        self.settle(slot);
        slot.set_owner(None);
        self.line(slot).retired = true;
        self.recycle(slot);
        self.review(slot.node);
    }

    fn recycle(&mut self, slot: &Slot) {
        let has_guards = self.attributes.disposable;
        let line = self.line(slot);
        if line.retired && !(has_guards && line.kind == Kind::Requests && line.held() != 0) {
            (line.retired, line.thread) = (false, None);
            self.accounts[slot.node.index].free_lines.push(slot.line);
        }
    }

    #[inline(always)]
    pub(super) fn line(&mut self, slot: &Slot) -> &mut Line {
        &mut self.accounts[slot.node.index].lines[slot.line]
    }

    #[inline]
    pub(super) fn draw(&mut self, slot: &Slot, amount: u64) {
        let line = self.line(slot);
        line.drawn = line.drawn.wrapping_add(amount);
        self.raise(slot.node.index, amount);
    }

    #[inline]
    fn undraw(&mut self, slot: &Slot, amount: u64) {
        let line = self.line(slot);
        line.drawn = line.drawn.wrapping_sub(amount);
        self.lower(slot.node.index, amount);
    }

    /// Books the return of units that were taken through `slot`, which may be another thread's.
    pub(crate) fn give_back(&mut self, slot: &'static Slot, amount: u64) {
        let line = self.line(slot);
        line.drawn = line.drawn.wrapping_sub(amount);
        self.take_in(slot, amount);
    }

    /// The same for units that the slot has been told of.
    pub(crate) fn take_in(&mut self, slot: &'static Slot, amount: u64) {
        let tally = &slot.node.tally;
        if self.accounts[slot.node.index].tally_top.is_some() {
            // It has been opened again, and closing it would send its other users here too.
            tally.give(amount);
        } else {
            tally.close();
            self.release(slot.node, amount);
            self.wake_heads(slot.node);
        }
        self.recycle(slot);
    }

    /// Closes the acting thread's own slot and books its credit, with all that was given to it.
    /// Returns whether the last take from it was counted.
    #[inline]
    pub(crate) fn settle(&mut self, slot: &'static Slot) -> bool {
        let credit = slot.empty();
        if self.line(slot).cap != 0 {
            slot.close();
            self.note_closed(slot);
        }
        self.disturb(slot.node);
        let seen = std::mem::take(&mut self.line(slot).seen);
        if credit > seen {
            self.undraw(slot, credit - seen);
        }
        credit >= seen
    }

    fn note_closed(&mut self, slot: &Slot) {
        let line = self.line(slot);
        let (cap, kind) = (std::mem::take(&mut line.cap), line.kind);
        let loan = (line.tokens > 0).then(|| (std::mem::take(&mut line.tokens), sync::now()));
        self.accounts[slot.node.index].sole = false;
        for index in lineage(slot.node) {
            if let Some((tokens, now)) = loan {
                self.accounts[index]
                    .buckets()
                    .for_each(|bucket| bucket.settle(tokens, slot.tokens(), now));
            }
            self.accounts[index].slack -= cap;
            self.accounts[index].open_to_requests -= usize::from(kind == Kind::Requests);
        }
    }

    /// Comes before any change to the use of `node`: nobody may go on with a stale idea of it.
    #[inline]
    pub(super) fn disturb(&mut self, node: &'static Node) {
        for index in lineage(node) {
            if self.accounts[index].sole {
                self.recall_under_pressure(index);
            }
            self.close_tally(index);
        }
    }

    /// Calls in all credit at or below an account, after which its `drawn` is its use.
    pub(super) fn recall(&mut self, index: usize) {
        if self.accounts[index].slack == 0 {
            return;
        }
        let mut slots = Vec::new();
        self.gather(index, &mut slots);
        let light = slots.iter().filter(|slot| slot.close()).count();
        fence(Ordering::SeqCst);
        if light > 0 {
            heavy_fence();
        }
        for slot in slots {
            let seen = slot.credit();
            self.line(slot).seen = seen;
            self.note_closed(slot);
            self.undraw(slot, seen);
        }
    }

    #[cold]
    pub(super) fn recall_under_pressure(&mut self, index: usize) {
        self.recall(index);
        self.accounts[index].cooling = COOLING;
    }

    /// Closes the tallies at or below an account, and lists the open slots.
    fn gather(&mut self, index: usize, slots: &mut Vec<&'static Slot>) {
        self.close_tally(index);
        let account = &self.accounts[index];
        if account.slack != 0 {
            slots.extend(account.lines.iter().filter(|line| line.cap != 0).map(|line| line.slot));
            for place in 0..account.children.len() {
                self.gather(self.accounts[index].children[place], slots);
            }
        }
    }

    #[inline]
    fn close_tally(&mut self, index: usize) {
        if let Some(top) = self.accounts[index].tally_top.take() {
            let node = self.accounts[index].node;
            self.lower(index, top - node.tally.close());
            for index in lineage(node) {
                self.accounts[index].slack -= top.max(1);
                self.accounts[index].open_to_requests -= 1;
            }
        }
    }

    /// Follows every change to the use of `node`: calls in credit that could now hide a crossing
    /// or serve a request over a limit, and tells the watchers.
    #[inline]
    pub(crate) fn review(&mut self, node: &'static Node) {
        for index in lineage(node) {
            let account = &self.accounts[index];
            if account.slack != 0 || !account.watchers.is_empty() {
                self.review_account(index);
            }
        }
    }

    pub(super) fn review_account(&mut self, index: usize) {
        loop {
            let account = &self.accounts[index];
            if (account.open_to_requests > 0 && account.drawn > account.ceiling())
                || account.marks().any(|mark| account.straddles(mark))
            {
                self.recall_under_pressure(index);
            }
            // A threshold that flips has a new mark.
            if !self.tell_watchers(index) {
                return;
            }
        }
    }

    /// The `count` largest holders of an account's units, largest first.
    pub(crate) fn largest(&self, index: usize, count: usize) -> Vec<(Consumer, u64)> {
        let account = &self.accounts[index];
        let mut largest: Vec<(Consumer, u64)> = Vec::with_capacity(count + 1);
        let total = self.used(index);
        let mut offer = |held: u64, consumer: &dyn Fn() -> Consumer| {
            let place = largest.partition_point(|&(_, other)| other >= held);
            if held > 0 && place < count {
                largest.insert(place, (consumer(), held));
                largest.truncate(count);
            }
            held
        };
        let mut named = offer(account.outside, &|| Consumer::Outside);
        for &child in &account.children {
            let held = self.used(child).max(self.accounts[child].reserved);
            named += offer(held, &|| Consumer::Domain(Domain(self.accounts[child].node)));
        }
        for line in &account.lines {
            if let Some(thread) = &line.thread {
                // Its counts may be changing, and then they need not add up.
                let held = line.held().wrapping_sub(line.idle());
                let held = if held > total { 0 } else { held };
                named += offer(held, &|| Consumer::Thread(thread.clone()));
            }
        }
        offer(total.saturating_sub(named), &|| Consumer::Domain(Domain(account.node)));
        largest
    }
}

//! Booking what was decided about a request: in the use, the rates and the histories.

use super::{Account, Ask, Block, Ledger, lineage};
use crate::constraint::Rules;
use crate::refusal::Cause;
use crate::slot::Slot;
use crate::tree::Node;
use crate::{Moment, OnLimit};

impl Ledger {
    /// Books a grant to the acting thread's settled `slot`.
    #[inline]
    pub(crate) fn grant(&mut self, slot: &'static Slot, amount: u64, now: Moment) {
        self.remember(slot.node, amount);
        self.draw(slot, amount);
        self.review(slot.node);
        for index in lineage(slot.node) {
            let account = &self.accounts[index];
            if account.drawn > account.ceiling() && self.stops(index) {
                self.check_overrun(index, 0);
            }
        }
        self.spend(slot.node, amount, now);
    }

    /// Guarantees `amount` more than the domain holds. Returns by how much `reserved` rose.
    pub(crate) fn reserve(&mut self, node: &'static Node, amount: u64) -> u64 {
        let account = &self.accounts[node.index];
        let rise = account.claim() + amount - account.reserved;
        self.adjust(node.index, |account| account.reserved += rise);
        self.review(node);
        for index in lineage(node) {
            if self.stops(index) {
                self.check_overrun(index, 0);
            }
        }
        rise
    }

    /// Takes `amount` from every rate at or above `node`.
    #[inline]
    pub(crate) fn spend(&mut self, node: &'static Node, amount: u64, now: Moment) {
        for index in lineage(node) {
            let Account { code, operator, .. } = &mut self.accounts[index];
            if code.buckets.is_empty() && operator.buckets.is_empty() {
                continue;
            }
            let mut overdrawn = None;
            for bucket in &mut code.buckets {
                bucket.refill(now);
                bucket.spend(amount);
            }
            for bucket in &mut operator.buckets {
                bucket.refill(now);
                let short = bucket.allows(amount) < amount;
                bucket.spend(amount);
                overdrawn = short.then(|| (bucket.rate.burst, bucket.lacking()));
            }
            if let Some((burst, taken)) = overdrawn.filter(|_| self.stops(index)) {
                self.report(index, burst, taken);
            }
        }
    }

    /// Undoes the grant of units that were never used, for the rates too.
    pub(crate) fn refund(&mut self, slot: &'static Slot, amount: u64) {
        for index in lineage(slot.node) {
            self.accounts[index].buckets().for_each(|bucket| bucket.refund(amount));
        }
        self.give_back(slot, amount);
    }

    /// Leaves the sample of a request for `amount` in every history at or above `node`.
    #[inline]
    pub(crate) fn remember(&mut self, node: &'static Node, amount: u64) {
        let no_history = |rules: &Rules| rules.histories.is_empty();
        for index in lineage(node) {
            let account = &self.accounts[index];
            if no_history(&account.code) && no_history(&account.operator) {
                continue;
            }
            let excess =
                account.operator.histories.first().and_then(|h| Some((h.terms, h.excess()?)));
            if let Some((terms, mean)) = excess.filter(|_| self.stops(index)) {
                self.report(index, terms.limit, mean);
            }
            let held = if self.attributes.disposable { self.used(index) } else { 0 };
            let Account { code, operator, .. } = &mut self.accounts[index];
            for history in code.histories.iter_mut().chain(&mut operator.histories) {
                history.record(held.saturating_add(amount));
            }
        }
    }

    /// Books a refusal. The program's own limit refuses even under `stop`, but the job stops too.
    pub(crate) fn refuse(&mut self, node: &'static Node, ask: Ask, block: &Block) {
        self.remember(node, ask.wanted);
        let index = block.at.index;
        if let Cause::Limit { limit, .. } = block.cause
            && self.accounts[index].operator.on_limit == Some(OnLimit::Stop)
        {
            self.report(index, limit, self.used(index).saturating_add(ask.least));
        }
    }
}

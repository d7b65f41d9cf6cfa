//! Booking use that nobody asked for, and so cannot be refused: allocations, CPU time and samples.

use super::{Ledger, MOST, lineage};
use crate::Domain;
use crate::overrun::Overrun;
use crate::tree::Node;

impl Ledger {
    /// Books use that cannot be refused.
    pub(crate) fn force(&mut self, node: &'static Node, amount: u64) {
        self.disturb(node);
        self.raise(node.index, amount);
        self.review(node);
        for index in lineage(node) {
            // Sampled memory includes freed blocks that this very use may have recycled.
            self.check_overrun(index, self.accounts[index].outside);
        }
    }

    /// Books use that is over and done with, such as CPU time. It counts against rates too.
    pub(crate) fn use_up(&mut self, node: &'static Node, amount: u64) {
        // What a sample saw before it was counted is the same use.
        let root = &mut self.accounts[0];
        let sampled = root.outside.min(amount);
        root.outside -= sampled;
        root.drawn -= sampled;
        self.force(node, amount);
        self.spend(node, amount, self.time_for(node));
    }

    /// Books the return of units that belong to no slot.
    pub(crate) fn release(&mut self, node: &'static Node, amount: u64) {
        self.disturb(node);
        self.lower(node.index, amount);
        self.review(node);
    }

    pub(crate) fn collect_owed(&mut self) {
        for index in 0..self.len() {
            let node = self.accounts[index].node;
            match node.collect_owed() {
                0 => {}
                owed => self.release(node, owed),
            }
        }
    }

    /// Takes `seen` as the true use of the root, of which only a part may have been counted.
    pub(crate) fn observe(&mut self, root: &'static Node, seen: u64) {
        self.disturb(root);
        let before = self.outside(root.index);
        let counted = self.used(root.index).saturating_sub(before);
        let outside = seen.min(MOST / 2).saturating_sub(counted);
        self.adjust(root.index, |account| {
            account.drawn = account.drawn.saturating_sub(before).saturating_add(outside);
            account.outside = outside;
        });
        self.review(root);
        self.wake_heads(root);
        self.check_overrun(root.index, 0);
    }

    /// Reports the account if its use, less `ignored`, is over a limit.
    pub(super) fn check_overrun(&mut self, index: usize, ignored: u64) {
        let account = &self.accounts[index];
        let counted = account.drawn.saturating_sub(ignored);
        if counted <= account.ceiling().max(account.reserved) {
            return;
        }
        for limit in [account.operator.limit, account.code.limit] {
            let Some(limit) = limit.filter(|&limit| counted > limit) else { continue };
            if self.accounts[index].straddles(limit.saturating_add(ignored)) {
                self.recall_under_pressure(index);
            }
            let used = self.used(index).saturating_sub(ignored);
            if used > limit.max(self.accounts[index].reserved) {
                return self.report(index, limit, used);
            }
        }
    }

    pub(super) fn report(&mut self, index: usize, limit: u64, used: u64) {
        let domain = Domain(self.accounts[index].node);
        self.effects().overruns.push(Overrun { domain, limit, used });
    }
}

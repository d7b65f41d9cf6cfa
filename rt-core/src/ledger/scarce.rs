//! Going over from credit to one shared count while a domain's units are scarce, and back.
//!
//! A domain is scarce once a request has been refused by its limit, or has had to call in credit. Each
//! thread then makes so many takes from the tally, and asks for credit again.

use super::credit::COOLING;
use super::{Ask, Block, Kind, Ledger, Purpose};
use crate::refusal::Cause;
use crate::slot::{Mode, Slot};
use crate::tally::Opening;
use crate::tree::Node;
use crate::{OnLimit, Resource};

/// So many takes pay for the barrier that calling in credit has cost. Tests shorten both numbers, so
/// that a few steps pass through every state.
const TURNS: u64 = if cfg!(test) { 1 } else { 4096 };

/// A refusal shows that credit would soon be called in again.
pub(crate) const TURNS_AFTER_REFUSAL: u64 = if cfg!(test) { 2 } else { 65_536 };

impl Ledger {
    /// Gives the acting thread's settled slot the tally in place of credit, if it is to have that.
    #[inline]
    pub(super) fn share_while_scarce(&mut self, slot: &Slot) -> bool {
        if self.accounts[slot.node.index].cooling == 0 {
            return false;
        }
        let turns = if slot.serves(slot.node, Mode::Scarce) { slot.turns() } else { TURNS };
        if turns == 0 {
            self.accounts[slot.node.index].cooling = 0;
            slot.set_mode(Mode::Plain);
            return false;
        }
        self.open_at_limit(slot, turns)
    }

    /// The same after `block` has refused a request, which has left no credit out.
    pub(crate) fn share_after_refusal(&mut self, slot: &Slot, block: &Block) {
        let is_own_limit =
            block.at.index == slot.node.index && matches!(block.cause, Cause::Limit { .. });
        if is_own_limit && self.open_at_limit(slot, TURNS_AFTER_REFUSAL) {
            self.accounts[slot.node.index].cooling = COOLING;
        }
    }

    fn open_at_limit(&mut self, slot: &Slot, turns: u64) -> bool {
        let index = slot.node.index;
        // A limit that stops the job must hear of each request that it cannot serve.
        let is_open = self.line(slot).kind == Kind::Requests
            && self.resource != Some(Resource::Threads)
            && self.accounts[index].closures.is_none()
            && self.operators_choice(index) != Some(OnLimit::Stop)
            && self.is_unlent(slot)
            && self.open_tally(slot, Opening::AtLimit);
        if is_open {
            slot.set_turns(turns);
        }
        is_open
    }

    /// What holds up `ask`, if the tally shows that. It stays open, so other threads need no lock.
    #[inline]
    pub(crate) fn block_by_tally(&self, node: &'static Node, ask: Ask) -> Option<Block> {
        let limit = self.accounts[node.index].tally_top.filter(|_| node.tally.is_at_limit())?;
        let is_short = ask.least > limit.saturating_sub(node.tally.used());
        (is_short && ask.purpose != Purpose::Reserve)
            .then(|| self.over_limit(node.index, ask, limit))
    }

    /// The use to name in the refusal of `amount`. An open tally may have fallen since it refused.
    pub(crate) fn used_when_refused(&self, index: usize, amount: u64) -> u64 {
        let least = self.accounts[index].tally_top.map(|top| (top + 1).saturating_sub(amount));
        self.used(index).max(least.unwrap_or(0))
    }
}

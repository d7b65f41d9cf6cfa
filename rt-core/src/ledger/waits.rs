//! Who waits, and since when, so that a runtime can tell of a long wait and end one that must not last.

use std::thread::Thread;
use std::time::Duration;

use super::{Block, Ledger};
use crate::attempt::refusal;
use crate::refusal::Cause;
use crate::tree::Node;
use crate::{Moment, Refusal};

/// A request in a queue, as of its last try.
pub(crate) struct Wait {
    pub(crate) node: &'static Node,
    pub(crate) amount: u64,
    pub(crate) block: Block,
    pub(crate) asker: Option<Thread>,
    pub(crate) since: Moment,
    /// Whether it blocks its thread, and has no timeout.
    pub(crate) is_endless: bool,
    /// Why it is to be refused, unless its next try succeeds.
    pub(crate) end: Option<Cause>,
}

impl Wait {
    /// The refusal that is due if no other thread can give units back. Time alone satisfies a rate.
    pub(crate) fn without_other_threads(&self) -> Option<Cause> {
        match self.block.cause {
            Cause::Limit { limit, .. } if self.is_endless => Some(Cause::Futile { limit }),
            _ => None,
        }
    }
}

impl Ledger {
    /// The time for which the oldest request has waited, and the refusal that it would get now.
    pub(crate) fn longest_wait(&self, now: Moment) -> Option<(Duration, Refusal)> {
        let Wait { node, amount, block, asker, since, .. } = self.waits.values().next()?;
        Some((
            now.saturating_since(*since),
            refusal(self, node, *amount, block, asker.clone(), None),
        ))
    }

    /// Has each wait refused for which `cause` gives one.
    pub(crate) fn end_waits(&mut self, cause: impl Fn(&Wait) -> Option<Cause>) {
        let mut accounts = Vec::new();
        for wait in self.waits.values_mut().filter(|wait| wait.end.is_none()) {
            wait.end = cause(wait);
            accounts.extend(wait.end.map(|_| wait.block.at.index));
        }
        accounts.sort_unstable();
        accounts.dedup();
        accounts.into_iter().for_each(|index| self.wake_all(index));
    }
}

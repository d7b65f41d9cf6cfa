//! Deciding on a request: every constraint from the domain up to the root, and the lowest wins.

use std::time::Duration;

use super::{Account, Ledger, MOST, lineage};
use crate::closures::{LowestAnswer, Question};
use crate::constraint::Bucket;
use crate::refusal::Cause;
use crate::tree::Node;
use crate::{Moment, OnLimit, overrun, sync};

/// A transfer that a rate holds back waits for this share of the burst, not for single bytes.
const CHUNKS_PER_BURST: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Consume,
    Transfer,
    Reserve,
}

/// A request for `wanted` units, or for as many as there are but `least`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ask {
    pub(crate) wanted: u64,
    pub(crate) least: u64,
    pub(crate) purpose: Purpose,
}

/// Why a request cannot be granted now.
#[derive(Clone, Copy)]
pub(crate) struct Block {
    pub(crate) at: &'static Node,
    pub(crate) cause: Cause,
    /// Whether no wait could help.
    pub(crate) hopeless: bool,
}

impl Account {
    /// The reserved units that can serve `ask`. A new reservation cannot live off an older one.
    fn spare_for(&self, node: &Node, ask: Ask) -> u64 {
        if self.reserves(node, ask) { 0 } else { self.spare() }
    }

    fn reserves(&self, node: &Node, ask: Ask) -> bool {
        ask.purpose == Purpose::Reserve && self.node.index == node.index
    }
}

impl Ledger {
    /// Whether the operator's terms for an account stop the job rather than refuse.
    pub(super) fn stops(&self, index: usize) -> bool {
        self.operators_choice(index) == Some(OnLimit::Stop) && overrun::hook().is_some()
    }

    /// What is to become of a request to `node` that `block` holds up, if it chose `own`.
    pub(crate) fn outcome(
        &self,
        node: &'static Node,
        block: &Block,
        own: Option<OnLimit>,
    ) -> OnLimit {
        let paced = self.resource.is_some() && !self.attributes.disposable;
        (self.operators_choice(block.at.index).or_else(|| self.operators_choice(node.index)))
            .or(own)
            .or_else(|| lineage(node).find_map(|index| self.accounts[index].code.on_limit))
            .unwrap_or(if paced { OnLimit::Wait(None) } else { OnLimit::Deny })
    }

    #[inline]
    pub(crate) fn has_closures(&self, node: &'static Node) -> bool {
        lineage(node).any(|index| self.accounts[index].closures.is_some())
    }

    /// What the program's closures must be asked about `ask`.
    pub(crate) fn questions(&mut self, node: &'static Node, ask: Ask) -> Vec<Question> {
        self.disturb(node);
        let mut questions = Vec::new();
        let mut covered = 0;
        for index in lineage(node) {
            let account = &self.accounts[index];
            if account.reserved > 0 && !account.reserves(node, ask) {
                covered += account.reserved.saturating_sub(self.used(index));
            }
            if let Some(closures) = account.closures.clone().filter(|_| ask.wanted > covered) {
                let current = self.used(index).max(account.reserved);
                questions.push(Question { at: account.node, closures, current, covered });
            }
        }
        questions
    }

    /// The clock's reading if any rate will need it.
    #[inline]
    pub(crate) fn time_for(&self, node: &'static Node) -> Moment {
        let rated = lineage(node).any(|index| self.accounts[index].has_rates());
        if rated { sync::now() } else { Moment::ORIGIN }
    }

    /// How much of `ask` can be granted. It never comes out short while credit lies idle.
    #[inline]
    pub(crate) fn decide(
        &mut self,
        node: &'static Node,
        ask: Ask,
        ticket: Option<u64>,
        answer: Option<LowestAnswer>,
        now: Moment,
    ) -> Result<u64, Block> {
        if ask.purpose == Purpose::Reserve {
            self.recall(node.index);
        }
        loop {
            let (mut granted, mut covered) = (ask.wanted, 0);
            let mut doubtful = None;
            for index in lineage(node) {
                covered += self.accounts[index].spare_for(node, ask);
                let allowed = self
                    .room(index, node, ask, covered)
                    .and_then(|room| Ok(room.min(self.turn(index, ask, covered, ticket, answer)?)));
                let account = &mut self.accounts[index];
                let whole = |bucket: &mut Bucket| {
                    bucket.refill(now);
                    bucket.allows(ask.wanted) == ask.wanted
                };
                if allowed.is_ok_and(|allowed| allowed >= ask.wanted)
                    && account.buckets().all(whole)
                {
                    continue;
                }
                if account.slack == 0 {
                    granted = granted.min(allowed?).min(self.pace(index, ask, now)?);
                } else {
                    doubtful = Some(index);
                    break;
                }
            }
            match (doubtful, self.attributes.granularity) {
                (Some(index), _) => self.recall_under_pressure(index),
                (None, 1) => return Ok(granted),
                (None, step) => return Ok(granted - granted % step),
            }
        }
    }

    /// What one account's limit allows, where reservations have `covered` so much.
    #[inline]
    fn room(&self, index: usize, node: &Node, ask: Ask, covered: u64) -> Result<u64, Block> {
        let account = &self.accounts[index];
        if account.ended {
            return Err(Block { at: account.node, cause: Cause::Ended, hopeless: true });
        }
        let room_under = |limit: u64| limit.saturating_sub(account.claim()).saturating_add(covered);
        let mut limit = account.ceiling();
        if room_under(limit) < ask.wanted && !account.reserves(node, ask) && self.stops(index) {
            limit = account.code.limit.unwrap_or(MOST).min(MOST);
        }
        if room_under(limit) >= ask.least {
            return Ok(room_under(limit));
        }
        Err(self.over_limit(index, ask, limit))
    }

    pub(super) fn over_limit(&self, index: usize, ask: Ask, limit: u64) -> Block {
        let account = &self.accounts[index];
        let by_operator =
            account.operator.limit == Some(limit) && account.code.limit != Some(limit);
        let hopeless = !self.attributes.disposable || ask.least > limit.max(account.reserved);
        Block { at: account.node, cause: Cause::Limit { limit, by_operator }, hopeless }
    }

    /// What one account's queue, history means and closures allow. None of them touches a reservation.
    #[inline]
    fn turn(
        &self,
        index: usize,
        ask: Ask,
        covered: u64,
        ticket: Option<u64>,
        answer: Option<LowestAnswer>,
    ) -> Result<u64, Block> {
        let account = &self.accounts[index];
        let only = |allowed: u64, cause| match allowed >= ask.least {
            true => Ok(allowed),
            false => Err(Block { at: account.node, cause, hopeless: false }),
        };
        let first = account.queue.first_key_value();
        if first.is_some_and(|(&first, _)| ticket.is_none_or(|ticket| first < ticket)) {
            return only(covered, Cause::Queue { waiting: account.queue.len() });
        }
        for (rules, by_operator) in [(&account.code, false), (&account.operator, true)] {
            for history in &rules.histories {
                if let Some(mean) = history.excess()
                    && !(by_operator && self.stops(index))
                {
                    let (window, limit) = (history.terms.window, history.terms.limit);
                    return only(covered, Cause::HistoryMean { window, limit, mean });
                }
            }
        }
        match answer.filter(|answer| answer.at.index == index) {
            Some(LowestAnswer { units, cause, .. }) => only(units, cause),
            None => Ok(u64::MAX),
        }
    }

    /// What one account's rates allow.
    #[cold]
    fn pace(&mut self, index: usize, ask: Ask, now: Moment) -> Result<u64, Block> {
        let account = &self.accounts[index];
        let mut allowed = ask.wanted;
        let (own, imposed) = (account.code.buckets.len(), account.operator.buckets.len());
        if own + imposed == 0 || ask.purpose == Purpose::Reserve {
            return Ok(allowed);
        }
        let binding = if imposed > 0 && self.stops(index) { own } else { own + imposed };
        let Account { code, operator, node, .. } = &mut self.accounts[index];
        let mut slowest: Option<(Option<Duration>, crate::Rate)> = None;
        for bucket in code.buckets.iter_mut().chain(&mut operator.buckets).take(binding) {
            bucket.refill(now);
            let holds = bucket.allows(ask.wanted);
            if holds == ask.wanted {
                continue;
            }
            allowed = allowed.min(holds);
            let chunk = match ask.purpose {
                Purpose::Transfer => ask.wanted.min(bucket.rate.burst / CHUNKS_PER_BURST),
                _ => 0,
            };
            let needed = ask.least.max(chunk);
            if holds < needed {
                let wait = bucket.time_until(needed);
                let or_never = |wait: Option<Duration>| wait.unwrap_or(Duration::MAX);
                if slowest.is_none_or(|(longest, _)| or_never(wait) > or_never(longest)) {
                    slowest = Some((wait, bucket.rate));
                }
            }
        }
        slowest.map_or(Ok(allowed), |(retry_after, rate)| {
            let cause = Cause::Rate { rate, retry_after };
            Err(Block { at: node, cause, hopeless: retry_after.is_none() })
        })
    }
}

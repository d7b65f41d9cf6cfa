//! A request that credit could not serve: one try under the lock, and the waits between tries.

use std::sync::Arc;
use std::task::Waker;
use std::thread::Thread;
use std::time::Duration;

use crate::closures::{self, Question};
use crate::ledger::{Ask, Block, Kind, Ledger, Place, Purpose, Wait};
use crate::refusal::{Cause, Details};
use crate::slot::{Mode, Slot};
use crate::sync::{self, Signal};
use crate::tree::Node;
use crate::{Domain, Moment, OnLimit, Refusal, Resource, local};

/// How often the first in a queue asks again when nothing would wake it: a closure may change its
/// mind, a history needs new samples, and the allocator wakes nobody.
const ASK_AGAIN: Duration = Duration::from_millis(10);

const CONSUMERS_NAMED: usize = 3;

/// How long a request is willing to wait.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Patience {
    AsConfigured,
    Never,
    Wait(Option<Duration>),
}

/// What was granted: units in a slot or, for a reservation, the rise in what is reserved.
pub(crate) struct Grant {
    pub(crate) slot: &'static Slot,
    pub(crate) amount: u64,
    pub(crate) epoch: u64,
}

pub(crate) enum Step {
    Done(Result<Grant, Refusal>),
    /// Try again when woken, and at the latest after this long.
    Wait(Option<Duration>),
}

pub(crate) struct Attempt {
    node: &'static Node,
    ask: Ask,
    patience: Patience,
    waiting: Option<(Place, Moment)>,
    /// Whether a wait blocks the thread, as that of a future does not.
    blocks: bool,
}

impl Attempt {
    pub(crate) fn new(node: &'static Node, mut ask: Ask, patience: Patience) -> Self {
        let step = node.tree.attributes.granularity;
        if step > 1 {
            let round = |amount: u64| amount.checked_next_multiple_of(step).unwrap_or(u64::MAX);
            (ask.wanted, ask.least) = (round(ask.wanted), round(ask.least));
        }
        Self { node, ask, patience, waiting: None, blocks: false }
    }

    /// Tries until the request is granted or refused, and blocks in between.
    #[inline]
    pub(crate) fn run(mut self) -> Result<Grant, Refusal> {
        self.blocks = true;
        let mut signal: Option<Arc<Signal>> = None;
        loop {
            let new_signal = || Arc::new(Signal::new());
            match self.step(|| Some(signal.get_or_insert_with(new_signal).clone().into())) {
                Step::Done(result) => return result,
                Step::Wait(timeout) => {
                    if let Some(signal) = &signal {
                        signal.wait(timeout);
                    }
                }
            }
        }
    }

    /// Tries once. `waker` is called under the lock if the request has to wait.
    #[inline]
    pub(crate) fn step(&mut self, mut waker: impl FnMut() -> Option<Waker>) -> Step {
        let outcome = self.decide(|attempt, ledger, block, named| {
            attempt.hold_up(ledger, block, named.then(std::thread::current), &mut waker)
        });
        outcome.map_or_else(|step| step, |grant| Step::Done(Ok(grant)))
    }

    /// Tries once, and spends nothing on explaining a refusal.
    #[inline]
    pub(crate) fn once(mut self) -> Option<Grant> {
        self.decide(|attempt, ledger, block, _| ledger.refuse(attempt.node, attempt.ask, &block))
            .ok()
    }

    /// Books the request, or else calls `blocked` under the lock and says if the thread has a name.
    #[inline]
    fn decide<B>(
        &mut self,
        blocked: impl FnOnce(&mut Self, &mut Ledger, Block, bool) -> B,
    ) -> Result<Grant, B> {
        let (node, ask) = (self.node, self.ask);
        let own_slot = local::slot(node, Kind::Requests);
        // Locals drop in reverse order, so all that may run foreign code outlives the lock.
        let (_earlier_cache, questions);
        let mut ledger = node.tree.lock();
        if let Some(block) = ledger.block_by_tally(node, ask)
            && own_slot.is_some_and(|slot| slot.serves(node, Mode::Scarce))
            && self.timeout(&ledger, &block).is_none()
        {
            return Err(blocked(self, &mut ledger, block, true));
        }
        let has_closures = ledger.has_closures(node);
        let reentrant = has_closures && closures::is_in_closure();
        let (mut answer, mut closure_lock) = (None, None);
        if has_closures && !reentrant {
            drop(ledger);
            closure_lock = Some(node.tree.closure_lock.lock());
            // Whoever held that lock may have opened the tally again. Closing it would send that
            // thread back here, and so on for ever.
            let may_tally = ask.purpose != Purpose::Reserve && self.waiting.is_none();
            if let Some(slot) =
                own_slot.filter(|&slot| may_tally && closures::take_tallied(slot, ask.wanted))
            {
                return Ok(Grant { slot, amount: ask.wanted, epoch: 0 });
            }
            questions = self.questions(own_slot);
            answer = closures::ask(&questions, ask.wanted);
            ledger = node.tree.lock();
        }

        let slot = own_slot.unwrap_or_else(|| ledger.enrol(node.index, Kind::Requests, None));
        ledger.settle(slot);
        let now = ledger.time_for(node);
        let ticket = self.waiting.map(|(place, _)| place.ticket);
        let decision = if reentrant {
            Err(Block { at: node, cause: Cause::Reentrant, hopeless: true })
        } else {
            ledger.decide(node, ask, ticket, answer, now)
        };
        let outcome = match decision {
            Ok(amount) if ask.purpose == Purpose::Reserve => {
                self.leave(&mut ledger);
                Ok(Grant {
                    slot,
                    amount: ledger.reserve(node, amount),
                    epoch: ledger.epoch(node.index),
                })
            }
            Ok(amount) => {
                self.leave(&mut ledger);
                ledger.grant(slot, amount, now);
                if own_slot.is_some() && !has_closures {
                    ledger.lend(slot, amount);
                } else if let Some(cache) =
                    own_slot.and_then(|slot| ledger.lend_under_closures(slot, amount))
                {
                    _earlier_cache = closures::keep(cache);
                }
                Ok(Grant { slot, amount, epoch: 0 })
            }
            Err(block) => {
                ledger.review(node);
                let outcome = blocked(self, &mut ledger, block, own_slot.is_some());
                if let Some(slot) = own_slot.filter(|_| self.waiting.is_none()) {
                    ledger.share_after_refusal(slot, &block);
                }
                Err(outcome)
            }
        };
        if own_slot.is_none() {
            ledger.retire(slot);
        }
        drop(closure_lock);
        outcome
    }

    fn questions(&self, own_slot: Option<&'static Slot>) -> Vec<Question> {
        let mut ledger = self.node.tree.lock_quietly();
        if let Some(slot) = own_slot {
            ledger.settle(slot);
            ledger.review(self.node);
        }
        ledger.questions(self.node, self.ask)
    }

    #[inline]
    fn leave(&mut self, ledger: &mut Ledger) {
        if let Some((place, _)) = self.waiting.take() {
            ledger.give_up_place(place);
        }
    }

    /// Queues or refuses a request that is blocked.
    #[cold]
    fn hold_up(
        &mut self,
        ledger: &mut Ledger,
        mut block: Block,
        asker: Option<Thread>,
        waker: &mut dyn FnMut() -> Option<Waker>,
    ) -> Step {
        let mut waited = None;
        if let Some(timeout) = self.timeout(ledger, &block) {
            let now = sync::now();
            let since = self.waiting.map_or(now, |(_, since)| since);
            let left = timeout.map(|timeout| timeout.saturating_sub(now.saturating_since(since)));
            let end = self.waiting.and_then(|(place, _)| ledger.waits.get(&place.ticket)?.end);
            if ledger.is_interrupted() {
                block.cause = Cause::Interrupted;
            } else if let Some(cause) = end {
                block.cause = cause;
            } else if left == Some(Duration::ZERO) {
                waited = timeout;
            } else if let Some(waker) = waker() {
                let place = self.waiting.map(|(place, _)| place);
                let (place, first) = ledger.enqueue(place, block.at, waker);
                self.waiting = Some((place, since));
                let (node, amount, is_endless) =
                    (self.node, self.ask.wanted, self.blocks && timeout.is_none());
                let wait = Wait { node, amount, block, asker, since, is_endless, end: None };
                ledger.waits.insert(place.ticket, wait);
                let again = self.next_try(ledger, &block).filter(|_| first);
                return Step::Wait(left.into_iter().chain(again).min());
            } else {
                block.cause = Cause::NoTimer;
            }
        }
        self.leave(ledger);
        ledger.refuse(self.node, self.ask, &block);
        let refusal = refusal(ledger, self.node, self.ask.wanted, &block, asker, waited);
        Step::Done(Err(refusal))
    }

    /// `None` if the request is not to wait, and otherwise its timeout, if any.
    fn timeout(&self, ledger: &Ledger, block: &Block) -> Option<Option<Duration>> {
        // A callback's thread may hold the very units that it would wait for.
        let in_callback =
            || local::with(|local| local.in_callback.get()) || closures::is_in_closure();
        let own = match self.patience {
            Patience::Never => return None,
            Patience::AsConfigured => None,
            Patience::Wait(timeout) => Some(timeout),
        };
        match ledger.outcome(self.node, block, own.map(OnLimit::Wait)) {
            OnLimit::Wait(timeout) if !block.hopeless && !in_callback() => {
                Some(timeout.into_iter().chain(own.flatten()).min())
            }
            _ => None,
        }
    }

    /// When the first in a queue should try again unwoken.
    fn next_try(&self, ledger: &mut Ledger, block: &Block) -> Option<Duration> {
        match block.cause {
            Cause::Rate { retry_after, .. } => retry_after,
            Cause::HistoryMean { .. } => {
                ledger.remember(self.node, self.ask.wanted);
                Some(ASK_AGAIN)
            }
            Cause::Closure { .. } => Some(ASK_AGAIN),
            _ => (self.node.tree.resource == Some(Resource::Memory)).then_some(ASK_AGAIN),
        }
    }
}

impl Drop for Attempt {
    #[inline]
    fn drop(&mut self) {
        if self.waiting.is_some() {
            self.leave(&mut self.node.tree.lock());
        }
    }
}

pub(crate) fn refusal(
    ledger: &Ledger,
    node: &'static Node,
    amount: u64,
    block: &Block,
    asker: Option<Thread>,
    waited: Option<Duration>,
) -> Refusal {
    Refusal(Arc::new(Details {
        asker,
        domain: Domain(node),
        amount,
        refused_by: Domain(block.at),
        cause: block.cause,
        used: ledger.used_when_refused(block.at.index, amount),
        waited,
        largest: ledger.largest(block.at.index, CONSUMERS_NAMED),
    }))
}

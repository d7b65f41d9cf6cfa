//! Asking for units: from credit if possible, and otherwise blocking or as a future.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use crate::attempt::{Attempt, Grant, Patience, Step};
use crate::ledger::{Ask, Kind, Purpose, TURNS_AFTER_REFUSAL};
use crate::slot::{Mode, Slot, Take};
use crate::tally::Answer;
use crate::timer::Alarm;
use crate::tree::Node;
use crate::{Guard, Refusal, closures, local};

/// A request with options, from [`Domain::request`](crate::Domain::request). Finish it with
/// [`consume`](Self::consume), or `.await` it under any executor.
///
/// ```
/// # use std::time::Duration;
/// let workers = rt_core::Domain::builder("workers").limit(6).build();
/// let granted = workers.request(16).at_least(2).wait_for(Duration::from_secs(5)).consume()?;
/// assert_eq!(granted.amount(), 6);
/// # Ok::<(), rt_core::Refusal>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use = "a request does nothing until it is consumed or awaited"]
pub struct Request {
    domain: crate::Domain,
    ask: Ask,
    patience: Patience,
}

impl Request {
    #[inline(always)]
    pub(crate) fn new(domain: crate::Domain, amount: u64, purpose: Purpose) -> Self {
        let ask = Ask { wanted: amount, least: amount, purpose };
        Self { domain, ask, patience: Patience::AsConfigured }
    }

    /// Accepts a partial grant of `least` units or more.
    pub fn at_least(mut self, least: u64) -> Self {
        self.ask.least = least.min(self.ask.wanted);
        self
    }

    /// Waits in turn for as long as it takes, unless the operator chose otherwise.
    pub fn wait(self) -> Self {
        Self { patience: Patience::Wait(None), ..self }
    }

    /// Waits in turn for at most `timeout`, unless the operator chose less.
    pub fn wait_for(self, timeout: Duration) -> Self {
        Self { patience: Patience::Wait(Some(timeout)), ..self }
    }

    /// Never waits, whatever the domain's [`OnLimit`](crate::OnLimit).
    pub fn no_wait(self) -> Self {
        Self { patience: Patience::Never, ..self }
    }

    /// Makes the request, and blocks if it is to wait.
    ///
    /// # Errors
    /// A [`Refusal`] if the constraints do not allow it, or did not in time.
    #[inline]
    pub fn consume(self) -> Result<Guard, Refusal> {
        let (node, amount) = (self.domain.0, self.ask.wanted);
        match take_credit(node, amount) {
            Some(slot) => Ok(Guard { slot, amount }),
            None => self.attempt().run().map(Guard::from),
        }
    }

    pub(crate) fn attempt(self) -> Attempt {
        Attempt::new(self.domain.0, self.ask, self.patience)
    }
}

impl From<Grant> for Guard {
    #[inline]
    fn from(Grant { slot, amount, .. }: Grant) -> Self {
        Self { slot, amount }
    }
}

/// Takes `amount` from the calling thread's credit, if it can.
#[inline(always)]
pub(crate) fn take_credit(node: &'static Node, amount: u64) -> Option<&'static Slot> {
    match local::with(|local| local.lane(node, Kind::Requests).get()) {
        Some(slot) if slot.serves(node, Mode::Plain) => confirm(slot, slot.take(amount)),
        Some(slot) if slot.serves(node, Mode::Sole) => take_solely(slot, amount),
        _ => take_other_credit(node, amount),
    }
}

/// The same for a request that needs no reason. It gives `Some(None)` for a refusal.
#[inline(always)]
pub(crate) fn take_or_refuse(node: &'static Node, amount: u64) -> Option<Option<&'static Slot>> {
    match local::with(|local| local.lane(node, Kind::Requests).get()) {
        Some(slot) if slot.serves(node, Mode::Plain) => confirm(slot, slot.take(amount)).map(Some),
        Some(slot) if slot.serves(node, Mode::Scarce) => match take_scarce(slot, node, amount) {
            Answer::Granted => Some(Some(slot)),
            Answer::Refused => Some(None),
            Answer::AskLedger => None,
        },
        Some(slot) if slot.serves(node, Mode::Sole) => take_solely(slot, amount).map(Some),
        _ => take_other_credit(node, amount).map(Some),
    }
}

#[inline(always)]
fn take_scarce(slot: &Slot, node: &Node, amount: u64) -> Answer {
    let Some(turns) = slot.turns().checked_sub(1) else { return Answer::AskLedger };
    let answer = node.tally.take_or_refuse(amount);
    match answer {
        Answer::Granted => {
            slot.note_tallied(amount);
            slot.set_turns(turns);
        }
        Answer::Refused => slot.set_turns(TURNS_AFTER_REFUSAL),
        Answer::AskLedger => {}
    }
    answer
}

#[inline(always)]
fn take_solely(slot: &'static Slot, amount: u64) -> Option<&'static Slot> {
    confirm(slot, closures::take_solely(slot, amount))
}

/// The same under a rate, from a tally, or from a slot that has lost its lane to another domain.
#[inline(never)]
fn take_other_credit(node: &'static Node, amount: u64) -> Option<&'static Slot> {
    let slot = local::slot(node, Kind::Requests)?;
    if slot.serves(node, Mode::Paced) {
        confirm(slot, slot.take_paced(amount))
    } else if slot.serves(node, Mode::Tallied) {
        closures::take_tallied(slot, amount).then_some(slot)
    } else if slot.serves(node, Mode::Scarce) {
        (take_scarce(slot, node, amount) == Answer::Granted).then_some(slot)
    } else if slot.serves(node, Mode::Plain) {
        confirm(slot, slot.take(amount))
    } else if slot.serves(node, Mode::Sole) {
        take_solely(slot, amount)
    } else {
        None
    }
}

#[inline(always)]
fn confirm(slot: &'static Slot, take: Take) -> Option<&'static Slot> {
    #[cold]
    #[inline(never)]
    fn was_counted(slot: &'static Slot) -> bool {
        slot.kept_after_fence() || slot.node.tree.lock().settle(slot)
    }
    (take == Take::Done || (take == Take::Unsure && was_counted(slot))).then_some(slot)
}

impl IntoFuture for Request {
    type Output = Result<Guard, Refusal>;
    type IntoFuture = Consuming;

    fn into_future(self) -> Consuming {
        Consuming { request: self, attempt: None, alarm: None }
    }
}

/// The future of a [`Request`]. Dropping it gives up its place in the queue.
///
/// The first one that has to wake at a set time starts the thread `qoe-timer`.
#[must_use = "a future does nothing until it is awaited"]
pub struct Consuming {
    request: Request,
    attempt: Option<Attempt>,
    alarm: Option<Alarm>,
}

impl Future for Consuming {
    type Output = Result<Guard, Refusal>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { request, attempt, alarm } = self.get_mut();
        let amount = request.ask.wanted;
        if attempt.is_none()
            && let Some(slot) = take_credit(request.domain.0, amount)
        {
            return Poll::Ready(Ok(Guard { slot, amount }));
        }
        let attempt = attempt.get_or_insert_with(|| request.attempt());
        *alarm = None;
        let mut waker = Some(context.waker().clone());
        match attempt.step(|| waker.take()) {
            Step::Done(result) => Poll::Ready(result.map(Guard::from)),
            Step::Wait(None) => Poll::Pending,
            Step::Wait(Some(time)) => {
                *alarm = Alarm::set(time, context.waker().clone());
                match alarm {
                    Some(_) => Poll::Pending,
                    None => match attempt.step(|| None) {
                        Step::Done(result) => Poll::Ready(result.map(Guard::from)),
                        Step::Wait(_) => unreachable!("a request without a waker cannot be queued"),
                    },
                }
            }
        }
    }
}

impl std::fmt::Debug for Consuming {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Consuming").field(&self.request).finish()
    }
}

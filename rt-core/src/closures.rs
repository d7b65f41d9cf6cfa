//! The program's own constraints: closures, which are asked without the ledger's lock.

use std::cell::RefCell;
use std::sync::Arc;

use crate::refusal::Cause;
use crate::slot::{Slot, Take};
use crate::sync::per_thread;
use crate::tree::Node;

pub(crate) type Closure = Box<dyn Fn(u64, u64) -> u64 + Send + Sync>;

/// The closures of one domain: those of one `build`, and those from before it.
#[derive(Default)]
pub(crate) struct Closures {
    pub(crate) own: Vec<Closure>,
    earlier: Option<Arc<Closures>>,
}

impl Closures {
    /// These closures added to `earlier`, or `None` if that makes none.
    pub(crate) fn after(mut self, earlier: Option<Arc<Self>>) -> Option<Arc<Self>> {
        if self.own.is_empty() {
            return earlier;
        }
        self.earlier = earlier;
        Some(Arc::new(self))
    }

    /// The lowest use that any of them allows, up to `proposed`.
    #[inline(always)]
    fn allow(&self, current: u64, proposed: u64) -> u64 {
        let (mut lowest, mut next) = (proposed, Some(self));
        while let Some(closures) = next {
            for closure in &closures.own {
                lowest = lowest.min(closure(current, proposed));
            }
            next = closures.earlier.as_deref();
        }
        lowest
    }
}

impl Drop for Closures {
    /// Unlinks the chain in a loop, since a long one would overflow the stack.
    fn drop(&mut self) {
        while let Some(mut earlier) = self.earlier.take().and_then(Arc::into_inner) {
            self.earlier = earlier.earlier.take();
        }
    }
}

/// What one domain's closures are to be asked.
pub(crate) struct Question {
    pub(crate) at: &'static Node,
    pub(crate) closures: Arc<Closures>,
    pub(crate) current: u64,
    /// The part of the request that reservations serve, which the closures have no say in.
    pub(crate) covered: u64,
}

/// The lowest answer of the closures, as units of the request.
#[derive(Clone, Copy)]
pub(crate) struct LowestAnswer {
    pub(crate) at: &'static Node,
    pub(crate) units: u64,
    pub(crate) cause: Cause,
}

/// What a thread needs to ask one domain's closures without the ledger.
pub(crate) struct ClosureCache {
    pub(crate) slot: &'static Slot,
    pub(crate) closures: Arc<Closures>,
    /// For a sole slot, a sum that is constant until the slot is closed.
    pub(crate) use_and_credit: u64,
}

// Borrowed while closures run, which is how a request from inside one is recognised.
per_thread!(CACHE: RefCell<Option<ClosureCache>> = RefCell::new(None));

/// Whether the calling thread is inside a constraint closure.
pub(crate) fn is_in_closure() -> bool {
    CACHE.try_with(|cache| cache.try_borrow_mut().is_err()).unwrap_or(false)
}

/// Asks every closure about `wanted` more units.
pub(crate) fn ask(questions: &[Question], wanted: u64) -> Option<LowestAnswer> {
    let ask_one = |&Question { at, ref closures, current, covered }: &Question| {
        let allowed = closures.allow(current, current.saturating_add(wanted - covered));
        let units = allowed.saturating_sub(current) + covered;
        LowestAnswer { at, units, cause: Cause::Closure { allowed } }
    };
    let lowest = || questions.iter().map(ask_one).min_by_key(|answer| answer.units);
    CACHE
        .try_with(|cache| {
            let _in_closure = cache.borrow();
            lowest()
        })
        .unwrap_or_else(|_| lowest())
}

/// Keeps a cache for the thread. Returns the earlier one, which is to be dropped unlocked.
pub(crate) fn keep(cache: ClosureCache) -> Option<ClosureCache> {
    CACHE.try_with(|kept| kept.replace(Some(cache))).ok().flatten()
}

/// Takes `amount` from the thread's sole credit in `slot`, if the closures agree.
#[inline(always)]
pub(crate) fn take_solely(slot: &Slot, amount: u64) -> Take {
    let take = move |cache: &RefCell<Option<ClosureCache>>| {
        let kept = cache.try_borrow_mut().ok()?;
        let cache = kept.as_ref().filter(|cache| std::ptr::eq(cache.slot, slot))?;
        let credit = slot.credit();
        if credit < amount || !slot.is_open() {
            return None;
        }
        let current = cache.use_and_credit.checked_sub(credit)?;
        let agreed = cache.closures.allow(current, current + amount) == current + amount;
        // A closure may itself have given units back, or closed the slot by asking for some.
        (agreed && slot.credit() == credit).then(|| slot.take(amount))
    };
    CACHE.try_with(take).ok().flatten().unwrap_or(Take::Short)
}

/// Takes `amount` from the tally of the domain of `slot`, if its closures agree.
#[inline]
pub(crate) fn take_tallied(slot: &Slot, amount: u64) -> bool {
    let tally = &slot.node.tally;
    let ask = move |cache: &RefCell<Option<ClosureCache>>| {
        let Ok(kept) = cache.try_borrow_mut() else { return false };
        kept.as_ref().is_some_and(|ClosureCache { closures, .. }| {
            let allow = |used| closures.allow(used, used + amount) == used + amount;
            tally.take(amount, Arc::as_ptr(closures).addr(), allow)
        })
    };
    let taken = CACHE.try_with(ask).unwrap_or(false) || tally.take(amount, 0, |_| true);
    if taken {
        slot.note_tallied(amount);
    }
    taken
}

//! The rule that reads a heap's limit from its curve: [`Auto`].
//!
//! The bound is on the whole run. So the limit is the smallest at which the rest of the run can end
//! within it. A cache may also stay smaller for now, if that keeps the bound at the recent pace, and the
//! run could afford to fill a larger one later. While its values are new, that lets it wait for evidence.

use std::fmt;
use std::time::Duration;

use rt_core::{Bytes, Fraction, Moment};

use super::HeapReading;
use super::history::History;

/// The share of the bound that is aimed at. The rest is for what a heap's timings miss.
const AIM: f64 = 0.87;

/// Making up for the past never takes the aim under this share of itself, since the memory stays in the peak.
const TIGHTEST: f64 = 0.35;

/// The same for a collected heap, whose past may only have been a spell of a slow machine.
const TIGHTEST_COLLECTED: f64 = 0.8;

/// The rest of a run counts as at least this share of the run so far, and as the second if its end is not known.
const LEAST_LEFT: f64 = 0.05;
const USUALLY_LEFT: f64 = 0.6;

/// The limit falls only to under this share of itself, so that noise evicts nothing.
const FALL: f64 = 0.9;

/// A cache that is to keep all its values has room for those of so many seconds more.
const LOOK_AHEAD: f64 = 0.25;

/// Only this share of what a run can afford is risked on filling again. The rest is lost before that is seen to be needed.
const RISKED: f64 = 0.35;

/// A cache that grows late does not get back what it has evicted. So it is sized for the values that it will have
/// after this share of the run so far, and for fewer once less than the second share is left.
const HORIZON: f64 = 0.45;
const NEAR_THE_END: f64 = 0.15;

/// A collected heap fills any limit at once, which stays in the peak, and gives back pages that it must touch
/// again. So it moves only as far as it has had reason to throughout this time, unless it slows the program
/// by [`URGENT`] times the bound.
const PATIENCE: Duration = Duration::from_secs(2);
const URGENT: f64 = 2.0;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Auto {
    /// Since when a collected heap has had reason to move in one direction, and the least such move since.
    waiting: Option<(Moment, Choice)>,
}

/// A new limit, which displays as the reason for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Choice {
    pub(super) to: Bytes,
    slowdown: f64,
    bound: Fraction,
}

pub(super) struct Question<'a> {
    pub(super) history: &'a History,
    pub(super) reading: &'a HeapReading,
    /// What the rule has last chosen, and the most that the heap has held.
    pub(super) wanted: Bytes,
    pub(super) peak: Bytes,
    pub(super) max: Bytes,
    pub(super) bound: Fraction,
}

impl Auto {
    pub(super) fn choose(&mut self, question: &Question<'_>) -> Option<Choice> {
        let &Question { history, reading, wanted, max, bound, .. } = question;
        let (choice, earlier) = (read_curve(question), self.waiting.take());
        let (recent, at_max) = (&history.recent, history.recent.loss_at(max));
        let is_urgent =
            recent.loss_at(wanted) - at_max > URGENT * bound.get() * (recent.base() + at_max);
        let can_wait = reading.usage.ample.is_none() && !is_urgent;
        let Some(choice) = choice.filter(|_| can_wait) else { return choice };
        let earlier = earlier.filter(|(_, least)| (least.to > wanted) == (choice.to > wanted));
        let (since, least) = earlier.unwrap_or((reading.at, choice));
        let least = std::cmp::min_by_key(least, choice, |it| it.to.get().abs_diff(wanted.get()));
        if reading.at.saturating_since(since) >= PATIENCE {
            return Some(least);
        }
        self.waiting = Some((since, least));
        None
    }
}

fn read_curve(question: &Question<'_>) -> Option<Choice> {
    let &Question { history, reading, wanted, peak, max, bound } = question;
    let (whole, recent, aim) = (&history.whole, &history.recent, AIM * bound.get());
    if whole.seconds == 0.0 {
        return None;
    }
    let at_max = recent.loss_at(max);
    let slowdown = |lost: f64| (lost - at_max).max(0.0) / (recent.base() + at_max);

    // In seconds: what the run may still lose, from its past and from its future.
    let credit = aim * (whole.base() + whole.loss_at(max)) - (whole.lost - whole.loss_at(max));
    let done = reading.work - history.first.work;
    let left = reading
        .total
        .filter(|_| done > 0.0)
        .map_or(USUALLY_LEFT, |all| (all - reading.work) / done);
    let future = whole.steady_base() * left.max(LEAST_LEFT) / recent.steady_base();
    // New values lengthen the run too, and are taken to go on for as long as it has lasted.
    let filling = recent.filling * future.min(whole.seconds / recent.seconds);
    let allowed = aim * (future * (recent.steady_base() + at_max) + filling);
    let spare = |lost: f64| credit + allowed - (lost - at_max).max(0.0) * future;

    let unknown = history.unknown(LOOK_AHEAD).map(|it| it.start..it.end.min(max.get() as f64));
    let tightest = if reading.usage.ample.is_some() { TIGHTEST } else { TIGHTEST_COLLECTED };
    let ahead = HORIZON * (left / NEAR_THE_END).clamp(0.0, 1.0);
    let known = || {
        history
            .losses_ahead(ahead)
            .filter(|it| !unknown.as_ref().is_some_and(|un| un.contains(&it.0)))
    };
    let can_stay = |lost: f64| spare(lost) >= 0.0 || (lost - at_max) * future <= tightest * allowed;
    let mut size = known().find(|(_, lost)| can_stay(*lost))?.0;
    if unknown.is_some() {
        let from_which = |(size, lost)| size - RISKED * spare(lost) / history.refill();
        let for_now = known().filter(|it| spare(it.1) >= 0.0).map(from_which).fold(size, f64::min);
        let fast_enough = recent.losses().find(|(_, lost)| slowdown(*lost) <= aim)?.0;
        size = size.min(for_now.max(fast_enough));
        // To give up what it holds is a risk too, which only the past's credit may cover.
        size = size.max(peak.get() as f64 - credit.max(0.0) / history.refill());
    }
    let to = Bytes::new(size as u64);
    let choice = Choice { to, slowdown: slowdown(recent.loss_at(to)), bound };
    (to > wanted || to < wanted.scale(FALL)).then_some(choice)
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (slowdown, bound) = (self.slowdown * 100.0, self.bound.get() * 100.0);
        write!(
            f,
            "that slows the program by {slowdown:.1}% now, which keeps the whole run within {bound:.1}%"
        )
    }
}

//! The rule that finds its own setting while the program runs: [`Auto`].
//!
//! What any rule is worth to a program comes down to the limit at which it holds the heap, so this
//! searches the limits themselves. It comes from below, because a trial of a larger heap than is
//! needed would stay in the peak for good.

mod cost;
mod debt;
mod level;

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use rt_core::{Bytes, Fraction, Moment};

use self::cost::{CERTAIN, Change, CostModel, Point};
use self::debt::Debt;
use self::level::Level;
use crate::{Estimate, HeapReading, Yield, YieldKind};

/// As shares of the bound: steps aim for the middle, and none is taken between the other two.
/// The last tenth is left for what a heap's timings miss, such as touching pages that it gave back.
const LOW: f64 = 0.6;
const AIM: f64 = 0.8;
const HIGH: f64 = 0.9;

/// A slowdown of this many times the bound is acted on without waiting to learn its noise.
const URGENT: f64 = 2.5;

/// The largest step up, in the logarithm of the limit. Steps down are gentler.
const FULL_STRIDE: f64 = 0.5;
const DOWNWARD: f64 = 0.4;
const LEAST_STEP: f64 = 0.01;

/// On a plateau, a slowdown of this many times the bound is met with the largest step.
const FAR_OFF: f64 = 1.5;

/// A heap that holds less of its limit than this would gain nothing from a higher one.
const FULL: f64 = 0.9;

/// After this many turns, the search is going to and fro.
const HUNTING: i32 = 3;

/// A limit that something else has moved by this share begins a new stay.
const MOVED: f64 = 0.05;

/// A step that was taken back is tried again after this long, in case the machine was to blame.
const FLOOR_LASTS: Duration = Duration::from_mins(10);

#[derive(Clone, Debug)]
pub(super) struct Auto {
    /// The reading at which the open slice began.
    start: HeapReading,
    /// The reading up to which `debt` is reckoned.
    judged: HeapReading,
    /// The limit that `level` is of.
    limit: Bytes,
    level: Level,
    search: Search,
    debt: Debt,
}

/// What is known of the present phase.
#[derive(Clone, Debug, Default)]
struct Search {
    model: CostModel,
    /// The stay before this one.
    previous: Option<Point>,
    /// A step under this limit was not worth it, which is trusted until this moment.
    floor: Option<(Bytes, Moment)>,
    /// How often the stride has been halved: once for each turn, less for long runs one way.
    halvings: i32,
    /// How many steps in a row went up, or if negative, down.
    run: i32,
}

/// A new limit, which displays as the reason for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Step {
    pub(super) to: Bytes,
    why: Why,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Why {
    Slowdown { slowdown: f64, bound: Fraction },
    NotWorthIt(Yield),
}

impl Auto {
    pub(super) fn new(reading: &HeapReading, limit: Bytes) -> Self {
        let (level, search, debt) = Default::default();
        Self { start: *reading, judged: *reading, limit, level, search, debt }
    }

    pub(super) fn look_again(&mut self) {
        (self.level, self.search) = Default::default();
    }

    pub(super) fn decide(
        &mut self,
        reading: &HeapReading,
        limit: Bytes,
        bounds: RangeInclusive<Bytes>,
        bound: Fraction,
    ) -> Option<Step> {
        if limit.get().abs_diff(self.limit.get()) > self.limit.scale(MOVED).get() {
            (self.start, self.limit, self.level) = (*reading, limit, Level::default());
            self.search.previous = None;
        }
        // A slice ends when the heap reports on its costs, so that it holds whole collections.
        let interval = reading.since(&self.start);
        let has_news = interval.collections > 0 || interval.collecting > 0.0;
        if !(has_news && self.level.take(&interval)) {
            return None;
        }
        self.start = *reading;
        if self.level.has_shifted() {
            self.look_again();
        }
        let (waste, pace) = (self.level.waste()?, self.level.pace());
        let point =
            Point { limit, live: reading.usage.live, ample: reading.usage.ample, waste, pace };
        let slowdown =
            self.search.model.slowdown(self.search.previous.as_ref(), &point, *bounds.end());
        self.debt.add(&reading.since(&self.judged), slowdown.mean, bound);
        self.judged = *reading;
        let bound = self.debt.bound_for_the_rest(reading, bound);
        let is_measured = self.level.is_measured();
        self.search.floor.take_if(|(_, until)| reading.at >= *until);
        // Later in a stay, a fall in progress is more likely the machine's doing than the step's.
        let is_fresh = self.level.is_just_measured();
        let taken_back = is_fresh.then(|| self.search.review(&point, bound, reading.at)).flatten();
        let step = taken_back.or_else(|| {
            let is_climbing = is_fresh && self.search.halvings == 0;
            let is_flat = is_climbing && self.search.model.is_flat(&point);
            let to = self.search.seek(reading, limit, slowdown, bound, is_measured, is_flat)?;
            Some(Step { to, why: Why::Slowdown { slowdown: slowdown.mean, bound } })
        })?;
        let to = step.to.clamp(*bounds.start(), *bounds.end());
        if to == limit {
            return None;
        }
        self.search.leave(point, to, reading.at);
        (self.limit, self.level) = (to, Level::default());
        Some(Step { to, ..step })
    }
}

impl Search {
    /// Takes back a step down whose yield on real progress is under 1, or that breaks the bound by
    /// itself, through a cost that the heap's timings do not show.
    fn review(&mut self, point: &Point, bound: Fraction, now: Moment) -> Option<Step> {
        let before = self.previous?;
        let change = Change::between(&before, point)?;
        let saved = 1.0 - point.limit.get() as f64 / before.limit.get() as f64;
        let hidden = (change.expected - change.measured).exp_m1();
        let noise = CERTAIN * self.model.deviation(&change, point);
        let step =
            Yield { savings: Estimate::new(saved, 0.0), degradation: Estimate::new(hidden, noise) };
        if step.kind() != YieldKind::Trade || step.degradation.least() <= saved.min(bound.get()) {
            return None;
        }
        self.floor = Some((before.limit, now + FLOOR_LASTS));
        Some(Step { to: before.limit, why: Why::NotWorthIt(step) })
    }

    /// The next limit to try, if `slowdown` is clearly out of its band.
    fn seek(
        &self,
        reading: &HeapReading,
        limit: Bytes,
        slowdown: Estimate,
        bound: Fraction,
        is_measured: bool,
        is_flat: bool,
    ) -> Option<Bytes> {
        let (bound, aim) = (bound.get(), AIM * bound.get());
        // From -1 with no slowdown, through 0 at the aim, towards 1.
        let error = (slowdown.mean - aim) / (slowdown.mean + aim);
        let share = if is_flat && slowdown.mean > FAR_OFF * bound { 1.0 } else { error.abs() };
        let stride = FULL_STRIDE * 0.5_f64.powi(self.halvings) * share;
        // The next slices would not show the limit that is being judged until it is reached.
        let is_full = reading.usage.size + reading.usage.waiting >= limit.scale(FULL);
        // Half the noise will do for growing: a late step costs time, and an early one is undone.
        let too_slow = match is_measured {
            true => slowdown.mean - slowdown.noise / 2.0 > HIGH * bound,
            false => slowdown.mean > URGENT * bound && self.halvings == 0,
        };
        if too_slow && is_full {
            Some(limit.scale(stride.max(LEAST_STEP).exp()))
        } else if is_measured && slowdown.most() < LOW * bound && reading.usage.size > Bytes::ZERO {
            let lower = limit.scale((-(DOWNWARD * stride).max(LEAST_STEP)).exp());
            let floor = self.floor.map_or(Bytes::ZERO, |(floor, _)| floor);
            let least = floor.max(reading.usage.live + reading.usage.waiting);
            Some(lower.max(least)).filter(|to| *to < limit.scale(1.0 - LEAST_STEP / 2.0))
        } else {
            None
        }
    }

    fn leave(&mut self, point: Point, to: Bytes, now: Moment) {
        let direction = if to > point.limit { 1 } else { -1 };
        if self.run < 0 && direction > 0 && self.halvings >= HUNTING {
            // Where the cost is steep, no limit may lie in the band. Stay on its safe side.
            let above = point.limit.scale(LEAST_STEP.exp());
            self.floor = self.floor.max(Some((above, now + FLOOR_LASTS)));
        }
        if self.run * direction < 0 {
            (self.halvings, self.run) = ((self.halvings + 1).min(5), 0);
        }
        self.run += direction;
        if self.run % 4 == 0 {
            self.halvings = (self.halvings - 1).max(0);
        }
        self.model.learn(self.previous.as_ref(), &point);
        self.previous = Some(point);
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.why {
            Why::Slowdown { slowdown, bound } => {
                let (slowdown, bound) = (slowdown * 100.0, bound.get() * 100.0);
                write!(f, "it slows the program by {slowdown:.1}%, and {bound:.1}% is allowed")
            }
            Why::NotWorthIt(Yield { savings, degradation }) => write!(
                f,
                "the last step saved {:.1}% of it, but cost a further {:.1}% of progress",
                savings.mean * 100.0,
                degradation.mean * 100.0
            ),
        }
    }
}

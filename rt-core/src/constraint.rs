//! The built-in constraints, as settings and as pure state that is handed the time.

use std::collections::VecDeque;
use std::time::Duration;

use crate::Moment;

/// What becomes of a request that a constraint does not allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnLimit {
    /// It is refused at once.
    Deny,
    /// It waits its turn, for at most this long if a time is given.
    Wait(Option<Duration>),
    /// It is granted past the operator's terms, and the job is told to stop. The program's own
    /// constraints still refuse, and so does everything when no runtime is there to stop the job.
    Stop,
}

/// A token bucket: so many units in so much time, of which a burst may be taken at once.
///
/// ```
/// # use rt_core::Rate;
/// let queries = Rate::new(600, std::time::Duration::from_secs(60)).burst(20);
/// let bytes = Rate::per_second(50 << 20);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    pub(crate) amount: u64,
    pub(crate) period: Duration,
    pub(crate) burst: u64,
}

impl Rate {
    /// `amount` units in every `period`, with a burst of `amount`.
    pub const fn new(amount: u64, period: Duration) -> Self {
        Self { amount, period, burst: amount }
    }

    /// `amount` units a second, with a burst of `amount`.
    pub const fn per_second(amount: u64) -> Self {
        Self::new(amount, Duration::from_secs(1))
    }

    /// Sets the most that can be taken at once after a rest. A larger request is refused, unless
    /// it accepts a part.
    #[must_use]
    pub const fn burst(self, burst: u64) -> Self {
        Self { burst, ..self }
    }
}

/// A thread is lent at most the tokens that a rate earns in this time.
const LENT_TIME: Duration = Duration::from_micros(100);

/// Levels are in units times nanoseconds of the period, so that nothing is ever rounded.
pub(crate) struct Bucket {
    pub(crate) rate: Rate,
    scale: u64,
    /// How far the bucket is from full. Use that cannot be refused may take it past empty.
    spent: u128,
    /// Tokens that threads hold. They count as being in the bucket until they are settled, so it
    /// does not refill past them, and a burst plus idle tokens is never more than a burst.
    lent: u128,
    at: Moment,
}

fn nanos(time: Duration) -> u64 {
    u64::try_from(time.as_nanos()).unwrap_or(u64::MAX)
}

impl Bucket {
    pub(crate) fn new(rate: Rate) -> Self {
        Self { rate, scale: nanos(rate.period).max(1), spent: 0, lent: 0, at: Moment::ORIGIN }
    }

    /// A bucket for `rate` that lacks what this one lacks: changing a rate is no refill.
    pub(crate) fn changed_to(mut self, rate: Rate, now: Moment) -> Self {
        self.refill(now);
        let mut next = Self { at: now, ..Self::new(rate) };
        next.spend(self.lacking().min(rate.burst));
        if rate == self.rate { self } else { next }
    }

    fn scaled(&self, units: u64) -> u128 {
        u128::from(units) * u128::from(self.scale)
    }

    /// The units that have been taken and not yet earned again.
    pub(crate) fn lacking(&self) -> u64 {
        u64::try_from(self.spent.div_ceil(self.scale.into())).unwrap_or(u64::MAX)
    }

    pub(crate) fn refill(&mut self, now: Moment) {
        let earned =
            u128::from(nanos(now.saturating_since(self.at))) * u128::from(self.rate.amount);
        self.spent = self.spent.saturating_sub(earned).max(self.lent);
        self.at = self.at.max(now);
    }

    /// As much of `wanted` as the bucket holds.
    pub(crate) fn allows(&self, wanted: u64) -> u64 {
        if self.spent.saturating_add(self.scaled(wanted)) <= self.scaled(self.rate.burst) {
            wanted
        } else {
            self.rate.burst.saturating_sub(self.lacking())
        }
    }

    /// The time until the bucket holds `wanted`, or `None` if it never will.
    pub(crate) fn time_until(&self, wanted: u64) -> Option<Duration> {
        let may_lack = self.scaled(self.rate.burst.checked_sub(wanted)?);
        let per_nano = Some(u128::from(self.rate.amount)).filter(|&amount| amount > 0)?;
        let time = self.spent.saturating_sub(may_lack).div_ceil(per_nano);
        Some(Duration::from_nanos(u64::try_from(time).unwrap_or(u64::MAX)))
    }

    pub(crate) fn spend(&mut self, units: u64) {
        self.spent = self.spent.saturating_add(self.scaled(units));
    }

    pub(crate) fn refund(&mut self, units: u64) {
        self.spent = self.spent.saturating_sub(self.scaled(units)).max(self.lent);
    }

    /// The tokens that one thread may have: a share of what is there, and little in terms of time.
    pub(crate) fn lendable(&self) -> u64 {
        let earned = u128::from(self.rate.amount) * LENT_TIME.as_nanos() / u128::from(self.scale);
        (self.allows(u64::MAX) / 4).min(u64::try_from(earned).unwrap_or(u64::MAX))
    }

    pub(crate) fn lend(&mut self, tokens: u64) {
        self.spend(tokens);
        self.lent += self.scaled(tokens);
    }

    /// Ends a loan. The tokens that were used count as spent just now, which is never too early.
    pub(crate) fn settle(&mut self, tokens: u64, unused: u64, now: Moment) {
        self.refill(now);
        self.lent -= self.scaled(tokens);
        self.refund(unused);
    }
}

/// A limit on the mean of the last requests.
///
/// Every request, granted or not, leaves a sample: the use that it proposed or, for a resource
/// that is used up, its amount. All is allowed until the window is full. From then on a request is
/// refused while the mean of the samples before it is above the limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HistoryMean {
    pub(crate) window: usize,
    pub(crate) limit: u64,
}

impl HistoryMean {
    /// A mean of at most `limit` over `window` samples. A window of zero counts as one.
    pub const fn new(window: usize, limit: u64) -> Self {
        Self { window: if window == 0 { 1 } else { window }, limit }
    }
}

pub(crate) struct History {
    pub(crate) terms: HistoryMean,
    samples: VecDeque<u64>,
    sum: u128,
}

impl History {
    pub(crate) fn new(terms: HistoryMean) -> Self {
        Self { terms, samples: VecDeque::new(), sum: 0 }
    }

    /// A history under `terms` that remembers this one's samples.
    pub(crate) fn changed_to(self, terms: HistoryMean) -> Self {
        let mut next = Self::new(terms);
        self.samples.into_iter().for_each(|sample| next.record(sample));
        next
    }

    /// The mean, rounded up, if it is above the limit.
    pub(crate) fn excess(&self) -> Option<u64> {
        let window = self.terms.window as u128;
        (self.samples.len() == self.terms.window
            && self.sum > u128::from(self.terms.limit) * window)
            .then(|| self.sum.div_ceil(window) as u64)
    }

    pub(crate) fn record(&mut self, sample: u64) {
        if self.samples.len() == self.terms.window {
            self.sum -= u128::from(self.samples.pop_front().unwrap_or(0));
        }
        self.samples.push_back(sample);
        self.sum += u128::from(sample);
    }
}

/// The operator's terms for one domain. The default imposes nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Terms {
    /// The most that the domain and its children may hold together.
    pub limit: Option<u64>,
    /// How fast they may consume together.
    pub rate: Option<Rate>,
    /// A limit on the mean of their last requests.
    pub history: Option<HistoryMean>,
    /// Overrides the program's choice, here and in every child without a choice of the operator's.
    pub on_limit: Option<OnLimit>,
}

/// The constraints that either the program or the operator has put on a domain.
#[derive(Default)]
pub(crate) struct Rules {
    pub(crate) limit: Option<u64>,
    pub(crate) buckets: Vec<Bucket>,
    pub(crate) histories: Vec<History>,
    pub(crate) on_limit: Option<OnLimit>,
}

impl Rules {
    /// Adds `terms` to these. Limits fold into the lowest, and a repeated constraint into one.
    pub(crate) fn tighten(&mut self, terms: Terms) {
        self.limit = self.limit.into_iter().chain(terms.limit).min();
        self.on_limit = terms.on_limit.or(self.on_limit);
        let rate = terms.rate.filter(|&rate| self.buckets.iter().all(|old| old.rate != rate));
        self.buckets.extend(rate.map(Bucket::new));
        let mean = terms.history.filter(|&mean| self.histories.iter().all(|old| old.terms != mean));
        self.histories.extend(mean.map(History::new));
    }

    /// Puts `terms` in the place of these, and remembers what was consumed under them.
    pub(crate) fn replace(&mut self, terms: Terms, now: Moment) {
        let (bucket, history) = (self.buckets.pop(), self.histories.pop());
        *self = Self::default();
        self.buckets.extend(bucket.zip(terms.rate).map(|(old, new)| old.changed_to(new, now)));
        self.histories.extend(history.zip(terms.history).map(|(old, new)| old.changed_to(new)));
        self.tighten(terms);
    }
}

//! [`Tracker`]: from samples of the totals to rates, an ETA and events.

mod phase;
mod report;
mod window;

use std::collections::BTreeMap;
use std::time::Duration;

use crate::Totals;
use phase::Phase;
pub use report::{Event, MeterReport, Report};
use window::Window;

/// A cumulative amount, and the time of the sample that first showed it.
#[derive(Clone, Copy, Debug, Default)]
struct Point {
    time: Duration,
    amount: f64,
}

/// Derives rates, an ETA, phase changes and stalls from samples of the [`Totals`].
///
/// It is pure: the caller supplies the time. It keeps a few kilobytes, and up to one more for each
/// meter, however long it runs.
///
/// ```
/// use rt_progress::{Event, Totals, Tracker};
/// use std::time::Duration;
///
/// let mut tracker = Tracker::new();
/// tracker.set_stall_after(Duration::from_secs(60));
/// let totals = Totals::default().with("sweeps", 10, 1.0);
///
/// assert_eq!(tracker.sample(Duration::from_secs(5), &totals).overall_rate, 2.0);
/// let later = tracker.sample(Duration::from_secs(65), &totals);
/// assert_eq!(later.events, [Event::Stall { idle: Duration::from_secs(60) }]);
/// ```
#[derive(Clone, Debug)]
pub struct Tracker {
    window: Duration,
    stall_after: Duration,
    total: Option<f64>,
    now: Duration,
    /// The units of all meters in this run, and when they last grew.
    units: u64,
    last_tick: Duration,
    stalled: bool,
    work: Window,
    phase: Phase,
    meters: BTreeMap<String, Window>,
}

impl Default for Tracker {
    fn default() -> Self {
        Self::new()
    }
}

impl Tracker {
    /// A tracker with a window of 5 seconds, a stall after 10 minutes, and no total.
    pub fn new() -> Self {
        Self {
            window: Duration::from_secs(5),
            stall_after: Duration::from_secs(600),
            total: None,
            now: Duration::ZERO,
            units: 0,
            last_tick: Duration::ZERO,
            stalled: false,
            work: Window::default(),
            phase: Phase::default(),
            meters: BTreeMap::new(),
        }
    }

    /// Sets the span of the window rates, which is also the time scale of phases. A longer window
    /// fills as samples arrive.
    pub fn set_window(&mut self, window: Duration) {
        self.window = window;
    }

    /// Sets the time without a tick that is a stall; `Duration::MAX` is never. A program that has
    /// neither a total nor any count never stalls, since it may have no meters.
    pub fn set_stall_after(&mut self, stall_after: Duration) {
        self.stall_after = stall_after;
    }

    /// Sets the work that there is in all, including that of earlier runs. A total that is
    /// negative or not finite makes it unknown again.
    pub fn set_total(&mut self, total: f64) {
        self.total = (total.is_finite() && total >= 0.0).then_some(total);
    }

    /// Takes in the totals at `now`, the time since this run started, and reports.
    ///
    /// Sample several times per window. If the time has not moved forward, the counts are
    /// reported, and enter the window rates and the ETA with the next sample.
    pub fn sample(&mut self, now: Duration, totals: &Totals) -> Report {
        let mut events = Vec::new();
        if now > self.now {
            self.now = now;
            events.extend(self.record_work(totals));
            events.extend(self.watch_for_stall(totals));
            self.record_meters(totals);
        }
        let done = totals.work();
        Report {
            done,
            total: self.total,
            fraction: self.total.map(|total| if done < total { done / total } else { 1.0 }),
            overall_rate: self.overall_rate(totals.fresh().work),
            window_rate: self.work.rate(self.now, self.window),
            eta: self.total.and_then(|total| self.eta(total - done)),
            stalled: self.stalled,
            meters: self.meter_reports(totals),
            events,
        }
    }

    fn record_work(&mut self, totals: &Totals) -> Option<Event> {
        let point = Point { time: self.now, amount: totals.fresh().work };
        self.work.record(point, self.window);
        self.phase.record(point, self.window, self.stalled)
    }

    fn record_meters(&mut self, totals: &Totals) {
        for (name, entry) in totals.entries() {
            let point = Point { time: self.now, amount: entry.fresh.count as f64 };
            self.meters.entry(name.to_owned()).or_default().record(point, self.window);
        }
    }

    fn watch_for_stall(&mut self, totals: &Totals) -> Option<Event> {
        let idle = self.now - self.last_tick;
        let units = totals.fresh().count;
        if units > self.units {
            (self.units, self.last_tick) = (units, self.now);
            return std::mem::take(&mut self.stalled).then_some(Event::Recovery { idle });
        }
        let expects_ticks = self.total.is_some() || totals.entries().next().is_some();
        let begins = !self.stalled && expects_ticks && idle >= self.stall_after;
        self.stalled |= begins;
        begins.then_some(Event::Stall { idle })
    }

    fn eta(&self, remaining: f64) -> Option<Duration> {
        if remaining <= 0.0 {
            return Some(Duration::ZERO);
        }
        self.phase.eta(self.now, remaining, self.stalled)
    }

    fn overall_rate(&self, amount: f64) -> f64 {
        if self.now.is_zero() { 0.0 } else { amount / self.now.as_secs_f64() }
    }

    fn meter_reports(&self, totals: &Totals) -> Vec<MeterReport> {
        let reports = totals.entries().map(|(name, entry)| MeterReport {
            name: name.to_owned(),
            count: entry.sum().count,
            work: entry.sum().work,
            overall_rate: self.overall_rate(entry.fresh.count as f64),
            window_rate: self.meters.get(name).map_or(0.0, |own| own.rate(self.now, self.window)),
        });
        reports.collect()
    }
}

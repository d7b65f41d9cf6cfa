//! One heap, the rule that resizes it, and what is told of that: [`Steered`].

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use rt_control::{Sample, event::HeapResize};
use rt_core::{Bytes, Moment};
use rt_heap::{Curve, Heap, Usage};
use rt_policy::{HeapPolicy, HeapReading, Resize, Resizer};
use rt_progress::Totals;

use crate::journal::{Event, Journal};

/// How long `shrink_heap` keeps a heap down, before its rule may let it grow again.
const HELD_DOWN: Duration = Duration::from_secs(10);

/// A heap's events are at least this far apart, and thin out as samples do.
const SHORTEST_GAP: Duration = Duration::from_secs(1);

/// A limit that has moved by less than this share is not worth an event.
const NOTABLE: f64 = 0.05;

pub(super) struct Steered {
    name: String,
    heap: Arc<dyn Heap>,
    rule: &'static str,
    pub(super) resizer: Resizer,
    /// As last read.
    pub(super) usage: Usage,
    /// All the work that the program has to do, if it has said.
    pub(super) total: Option<u64>,
    /// What the program's other heaps have lost, as last read.
    pub(super) lost_by_others: Duration,
    /// Its part of what the memory limit and a supervisor leave.
    pub(super) allowance: Option<Bytes>,
    /// The ceiling that `shrink_heap` set, and until when.
    held_down: Option<(Bytes, Moment)>,
    /// The limit that the heap was last given.
    given: Option<Bytes>,
    has_panicked: bool,
    has_warned: bool,
    untold: Option<Untold>,
    next_event: Moment,
}

/// The resizes since the last event.
struct Untold {
    from: Bytes,
    count: u64,
    last: Resize,
}

impl Steered {
    pub(super) fn new(
        name: &str,
        heap: Arc<dyn Heap>,
        (policy, default_max): (&HeapPolicy, Bytes),
        now: Moment,
    ) -> Self {
        let usage = heap.usage();
        Self {
            name: name.to_owned(),
            heap,
            rule: policy.resize.name(),
            resizer: Resizer::new(policy, default_max, &reading(usage, now)),
            usage,
            total: None,
            lost_by_others: Duration::ZERO,
            allowance: None,
            held_down: None,
            given: None,
            has_panicked: false,
            has_warned: false,
            untold: None,
            next_event: now,
        }
    }

    pub(super) fn follow(&mut self, (policy, default_max): (&HeapPolicy, Bytes), now: Moment) {
        self.rule = policy.resize.name();
        self.resizer.follow(policy, default_max, &reading(self.usage, now));
    }

    pub(super) fn is(&self, heap: *const dyn Heap) -> bool {
        std::ptr::addr_eq(Arc::as_ptr(&self.heap), heap)
    }

    pub(super) fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.heap) > 1 && !self.has_panicked
    }

    pub(super) fn read(&mut self, journal: &Journal) {
        self.usage = self.call(journal, |heap| heap.usage()).unwrap_or_default();
    }

    /// The time that it has lost so far, and that a larger heap would not have.
    pub(super) fn lost(&self) -> Duration {
        self.usage.collecting.saturating_sub(self.usage.unavoidable)
    }

    /// Gives the rule the last reading, with the heap's `curve`.
    pub(super) fn observe(&mut self, curve: Option<Curve>, now: Moment, journal: &Journal) {
        if let Some(thrashing) = self.resizer.observe(&self.reading(now), curve) {
            journal.warn(format_args!("the heap {:?} {thrashing}", self.name));
        }
    }

    pub(super) fn curve(&mut self, journal: &Journal) -> Option<Curve> {
        self.call(journal, |heap| heap.curve()).flatten()
    }

    fn reading(&self, now: Moment) -> HeapReading {
        let (total, lost_by_others) = (self.total.map(|total| total as f64), self.lost_by_others);
        HeapReading { total, lost_by_others, ..reading(self.usage, now) }
    }

    pub(super) fn hold_down(&mut self, now: Moment) {
        if self.usage.size > Bytes::ZERO {
            self.held_down = Some((self.usage.size.scale(0.5), now + HELD_DOWN));
        }
    }

    /// Lets the rule decide on the last reading, and resizes the heap.
    pub(super) fn steer(&mut self, now: Moment, journal: &Journal) {
        self.held_down.take_if(|(_, until)| now >= *until);
        let ceiling = self.allowance.into_iter().chain(self.held_down.map(|(size, _)| size)).min();
        if let Some(last) = self.resizer.decide(&self.reading(now), ceiling) {
            let (from, count) = self.untold.take().map_or((last.from, 0), |so| (so.from, so.count));
            self.untold = Some(Untold { from, count: count + 1, last });
        }
        let limit = self.resizer.limit();
        let is_new_limit = self.given.replace(limit) != Some(limit);
        if is_new_limit {
            self.call(journal, |heap| heap.resize(limit));
        }
        if self.usage.live.min(self.usage.size) > self.resizer.max() && !is_new_limit {
            self.warn_of_live_data(journal);
        }
    }

    /// Records the resizes since the last event, if it is time and they add up to something.
    pub(super) fn tell(&mut self, now: Moment, journal: &Journal) {
        if now >= self.next_event && self.flush(journal) {
            let elapsed = now.saturating_since(Moment::ORIGIN);
            self.next_event = Moment::ORIGIN + Sample::next_due(elapsed, SHORTEST_GAP);
        }
    }

    pub(super) fn flush(&mut self, journal: &Journal) -> bool {
        let is_notable = |Untold { from, last, .. }: &mut Untold| {
            from.get().abs_diff(last.to.get()) > from.scale(NOTABLE).get()
        };
        let Some(Untold { from, count, last }) = self.untold.take_if(is_notable) else {
            return false;
        };
        journal.record(Event::Heap(HeapResize {
            name: self.name.clone(),
            rule: self.rule.to_owned(),
            from_bytes: from.get(),
            to_bytes: last.to.get(),
            live_bytes: self.usage.live.get(),
            resizes: count,
            reason: last.to_string(),
        }));
        true
    }

    fn warn_of_live_data(&mut self, journal: &Journal) {
        if !std::mem::replace(&mut self.has_warned, true) {
            journal.warn(format_args!(
                "the heap {:?} has {} of live data, so it exceeds its `max` and collects often; raise `heap.max`",
                self.name, self.usage.live
            ));
        }
    }

    /// The heap may be the program's own code, whose panic must not end the monitor.
    fn call<T>(&mut self, journal: &Journal, call: impl FnOnce(&dyn Heap) -> T) -> Option<T> {
        let result = catch_unwind(AssertUnwindSafe(|| call(&*self.heap))).ok();
        if result.is_none() && !std::mem::replace(&mut self.has_panicked, true) {
            journal.warn(format_args!("the heap {:?} panicked, and is resized no more", self.name));
        }
        result
    }
}

fn reading(usage: Usage, now: Moment) -> HeapReading {
    HeapReading { at: now, work: Totals::now().work(), usage, ..HeapReading::default() }
}

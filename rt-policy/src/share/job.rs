//! All that the arbiter knows of one job.

use std::time::Duration;

use rt_core::{Bytes, Fraction, Moment};
use serde::{Deserialize, Serialize};

use super::curve::Fit;
use super::forecast::Forecast;
use super::gauge::{Gauge, HISTORY};
use super::headroom::Usage;
use super::learner::Learner;
use super::market::Trader;
use super::needs::{ByKind, Kind, UNBOUNDED, cores, hundredths, mib, scaled};
use super::tries::Retries;
use super::utility::Tenant;
use super::{Account, Action, Allocation, JobState, Needs, Notice, Order};
use crate::Outlook;

/// The smallest limit on a job's heaps, in MiB.
const LEAST_HEAP: u64 = 4;
/// The speed at which a job is taken to save its memory until that has been measured, in MiB/s.
const ASSUMED_SPEED: f64 = 100.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    Queued,
    Suspended,
    BackingOff {
        until: Moment,
    },
    /// It has its share, and starts as soon as the others have given back the memory.
    Admitted,
    Running,
    Frozen,
    /// It has been told to stop, and is to be resumed.
    Suspending,
    /// It has been told to stop for good.
    Cancelling,
    Finished,
    GivenUp,
    Cancelled,
}

/// A job's part of one resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Slot {
    /// What it is to have.
    pub(super) aim: u64,
    /// What it has been given, which is less while the memory is not free yet.
    pub(super) given: u64,
    /// What it had when its rate began to be measured.
    pub(super) measured: u64,
    /// What it returns to after a probe.
    pub(super) home: Option<u64>,
    /// Whether the last change of `aim` began a probe, or only undid one.
    pub(super) is_probed: bool,
    /// See [`Trader::is_fresh`].
    pub(super) is_fresh: bool,
}

/// What lasts only as long as one process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Attempt {
    pub(super) began: Moment,
    pub(super) slots: ByKind<Slot>,
    pub(super) gauge: Gauge,
    /// The limits that the supervisor was last told.
    pub(super) sent: Option<Allocation>,
    /// Why the limits are to change.
    pub(super) why: ByKind<Option<String>>,
    /// The `elapsed` and the `cpu_time` of the last sample.
    pub(super) counters: Option<(Duration, Duration)>,
    pub(super) done: Option<f64>,
    pub(super) total: Option<f64>,
    /// When it last showed progress or, if it counts none, life.
    #[serde(rename = "stirred")]
    pub(super) last_active: Moment,
    /// The longest that it has lately gone without progress, which bounds the wait for a safe point.
    pub(super) step: Duration,
    /// See [`Sample::grace`](super::Sample::grace).
    #[serde(skip)]
    pub(super) grace: Option<Duration>,
    /// Whether it has been said, just before its end, that it has no way to resume.
    #[serde(skip)]
    pub(super) would_start_over: bool,
    /// The CPU that its deadline takes.
    pub(super) urgent: u64,
    pub(super) is_stalled: bool,
    pub(super) is_late: bool,
    /// Whether it has ignored an order to stop.
    #[serde(rename = "is_deaf")]
    pub(super) ignores_stop: bool,
    /// Whether it has run on into a drain, so that its end is likely a reboot's doing.
    pub(super) outlasts_drain: bool,
    /// Whether the supervisor has yet to be told to thaw it.
    pub(super) is_thawing: bool,
    /// Whether the next round waits for its rate.
    pub(super) is_awaited: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Job {
    pub(super) name: String,
    pub(super) needs: Needs,
    pub(super) state: State,
    /// When it came into that state.
    pub(super) since: Moment,
    pub(super) starts: u32,
    pub(super) is_linked: bool,
    /// The memory that it has been seen not to do without, in MiB.
    pub(super) memory_seen: u64,
    pub(super) save_cost: Option<Duration>,
    /// Until when it is not suspended for another job, because it had to wait long.
    pub(super) protected: Option<Moment>,
    /// The start of the reservation for which it has last made way.
    #[serde(default)]
    pub(super) made_way_for: Option<Moment>,
    /// Whether others are making room for it.
    pub(super) is_claimant: bool,
    pub(super) reason: String,
    /// Whether it has ever ended by saying that it can go on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) has_saved: bool,
    // Most jobs of a long queue have none of the rest.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) account: Account,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) tries: Retries,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) learner: Learner,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) forecast: Forecast,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) attempt: Attempt,
    /// What it has used since it was submitted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) usage: Usage,
    /// What its command used the last time.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) earlier: Usage,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Job {
    pub(super) fn new(now: Moment, name: &str, needs: Needs) -> Self {
        Self {
            name: name.to_owned(),
            is_linked: needs.is_linked,
            needs,
            state: State::Queued,
            since: now,
            starts: 0,
            memory_seen: 0,
            save_cost: None,
            protected: None,
            made_way_for: None,
            is_claimant: false,
            reason: String::new(),
            has_saved: false,
            account: Account::default(),
            tries: Retries::default(),
            learner: Learner::default(),
            forecast: Forecast::default(),
            attempt: Attempt::default(),
            usage: Usage::default(),
            earlier: Usage::default(),
        }
    }

    pub(super) fn enter(&mut self, state: State, now: Moment) {
        (self.state, self.since) = (state, now);
        if !self.holds_memory() {
            self.attempt = Attempt::default();
            self.forecast.end_attempt();
        }
    }

    /// An order for this job, which becomes its last decision.
    pub(super) fn order(&mut self, action: Action, reason: String) -> Order {
        self.reason.clone_from(&reason);
        Order { job: Some(self.name.clone()), action, reason, is_probe: false }
    }

    pub(super) fn note(&mut self, notice: Notice, reason: String) -> Order {
        self.order(Action::Note(notice), reason)
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.state, State::Finished | State::GivenUp | State::Cancelled)
    }

    pub(super) fn is_stopping(&self) -> bool {
        matches!(self.state, State::Suspending | State::Cancelling)
    }

    pub(super) fn has_process(&self) -> bool {
        matches!(self.state, State::Running | State::Frozen) || self.is_stopping()
    }

    /// Whether it has a share of the CPU that can be changed.
    pub(super) fn is_active(&self) -> bool {
        matches!(self.state, State::Admitted | State::Running)
    }

    pub(super) fn holds_memory(&self) -> bool {
        self.has_process() || self.state == State::Admitted
    }

    pub(super) fn is_waiting(&self) -> bool {
        matches!(self.state, State::Queued | State::Suspended | State::Frozen)
    }

    pub(super) fn trades(&self, kind: Kind) -> bool {
        self.is_active() && (kind == Kind::Cpu || self.attempt.gauge.heap.is_some())
    }

    /// Whether its memory can be freed without loss.
    pub(super) fn can_suspend(&self) -> bool {
        self.is_linked && !self.attempt.ignores_stop
    }

    /// The time to allow for it to reach a safe point, save itself and end.
    pub(super) fn lead(&self) -> Duration {
        let memory = self.attempt.gauge.resident.max(self.memory_seen);
        let assumed = || Duration::from_secs_f64((1.0 + memory as f64 / ASSUMED_SPEED).min(3600.0));
        self.save_cost.unwrap_or_else(assumed).mul_f64(1.5) + self.attempt.step
    }

    pub(super) fn cpu_min(&self) -> u64 {
        hundredths(self.needs.cpu.min).max(1)
    }

    pub(super) fn cpu_max(&self) -> u64 {
        self.needs.cpu.max.map_or(UNBOUNDED, hundredths).max(self.cpu_min())
    }

    fn memory_max(&self) -> u64 {
        self.needs.memory.max.map_or(UNBOUNDED, mib).max(mib(self.needs.memory.min))
    }

    /// What it asks of a machine with `capacity`, in hundredths of a core: its maximum, or as much
    /// of that as it uses or, until that is known, as it used the last time.
    pub(super) fn tenant(&self, capacity: u64) -> Tenant {
        let gauge = &self.attempt.gauge;
        let earlier = || self.earlier.cpu.expected().filter(|_| gauge.windows < HISTORY as u64);
        let want = gauge.want.cpu.or_else(earlier).unwrap_or(UNBOUNDED);
        let most = self.needs.cpu.max.map_or(0, |_| self.cpu_max().min(want).min(capacity));
        let power = most.max(self.cpu_min()) as f64;
        Tenant { least: self.cpu_min() as f64, ..Tenant::new(power, self.needs.class) }
    }

    /// The same with what it has now, in cores. What it gets beyond its request and uses counts as asked for.
    pub(super) fn as_charged(&self, capacity: u64) -> Tenant {
        let given = self.attempt.slots.cpu.given;
        let used = given.min(self.attempt.gauge.want.cpu.unwrap_or(given));
        let power = self.tenant(capacity).power.max(used as f64);
        let degradation = Fraction::clamped(1.0 - given as f64 / power);
        Tenant { degradation, ..Tenant::new(power / 100.0, self.needs.class) }
    }

    /// The memory that it has been seen not to do without, in this attempt.
    pub(super) fn memory_needed(&self) -> u64 {
        let gauge = &self.attempt.gauge;
        gauge.rigid + gauge.heap.map_or(0, |_| gauge.heap_floor.max(LEAST_HEAP))
    }

    /// The memory to keep for it: its minimum, or what it needs times `headroom`. Until it has run for
    /// a while, it may be on its way to what it needed before.
    pub(super) fn memory_claim(&self, headroom: f64) -> u64 {
        let earlier = if self.attempt.gauge.windows < 10 { self.memory_seen } else { 0 };
        let needed = scaled(self.memory_needed().max(earlier), headroom).min(self.memory_max());
        needed.max(mib(self.needs.memory.min))
    }

    /// The memory that its last run makes likely, with headroom for how that varied. It is never
    /// more than its peak times `headroom`.
    pub(super) fn memory_expected(&self, headroom: f64) -> u64 {
        let most = scaled(self.memory_seen, headroom).min(self.memory_max());
        self.earlier.memory.expected().map_or(0, |expected| expected.min(most))
    }

    /// The limit for heaps that it has not made yet.
    pub(super) fn first_heap(&self) -> u64 {
        (mib(self.needs.memory.min) / 2).max(LEAST_HEAP)
    }

    /// The least and the most that it may be given, and the most that it has a use for.
    pub(super) fn bounds(&self, kind: Kind) -> (u64, u64, u64) {
        let gauge = &self.attempt.gauge;
        let (floor, max) = match kind {
            Kind::Cpu => (self.cpu_min(), self.cpu_max()),
            Kind::Heap => {
                let floor = mib(self.needs.memory.min).saturating_sub(gauge.rigid);
                // The part of its minimum that its heaps have no use for is lent, until they have.
                let enough =
                    self.outlook().filter(|it| it.is_settled).map(|it| it.curve.size_for(1.0));
                let floor = enough.map_or(floor, |enough| floor.min(scaled(mib(enough), 1.05)));
                let max = self.memory_max().saturating_sub(gauge.rigid);
                let max = max.min(gauge.heap_wanted.unwrap_or(max));
                (floor.max(gauge.heap_floor.min(max)).max(LEAST_HEAP), max)
            }
        };
        let max = max.max(floor);
        // A curve knows better what a heap has a use for than what it holds so far.
        let want = gauge.want[kind].filter(|_| kind == Kind::Cpu || self.outlook().is_none());
        (floor, max, want.unwrap_or(max).clamp(floor, max))
    }

    /// What its heaps would do with another size, if they tell and have not been shown wrong.
    pub(super) fn outlook(&self) -> Option<&Outlook> {
        self.forecast.outlook()
    }

    /// Whether a change of its limits would teach something within a tolerable time.
    pub(super) fn is_measured(&self, window: Duration) -> bool {
        self.learner.level().is_some()
            && self.learner.span < 100.0 * window.as_secs_f64()
            && !self.attempt.is_stalled
    }

    pub(super) fn trader(&self, kind: Kind, window: Duration) -> Trader {
        let ((floor, max, want), slot) = (self.bounds(kind), self.attempt.slots[kind]);
        let computed = self.outlook().filter(|_| kind == Kind::Heap);
        Trader {
            amount: slot.aim,
            floor,
            want,
            max,
            weight: self.needs.class.weight(),
            fit: computed
                .map_or_else(|| self.learner.fit(kind), |it| Fit::computed(it.curve.clone())),
            is_measured: computed.is_some() || self.is_measured(window),
            is_fresh: slot.is_fresh,
        }
    }

    pub(super) fn limits(&self) -> ByKind<u64> {
        ByKind { cpu: self.attempt.slots.cpu.given, heap: self.attempt.slots.heap.given }
    }

    pub(super) fn allocation(&self) -> Allocation {
        let limits = self.limits();
        Allocation {
            cpu: cores(limits.cpu),
            memory: self.needs.memory.max,
            heap: Bytes::mib(limits.heap),
        }
    }

    pub(super) fn public_state(&self) -> JobState {
        match self.state {
            State::Admitted if self.starts > 0 => JobState::Suspended,
            State::Queued | State::Admitted => JobState::Queued,
            State::Suspended => JobState::Suspended,
            State::BackingOff { .. } => JobState::BackingOff,
            State::Running => JobState::Running,
            State::Frozen => JobState::Frozen,
            State::Suspending | State::Cancelling => JobState::Stopping,
            State::Finished => JobState::Finished,
            State::GivenUp => JobState::GivenUp,
            State::Cancelled => JobState::Cancelled,
        }
    }
}

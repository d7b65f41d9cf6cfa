//! All the heaps of a program: [`Heaps`].

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rt_core::operator::{Overrun, unaccounted};
use rt_core::{Bytes, Moment};
use rt_heap::Heap;
use rt_policy::{Action, CostCurve, HeapGroup, HeapPolicy, Policy, Resizer};

use super::pressure::{Pressure, Reprieve};
use super::steered::Steered;
use crate::journal::Journal;

/// More than any machine has.
const NO_MAX: Bytes = Bytes::new(1 << 43);

pub(crate) struct Heaps {
    pub(crate) reprieve: Arc<Reprieve>,
    journal: Arc<Journal>,
    start: Instant,
    default_max: OnceLock<Bytes>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    policy: HeapPolicy,
    heaps: Vec<Steered>,
    pressure: Pressure,
    group: HeapGroup,
    /// What each total would have cost, when there last were heaps that tell.
    last_curve: Option<CostCurve>,
    /// The most that all heaps have held at once. `None` until there is one.
    peak: Option<Bytes>,
}

impl Heaps {
    pub(crate) fn new(journal: Arc<Journal>) -> Arc<Self> {
        let (reprieve, default_max, state) = Default::default();
        Arc::new(Self { reprieve, journal, start: Instant::now(), default_max, state })
    }

    pub(super) fn add(self: &Arc<Self>, name: &str, heap: Arc<dyn Heap>) {
        unaccounted(|| {
            let (heaps, collected) = (Arc::downgrade(self), Arc::downgrade(&heap));
            heap.on_collection(Box::new(move || {
                if let Some(heaps) = heaps.upgrade() {
                    unaccounted(|| heaps.after_collection(collected.as_ptr()));
                }
            }));
            let (mut state, now) = (self.state.lock(), self.now());
            if !state.heaps.iter().any(|known| known.is(Arc::as_ptr(&heap))) {
                let policy = (&state.policy, self.default_max(&state.policy));
                let steered = Steered::new(name, heap, policy, now);
                state.heaps.push(steered);
                self.reprieve.has_heaps.store(true, Relaxed);
                self.steer_all(&mut state);
            }
        });
    }

    pub(crate) fn configure(&self, policy: &Policy) {
        let (policy, mut state) = (policy.heap.clone().unwrap_or_default(), self.state.lock());
        if policy != state.policy {
            for heap in &mut state.heaps {
                heap.follow((&policy, self.default_max(&policy)), self.now());
            }
            state.policy = policy;
        }
    }

    /// Resizes the heaps just after a sample of memory, and gives a crossing of its limit that they
    /// cannot mend.
    pub(crate) fn tick(&self, total_work: Option<u64>) -> Option<Overrun> {
        let state = &mut *self.state.lock();
        state.peak?;
        state.heaps.iter_mut().for_each(|heap| heap.total = total_work);
        self.observe_all(state);
        self.steer_all(state);
        // A cache has shrunk by now.
        state.heaps.iter_mut().for_each(|heap| heap.read(&self.journal));
        if state.heaps.iter().any(|heap| !heap.is_in_use()) {
            state.note_curve();
        }
        for mut gone in state.heaps.extract_if(.., |heap| !heap.is_in_use()) {
            gone.flush(&self.journal);
        }
        let now = self.now();
        state.heaps.iter_mut().for_each(|heap| heap.tell(now, &self.journal));
        self.reprieve.has_heaps.store(!state.heaps.is_empty(), Relaxed);
        state.pressure.judge(self.reprieve.take(), &state.heaps, state.peak?, now)
    }

    /// Takes in what the heaps have done since the last tick, at the end of the run.
    pub(crate) fn observe(&self) {
        self.observe_all(&mut self.state.lock());
    }

    /// The rule action `shrink_heap`.
    pub(crate) fn shrink(&self) {
        for heap in &mut self.state.lock().heaps {
            heap.hold_down(self.now());
            heap.steer(self.now(), &self.journal);
        }
    }

    pub(crate) fn look_again(&self) {
        self.state.lock().heaps.iter_mut().for_each(|heap| heap.resizer.look_again());
    }

    /// Records the resizes that have not had their event yet.
    pub(crate) fn conclude(&self) {
        self.state.lock().heaps.iter_mut().for_each(|heap| _ = heap.flush(&self.journal));
    }

    /// The size of all heaps, and the most that it has been. Neither is known in a program that has had none.
    pub(crate) fn size_and_peak(&self) -> (Option<u64>, Option<u64>) {
        let mut state = self.state.lock();
        state.heaps.iter_mut().for_each(|heap| heap.read(&self.journal));
        let size = state.peak.is_some().then(|| state.note_size().get());
        (size, state.peak.map(Bytes::get))
    }

    /// What each total of heap would have cost the run so far.
    pub(crate) fn curve_so_far(&self) -> Option<CostCurve> {
        let mut state = self.state.lock();
        state.note_curve();
        state.last_curve.clone()
    }

    pub(crate) fn count(&self) -> usize {
        self.state.lock().heaps.len()
    }

    /// Fills in the heaps' part of `usage`, as of the last tick.
    pub(crate) fn describe(&self, usage: &mut rt_control::Usage) {
        let state = self.state.lock();
        let (heaps, ceiling) = (&state.heaps, state.policy.ceiling);
        let sum = |part: fn(&Steered) -> Bytes| {
            (!heaps.is_empty()).then(|| heaps.iter().map(part).sum::<Bytes>().get())
        };
        usage.heap_bytes = sum(|heap| heap.usage.size);
        usage.heap_live_bytes = sum(|heap| heap.usage.live);
        let max = sum(|heap| heap.resizer.max());
        usage.heap_max_bytes = max.map(|max| ceiling.map_or(max, |it| it.get().min(max)));
        usage.heap_wanted_bytes = sum(|heap| heap.resizer.most_wanted());
        usage.heap_outlook = HeapGroup::outlook(&resizers(heaps));
    }

    /// Warnings of what `policy` asks of heaps, if the program has made none.
    pub(crate) fn idle_settings(&self, policy: &Policy) -> Vec<String> {
        let mut actions = policy.rules.iter().flat_map(|rule| rule.actions());
        let settings = [
            (policy.heap.is_some(), "the policy has a `heap` section"),
            (actions.any(|action| *action == Action::ShrinkHeap), "a rule asks for `shrink_heap`"),
        ];
        let has_none = self.state.lock().peak.is_none();
        let idle = settings.into_iter().filter(|(is_set, _)| *is_set && has_none);
        idle.map(|(_, setting)| format!("{setting}, but the program has made no heap")).collect()
    }

    /// Runs on the program's thread, which does not wait: the next tick sees the same counters.
    fn after_collection(&self, collected: *const dyn Heap) {
        let Some(mut state) = self.state.try_lock() else { return };
        if let Some(heap) = state.heaps.iter_mut().find(|heap| heap.is(collected)) {
            heap.read(&self.journal);
            heap.steer(self.now(), &self.journal);
            state.note_size();
        }
    }

    fn observe_all(&self, state: &mut State) {
        // The curves come first, since a cache brings its counters up to date with its curve.
        let curves = Vec::from_iter(state.heaps.iter_mut().map(|heap| heap.curve(&self.journal)));
        state.heaps.iter_mut().for_each(|heap| heap.read(&self.journal));
        let lost: Duration = state.heaps.iter().map(Steered::lost).sum();
        for (heap, curve) in state.heaps.iter_mut().zip(curves) {
            heap.lost_by_others = lost.saturating_sub(heap.lost());
            heap.observe(curve, self.now(), &self.journal);
        }
    }

    fn steer_all(&self, state: &mut State) {
        state.heaps.iter_mut().for_each(|heap| heap.read(&self.journal));
        state.note_size();
        let State { heaps, pressure, group, policy, .. } = state;
        HeapGroup::share_slowdown(&mut Vec::from_iter(heaps.iter_mut().map(|it| &mut it.resizer)));
        let (room, now) =
            (pressure.room(heaps).into_iter().chain(policy.ceiling).min(), self.now());
        let parts = room.map(|room| group.share_room(&resizers(heaps), room));
        for (at, heap) in heaps.iter_mut().enumerate() {
            heap.allowance = parts.as_ref().map(|parts| parts[at]);
            heap.steer(now, &self.journal);
        }
    }

    /// A supervisor knows what memory there is, so under its ceiling a heap needs no maximum of its own.
    fn default_max(&self, policy: &HeapPolicy) -> Bytes {
        if policy.ceiling.is_some() {
            return NO_MAX;
        }
        *self.default_max.get_or_init(|| {
            rt_host::free_memory().map(|free| free.scale(0.5)).unwrap_or_else(|| {
                self.journal.warn("free memory cannot be read, so `heap.max` is 1 GiB by default");
                Bytes::mib(1024)
            })
        })
    }

    fn now(&self) -> Moment {
        Moment::ORIGIN + self.start.elapsed()
    }
}

fn resizers(heaps: &[Steered]) -> Vec<&Resizer> {
    heaps.iter().map(|heap| &heap.resizer).collect()
}

impl State {
    fn note_curve(&mut self) {
        self.last_curve =
            HeapGroup::curve_so_far(&resizers(&self.heaps)).or(self.last_curve.take());
    }

    /// The size of all heaps as last read, which also counts towards the peak.
    fn note_size(&mut self) -> Bytes {
        let size = self.heaps.iter().map(|heap| heap.usage.size).sum();
        self.peak = self.peak.max(Some(size));
        size
    }
}

//! What a job uses, whether or not it counts progress: [`Gauge`].

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Sample;
use super::needs::{ByKind, Kind, mib, scaled};

/// A job that stays under such a share of a limit for so many windows has no use for more. On a full
/// machine, one that always has work may get as little as half its quota in a window, while the kernel
/// has it share a core.
const SATED: [(f64, usize); 3] = [(0.45, 2), (0.75, 5), (0.9, HISTORY)];
/// One that uses this share for so many windows is held back by the limit.
const HUNGRY: (f64, usize) = (0.95, 3);
pub(super) const HISTORY: usize = 16;
/// What a sated job keeps above its use, so that a rise can be seen.
const HEADROOM: f64 = 1.07;
/// The memory outside the heaps is the median of so many samples. A heap's size and the resident
/// size are not of one instant, and what a heap gives up reaches the system late.
const SAMPLES: usize = 9;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Start {
    elapsed: Duration,
    cpu_time: Duration,
    heap: u64,
}

/// Amounts are in hundredths of a core and MiB.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Gauge {
    /// The most that it has a use for, unless its limit holds it back.
    pub(super) want: ByKind<Option<u64>>,
    pub(super) resident: u64,
    /// Its memory outside its heaps.
    pub(super) rigid: u64,
    /// The size of its heaps, if it has any.
    pub(super) heap: Option<u64>,
    /// The most that they would take, by the job's own policy.
    #[serde(default)]
    pub(super) heap_wanted: Option<u64>,
    /// The size under which its heaps have been seen not to shrink.
    pub(super) heap_floor: u64,
    /// How many windows have ended.
    pub(super) windows: u64,
    #[serde(default)]
    rigid_samples: Vec<u64>,
    /// For the last windows, the newest first: the share of the limit that was used, and what would
    /// have been enough.
    #[serde(default)]
    history: ByKind<Vec<(f64, u64)>>,
    start: Option<Start>,
    /// The least and the most that the heaps have held in this window.
    heap_range: (u64, u64),
}

impl Gauge {
    /// Begins a new window with the next sample.
    pub(super) fn restart(&mut self) {
        self.start = None;
    }

    /// Gives whether `sample`, taken under `limits`, has ended a window.
    pub(super) fn feed(&mut self, sample: &Sample, limits: ByKind<u64>, window: Duration) -> bool {
        (self.resident, self.heap) = (mib(sample.memory), sample.heap.map(mib));
        self.heap_wanted = sample.heap_wanted.map(mib);
        let heap = self.heap.unwrap_or(0);
        self.rigid_samples.insert(0, self.resident - heap);
        self.rigid_samples.truncate(if self.heap.is_some() { SAMPLES } else { 2 });
        let mut sorted = self.rigid_samples.clone();
        sorted.sort_unstable();
        self.rigid = sorted[(sorted.len() - 1) / 2];
        self.heap_range = (self.heap_range.0.min(heap), self.heap_range.1.max(heap));

        let since = self.start.and_then(|start| {
            let length = sample.elapsed.checked_sub(start.elapsed)?;
            Some((length, sample.cpu_time.checked_sub(start.cpu_time)?, start.heap))
        });
        match since {
            Some((length, ..)) if length < window.mul_f64(0.9) => return false,
            Some((length, used, heap_before)) => {
                self.judge_cpu(100.0 * used.div_duration_f64(length), limits.cpu);
                self.judge_heap(heap.saturating_sub(heap_before), limits.heap);
                self.windows += 1;
            }
            None => {}
        }
        self.start = Some(Start { elapsed: sample.elapsed, cpu_time: sample.cpu_time, heap });
        self.heap_range = (heap, heap);
        since.is_some()
    }

    /// The CPU that it wanted in the last window, unless its limit may have held it back.
    pub(super) fn cpu_wanted(&self) -> Option<u64> {
        let &(share, enough) = self.history.cpu.first()?;
        let is_free = self.want.cpu.is_some() && share < HUNGRY.0 || share < SATED[0].0;
        is_free.then(|| scaled(enough.saturating_sub(1), 1.0 / HEADROOM))
    }

    fn judge_cpu(&mut self, used: f64, limit: u64) {
        self.judge(Kind::Cpu, used, limit, scaled(1, used * HEADROOM) + 1);
    }

    fn judge_heap(&mut self, growth: u64, limit: u64) {
        let (least, most) = self.heap_range;
        self.judge(Kind::Heap, most as f64, limit, scaled(most + 5 * growth, HEADROOM) + 4);
        self.heap_floor = if least > scaled(limit, 1.1) + 1 {
            least
        } else {
            (self.heap_floor * 49 / 50).min(least)
        };
    }

    fn judge(&mut self, kind: Kind, used: f64, limit: u64, enough: u64) {
        let history = &mut self.history[kind];
        history.insert(0, (used / limit.max(1) as f64, enough));
        history.truncate(HISTORY);
        let shares = |windows: usize| history.get(..windows).map(|it| it.iter().map(|it| it.0));
        let stays_under = |(share, windows)| {
            // No other job keeps a heap from filling.
            let windows = if kind == Kind::Heap { 2 } else { windows };
            shares(windows).is_some_and(|mut shares| shares.all(|it| it < share))
        };
        let is_hungry = shares(HUNGRY.1).is_some_and(|mut shares| shares.all(|it| it >= HUNGRY.0));
        let enough = history.iter().take(4).map(|it| it.1).max().unwrap_or(enough);
        let is_sated = SATED.into_iter().any(stays_under);
        self.want[kind] = match self.want[kind] {
            None => is_sated.then_some(enough),
            // It is held under what it was seen to want, so that figure can only grow stale.
            Some(want) if history[0].0 >= 0.8 && limit < scaled(want, 0.95) => {
                Some(scaled(want, 1.01))
            }
            Some(_) if is_hungry => None,
            // Small swings change nothing, and a few poor windows must not wear a job down.
            Some(want) if enough < want && !is_sated => Some(want),
            Some(want) if (scaled(want, 0.93)..=want).contains(&enough) => Some(want),
            Some(_) => Some(enough),
        };
    }
}

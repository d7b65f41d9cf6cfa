//! What a job uses, whether or not it counts progress: [`Gauge`].

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Sample;
use super::needs::{ByKind, Kind, mib, scaled};

/// A job that uses less than this share of a limit has no use for more.
const SATED: f64 = 0.9;
/// One that uses this share is held back by the limit.
const HUNGRY: f64 = 0.96;
/// What a sated job keeps above its use, so that a rise can be seen.
const HEADROOM: f64 = 1.08;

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
    /// The size under which its heaps have been seen not to shrink.
    pub(super) heap_floor: u64,
    /// How many windows have ended.
    pub(super) windows: u64,
    last_rigid: Option<u64>,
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
        let heap = self.heap.unwrap_or(0);
        // The two sizes are not of one instant, so a rise is believed at its second look.
        let rigid = self.resident - heap;
        self.rigid = self.last_rigid.replace(rigid).map_or(rigid, |last| last.min(rigid));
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

    fn judge_cpu(&mut self, used: f64, limit: u64) {
        self.judge(Kind::Cpu, used, limit, scaled(1, used * HEADROOM) + 1);
    }

    fn judge_heap(&mut self, growth: u64, limit: u64) {
        let (least, most) = self.heap_range;
        self.judge(Kind::Heap, most as f64, limit, scaled(most + 5 * growth, HEADROOM) + 4);
        self.heap_floor = if least > scaled(limit, 1.1) + 1 {
            least
        } else {
            (self.heap_floor * 199 / 200).min(least)
        };
    }

    fn judge(&mut self, kind: Kind, used: f64, limit: u64, enough: u64) {
        let share = used / limit.max(1) as f64;
        self.want[kind] = match self.want[kind] {
            // It is held under what it was seen to want, so that figure can only grow stale.
            Some(want) if share >= SATED && limit < scaled(want, 0.97) => Some(scaled(want, 1.01)),
            _ if share >= HUNGRY => None,
            None if share >= SATED => None,
            // Small swings change nothing, and a burst is remembered for a while.
            Some(want) if enough <= want && enough >= scaled(want, 0.93) => Some(want),
            Some(want) if enough < want => Some(enough.max(want * 3 / 4)),
            _ => Some(enough),
        };
    }
}

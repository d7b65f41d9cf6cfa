//! What heaps do about the memory limit: share what it leaves, and shrink before the job is stopped.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use rt_core::operator::Overrun;
use rt_core::{Bytes, Moment, Resource};

use super::steered::Steered;

/// Heaps may take this share of what the rest of the program leaves. The margin is for growth between
/// two samples, and keeps heaps alone from firing a rule for `above: 90%`.
const SHARE: f64 = 0.85;

/// A heap that has not shrunk in this time, such as an arena that is not stepped, is given up on.
const PATIENCE: Duration = Duration::from_secs(5);

/// Holds back crossings of the memory limit, for as long as there are heaps that could mend them.
#[derive(Default)]
pub(crate) struct Reprieve {
    pub(super) has_heaps: AtomicBool,
    /// The worst and the latest since they were last taken. Nobody waits for this lock.
    held: Mutex<Option<(Overrun, Overrun)>>,
}

impl Reprieve {
    /// Whether `overrun` is left to the heaps. This runs inside the allocator.
    pub(crate) fn holds_back(&self, overrun: &Overrun) -> bool {
        let holds = overrun.domain == Resource::Memory.root() && self.has_heaps.load(Relaxed);
        if holds && let Some(mut held) = self.held.try_lock() {
            let worse = held.map(|(worst, _)| worst).filter(|worst| worst.used > overrun.used);
            *held = Some((worse.unwrap_or(*overrun), *overrun));
        }
        holds
    }

    pub(super) fn take(&self) -> Option<(Overrun, Overrun)> {
        self.held.try_lock()?.take()
    }
}

#[derive(Default)]
pub(super) struct Pressure {
    /// The use outside the heaps, at the last look.
    rest: Option<Bytes>,
    over: Option<Over>,
}

/// A stay above the limit.
struct Over {
    since: Moment,
    /// All heaps' collections at its start.
    collections: Vec<u64>,
    /// Whether the heaps had nothing more to give at the last look.
    were_spent: bool,
}

impl Pressure {
    /// What the memory limit leaves for all heaps, if there is a limit.
    pub(super) fn room(&mut self, heaps: &[Steered]) -> Option<Bytes> {
        let memory = Resource::Memory.root();
        let total: Bytes = heaps.iter().map(|heap| heap.usage.size).sum();
        memory.limit().map(Bytes::new).map(|limit| {
            let used = Bytes::new(memory.used());
            let rest = used.saturating_sub(total);
            // Use and sizes are not of one instant, so a rise is believed at its second look.
            let before = self.rest.replace(rest).filter(|_| used <= limit);
            limit.saturating_sub(before.map_or(rest, |before| before.min(rest))).scale(SHARE)
        })
    }

    /// The crossing that stops the job, if the heaps cannot mend it. They have just been resized, and
    /// never held more than `peak`.
    pub(super) fn judge(
        &mut self,
        crossings: Option<(Overrun, Overrun)>,
        heaps: &[Steered],
        peak: Bytes,
        now: Moment,
    ) -> Option<Overrun> {
        let memory = Resource::Memory.root();
        if memory.limit().is_none_or(|limit| memory.used() <= limit) {
            self.over = None;
            // It has passed, but empty heaps would not have prevented it.
            let worst = crossings.map(|(worst, _)| worst);
            return worst.filter(|worst| worst.used.saturating_sub(peak.get()) > worst.limit);
        }
        let collections = || heaps.iter().map(|heap| heap.usage.collections).collect();
        let over = self.over.get_or_insert_with(|| Over {
            since: now,
            collections: collections(),
            were_spent: false,
        });
        let is_spent = |(heap, before): (&Steered, &u64)| {
            let is_stuck =
                heap.usage.size > heap.resizer.limit() && heap.usage.collections > *before;
            heap.usage.size == Bytes::ZERO || is_stuck
        };
        let are_spent = heaps.iter().zip(&over.collections).all(is_spent);
        let gives_up = std::mem::replace(&mut over.were_spent, are_spent) && are_spent
            || now.saturating_since(over.since) >= PATIENCE;
        crossings.map(|(_, latest)| latest).filter(|_| gives_up)
    }
}

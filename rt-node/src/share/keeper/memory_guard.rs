//! Finds when a job has outgrown the memory that its supervisor can spare: [`MemoryGuard`]. Pure.

use std::time::Duration;

/// About the fastest that a program fills memory or a file, in bytes a second.
const FASTEST: f64 = 4e9;
/// The least time between two looks at a job that grows, and at one that does not.
const SHORTEST: Duration = Duration::from_millis(5);
const SHORTEST_AT_REST: Duration = Duration::from_millis(50);

/// How soon to look again at something that may take so many `bytes` more.
pub(super) fn time_to_fill(bytes: u64, is_growing: bool) -> Duration {
    let least = if is_growing { SHORTEST } else { SHORTEST_AT_REST };
    Duration::from_secs_f64(bytes as f64 / FASTEST).max(least)
}

#[derive(Default)]
pub(super) struct MemoryGuard {
    used: u64,
    /// How many looks in a row have found it within its room, and no larger.
    looks_at_rest: u32,
    /// Jobs that share a core cannot all fill their rooms at full speed, so one that stays at rest is looked at up to
    /// so many times less often. Together they can then add their rooms, which are half of the free memory.
    pub(super) jobs_per_core: u32,
    pub(super) is_over: bool,
    /// When to look again, if the job could pass its room.
    pub(super) patience: Option<Duration>,
}

impl MemoryGuard {
    /// Takes in what the job has `used` of its `room`, if it has one and can be measured.
    pub(super) fn look(&mut self, figures: Option<(u64, u64)>) {
        let Some((used, room)) = figures else {
            return *self = Self { jobs_per_core: self.jobs_per_core, ..Self::default() };
        };
        let is_growing = std::mem::replace(&mut self.used, used) < used;
        let left = room.checked_sub(used);
        self.is_over = left.is_none();
        let is_at_rest = !is_growing && !self.is_over;
        self.looks_at_rest = if is_at_rest { self.looks_at_rest.saturating_add(1) } else { 0 };
        let slowness = u64::from(self.looks_at_rest.min(self.jobs_per_core).max(1));
        self.patience = left.map(|left| time_to_fill(left.saturating_mul(slowness), is_growing));
    }
}

#[test]
fn only_a_job_that_stays_at_rest_is_looked_at_less_often_on_a_crowded_machine() {
    let mut guard = MemoryGuard { jobs_per_core: 3, ..MemoryGuard::default() };
    let mut look = |used: u64, room: u64| {
        guard.look(Some((used * 1_000_000_000, room * 1_000_000_000)));
        guard.patience.map(|patience| patience.as_millis())
    };
    assert_eq!([(); 5].map(|()| look(1, 2)), [250, 250, 500, 750, 750].map(Some));
    assert_eq!(look(3, 2), None);
    // It has been frozen, and will go on growing in its new room.
    assert_eq!([look(3, 2), look(3, 4)], [None, Some(250)]);
}

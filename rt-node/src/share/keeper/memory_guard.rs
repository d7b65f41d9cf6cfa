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
    pub(super) is_over: bool,
    /// When to look again, if the job could pass its room.
    pub(super) patience: Option<Duration>,
}

impl MemoryGuard {
    /// Takes in what the job has `used` of its `room`, if it has one and can be measured.
    pub(super) fn look(&mut self, figures: Option<(u64, u64)>) {
        let Some((used, room)) = figures else { return *self = Self::default() };
        let is_growing = std::mem::replace(&mut self.used, used) < used;
        self.is_over = used > room;
        self.patience = room.checked_sub(used).map(|left| time_to_fill(left, is_growing));
    }
}

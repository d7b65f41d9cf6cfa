//! How long before its time limit a job is stopped: [`Cost`]. Pure.

use std::time::Duration;

use rt_control::Status;

/// The pace that is assumed of a busy shared file system until a save has been measured, in bytes a second.
const GUESSED_PACE: f64 = (50 << 20) as f64;

/// A hundredth of the time limit is added for the unforeseen, within these bounds.
const LEAST_SLACK: Duration = Duration::from_secs(10);
const MOST_SLACK: Duration = Duration::from_mins(5);

/// What a stop will take, from what has been seen of the program.
#[derive(Default)]
pub(super) struct Cost {
    /// How long the stop of the try before this took.
    last_stop: Duration,
    /// The longest save, or else the guess.
    measured: Option<Duration>,
    guessed: Duration,
    /// The longest time in which the work did not move, which stands for a step.
    step: Duration,
    /// The work at the last look, and the first and last looks that found just that much.
    still: Option<(f64, Duration, Duration)>,
}

/// A program may say anything.
fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.min(1e7)).unwrap_or_default()
}

impl Cost {
    pub(super) fn after_a_stop_of(stop_s: f64) -> Self {
        Self { last_stop: seconds(stop_s), ..Self::default() }
    }

    /// Takes in what a stop is likely to take, by a recipe.
    pub(super) fn expect(&mut self, stop: Duration) {
        self.last_stop = stop;
    }

    /// Takes in the `status` of a program that is one of so many `ranks`.
    pub(super) fn observe(&mut self, now: Duration, status: &Status, ranks: u32) {
        let save = status.checkpoints.newest.and_then(|newest| newest.durable_after_s).map(seconds);
        self.measured = self.measured.max(save);
        let bytes = status.usage.resident_bytes.unwrap_or(0) as f64 * f64::from(ranks);
        self.guessed = self.guessed.max(seconds(bytes / GUESSED_PACE));
        let done = status.progress.done.unwrap_or(0.0);
        match &mut self.still {
            Some((same, _, last)) if *same == done => *last = now,
            still => {
                // The time before the first step is spent on reading the input.
                if let Some((_, first, last)) = still.filter(|(before, ..)| *before > 0.0) {
                    self.step = self.step.max(last - first);
                }
                *still = Some((done, now, now));
            }
        }
    }

    /// A save that is under way must end, the step too, and then comes the last save, when the file
    /// system may be slower.
    pub(super) fn need(&self) -> Duration {
        let save = self.measured.unwrap_or(self.guessed);
        (save * 3 + self.step).max(self.last_stop.mul_f64(1.5))
    }

    /// At least half of the `limit` is left for work.
    pub(super) fn margin(&self, limit: Duration) -> Duration {
        (self.need() + (limit / 100).clamp(LEAST_SLACK, MOST_SLACK)).min(limit / 2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_margin_follows_the_size_then_the_measured_save_and_the_step() {
        let (mut cost, mut status, time) =
            (Cost::default(), Status::default(), Duration::from_secs);
        assert_eq!([60, 86_400].map(|limit| cost.margin(time(limit))), [10, 300].map(time));
        status.usage.resident_bytes = Some(500 << 20);
        cost.observe(time(0), &status, 2);
        assert_eq!(cost.need(), time(60));
        status.checkpoints.newest.get_or_insert_default().durable_after_s = Some(4.0);
        for (now, done) in [(100, 0.0), (102, 1.0), (150, 1.0), (152, 2.0)] {
            status.progress.done = Some(done);
            cost.observe(time(now), &status, 2);
        }
        assert_eq!(cost.margin(time(3600)), time(3 * 4 + 48 + 36));
        cost.last_stop = time(200);
        assert_eq!((cost.need(), cost.margin(time(400))), (time(300), time(200)));
        status.checkpoints.newest.get_or_insert_default().durable_after_s = Some(f64::MAX);
        cost.observe(time(153), &status, u32::MAX);
        assert_eq!(cost.margin(time(400)), time(200));
    }
}

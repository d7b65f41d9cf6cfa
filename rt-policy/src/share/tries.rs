//! Whether a job is tried again, under a supervisor and on Slurm alike: [`Tries`].

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Why a job is not tried again, and what would change that.
pub const NO_WAY_TO_RESUME: &str = "a second start would overwrite its results; if it resumes by \
    itself give it a recipe, and if it may start over give it `tries`";

const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// The longest pause, and the length of a try after which the pauses start short again.
const LONGEST_PAUSE: Duration = Duration::from_mins(10);

/// What a try has saved for the next, as far as its way of saving tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Saved {
    /// The next try begins where this one did.
    Nothing,
    /// Only the count of its work could tell.
    #[default]
    Unknown,
    /// It has saved, and it is not known how much work.
    Something,
    /// It has saved more work than it resumed, or has finished a step.
    More,
}

/// How far a try was seen to come.
#[derive(Clone, Copy, Debug)]
pub struct Count {
    /// The work that was seen done.
    pub reached: f64,
    /// By how much that may differ between tries that began at the same place.
    pub noise: f64,
}

/// What a job's tries have come to. It is given up after too many in a row that gain nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tries {
    /// The most work that was seen done in any of them.
    #[serde(rename = "record")]
    pub best: f64,
    /// How many in a row have gained nothing.
    pub fruitless: u32,
}

impl Tries {
    /// Counts a try that has ended, and gives whether it has gained. One that `is_excused` was cut short
    /// through no fault of the job's, and does not count against it.
    pub fn close(&mut self, saved: Saved, count: Option<Count>, is_excused: bool) -> bool {
        let is_further = count.map(|count| count.reached > self.best + count.noise);
        let has_gained = match saved {
            Saved::Nothing => false,
            Saved::Unknown => is_further.unwrap_or(false),
            Saved::Something => is_further.unwrap_or(true),
            Saved::More => true,
        };
        self.best = self.best.max(count.map_or(0.0, |count| count.reached));
        self.fruitless = if has_gained { 0 } else { self.fruitless + u32::from(!is_excused) };
        has_gained
    }

    /// Whether there may be another, if so many fruitless ones are `allowed`.
    pub fn allow_another(self, allowed: u32) -> bool {
        self.fruitless < allowed
    }
}

/// The tries of one of the arbiter's jobs, with what has been seen of the present one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Retries {
    #[serde(flatten)]
    tries: Tries,
    reached: Option<f64>,
    /// The last rise of the work between two samples. A job that always dies at the same step is last
    /// seen anywhere within that much of it.
    blur: f64,
    /// It is told just before the end.
    #[serde(skip)]
    pub(super) saved: Saved,
    /// Crashes in a row that came soon.
    quick: u32,
}

impl Retries {
    pub(super) fn see(&mut self, done: f64) {
        match self.reached {
            Some(reached) if done <= reached => {}
            Some(reached) => (self.blur, self.reached) = (done - reached, Some(done)),
            None => self.reached = Some(done),
        }
    }

    /// Ends a try.
    pub(super) fn close(&mut self, is_excused: bool) {
        let count = Count { reached: self.reached.take().unwrap_or(0.0), noise: 1.5 * self.blur };
        self.tries.close(std::mem::take(&mut self.saved), Some(count), is_excused);
    }

    /// Ends a try that has crashed after `lasting`. Gives the pause before the next, or `None` if this
    /// was the last of `allowed` without a gain.
    pub(super) fn crash(&mut self, lasting: Duration, allowed: u32) -> Option<Duration> {
        self.close(false);
        self.quick = if lasting >= LONGEST_PAUSE { 0 } else { self.quick };
        let pause = (FIRST_PAUSE * (1 << self.quick)).min(LONGEST_PAUSE);
        self.quick = (self.quick + 1).min(10);
        self.tries.allow_another(allowed).then_some(pause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_saved_decides_and_else_the_count() {
        let gains = |reached: Option<f64>| {
            [Saved::Nothing, Saved::Unknown, Saved::Something, Saved::More].map(|saved| {
                let count = reached.map(|reached| Count { reached, noise: 1.0 });
                Tries { best: 10.0, fruitless: 0 }.close(saved, count, false)
            })
        };
        assert_eq!(gains(None), [false, false, true, true]);
        assert_eq!(gains(Some(11.0)), [false, false, false, true]);
        assert_eq!(gains(Some(12.0)), [false, true, true, true]);
    }
}

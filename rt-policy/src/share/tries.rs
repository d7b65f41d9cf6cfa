//! Whether and when to run a job again that has crashed: [`Tries`].

use std::time::Duration;

use serde::{Deserialize, Serialize};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// The longest pause, and the length of a try after which the pauses start short again.
const LONGEST_PAUSE: Duration = Duration::from_mins(10);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Tries {
    /// The most work that was seen done, in the tries that have ended and in this one.
    record: f64,
    reached: Option<f64>,
    /// The last rise of the work between two samples. A job that always dies at the same step is last
    /// seen anywhere within that much of it.
    blur: f64,
    /// Tries in a row that got no further.
    fruitless: u32,
    /// Crashes in a row that came soon.
    quick: u32,
}

impl Tries {
    pub(super) fn see(&mut self, done: f64) {
        match self.reached {
            Some(reached) if done <= reached => {}
            Some(reached) => (self.blur, self.reached) = (done - reached, Some(done)),
            None => self.reached = Some(done),
        }
    }

    /// Ends a try, and gives whether it got further than any before it.
    pub(super) fn close(&mut self) -> bool {
        let reached = self.reached.take().unwrap_or(0.0);
        let got_further = reached > self.record + 1.5 * self.blur;
        self.record = self.record.max(reached);
        if got_further {
            self.fruitless = 0;
        }
        got_further
    }

    /// Ends a try that has crashed after `lasting`. Gives the pause before the next, or `None` if this
    /// was the last of `allowed` without progress.
    pub(super) fn crash(&mut self, lasting: Duration, allowed: u32) -> Option<Duration> {
        if !self.close() {
            self.fruitless += 1;
        }
        self.quick = if lasting >= LONGEST_PAUSE { 0 } else { self.quick };
        let pause = (FIRST_PAUSE * (1 << self.quick)).min(LONGEST_PAUSE);
        self.quick = (self.quick + 1).min(10);
        (self.fruitless < allowed).then_some(pause)
    }
}

//! Tells a pause between the files of a save from the time between two saves: [`Rest`]. Pure.
//!
//! A program works for much longer between saves than it pauses within one. So a save is over once its files have
//! rested for a good part of the time for which they rested before it began.

use std::time::Duration;

/// The part of that time that a save must rest, and the most.
const PART: u32 = 4;
const LONGEST: Duration = Duration::from_mins(1);

/// A rest is remembered for as long as it has lasted, or for this. A slow start says little of later saves.
const MEMORY: Duration = Duration::from_mins(10);

/// Its times are ages of the job.
#[derive(Debug, Default)]
pub(super) struct Rest {
    /// The first and the last look that have found the files as they are.
    first_look: Duration,
    last_look: Duration,
    /// The longest recent rest, and when it is forgotten.
    longest: Duration,
    forgotten: Duration,
}

impl Rest {
    /// Takes in a look at the files, and gives how much longer they must stay as they are.
    pub(super) fn look(&mut self, now: Duration, have_changed: bool) -> Duration {
        if have_changed {
            let ended = self.last_look - self.first_look;
            if ended >= self.longest || now >= self.forgotten {
                (self.longest, self.forgotten) = (ended, now + ended.min(MEMORY));
            }
            self.first_look = now;
        }
        self.last_look = now;
        (self.longest / PART).min(LONGEST).saturating_sub(now - self.first_look)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which a save begins to count as over, if a file is written at each of `writes`.
    fn ends(writes: &[u64]) -> Vec<u64> {
        let (mut rest, mut is_saving, mut ends) = (Rest::default(), false, Vec::new());
        for now in 0..writes[writes.len() - 1] + 100 {
            is_saving |= writes.contains(&now);
            let left = rest.look(Duration::from_secs(now), writes.contains(&now));
            if is_saving && left.is_zero() {
                ends.push(now);
                is_saving = false;
            }
        }
        ends
    }

    #[test]
    fn a_pause_between_files_ends_no_save_not_even_the_first() {
        assert_eq!(ends(&[101, 111, 121, 222, 232, 242]), [146, 267]);
    }

    #[test]
    fn rare_saves_wait_a_minute_and_a_slow_start_is_forgotten() {
        assert_eq!(ends(&[3600, 7200]), [3660, 7260]);
        let frequent = Vec::from_iter((0..100).map(|save| 3600 + 9 * save));
        assert_eq!(ends(&frequent)[..2], [4205, 4214]);
    }
}

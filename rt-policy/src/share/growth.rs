//! How the memory of one attempt grows, and how far it may: [`Growth`].

use std::time::Duration;

use rt_core::Moment;
use serde::{Deserialize, Serialize};

use super::needs::scaled;

/// A job whose memory has not risen for this long, or for a window if that is shorter, has shown its size.
const STEADY: Duration = Duration::from_secs(1);
/// One that keeps growing, or is silent, holds no other up for more than so many windows.
pub(super) const LONGEST_SIZING: u32 = 6;

/// What has become of a job that has reached its [room](super::Arbiter::memory_rooms).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pressure {
    /// It is frozen until it has more.
    Held,
    /// Nothing can freeze it, so it grows on.
    Unheld,
}

/// Amounts are in MiB.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Growth {
    /// Its memory at the last sample.
    pub(super) resident: u64,
    /// The level that it has last risen to, and its age then.
    rise: (u64, Duration),
    pub(super) is_rising: bool,
    /// The most that it may hold before it has to wait.
    pub(super) room: Option<u64>,
    /// Since when it has waited for memory that is not there.
    pub(super) short_since: Option<Moment>,
    /// It is told just before each step.
    #[serde(skip)]
    pub(super) pressure: Option<Pressure>,
}

impl Growth {
    /// Takes in the memory that a job has at an `age`, and gives whether it has shown its size by now.
    pub(super) fn feed(&mut self, resident: u64, age: Duration, window: Duration) -> bool {
        self.resident = resident;
        if resident > scaled(self.rise.0, 1.02) + 4 {
            self.rise = (resident, age);
        }
        self.is_rising = age.saturating_sub(self.rise.1) < STEADY.min(window).mul_f64(0.95);
        !self.is_rising
    }
}

//! What there is to share, and what a job asks for.

use std::time::Duration;

use rt_core::{Bytes, Cores, Fraction, Moment};
use serde::{Deserialize, Serialize};

use super::Class;
use crate::ProgressPolicy;

/// CPU and memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Amounts {
    /// The CPU.
    pub cpu: Cores,
    /// The memory.
    pub memory: Bytes,
}

impl Amounts {
    /// So much of each.
    pub fn new(cpu: Cores, memory: Bytes) -> Self {
        Self { cpu, memory }
    }
}

/// What the jobs share, and how.
#[derive(Clone, Debug, PartialEq)]
pub struct Budget {
    /// The CPU of all jobs together. `None` is the machine's.
    pub cpu: Option<Cores>,
    /// The memory of all jobs together. `None` is the machine's.
    pub memory: Option<Bytes>,
    /// No job starts if it takes the [aggregated degradation](super::utility::degradation_index) above this.
    pub max_degradation: Fraction,
    /// The shortest time over which a rate is measured.
    pub window: Duration,
}

impl Default for Budget {
    fn default() -> Self {
        let (max_degradation, window) = (Fraction::clamped(0.5), Duration::from_secs(5));
        Self { cpu: None, memory: None, max_degradation, window }
    }
}

/// The least and the most of a resource.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bounds<T> {
    /// What the job has whenever it runs.
    pub min: T,
    /// What it never exceeds.
    pub max: Option<T>,
}

/// All that the arbiter is told of a job in advance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Needs {
    /// Its class.
    pub class: Class,
    /// Its CPU. Degradation is counted from the maximum, or from the minimum if it has none.
    pub cpu: Bounds<Cores>,
    /// Its memory, with its heaps.
    pub memory: Bounds<Bytes>,
    /// When it should have ended.
    pub deadline: Option<Moment>,
    /// Whether it is known to save itself when it is stopped.
    pub is_linked: bool,
    /// After how many tries in a row without progress it is given up.
    pub tries: u32,
    /// Whether the user has said that it is safe to start it again, even if it cannot resume.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_start_over: bool,
    /// How long without progress counts as a stall. `None` is never.
    pub stall_after: Option<Duration>,
}

impl Default for Needs {
    fn default() -> Self {
        Self {
            class: Class::default(),
            cpu: Bounds { min: cores(10), max: None },
            memory: Bounds { min: Bytes::mib(64), max: None },
            deadline: None,
            is_linked: false,
            tries: 3,
            may_start_over: false,
            stall_after: ProgressPolicy::default().stall_after,
        }
    }
}

/// What is traded. Amounts are whole hundredths of a core and whole MiB, so that sums are exact.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    #[default]
    Cpu,
    Heap,
}

impl Kind {
    pub(super) const BOTH: [Self; 2] = [Self::Cpu, Self::Heap];

    pub(super) fn other(self) -> Self {
        if self == Self::Cpu { Self::Heap } else { Self::Cpu }
    }
}

/// One value for each [`Kind`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct ByKind<T> {
    pub(super) cpu: T,
    pub(super) heap: T,
}

impl<T> std::ops::Index<Kind> for ByKind<T> {
    type Output = T;

    fn index(&self, kind: Kind) -> &T {
        if kind == Kind::Cpu { &self.cpu } else { &self.heap }
    }
}

impl<T> std::ops::IndexMut<Kind> for ByKind<T> {
    fn index_mut(&mut self, kind: Kind) -> &mut T {
        if kind == Kind::Cpu { &mut self.cpu } else { &mut self.heap }
    }
}

/// [`Amounts`] in hundredths of a core and MiB.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Room {
    pub(super) cpu: u64,
    pub(super) memory: u64,
}

impl From<Amounts> for Room {
    fn from(amounts: Amounts) -> Self {
        Self { cpu: hundredths(amounts.cpu), memory: mib(amounts.memory) }
    }
}

/// Far above any machine, and low enough that no sum over all jobs overflows.
pub(super) const UNBOUNDED: u64 = 1 << 44;

pub(super) fn hundredths(cpu: Cores) -> u64 {
    ((cpu.get() * 100.0).round() as u64).min(UNBOUNDED)
}

pub(super) fn cores(hundredths: u64) -> Cores {
    Cores::new(hundredths as f64 / 100.0).unwrap_or_default()
}

pub(super) fn mib(memory: Bytes) -> u64 {
    memory.get().div_ceil(1 << 20)
}

/// `amount` times `factor`, to the nearest whole unit.
pub(super) fn scaled(amount: u64, factor: f64) -> u64 {
    ((amount as f64 * factor).round() as u64).min(UNBOUNDED)
}

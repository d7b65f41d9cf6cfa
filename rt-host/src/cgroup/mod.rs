//! Limits for a process and all its children, through cgroups v2 or v1.
//!
//! [`Cgroups`] makes each [`Cgroup`] beneath the one that this process started in, and no other is
//! changed. Dropping them undoes everything. [`probe`] says what can be enforced, and why not.
//!
//! # Sharing a cgroup with a linked program
//!
//! A supervisor that sets [`VARIABLE`] to a cgroup's [name](Cgroup::name) invites the programs in it
//! to steer its CPU, in the place of making a cgroup of their own. One that has a `cpu` policy finds
//! it with [`Cgroup::inherited`], and [claims](Cgroup::claim) it. The supervisor sets the policy's
//! limit before the job starts, and leaves quota and weight alone while the cgroup
//! [is claimed](Cgroup::is_claimed). One that wants to divide the CPU itself leaves the variable out.

mod cpu;
mod cpuset;
mod enclose;
mod error;
mod file;
mod freezer;
mod group;
mod memory;
mod meter;
mod names;
mod scope;
mod site;
mod survey;
mod unified;

use std::fmt;
use std::time::Duration;

use rt_core::Bytes;

pub(crate) use self::cpu::tightest_quota;
pub use self::error::{Error, Obstacle};
pub use self::group::Cgroup;
pub use self::meter::Meter;
pub use self::scope::{delegated_scope, is_scope_of_the_system, outlast_scope};
pub use self::site::Cgroups;
pub(crate) use self::survey::is_in_slurm_cgroup;
pub use self::survey::{Capability, probe};
pub use crate::membership::Version;

/// The environment variable that holds the [name](Cgroup::name) of the cgroup that a supervisor has
/// made for this job. It is a name and no path: a process can only use a cgroup that it is in.
pub const VARIABLE: &str = "QOE_CGROUP";

/// The [weight](Cgroup::set_weight) of a new cgroup.
pub const USUAL_WEIGHT: u16 = 100;

/// Something that a cgroup can do, if the machine lets it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Control {
    /// A quota and a weight, and the counters of CPU time and throttling.
    Cpu,
    /// The set of cores that may be used.
    Cores,
    /// A memory limit, and the counters of memory.
    Memory,
    /// Stopping every process, unnoticed by them.
    Freeze,
}

impl Control {
    /// Every control.
    pub const ALL: &[Self] = &[Self::Cpu, Self::Cores, Self::Memory, Self::Freeze];

    /// The kernel's name. On v2 every cgroup can freeze, with no controller.
    fn controller(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Cores => "cpuset",
            Self::Memory => "memory",
            Self::Freeze => "freezer",
        }
    }
}

/// Shows the name of the kernel's controller.
impl fmt::Display for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.controller())
    }
}

/// Raw counters of a cgroup and those beneath it. Each is `None` without its [`Control`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// User and system time, including that of processes which have exited.
    pub cpu_time: Option<Duration>,
    /// The periods of the quota in which something ran.
    pub periods: Option<u64>,
    /// Those in which the quota ran out.
    pub throttled_periods: Option<u64>,
    /// The time spent waiting for more quota, summed over the cores.
    pub throttled_time: Option<Duration>,
    /// Resident anonymous and shared memory. File cache is not counted.
    pub memory: Option<Bytes>,
    /// The most memory that was ever charged, file cache included. v2 has it from Linux 5.19.
    pub peak_memory: Option<Bytes>,
    /// How many processes the kernel has killed for want of memory.
    pub oom_kills: Option<u64>,
}

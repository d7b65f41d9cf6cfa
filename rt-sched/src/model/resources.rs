//! Vectors of resources, and the hosts that have them.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Sub, SubAssign};

/// An amount of each resource. Sums and products saturate, and differences stop at zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources {
    /// Computing power, of which a standard core has [`Resources::CORE`].
    pub cpu: u64,
    /// Bytes of memory.
    pub memory: u64,
    /// Bytes of local disk.
    pub disk: u64,
    /// Bytes per second of network traffic.
    pub network: u64,
}

impl Resources {
    /// The power of one standard core. Where cores are rated in MIPS, that is 1,000 MIPS.
    pub const CORE: u64 = 1000;
    /// Nothing of anything.
    pub const ZERO: Self = Self::from_array([0; 4]);

    /// `count` standard cores, and nothing else.
    pub const fn cores(count: u64) -> Self {
        Self { cpu: count.saturating_mul(Self::CORE), ..Self::ZERO }
    }

    /// The same, with `memory` bytes of memory.
    pub const fn with_memory(self, memory: u64) -> Self {
        Self { memory, ..self }
    }

    /// The vector of CPU, memory, disk and network, in that order.
    pub const fn from_array([cpu, memory, disk, network]: [u64; 4]) -> Self {
        Self { cpu, memory, disk, network }
    }

    /// CPU, memory, disk and network, in that order.
    pub const fn to_array(self) -> [u64; 4] {
        [self.cpu, self.memory, self.disk, self.network]
    }

    /// Whether `room` has at least this much of every resource.
    pub const fn fits(self, room: Self) -> bool {
        self.cpu <= room.cpu
            && self.memory <= room.memory
            && self.disk <= room.disk
            && self.network <= room.network
    }

    /// How many times this fits in `room`: `u64::MAX` if it is nothing.
    pub fn times_in(self, room: Self) -> u64 {
        let times = |need: u64, room: u64| room.checked_div(need).unwrap_or(u64::MAX);
        self.zip(room, times).to_array().into_iter().fold(u64::MAX, u64::min)
    }

    /// Combines two vectors, resource by resource.
    pub fn zip(self, other: Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            cpu: combine(self.cpu, other.cpu),
            memory: combine(self.memory, other.memory),
            disk: combine(self.disk, other.disk),
            network: combine(self.network, other.network),
        }
    }
}

impl Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, u64::saturating_add)
    }
}

impl Sub for Resources {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.zip(other, u64::saturating_sub)
    }
}

impl AddAssign for Resources {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Resources {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Mul<u32> for Resources {
    type Output = Self;

    fn mul(self, times: u32) -> Self {
        Self::from_array(self.to_array().map(|amount| amount.saturating_mul(times.into())))
    }
}

impl Sum for Resources {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

/// A host's place in the list of hosts, from 0.
pub type HostId = usize;

/// One machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Host {
    /// All that it has.
    pub capacity: Resources,
    /// The cores among which its CPU is divided equally.
    pub cores: u32,
}

impl Host {
    /// A host of standard cores.
    pub fn new(capacity: Resources) -> Self {
        let cores = capacity.cpu.div_ceil(Resources::CORE);
        Self { capacity, cores: u32::try_from(cores).unwrap_or(u32::MAX) }
    }

    /// A host whose CPU is divided among `cores` cores, which may be faster or slower than standard.
    pub fn with_cores(capacity: Resources, cores: u32) -> Self {
        Self { capacity, cores }
    }
}

/// Some of a job's tasks, on one host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    /// Where they are.
    pub host: HostId,
    /// How many they are.
    pub tasks: u32,
}

//! Reads what the choice of a mode depends on: memory, the allocator, and other threads.
#![allow(unsafe_code)]

use std::time::{Duration, Instant};

use rt_core::Bytes;

use super::choice::{Conditions, Hazard};
use crate::Host;

/// The share of the free memory that a snapshot may take. The rest is for the program to grow into.
const SPARE: f64 = 0.8;

/// With more threads than this, there is no looking at each just in case.
const FEW_THREADS: u64 = 64;

/// The memory that a snapshot may take now. Where the machine does not say, none.
pub(crate) fn room(host: &dyn Host) -> Bytes {
    let free = rt_host::free_memory().unwrap_or(Bytes::ZERO);
    host.headroom().map_or(free, |headroom| headroom.min(free)).scale(SPARE)
}

/// One look at the process. It takes about as long as a fork, so it is taken ahead of the pause.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Surroundings {
    taken: Instant,
    room: Bytes,
    resident: Bytes,
    allocated: Option<Bytes>,
    fails_as_one: bool,
    /// The number of the program's threads, if they are few.
    threads: Option<usize>,
}

impl Surroundings {
    pub(crate) fn take(host: &dyn Host) -> Self {
        let usage = rt_host::usage();
        let few = usage.as_ref().filter(|usage| usage.threads <= FEW_THREADS);
        let allocation = rt_host::slurm_allocation();
        Self {
            allocated: allocation.memory,
            // Slurm marks a job as out of memory if any process of it was.
            fails_as_one: allocation.cpu.is_some() || rt_host::is_killed_as_a_group(),
            taken: Instant::now(),
            room: room(host),
            resident: usage.as_ref().map_or(Bytes::new(u64::MAX), |usage| usage.memory),
            threads: few.and_then(|_| Some(program_threads()?.count())),
        }
    }

    pub(crate) fn age(&self) -> Duration {
        self.taken.elapsed()
    }

    pub(crate) fn conditions(&self) -> Conditions {
        let Self { room, resident, allocated, fails_as_one, .. } = *self;
        Conditions { room, resident, hazard: None, allocated, fails_as_one }
    }

    /// A thread that is running at this instant, and is not one of the `stopped`.
    pub(crate) fn busy_thread(&self, stopped: &[i32]) -> Option<Hazard> {
        if self.threads.is_some_and(|threads| threads <= stopped.len()) {
            return None;
        }
        let busy =
            program_threads()?.find(|thread| thread.running && !stopped.contains(&thread.id));
        busy.map(|thread| Hazard::BusyThread(thread.name))
    }
}

fn program_threads() -> Option<impl Iterator<Item = rt_host::Thread>> {
    Some(rt_host::threads()?.into_iter().filter(|thread| !thread.is_of_qoe()))
}

/// Whether the program has loaded an MPI library, even if it has not told us of its ranks.
pub(crate) fn has_mpi() -> bool {
    // SAFETY: the name is a C string, and the address is not used.
    !unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"MPI_Init".as_ptr()) }.is_null()
}

/// Whether the program allocates from glibc, which hands its locks over at a fork.
///
/// No API names the global allocator, so this sees whether glibc notices an allocation. `mallinfo`
/// sums the arenas of all threads, whatever its manual page says.
#[cfg(target_env = "gnu")]
pub(crate) fn allocator_survives_fork() -> bool {
    const PROBE: usize = 64 << 10;
    let in_use = || {
        // SAFETY: `mallinfo` has no preconditions. Its counters wrap, which a difference forgives;
        // `mallinfo2` would need glibc 2.33, which many clusters lack.
        let info = unsafe { libc::mallinfo() };
        info.uordblks.wrapping_add(info.hblkhd)
    };
    // Other threads may allocate or free meanwhile, so a majority decides.
    let noticed = (0..3).filter(|_| {
        let before = in_use();
        let _block: Vec<u8> = std::hint::black_box(Vec::with_capacity(PROBE));
        (PROBE as i32..2 * PROBE as i32).contains(&in_use().wrapping_sub(before))
    });
    noticed.count() >= 2
}

#[cfg(not(target_env = "gnu"))]
pub(crate) fn allocator_survives_fork() -> bool {
    false
}

//! Measures what a living child costs its parent in memory and time: [`Divergence`].

use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::unistd::{SysconfVar, sysconf};
use rt_core::Bytes;

use crate::Host;
use crate::error::Failure;
use crate::mapping::HUGE_PAGE;

/// The free memory under which a child is given up, however slowly it is going.
const RESERVE: Bytes = Bytes::mib(16);
/// How many more looks at the present pace the free memory must last.
const LOOKS_AHEAD: f64 = 4.0;

/// Each page that the program writes while the child lives is a fault, and a copy.
pub(crate) struct Divergence {
    start: Faults,
    last: Faults,
    page: u64,
    /// The free memory at the last look, if that saw any fault.
    free: Option<Bytes>,
}

/// Counted for the process without the calling thread, which is the checkpointer's.
#[derive(Clone, Copy, Default)]
struct Faults {
    count: u64,
    kernel_time: Duration,
}

impl Faults {
    fn now() -> Self {
        let (Ok(own), Ok(all)) =
            (getrusage(UsageWho::RUSAGE_THREAD), getrusage(UsageWho::RUSAGE_SELF))
        else {
            return Self::default();
        };
        let microseconds = (all.system_time() - own.system_time()).num_microseconds();
        Self {
            count: (all.minor_page_faults() - own.minor_page_faults()).max(0) as u64,
            kernel_time: Duration::from_micros(microseconds.max(0) as u64),
        }
    }
}

impl Divergence {
    pub(crate) fn start() -> Self {
        let page = sysconf(SysconfVar::PAGE_SIZE).ok().flatten().map_or(4096, |size| size as u64);
        let start = Faults::now();
        Self { start, last: start, page, free: None }
    }

    /// Fails while there is still time, if the copies are about to exhaust memory.
    pub(crate) fn check(&mut self, host: &dyn Host) -> Result<(), Failure> {
        let before = std::mem::replace(&mut self.last, Faults::now());
        let (faults, free_before) =
            (self.last.count.saturating_sub(before.count), self.free.take());
        if faults == 0 {
            return Ok(());
        }
        self.free = rt_host::free_memory();
        let is_short = |free: Bytes| {
            let fall = free_before.unwrap_or(free).saturating_sub(free);
            free < taken_by(faults, self.page, fall).scale(LOOKS_AHEAD) + RESERVE
        };
        // The host's count of the program's memory does not see the copies.
        let over_policy = host.headroom().is_some_and(|headroom| self.copied() > headroom);
        if over_policy || self.free.is_some_and(is_short) {
            return Err(Failure::Redo(format!(
                "the forked child was killed to spare memory, after the program had rewritten {}",
                self.copied()
            )));
        }
        Ok(())
    }

    pub(crate) fn copied(&self) -> Bytes {
        Bytes::new(self.last.count.saturating_sub(self.start.count) * self.page)
    }

    pub(crate) fn kernel_time(&self) -> Duration {
        self.last.kernel_time.saturating_sub(self.start.kernel_time)
    }
}

/// The memory that `faults` took, while the free memory had this `fall`. Each copies a page, and
/// before Linux 5.8 a whole huge page if it hits one.
fn taken_by(faults: u64, page: u64, fall: Bytes) -> Bytes {
    fall.min(Bytes::new(faults * HUGE_PAGE as u64)).max(Bytes::new(faults * page))
}

#[test]
fn a_fault_takes_from_a_small_page_to_a_huge_one() {
    let taken = [0, 100, 9000].map(|fall| taken_by(256, 4096, Bytes::mib(fall)));
    assert_eq!(taken, [1, 100, 512].map(Bytes::mib));
}

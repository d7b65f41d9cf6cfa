//! Chooses what stands for the progress of a job that has no pattern: [`UnitChooser`]. Pure.

use std::time::Duration;

use rt_control::WorkUnit;

use crate::measure::Counters;

/// Once the job has computed for so long without I/O, that no longer shows its progress.
const COMPUTING: Duration = Duration::from_secs(30);

/// Steady I/O says more of a job's work than CPU time does, which also grows while it only spins.
#[derive(Default)]
pub(crate) struct UnitChooser {
    looks: u64,
    looks_with_io: u64,
    /// The counters when I/O last grew.
    at_last_io: Counters,
    chosen: Option<WorkUnit>,
}

impl UnitChooser {
    pub(crate) fn observe(&mut self, counters: &Counters) {
        self.looks += 1;
        if counters.io > self.at_last_io.io {
            self.looks_with_io += 1;
            self.at_last_io = *counters;
        }
        if counters.cpu_time.saturating_sub(self.at_last_io.cpu_time) > COMPUTING {
            self.chosen = Some(WorkUnit::CpuSeconds);
        }
    }

    /// The first call chooses. The first look does not count, since every program reads as it loads.
    pub(crate) fn source(&mut self) -> WorkUnit {
        let is_steady = self.looks_with_io.saturating_sub(1) * 2 > self.looks;
        *self.chosen.get_or_insert(if is_steady { WorkUnit::IoBytes } else { WorkUnit::CpuSeconds })
    }
}

#[cfg(test)]
mod tests {
    use rt_core::Bytes;

    use super::*;

    fn feed(chooser: &mut UnitChooser, looks: impl Iterator<Item = (u64, u64)>) -> WorkUnit {
        for (io, seconds) in looks {
            let cpu_time = Duration::from_secs(seconds);
            chooser.observe(&Counters { cpu_time, io: Bytes::new(io), ..Counters::default() });
        }
        chooser.source()
    }

    #[test]
    fn io_counts_only_while_it_is_steady() {
        assert_eq!(
            feed(&mut UnitChooser::default(), (1..20).map(|n| (n.min(3), 1))),
            WorkUnit::CpuSeconds
        );
        assert_eq!(feed(&mut UnitChooser::default(), [(9, 0)].into_iter()), WorkUnit::CpuSeconds);

        let mut chooser = UnitChooser::default();
        assert_eq!(feed(&mut chooser, (1..20).map(|n| (n, 1))), WorkUnit::IoBytes);
        assert_eq!(
            feed(&mut chooser, (1..999).map(|_| (19, 1))),
            WorkUnit::IoBytes,
            "a true stall"
        );
        assert_eq!(feed(&mut chooser, (1..40).map(|n| (19, n))), WorkUnit::CpuSeconds);
        assert_eq!(feed(&mut chooser, (20..99).map(|n| (n, 40))), WorkUnit::CpuSeconds);
    }
}

//! Chooses what stands for the progress of a job that has no pattern: [`Proxy`]. Pure.

use std::time::Duration;

use crate::measure::Counters;

/// Once the job has computed for so long without I/O, that no longer shows its progress.
const COMPUTING: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    Output,
    Io,
    CpuTime,
}

impl Source {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Output => "output",
            Self::Io => "io_bytes",
            Self::CpuTime => "cpu_s",
        }
    }
}

/// Steady I/O says more of a job's work than CPU time does, which also grows while it only spins.
#[derive(Default)]
pub(crate) struct Proxy {
    looks: u64,
    looks_with_io: u64,
    /// The counters when I/O last grew.
    at_last_io: Counters,
    chosen: Option<Source>,
}

impl Proxy {
    pub(crate) fn observe(&mut self, counters: &Counters) {
        self.looks += 1;
        if counters.io > self.at_last_io.io {
            self.looks_with_io += 1;
            self.at_last_io = *counters;
        }
        if counters.cpu_time.saturating_sub(self.at_last_io.cpu_time) > COMPUTING {
            self.chosen = Some(Source::CpuTime);
        }
    }

    /// The first call chooses. The first look does not count, since every program reads as it loads.
    pub(crate) fn source(&mut self) -> Source {
        let is_steady = self.looks_with_io.saturating_sub(1) * 2 > self.looks;
        *self.chosen.get_or_insert(if is_steady { Source::Io } else { Source::CpuTime })
    }
}

#[cfg(test)]
mod tests {
    use rt_core::Bytes;

    use super::*;

    fn feed(proxy: &mut Proxy, looks: impl Iterator<Item = (u64, u64)>) -> Source {
        for (io, seconds) in looks {
            let cpu_time = Duration::from_secs(seconds);
            proxy.observe(&Counters { cpu_time, io: Bytes::new(io), memory: None });
        }
        proxy.source()
    }

    #[test]
    fn io_counts_only_while_it_is_steady() {
        assert_eq!(feed(&mut Proxy::default(), (1..20).map(|n| (n.min(3), 1))), Source::CpuTime);
        assert_eq!(feed(&mut Proxy::default(), [(9, 0)].into_iter()), Source::CpuTime);

        let mut proxy = Proxy::default();
        assert_eq!(feed(&mut proxy, (1..20).map(|n| (n, 1))), Source::Io);
        assert_eq!(feed(&mut proxy, (1..999).map(|_| (19, 1))), Source::Io, "a true stall");
        assert_eq!(feed(&mut proxy, (1..40).map(|n| (19, n))), Source::CpuTime);
        assert_eq!(feed(&mut proxy, (20..99).map(|n| (n, 40))), Source::CpuTime);
    }
}

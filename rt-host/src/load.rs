//! How busy the machine is, with everybody's work.

use std::collections::BTreeSet;
use std::fs;

use rt_core::Fraction;

use crate::files::parse;

/// The clock ticks that some cores have spent since the machine started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CoreTimes {
    busy: u64,
    all: u64,
    /// The share of the machine's cores that these are.
    of_machine: (usize, usize),
}

impl CoreTimes {
    /// How busy the cores have been since `earlier`, or `None` if the clock has not ticked.
    pub fn busy_since(self, earlier: Self) -> Option<Fraction> {
        let (busy, all) =
            (self.busy.checked_sub(earlier.busy)?, self.all.checked_sub(earlier.all)?);
        (all > 0).then(|| Fraction::clamped(busy as f64 / all as f64))
    }

    /// The share of the machine's cores that these are.
    pub fn share_of_machine(self) -> Fraction {
        Fraction::clamped(self.of_machine.0 as f64 / self.of_machine.1 as f64)
    }
}

/// Reads the times of the [`allowed_cores`](crate::allowed_cores).
pub fn core_times() -> Option<CoreTimes> {
    sum(&fs::read_to_string("/proc/stat").ok()?, &crate::allowed_cores()?)
}

/// procfs drops the numbers of the cores, which have gaps where one is offline.
fn sum(stat: &str, cores: &BTreeSet<usize>) -> Option<CoreTimes> {
    let mut times = CoreTimes::default();
    for (name, fields) in stat.lines().filter_map(|line| line.split_once(' ')) {
        let Some(Ok(core)) = name.strip_prefix("cpu").map(str::parse) else { continue };
        times.of_machine.1 += 1;
        if cores.contains(&core) {
            // The fields after the eighth are of guests, whose time is in the first two as well.
            let ticks = fields.split_whitespace().take(8).map(|field| field.parse().ok());
            let ticks: Vec<u64> = ticks.collect::<Option<_>>()?;
            let (all, idle) = (ticks.iter().sum::<u64>(), ticks.get(3)? + ticks.get(4)?);
            (times.all, times.busy) = (times.all + all, times.busy + all - idle);
            times.of_machine.0 += 1;
        }
    }
    Some(times)
}

/// The threads that want a core, on the whole machine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LoadAverage {
    /// The one-minute average, which also counts threads that wait for a disk.
    pub minute: f64,
    /// Those that are running or ready to at present, without the caller.
    pub runnable: u32,
}

/// Reads the machine's load.
///
/// ```
/// assert!(rt_host::load_average().is_some() && rt_host::core_times().is_some());
/// ```
pub fn load_average() -> Option<LoadAverage> {
    let load: procfs::LoadAverage = parse("/proc/loadavg").ok()?;
    Some(LoadAverage { minute: load.one.into(), runnable: load.cur.saturating_sub(1) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_given_cores_count_and_waiting_for_a_disk_is_idle() {
        let stat = "cpu  900 0 9 9 9 0 0 0 0 0\ncpu0 800 0 0 0 0 0 0 0 0 0\n\
                    cpu2 20 0 5 60 15 0 0 0 20 0\nintr 1 2\n";
        let times = sum(stat, &[2].into()).unwrap();
        assert_eq!(times.busy_since(CoreTimes::default()), Fraction::new(0.25));
        assert_eq!((times.busy_since(times), times.share_of_machine().get()), (None, 0.5));
    }
}

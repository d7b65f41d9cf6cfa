//! The `cpu` controller, with v1's `cpuacct`: quota, weight and counters.

use std::path::Path;
use std::time::Duration;

use rt_core::Cores;

use super::file::{self, field};
use super::{Counters, Error, Version};
use crate::membership;

// In microseconds. The kernel takes no quota under 1 ms, and no period over 1 s.
const USUAL_PERIOD: u64 = 100_000;
const LONGEST_PERIOD: u64 = 1_000_000;
const LEAST_QUOTA: u64 = 1_000;

const V1_QUOTA: &str = "cpu.cfs_quota_us";
const V1_PERIOD: &str = "cpu.cfs_period_us";

/// The quota and the period that give `cores`, rounded down to what the kernel takes.
fn bandwidth(cores: Cores) -> (u64, u64) {
    // The small addend keeps 0.29 cores from becoming 28,999 microseconds.
    let quota = |period: u64| (cores.get() * period as f64 + 1e-6) as u64;
    let period = if quota(USUAL_PERIOD) < LEAST_QUOTA { LONGEST_PERIOD } else { USUAL_PERIOD };
    (quota(period).max(LEAST_QUOTA), period)
}

/// Writes only what differs, since every write refills the quota.
pub(super) fn set_quota(version: Version, dir: &Path, cores: Option<Cores>) -> Result<(), Error> {
    match (version, cores.map(bandwidth)) {
        (Version::V2, None) => {
            file::write_if_changed(dir, "cpu.max", &format!("max {USUAL_PERIOD}"))
        }
        (Version::V2, Some((quota, period))) => {
            file::write_if_changed(dir, "cpu.max", &format!("{quota} {period}"))
        }
        (Version::V1, None) => file::write_if_changed(dir, V1_QUOTA, "-1"),
        (Version::V1, Some((quota, period))) => {
            if file::number(dir, V1_PERIOD) != Some(period) {
                // The old quota over the new period could be more than the parent has.
                file::write_if_changed(dir, V1_QUOTA, "-1")?;
                file::write(dir, V1_PERIOD, &period.to_string())?;
            }
            file::write_if_changed(dir, V1_QUOTA, &quota.to_string())
        }
    }
}

pub(super) fn quota(version: Version, dir: &Path) -> Option<Cores> {
    let (quota, period): (u64, u64) = match version {
        Version::V1 => (file::number(dir, V1_QUOTA)?, file::number(dir, V1_PERIOD)?),
        Version::V2 => {
            let text = file::read(dir, "cpu.max").ok()?;
            let (quota, period) = text.split_once(' ')?;
            (quota.parse().ok()?, period.parse().ok()?)
        }
    };
    Cores::new(quota as f64 / period as f64)
}

/// The least quota of the cgroup and its visible ancestors.
pub(crate) fn tightest_quota(place: &membership::Cgroup) -> Option<Cores> {
    let quotas = place.lineage().filter_map(|dir| quota(place.version, dir));
    quotas.min_by(|a, b| a.get().total_cmp(&b.get()))
}

/// `weight` is on v2's scale, where 100 is v1's 1,024 shares.
pub(super) fn set_weight(version: Version, dir: &Path, weight: u16) -> Result<(), Error> {
    let weight = u32::from(weight.clamp(1, 10_000));
    match version {
        Version::V1 => {
            file::write_if_changed(dir, "cpu.shares", &(weight * 1024 / 100).to_string())
        }
        Version::V2 => file::write_if_changed(dir, "cpu.weight", &weight.to_string()),
    }
}

pub(super) fn count(version: Version, dir: &Path, counters: &mut Counters) {
    let stat = file::read(dir, "cpu.stat").unwrap_or_default();
    counters.periods = field(&stat, "nr_periods");
    counters.throttled_periods = field(&stat, "nr_throttled");
    counters.throttled_time = match version {
        Version::V1 => field(&stat, "throttled_time").map(Duration::from_nanos),
        Version::V2 => field(&stat, "throttled_usec").map(Duration::from_micros),
    };
}

/// On v1, `dir` is that of `cpuacct`.
pub(super) fn time(version: Version, dir: &Path) -> Option<Duration> {
    parse_time(version, &file::read(dir, time_file(version)).ok()?)
}

pub(super) fn time_file(version: Version) -> &'static str {
    if version == Version::V1 { "cpuacct.usage" } else { "cpu.stat" }
}

pub(super) fn parse_time(version: Version, text: &str) -> Option<Duration> {
    match version {
        Version::V1 => text.parse().ok().map(Duration::from_nanos),
        Version::V2 => field(text, "usage_usec").map(Duration::from_micros),
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::files::tree;

    #[test]
    fn the_period_grows_only_for_a_quota_under_a_millisecond() {
        let of = |cores| bandwidth(Cores::new(cores).unwrap());
        assert_eq!(
            [0.29, 1.5, 0.01].map(of),
            [29_000, 150_000, 1_000].map(|quota| (quota, 100_000))
        );
        assert_eq!([0.005, 0.0].map(of), [(5_000, 1_000_000), (1_000, 1_000_000)]);
    }

    #[test]
    fn a_quota_reads_back_and_is_not_written_twice() {
        let dir = tree(&[("cpu.max", "max 100000\n"), (V1_QUOTA, "-1\n"), (V1_PERIOD, "100000\n")]);
        for (version, name) in [(Version::V1, V1_QUOTA), (Version::V2, "cpu.max")] {
            for cores in [Cores::new(0.25), Cores::new(0.005), None] {
                set_quota(version, dir.path(), cores).unwrap();
                assert_eq!(quota(version, dir.path()), cores);

                let path = dir.path().join(name);
                let marked = fs::read_to_string(&path).unwrap() + "\n";
                fs::write(&path, &marked).unwrap();
                set_quota(version, dir.path(), cores).unwrap();
                assert_eq!(fs::read_to_string(&path).unwrap(), marked);
            }
        }
    }

    #[test]
    fn both_versions_count_in_the_same_units() {
        let v1 = tree(&[
            ("cpu.stat", "nr_periods 9\nnr_throttled 4\nthrottled_time 2000000\n"),
            ("cpuacct.usage", "3000000\n"),
        ]);
        let v2 = tree(&[(
            "cpu.stat",
            "usage_usec 3000\nnr_periods 9\nnr_throttled 4\nthrottled_usec 2000\n",
        )]);
        for (version, dir) in [(Version::V1, v1), (Version::V2, v2)] {
            let mut counters = Counters::default();
            count(version, dir.path(), &mut counters);
            assert_eq!((counters.periods, counters.throttled_periods), (Some(9), Some(4)));
            assert_eq!(counters.throttled_time, Some(Duration::from_millis(2)));
            assert_eq!(time(version, dir.path()), Some(Duration::from_millis(3)));
        }
    }
}

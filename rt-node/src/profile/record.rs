//! The profile that is kept: [`Record`].

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use rt_core::Bytes;
use rt_policy::CostCurve;
use rt_policy::share::Slowdown;
use serde::{Deserialize, Serialize};

use super::{Profiler, Setting};
use crate::Error;

const VERSION: u32 = 1;
/// A profile of a thousand repeats has about 1.5 MiB.
const MOST_BYTES: u64 = 64 << 20;

/// A machine is busy if it denies a program this share of the CPU time that it gives it.
const BUSY: f64 = 0.15;

/// It holds raw runs, so that more can be added.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    version: u32,
    pub(super) subject: Subject,
    /// Why CPU limits were not tried, if they were not.
    pub(super) unmeasured: Option<String>,
    /// The baseline comes first.
    pub(super) series: Vec<Series>,
    /// What the heaps have computed in the first run, which spares runs under each rule.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) heap_curve: Option<CostCurve>,
    /// Whether the user asked for no CPU limits to be tried.
    #[serde(default)]
    pub(super) is_heap_only: bool,
}

/// What must be the same for two runs to be comparable.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Subject {
    command: Vec<String>,
    host: String,
    policy: serde_json::Value,
    /// The size and the time of change of the program, and of each file that an argument names.
    files: BTreeMap<String, (u64, i64, i64)>,
}

impl Subject {
    pub(super) fn is_same_program(&self, other: &Self) -> bool {
        (&self.command, &self.host, &self.files) == (&other.command, &other.host, &other.files)
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Series {
    pub(super) setting: Setting,
    pub(super) runs: Vec<Run>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Run {
    pub(super) elapsed_s: f64,
    pub(super) cpu_s: f64,
    pub(super) heap_peak_bytes: Option<u64>,
    /// The CPU time that it was ready to use, and that other programs took.
    #[serde(default)]
    pub(super) cpu_denied_s: f64,
}

impl Run {
    pub(super) fn cores(&self) -> f64 {
        self.cpu_s / self.elapsed_s
    }

    /// The cores that it would have used on a quiet machine.
    pub(super) fn cores_wanted(&self) -> f64 {
        (self.cpu_s + self.cpu_denied_s) / self.elapsed_s
    }
}

pub(super) fn subject(profiler: &Profiler) -> Subject {
    let words = || std::iter::once(&profiler.program).chain(&profiler.arguments);
    let search_path = env::var_os("PATH").unwrap_or_default();
    let mut installed = env::split_paths(&search_path).map(|dir| dir.join(&profiler.program));
    let paths = words().map(PathBuf::from).chain(installed.find(|path| path.is_file()));
    let stamp = |path: PathBuf| {
        let facts = path.metadata().ok().filter(fs::Metadata::is_file)?;
        Some((path.display().to_string(), (facts.len(), facts.mtime(), facts.mtime_nsec())))
    };
    Subject {
        command: words().map(|word| word.display().to_string()).collect(),
        host: nix::unistd::gethostname().unwrap_or_default().display().to_string(),
        policy: serde_json::to_value(&profiler.base).unwrap_or_default(),
        files: paths.filter_map(stamp).collect(),
    }
}

impl Record {
    pub(super) fn new(series: Vec<Series>, unmeasured: Option<String>) -> Self {
        Self {
            version: VERSION,
            subject: Subject::default(),
            unmeasured,
            series,
            heap_curve: None,
            is_heap_only: false,
        }
    }

    /// Whether other programs held the baseline back. A limit that it was not able to reach then seems free.
    pub(super) fn was_machine_busy(&self) -> bool {
        let runs = || self.series.iter().take(1).flat_map(|baseline| &baseline.runs);
        runs().map(|run| run.cpu_denied_s).sum::<f64>()
            > BUSY * runs().map(|run| run.cpu_s).sum::<f64>()
    }

    /// The heaps' curve, and their mean peak in the baseline.
    pub(super) fn curve_and_peak(&self) -> Option<(&CostCurve, Bytes)> {
        let peaks =
            Vec::from_iter(self.series.first()?.runs.iter().filter_map(|run| run.heap_peak_bytes));
        let peak = peaks.iter().sum::<u64>().checked_div(peaks.len() as u64)?;
        Some((self.heap_curve.as_ref()?, Bytes::new(peak)))
    }

    pub(super) fn read(path: &Path) -> Result<Option<Self>, Error> {
        match Self::load(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            loaded => loaded.map(Some).map_err(|cause| {
                let help = "--fresh replaces it";
                Error::Profile(format!(
                    "cannot use the kept profile {path:?}: {cause}\n  help: {help}"
                ))
            }),
        }
    }

    pub(super) fn load(path: &Path) -> io::Result<Self> {
        let file = BufReader::new(fs::File::open(path)?.take(MOST_BYTES));
        let value: serde_json::Value = serde_json::from_reader(file)?;
        if value["version"] != VERSION {
            return Err(io::Error::other(format!(
                "it has format version {}; upgrade qoe",
                value["version"]
            )));
        }
        let record = Self::deserialize(value)?;
        match record.series.first().map(|first| &first.setting) {
            Some(Setting::Baseline) => Ok(record),
            _ => Err(io::Error::other("it has no baseline")),
        }
    }

    /// Each setting's mean use and speed, as shares of the baseline's. `None` if that has no runs.
    pub(super) fn slowdown(&self) -> Option<Slowdown> {
        let mean = |series: &Series, of: fn(&Run) -> f64| {
            series.runs.iter().map(of).sum::<f64>() / series.runs.len() as f64
        };
        let time = |series| mean(series, |run| run.elapsed_s);
        let heap = |series| mean(series, |run| run.heap_peak_bytes.unwrap_or_default() as f64);
        let baseline = self.series.first().filter(|baseline| time(baseline) > 0.0)?;
        let (mut cpu, mut memory) = (Vec::new(), Vec::new());
        for series in &self.series {
            let speed = time(baseline) / time(series);
            match series.setting {
                Setting::Baseline => {}
                Setting::Cpu { share, .. } => cpu.push((share, speed)),
                Setting::Heap { .. } => memory.push((heap(series) / heap(baseline), speed)),
            }
        }
        if let Some((curve, peak)) = self.curve_and_peak() {
            let speed = |share| curve.time(peak) / curve.time(peak.scale(share));
            memory.extend((1..10).map(|tenths| f64::from(tenths) / 10.0).map(|it| (it, speed(it))));
        }
        cpu.retain(|_| !self.was_machine_busy());
        Some(Slowdown::measured(cpu, memory))
    }

    /// Replaces the file atomically.
    pub(super) fn write(&self, path: &Path) -> Result<(), Error> {
        let write = || -> io::Result<()> {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            let temporary = path.with_added_extension(std::process::id().to_string());
            let mut file = fs::File::create(&temporary)?;
            file.write_all(&serde_json::to_vec_pretty(self)?)?;
            file.sync_data()?;
            fs::rename(temporary, path)
        };
        write().map_err(Error::of(format!("keep the profile in {path:?}")))
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub(in crate::profile) fn sample() -> Record {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/profile-v1.json");
        Record::read(path.as_ref()).unwrap().unwrap()
    }

    #[test]
    fn a_slowdown_has_the_measured_speeds() {
        let slowdown = sample().slowdown().unwrap();
        let speeds = [slowdown.with_cpu(0.5), slowdown.with_cpu(0.25), slowdown.with_memory(0.6)];
        for (speed, time) in speeds.into_iter().zip([180.0, 360.0, 100.0]) {
            assert!((100.0 / speed - time).abs() < 1e-6, "{speeds:?}");
        }
        let (share, speed) = slowdown.memory_levels()[0];
        assert!((share * 350.0 - 54.0).abs() < 1e-6 && (100.0 / speed - 144.0).abs() < 1e-6);
    }

    #[test]
    fn version_1_is_read_and_written_and_a_later_one_refused() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("profiles/a.json");
        assert_eq!(Record::read(&path).unwrap(), None);
        sample().write(&path).unwrap();
        assert_eq!(Record::read(&path).unwrap(), Some(sample()));
        fs::write(&path, r#"{"version": 2}"#).unwrap();
        assert!(Record::read(&path).unwrap_err().to_string().contains("format version 2"));
    }
}

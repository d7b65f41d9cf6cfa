//! Readings of all that could leak, and whether they grow: [`Readings`].

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::Soak;
use super::site::{SHARE, children, figure, keeper_of, proc_file};

/// How many readings are taken, unless the ticks are fewer.
const READINGS: u32 = 360;
/// A keeper leaves its job a zombie while it ends the job's other processes, for up to 12 s.
const REAPING: Duration = Duration::from_secs(15);

/// What a supervisor may hold for each of the last 1,000 jobs that have ended, which it remembers.
const KIB_PER_ENDED_JOB: u64 = 8;
const REMEMBERED_JOBS: usize = 1000;

struct Series {
    values: Vec<u64>,
    /// By how much it may rise without having grown.
    slack: u64,
}

impl Series {
    /// The medians of its second sixth, when it has warmed up, and of its last.
    fn early_and_late(&self) -> Option<(u64, u64)> {
        let sixth = self.values.len() / 6;
        let median = |from: usize| {
            let mut part = self.values[from..from + sixth].to_vec();
            part.sort_unstable();
            part.get(sixth / 2).copied()
        };
        median(sixth).zip(median(self.values.len() - sixth))
    }
}

#[derive(Default)]
pub(super) struct Readings {
    series: BTreeMap<String, Series>,
    taken: u32,
    /// Since when each has been one.
    zombies: BTreeMap<u32, Instant>,
}

impl Readings {
    fn note(&mut self, name: &str, value: u64, slack: u64) {
        let series = self.series.entry(name.to_owned()).or_insert(Series { values: vec![], slack });
        series.values.push(value);
        series.slack = slack;
    }

    fn note_process(&mut self, who: &str, id: u32, slack_kib: u64) {
        let descriptors = fs::read_dir(format!("/proc/{id}/fd")).map(Iterator::count);
        // The buffers of a copy come and go with the mode, and are the kernel's between two saves.
        let maps = proc_file(id, "smaps_rollup");
        let memory = figure(&maps, "Anonymous").zip(figure(&maps, "LazyFree"));
        if let (Some((anonymous, free)), Some(threads), Ok(descriptors)) =
            (memory, figure(&proc_file(id, "status"), "Threads"), descriptors)
        {
            self.note(&format!("{who}: resident KiB"), anonymous - free, slack_kib);
            self.note(&format!("{who}: threads"), threads, 1);
            self.note(&format!("{who}: descriptors"), descriptors as u64, 3);
        }
    }

    /// Counts the children of `parents` that have been zombies for too long.
    fn note_zombies(&mut self, parents: &BTreeSet<u32>) {
        let is_zombie = |id: &u32| proc_file(*id, "stat").contains(") Z ");
        let zombies = parents.iter().flat_map(|&parent| children(parent)).filter(is_zombie);
        let since = |id| (id, self.zombies.get(&id).copied().unwrap_or_else(Instant::now));
        self.zombies = zombies.map(since).collect();
        let lasting = self.zombies.values().filter(|since| since.elapsed() > REAPING).count();
        self.note("all: lasting zombies", lasting as u64, 0);
    }

    /// A line for each series that has grown, or is too short to tell.
    pub(super) fn growth(&self) -> Vec<String> {
        let fault = |(name, series): (&String, &Series)| match series.early_and_late() {
            None => Some(format!("{name} has too few readings")),
            Some((early, late)) if late > early + series.slack => {
                Some(format!("{name} has grown from {early} to {late}"))
            }
            Some(_) => None,
        };
        self.series.iter().filter_map(fault).collect()
    }

    /// The last readings of memory.
    pub(super) fn latest(&self) -> String {
        let last = |(name, series): (&String, &Series)| {
            Some(format!("{} {} KiB", name.strip_suffix(": resident KiB")?, series.values.last()?))
        };
        Vec::from_iter(self.series.iter().filter_map(last)).join(", ")
    }

    pub(super) fn table(&self) -> String {
        let mut table = format!("{:40}   first   early    late    last    most   slack\n", "");
        for (name, series @ Series { values, slack }) in &self.series {
            let (early, late) = series.early_and_late().unwrap_or_default();
            let most = *values.iter().max().unwrap();
            let cells = [values[0], early, late, values[values.len() - 1], most, *slack];
            table += &format!("{name:40}{}\n", cells.map(|cell| format!("{cell:8}")).concat());
        }
        table
    }
}

impl Soak {
    pub(super) fn take_readings(&mut self) {
        if self.share() * f64::from(READINGS) < f64::from(self.readings.taken) {
            return;
        }
        let (readings, lab) = (&mut self.readings, &self.site.lab);
        readings.taken += 1;
        // Its first job of a kind may take memory for good, as for a regular expression.
        let has_met_each_kind = self.added - self.added_earlier >= self.problems.len();
        if self.supervisor_kills == super::KILLS_BEFORE_THE_LONG_LIFE && has_met_each_kind {
            let remembered = self.added.min(REMEMBERED_JOBS) as u64 * KIB_PER_ENDED_JOB;
            readings.note_process("supervisor", self.site.supervisor(), 256 + remembered);
        }
        let processes = self.site.processes();
        for job in self.jobs.iter().filter(|job| job.is_elder) {
            let Some(id) = job.first_process.filter(|id| processes.contains(id)) else { continue };
            let name = &job.name;
            readings.note_process(name, id, 1024);
            if let Some(keeper) = keeper_of(id) {
                readings.note_process(&format!("{name}'s keeper"), keeper, 128);
            }
            // From one to three checkpoints are kept, and a fourth may be on its way.
            let (count, kib) = stock(&lab.path(&job.dir()), None);
            readings.note(&format!("{name}: files"), count, 6);
            readings.note(&format!("{name}: KiB of files but logs"), kib, 3 * 2048);
        }
        // These come and go with the short jobs, each of which has a cgroup in four hierarchies.
        readings.note("all: processes", processes.len() as u64, 8);
        readings.note("all: cgroups", lab.cgroups().len() as u64, 3 * 4);
        readings.note_zombies(&processes);
        let share = lab.path(SHARE);
        let (count, kib) = stock(&share, Some(&share.join("jobs")));
        let remembered = self.added.min(REMEMBERED_JOBS) as u64;
        // Each command keeps a profile, as each job keeps its folder, and every `pipeline` is a new one.
        let (profiles, _) = stock(&share.join("profiles"), None);
        // A job that has not finished keeps its description, for one more try.
        let (specs, specs_kib) = stock(&share.join("specs"), None);
        let jobs = rt_node::share::stored_jobs(&share).unwrap_or_default();
        let unfinished = jobs.iter().filter(|job| job.state != rt_control::State::Finished).count();
        let kept = profiles + specs.min(unfinished as u64);
        let kib = kib.saturating_sub(specs_kib);
        readings.note("supervisor: files but profiles", count.saturating_sub(kept), 10);
        readings.note("supervisor: KiB of files but logs", kib, 64 + 2 * remembered);
    }
}

/// How many files are beneath `dir`, and their KiB. Logs may grow: `LogFile` bounds them.
fn stock(dir: &Path, except: Option<&Path>) -> (u64, u64) {
    let (mut count, mut bytes, mut unvisited) = (0, 0, vec![PathBuf::from(dir)]);
    while let Some(dir) = unvisited.pop() {
        for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
            let path = entry.path();
            if path.is_dir() {
                unvisited.extend(Some(path).filter(|path| Some(&**path) != except));
                continue;
            }
            count += 1;
            if !path.ends_with("stderr") && path.extension().is_none_or(|end| end != "jsonl") {
                bytes += entry.metadata().map_or(0, |file| file.len());
            }
        }
    }
    (count, bytes >> 10)
}

#[test]
fn a_slow_leak_is_growth_and_warming_up_or_a_spike_is_not() {
    let growth = |value: fn(u64) -> u64, count| {
        let mut readings = Readings::default();
        (0..count).for_each(|n| readings.note("descriptors", value(n), 3));
        readings.growth()
    };
    assert_eq!(growth(|n| 9 + n / 10, 60), ["descriptors has grown from 10 to 14"]);
    assert!(growth(|n| n.min(10) + if n == 58 { 100 } else { n % 3 }, 60).is_empty());
    assert_eq!(growth(|_| 9, 5), ["descriptors has too few readings"]);
}

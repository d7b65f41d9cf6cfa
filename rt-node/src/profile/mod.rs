//! Measures what CPU and heap are worth to a program, and recommends a policy: [`Profiler`].
//!
//! Every setting is compared with one baseline: the given policy, with its heaps fixed at their
//! maximum and no balloon.

mod analysis;
mod record;
mod sizes;
mod trial;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rt_core::Cores;
use rt_host::cgroup::{Cgroups, Control};
use rt_policy::share::{Profile, Slowdown};
use rt_policy::{HeapRule, Policy};

pub use self::analysis::{Analysis, Row, Setting};
use self::record::{Record, Run, Series};
pub use self::sizes::HeapSize;
use self::trial::{Trial, TrialRunner};
use crate::{Error, Relay, run_folder};

/// The shares of the CPU that the program uses, at which it is measured.
const SHARES: [f64; 4] = [1.0, 0.75, 0.5, 0.25];
/// A policy takes no lower limit.
const LEAST_CORES: f64 = 0.01;

/// Runs one command again and again.
#[derive(Clone, Debug)]
pub struct Profiler {
    /// What every run is under, and what the recommendation adds to.
    pub base: Policy,
    /// How often each setting is run. Noise can be told from 2.
    pub repeats: usize,
    /// Whether to leave out the runs of the profile that is kept.
    pub fresh: bool,
    /// Whether to try no CPU limits. Heaps that give a curve then take a single run.
    pub heap_only: bool,
    program: OsString,
    arguments: Vec<OsString>,
}

/// A run that is about to start.
#[derive(Clone, Debug)]
pub struct Step {
    /// Its number from 1, and how many there are. The first run, which finds out what there is to
    /// measure and warms the caches, has neither.
    pub position: Option<(usize, usize)>,
    /// What it is under.
    pub setting: Setting,
}

impl Profiler {
    /// Three repeats, with no limits.
    pub fn new(program: OsString, arguments: Vec<OsString>) -> Self {
        Self {
            base: Policy::default(),
            repeats: 3,
            fresh: false,
            heap_only: false,
            program,
            arguments,
        }
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments);
        command
    }

    /// Where the profile of this command is kept.
    pub fn path(&self) -> PathBuf {
        path_of(&run_folder::name(&self.command()))
    }

    /// Where the policy that the profile recommends is kept, for later runs of this command.
    pub fn policy_path(&self) -> PathBuf {
        self.path().with_extension("yaml")
    }

    /// Whether the kept profile is of these very files, on this machine.
    pub fn is_current(&self) -> bool {
        let kept = Record::read(&self.path()).ok().flatten();
        kept.is_some_and(|kept| kept.subject.is_same_program(&record::subject(self)))
    }

    /// Makes the runs, tells `begin` of each, and keeps them at [`Self::path`]. Those that are there
    /// already count too, if they are of the same files, policy and machine.
    ///
    /// # Errors
    /// If a run fails or is interrupted, if there is nothing to measure, or if `.qoe` cannot be written.
    pub fn measure(
        &self,
        cgroups: &Cgroups,
        relay: &mut Relay,
        mut begin: impl FnMut(&Step),
    ) -> Result<Analysis, Error> {
        let (path, mut notes) = (self.path(), Vec::new());
        let mut runner = TrialRunner::new(self, cgroups, relay)?;
        let kept = if self.fresh { None } else { Record::read(&path)? };
        let is_fit = |kept: &Record| {
            kept.subject == record::subject(self)
                && kept.is_heap_only == self.heap_only
                && kept.series.len() > 1
        };
        if kept.as_ref().is_some_and(|kept| kept.subject != record::subject(self)) {
            notes.push("the kept profile was of other files, policy or host".to_owned());
        }
        let mut record = match kept.filter(is_fit) {
            Some(kept) => kept,
            None => {
                begin(&Step { position: None, setting: Setting::Baseline });
                let first = runner.run(&Setting::Baseline)?;
                let obstacle = cgroups.obstacle(Control::Cpu).filter(|_| !first.was_linked);
                self.plan(first, obstacle.map(|obstacle| obstacle.to_string()))?
            }
        };
        // With nothing to compare it with, the first run is all that there is to do.
        let repeats = if record.series.len() > 1 { self.repeats } else { 0 };
        let earlier =
            record.series.first().filter(|_| repeats > 0).map_or(0, |baseline| baseline.runs.len());
        let count = record.series.len();
        for (number, index) in order(count, repeats).enumerate() {
            let Series { setting, runs } = &mut record.series[index];
            let position = Some((number + 1, count * repeats));
            begin(&Step { position, setting: setting.clone() });
            runs.push(runner.run(setting)?.run);
        }
        // Only now, since the runs may write to a file that the arguments name.
        record.subject = record::subject(self);
        record.write(&path)?;
        notes.extend(record.unmeasured.clone());
        Analysis::of(&record, &self.base, earlier, notes)
    }

    /// Chooses the settings from what the `first` run has used.
    fn plan(&self, first: Trial, no_cpu: Option<String>) -> Result<Record, Error> {
        let mut settings = vec![Setting::Baseline];
        if first.run.heap_peak_bytes.is_some() && first.heap_curve.is_none() {
            let own = self.base.heap.as_ref().map(|heap| heap.resize.name());
            let names = HeapRule::all().skip(1).map(|rule| rule.name());
            let names = names.chain(own.filter(|name| *name == "matrix"));
            settings.extend(names.map(|name| Setting::Heap { rule: name.to_owned() }));
        }
        let most = self.base.cpu.most().map_or(f64::INFINITY, |most| most.get());
        let used = first.run.cores_wanted().min(most);
        let no_cpu =
            self.heap_only.then(|| "only the heaps were asked for".to_owned()).or(no_cpu).or_else(
                || {
                    let is_idle = used * SHARES[3] < LEAST_CORES;
                    is_idle.then(|| format!("the program uses only {:.1}% of a core", used * 100.0))
                },
            );
        match &no_cpu {
            None => settings.extend(SHARES.map(|share| {
                let cores = ((used * share * 100.0).round() / 100.0).min(most);
                Setting::Cpu { share, cores }
            })),
            Some(why) if first.run.heap_peak_bytes.is_none() => {
                return Err(Error::Profile(format!(
                    "there is nothing to measure: the program has no heap of qoe's, and its CPU \
                     cannot be varied, as {why}"
                )));
            }
            Some(_) => {}
        }
        let runs = Vec::from_iter((settings.len() == 1).then_some(first.run));
        let series = settings.into_iter().map(|setting| Series { setting, runs: runs.clone() });
        let unmeasured = no_cpu.map(|why| format!("CPU is not measured: {why}"));
        let mut record = Record::new(series.collect(), unmeasured);
        (record.heap_curve, record.is_heap_only) = (first.heap_curve, self.heap_only);
        Ok(record)
    }
}

fn path_of(command: &str) -> PathBuf {
    Path::new(".qoe/profiles").join(format!("{command}.json"))
}

/// How the program slows down, by the profile that is kept at `path`.
///
/// # Errors
/// If that cannot be read, or is no profile.
pub fn slowdown(path: &Path) -> io::Result<Slowdown> {
    Record::load(path)?.slowdown().ok_or_else(|| io::Error::other("its baseline has no runs"))
}

/// What a profile of `command` in `dir` has shown, for a supervisor.
pub(crate) fn for_supervisor(dir: &Path, command: &str) -> Option<Profile> {
    let record = Record::read(&dir.join(path_of(command))).ok()??;
    Some(Profile::of_cpu_times(&cpu_times(&record)).with_heap_curve(record.heap_curve))
}

/// The CPU limit and the time of each run, unless a busy machine has made those worthless.
fn cpu_times(record: &Record) -> Vec<(Cores, Duration)> {
    let mut times = Vec::new();
    for Series { setting, runs } in record.series.iter().filter(|_| !record.was_machine_busy()) {
        if let Setting::Cpu { cores, .. } = setting {
            let time = |run: &Run| Duration::try_from_secs_f64(run.elapsed_s).ok();
            times.extend(runs.iter().filter_map(|run| Cores::new(*cores).zip(time(run))));
        }
    }
    times
}

/// Each round runs every setting, and every other one backwards, so that a drift in the machine's
/// speed falls on all alike.
fn order(settings: usize, rounds: usize) -> impl Iterator<Item = usize> {
    (0..rounds).flat_map(move |round| {
        (0..settings).map(move |index| if round % 2 == 0 { index } else { settings - 1 - index })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounds_are_interleaved() {
        assert_eq!(Vec::from_iter(order(3, 3)), [0, 1, 2, 2, 1, 0, 0, 1, 2]);
    }

    #[test]
    fn a_supervisor_is_given_the_runs_under_a_cpu_limit() {
        let mut record = record::tests::sample();
        let runs = cpu_times(&record);
        assert_eq!((runs.len(), runs[4]), (6, (Cores::new(1.0).unwrap(), Duration::from_mins(3))));
        record.series[0].runs.iter_mut().for_each(|run| run.cpu_denied_s = run.cpu_s);
        assert_eq!(cpu_times(&record), []);
    }

    #[test]
    fn only_what_the_program_has_is_varied() {
        let plan = |cpu_s, heap_peak_bytes, no_cpu: Option<&str>| {
            // Half of what it wants goes to other programs.
            let run = Run { elapsed_s: 2.0, cpu_s, heap_peak_bytes, cpu_denied_s: cpu_s };
            let first = Trial { run, was_linked: true, heap_curve: None };
            let record =
                Profiler::new("a".into(), vec![]).plan(first, no_cpu.map(str::to_owned))?;
            let names = record.series.iter().skip(1).map(|series| series.setting.to_string());
            Ok::<_, Error>(Vec::from_iter(names).join(", "))
        };
        assert_eq!(plan(2.0, None, None).unwrap(), "cpu 200%, cpu 150%, cpu 100%, cpu 50%");
        assert_eq!(
            plan(2.0, Some(1), Some("no cgroup")).unwrap(),
            "heap m0, heap m1, heap m2, heap m3, heap balancer, heap auto"
        );
        assert!(plan(0.02, None, None).unwrap_err().to_string().contains("only 2.0% of a core"));
    }
}

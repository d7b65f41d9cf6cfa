//! Measures what CPU and heap are worth to a program, and recommends a policy: [`Profiler`].
//!
//! Every setting is compared with one baseline: the given policy, with its heaps fixed at their
//! maximum and no balloon.

mod analysis;
mod record;
mod trial;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rt_core::Cores;
use rt_host::cgroup::{Cgroups, Control};
use rt_policy::share::Slowdown;
use rt_policy::{HeapRule, Policy};

pub use self::analysis::{Analysis, Row, Setting};
use self::record::{Record, Run, Series};
use self::trial::TrialRunner;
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
        Self { base: Policy::default(), repeats: 3, fresh: false, program, arguments }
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
        let has_any = kept.is_some();
        let mut record = match kept.filter(|kept| kept.subject == record::subject(self)) {
            Some(kept) => kept,
            None => {
                if has_any {
                    notes.push("the kept profile was of other files, policy or host".to_owned());
                }
                begin(&Step { position: None, setting: Setting::Baseline });
                let (run, was_linked) = runner.run(&Setting::Baseline)?;
                let obstacle = cgroups.obstacle(Control::Cpu).filter(|_| !was_linked);
                self.plan(&run, obstacle.map(|obstacle| obstacle.to_string()))?
            }
        };
        let earlier = record.series.first().map_or(0, |baseline| baseline.runs.len());
        let count = record.series.len();
        for (number, index) in order(count, self.repeats).enumerate() {
            let Series { setting, runs } = &mut record.series[index];
            let position = Some((number + 1, count * self.repeats));
            begin(&Step { position, setting: setting.clone() });
            runs.push(runner.run(setting)?.0);
        }
        // Only now, since the runs may write to a file that the arguments name.
        record.subject = record::subject(self);
        record.write(&path)?;
        notes.extend(record.unmeasured.clone());
        Analysis::of(&record.series, &self.base, earlier, notes)
    }

    /// Chooses the settings from what the `first` run has used.
    fn plan(&self, first: &Run, no_cpu: Option<String>) -> Result<Record, Error> {
        let mut settings = vec![Setting::Baseline];
        if first.heap_peak_bytes.is_some() {
            let own = self.base.heap.as_ref().map(|heap| heap.resize.name());
            let names = HeapRule::all().skip(1).map(|rule| rule.name());
            let names = names.chain(own.filter(|name| *name == "matrix"));
            settings.extend(names.map(|name| Setting::Heap { rule: name.to_owned() }));
        }
        let most = self.base.cpu.most().map_or(f64::INFINITY, |most| most.get());
        let used = first.cores().min(most);
        let no_cpu = no_cpu.or_else(|| {
            let is_idle = used * SHARES[3] < LEAST_CORES;
            is_idle.then(|| format!("the program uses only {:.1}% of a core", used * 100.0))
        });
        match &no_cpu {
            None => settings.extend(SHARES.map(|share| {
                let cores = ((used * share * 100.0).round() / 100.0).min(most);
                Setting::Cpu { share, cores }
            })),
            Some(why) if settings.len() == 1 => {
                return Err(Error::Profile(format!(
                    "there is nothing to measure: the program has no heap of qoe's, and its CPU \
                     cannot be varied, as {why}"
                )));
            }
            Some(_) => {}
        }
        let series = settings.into_iter().map(|setting| Series { setting, runs: Vec::new() });
        Ok(Record::new(series.collect(), no_cpu.map(|why| format!("CPU is not measured: {why}"))))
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

/// The CPU limit and the time of each run that a profile of `command` in `dir` has made.
pub(crate) fn cpu_times(dir: &Path, command: &str) -> Option<Vec<(Cores, Duration)>> {
    let record = Record::read(&dir.join(path_of(command))).ok()??;
    let of_series = |Series { setting, runs }: Series| {
        runs.into_iter().filter_map(move |run| match setting {
            Setting::Cpu { cores, .. } => {
                Cores::new(cores).zip(Duration::try_from_secs_f64(run.elapsed_s).ok())
            }
            _ => None,
        })
    };
    Some(record.series.into_iter().flat_map(of_series).collect())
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
        let dir = tempfile::tempdir().unwrap();
        assert_eq!(cpu_times(dir.path(), "solver"), None);
        record::tests::sample().write(&dir.path().join(path_of("solver"))).unwrap();
        let runs = cpu_times(dir.path(), "solver").unwrap();
        assert_eq!((runs.len(), runs[4]), (6, (Cores::new(1.0).unwrap(), Duration::from_mins(3))));
    }

    #[test]
    fn only_what_the_program_has_is_varied() {
        let plan = |cpu_s, heap_peak_bytes, no_cpu: Option<&str>| {
            let run = Run { elapsed_s: 1.0, cpu_s, heap_peak_bytes };
            let record = Profiler::new("a".into(), vec![]).plan(&run, no_cpu.map(str::to_owned))?;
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

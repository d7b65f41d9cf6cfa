//! Makes one run of a profile, in a scratch folder: [`TrialRunner`].

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;

use rt_control::Sample;
use rt_host::cgroup::Cgroups;
use rt_policy::CostCurve;

use super::record::Run;
use super::{Profiler, Setting};
use crate::{Error, Launch, Relay, tail};

pub(super) struct Trial {
    pub(super) run: Run,
    pub(super) was_linked: bool,
    pub(super) heap_curve: Option<CostCurve>,
}

pub(super) struct TrialRunner<'a> {
    profiler: &'a Profiler,
    cgroups: &'a Cgroups,
    relay: &'a mut Relay,
}

impl<'a> TrialRunner<'a> {
    pub(super) fn new(
        profiler: &'a Profiler,
        cgroups: &'a Cgroups,
        relay: &'a mut Relay,
    ) -> Result<Self, Error> {
        fs::create_dir_all(".qoe").map_err(Error::of("make the folder \".qoe\""))?;
        Ok(Self { profiler, cgroups, relay })
    }

    pub(super) fn run(&mut self, setting: &Setting) -> Result<Trial, Error> {
        // On the disk that a real run would save to.
        let scratch = tempfile::Builder::new().prefix("scratch-").tempdir_in(".qoe");
        let scratch = scratch.map_err(Error::of("make a scratch folder in \".qoe\""))?;
        let [policy, stderr, dir] = ["policy", "stderr", "run"].map(|it| scratch.path().join(it));
        let errors = fs::write(&policy, setting.trial_policy(&self.profiler.base).to_string())
            .and_then(|()| File::create(&stderr))
            .map_err(Error::of(format!("write to {:?}", scratch.path())))?;
        let mut command = self.profiler.command();
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(errors);

        let job = Launch::new(command).policy(&policy)?.dir(&dir)?.start(self.cgroups)?;
        let ending = job.run_in_foreground(self.relay, drop);
        if let Some(signal) = ending.interruption {
            return Err(Error::Interrupted(signal as i32));
        }
        if ending.status != 0 || ending.was_asked {
            let said = tail::last_lines(&stderr);
            let said = said.iter().map(String::as_str);
            let stopped = ending.was_asked.then_some("its policy stopped it");
            let lines = said.chain(stopped).chain(ending.message.as_deref());
            return Err(Error::Profile(format!(
                "the program failed with status {}, in the run \"{setting}\"{}\n  help: a profile \
                 needs a command that succeeds each time, with no standard input",
                ending.status,
                String::from_iter(lines.map(|line| format!("\n  | {line}"))),
            )));
        }
        let (elapsed_s, cpu_s) = (ending.elapsed.as_secs_f64(), ending.cpu_time.as_secs_f64());
        let run = Run { elapsed_s, cpu_s, heap_peak_bytes: None, cpu_denied_s: 0.0 };
        let mut trial = Trial { run, was_linked: ending.was_linked, heap_curve: None };
        trial.read_samples(&dir);
        Ok(trial)
    }
}

impl Trial {
    /// Where several linked programs have run in `dir`, the heaps are those with the highest peak.
    fn read_samples(&mut self, dir: &Path) {
        let (mut before, mut used, mut wanted) = (None::<Sample>, 0.0, 0.0);
        // A program that has left no samples has no heap that we know of.
        _ = rt_control::logs::samples(dir, u64::MAX, |sample| {
            if sample.heap_peak_bytes >= self.run.heap_peak_bytes {
                self.run.heap_peak_bytes = sample.heap_peak_bytes;
                self.heap_curve = sample.heap_curve.clone().or(self.heap_curve.take());
            }
            if let Some(before) = &before
                && let Some((got, ready)) =
                    sample.pace(before, |it| it.cpu_s).zip(sample.cpu_wanted(before))
            {
                let seconds = sample.time.since(before.time).as_secs_f64();
                used += got * seconds;
                wanted += ready * seconds;
            }
            before = Some(sample);
        });
        if used > 0.0 {
            self.run.cpu_denied_s = self.run.cpu_s * (wanted / used - 1.0).max(0.0);
        }
    }
}

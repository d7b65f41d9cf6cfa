//! Makes one run of a profile, in a scratch folder: [`TrialRunner`].

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;

use rt_host::cgroup::Cgroups;

use super::record::Run;
use super::{Profiler, Setting};
use crate::{Error, Launch, Relay, tail};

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

    /// Also says whether the program is linked.
    pub(super) fn run(&mut self, setting: &Setting) -> Result<(Run, bool), Error> {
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
        let run = Run {
            elapsed_s: ending.elapsed.as_secs_f64(),
            cpu_s: ending.cpu_time.as_secs_f64(),
            heap_peak_bytes: heap_peak(&dir),
        };
        Ok((run, ending.was_linked))
    }
}

/// The highest of all the linked programs that have run in `dir`.
fn heap_peak(dir: &Path) -> Option<u64> {
    let mut peak = None;
    // A program that has left no samples has no heap that we know of.
    _ = rt_control::logs::samples(dir, u64::MAX, |sample| peak = peak.max(sample.heap_peak_bytes));
    peak
}

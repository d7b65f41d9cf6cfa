//! Interrupts a program at random moments, for what [`Job::verify`] does not check: Ctrl-C, a command
//! that changes between runs, and the logs of a resumed job.

use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use nix::sys::signal::Signal;

use crate::job::{Ended, Job};
use crate::setting;

/// A job must resume this often, each time from further on, before its answer proves anything.
const RESUMES: u64 = 5;
/// A short job can outrun the test, and is then done again, up to this often.
const TRIES: u64 = 200;

/// What to put a program through.
pub(crate) struct Ordeal<'a> {
    /// Makes a job that has not run yet.
    pub(crate) job: &'a dyn Fn() -> Job,
    /// The arguments of its runs, which take turns.
    pub(crate) commands: &'a [&'a [&'a str]],
    /// Checks the results of a run that finished.
    pub(crate) check: &'a dyn Fn(&Job, &Ended),
}

impl Ordeal<'_> {
    pub(crate) fn press_ctrl_c(&self) {
        // A shell starts background jobs with SIGINT ignored. Children inherit that, but not a handler.
        let always = Arc::new(AtomicBool::new(true));
        signal_hook::flag::register_conditional_default(Signal::SIGINT as i32, always).unwrap();
        self.endure(Signal::SIGINT, RESUMES);
    }

    pub(crate) fn kill(&self) {
        self.endure(Signal::SIGKILL, setting("QOE_TEST_KILLS", 10));
    }

    fn endure(&self, signal: Signal, least_hits: u64) {
        let mut rng = Rng::with_seed(setting("QOE_TEST_SEED", 1));
        let (mut hits, mut most_resumes) = (0, 0);
        for jobs in 1..=TRIES + least_hits {
            let job = (self.job)().with_policy("checkpoint: { every: 2ms }");
            // On a slow disk, a short job may always be over before it has saved five times.
            let job = if jobs > 2 && most_resumes < RESUMES { job.in_memory() } else { job };
            let mut history = History::default();
            for args in self.commands.iter().cycle() {
                let mut running = job.start(args);
                if hits < least_hits || most_resumes.max(history.advances) < RESUMES {
                    // A run's first checkpoint may come before it has done anything.
                    running.wait_for_checkpoints(1 + usize::from(history.has_stood_still));
                    sleep(Duration::from_micros(rng.u64(..6000)));
                    running.signal(signal);
                }
                let ended = running.wait();
                history.follow(&ended);
                let died = ended.status.signal() == Some(signal as i32);
                match (signal, ended.status.code()) {
                    (_, Some(0)) => {
                        (self.check)(&job, &ended);
                        most_resumes = most_resumes.max(history.advances);
                        break;
                    }
                    // It was hit on its way out, so its next run might rightly start afresh.
                    _ if died && !ended.stdout.is_empty() => break,
                    (Signal::SIGKILL, None) if died => hits += 1,
                    (Signal::SIGINT, Some(75)) => hits += 1,
                    // With no saver left, it acts as usual.
                    (Signal::SIGINT, None) if died => {}
                    _ => panic!("{ended:?}"),
                }
            }
            if hits >= least_hits && most_resumes >= RESUMES {
                return println!(
                    "{hits} times {signal} in {jobs} jobs, up to {most_resumes} resumes"
                );
            }
        }
        panic!("no job resumed over {most_resumes} times before it finished");
    }
}

/// What the runs of one job have logged.
#[derive(Default)]
struct History {
    saved: Option<u64>,
    done: f64,
    advances: u64,
    /// Whether a resume has had a newer checkpoint than the one before, but no more work done.
    has_stood_still: bool,
    resumed_from: Option<u64>,
}

impl History {
    fn follow(&mut self, ended: &Ended) {
        assert_eq!(ended.events("warning").next(), None, "{ended:?}");
        let resumed = ended.events("resumed").next();
        if let Some(resumed) = resumed {
            let done = resumed["done"].as_f64().unwrap();
            assert!(
                resumed["generation"].as_u64() >= self.saved && done >= self.done,
                "it went back: {ended:?}"
            );
            self.advances += u64::from(done > self.done);
            self.has_stood_still |=
                done == self.done && resumed["generation"].as_u64() > self.resumed_from;
            (self.done, self.resumed_from) = (done, resumed["generation"].as_u64());
        }
        if self.saved.is_some() && ended.status.code().is_some() {
            assert_eq!(ended.stderr.matches("resumed").count(), 1, "{ended:?}");
        }
        if ended.events("checkpoint").next().is_some() {
            assert!(self.saved.is_none() || resumed.is_some(), "it started afresh: {ended:?}");
        }
        self.saved = ended
            .events("checkpoint")
            .last()
            .map_or(self.saved, |last| last["generation"].as_u64());
    }
}

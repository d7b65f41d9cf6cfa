//! The thread that watches a run ten times a second: [`Monitor`].
//!
//! Each tick samples the process, lets the pure tracker and rule engine decide, and acts on that.

mod callbacks;
mod idle_settings;
mod progress;
mod rules;
mod sampler;
mod stopping;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam::channel::{self, RecvTimeoutError};
use rt_core::operator::{self, unaccounted};
use rt_policy::Policy;

pub(crate) use self::callbacks::Callbacks;
use self::idle_settings::IdleSettings;
use self::progress::Progress;
use self::rules::Rules;
pub(crate) use self::sampler::Sampler;
use self::stopping::Stopping;
use crate::exit::{Exit, Status};
use crate::governor::Governor;
use crate::journal::Event;
use crate::policy_file::PolicyFile;
use crate::{Runtime, grace, limits, suspension};

const TICK: Duration = Duration::from_millis(100);

/// How often the policy file is looked at. An edit takes effect at the second look after it.
const POLICY_POLL: Duration = Duration::from_millis(500);

pub(crate) struct Monitor<'a> {
    runtime: &'a Runtime,
    start: Instant,
    policy: Policy,
    file: Option<PolicyFile>,
    file_polled: Instant,
    progress: Progress,
    governor: Governor<'a>,
    rules: Rules,
    stopping: Stopping,
    idle_settings: IdleSettings,
}

impl<'a> Monitor<'a> {
    /// Puts `policy` into force.
    pub(crate) fn new(runtime: &'a Runtime, policy: Policy, file: Option<PolicyFile>) -> Self {
        let mut monitor = Self {
            runtime,
            start: Instant::now(),
            policy: Policy::default(),
            file,
            file_polled: Instant::now(),
            progress: Progress::default(),
            governor: Governor::new(runtime),
            rules: Rules::default(),
            stopping: Stopping::default(),
            idle_settings: IdleSettings::default(),
        };
        if !operator::has_membarrier() {
            runtime
                .ties
                .journal
                .warn("this kernel offers no `membarrier`, so counting resources costs more");
        }
        // The program may ask for its progress before the first tick.
        runtime.report.lock().done = rt_progress::Totals::now().work();
        unaccounted(|| monitor.apply(policy));
        monitor
    }

    /// Runs `program` on this thread, and watches it from another.
    pub(crate) fn beside<R>(mut self, program: impl FnOnce() -> R) -> Result<R, Exit> {
        let (running, ended) = channel::bounded::<()>(0);
        let watch = move || {
            while ended.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                if catch_unwind(AssertUnwindSafe(|| self.tick())).is_err() {
                    suspension::lift(self.runtime.checkpointer.alarm());
                    let message = "qoe's monitor has failed, so rules, samples and the progress display end here";
                    return self.runtime.ties.journal.warn(message);
                }
            }
            self.conclude();
        };
        thread::scope(|scope| {
            thread::Builder::new()
                .name("qoe-monitor".to_owned())
                .spawn_scoped(scope, || unaccounted(watch))
                .map_err(|error| {
                    Exit::new(Status::Failed, format!("cannot start a thread: {error}"))
                })?;
            let _running = running;
            Ok(program())
        })
    }

    fn tick(&mut self) {
        let (runtime, elapsed) = (self.runtime, self.start.elapsed());
        self.reload();
        runtime.sampler.lock().sample(&runtime.checkpointer);
        self.governor.tick(elapsed);
        if let Some(overrun) = runtime.heaps.tick() {
            runtime.crossing.stop(overrun, runtime.checkpointer.alarm());
        }
        self.rules.tick(runtime, elapsed);
        suspension::tend(runtime.checkpointer.alarm());
        self.progress.tick(runtime, elapsed);
        self.stopping.tick(runtime, self.policy.checkpoint.wait_for_threads);
        self.idle_settings.tick(runtime, &self.policy, &self.rules);
    }

    fn conclude(&mut self) {
        let runtime = self.runtime;
        runtime.ties.journal.screen.clear();
        self.progress.record_sample(runtime, self.start.elapsed());
        runtime.heaps.conclude();
        self.idle_settings.report(runtime, &self.policy, &self.rules);
        self.stopping.conclude(runtime);
    }

    fn reload(&mut self) {
        let Some(file) = self.file.as_mut().filter(|_| self.file_polled.elapsed() >= POLICY_POLL)
        else {
            return;
        };
        self.file_polled = Instant::now();
        let journal = &self.runtime.ties.journal;
        match file.poll() {
            Some(Ok(policy)) if policy != self.policy => {
                grace::grant(&self.policy, &policy);
                if policy.rules != self.policy.rules {
                    // A rule that is still there, and still holds, suspends the job again.
                    suspension::lift(self.runtime.checkpointer.alarm());
                }
                self.apply(policy);
                journal.record(&Event::PolicyReloaded);
                journal.say("the changed policy is in force");
            }
            Some(Err(cause)) => {
                journal.warn_anew(format_args!("the old policy stays in force: {cause}"))
            }
            _ => {}
        }
    }

    fn apply(&mut self, policy: Policy) {
        limits::enforce(&policy);
        self.runtime.checkpointer.configure(limits::checkpoint_config(&policy.checkpoint));
        self.runtime.sampler.lock().watch(&policy);
        self.runtime.heaps.configure(&policy);
        self.progress.configure(&policy.progress);
        self.governor.configure(&policy.cpu);
        self.rules.replace(&policy.rules);
        self.idle_settings.restart();
        self.policy = policy;
    }
}

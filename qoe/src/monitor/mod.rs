//! The thread that watches a run ten times a second: [`Monitor`].
//!
//! Each tick samples the process, lets the pure tracker and rule engine decide, and acts on that.
//! Between ticks it answers the control socket.

mod callbacks;
mod control;
mod idle_settings;
mod progress;
mod rules;
mod sampler;
mod stopping;
mod waits;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{self as channel, Receiver, RecvTimeoutError};
use rt_control::{Controlled, CpuGauge, LivePolicy, PolicyFile, Request, Server};
use rt_core::operator::{self, unaccounted};
use rt_policy::Policy;

pub(crate) use self::callbacks::Callbacks;
use self::idle_settings::IdleSettings;
use self::progress::Progress;
use self::rules::Rules;
pub(crate) use self::sampler::Sampler;
use self::stopping::Stopping;
use self::waits::Waits;
use crate::exit::{Exit, Status};
use crate::governor::{Governor, process_time};
use crate::{Runtime, grace, limits, slurm, suspension};

const TICK: Duration = Duration::from_millis(100);

/// How often the control socket looks whether the run's folder has been made anew.
const FOLDER_POLL: Duration = Duration::from_secs(2);

pub(crate) struct Monitor<'a> {
    runtime: &'a Runtime,
    start: Instant,
    live: LivePolicy,
    /// The file with what the user has set, and that under a supervisor's ceilings.
    wanted: Policy,
    policy: Policy,
    gauge: CpuGauge,
    progress: Progress,
    governor: Governor<'a>,
    rules: Rules,
    stopping: Stopping,
    waits: Waits,
    idle_settings: IdleSettings,
}

impl<'a> Monitor<'a> {
    /// Puts `policy` into force, under a supervisor's first `allotment`.
    pub(crate) fn new(
        runtime: &'a Runtime,
        policy: Policy,
        file: Option<PolicyFile>,
        allotment: Option<Request>,
    ) -> Self {
        let mut monitor = Self {
            runtime,
            start: Instant::now(),
            live: LivePolicy::new(Policy::default(), file),
            wanted: Policy::default(),
            policy: Policy::default(),
            gauge: CpuGauge::default(),
            progress: Progress::default(),
            governor: Governor::new(runtime),
            rules: Rules::default(),
            stopping: Stopping::default(),
            waits: Waits::default(),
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
        unaccounted(|| {
            monitor.live.layers.reload(policy.clone());
            monitor.wanted = policy;
            monitor.live.layers.allocated = slurm::ceilings(&runtime.ties.journal);
            monitor.idle_settings.restart();
            monitor.enforce(monitor.live.layers.in_force());
            if let Some(allotment @ Request::Allot { .. }) = allotment
                && let Err(cause) = monitor.answer(allotment)
            {
                runtime.ties.journal.warn(cause);
            }
        });
        monitor
    }

    /// Runs `program` on this thread, and watches it from another.
    pub(crate) fn beside<R>(mut self, program: impl FnOnce() -> R) -> Result<R, Exit> {
        let (running, ended) = channel::bounded::<()>(0);
        let server = unaccounted(|| self.listen());
        let closer = server.as_ref().map(Server::closer);
        let watch = move || {
            if catch_unwind(AssertUnwindSafe(|| self.watch(server, &ended))).is_err() {
                suspension::lift(self.runtime.checkpointer.alarm());
                let message = "qoe's monitor has failed, so rules, samples, commands and the progress display end here";
                return self.runtime.ties.journal.warn(message);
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
            // In this order, so that the monitor is told of the end before it is woken.
            let _running = (running, closer);
            Ok(program())
        })
    }

    fn listen(&self) -> Option<Server> {
        let server = Server::bind(&self.runtime.dir).inspect_err(|error| {
            let journal = &self.runtime.ties.journal;
            journal.warn(format_args!("`qoe stop` and `qoe set` cannot reach this job: {error}"));
        });
        server.ok()
    }

    fn watch(&mut self, mut server: Option<Server>, ended: &Receiver<()>) {
        let mut followed = Instant::now();
        loop {
            let due = Instant::now() + TICK;
            if let Some(server) = &mut server {
                if followed.elapsed() >= FOLDER_POLL {
                    followed = Instant::now();
                    // A folder that is gone is made again, and found at a later look.
                    _ = server.follow(&self.runtime.dir);
                }
                server.serve(TICK, |request| self.answer(request));
                self.runtime.sampler.lock().own_sockets = server.sockets() as u64;
            }
            if ended.recv_deadline(due) != Err(RecvTimeoutError::Timeout) {
                return;
            }
            self.tick();
        }
    }

    fn tick(&mut self) {
        let (runtime, elapsed) = (self.runtime, self.start.elapsed());
        self.reload();
        self.follow_allocation();
        self.gauge.tick(elapsed, process_time);
        runtime.sampler.lock().sample(&runtime.checkpointer);
        self.governor.tick(elapsed);
        let total_work = *runtime.ties.total.lock();
        if let Some(overrun) = runtime.heaps.tick(total_work) {
            runtime.crossing.stop(overrun, runtime.checkpointer.alarm());
        }
        self.rules.tick(runtime, elapsed);
        suspension::tend(runtime.checkpointer.alarm());
        runtime.sleepers.wake();
        self.progress.tick(runtime, elapsed);
        if let Err(refusal) = runtime.ties.check_inputs(false) {
            runtime.checkpointer.refuse(refusal);
        }
        self.stopping.tick(runtime, self.policy.checkpoint.wait_for_threads);
        self.waits.tick(runtime, self.policy.checkpoint.wait_for_threads);
        self.idle_settings.tick(runtime, &self.wanted, &self.rules);
    }

    fn conclude(&mut self) {
        let runtime = self.runtime;
        runtime.ties.journal.screen.clear();
        self.progress.record_sample(runtime, self.start.elapsed());
        runtime.heaps.conclude();
        self.idle_settings.report(runtime, &self.wanted, &self.rules);
        self.stopping.conclude(runtime);
    }

    /// Puts the layers into force, after a change in any of them.
    fn settle(&mut self) {
        let (wanted, policy) = (self.live.layers.wanted(), self.live.layers.in_force());
        if wanted != self.wanted {
            self.idle_settings.restart();
            self.wanted = wanted;
        }
        grace::grant(&self.policy, &policy);
        if policy.rules != self.policy.rules {
            // A rule that is still there, and still holds, suspends the job again.
            suspension::lift(self.runtime.checkpointer.alarm());
        }
        self.enforce(policy);
    }

    fn enforce(&mut self, policy: Policy) {
        limits::enforce(&policy);
        self.runtime.cpu.supply.mind_the_thread_limit();
        if policy.checkpoint != self.policy.checkpoint {
            self.runtime.checkpointer.configure(limits::checkpoint_config(&policy.checkpoint));
            crate::scratch::configure(self.runtime, policy.checkpoint.scratch.as_deref());
        }
        self.runtime.sampler.lock().watch(&policy);
        self.runtime.heaps.configure(&policy);
        *self.runtime.tasks_policy.lock() = policy.tasks.unwrap_or_default();
        self.progress.configure(&policy.progress);
        self.governor.configure(&policy.cpu);
        self.rules.replace(&policy.rules);
        self.policy = policy;
    }
}

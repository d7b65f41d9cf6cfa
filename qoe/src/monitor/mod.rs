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
mod thread;
mod waits;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};
use rt_control::{Controlled, CpuGauge, LivePolicy, PolicyFile, Request, Server};
use rt_core::operator;
use rt_policy::Policy;

pub(crate) use self::callbacks::Callbacks;
use self::idle_settings::IdleSettings;
use self::progress::Progress;
use self::rules::Rules;
pub(crate) use self::sampler::Sampler;
use self::stopping::Stopping;
pub(crate) use self::thread::MonitorThread;
use self::waits::Waits;
use crate::governor::{Governor, process_time};
use crate::services::Services;
use crate::{grace, limits, slurm, suspension};

const TICK: Duration = Duration::from_millis(100);

/// How often the control socket looks whether the run's folder has been made anew.
const FOLDER_POLL: Duration = Duration::from_secs(2);

struct Monitor<'a> {
    services: &'a Services,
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
    fn new(
        services: &'a Services,
        policy: Policy,
        file: Option<PolicyFile>,
        allotment: Option<Request>,
    ) -> Self {
        let mut monitor = Self {
            services,
            start: Instant::now(),
            live: LivePolicy::new(Policy::default(), file),
            wanted: Policy::default(),
            policy: Policy::default(),
            gauge: CpuGauge::default(),
            progress: Progress::default(),
            governor: Governor::new(services),
            rules: Rules::default(),
            stopping: Stopping::default(),
            waits: Waits::default(),
            idle_settings: IdleSettings::default(),
        };
        if !operator::has_membarrier() {
            services
                .context
                .journal
                .warn("this kernel offers no `membarrier`, so counting resources costs more");
        }
        // The program may ask for its progress before the first tick.
        services.report.lock().done = rt_progress::Totals::now().work();
        monitor.live.layers.reload(policy.clone());
        monitor.wanted = policy;
        monitor.live.layers.allocated = slurm::ceilings(&services.context.journal);
        monitor.idle_settings.restart();
        monitor.enforce(monitor.live.layers.in_force());
        if let Some(allotment @ Request::Allot { .. }) = allotment
            && let Err(cause) = monitor.answer(allotment)
        {
            services.context.journal.warn(cause);
        }
        monitor
    }

    /// Watches the run until it has `ended`.
    fn run(mut self, server: Option<Server>, ended: &Receiver<()>) {
        if catch_unwind(AssertUnwindSafe(|| self.watch(server, ended))).is_err() {
            suspension::lift(self.services.checkpointer.alarm());
            let message = "qoe's monitor has failed, so rules, samples, commands and the progress display end here";
            return self.services.context.journal.warn(message);
        }
        self.conclude();
    }

    fn listen(&self) -> Option<Server> {
        let server = Server::bind(&self.services.dir).inspect_err(|error| {
            let journal = &self.services.context.journal;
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
                    _ = server.follow(&self.services.dir);
                }
                server.serve(TICK, |request| self.answer(request));
                self.services.sampler.lock().own_sockets = server.sockets() as u64;
            }
            if ended.recv_deadline(due) != Err(RecvTimeoutError::Timeout) {
                return;
            }
            self.tick();
        }
    }

    fn tick(&mut self) {
        let (services, elapsed) = (self.services, self.start.elapsed());
        self.reload();
        self.gauge.tick(elapsed, process_time);
        services.sampler.lock().sample(&services.checkpointer);
        self.governor.tick(elapsed);
        let total_work = *services.context.total.lock();
        if let Some(overrun) = services.heaps.tick(total_work) {
            services.crossing.stop(overrun, services.checkpointer.alarm());
        }
        self.rules.tick(services, elapsed);
        suspension::tend(services.checkpointer.alarm());
        services.sleepers.wake();
        self.progress.tick(services, elapsed);
        if let Err(refusal) = services.context.check_inputs(false) {
            services.checkpointer.refuse(refusal);
        }
        self.stopping.tick(services, self.policy.checkpoint.wait_for_threads);
        self.waits.tick(services, self.policy.checkpoint.wait_for_threads);
        self.idle_settings.tick(services, &self.wanted, &self.rules);
    }

    fn conclude(&mut self) {
        let services = self.services;
        services.context.journal.screen.clear();
        services.heaps.observe();
        self.progress.record_last_sample(services, self.start.elapsed());
        services.heaps.conclude();
        self.idle_settings.report(services, &self.wanted, &self.rules);
        self.stopping.conclude(services);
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
            suspension::lift(self.services.checkpointer.alarm());
        }
        self.enforce(policy);
    }

    fn enforce(&mut self, policy: Policy) {
        limits::enforce(&policy);
        self.services.cpu.supply.mind_the_thread_limit();
        if policy.checkpoint != self.policy.checkpoint {
            self.services.checkpointer.configure(limits::checkpoint_config(&policy.checkpoint));
            crate::scratch::configure(self.services, policy.checkpoint.scratch.as_deref());
        }
        self.services.sampler.lock().watch(&policy);
        self.services.heaps.configure(&policy);
        *self.services.tasks_policy.lock() = policy.tasks.unwrap_or_default();
        self.progress.configure(&policy.progress);
        self.governor.configure(&policy.cpu);
        self.rules.replace(&policy.rules);
        self.policy = policy;
    }
}

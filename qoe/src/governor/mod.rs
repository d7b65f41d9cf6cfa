//! Puts the policy's `cpu` section into force, and follows the CPU that is left: [`Governor`].

mod debt;
mod limiter;
mod log;
mod pinning;
pub(crate) mod throttle;
mod trust;

use std::sync::Arc;
use std::time::Duration;

use nix::time::ClockId;
use parking_lot::Mutex;
use rt_core::{Cores, Moment};
use rt_policy::{Balloon, CpuPolicy, CpuSample};
use rt_progress::Totals;

use self::limiter::Limiter;
use self::log::Log;
use self::pinning::Pinning;
use self::trust::Trust;
use crate::services::Services;
use crate::workers::Supply;

/// How often the limits that others have set are read.
const LOOK_AROUND: Duration = Duration::from_secs(1);

/// What the governor shows to the rest of the runtime.
#[derive(Default)]
pub(crate) struct Allotment {
    /// The limit that the policy or its balloon has set.
    pub(crate) limit: Mutex<Option<Cores>>,
    pub(crate) supply: Arc<Supply>,
}

/// Dropping it lifts what it has set.
pub(crate) struct Governor<'a> {
    services: &'a Services,
    policy: CpuPolicy,
    balloon: Option<Balloon>,
    limiter: Limiter<'a>,
    pinning: Pinning,
    log: Log,
    /// The CPU that the program would have without the policy's limit.
    available: Option<Cores>,
    next_look: Duration,
    trust: Trust,
}

impl<'a> Governor<'a> {
    pub(crate) fn new(services: &'a Services) -> Self {
        Self {
            services,
            policy: CpuPolicy::default(),
            balloon: None,
            limiter: Limiter::new(&services.context.journal, services.checkpointer.alarm()),
            pinning: Pinning::default(),
            log: Log::default(),
            available: None,
            next_look: Duration::ZERO,
            trust: Trust::new(rt_host::slurm_allocation().cpu, process_time()),
        }
    }

    /// A balloon whose settings are the same keeps what it has learnt.
    pub(crate) fn configure(&mut self, policy: &CpuPolicy) {
        if *policy == self.policy {
            return;
        }
        if policy.balloon != self.policy.balloon {
            self.balloon = policy.balloon.as_ref().map(Balloon::new);
        }
        if policy.cores != self.policy.cores {
            self.pinning.set(policy.cores.as_ref(), &self.services.context.journal);
        }
        self.limiter.configure(policy);
        self.policy = policy.clone();
        self.available = self.limiter.available();
        self.enforce();
    }

    pub(crate) fn tick(&mut self, elapsed: Duration) {
        let is_elastic = self.services.cpu.supply.is_followed();
        if self.policy == CpuPolicy::default() && !is_elastic {
            return;
        }
        if elapsed >= self.next_look || self.available.is_none() {
            self.next_look = elapsed + LOOK_AROUND;
            self.available = self.limiter.available();
            self.trust.observe(elapsed, process_time());
        }
        if self.services.checkpointer.alarm().stop_reason().is_some() {
            // The last checkpoint should be quick.
            self.balloon = None;
        }
        self.steer(elapsed, is_elastic);
        self.limiter.tend();
        self.enforce();
    }

    fn steer(&mut self, elapsed: Duration, is_elastic: bool) {
        let (Some(balloon), Some(available)) = (&mut self.balloon, self.available) else { return };
        if !self.limiter.is_ours() {
            return;
        }
        let sample = CpuSample {
            now: Moment::ORIGIN + elapsed,
            cpu_time: self.limiter.cpu_time(),
            work: Totals::now().work(),
            available,
            total: self.services.context.total.lock().map(|total| total as f64),
            elastic: is_elastic,
        };
        if let Some(decision) = balloon.decide(&sample) {
            self.log.record(&self.services.context.journal, elapsed, &decision);
        }
        self.log.mind_progress(&self.services.context.journal, elapsed, sample.work);
    }

    fn enforce(&mut self) {
        let limit = self.balloon.as_ref().map_or(self.policy.most(), Balloon::limit);
        self.limiter.set(limit.filter(|limit| self.trust.needs_force(*limit)), self.available);
        *self.services.cpu.limit.lock() = limit;
        let both = [limit, self.available].into_iter().flatten();
        self.services.cpu.supply.set(both.min_by(|a, b| a.get().total_cmp(&b.get())));
    }
}

impl Drop for Governor<'_> {
    fn drop(&mut self) {
        if self.balloon.take().is_some() {
            // A supervisor's cgroup outlives this program.
            self.enforce();
        }
        self.pinning.set(None, &self.services.context.journal);
    }
}

/// The CPU time of all this process's threads.
pub(crate) fn process_time() -> Duration {
    ClockId::CLOCK_PROCESS_CPUTIME_ID.now().map_or(Duration::ZERO, Duration::from)
}

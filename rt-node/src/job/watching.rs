//! Measures a [`Job`] from outside and carries out what its policy decides, unless a linked program does
//! so itself.

use std::time::Duration;

use nix::time::ClockId;
use rt_control::{Controlled, CpuGauge, Sample};
use rt_core::Bytes;
use rt_policy::{CheckpointPolicy, Every};
use rt_progress::Report;

use super::{Job, idle, launchers};
use crate::TICK;
use crate::measure::Counters;

/// A job in which no linked program has called by now is taken to have none, until one does.
const SETTLING: Duration = Duration::from_secs(2);
/// A launcher in a Slurm job may take this long to start its ranks, which may be linked.
const LAUNCHING: Duration = Duration::from_secs(20);
/// Reading the counters of many processes gets one part in so many of a core.
const READING_SHARE: u32 = 100;
/// Samples start so far apart, as those of a linked program do.
const SHORTEST_GAP: Duration = Duration::from_secs(1);

/// What has been measured of a job, and when more is due.
pub(super) struct Watching {
    pub(super) counters: Counters,
    pub(super) gauge: CpuGauge,
    /// Until this time, a linked program is expected to call.
    settling: Duration,
    /// Whether the job has been taken for an unlinked one.
    pub(super) is_settled: bool,
    /// Limits that could not be set, which matter only once the job is settled.
    unenforced: Vec<String>,
    /// The longest time between two counts of its pattern, and the last count with its time.
    pub(super) longest_step: Duration,
    last_step: Option<(u64, Duration)>,
    /// Whether its recipe passes `checkpoint.every` on.
    pub(super) takes_interval: bool,
    next_look: Duration,
    next_sample: Duration,
}

impl Watching {
    /// For a job that runs `program`, perhaps `in_batch`. One that `has_recipe` is not expected to link qoe.
    pub(super) fn new(
        program: &str,
        in_batch: bool,
        has_recipe: bool,
        unenforced: Vec<String>,
    ) -> Self {
        let settling = if in_batch && launchers::is_one(program) { LAUNCHING } else { SETTLING };
        Self {
            counters: Counters::default(),
            gauge: CpuGauge::default(),
            settling: if has_recipe { Duration::ZERO } else { settling },
            is_settled: false,
            unenforced,
            longest_step: Duration::ZERO,
            last_step: None,
            takes_interval: false,
            next_look: TICK / 2,
            next_sample: Duration::ZERO,
        }
    }
}

fn own_cpu_time() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().map_or(Duration::ZERO, Duration::from)
}

impl Job {
    /// Measures the job and acts on that, if a look is due. Gives its progress, if that is ours to show.
    pub(super) fn look(&mut self, now: Duration) -> Option<Report> {
        if now < self.watching.next_look || self.processes.end.is_some() || self.linked.is_running()
        {
            return None;
        }
        let before = own_cpu_time();
        self.count(now, !self.output.has_pattern && self.steering.may_count_io());
        let spent = own_cpu_time().saturating_sub(before);
        self.watching.next_look = now + (spent * READING_SHARE).max(TICK / 2);

        let counters = self.watching.counters;
        self.watching.gauge.tick(now, || counters.cpu_time);
        let orders = self.steering.judge(&counters, &mut self.log);
        if orders.stop {
            self.stop_with_grace();
        }
        if let Some(time) = orders.suspend.filter(|_| !self.is_stopping()) {
            self.log.warn(self.limits.freeze(now.saturating_add(time)).err());
        }

        let is_unlinked = now >= self.watching.settling;
        if self.linked.programs.was_seen() || !is_unlinked && !self.output.has_pattern {
            return None;
        }
        self.track(is_unlinked);
        self.mind_balloon();
        Some(self.steering.report.clone())
    }

    /// Reads the counters of all its processes.
    pub(super) fn count(&mut self, now: Duration, with_io: bool) {
        let (first, limits) = (self.processes.first(), &self.limits);
        self.watching.counters.update(now, first, limits.cgroup(), &limits.meter, with_io);
    }

    /// The memory that all its processes hold now.
    pub(crate) fn memory(&mut self) -> Option<Bytes> {
        self.count(self.processes.age(), false);
        self.watching.counters.memory
    }

    /// Counts and samples the work of a job that `is_unlinked`, or may yet prove linked.
    pub(super) fn track(&mut self, is_unlinked: bool) {
        let (tally, now) = (self.output.tally(), self.watching.counters.time);
        if let Some(changes @ 1..) = tally.map(|tally| tally.changes)
            && self.watching.last_step.is_none_or(|(last, _)| last != changes)
            && let Some((_, then)) = self.watching.last_step.replace((changes, now))
        {
            self.watching.longest_step = self.watching.longest_step.max(now - then);
        }
        let is_sampled = now >= self.watching.next_sample || self.processes.end.is_some();
        if is_sampled || self.steering.total.is_none() && now < SHORTEST_GAP * 10 {
            self.steering.total = self.output.printed_total().or(self.steering.total);
        }
        self.steering.track(&self.watching.counters, tally, &mut self.log);
        if !is_unlinked {
            return;
        }
        if !self.watching.is_settled {
            self.watching.is_settled = true;
            self.log.open();
            self.warn_of_idle_settings();
        }
        if is_sampled {
            self.watching.next_sample = Sample::next_due(now, SHORTEST_GAP);
            let mut sample = Sample::of(&self.measure());
            let processes = self.processes.all(self.limits.cgroup());
            sample.cpu_wait_s = rt_host::cpu_wait(processes).map(|wait| wait.as_secs_f64());
            sample.allowed_cores = rt_host::allowed_cores().map(|cores| cores.len());
            sample.used.extend(sample.resident_bytes.map(|bytes| (idle::MEMORY.to_owned(), bytes)));
            self.log.sample(&sample);
        }
    }

    fn mind_balloon(&mut self) {
        if self.steering.has_balloon()
            && let Some(available) = self.limits.available(&self.steering.policy)
        {
            let before = self.steering.quota();
            self.steering.inflate(available, &mut self.log);
            if self.steering.quota() != before {
                self.log.warn(self.limits.set_quota(self.steering.quota()).err());
            }
        }
    }

    /// Puts the limits on the cgroup, and says what of them has no effect.
    pub(super) fn enforce(&self) -> Vec<String> {
        self.limits.enforce(&self.steering.policy, self.steering.quota())
    }

    pub(super) fn follow_edits(&mut self) {
        if let Some(unenforced) = self.reload().filter(|_| !self.linked.is_running()) {
            self.watching.unenforced = unenforced;
            if self.watching.is_settled {
                self.warn_of_idle_settings();
            }
        }
    }

    fn warn_of_idle_settings(&mut self) {
        self.log.warn(std::mem::take(&mut self.watching.unenforced));
        let mut policy = self.steering.policy.clone();
        if self.watching.takes_interval && matches!(policy.checkpoint.every, Every::Time(_)) {
            policy.checkpoint.every = CheckpointPolicy::default().every;
            policy.checkpoint.is_every_given = false;
        }
        self.log.warn(idle::settings(&policy, self.steering.can_migrate));
        self.log.warn(self.steering.idle_settings(self.output.has_pattern));
    }
}

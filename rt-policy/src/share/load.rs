//! Whether some jobs fit together, and who has to go if not: [`Load`].

use std::cmp::Reverse;

use rt_core::Fraction;

use super::job::{Job, State};
use super::needs::Room;
use super::words;

/// What a job that is let in may grow by before any has to leave again.
pub(super) const HEADROOM: f64 = 1.1;

/// What the jobs lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shortage {
    Memory,
    Gpus,
    Cpu,
    /// No core is free for a job that has not stated its CPU.
    Core,
    Degradation,
}

/// The sums of what some jobs ask of a room.
#[derive(Clone, Copy, Debug)]
pub(super) struct Load {
    room: Room,
    /// The bound on degradation, for letting jobs in. Without it, only what they cannot do without counts.
    bound: Option<Fraction>,
    /// What `room` is a part of. A job that needs more memory than this may still run alone.
    budget: Room,
    least_cpu: f64,
    asked_cpu: f64,
    memory: i64,
    /// The part of that which is kept only because jobs' use has varied before.
    headroom: i64,
    /// The sum of [`Job::cpu_taken`], and the part of the job that is being let in, if it needs a free core.
    taken_cpu: i64,
    wanted_core: Option<i64>,
    /// The devices that no job has.
    free_gpus: i64,
}

impl Load {
    /// The load of those of `jobs` that stay, on `room` out of a `budget` with so many `gpus`.
    pub(super) fn new(
        jobs: &[Job],
        room: Room,
        (budget, gpus): (Room, usize),
        bound: Option<Fraction>,
    ) -> Self {
        let empty = Self {
            room,
            bound,
            budget,
            least_cpu: 0.0,
            asked_cpu: 0.0,
            memory: 0,
            headroom: 0,
            taken_cpu: 0,
            wanted_core: None,
            free_gpus: gpus as i64,
        };
        jobs.iter().fold(empty, |load, job| match job.state {
            State::Admitted | State::Running => load.plus(job, 1, 1),
            State::Frozen => load.plus(job, 0, 1),
            _ => load,
        })
    }

    /// Adds the CPU and the memory of `job`, each so many times. Its devices go with its memory.
    fn plus(mut self, job: &Job, cpu: i8, memory: i8) -> Self {
        let (tenant, is_strict) = (job.tenant(self.room.cpu), self.bound.is_some());
        self.least_cpu += f64::from(cpu) * if is_strict { tenant.smallest() } else { tenant.least };
        self.asked_cpu += f64::from(cpu) * tenant.power;
        self.taken_cpu += i64::from(cpu) * job.cpu_taken().min(self.room.cpu) as i64;
        self.free_gpus -= i64::from(memory) * job.gpus() as i64;
        let claim = job.memory_claim(if is_strict { HEADROOM } else { 1.0 });
        let expected = if is_strict { job.memory_expected(HEADROOM).max(claim) } else { claim };
        let [claim, expected] = [claim, expected].map(|it| it.min(self.budget.memory) as i64);
        self.memory += i64::from(memory) * expected;
        let headroom = if job.earlier.memory.windows > 0 { expected - claim } else { 0 };
        self.headroom += i64::from(memory) * headroom;
        self
    }

    /// With `job`, which waits, running.
    pub(super) fn with(self, job: &Job) -> Self {
        let core = job.cpu_taken().min(self.room.cpu) as i64;
        let wanted_core = job.needs.is_cpu_unstated.then_some(core);
        Self { wanted_core, ..self.plus(job, 1, i8::from(job.state != State::Frozen)) }
    }

    /// With `job` suspended, or frozen if that is all that can be done.
    fn without(self, job: &Job, sign: i8) -> Self {
        let frees_memory = job.can_suspend() || job.state == State::Admitted;
        self.plus(job, -sign, -sign * i8::from(frees_memory))
    }

    /// With the memory of the jobs that are stopping, which is not free yet.
    pub(super) fn before_leaving(self, jobs: &[Job]) -> Self {
        jobs.iter().filter(|job| job.is_stopping()).fold(self, |load, job| load.plus(job, 0, 1))
    }

    /// The aggregated degradation, once all the CPU is handed out.
    fn degradation(&self) -> Fraction {
        Fraction::clamped(1.0 - self.room.cpu as f64 / self.asked_cpu.max(1e-3))
    }

    fn cpu_shortage(&self) -> Option<Shortage> {
        if self.least_cpu > self.room.cpu as f64 + 1e-3 {
            return Some(Shortage::Cpu);
        }
        // Half of it is enough, so that a small job keeps no core idle.
        if self.wanted_core.is_some_and(|core| self.taken_cpu - core / 2 > self.room.cpu as i64) {
            return Some(Shortage::Core);
        }
        let is_over = |bound: Fraction| self.degradation().get() > bound.get() + 1e-9;
        (self.asked_cpu > 0.5 && self.bound.is_some_and(is_over)).then_some(Shortage::Degradation)
    }

    fn lacks_memory(&self) -> bool {
        self.memory > self.room.memory as i64
    }

    /// What it lacks of that which only a job's end can free.
    pub(super) fn space_shortage(&self) -> Option<Shortage> {
        let of_gpus = (self.free_gpus < 0).then_some(Shortage::Gpus);
        self.lacks_memory().then_some(Shortage::Memory).or(of_gpus)
    }

    /// Whether it has less than `other` of something that `other` has too much of.
    fn relieves(&self, other: &Self) -> bool {
        other.lacks_memory() && self.memory < other.memory
            || other.free_gpus < 0 && self.free_gpus > other.free_gpus
    }

    pub(super) fn shortage(&self) -> Option<Shortage> {
        self.space_shortage().or_else(|| self.cpu_shortage())
    }

    /// What the jobs would lack, in words that stay the same while they do.
    pub(super) fn explain(&self, shortage: Shortage) -> String {
        let more_than = |amount: String, is_all: bool| match is_all {
            true => format!("the jobs would need more than {amount}"),
            false => format!("the jobs would need more than the {amount} that reservations leave"),
        };
        let (room, budget) = (self.room, self.budget);
        match shortage {
            Shortage::Memory => {
                let is_headroom = self.memory - self.headroom <= room.memory as i64;
                let why = if is_headroom {
                    ", with headroom for how their use varied before"
                } else {
                    ""
                };
                more_than(words::memory(room.memory), room.memory == budget.memory) + why
            }
            Shortage::Cpu => more_than(words::cpu(room.cpu), room.cpu == budget.cpu),
            Shortage::Core => "no core is free".to_owned(),
            Shortage::Gpus => "too few GPUs are free".to_owned(),
            Shortage::Degradation => format!(
                "the jobs would get over {} less CPU than they ask for",
                self.bound.unwrap_or_default()
            ),
        }
    }

    /// The cheapest of `jobs` that `may` go and whose going helps, and the load without them, which
    /// may still be too much. If the jobs have outgrown their room, the newest count as the cheapest.
    pub(super) fn victims(self, jobs: &[Job], may: impl Fn(&Job) -> bool) -> (Vec<usize>, Self) {
        let mut cheapest: Vec<usize> = (0..jobs.len()).rev().collect();
        cheapest.retain(|index| jobs[*index].is_active() && may(&jobs[*index]));
        cheapest.sort_by_key(|index| {
            let job = &jobs[*index];
            let (class, has_deadline) = (job.needs.class, job.needs.deadline.is_some());
            (
                job.state != State::Admitted,
                class,
                has_deadline,
                !job.can_suspend(),
                Reverse(self.bound.is_none().then_some(job.attempt.began)),
                job.lead().as_secs(),
            )
        });
        let (mut load, mut victims) = (self, Vec::new());
        for index in cheapest {
            let lighter = load.without(&jobs[index], 1);
            if load.cpu_shortage().is_some() || lighter.relieves(&load) {
                load = lighter;
                victims.push(index);
            }
        }
        // A dear job that had to go may have made room for cheap ones to stay.
        for position in (0..victims.len()).rev() {
            let heavier = load.without(&jobs[victims[position]], -1);
            if !load.relieves(&heavier) && heavier.cpu_shortage().is_none() {
                load = heavier;
                victims.remove(position);
            }
        }
        (victims, load)
    }
}

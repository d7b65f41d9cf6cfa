//! A simulated machine and supervisor, which checks the arbiter's promises at every step.

use std::collections::BTreeMap;
use std::time::Duration;

use rt_core::{Bytes, Cores, Moment};
use rt_policy::Outlook;
use rt_policy::share::{
    Action, Allocation, Amounts, Arbiter, Ending, JobState, JobsFile, Needs, Notice, Observation,
    Order, Sample, Standing, TimeZone,
};

/// How a program's rate depends on what it has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Phase {
    /// The most cores that it burns.
    pub(crate) burns: f64,
    /// The cores beyond which it gains nothing.
    pub(crate) knee: f64,
    /// The MiB that its cache could hold, or 0 if it has none.
    pub(crate) data: f64,
    /// The time that it takes with an empty cache, over that with a full one.
    pub(crate) penalty: f64,
    /// Whether the cache gains nothing until all its data fit.
    pub(crate) has_cliff: bool,
}

impl Phase {
    pub(crate) const COMPUTE: Self =
        Self { burns: 64.0, knee: 64.0, data: 0.0, penalty: 1.0, has_cliff: false };

    /// It spins on its input when it has more than `knee`.
    pub(crate) fn polling(knee: f64) -> Self {
        Self { burns: 1.0, knee, ..Self::COMPUTE }
    }

    /// It sleeps when it has more than `cores`.
    pub(crate) fn using(cores: f64) -> Self {
        Self { burns: cores, ..Self::COMPUTE }
    }

    pub(crate) fn caching(data: f64, penalty: f64) -> Self {
        Self { data, penalty, ..Self::COMPUTE }
    }

    /// Its rate with `cpu` and a cache of `heap` MiB, to which access is skewed.
    pub(crate) fn rate(&self, cpu: f64, heap: f64) -> f64 {
        1000.0 * cpu.min(self.burns).min(self.knee) / self.time(heap)
    }

    fn time(&self, heap: f64) -> f64 {
        let held = if heap >= self.data {
            1.0
        } else if self.has_cliff {
            0.0
        } else {
            (heap / self.data).sqrt()
        };
        1.0 + (self.penalty - 1.0) * (1.0 - held)
    }

    /// What a cache would tell of this phase.
    fn outlook(&self, is_settled: bool) -> Outlook {
        let sizes = (0..=20).map(|step| self.data * (f64::from(step) / 20.0).powi(2));
        let points = sizes
            .chain([0.99 * self.data])
            .map(|mib| ((mib * 1_048_576.0) as u64, self.time(mib) as f32));
        Outlook { curve: Vec::from_iter(points).into(), refill_s_per_gib: 7.0, is_settled }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Program {
    /// It goes through these in turn, each for `period` seconds.
    pub(crate) phases: Vec<Phase>,
    pub(crate) period: f64,
    /// Its MiB outside its cache.
    pub(crate) rigid: f64,
    /// The seconds in which it saves itself, if it is linked.
    pub(crate) saves_in: Option<f64>,
    pub(crate) total: Option<f64>,
    /// It counts progress in whole steps of this size, or not at all if that is 0.
    pub(crate) step: f64,
    /// Gives the work at which it crashes, from that with which it started.
    pub(crate) crashes_at: fn(f64) -> f64,
    /// Gives the phase whose curve its cache tells, if it does, from the true one and the seconds since its start.
    pub(crate) tells: fn(Phase, f64) -> Option<Phase>,
    /// Its own `heap.max`, in MiB.
    pub(crate) heap_max: f64,
}

impl From<Phase> for Program {
    fn from(phase: Phase) -> Self {
        Self {
            phases: vec![phase],
            period: f64::INFINITY,
            rigid: 20.0,
            saves_in: Some(2.0),
            total: None,
            step: 1.0,
            crashes_at: |_| f64::INFINITY,
            tells: |_, _| None,
            heap_max: 1e6,
        }
    }
}

impl Program {
    pub(crate) fn phase(&self, time: f64) -> Phase {
        self.phases[(time / self.period) as usize % self.phases.len()]
    }

    pub(crate) fn unlinked(self) -> Self {
        Self { saves_in: None, ..self }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Process {
    pub(crate) allocation: Allocation,
    pub(crate) is_frozen: bool,
    heap: f64,
    elapsed: f64,
    cpu_time: f64,
    crashes_at: f64,
    /// How long it still takes to stop, once it has been told to.
    pub(crate) stopping: Option<f64>,
    ending: Option<Ending>,
}

#[derive(Clone, Debug)]
pub(crate) struct Simulated {
    pub(crate) program: Program,
    pub(crate) needs: Needs,
    pub(crate) process: Option<Process>,
    pub(crate) done: f64,
    /// What it would have done without noise.
    pub(crate) expected: f64,
}

pub(crate) struct World {
    pub(crate) arbiter: Arbiter,
    pub(crate) budget: Amounts,
    pub(crate) jobs: BTreeMap<String, Simulated>,
    /// Seconds since the start.
    pub(crate) time: f64,
    pub(crate) tick: f64,
    /// The deviation of a rate over one second. The machine's speed also drifts by as much.
    pub(crate) noise: f64,
    drift: f64,
    /// The most of its quota that a job may miss, as when the kernel has it share a core.
    pub(crate) imbalance: f64,
    pub(crate) log: Vec<(f64, Order)>,
    pub(crate) random: fastrand::Rng,
}

pub(crate) fn moment(seconds: f64) -> Moment {
    Moment::ORIGIN + Duration::from_secs(1_800_000_000) + Duration::from_secs_f64(seconds)
}

pub(crate) fn cores(cores: f64) -> Cores {
    Cores::new(cores).unwrap()
}

#[track_caller]
pub(crate) fn jobs_file(text: &str) -> JobsFile {
    JobsFile::read("jobs.yaml", text.as_bytes(), &()).unwrap_or_else(|error| panic!("{error}"))
}

impl World {
    /// `budget` is that of a jobs file. The window is 1 s unless it says otherwise.
    pub(crate) fn new(budget: &str) -> Self {
        let window = if budget.contains("window") { "" } else { ", window: 1s" };
        let budget = jobs_file(&format!("budget: {{ {budget}{window} }}")).budget;
        let machine = Amounts::new(
            budget.cpu.unwrap_or(cores(2.0)),
            budget.memory.unwrap_or(Bytes::mib(8192)),
        );
        let arbiter = Arbiter::new(&budget, machine);
        Self {
            tick: arbiter.tick().as_secs_f64(),
            arbiter,
            budget: machine,
            jobs: BTreeMap::new(),
            time: 0.0,
            noise: 0.03,
            drift: 0.0,
            imbalance: 0.0,
            log: Vec::new(),
            random: fastrand::Rng::with_seed(1),
        }
    }

    pub(crate) fn now(&self) -> Moment {
        moment(self.time)
    }

    /// The needs that `keys` give a job in a jobs file.
    pub(crate) fn needs(&self, keys: &str) -> Needs {
        let file = jobs_file(&format!("jobs: [{{ name: a, command: a, {keys} }}]"));
        file.jobs[0].needs_at(self.now(), &TimeZone::UTC)
    }

    pub(crate) fn add(&mut self, name: &str, keys: &str, program: impl Into<Program>) {
        self.submit(name, self.needs(keys), program.into());
    }

    pub(crate) fn submit(&mut self, name: &str, needs: Needs, program: Program) {
        self.arbiter.submit(self.now(), name, needs.clone(), None).unwrap();
        let job = Simulated { program, needs, process: None, done: 0.0, expected: 0.0 };
        self.jobs.insert(name.to_owned(), job);
    }

    pub(crate) fn program(&mut self, name: &str) -> &mut Program {
        &mut self.jobs.get_mut(name).unwrap().program
    }

    pub(crate) fn standing(&self, name: &str) -> Standing {
        self.arbiter.job(name).unwrap()
    }

    pub(crate) fn states<const N: usize>(&self, names: [&str; N]) -> [JobState; N] {
        names.map(|name| self.standing(name).state)
    }

    pub(crate) fn cpu(&self, name: &str) -> f64 {
        self.jobs[name].process.as_ref().map_or(0.0, |process| process.allocation.cpu.get())
    }

    /// The MiB that a job's heaps may hold.
    pub(crate) fn heap(&self, name: &str) -> u64 {
        self.jobs[name].process.as_ref().map_or(0, |process| process.allocation.heap.get() >> 20)
    }

    /// The mean CPU of some jobs over the next `seconds`.
    pub(crate) fn mean_cpu<const N: usize>(&mut self, names: [&str; N], seconds: f64) -> [f64; N] {
        let (mut means, steps) = ([0.0; N], (seconds / self.tick).round());
        for _ in 0..steps as usize {
            self.step();
            (0..N).for_each(|at| means[at] += self.cpu(names[at]) / steps);
        }
        means
    }

    /// The MiB that the processes hold.
    pub(crate) fn memory(&self) -> f64 {
        let held = |job: &Simulated| Some(job.process.as_ref()?.heap + job.program.rigid);
        self.jobs.values().filter_map(held).sum()
    }

    /// When the job got the orders that `is_wanted` picks.
    pub(crate) fn times(&self, name: &str, is_wanted: impl Fn(&Action) -> bool) -> Vec<f64> {
        let own = self.log.iter().filter(|(_, order)| order.job.as_deref() == Some(name));
        own.filter(|(_, order)| is_wanted(&order.action)).map(|(time, _)| *time).collect()
    }

    pub(crate) fn notes(&self, notice: Notice) -> Vec<&str> {
        let notes = self.log.iter().filter(|(_, order)| order.action == Action::Note(notice));
        notes.map(|(_, order)| order.reason.as_str()).collect()
    }

    /// What has been decided, for a failing test to show.
    pub(crate) fn story(&self) -> String {
        let line = |(time, order): &(f64, Order)| {
            format!("{time:7.1} {}: {}\n", order.job.as_deref().unwrap_or("-"), order.reason)
        };
        self.log.iter().take(400).map(line).collect()
    }

    pub(crate) fn run(&mut self, seconds: f64) {
        (0..(seconds / self.tick).round() as usize).for_each(|_| self.step());
    }

    /// Stores the arbiter, and goes on with what is read back, as a new supervisor would.
    pub(crate) fn change_supervisor(&mut self) {
        self.arbiter =
            serde_json::from_str(&serde_json::to_string(&self.arbiter).unwrap()).unwrap();
        self.arbiter.adopt();
        let processes = self.jobs.values_mut().filter_map(|job| job.process.as_mut());
        processes.for_each(|process| process.is_frozen = false);
    }

    pub(crate) fn step(&mut self) {
        let orders = self.decide();
        orders.into_iter().for_each(|order| self.carry_out(order));
        self.check();
        self.advance();
    }

    pub(crate) fn decide(&mut self) -> Vec<Order> {
        let now = self.now();
        let seen =
            self.jobs.iter_mut().filter_map(|(name, job)| Some((&**name, job.observe(self.time)?)));
        self.arbiter.step(now, seen)
    }

    fn carry_out(&mut self, order: Order) {
        assert!(!order.reason.is_empty(), "{order:?}");
        if let Some(job) = order.job.as_ref().map(|name| self.jobs.get_mut(name).unwrap()) {
            match (order.action, &mut job.process) {
                (Action::Note(_), _) => {}
                (Action::Start { allocation, .. }, None) => job.start(allocation),
                (Action::Allocate(allocation), Some(process)) => process.allocation = allocation,
                (Action::Thaw(allocation), Some(process)) => {
                    (process.allocation, process.is_frozen) = (allocation, false);
                }
                (Action::Freeze, Some(process)) => process.is_frozen = true,
                (Action::Kill, Some(process)) => process.ending = Some(Ending::Failed("9".into())),
                (Action::Stop, Some(process)) => {
                    process.is_frozen = false;
                    process.stopping = process.stopping.or(job.program.saves_in).or(Some(0.0));
                }
                _ => panic!("{order:?} does not fit {job:?}"),
            }
        }
        self.log.push((self.time, order));
    }

    fn check(&self) {
        let mut total = 0.0;
        for (name, Simulated { needs, process, .. }) in &self.jobs {
            let Some(process) =
                process.as_ref().filter(|it| !it.is_frozen && it.stopping.is_none())
            else {
                continue;
            };
            let cpu = process.allocation.cpu;
            total += cpu.get();
            let is_within = cpu >= needs.cpu.min && needs.cpu.max.is_none_or(|max| cpu <= max);
            assert!(is_within, "{name} has {cpu} at {}\n{}", self.time, self.story());
        }
        let is_within = total <= self.budget.cpu.get() + 1e-6;
        assert!(is_within, "{total} cores at {}\n{}", self.time, self.story());
    }

    pub(crate) fn advance(&mut self) {
        let mut normal = || (0..3).map(|_| self.random.f64() * 2.0 - 1.0).sum::<f64>();
        let fading = (-self.tick / 30.0).exp();
        self.drift = self.drift * fading + self.noise * (1.0 - fading * fading).sqrt() * normal();
        for (index, job) in self.jobs.values_mut().filter(|job| job.process.is_some()).enumerate() {
            let second = fastrand::Rng::with_seed(self.time as u64 * 1009 + index as u64).f64();
            let share = 1.0 - self.imbalance * second * second;
            let luck = 1.0 + self.drift + self.noise / self.tick.sqrt() * normal();
            job.advance(self.time, self.tick, luck.max(0.0), share);
        }
        self.time += self.tick;
    }
}

impl Simulated {
    fn start(&mut self, allocation: Allocation) {
        self.process = Some(Process {
            allocation,
            is_frozen: false,
            heap: 0.0,
            elapsed: 0.0,
            cpu_time: 0.0,
            crashes_at: (self.program.crashes_at)(self.done),
            stopping: None,
            ending: None,
        });
    }

    fn advance(&mut self, time: f64, tick: f64, luck: f64, share: f64) {
        let (Some(process), phase) = (&mut self.process, self.program.phase(time)) else { return };
        process.elapsed += tick;
        if process.is_frozen || process.ending.is_some() {
            return;
        }
        if let Some(left) = &mut process.stopping {
            *left -= tick;
            let ending =
                self.program.saves_in.map_or(Ending::Failed("15".into()), |_| Ending::Saved);
            process.ending = (*left < 1e-6).then_some(ending);
            return;
        }
        // A cache shrinks at once, fills at 150 MiB/s, and keeps what a former phase has put in it.
        let limit = ((process.allocation.heap.get() >> 20) as f64).min(self.program.heap_max);
        process.heap = (process.heap + 150.0 * tick).min(phase.data.max(process.heap)).min(limit);
        let cpu = process.allocation.cpu.get() * share;
        let work = phase.rate(cpu, process.heap) * tick;
        process.cpu_time += cpu.min(phase.burns) * tick;
        (self.done, self.expected) = (self.done + work * luck, self.expected + work);
        if self.done >= process.crashes_at {
            (self.done, process.ending) =
                (process.crashes_at, Some(Ending::Failed("exit 1".into())));
        } else if self.program.total.is_some_and(|total| self.done >= total) {
            process.ending = Some(Ending::Finished);
        }
    }

    fn observe(&mut self, time: f64) -> Option<Observation> {
        if let Some(process) = self.process.take_if(|process| process.ending.is_some()) {
            return process.ending.map(Observation::Ended);
        }
        let (process, program) = (self.process.as_ref()?, &self.program);
        let bytes = |mib: f64| Bytes::mib(1).scale(mib);
        Some(Observation::Running(Sample {
            elapsed: Duration::from_secs_f64(process.elapsed),
            cpu_time: Duration::from_secs_f64(process.cpu_time),
            done: (program.step > 0.0).then(|| (self.done / program.step).floor()),
            total: program.total.map(|total| total / program.step),
            memory: bytes(program.rigid + process.heap),
            heap: program.phases.iter().any(|it| it.data > 0.0).then(|| bytes(process.heap)),
            heap_wanted: Some(bytes(program.heap_max)),
            outlook: (program.tells)(program.phase(time), process.elapsed)
                .map(|told| told.outlook(process.elapsed > 10.0)),
            is_linked: program.saves_in.is_some(),
            grace: None,
            save_cost: program.saves_in.filter(|it| *it < 1e3).map(Duration::from_secs_f64),
        }))
    }
}

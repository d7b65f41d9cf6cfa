//! The broker of Joo and others (2015) as a strategy of the engine: jobs with deadlines arrive one
//! by one, and share virtual machines that are rented by the hour.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use rt_core::{Bytes, Cores};
use rt_policy::share::headroom::Spread;
use serde::Serialize;

use super::load::{Demand, Load, choose};
use super::{Machine, Method, Track, track};
use crate::engine::{Fault, Sim, Status, Strategy, Timer, simulate};
use crate::input::Error;
use crate::model::{Host, HostId, Job, JobId, MILLIONTHS, Resources, Slot, Span, Time};
use crate::rent::Catalogue;

/// What is paid for at a time.
const UNIT: Span = Span::secs(3600);

/// What can be rented, and how jobs come.
#[derive(Clone, Debug)]
pub struct Market {
    /// The cheapest first, each with its price for an hour.
    types: Vec<(Machine, f64)>,
    notes: Vec<String>,
    /// The mean time between arrivals, which are a Poisson process.
    pub gap: Duration,
    /// A job's deadline allows this share of its length more.
    pub slack: f64,
    /// The seed of the arrivals.
    pub seed: u64,
}

/// What renting came to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Bill {
    /// The rent.
    pub cost: f64,
    /// The machines that were rented.
    pub machines: usize,
    /// The share of the jobs that were late, were on a machine that ran out of memory, or fit no type.
    pub violations: f64,
    /// The jobs that fit no type.
    pub refused: usize,
    /// For a method that promises a risk: whether the machines, while they had jobs, were short of each
    /// resource for no more of the time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub promise_kept: Option<bool>,
}

impl Market {
    /// The types in the table at `path`, of each of which `idle_memory` is in use with no job. Memory
    /// counts if any of `tracks` has it. A job comes every 15 s, with a slack of a tenth.
    ///
    /// # Errors
    /// If the table is faulty or empty.
    pub fn read(path: &Path, tracks: &[Track], idle_memory: Bytes) -> Result<Self, Error> {
        let has_memory = tracks.iter().any(|track| !track.memory.is_empty());
        Ok(Self::new(&Catalogue::of_vms(path, has_memory)?, idle_memory))
    }

    pub(super) fn new(catalogue: &Catalogue, idle_memory: Bytes) -> Self {
        let machine = |size: &[u64]| {
            let cores = Cores::new(size[0] as f64 / MILLIONTHS).unwrap_or_default();
            Machine::new(cores, size.get(1).map(|it| Bytes::new(*it)))
        };
        let mut types: Vec<_> = catalogue
            .types
            .iter()
            .map(|it| (machine(&it.size).with_idle_memory(idle_memory), it.price))
            .collect();
        types.sort_by(|a, b| a.1.total_cmp(&b.1));
        Self {
            types,
            notes: catalogue.notes.clone(),
            gap: Duration::from_secs(15),
            slack: 0.1,
            seed: 1,
        }
    }

    /// What was left out of the table, or chosen from it, in sentences.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Runs the second half of each of `tracks` as a job, of which `method` knows the first half.
    pub fn rent(&self, tracks: &[Track], method: Method) -> Result<Bill, Error> {
        track::check(tracks)?;
        let (mut rng, mut submit) = (fastrand::Rng::with_seed(self.seed), Time::ZERO);
        let job = |track: &Track| {
            submit = submit + Span::from_secs_f64(-(1.0 - rng.f64()).ln() * self.gap.as_secs_f64());
            let work = Span::from(track.step) * track.second_half().len() as u64;
            let deadline = submit + Span::from_secs_f64(work.as_secs() * (1.0 + self.slack));
            Job::new(submit, work, Resources::ZERO)
                .with_terms(|terms| terms.deadline = Some(deadline))
        };
        let jobs: Vec<Job> = tracks.iter().map(job).collect();
        let tasks = tracks.iter().map(|track| Task::new(track, self.slack)).collect();
        let mut broker = Broker {
            market: self,
            method,
            tasks,
            vms: BTreeMap::new(),
            cost: 0.0,
            busy: Span::ZERO,
            short: [Span::ZERO; 2],
        };
        let outcome = simulate(&[], &jobs, &mut broker)?;
        let is_violated = |job: &usize| {
            let record = &outcome.records[*job];
            let is_late = jobs[*job].terms().deadline.is_some_and(|it| record.end > it);
            record.status == Status::Refused || is_late || broker.tasks[*job].lacked_memory
        };
        let is_kept =
            |risk: f64| broker.short.iter().all(|it| it.as_secs() <= risk * broker.busy.as_secs());
        Ok(Bill {
            promise_kept: method.promised_risk().map(is_kept),
            cost: broker.cost,
            machines: broker.tasks.iter().filter_map(|it| it.host).max().map_or(0, |last| last + 1),
            violations: (0..jobs.len()).filter(is_violated).count() as f64 / jobs.len() as f64,
            refused: broker.tasks.iter().filter(|it| it.host.is_none()).count(),
        })
    }
}

struct Task<'a> {
    track: &'a Track,
    demand: Demand,
    host: Option<HostId>,
    /// The sample of its track that it has come to, and when it should come to the next.
    sample: usize,
    next: Time,
    speed: f64,
    lacked_memory: bool,
}

impl<'a> Task<'a> {
    fn new(track: &'a Track, slack: f64) -> Self {
        // What counts of CPU is the work over the time until the deadline, not the use at full speed.
        let mut demand = Demand::of(track, track.first_half());
        let Spread { mean, deviation } = demand.spreads[0];
        demand.spreads[0] =
            Spread { mean: mean / (1.0 + slack), deviation: deviation / (1.0 + slack) };
        let sample = track.second_half().start;
        Self {
            track,
            demand,
            host: None,
            sample,
            next: Time::NEVER,
            speed: 0.0,
            lacked_memory: false,
        }
    }

    /// Its claim on a machine that is short of CPU. One that looked idle must not starve.
    fn weight(&self) -> f64 {
        self.demand.spreads[0].mean.max(1e-3)
    }
}

struct Vm {
    machine: Machine,
    price: f64,
    jobs: Vec<JobId>,
    load: Load,
    /// If it has jobs: since when they have wanted what they do, and whether it is short of each resource.
    state: Option<(Time, [bool; 2])>,
}

struct Broker<'a> {
    market: &'a Market,
    method: Method,
    tasks: Vec<Task<'a>>,
    /// Those that are rented now, in the order in which they were.
    vms: BTreeMap<HostId, Vm>,
    cost: f64,
    /// The time for which machines have had jobs, and have been short of each resource.
    busy: Span,
    short: [Span; 2],
}

impl Broker<'_> {
    /// Whether a machine of this size is fit for `job` at all.
    fn suits(&self, machine: Machine, job: JobId) -> bool {
        let test = if self.method == Method::Alone { Method::Means } else { self.method };
        Load::idle(machine).admits(&self.tasks[job].demand, test)
    }

    fn pay(&mut self, sim: &mut Sim, host: HostId) {
        self.cost += self.vms[&host].price;
        sim.wake(sim.now() + UNIT, Timer::PaidUp(host));
    }

    /// Moves `job` on in its track, unless its speed has changed since the timer was set.
    fn take_next_sample(&mut self, sim: &mut Sim, job: JobId) -> Result<(), Fault> {
        let task = &mut self.tasks[job];
        let is_due = task.next == sim.now() && task.sample + 1 < task.track.cpu.len();
        match task.host.filter(|_| is_due && sim.status(job) == Status::Running) {
            Some(host) => {
                (task.sample, task.next) = (task.sample + 1, Time::NEVER);
                self.divide(sim, host)
            }
            None => Ok(()),
        }
    }

    /// Counts the time since the jobs of `host` last changed what they want.
    fn count_shortage(&mut self, now: Time, host: HostId) {
        let Some(vm) = self.vms.get_mut(&host) else { return };
        if let Some((since, is_short)) = vm.state {
            self.busy += now - since;
            for (short, _) in self.short.iter_mut().zip(is_short).filter(|it| it.1) {
                *short += now - since;
            }
        }
        let tasks = vm.jobs.iter().map(|job| &self.tasks[*job]);
        let is_short = [0, 1].map(|resource| {
            let wanted: f64 = tasks.clone().map(|task| task.track.at(task.sample)[resource]).sum();
            wanted > vm.machine.room()[resource] + vm.machine.size[resource] * 1e-9
        });
        vm.state = (!vm.jobs.is_empty()).then_some((now, is_short));
    }

    /// Divides the CPU of `host` by weight among its jobs, none of which takes more than it wants.
    fn divide(&mut self, sim: &mut Sim, host: HostId) -> Result<(), Fault> {
        self.count_shortage(sim.now(), host);
        let (vm, tasks) = (&self.vms[&host], &mut self.tasks);
        let mut jobs = vm.jobs.clone();
        let wants = |task: &Task| task.track.at(task.sample);
        let greed = |job: &JobId| wants(&tasks[*job])[0] / tasks[*job].weight();
        jobs.sort_by(|a, b| greed(a).total_cmp(&greed(b)));
        let mut weights: f64 = jobs.iter().map(|job| tasks[*job].weight()).sum();
        let mut cores = vm.machine.size[0];
        for job in jobs {
            let task = &mut tasks[job];
            let (wanted, share) = (wants(task)[0], cores * task.weight() / weights);
            (cores, weights) = (cores - wanted.min(share), weights - task.weight());
            task.lacked_memory |= vm.state.is_some_and(|(_, [_, memory])| memory);
            let speed = if wanted > share * (1.0 + 1e-9) { share / wanted } else { 1.0 };
            if speed != task.speed || task.next == Time::NEVER {
                sim.set_speed(job, speed)?;
                let samples = task.sample + 1 - task.track.second_half().start;
                let left = Span::from(task.track.step) * samples as u64 - sim.done(job);
                (task.speed, task.next) =
                    (speed, sim.now() + Span::from_secs_f64(left.as_secs() / speed));
                sim.wake(task.next, Timer::Due(job));
            }
        }
        Ok(())
    }
}

impl Strategy for Broker<'_> {
    fn arrived(&mut self, sim: &mut Sim, job: JobId) -> Result<(), Fault> {
        let demand = self.tasks[job].demand;
        let rented = self
            .vms
            .iter()
            .filter(|(_, vm)| self.method != Method::Alone || self.suits(vm.machine, job));
        let host = match choose(rented.map(|(host, vm)| (*host, &vm.load, &demand)), self.method) {
            Some(host) => host,
            None => {
                let suitable =
                    self.market.types.iter().find(|it| it.0.size[0] > 0.0 && self.suits(it.0, job));
                let Some(&(machine, price)) = suitable else { return sim.refuse(job) };
                // Overload is what is being measured, so the engine is not to prevent it.
                let host = sim.add_host(Host::new(Resources::ZERO));
                self.vms.insert(
                    host,
                    Vm { machine, price, jobs: Vec::new(), load: Load::idle(machine), state: None },
                );
                self.pay(sim, host);
                host
            }
        };
        self.vms.entry(host).and_modify(|vm| {
            vm.jobs.push(job);
            vm.load.add(&demand);
        });
        self.tasks[job].host = Some(host);
        sim.start_on(job, host)?;
        self.divide(sim, host)
    }

    fn ended(&mut self, sim: &mut Sim, job: JobId, slots: &[Slot]) -> Result<(), Fault> {
        self.vms.entry(slots[0].host).and_modify(|vm| {
            vm.jobs.retain(|other| *other != job);
            vm.load = Load::idle(vm.machine);
            for other in &vm.jobs {
                vm.load.add(&self.tasks[*other].demand);
            }
        });
        self.divide(sim, slots[0].host)
    }

    fn woken(&mut self, sim: &mut Sim, timer: Timer) -> Result<(), Fault> {
        match timer {
            Timer::PaidUp(host) if self.vms[&host].jobs.is_empty() => {
                self.vms.remove(&host);
                sim.remove_host(host)
            }
            Timer::PaidUp(host) => {
                self.pay(sim, host);
                Ok(())
            }
            Timer::Due(job) => self.take_next_sample(sim, job),
            _ => unreachable!("it sets no other timer"),
        }
    }
}

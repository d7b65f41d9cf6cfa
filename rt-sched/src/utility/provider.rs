//! A [`Centre`] on the event engine: [`Provider`].

use std::collections::{BTreeMap, BTreeSet};

use rt_core::Fraction;

use super::centre::Centre;
use super::exact::MOST_EXACT;
use super::site::Shape;
use super::vm::{Grant, Vm};
use super::{Algorithm, Kind, Settings};
use crate::engine::{Fault, Sim, Status, Strategy, Timer};
use crate::input::{Error, Usage};
use crate::model::{Host, HostId, Job, JobId, Resources, Slot, Span, Time};

/// About 19 years of five minutes.
const MOST_SAMPLES: u64 = 2_000_000;

/// What the VMs of a host, or of all, come to.
#[derive(Clone, Copy, Default)]
struct Books {
    revenue: f64,
    asked: f64,
    withheld: f64,
}

pub(crate) struct Provider<'a> {
    centre: Centre,
    kinds: &'a [Kind],
    /// The jobs take these in turn. Without any, a job uses all that it asks for.
    traces: &'a [Usage],
    shares_refused: bool,
    /// The requests of this instant.
    asking: Vec<JobId>,
    /// The hosts whose grants the engine has yet to be told.
    changed: BTreeSet<HostId>,
    /// The hosts where the traces can change a speed.
    strained: BTreeSet<HostId>,
    /// The refused requests whose work each running VM has taken on.
    taken_on: BTreeMap<JobId, Vec<JobId>>,
    last_carrier: JobId,
    is_sampling: bool,
    samples: u64,
    books: Vec<Books>,
    total: Books,
    peak_revenue: f64,
    peak_degradation: f64,
    /// The sum and the number of the times from request to end, also of those that were taken on.
    run_times: (f64, usize),
}

impl<'a> Provider<'a> {
    pub(crate) fn new(
        algorithm: Algorithm,
        settings: &Settings,
        hosts: &[Host],
        kinds: &'a [Kind],
        traces: &'a [Usage],
    ) -> Self {
        let shape = |host: &Host| Shape {
            cores: host.cores,
            power: host.capacity.cpu / u64::from(host.cores),
            memory: Some(host.capacity.memory).filter(|memory| *memory < u64::MAX),
        };
        Self {
            centre: Centre::new(hosts.iter().map(shape), algorithm, settings),
            kinds,
            traces,
            shares_refused: settings.share_refused,
            asking: Vec::new(),
            changed: BTreeSet::new(),
            strained: BTreeSet::new(),
            taken_on: BTreeMap::new(),
            last_carrier: JobId::MAX,
            is_sampling: false,
            samples: 0,
            books: vec![Books::default(); hosts.len()],
            total: Books::default(),
            peak_revenue: 0.0,
            peak_degradation: 0.0,
            run_times: (0.0, 0),
        }
    }

    /// All the tasks of a job make one VM.
    fn vm(&self, id: JobId, job: &Job) -> Vm {
        let kind = &self.kinds[job.terms().kind as usize];
        let cores = job.total().cpu.div_ceil(kind.power).max(1);
        Vm {
            id,
            cores: u32::try_from(cores).unwrap_or(u32::MAX),
            power: kind.power,
            memory: job.total().memory,
            class: kind.class,
            price: kind.core_price * cores as f64,
            utility: kind.utility,
            slowdown: kind.slowdown.clone(),
            has_term: kind.has_term,
        }
    }

    /// The shares of its CPU and its memory that `job` would use now.
    fn usage(&self, sim: &Sim, job: JobId) -> (f64, f64) {
        let Some(trace) = job.checked_rem(self.traces.len()).map(|at| &self.traces[at]) else {
            return (1.0, 1.0);
        };
        let step = (sim.now() - Time::ZERO).as_millis() / Span::from(Usage::STEP).as_millis();
        let now = |shares: &[f64]| {
            (step as usize).checked_rem(shares.len()).map_or(1.0, |at| shares[at].min(1.0))
        };
        (now(&trace.cpu), now(&trace.memory))
    }

    fn speed(&self, sim: &Sim, vm: &Vm, grant: Grant) -> f64 {
        if vm.has_term {
            return 1.0;
        }
        let (own, memory) = self.usage(sim, vm.id);
        let taken_on = self.taken_on.get(&vm.id).into_iter().flatten();
        let added = taken_on.map(|job| self.usage(sim, *job).0 * sim.job(*job).total().cpu as f64);
        let cpu = own + added.sum::<f64>() / vm.asked();
        vm.slowdown.with_cpu(grant.cpu / cpu) * vm.slowdown.with_memory(grant.memory / memory)
    }

    /// Gives the work of each of `refused` to the next running VM, in turn.
    fn carry(&mut self, refused: Vec<JobId>) {
        let sites = self.centre.sites().iter().enumerate();
        let running =
            sites.flat_map(|(host, site)| site.guests().iter().map(move |it| (&it.vm, host)));
        let carriers = running.filter(|(vm, _)| !vm.has_term).map(|(vm, host)| (vm.id, host));
        let carriers = BTreeMap::from_iter(carriers);
        for job in refused {
            let mut later = carriers.range(self.last_carrier.wrapping_add(1)..);
            let Some((&carrier, &host)) = later.next().or(carriers.first_key_value()) else {
                return;
            };
            self.taken_on.entry(carrier).or_default().push(job);
            self.changed.insert(host);
            self.last_carrier = carrier;
        }
    }

    /// Tells the engine the grants on `host`, and brings the books up to date.
    fn apply(&mut self, sim: &mut Sim, host: HostId) -> Result<(), Fault> {
        let guests = self.centre.sites()[host].guests();
        let held = Vec::from_iter(guests.iter().map(|guest| {
            let demand = sim.job(guest.vm.id).demand;
            let part = |whole: u64, share: f64| (whole as f64 * share + 1e-6) as u64;
            let cpu = part(demand.cpu, guest.grant.cpu);
            Resources { cpu, memory: part(demand.memory, guest.grant.memory), ..Resources::ZERO }
        }));
        let speeds = Vec::from_iter(guests.iter().map(|it| self.speed(sim, &it.vm, it.grant)));
        // Everything that is taken goes first, so that what is given fits.
        for ((guest, held), speed) in guests.iter().zip(&held).zip(&speeds) {
            let before = sim.grant(guest.vm.id);
            if !before.fits(*held) {
                sim.resize(guest.vm.id, before.zip(*held, u64::min), *speed)?;
            }
        }
        let mut books = Books::default();
        for ((guest, held), speed) in guests.iter().zip(held).zip(speeds) {
            let (vm, pay) = (&guest.vm, guest.vm.pay(guest.grant));
            if sim.status(vm.id) == Status::Running {
                sim.resize(vm.id, held, speed)?;
            } else {
                sim.start_with(vm.id, &[Slot { host, tasks: sim.job(vm.id).tasks }], held, speed)?;
            }
            sim.bill(vm.id, pay)?;
            books.revenue += pay;
            books.asked += vm.asked();
            books.withheld += vm.asked() * vm.degradation(guest.grant).get();
        }

        let is_strained = guests.iter().any(|it| {
            !it.vm.has_term && (it.grant != Grant::WHOLE || self.taken_on.contains_key(&it.vm.id))
        });
        if is_strained && !self.traces.is_empty() {
            self.strained.insert(host);
        } else {
            self.strained.remove(&host);
        }
        let before = std::mem::replace(&mut self.books[host], books);
        self.total.revenue += books.revenue - before.revenue;
        self.total.asked += books.asked - before.asked;
        self.total.withheld += books.withheld - before.withheld;
        Ok(())
    }
}

impl Strategy for Provider<'_> {
    /// Nothing is booked ahead: a reservation is asked for when its window opens.
    fn arrived(&mut self, sim: &mut Sim, job: JobId) -> Result<(), Fault> {
        match sim.job(job).ready() {
            ready if ready > sim.now() => sim.wake(ready, Timer::Due(job)),
            _ => self.asking.push(job),
        }
        Ok(())
    }

    fn woken(&mut self, _: &mut Sim, timer: Timer) -> Result<(), Fault> {
        if let Timer::Due(job) = timer {
            self.asking.push(job);
            return Ok(());
        }
        (self.is_sampling, self.samples) = (false, self.samples + 1);
        if self.samples > MOST_SAMPLES {
            let cause = "traces are followed for at most 19 years";
            return Err(Error::new(cause, "shorten the jobs, or use no traces").into());
        }
        self.changed.extend(&self.strained);
        Ok(())
    }

    fn ended(&mut self, sim: &mut Sim, job: JobId, slots: &[Slot]) -> Result<(), Fault> {
        for job in self.taken_on.remove(&job).into_iter().flatten().chain([job]) {
            self.run_times.0 += (sim.now() - sim.job(job).ready()).as_secs();
            self.run_times.1 += 1;
        }
        self.centre.release(slots[0].host, job);
        self.changed.insert(slots[0].host);
        Ok(())
    }

    fn pass(&mut self, sim: &mut Sim) -> Result<(), Fault> {
        let batch = Vec::from_iter(self.asking.iter().map(|job| self.vm(*job, sim.job(*job))));
        self.asking.clear();
        let mut refused = Vec::new();
        for (vm, host) in batch.iter().zip(self.centre.place(&batch)) {
            self.changed.extend(host);
            if host.is_none() {
                sim.refuse(vm.id)?;
                if self.shares_refused && !vm.has_term {
                    refused.push(vm.id);
                }
            }
        }
        if self.centre.has_given_up() {
            let cause = format!(
                "there are too many combinations to try (`exact` takes at most {MOST_EXACT} requests \
                 at one instant)"
            );
            return Err(
                Error::new(cause, "use `margin`, or fewer requests and smaller hosts").into()
            );
        }
        if !refused.is_empty() {
            self.carry(refused);
        }
        while let Some(host) = self.changed.pop_first() {
            self.apply(sim, host)?;
        }

        self.peak_revenue = self.peak_revenue.max(self.total.revenue);
        if self.total.asked > 0.0 {
            let index = Fraction::clamped(self.total.withheld / self.total.asked);
            self.peak_degradation = self.peak_degradation.max(index.get());
        }
        if !self.is_sampling && !self.strained.is_empty() {
            let step = Span::from(Usage::STEP);
            let past = (sim.now() - Time::ZERO).as_millis() / step.as_millis();
            sim.wake(Time::at(step * (past + 1)), Timer::Tick);
            self.is_sampling = true;
        }
        Ok(())
    }

    /// It has been billed by the hour.
    fn price(&self, _: &Sim, _: JobId) -> f64 {
        0.0
    }

    fn figures(&self) -> Vec<(&'static str, f64)> {
        let (seconds, count) = self.run_times;
        vec![
            ("peak_revenue_per_hour", self.peak_revenue),
            ("peak_degradation", self.peak_degradation),
            ("mean_run_s", seconds / count.max(1) as f64),
        ]
    }
}

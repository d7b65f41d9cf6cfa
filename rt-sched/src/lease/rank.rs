//! Placement by rank: each task goes to the best host that has room, and nothing is planned ahead.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::Settings;
use super::settings::FileSystem;
use crate::engine::{Fault, Sim, Status, Strategy, Timer};
use crate::model::{Host, HostId, JobId, Resources, Slot, Span, Start, Time};
use crate::queue::{Cluster, Queue, Scan, Size};

/// What makes a host better. The first host wins a tie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rank {
    /// More running tasks.
    Pack,
    /// Fewer running tasks.
    Spread,
    /// More free CPU.
    Load,
    /// Nothing, and a job that finds no room is refused.
    Immediate,
}

#[derive(Clone, Default)]
struct Node {
    free: Resources,
    tasks: u64,
    jobs: BTreeSet<JobId>,
    busy_since: Time,
}

pub(crate) struct Ranked {
    rank: Rank,
    settings: Settings,
    cluster: Cluster,
    nodes: Vec<Node>,
    /// The hosts that have CPU left, and those that have tasks if jobs may move; the best first.
    open: BTreeSet<(Reverse<i128>, HostId)>,
    busy: BTreeSet<(Reverse<i128>, HostId)>,
    idle: Resources,
    queue: Queue,
    scan: Scan,
    /// Jobs that stand still while their memory moves.
    moving: BTreeSet<JobId>,
    has_ended: bool,
    busy_time: Span,
    migrations: u64,
}

impl Ranked {
    pub(crate) fn new(hosts: &[Host], settings: Settings, rank: Rank) -> Self {
        let cluster = Cluster::new(hosts);
        let node = |host: &Host| Node { free: host.capacity, ..Node::default() };
        let mut ranked = Self {
            rank,
            // Moving a running job sends its memory over the network, wherever files are kept.
            settings: Settings { file_system: FileSystem::Local, ..settings },
            idle: cluster.total,
            cluster,
            nodes: hosts.iter().map(node).collect(),
            open: BTreeSet::new(),
            busy: BTreeSet::new(),
            queue: Queue::default(),
            scan: Scan::default(),
            moving: BTreeSet::new(),
            has_ended: false,
            busy_time: Span::ZERO,
            migrations: 0,
        };
        ranked.open = (0..hosts.len()).map(|host| ranked.key(host)).collect();
        ranked
    }

    fn key(&self, host: HostId) -> (Reverse<i128>, HostId) {
        let node = &self.nodes[host];
        let rank = match self.rank {
            Rank::Pack => node.tasks.into(),
            Rank::Spread => -i128::from(node.tasks),
            Rank::Load => node.free.cpu.into(),
            Rank::Immediate => 0,
        };
        (Reverse(rank), host)
    }

    /// Puts the tasks of `slot` on their host, or takes them off.
    fn shift(&mut self, slot: Slot, demand: Resources, is_added: bool) {
        let (key, amount) = (self.key(slot.host), demand * slot.tasks);
        self.open.remove(&key);
        self.busy.remove(&key);
        let (node, tasks) = (&mut self.nodes[slot.host], u64::from(slot.tasks));
        (node.free, node.tasks, self.idle) = match is_added {
            true => (node.free - amount, node.tasks + tasks, self.idle - amount),
            false => (node.free + amount, node.tasks - tasks, self.idle + amount),
        };
        let (is_open, is_busy, key) = (node.free.cpu > 0, node.tasks > 0, self.key(slot.host));
        if is_open {
            self.open.insert(key);
        }
        if is_busy && self.settings.max_migrations > 0 {
            self.busy.insert(key);
        }
    }

    fn fitting(&self, demand: Resources) -> impl Iterator<Item = HostId> {
        let hosts = self.open.iter().map(|&(_, host)| host);
        hosts.filter(move |&host| demand.fits(self.nodes[host].free))
    }

    /// Takes hosts for `size`, a task at a time, or takes nothing.
    fn place(&mut self, size: Size) -> Option<Vec<Slot>> {
        let (demand, mut missing) = (size.demand(), u64::from(size.tasks));
        let has_room = |host: HostId| {
            missing = missing.saturating_sub(demand.times_in(self.nodes[host].free));
            missing == 0
        };
        if !size.total().fits(self.idle) || !self.fitting(demand).any(has_room) {
            return None;
        }
        // A host that stays the best after a task is filled in one go.
        let stays = matches!(self.rank, Rank::Pack | Rank::Immediate) || self.nodes.len() == 1;
        let (mut slots, mut left) = (Vec::new(), size.tasks);
        while left > 0 {
            let host = self.fitting(demand).next()?;
            let room = if stays { demand.times_in(self.nodes[host].free) } else { 1 };
            let slot = Slot { host, tasks: room.min(left.into()) as u32 };
            self.shift(slot, demand, true);
            slots.push(slot);
            left -= slot.tasks;
        }
        slots.sort_by_key(|slot| slot.host);
        let merge = |same: &[Slot]| Slot { tasks: same.iter().map(|it| it.tasks).sum(), ..same[0] };
        Some(slots.chunk_by(|a, b| a.host == b.host).map(merge).collect())
    }

    fn start(
        &mut self,
        sim: &mut Sim,
        job: JobId,
        slots: &[Slot],
        speed: f64,
    ) -> Result<(), Fault> {
        for slot in slots {
            let node = &mut self.nodes[slot.host];
            if node.jobs.is_empty() {
                node.busy_since = sim.now();
            }
            node.jobs.insert(job);
        }
        sim.start_with(job, slots, self.cluster.size(sim.job(job)).demand(), speed)
    }

    fn vacate(&mut self, now: Time, job: JobId, host: HostId) {
        let node = &mut self.nodes[host];
        node.jobs.remove(&job);
        if node.jobs.is_empty() {
            self.busy_time += now - node.busy_since;
        }
    }

    fn start_or_refuse(&mut self, sim: &mut Sim, job: JobId) -> Result<(), Fault> {
        match self.place(self.cluster.size(sim.job(job))) {
            Some(slots) => self.start(sim, job, &slots, 1.0),
            None => sim.refuse(job),
        }
    }

    /// Moves one job that lies wholly on the worst busy host to a better one, if there is one.
    fn migrate(&mut self, sim: &mut Sim) -> Result<bool, Fault> {
        let Some(&(_, worst)) = self.busy.last() else { return Ok(false) };
        for job in self.nodes[worst].jobs.clone() {
            let (request, size) = (sim.job(job), self.cluster.size(sim.job(job)));
            let &[from] = sim.slots(job) else { continue };
            if !super::Leases::yields(request) || self.moving.contains(&job) {
                continue;
            }
            self.shift(from, size.demand(), false);
            let best = self.fitting(size.total()).next();
            let better = best.filter(|&host| self.key(host).0 < self.key(worst).0);
            let to = Slot { host: better.unwrap_or(worst), ..from };
            self.shift(to, size.demand(), true);
            if better.is_some() {
                sim.suspend(job)?;
                self.vacate(sim.now(), job, worst);
                self.start(sim, job, &[to], 0.0)?;
                sim.wake(sim.now() + self.settings.carrying(request), Timer::Due(job));
                self.moving.insert(job);
                self.migrations += 1;
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Strategy for Ranked {
    fn ended(&mut self, sim: &mut Sim, job: JobId, slots: &[Slot]) -> Result<(), Fault> {
        for &slot in slots {
            self.shift(slot, self.cluster.size(sim.job(job)).demand(), false);
            self.vacate(sim.now(), job, slot.host);
        }
        self.has_ended = true;
        Ok(())
    }

    fn woken(&mut self, sim: &mut Sim, timer: Timer) -> Result<(), Fault> {
        let Timer::Due(job) = timer else { unreachable!("it sets no other timer") };
        if sim.status(job) == Status::Waiting {
            return self.start_or_refuse(sim, job);
        }
        self.moving.remove(&job);
        sim.set_speed(job, 1.0)
    }

    fn arrived(&mut self, sim: &mut Sim, job: JobId) -> Result<(), Fault> {
        let (request, size) = (sim.job(job), self.cluster.size(sim.job(job)));
        match request.terms().start {
            _ if !self.cluster.holds(size, Resources::ZERO) => sim.refuse(job)?,
            Start::Reserved { latest, .. } if latest < request.ready() => sim.refuse(job)?,
            Start::Reserved { .. } => sim.wake(request.ready(), Timer::Due(job)),
            Start::BestEffort if self.rank != Rank::Immediate => {
                self.queue.insert((sim.now(), job), size, Span::ZERO);
            }
            Start::BestEffort | Start::Immediate => self.start_or_refuse(sim, job)?,
        }
        Ok(())
    }

    fn pass(&mut self, sim: &mut Sim) -> Result<(), Fault> {
        if std::mem::take(&mut self.has_ended) {
            for _ in 0..self.settings.max_migrations {
                if !self.migrate(sim)? {
                    break;
                }
            }
        }
        self.scan.begin(&self.queue, self.idle);
        while let Some((place, size)) = self.scan.next(&self.queue, |_, _| Some(Span::FOREVER)) {
            if let Some(slots) = self.place(size) {
                self.scan.took(&mut self.queue, place, size);
                self.start(sim, place.1, &slots, 1.0)?;
            }
        }
        Ok(())
    }

    fn figures(&self) -> Vec<(&'static str, f64)> {
        let moves =
            (self.settings.max_migrations > 0).then_some(("migrations", self.migrations as f64));
        [("busy_host_hours", self.busy_time.as_hours())].into_iter().chain(moves).collect()
    }
}

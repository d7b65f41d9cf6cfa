//! Combined as a strategy of the engine. Its baselines are the same with no machine, or every
//! machine, reserved.

mod place;

use rt_core::Fraction;

use super::book::Book;
use super::drift::Drift;
use super::queue::Queue;
use super::{Method, Profile, Workload};
use crate::engine::{Fault, Sim, Status, Strategy, Timer};
use crate::model::{HostId, JobId, Resources, Slot, Span, Time};
use crate::pack::Rule;

/// One pass tries no more jobs of several pieces after so many have not fitted.
const MOST_MISSES: usize = 32;

/// Jobs wait apart by the machines that they could use.
#[derive(Clone, Copy)]
enum Kind {
    Ordinary,
    Favoured,
    OrdinaryInPieces,
    FavouredInPieces,
}

impl Kind {
    const ALL: [Self; 4] =
        [Self::Ordinary, Self::Favoured, Self::OrdinaryInPieces, Self::FavouredInPieces];

    fn is_favoured(self) -> bool {
        matches!(self, Self::Favoured | Self::FavouredInPieces)
    }

    fn is_in_pieces(self) -> bool {
        matches!(self, Self::OrdinaryInPieces | Self::FavouredInPieces)
    }
}

/// Where a request waits.
#[derive(Clone, Copy, Default)]
struct Place {
    /// Among all requests.
    rank: usize,
    /// In the queue of its kind.
    index: usize,
}

pub(super) struct Combined<'a> {
    workload: &'a Workload,
    rule: Rule,
    /// The machines before this one are reserved.
    pub(super) reserved: usize,
    /// Whether every job counts as favoured.
    favours_all: bool,
    drift: Option<Drift>,
    /// Covers the machines on which what is free now does not tell whether a job fits.
    pub(super) book: Book,
    /// By [`Kind`].
    queues: [Queue; 4],
    /// By request.
    places: Vec<Place>,
    /// The machines of the pieces that are planned for good.
    promised: Vec<Option<HostId>>,
    /// The requests that have yet to arrive, or that run or are planned.
    active: usize,
    /// What this instant has brought.
    freed: Vec<HostId>,
    arrivals: Vec<usize>,
}

impl<'a> Combined<'a> {
    pub(super) fn new(workload: &'a Workload, method: Method) -> Self {
        let (hosts, requests) = (&workload.hosts, &workload.requests);
        let (rule, reserved, drift) = match method {
            Method::Plain(rule) => (rule, 0, None),
            Method::FixedVms => (Rule::FirstFit, 0, None),
            Method::Search => (Rule::BestFit, hosts.len(), None),
            Method::Combined(rule, reserved) => (rule, reserved.min(hosts.len()), None),
            Method::Dynamic(rule, share) => {
                (rule, workload.machines_in(share), Some(Drift::new(share.get())))
            }
        };
        let has_rises = requests.iter().any(|request| request.profile == Profile::Rising);
        let booked = if has_rises || drift.is_some() { hosts.len() } else { reserved };
        let mut strategy = Self {
            workload,
            rule,
            reserved,
            favours_all: method == Method::Search,
            drift,
            book: Book::new(&hosts[..booked], workload.nodes),
            queues: std::array::from_fn(|_| Queue::new(Vec::new())),
            places: vec![Place::default(); requests.len()],
            promised: vec![None; workload.jobs.len()],
            active: requests.len(),
            freed: Vec::new(),
            arrivals: Vec::new(),
        };
        // Jobs that only a deadline binds come by deadline, and the rest after them by arrival.
        let key =
            |index: usize| match (workload.favour.lateness(&requests[index]), &requests[index]) {
                (None, request) => (false, request.deadline, index),
                (Some(_), request) => (true, request.submit, index),
            };
        let mut order: Vec<_> = (0..requests.len()).map(key).collect();
        order.sort_unstable();
        let mut members: [Vec<usize>; 4] = Default::default();
        for (rank, (.., request)) in order.into_iter().enumerate() {
            let members = &mut members[strategy.kind_of(request) as usize];
            strategy.places[request] = Place { rank, index: members.len() };
            members.push(request);
        }
        Self { queues: members.map(Queue::new), ..strategy }
    }

    fn is_favoured(&self, request: usize) -> bool {
        self.favours_all || self.workload.favour.includes(&self.workload.requests[request])
    }

    fn kind_of(&self, request: usize) -> Kind {
        let is_in_pieces = self.workload.pieces[request].len() > 1;
        match (self.is_favoured(request), is_in_pieces) {
            (false, false) => Kind::Ordinary,
            (true, false) => Kind::Favoured,
            (false, true) => Kind::OrdinaryInPieces,
            (true, true) => Kind::FavouredInPieces,
        }
    }

    fn set_waiting(&mut self, request: usize, is_waiting: bool) {
        let shapes = &self.workload.shapes[self.workload.pieces[request].clone()];
        let need = is_waiting.then(|| shapes.iter().map(|shape| shape.first).sum());
        self.queues[self.kind_of(request) as usize].set(self.places[request].index, need);
    }

    fn start(&mut self, sim: &mut Sim, job: JobId, host: HostId) -> Result<(), Fault> {
        let shape = self.workload.shapes[job];
        if shape.change < shape.length {
            let timer = if shape.second.fits(shape.first) { Timer::Fall } else { Timer::Rise };
            sim.wake(sim.now() + shape.change, timer(job));
        }
        sim.start_with(job, &[Slot { host, tasks: 1 }], shape.first, 1.0)
    }

    /// Has each piece of `request` start on its machine of `hosts` at `start`.
    fn commit(
        &mut self,
        sim: &mut Sim,
        request: usize,
        hosts: &[HostId],
        start: Time,
    ) -> Result<(), Fault> {
        for (job, &host) in self.workload.pieces[request].clone().zip(hosts) {
            self.book.fix(sim.now(), host, &self.workload.shapes[job], start);
            if start == sim.now() {
                self.start(sim, job, host)?;
            } else {
                self.promised[job] = Some(host);
                sim.wake(start, Timer::Due(job));
            }
        }
        Ok(())
    }

    fn start_if_due(&mut self, sim: &mut Sim, job: JobId) -> Result<(), Fault> {
        let host = self.promised[job].take().or_else(|| self.book.due(job, sim.now()));
        host.map_or(Ok(()), |host| self.start(sim, job, host))
    }

    fn drop_request(&mut self, sim: &mut Sim, request: usize) -> Result<(), Fault> {
        self.set_waiting(request, false);
        self.workload.pieces[request].clone().try_for_each(|job| sim.refuse(job))
    }

    /// The constraint step. Gives whether `request` has a plan.
    fn plan(&mut self, sim: &mut Sim, request: usize) -> Result<bool, Fault> {
        let pieces = self.workload.pieces[request].clone();
        let window = (sim.now(), self.workload.requests[request].latest());
        if pieces.len() > 1 {
            let Some((hosts, start)) = self.plan_pieces(request, window) else { return Ok(false) };
            return self.commit(sim, request, &hosts, start).map(|()| true);
        }
        let new = (pieces.start, self.workload.shapes[pieces.start]);
        let starts = self.book.plan(new, window, self.reserved);
        for &(job, start) in &starts {
            if start == sim.now() {
                self.start_if_due(sim, job)?;
            } else {
                sim.wake(start, Timer::Due(job));
            }
        }
        Ok(!starts.is_empty())
    }

    fn admit(&mut self, sim: &mut Sim, index: usize) -> Result<(), Fault> {
        let (request, is_favoured) = (&self.workload.requests[index], self.is_favoured(index));
        let last_start = self.workload.favour.last_start(request);
        if let Some(drift) = &mut self.drift {
            let amounts =
                request.total().to_array().into_iter().zip(sim.hosts()[0].capacity.to_array());
            let size: f64 =
                amounts.filter(|it| it.1 > 0).map(|(need, has)| need as f64 / has as f64).sum();
            drift.see(size * request.length.as_hours(), is_favoured);
            let before = self.reserved;
            self.reserved = self.workload.machines_in(Fraction::clamped(drift.share));
            for host in self.reserved..before {
                self.serve(sim, host)?;
            }
        }
        let is_hopeless = self.workload.favour.utility(request, sim.now() + request.length) == 0.0
            && sim.now() + request.length > request.deadline;
        if !is_hopeless {
            if is_favoured && self.reserved > 0 && self.plan(sim, index)? {
                return Ok(());
            }
            if self.start_among(sim, index, self.reserved..sim.hosts().len())? {
                return Ok(());
            }
        }
        self.active -= 1;
        if is_hopeless || last_start <= sim.now() {
            return self.drop_request(sim, index);
        }
        self.set_waiting(index, true);
        if last_start != Time::NEVER {
            let first_piece = self.workload.pieces[index].start;
            sim.wake(last_start + Span::millis(1), Timer::Expire(first_piece));
        }
        Ok(())
    }

    /// Goes through the queue, now that `host` has more room, and starts every job that fits.
    fn serve(&mut self, sim: &mut Sim, host: HostId) -> Result<(), Fault> {
        let (reserved, hosts) = (self.reserved, sim.hosts().len());
        // A job of one piece can have gained only on `host`.
        let pool = |kind| match kind {
            Kind::Ordinary | Kind::Favoured => host..host + 1,
            Kind::OrdinaryInPieces => reserved..hosts,
            Kind::FavouredInPieces => 0..hosts,
        };
        // For each kind: how far its queue has been tried, and what is free in its pool, once known.
        let mut tried = [0; 4];
        let mut rooms: [Option<Resources>; 4] = [None; 4];
        let mut misses = 0;
        loop {
            let may_start = |kind: &Kind| {
                !self.queues[*kind as usize].is_empty()
                    && (kind.is_favoured() || host >= reserved)
                    && (!kind.is_in_pieces() || misses < MOST_MISSES)
            };
            let heads = Kind::ALL.into_iter().filter(may_start).filter_map(|kind| {
                let queue = &self.queues[kind as usize];
                let room = rooms[kind as usize]
                    .get_or_insert_with(|| pool(kind).map(|host| sim.free(host)).sum());
                Some((queue.jobs[queue.next(tried[kind as usize], *room)?], kind))
            });
            let first = heads.min_by_key(|&(request, _)| self.places[request].rank);
            let Some((request, kind)) = first else { return Ok(()) };
            tried[kind as usize] = self.places[request].index + 1;
            if self.start_among(sim, request, pool(kind))? {
                self.set_waiting(request, false);
                self.active += 1;
                rooms = [None; 4];
            } else if kind.is_in_pieces() {
                misses += 1;
            }
        }
    }

    fn is_first_piece(&self, job: JobId) -> bool {
        self.workload.pieces[self.workload.owners[job]].start == job
    }
}

impl Strategy for Combined<'_> {
    fn ended(&mut self, _: &mut Sim, job: JobId, slots: &[Slot]) -> Result<(), Fault> {
        if self.is_first_piece(job) {
            self.active -= 1;
        }
        self.freed.push(slots[0].host);
        Ok(())
    }

    fn woken(&mut self, sim: &mut Sim, timer: Timer) -> Result<(), Fault> {
        match timer {
            Timer::Fall(job) => {
                self.freed.push(sim.slots(job)[0].host);
                sim.resize(job, self.workload.shapes[job].second, 1.0)
            }
            Timer::Rise(job) => sim.resize(job, self.workload.shapes[job].second, 1.0),
            Timer::Due(job) => self.start_if_due(sim, job),
            Timer::Expire(job) if sim.status(job) == Status::Waiting => {
                self.drop_request(sim, self.workload.owners[job])
            }
            Timer::Expire(_) | Timer::PaidUp(_) | Timer::Tick => Ok(()),
        }
    }

    fn arrived(&mut self, _: &mut Sim, job: JobId) -> Result<(), Fault> {
        if self.is_first_piece(job) {
            self.arrivals.push(self.workload.owners[job]);
        }
        Ok(())
    }

    fn pass(&mut self, sim: &mut Sim) -> Result<(), Fault> {
        self.freed.sort_unstable_by(|a, b| b.cmp(a));
        self.freed.dedup();
        while let Some(host) = self.freed.pop() {
            self.serve(sim, host)?;
        }
        self.arrivals.reverse();
        while let Some(request) = self.arrivals.pop() {
            self.admit(sim, request)?;
        }
        // Nothing will free a machine any more, so whatever still waits never runs.
        if self.active > 0 {
            return Ok(());
        }
        for kind in 0..self.queues.len() {
            while let Some(place) = self.queues[kind].next(0, Resources::from_array([u64::MAX; 4]))
            {
                self.drop_request(sim, self.queues[kind].jobs[place])?;
            }
        }
        Ok(())
    }

    fn price(&self, sim: &Sim, job: JobId) -> f64 {
        let request = &self.workload.requests[self.workload.owners[job]];
        if self.is_first_piece(job) {
            self.workload.favour.utility(request, sim.now())
        } else {
            0.0
        }
    }
}

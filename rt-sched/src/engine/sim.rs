//! The state of a simulation: what a strategy may look at, and how the engine moves it on.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::outcome::Totals;
use super::timeline::Timeline;
use super::{Change, Fault, Outcome, Record, Status, Timer};
use crate::model::{Host, HostId, Job, JobId, Resources, Slot, Span, Time};

/// A job that holds resources.
#[derive(Default)]
pub(super) struct Running {
    pub(super) slots: Vec<Slot>,
    pub(super) grant: Resources,
    pub(super) speed: f64,
    pub(super) per_hour: f64,
    /// Its record is up to date until this instant.
    pub(super) since: Time,
    pub(super) end: Time,
}

/// A simulation in progress, as a [`Strategy`](super::Strategy) sees it and acts on it.
pub(crate) struct Sim<'a> {
    pub(super) now: Time,
    pub(super) jobs: &'a [Job],
    pub(super) hosts: Vec<Host>,
    pub(super) free: Vec<Resources>,
    pub(super) records: Vec<Record>,
    /// Seats are used again, and with them the memory of their slots.
    pub(super) seats: Vec<Running>,
    pub(super) empty_seats: Vec<u32>,
    /// Holds stale entries too, which no longer match their job's end.
    pub(super) ends: BinaryHeap<Reverse<(Time, JobId)>>,
    pub(super) timers: BinaryHeap<Reverse<(Time, Timer)>>,
    pub(super) offered: Load,
    pub(super) held: Load,
    pub(super) waiting: usize,
    pub(super) totals: Totals,
    pub(super) trace: Option<Vec<Change>>,
    /// The totals and the timeline reach up to this instant.
    counted: Time,
    timeline: Timeline,
}

/// CPU and memory summed over hosts, wide enough for hosts whose memory has no limit.
#[derive(Clone, Copy, Default)]
pub(super) struct Load {
    cpu: i128,
    memory: i128,
}

impl Load {
    pub(super) fn add(&mut self, amount: Resources, times: i64) {
        self.cpu += i128::from(amount.cpu) * i128::from(times);
        self.memory += i128::from(amount.memory) * i128::from(times);
    }

    fn cores(self) -> f64 {
        float(self.cpu) / Resources::CORE as f64
    }
}

/// The processor converts 64 bits itself, which is several times quicker.
fn float(amount: i128) -> f64 {
    #[inline(never)]
    fn wide(amount: i128) -> f64 {
        amount as f64
    }
    i64::try_from(amount).map_or_else(|_| wide(amount), |narrow| narrow as f64)
}

impl<'a> Sim<'a> {
    /// The present instant.
    pub(crate) fn now(&self) -> Time {
        self.now
    }

    /// One job. The reference outlives this borrow, so it can be kept while acting.
    pub(crate) fn job(&self, job: JobId) -> &'a Job {
        &self.jobs[job]
    }

    /// The hosts. One that was given up has no capacity.
    pub(crate) fn hosts(&self) -> &[Host] {
        &self.hosts
    }

    /// What `host` has left.
    pub(crate) fn free(&self, host: HostId) -> Resources {
        self.free[host]
    }

    /// Where `job` is in its life.
    pub(crate) fn status(&self, job: JobId) -> Status {
        self.records[job].status
    }

    /// When `job` first held resources.
    pub(crate) fn started(&self, job: JobId) -> Option<Time> {
        self.records[job].start()
    }

    /// Where the tasks of `job` are: nowhere unless it is running.
    pub(crate) fn slots(&self, job: JobId) -> &[Slot] {
        self.running(job).map_or(&[], |running| &running.slots)
    }

    /// What each task of `job` holds.
    pub(crate) fn grant(&self, job: JobId) -> Resources {
        self.running(job).map_or(Resources::ZERO, |running| running.grant)
    }

    /// The work that `job` has done and kept, as time at full speed.
    pub(crate) fn done(&self, job: JobId) -> Span {
        let recent =
            |running: &Running| running.speed * (self.now - running.since).as_millis() as f64;
        Span::millis((self.records[job].done + self.running(job).map_or(0.0, recent)) as u64)
    }

    pub(super) fn running(&self, job: JobId) -> Option<&Running> {
        let record = &self.records[job];
        (record.status == Status::Running).then(|| &self.seats[record.seat as usize])
    }

    pub(super) fn new(hosts: &[Host], jobs: &'a [Job], traced: bool) -> Self {
        let first = jobs.iter().map(|job| job.submit).min().unwrap_or_default();
        let mut sim = Self {
            now: first,
            jobs,
            hosts: Vec::new(),
            free: Vec::new(),
            records: vec![Record::NEW; jobs.len()],
            seats: Vec::new(),
            empty_seats: Vec::new(),
            ends: BinaryHeap::new(),
            timers: BinaryHeap::new(),
            offered: Load::default(),
            held: Load::default(),
            waiting: 0,
            totals: Totals::default(),
            trace: traced.then(Vec::new),
            counted: first,
            timeline: Timeline::new(),
        };
        for &host in hosts {
            sim.add_host(host);
        }
        sim
    }

    pub(super) fn next_event(&mut self) -> Option<Time> {
        let timer = self.timers.peek().map(|&Reverse((at, _))| at);
        timer.into_iter().chain(self.next_end().map(|(at, _)| at)).min()
    }

    fn next_end(&mut self) -> Option<(Time, JobId)> {
        while let Some(&Reverse((at, job))) = self.ends.peek() {
            if self.running(job).is_some_and(|running| running.end == at) {
                return Some((at, job));
            }
            self.ends.pop();
        }
        None
    }

    pub(super) fn advance(&mut self, now: Time) {
        self.now = now;
    }

    /// Brings the totals up to now. It is called before the load changes, and not at every
    /// instant, so that a timer left over after the last job does not lengthen the run.
    pub(super) fn count(&mut self) {
        if self.counted == self.now {
            return;
        }
        let span = self.now - self.counted;
        let (hours, cores) = (span.as_hours(), self.held.cores());
        self.totals.makespan += span;
        self.totals.offered += self.offered.cores() * hours;
        self.totals.held += cores * hours;
        self.totals.memory_offered += float(self.offered.memory) * hours;
        self.totals.memory_held += float(self.held.memory) * hours;
        self.timeline.extend(self.counted, self.now, cores, self.waiting as f64);
        self.counted = self.now;
    }

    /// Ends one job that is due, and leaves its slots in `freed`.
    pub(super) fn complete_next(&mut self, freed: &mut Vec<Slot>) -> Option<JobId> {
        let (_, job) = self.next_end().filter(|&(at, _)| at == self.now)?;
        freed.clear();
        freed.extend_from_slice(self.slots(job));
        self.release(job);
        self.close(job, Status::Finished);
        Some(job)
    }

    pub(super) fn next_timer(&mut self) -> Option<Timer> {
        self.timers.peek().filter(|&&Reverse((at, _))| at == self.now)?;
        self.timers.pop().map(|Reverse((_, timer))| timer)
    }

    pub(super) fn arrive(&mut self, job: JobId) {
        self.count();
        self.records[job].status = Status::Waiting;
        self.waiting += 1;
    }

    pub(super) fn into_outcome(self, figures: Vec<(&'static str, f64)>) -> Result<Outcome, Fault> {
        let open = |record: &Record| !matches!(record.status, Status::Finished | Status::Refused);
        if let Some(job) = self.records.iter().position(open) {
            return Err(Fault::Stranded(job));
        }
        Ok(Outcome {
            records: self.records,
            trace: self.trace.unwrap_or_default(),
            figures,
            timeline: self.timeline.periods(),
            totals: self.totals,
        })
    }
}

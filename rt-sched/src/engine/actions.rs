//! What a strategy may do. An action that fails ends the simulation, so none is undone.

use std::cmp::Reverse;

use super::sim::Running;
use super::{Change, Fault, Sim, Status, Timer};
use crate::model::{Host, HostId, JobId, Resources, Slot, Span, Time};

impl Sim<'_> {
    /// Starts or resumes a waiting job in `slots`, with its whole demand and at full speed.
    pub(crate) fn start(&mut self, job: JobId, slots: &[Slot]) -> Result<(), Fault> {
        self.start_with(job, slots, self.jobs[job].demand, 1.0)
    }

    /// As [`Sim::start`], with every task on `host`.
    pub(crate) fn start_on(&mut self, job: JobId, host: HostId) -> Result<(), Fault> {
        self.start(job, &[Slot { host, tasks: self.jobs[job].tasks }])
    }

    /// As [`Sim::start`], with `grant` for each task and at `speed`, where 1 is full speed.
    pub(crate) fn start_with(
        &mut self,
        job: JobId,
        slots: &[Slot],
        grant: Resources,
        speed: f64,
    ) -> Result<(), Fault> {
        self.expect(job, Status::Waiting, "start")?;
        let tasks: u64 = slots.iter().map(|slot| u64::from(slot.tasks)).sum();
        let known = slots.iter().all(|slot| slot.host < self.hosts.len());
        if !known || tasks != u64::from(self.jobs[job].tasks) {
            return Err(Fault::Misplaced(job));
        }
        self.count();
        self.waiting -= 1;
        let seat = self.empty_seats.pop().unwrap_or_else(|| {
            self.seats.push(Running::default());
            self.seats.len() as u32 - 1
        });
        let record = &mut self.records[job];
        (record.status, record.seat) = (Status::Running, seat);
        record.start = record.start.min(self.now);
        let running = &mut self.seats[seat as usize];
        running.slots.extend_from_slice(slots);
        (running.since, running.end, running.per_hour) = (self.now, Time::NEVER, 0.0);
        self.take(job, grant)?;
        self.pace(job, speed)
    }

    /// Changes what each task of a running job holds, and its speed.
    pub(crate) fn resize(&mut self, job: JobId, grant: Resources, speed: f64) -> Result<(), Fault> {
        self.expect(job, Status::Running, "resize")?;
        self.count();
        self.settle(job);
        self.give_back(job);
        self.take(job, grant)?;
        self.pace(job, speed)
    }

    /// Changes the speed of a running job. At zero it holds its resources as an overhead.
    pub(crate) fn set_speed(&mut self, job: JobId, speed: f64) -> Result<(), Fault> {
        self.expect(job, Status::Running, "change the speed of")?;
        self.settle(job);
        self.pace(job, speed)
    }

    /// Makes a running job wait again, with its work kept.
    pub(crate) fn suspend(&mut self, job: JobId) -> Result<(), Fault> {
        self.expect(job, Status::Running, "suspend")?;
        self.release(job);
        self.totals.suspensions += 1;
        Ok(())
    }

    /// Makes a running job wait again, with its work lost.
    pub(crate) fn cancel(&mut self, job: JobId) -> Result<(), Fault> {
        self.expect(job, Status::Running, "cancel")?;
        self.release(job);
        self.lose(job);
        self.totals.cancellations += 1;
        Ok(())
    }

    /// Turns a waiting job away for good. Any work that it did is lost.
    pub(crate) fn refuse(&mut self, job: JobId) -> Result<(), Fault> {
        self.expect(job, Status::Waiting, "refuse")?;
        self.lose(job);
        self.close(job, Status::Refused);
        Ok(())
    }

    /// Charges a running job `per_hour` from now until it stops or is billed again.
    pub(crate) fn bill(&mut self, job: JobId, per_hour: f64) -> Result<(), Fault> {
        self.expect(job, Status::Running, "bill")?;
        self.settle(job);
        self.seats[self.records[job].seat as usize].per_hour = per_hour;
        Ok(())
    }

    /// Adds `amount` to what `job` has paid.
    pub(crate) fn earn(&mut self, job: JobId, amount: f64) {
        self.records[job].revenue += amount;
    }

    /// Has the strategy woken with `timer` at `at`, or at once if that is past.
    ///
    /// A timer cannot be withdrawn: the strategy ignores one that it no longer needs.
    pub(crate) fn wake(&mut self, at: Time, timer: Timer) {
        self.timers.push(Reverse((at.max(self.now), timer)));
    }

    /// Adds a host, such as a rented machine.
    pub(crate) fn add_host(&mut self, host: Host) -> HostId {
        self.count();
        self.offered.add(host.capacity, 1);
        self.hosts.push(host);
        self.free.push(host.capacity);
        self.hosts.len() - 1
    }

    /// Gives up an idle host. It keeps its number, and has no capacity from now on.
    pub(crate) fn remove_host(&mut self, host: HostId) -> Result<(), Fault> {
        if self.free[host] != self.hosts[host].capacity {
            return Err(Fault::HostInUse(host));
        }
        self.count();
        self.offered.add(self.free[host], -1);
        (self.hosts[host], self.free[host]) = (Host::new(Resources::ZERO), Resources::ZERO);
        Ok(())
    }

    fn expect(&self, job: JobId, wanted: Status, action: &'static str) -> Result<(), Fault> {
        let status = self.status(job);
        if status == wanted { Ok(()) } else { Err(Fault::WrongStatus { job, action, status }) }
    }

    fn take(&mut self, job: JobId, grant: Resources) -> Result<(), Fault> {
        let running = &mut self.seats[self.records[job].seat as usize];
        running.grant = grant;
        for &Slot { host, tasks } in &running.slots {
            if !(grant * tasks).fits(self.free[host]) {
                return Err(Fault::OverCapacity { job, host });
            }
            self.free[host] -= grant * tasks;
        }
        self.held.add(grant, self.jobs[job].tasks.into());
        Ok(())
    }

    fn give_back(&mut self, job: JobId) {
        let running = &self.seats[self.records[job].seat as usize];
        for slot in &running.slots {
            self.free[slot.host] += running.grant * slot.tasks;
        }
        self.held.add(running.grant, -i64::from(self.jobs[job].tasks));
    }

    /// Brings the work and the bill of a running job up to now.
    fn settle(&mut self, job: JobId) {
        let record = &mut self.records[job];
        let running = &mut self.seats[record.seat as usize];
        let span = self.now - running.since;
        running.since = self.now;
        record.done += running.speed * span.as_millis() as f64;
        record.revenue += running.per_hour * span.as_hours();
        if running.speed == 0.0 {
            self.totals.overhead +=
                (running.grant * self.jobs[job].tasks).in_cores() * span.as_hours();
        }
    }

    /// Sets the speed of a settled job, and with it the job's end.
    fn pace(&mut self, job: JobId, speed: f64) -> Result<(), Fault> {
        if !speed.is_finite() || speed < 0.0 {
            return Err(Fault::BadSpeed(job));
        }
        let record = &self.records[job];
        let running = &mut self.seats[record.seat as usize];
        let left = self.jobs[job].work.as_millis() as f64 - record.done;
        // Without the margin, a rounding error in the last bit would add a millisecond.
        let needs = || Span::millis((left / speed - 1e-4).ceil() as u64);
        let end = if speed == 0.0 { Time::NEVER } else { self.now + needs() };
        if end != running.end && end != Time::NEVER {
            self.ends.push(Reverse((end, job)));
        }
        (running.speed, running.end) = (speed, end);
        if let Some(trace) = &mut self.trace {
            let (slots, grant) = (running.slots.clone(), running.grant);
            trace.push(Change { at: self.now, job, slots, grant, speed });
        }
        Ok(())
    }

    /// Takes everything from a running job, which then waits.
    pub(super) fn release(&mut self, job: JobId) {
        self.count();
        self.settle(job);
        self.give_back(job);
        let record = &mut self.records[job];
        record.status = Status::Waiting;
        self.waiting += 1;
        self.seats[record.seat as usize].slots.clear();
        self.empty_seats.push(record.seat);
        if let Some(trace) = &mut self.trace {
            let (slots, grant) = (Vec::new(), Resources::ZERO);
            trace.push(Change { at: self.now, job, slots, grant, speed: 0.0 });
        }
    }

    /// Ends the life of a waiting job.
    pub(super) fn close(&mut self, job: JobId, status: Status) {
        self.count();
        self.waiting -= 1;
        (self.records[job].status, self.records[job].end) = (status, self.now);
    }

    fn lose(&mut self, job: JobId) {
        self.totals.lost += self.jobs[job].total().in_cores() * self.done(job).as_hours();
        self.records[job].done = 0.0;
    }
}

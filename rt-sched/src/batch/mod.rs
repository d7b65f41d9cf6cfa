//! First come first served, and EASY backfilling (Lifka, 1995; Mu'alem and Feitelson, 2001).
//!
//! These keep no calendar, so they are quick on any number of hosts. Conservative backfilling and
//! reservations need one, and are [`crate::lease`]'s.

mod room;
mod shadow;

use std::collections::VecDeque;

use self::room::Room;
use self::shadow::Shadow;
use crate::engine::{Fault, Sim, Strategy};
use crate::model::{Host, JobId, Resources, Slot, Span};
use crate::queue::{Cluster, Queue, Scan, Size};

/// The hosts, as both schedulers fill them.
struct Floor {
    cluster: Cluster,
    room: Room,
    /// The last placement.
    slots: Vec<Slot>,
}

impl Floor {
    fn new(hosts: &[Host]) -> Self {
        Self { cluster: Cluster::new(hosts), room: Room::new(hosts), slots: Vec::new() }
    }

    fn place(&mut self, size: Size) -> bool {
        self.room.place(size, &mut self.slots, |slot| slot.tasks)
    }

    fn start(&mut self, sim: &mut Sim, job: JobId, size: Size) -> Result<(), Fault> {
        sim.start_with(job, &self.slots, size.demand(), 1.0)?;
        self.slots.iter().for_each(|slot| self.room.set(slot.host, sim.free(slot.host)));
        Ok(())
    }

    fn release(&mut self, sim: &Sim, slots: &[Slot]) {
        slots.iter().for_each(|slot| self.room.set(slot.host, sim.free(slot.host)));
    }
}

/// No job starts before one that came earlier.
pub(crate) struct Fcfs {
    floor: Floor,
    queue: VecDeque<JobId>,
}

impl Fcfs {
    pub(crate) fn new(hosts: &[Host]) -> Self {
        Self { floor: Floor::new(hosts), queue: VecDeque::new() }
    }
}

impl Strategy for Fcfs {
    fn ended(&mut self, sim: &mut Sim, _: JobId, slots: &[Slot]) -> Result<(), Fault> {
        self.floor.release(sim, slots);
        Ok(())
    }

    fn arrived(&mut self, sim: &mut Sim, job: JobId) -> Result<(), Fault> {
        if !self.floor.cluster.holds(self.floor.cluster.size(sim.job(job)), Resources::ZERO) {
            return sim.refuse(job);
        }
        self.queue.push_back(job);
        Ok(())
    }

    fn pass(&mut self, sim: &mut Sim) -> Result<(), Fault> {
        while let Some(&job) = self.queue.front() {
            let size = self.floor.cluster.size(sim.job(job));
            if !self.floor.place(size) {
                break;
            }
            self.queue.pop_front();
            self.floor.start(sim, job, size)?;
        }
        Ok(())
    }
}

/// A job may start early if, by the estimates, that does not delay the head of the queue.
pub(crate) struct Easy {
    floor: Floor,
    queue: Queue,
    scan: Scan,
    shadow: Shadow,
}

impl Easy {
    pub(crate) fn new(hosts: &[Host]) -> Self {
        let (queue, scan) = Default::default();
        Self { floor: Floor::new(hosts), queue, scan, shadow: Shadow::new(hosts) }
    }

    fn start(&mut self, sim: &mut Sim, job: JobId, size: Size) -> Result<(), Fault> {
        let due = Shadow::due(sim.now(), sim.job(job).estimate);
        self.shadow.note((due, job), &self.floor.slots, size.demand(), false);
        self.floor.start(sim, job, size)
    }

    fn backfill(&mut self, sim: &mut Sim, head: Size) -> Result<(), Fault> {
        self.scan.begin(&self.queue, self.floor.room.idle);
        loop {
            let (Floor { room, slots, .. }, shadow) = (&mut self.floor, &mut self.shadow);
            let mut until = None;
            let gap = |size, shortest| {
                let gap = *until.get_or_insert_with(|| shadow.cast(sim, room, head)) - sim.now();
                if shadow.place_beside(room, size, slots) {
                    return Some(Span::FOREVER);
                }
                (shortest <= gap && room.place(size, slots, |slot| slot.tasks)).then_some(gap)
            };
            let Some((place, size)) = self.scan.next(&self.queue, gap) else { return Ok(()) };
            self.scan.took(&mut self.queue, place, size);
            self.start(sim, place.1, size)?;
        }
    }
}

impl Strategy for Easy {
    fn ended(&mut self, sim: &mut Sim, job: JobId, slots: &[Slot]) -> Result<(), Fault> {
        let due = Shadow::due(sim.started(job).unwrap_or_default(), sim.job(job).estimate);
        self.shadow.note((due, job), slots, self.floor.cluster.size(sim.job(job)).demand(), true);
        self.floor.release(sim, slots);
        Ok(())
    }

    fn arrived(&mut self, sim: &mut Sim, job: JobId) -> Result<(), Fault> {
        let size = self.floor.cluster.size(sim.job(job));
        if self.queue.sizes() == 0 && self.floor.place(size) {
            return self.start(sim, job, size);
        }
        if !self.floor.cluster.holds(size, Resources::ZERO) {
            return sim.refuse(job);
        }
        self.queue.insert((sim.now(), job), size, sim.job(job).estimate);
        Ok(())
    }

    fn pass(&mut self, sim: &mut Sim) -> Result<(), Fault> {
        while let Some((place, size)) = self.queue.first() {
            if !self.floor.place(size) {
                return self.backfill(sim, size);
            }
            self.queue.remove(place, size);
            self.start(sim, place.1, size)?;
        }
        Ok(())
    }
}

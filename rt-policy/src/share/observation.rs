//! What a supervisor sees of a job.

use std::time::Duration;

use rt_core::Bytes;

use crate::Outlook;

/// What has been seen of a job that has a process.
#[derive(Clone, Debug, PartialEq)]
pub enum Observation {
    /// It lives, and these are its counters.
    Running(Sample),
    /// It lives, but has given nothing usable.
    Silent,
    /// It has ended.
    Ended(Ending),
}

/// A job's counters. Values that make no sense are passed over.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sample {
    /// The monotonic time, from any origin, at which `cpu_time` and `done` were read.
    pub elapsed: Duration,
    /// The CPU time of this attempt, with its children.
    pub cpu_time: Duration,
    /// The work done, if it counts any.
    pub done: Option<f64>,
    /// All the work, if that is known.
    pub total: Option<f64>,
    /// Its resident memory, without file cache.
    pub memory: Bytes,
    /// The size of all its elastic heaps, if it has any.
    pub heap: Option<Bytes>,
    /// The most that its own policy lets them take.
    pub heap_wanted: Option<Bytes>,
    /// What another size would cost them, if they tell.
    pub outlook: Option<Outlook>,
    /// Whether it saves itself when it is stopped.
    pub is_linked: bool,
    /// How long its last checkpoint took until it was durable.
    pub save_cost: Option<Duration>,
    /// How long it has to obey an order to stop, if its keeper knows.
    pub grace: Option<Duration>,
}

impl Sample {
    /// This sample without the values that no job could have.
    pub(super) fn sane(self) -> Self {
        let work = |work: Option<f64>| work.filter(|work| (0.0..1e30).contains(work));
        Self {
            done: work(self.done),
            total: work(self.total),
            heap: self.heap.map(|heap| heap.min(self.memory)),
            save_cost: self.save_cost.map(|cost| cost.min(Duration::from_hours(1))),
            ..self
        }
    }
}

/// How a job's process has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Its work is done.
    Finished,
    /// It has saved itself, and is worth running again.
    Saved,
    /// It has crashed, as the text says: `exit 1`.
    Failed(String),
    /// It cannot run, for the reason in the text, and another try would not help.
    Unusable(String),
    /// Its owner has stopped it.
    Stopped,
    /// It is gone, and nobody knows how.
    Lost,
}

//! A request for resources: a batch job, a lease or a virtual machine.

use super::{Resources, Span, Time};

/// A job's place in the list of jobs, from 0.
pub type JobId = usize;

/// A request for `tasks` equal tasks, which start and stop together.
///
/// A task sits on one host, and a host may hold several. So a parallel job of 64 cores is 64 tasks
/// of one core, and a job that must stay on one host is one task.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Job {
    /// When it is asked for.
    pub submit: Time,
    /// How long it runs at full speed. A scheduler that is not told this looks at `estimate`.
    pub work: Span,
    /// The longest that its owner said it would run: never less than `work`.
    pub estimate: Span,
    /// What each task needs.
    pub demand: Resources,
    /// The number of tasks: at least 1.
    pub tasks: u32,
    /// Kept apart because the jobs of a long log have none.
    terms: Option<Box<Terms>>,
}

impl Job {
    /// A best-effort job of one task, whose estimate is exact.
    pub fn new(submit: Time, work: Span, demand: Resources) -> Self {
        Self { submit, work, estimate: work, demand, tasks: 1, terms: None }
    }

    /// The same, with `tasks` tasks.
    pub fn with_tasks(self, tasks: u32) -> Self {
        Self { tasks, ..self }
    }

    /// The same, with an estimate. One below the job's work is raised to it.
    pub fn with_estimate(self, estimate: Span) -> Self {
        Self { estimate: estimate.max(self.work), ..self }
    }

    /// The same, with the terms that `change` sets.
    pub fn with_terms(mut self, change: impl FnOnce(&mut Terms)) -> Self {
        change(self.terms_mut());
        self
    }

    /// What was agreed beyond size and length.
    pub fn terms(&self) -> &Terms {
        self.terms.as_deref().unwrap_or(&Terms::PLAIN)
    }

    /// The terms, to change them.
    pub fn terms_mut(&mut self) -> &mut Terms {
        self.terms.get_or_insert_with(|| Box::new(Terms::PLAIN))
    }

    /// What all of its tasks need together.
    pub fn total(&self) -> Resources {
        self.demand * self.tasks
    }

    /// The first instant at which it may start, from which its wait is counted.
    pub fn ready(&self) -> Time {
        match self.terms().start {
            Start::Reserved { earliest, .. } => earliest.max(self.submit),
            Start::BestEffort | Start::Immediate => self.submit,
        }
    }
}

/// When a job must start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Start {
    /// As soon as possible; until then it waits.
    #[default]
    BestEffort,
    /// Now, or it is refused.
    Immediate,
    /// Within a window, or it is refused. The two ends are equal for a fixed time.
    Reserved {
        /// The window's opening.
        earliest: Time,
        /// The last instant at which it may start.
        latest: Time,
    },
}

/// What was agreed for a job beyond its size and length.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Terms {
    /// When it must start.
    pub start: Start,
    /// When it must have ended.
    pub deadline: Option<Time>,
    /// What it pays if it ends in time.
    pub price: f64,
    /// Its class of service, as an index into the strategy's own list.
    pub class: u32,
    /// Its type or profile, as an index into the strategy's own list.
    pub kind: u32,
    /// The disk image that its hosts need, as an index into the strategy's own list.
    pub image: Option<u32>,
    /// Whether it may be stopped to make room for a reservation.
    pub preemptable: bool,
}

impl Terms {
    const PLAIN: Self = Self {
        start: Start::BestEffort,
        deadline: None,
        price: 0.0,
        class: 0,
        kind: 0,
        image: None,
        preemptable: true,
    };
}

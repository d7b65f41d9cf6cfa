//! What the master knows of one node: [`Node`].

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::allocation::Host;
use super::backlog::{Backlog, Batch};
use super::engine::Engine;
use super::link::Link;
use super::wire::{Order, Status, Tuning};

/// A node is given up when this many workers in a row were lost there before they took a task.
pub(super) const TRIES: u32 = 3;

/// What runs a node's tasks, if anything does.
pub(super) enum Connection {
    Here(Engine),
    Worker(Link),
    Vacant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// Nothing has been heard from a worker, if there is one.
    Unheard,
    /// It has not been told of the present map.
    Idle,
    /// It has been sent the context.
    Loading,
    Ready,
}

pub(super) struct Node {
    pub(super) host: Host,
    pub(super) connection: Connection,
    /// Counts the node's workers, so that the last words of one are not taken for the next one's.
    pub(super) generation: u64,
    pub(super) phase: Phase,
    /// The CPUs that it finds it has.
    pub(super) cores: usize,
    /// What it was last told in this map.
    pub(super) tuning: Option<Tuning>,
    /// Those that it has been sent, and has not returned.
    pub(super) batches: Vec<Batch>,
    pub(super) status: Status,
    pub(super) silence: Duration,
    /// The workers in a row that failed to get ready, and when the last did.
    pub(super) failures: u32,
    pub(super) failed: Option<Instant>,
    /// Whether it is to take no more tasks.
    pub(super) is_retiring: bool,
    /// The tasks of this map that it has finished.
    pub(super) finished: usize,
}

impl Node {
    pub(super) fn new(host: Host, connection: Connection) -> Self {
        Self {
            phase: if matches!(connection, Connection::Here(_)) {
                Phase::Idle
            } else {
                Phase::Unheard
            },
            host,
            connection,
            generation: 0,
            cores: 1,
            tuning: None,
            batches: Vec::new(),
            status: Status::default(),
            silence: Duration::ZERO,
            failures: 0,
            failed: None,
            is_retiring: false,
            finished: 0,
        }
    }

    pub(super) fn send(&self, order: Order, payload: Arc<Vec<u8>>) {
        match &self.connection {
            Connection::Here(engine) => engine.obey(order, payload),
            Connection::Worker(link) => link.send(order, payload),
            Connection::Vacant => {}
        }
    }

    pub(super) fn tell(&self, order: Order) {
        self.send(order, Arc::default());
    }

    pub(super) fn has_worker(&self) -> bool {
        matches!(self.connection, Connection::Worker(_))
    }

    /// Whether a worker could be started here, now or later.
    pub(super) fn is_spare(&self) -> bool {
        matches!(self.connection, Connection::Vacant) && self.failures < TRIES
    }

    /// The threads that run tasks of the present map.
    pub(super) fn threads(&self) -> usize {
        self.tuning.filter(|_| self.phase == Phase::Ready).map_or(0, |tuning| tuning.threads)
    }

    /// Whether it can take a batch of this weight.
    pub(super) fn has_room(&self, weight: usize, backlog: &Backlog) -> bool {
        let depth = match self.connection {
            // A suspect is to have little company, whether that is running or queued.
            _ if weight > 1 || self.batches.iter().any(|batch| batch.weight() > 1) => 1,
            // The pace on other nodes says little of one that is still at its first tasks.
            _ if self.finished == 0 => 1,
            Connection::Here(_) => self.depth(backlog).min(2),
            _ => self.depth(backlog),
        };
        let held =
            self.batches.iter().fold(weight, |held, batch| held.saturating_add(batch.weight()));
        let fits = self.batches.is_empty() || held <= self.threads() * depth;
        self.phase == Phase::Ready && !self.is_retiring && fits
    }

    fn depth(&self, backlog: &Backlog) -> usize {
        backlog.depth(self.status.oldest.map_or(Duration::ZERO, |(_, age)| age))
    }

    /// Forgets the worker, and gives its link.
    pub(super) fn vacate(&mut self) -> Option<Link> {
        let Self { generation, failures, failed, finished, .. } = *self;
        let vacant = Self::new(self.host.clone(), Connection::Vacant);
        let next = Self { generation: generation + 1, failures, failed, finished, ..vacant };
        match std::mem::replace(self, next).connection {
            Connection::Worker(link) => Some(link),
            Connection::Here(_) | Connection::Vacant => None,
        }
    }
}

//! The nodes of a run, and the starting and ending of their workers: [`Pool`]. It outlasts a map.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crossbeam_channel::{self as channel, Receiver, Sender};

use super::allocation::{self, Allocation};
use super::engine::Engine;
use super::link::{Closing, Link, Received};
use super::node::{Connection, Node};
use super::placement::{Scaler, Steering};
use crate::journal::Journal;

/// The position of the master's own node.
pub(super) const HERE: usize = 0;

/// The pause before a node is tried again, for each failure so far.
const BACK_OFF: Duration = Duration::from_millis(250);

/// What has come from one of the workers that a node has had.
pub(super) struct Incoming {
    pub(super) node: usize,
    pub(super) generation: u64,
    pub(super) received: Received,
}

/// What the maps of one task have taught.
#[derive(Default)]
pub(super) struct Learned {
    pub(super) steering: Steering,
    pub(super) scaler: Scaler,
}

pub(super) struct Pool {
    pub(super) nodes: Vec<Node>,
    pub(super) inbox: Receiver<Incoming>,
    sender: Sender<Incoming>,
    closing: Vec<Closing>,
    /// How many workers have been found worth having. One that is lost is replaced.
    pub(super) granted: usize,
    /// The number of the latest map.
    pub(super) map: u64,
    pub(super) learned: HashMap<&'static str, Learned>,
    pub(super) origin: Instant,
    /// As it was at first. Once the file is replaced, the kernel adds " (deleted)".
    program: PathBuf,
}

impl Pool {
    pub(super) fn open(journal: &Journal) -> io::Result<Self> {
        let Allocation { here, others } = Allocation::find().unwrap_or_else(|cause| {
            journal.warn(format_args!("tasks do not use the job's other nodes: {cause}"));
            Allocation::alone()
        });
        let (sender, inbox) = channel::unbounded();
        let own = sender.clone();
        let engine = Engine::start(move |reply, payload| {
            _ = own.send(Incoming { node: HERE, generation: 0, received: Ok((reply, payload)) });
        })?;
        let mut nodes = vec![Node::new(here, Connection::Here(engine))];
        nodes.extend(others.into_iter().map(|host| Node::new(host, Connection::Vacant)));
        Ok(Self {
            nodes,
            inbox,
            sender,
            closing: Vec::new(),
            granted: 0,
            map: 0,
            learned: HashMap::new(),
            origin: Instant::now(),
            program: std::env::current_exe().unwrap_or_default(),
        })
    }

    pub(super) fn count(&self, is_such: impl Fn(&Node) -> bool) -> usize {
        self.nodes.iter().filter(|node| is_such(node)).count()
    }

    /// The spare node that has failed least, once its pause is over.
    pub(super) fn next_node(&self) -> Option<usize> {
        let spare = self.nodes.iter().enumerate().filter(|(_, node)| node.is_spare());
        let (at, node) = spare.min_by_key(|(_, node)| (node.failures, node.generation))?;
        node.failed.is_none_or(|failed| failed.elapsed() >= BACK_OFF * node.failures).then_some(at)
    }

    pub(super) fn start_worker(&mut self, at: usize) -> io::Result<()> {
        let (node, sender) = (&mut self.nodes[at], self.sender.clone());
        let (generation, command) =
            (node.generation, allocation::srun(&node.host.name, &self.program));
        node.connection = Connection::Worker(Link::open(command, move |received| {
            _ = sender.send(Incoming { node: at, generation, received })
        })?);
        Ok(())
    }

    /// Closes a worker's link. One that is not sound is killed.
    pub(super) fn end_worker(&mut self, at: usize, is_sound: bool) {
        if let Some(link) = self.nodes[at].vacate() {
            let closing = link.close();
            self.closing.push(if is_sound { closing } else { closing.hurry() });
        }
    }

    pub(super) fn reap(&mut self) {
        self.closing.retain_mut(Closing::is_still_there);
    }
}

impl Drop for Pool {
    /// Waits for the steps to end, so that Slurm does not count them as cancelled.
    fn drop(&mut self) {
        for at in HERE + 1..self.nodes.len() {
            self.end_worker(at, true);
        }
        while !self.closing.iter().all(Closing::is_hopeless) {
            self.reap();
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

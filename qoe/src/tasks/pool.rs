//! The nodes of a run, and the starting and ending of their workers: [`Pool`]. It outlasts a map.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crossbeam_channel::{self as channel, Receiver, Sender};

use super::allocation::{self, Allocation};
use super::engine::Engine;
use super::lane::{End, Lane};
use super::link::{Leaving, Link, News};
use super::placement::{Scaler, Steering};
use crate::journal::Journal;

/// The position of the master's own lane.
pub(super) const HERE: usize = 0;

/// The pause before a node is tried again, for each failure so far.
const BACK_OFF: Duration = Duration::from_millis(250);

/// News of the worker that a lane had in one of its lives.
pub(super) struct Mail {
    pub(super) lane: usize,
    pub(super) life: u64,
    pub(super) news: News,
}

/// What the maps of one task have taught.
#[derive(Default)]
pub(super) struct Habits {
    pub(super) steering: Steering,
    pub(super) scaler: Scaler,
}

pub(super) struct Pool {
    pub(super) lanes: Vec<Lane>,
    pub(super) inbox: Receiver<Mail>,
    post: Sender<Mail>,
    leaving: Vec<Leaving>,
    /// How many workers have been found worth having. One that is lost is replaced.
    pub(super) granted: usize,
    /// The number of the latest map.
    pub(super) map: u64,
    pub(super) habits: HashMap<&'static str, Habits>,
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
        let (post, inbox) = channel::unbounded();
        let own = post.clone();
        let engine = Engine::start(move |reply, payload| {
            _ = own.send(Mail { lane: HERE, life: 0, news: Ok((reply, payload)) });
        })?;
        let mut lanes = vec![Lane::new(here, End::Here(engine))];
        lanes.extend(others.into_iter().map(|node| Lane::new(node, End::Vacant)));
        Ok(Self {
            lanes,
            inbox,
            post,
            leaving: Vec::new(),
            granted: 0,
            map: 0,
            habits: HashMap::new(),
            origin: Instant::now(),
            program: std::env::current_exe().unwrap_or_default(),
        })
    }

    pub(super) fn count(&self, is_such: impl Fn(&Lane) -> bool) -> usize {
        self.lanes.iter().filter(|lane| is_such(lane)).count()
    }

    /// The spare node that has failed least, once its pause is over.
    pub(super) fn next_node(&self) -> Option<usize> {
        let spare = self.lanes.iter().enumerate().filter(|(_, lane)| lane.is_spare());
        let (at, lane) = spare.min_by_key(|(_, lane)| (lane.failures, lane.life))?;
        lane.failed.is_none_or(|failed| failed.elapsed() >= BACK_OFF * lane.failures).then_some(at)
    }

    pub(super) fn start_worker(&mut self, at: usize) -> io::Result<()> {
        let (lane, post) = (&mut self.lanes[at], self.post.clone());
        let (life, command) = (lane.life, allocation::srun(&lane.node.name, &self.program));
        lane.end = End::Worker(Link::open(command, move |news| {
            _ = post.send(Mail { lane: at, life, news })
        })?);
        Ok(())
    }

    /// Closes a worker's link. One that is not sound is killed.
    pub(super) fn end_worker(&mut self, at: usize, is_sound: bool) {
        let leaving = self.lanes[at].vacate().map(Link::close);
        self.leaving
            .extend(leaving.map(|leaving| if is_sound { leaving } else { leaving.hurry() }));
    }

    pub(super) fn reap(&mut self) {
        self.leaving.retain_mut(Leaving::is_still_there);
    }
}

impl Drop for Pool {
    /// Waits for the steps to end, so that Slurm does not count them as cancelled.
    fn drop(&mut self) {
        (HERE + 1..self.lanes.len()).for_each(|at| self.end_worker(at, true));
        while !self.leaving.iter().all(Leaving::is_hopeless) {
            self.reap();
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

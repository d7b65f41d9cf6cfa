//! The master's side of one map: [`Dispatch`] hands out batches and takes in what comes back.
//!
//! `staffing` has the part that starts, watches and replaces workers.

mod staffing;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rt_control::{Event, event::TaskDecision};
use rt_core::Moment;
use rt_core::text::counted;
use rt_policy::TasksPolicy;

use super::backlog::Backlog;
use super::error::Error;
use super::node::{Node, Phase};
use super::placement::Choice;
use super::pool::{HERE, Incoming, Learned, Pool};
use super::wire::{Order, Reply};
use crate::{Runtime, Workers};

/// The longest time between two safe points.
pub(super) const TURN: Duration = Duration::from_millis(20);

/// How long a stop or a failure waits for results that are on their way, and for running tasks
/// that can be expected to end.
const TRANSIT: Duration = Duration::from_millis(200);
const DRAIN: Duration = Duration::from_secs(2);

/// The typed half of a map.
pub(super) trait Values {
    /// Encodes some of these inputs, from the first, and gives their number.
    fn inputs(&self, tasks: Range<usize>) -> Result<(usize, Vec<u8>), String>;
    /// Takes the encoded results of these tasks.
    fn accept(&mut self, tasks: Range<usize>, results: &[u8]) -> Result<(), String>;
}

pub(super) enum Turn {
    /// A safe point may follow.
    Going,
    /// Batches are on their way back, and a safe point would end the job without them.
    Draining,
    Over(Result<(), Error>),
}

pub(super) struct Dispatch<'a> {
    runtime: &'a Runtime,
    pool: &'a mut Pool,
    task: &'static str,
    context: Arc<Vec<u8>>,
    backlog: Backlog,
    learned: Learned,
    policy: TasksPolicy,
    cpus: Workers,
    last_turn: Instant,
    /// The tasks finished since then.
    finished: usize,
    failure: Option<Error>,
    /// Once no more is handed out: until when batches are waited for.
    draining: Option<Instant>,
}

impl<'a> Dispatch<'a> {
    pub(super) fn new(
        runtime: &'a Runtime,
        pool: &'a mut Pool,
        task: &'static str,
        context: Vec<u8>,
        backlog: Backlog,
    ) -> Self {
        pool.map += 1;
        Self {
            learned: pool.learned.remove(task).unwrap_or_default(),
            runtime,
            pool,
            task,
            context: Arc::new(context),
            backlog,
            policy: TasksPolicy::default(),
            cpus: runtime.workers(usize::MAX),
            last_turn: Instant::now(),
            finished: 0,
            failure: None,
            draining: None,
        }
    }

    /// Hands out what there is room for, and waits a little for news.
    pub(super) fn turn(&mut self, values: &mut dyn Values) -> Turn {
        if self.draining.is_none() {
            self.policy = *self.runtime.services.tasks_policy.lock();
            self.staff();
            self.hand_out(values);
        }
        let first = self.pool.inbox.recv_timeout(TURN);
        let waiting = Vec::from_iter(self.pool.inbox.try_iter().take(self.pool.inbox.len()));
        for incoming in first.into_iter().chain(waiting) {
            self.read(incoming, values);
        }

        let is_ending = self.failure.is_some() || self.is_stopping();
        if is_ending && self.draining.is_none() {
            for node in &self.pool.nodes {
                node.tell(Order::Recall);
            }
            let wait = if self.backlog.has_tasks_under(DRAIN) { DRAIN } else { TRANSIT };
            // Other threads may be waiting at their safe points.
            let allowed = self.runtime.services.checkpointer.config().wait_for_threads / 2;
            self.draining = Some(Instant::now() + wait.min(allowed));
        }
        let is_out = self.pool.count(|node| !node.batches.is_empty()) > 0;
        if is_out && self.draining.is_some_and(|until| Instant::now() < until) {
            return Turn::Draining;
        }
        match self.failure.take() {
            Some(failure) => Turn::Over(Err(failure)),
            None if !is_out && self.backlog.waiting() == 0 => Turn::Over(Ok(())),
            None => Turn::Going,
        }
    }

    /// Logs who did how much.
    pub(super) fn sum_up(&self) {
        let busy = self.pool.nodes.iter().filter(|node| node.finished > 0);
        let finished =
            BTreeMap::from_iter(busy.map(|node| (node.host.name.clone(), node.finished)));
        let (tasks, nodes) = (finished.values().sum::<usize>(), finished.len());
        let reason = format!(
            "this run has finished {} on {}",
            counted(tasks, "task"),
            counted(nodes, "node")
        );
        self.record(TaskDecision { finished, ..self.event("done", &reason) });
    }

    /// This machine is filled first. Suspects come here only when no worker can be had, since the
    /// task that ends a worker would end the master.
    fn hand_out(&mut self, values: &dyn Values) {
        let takes_suspects = self.pool.count(|node| node.has_worker() && node.failures == 0) == 0;
        while let Some(weight) = self.backlog.next_weight(takes_suspects)
            && self.pool.nodes[HERE].has_room(weight, &self.backlog)
            && self.failure.is_none()
        {
            self.launch(HERE, takes_suspects, values);
        }
        while let Some(weight) = self.backlog.next_weight(true)
            && self.pool.nodes[HERE].phase == Phase::Ready
            && self.failure.is_none()
        {
            let (now, nodes) = (self.now(), &self.pool.nodes);
            let among = Vec::from_iter(
                (HERE + 1..nodes.len()).filter(|&at| nodes[at].has_room(weight, &self.backlog)),
            );
            match self.learned.steering.choose(now, &among) {
                Choice::Worker(at) => self.launch(at, true, values),
                Choice::Ask => {
                    for at in among {
                        nodes[at].tell(Order::Ask);
                    }
                    return;
                }
                Choice::Wait => return,
            }
        }
    }

    fn launch(&mut self, at: usize, with_suspects: bool, values: &dyn Values) {
        let Some(mut batch) = self.backlog.take(with_suspects, self.threads()) else { return };
        let first = batch.tasks.start;
        match values.inputs(batch.tasks.clone()) {
            Ok((count, inputs)) => {
                self.backlog.trim(&mut batch, count);
                self.learned.steering.launched(self.now());
                self.pool.nodes[at].batches.push(batch);
                self.pool.nodes[at].send(Order::Run { first }, Arc::new(inputs));
            }
            Err(cause) => self.fail(first, format!("it cannot be sent: {cause}")),
        }
    }

    fn read(
        &mut self,
        Incoming { node: at, generation, received }: Incoming,
        values: &mut dyn Values,
    ) {
        let (now, present, node) = (self.now(), self.pool.map, &mut self.pool.nodes[at]);
        match received {
            _ if generation != node.generation => {}
            Err(cause) => self.lose(at, &cause),
            Ok((Reply::Hello { build, cores }, _)) => self.greet(at, build, cores),
            Ok((
                Reply::Begun { map, .. } | Reply::Done { map, .. } | Reply::Status { map, .. },
                _,
            )) if map != present => {}
            Ok((Reply::Begun { failure, .. }, _)) => self.mark_ready(at, failure),
            Ok((Reply::Status { is_asked, status, .. }, _)) => {
                node.status = status;
                if at != HERE && node.phase == Phase::Ready {
                    self.learned.steering.hear(now, at, &status, is_asked);
                }
                self.check_timeout(at);
            }
            Ok((Reply::Done { first, count, work, failure, .. }, results)) => {
                let Some(held) = node.batches.iter().position(|batch| batch.tasks.start == first)
                else {
                    return;
                };
                self.backlog.settle(node.batches.swap_remove(held), count, work);
                self.learned
                    .steering
                    .returned((at != HERE).then_some(at), (count > 0).then_some(work));
                node.finished += count;
                self.finished += count;
                let failure = failure.map(|cause| format!("on {}, {cause}", node.host.name));
                if count > 0
                    && let Err(cause) = values.accept(first..first + count, &results)
                {
                    self.fail(
                        first,
                        format!("the results that start with it cannot be read back: {cause}"),
                    );
                }
                if let Some(cause) = failure {
                    self.fail(first + count, cause);
                }
            }
        }
    }

    fn fail(&mut self, index: usize, cause: String) {
        self.failure.get_or_insert(Error::Failed { task: self.task, index, cause });
    }

    fn threads(&self) -> usize {
        self.pool.nodes.iter().map(Node::threads).sum::<usize>().max(1)
    }

    fn is_stopping(&self) -> bool {
        self.runtime.services.checkpointer.alarm().stop_reason().is_some()
    }

    fn now(&self) -> Moment {
        Moment::ORIGIN + self.pool.origin.elapsed()
    }

    fn event(&self, action: &str, reason: &str) -> TaskDecision {
        let [task, action, reason] = [self.task, action, reason].map(str::to_owned);
        TaskDecision { task, action, reason, ..TaskDecision::default() }
    }

    fn record(&self, event: TaskDecision) {
        self.runtime.services.context.journal.record(Event::Tasks(event));
    }
}

impl Drop for Dispatch<'_> {
    fn drop(&mut self) {
        for node in &mut self.pool.nodes {
            node.tell(Order::End);
            node.batches.clear();
            (node.tuning, node.status, node.finished) = Default::default();
            if node.phase != Phase::Unheard {
                node.phase = Phase::Idle;
            }
        }
        self.pool.learned.insert(self.task, std::mem::take(&mut self.learned));
    }
}

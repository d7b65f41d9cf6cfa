//! Starts workers while they pay, watches them, and deals with their loss.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rt_control::event::TaskDecision;
use rt_core::text::counted;

use super::Dispatch;
use crate::tasks::error::Error;
use crate::tasks::gauge::LONGEST_GAP;
use crate::tasks::node::{Connection, Node, Phase, TRIES};
use crate::tasks::placement::Stretch;
use crate::tasks::pool::HERE;
use crate::tasks::wire::{Order, Tuning};

/// The longest time between two statuses of a node.
const HEARTBEAT: Duration = Duration::from_millis(250);

/// Each `srun` is a request to the controller, so no more than this many are under way.
const STARTS_AT_ONCE: usize = 16;

/// However short `lost_after` is, a busy controller and a cold file system get this long.
const TIME_TO_START: Duration = Duration::from_mins(1);

impl Dispatch<'_> {
    pub(super) fn staff(&mut self) {
        let passed =
            std::mem::replace(&mut self.last_turn, Instant::now()).elapsed().min(LONGEST_GAP);
        let most = self.policy.workers.unwrap_or(usize::MAX);
        if self.pool.nodes.len() > 1 {
            self.pool.reap();
            self.watch(passed, most);
            self.grow(passed, most);
            self.start_workers(most);
        }
        self.tune();
    }

    /// Tells each node of this map, and of changes in what it may use and how often it reports.
    fn tune(&mut self) {
        if self.pool.count(Node::has_worker) > 0 {
            let threads = self.threads();
            if let Some(reason) = self.learned.steering.review(&self.policy, threads) {
                self.record(self.event("placement", &reason));
            }
        }
        // A long period is a whole number of heartbeats.
        let period = self.learned.steering.period().unwrap_or(HEARTBEAT);
        let status_every = period.div_f64(period.div_duration_f64(HEARTBEAT).ceil());
        self.pool.nodes[HERE].cores = self.cpus.count();
        for node in self.pool.nodes.iter_mut().filter(|node| node.phase != Phase::Unheard) {
            let threads =
                node.cores.min(node.host.cpus).min(self.policy.threads.unwrap_or(usize::MAX));
            let tuning = Tuning { threads: threads.max(1), status_every };
            if node.tuning.replace(tuning) != Some(tuning) {
                node.tell(Order::Tune(tuning));
            }
            if node.phase == Phase::Idle {
                node.phase = Phase::Loading;
                let begin = Order::Begin { map: self.pool.map, task: self.task.to_owned() };
                node.send(begin, Arc::clone(&self.context));
            }
        }
        if self.pool.nodes.len() == 1 {
            // No worker can ever ask for it.
            self.context = Arc::default();
        }
    }

    /// Ends the workers that are silent, or more than the policy allows.
    fn watch(&mut self, passed: Duration, most: usize) {
        let mut workers = 0;
        for at in HERE + 1..self.pool.nodes.len() {
            let node = &mut self.pool.nodes[at];
            let Connection::Worker(link) = &node.connection else { continue };
            node.silence =
                if link.take_sign_of_life() { Duration::ZERO } else { node.silence + passed };
            workers += 1;
            node.is_retiring = workers > most;
            let least = if node.phase == Phase::Unheard { TIME_TO_START } else { Duration::ZERO };
            let patience = self.policy.lost_after.max(least);
            if node.silence > patience {
                let time = humantime::format_duration(patience);
                self.lose(at, &format!("it has been silent for {time}"));
            } else if node.is_retiring && node.batches.is_empty() {
                self.pool.end_worker(at, true);
                self.tell_of(
                    at,
                    "retire",
                    &format!("the policy allows {}", counted(most, "worker")),
                );
            }
        }
    }

    /// Decides how many workers are worth having.
    fn grow(&mut self, passed: Duration, most: usize) {
        let (finished, nodes) = (std::mem::take(&mut self.finished), &self.pool.nodes);
        let most = most.min(self.pool.count(|node| node.has_worker() || node.is_spare()));
        if !self.has_tasks_to_spill() {
            return;
        }
        let Some(roi) = self.policy.roi else {
            if std::mem::replace(&mut self.pool.granted, most) < most {
                self.record(self.event("grow", "tasks are waiting, and `roi` is off"));
            }
            return;
        };
        // Progress is measured only while all that was granted is at work.
        let ready = self.pool.count(|node| node.phase == Phase::Ready);
        if ready <= self.pool.granted.min(most) {
            return;
        }
        let stretch = Stretch {
            time: passed,
            nodes: ready,
            threads: self.threads(),
            finished: finished as u64,
            cpu: passed.mul_f64(nodes.iter().map(|node| node.status.cores_in_use).sum()),
        };
        let Some(growth) = self.learned.scaler.observe(stretch, &roi) else {
            return;
        };
        let spare = most.saturating_sub(self.pool.granted);
        if spare == 0 {
            return;
        }
        self.pool.granted += growth.nodes.min(spare);
        let action = if growth.nodes > 0 { "grow" } else { "hold" };
        self.record(TaskDecision { roi: growth.roi, ..self.event(action, &growth.reason) });
        if growth.nodes == 0 {
            self.runtime.services.context.journal.warn(format_args!(
                "{} of the job left idle: {}; `tasks.roi` in the policy decides this",
                counted(spare, "node"),
                growth.reason
            ));
        }
    }

    /// Whether tasks wait that this machine's CPUs cannot take.
    fn has_tasks_to_spill(&self) -> bool {
        let here = &self.pool.nodes[HERE];
        here.phase == Phase::Ready
            && (self.backlog.waiting() > here.threads().saturating_sub(here.batches.len())
                || self.backlog.has_suspects())
    }

    fn start_workers(&mut self, most: usize) {
        let is_coming = |node: &&Node| node.has_worker() && node.phase != Phase::Ready;
        while self.has_tasks_to_spill()
            && self.pool.count(Node::has_worker) < self.pool.granted.min(most)
            && let coming = self.pool.nodes.iter().filter(is_coming)
            && coming.clone().count() < STARTS_AT_ONCE
            && coming.map(|node| node.host.cpus).sum::<usize>() < self.backlog.waiting()
            && let Some(at) = self.pool.next_node()
        {
            match self.pool.start_worker(at) {
                Ok(()) => {
                    let waiting = counted(self.backlog.waiting(), "task");
                    self.tell_of(at, "start", &format!("{waiting} in the queue"));
                }
                Err(error) => self.lose(at, &format!("cannot run srun: {error}")),
            }
        }
    }

    pub(super) fn greet(&mut self, at: usize, build: Option<String>, cores: usize) {
        if build != self.runtime.services.context.build.clone() {
            self.pool.nodes[at].failures = TRIES;
            return self
                .lose(at, "the program there is another build; do not replace it while it runs");
        }
        let node = &mut self.pool.nodes[at];
        (node.phase, node.cores) = (Phase::Idle, cores);
    }

    /// A node has read the context, or cannot.
    pub(super) fn mark_ready(&mut self, at: usize, failure: Option<String>) {
        match failure {
            Some(cause) if at == HERE => {
                self.failure = Some(Error::Refused { task: self.task, cause })
            }
            Some(cause) => self.lose(at, &cause),
            None => {
                let (now, node) = (self.now(), &mut self.pool.nodes[at]);
                (node.phase, node.failures) = (Phase::Ready, 0);
                if at != HERE {
                    self.learned.steering.add_worker(now, at, node.threads());
                    node.tell(Order::Ask);
                }
            }
        }
    }

    pub(super) fn check_timeout(&mut self, at: usize) {
        let node = &self.pool.nodes[at];
        if let Some(((index, age), timeout)) = node.status.oldest.zip(self.policy.timeout)
            && age > timeout
            && node.batches.iter().any(|batch| batch.tasks.contains(&index))
        {
            let late = format!(
                "has run for over {}, the policy's `tasks.timeout`",
                humantime::format_duration(timeout)
            );
            match at {
                // A thread cannot be killed.
                HERE => self.fail(index, format!("on {}, it {late}", node.host.name)),
                _ => self.lose(at, &format!("input {index} {late}")),
            }
        }
    }

    pub(super) fn lose(&mut self, at: usize, cause: &str) {
        let node = &mut self.pool.nodes[at];
        let (batches, was_ready) = (std::mem::take(&mut node.batches), node.phase == Phase::Ready);
        if !was_ready {
            (node.failures, node.failed) = (node.failures + 1, Some(Instant::now()));
        }
        let (name, is_given_up) = (node.host.name.clone(), node.failures >= TRIES);
        let tasks = batches.iter().map(|batch| batch.tasks.len()).sum();
        self.pool.end_worker(at, false);
        let guilty = self.backlog.lose(batches);
        // Slurm signals every step of a job that it ends.
        if self.is_stopping() {
            return;
        }
        if let Some(guilty) = guilty {
            let lost = counted(guilty.losses as usize, "worker");
            let cause = format!(
                "{lost} were lost with it, and the last, on {name}, had no other task: {cause}; run that input by itself to see why"
            );
            self.fail(guilty.tasks.start, cause);
        }
        let (action, reason) = match (was_ready, is_given_up) {
            (true, _) => (
                "lost",
                format!("a worker was lost with {} to run again: {cause}", counted(tasks, "task")),
            ),
            (false, false) => ("lost", format!("a worker did not start: {cause}")),
            (false, true) => {
                ("give_up", format!("no worker starts, so tasks do without this node: {cause}"))
            }
        };
        self.tell_of(at, action, &reason);
        self.runtime.services.context.journal.warn(format_args!("on {name}, {reason}"));
    }

    fn tell_of(&self, at: usize, action: &'static str, reason: &str) {
        let node = self.pool.nodes[at].host.name.as_str();
        self.record(TaskDecision {
            node: Some(node.to_owned()),
            ..self.event(action, &format!("on {node}, {reason}"))
        });
    }
}

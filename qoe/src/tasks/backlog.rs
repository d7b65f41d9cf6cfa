//! The tasks that wait, how many go in a batch, and which to blame for lost workers: [`Backlog`]. Pure.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

/// The work that a batch should hold: much beside a message, and little beside a map.
const BATCH: Duration = Duration::from_millis(20);
const MAX_BATCH: usize = 1 << 16;

/// The work that should be queued behind each thread, so that none waits for the network.
const AHEAD: Duration = Duration::from_millis(200);
const MAX_AHEAD: u32 = 4;

/// The losses after which a task that was alone on its worker is the cause.
const GUILTY_AFTER: u32 = 3;

/// Into how many parts a batch is cut when a worker is lost with it again.
const PARTS: usize = 16;

/// Tasks that are sent together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Batch {
    pub(super) tasks: Range<usize>,
    /// How many workers were lost while they had these.
    pub(super) losses: u32,
}

impl Batch {
    /// The threads that it is charged for. The more suspect it is, the less company it has.
    pub(super) fn weight(&self) -> usize {
        4_usize.saturating_pow(self.losses.saturating_sub(1))
    }
}

#[derive(Debug, Default)]
pub(super) struct Backlog {
    fresh: VecDeque<Batch>,
    suspects: VecDeque<Batch>,
    waiting: usize,
    /// The recent time of one task, in seconds.
    pace: Option<f64>,
    /// The most tasks that the next batch may have, by those that came back or fitted a message.
    reach: usize,
}

impl Backlog {
    pub(super) fn new(missing: impl IntoIterator<Item = Range<usize>>) -> Self {
        let fresh =
            VecDeque::from_iter(missing.into_iter().map(|tasks| Batch { tasks, losses: 0 }));
        let waiting = fresh.iter().map(|batch| batch.tasks.len()).sum();
        Self { fresh, waiting, reach: 1, ..Self::default() }
    }

    pub(super) fn waiting(&self) -> usize {
        self.waiting
    }

    pub(super) fn has_suspects(&self) -> bool {
        !self.suspects.is_empty()
    }

    /// Whether tasks are known to take less than `time`.
    pub(super) fn has_tasks_under(&self, time: Duration) -> bool {
        self.pace.is_some_and(|pace| pace < time.as_secs_f64())
    }

    /// The weight of what [`Self::take`] would give.
    pub(super) fn next_weight(&self, with_suspects: bool) -> Option<usize> {
        self.suspects.front().filter(|_| with_suspects).or(self.fresh.front()).map(Batch::weight)
    }

    /// The next batch. They shrink towards the end, so that all `threads` finish together.
    pub(super) fn take(&mut self, with_suspects: bool, threads: usize) -> Option<Batch> {
        let suspect = with_suspects.then(|| self.suspects.pop_front()).flatten();
        let mut batch = suspect.or_else(|| self.fresh.pop_front())?;
        let by_time = self.pace.map_or(1, |pace| (BATCH.as_secs_f64() / pace) as usize);
        let size = by_time.min(self.reach).min(self.waiting / (4 * threads)).clamp(1, MAX_BATCH);
        self.waiting -= batch.tasks.len();
        if batch.losses == 0 {
            self.keep_after(&mut batch, size);
        }
        Some(batch)
    }

    /// Cuts a batch down to the `count` tasks that fit a message.
    pub(super) fn trim(&mut self, batch: &mut Batch, count: usize) {
        if count < batch.tasks.len() {
            self.reach = count;
            self.keep_after(batch, count);
        }
    }

    /// Takes a batch back, of which the first `count` tasks were done in the time `work`.
    pub(super) fn settle(&mut self, mut batch: Batch, count: usize, work: Duration) {
        self.keep_after(&mut batch, count);
        if count > 0 {
            let pace = work.as_secs_f64() / count as f64;
            self.pace = Some(self.pace.map_or(pace, |before| 0.75 * before + 0.25 * pace));
            self.reach = self.reach.max(4 * count);
        }
    }

    fn keep_after(&mut self, batch: &mut Batch, count: usize) {
        let cut = batch.tasks.end.min(batch.tasks.start + count);
        let rest = Batch { tasks: cut..batch.tasks.end, losses: batch.losses };
        batch.tasks.end = cut;
        self.waiting += rest.tasks.len();
        let queue = if rest.losses == 0 { &mut self.fresh } else { &mut self.suspects };
        match queue.front_mut() {
            _ if rest.tasks.is_empty() => {}
            Some(next) if rest.losses == 0 && next.tasks.start == rest.tasks.end => {
                next.tasks.start = cut
            }
            _ => queue.push_front(rest),
        }
    }

    /// How many batches a thread should have, where one task has been running for `oldest`.
    pub(super) fn depth(&self, oldest: Duration) -> usize {
        let Some(pace) = self.pace else { return 1 };
        let ahead = AHEAD.as_secs_f64() / pace.max(oldest.as_secs_f64());
        1 + (ahead as u32).min(MAX_AHEAD) as usize
    }

    /// Takes back all that a lost worker had. Gives the batch that must be the cause, if one must.
    pub(super) fn lose(&mut self, batches: Vec<Batch>) -> Option<Batch> {
        let was_alone = batches.len() == 1;
        for Batch { tasks, losses } in batches {
            let losses = losses + 1;
            if was_alone && tasks.len() == 1 && losses >= GUILTY_AFTER {
                return Some(Batch { tasks, losses });
            }
            self.waiting += tasks.len();
            // Most losses are no task's fault.
            let size = if losses == 1 { tasks.len() } else { tasks.len().div_ceil(PARTS) };
            let part = |start: usize| Batch { tasks: start..tasks.end.min(start + size), losses };
            self.suspects.extend(tasks.clone().step_by(size).map(part));
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs tasks of `pace` on one worker of 8 threads, which dies whenever it has the `poison`.
    /// Gives the size of each finished batch, the workers lost, and the task that was blamed.
    fn run(tasks: usize, pace: Duration, poison: usize) -> (Vec<usize>, u32, Option<usize>) {
        let (mut backlog, mut sizes, mut lost) = (Backlog::new(Some(0..tasks)), Vec::new(), 0);
        let mut done = vec![false; tasks];
        while backlog.waiting() > 0 {
            let mut flight = Vec::<Batch>::new();
            while let Some(weight) = backlog.next_weight(true)
                && (flight.is_empty()
                    || flight.iter().map(Batch::weight).sum::<usize>() + weight <= 8)
            {
                flight.extend(backlog.take(true, 8));
            }
            if flight.iter().any(|batch| batch.tasks.contains(&poison)) {
                lost += 1;
                match backlog.lose(flight) {
                    Some(guilty) => return (sizes, lost, Some(guilty.tasks.start)),
                    None => continue,
                }
            }
            for batch in flight {
                let count = batch.tasks.len();
                assert!(batch.tasks.clone().all(|task| !std::mem::replace(&mut done[task], true)));
                backlog.settle(batch, count, pace * count as u32);
                sizes.push(count);
            }
        }
        assert!(done.iter().all(|&done| done));
        (sizes, lost, None)
    }

    #[test]
    fn tiny_tasks_go_in_few_batches_and_long_ones_singly() {
        let (sizes, ..) = run(100_000, Duration::from_micros(10), usize::MAX);
        assert!(sizes.len() < 400 && sizes.iter().all(|&size| size <= 2000), "{sizes:?}");
        assert_eq!(run(100, Duration::from_secs(1), usize::MAX).0, [1; 100]);
    }

    #[test]
    fn the_very_task_that_ends_workers_is_found_at_the_cost_of_few() {
        for (pace, most) in [(Duration::from_secs(1), 4), (Duration::from_nanos(10), 6)] {
            let (_, lost, blamed) = run(100_000, pace, 54_321);
            assert!(
                blamed == Some(54_321) && (3..=most).contains(&lost),
                "{blamed:?} after {lost}"
            );
        }
    }

    #[test]
    fn what_a_batch_left_undone_comes_next() {
        let mut backlog = Backlog::new([0..2, 5..9]);
        let first = backlog.take(false, 1).unwrap();
        backlog.settle(first, 0, Duration::ZERO);
        let order = std::iter::from_fn(|| backlog.take(false, 1)).flat_map(|batch| batch.tasks);
        assert_eq!(Vec::from_iter(order), [0, 1, 5, 6, 7, 8]);
    }
}

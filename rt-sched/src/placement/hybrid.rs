//! Placement by workers whose own tasks create tasks: each [`Spawner`] decides from its copy of a
//! [`Table`], and waits for nobody.
//!
//! The target is drawn at random, since copies that agree would all choose the same minimum. The
//! weights, and one counter for each pair of spawner and target, are our reading of the paper.

/// The chance that each worker is drawn, in proportion to `1 / (1 + tasks)`.
///
/// ```
/// let chances = rt_sched::placement::hybrid::chances(&[0, 1, 3]);
/// assert_eq!(chances, [4.0 / 7.0, 2.0 / 7.0, 1.0 / 7.0]);
/// ```
pub fn chances(tasks: &[u32]) -> Vec<f64> {
    let weights = tasks.iter().map(|&tasks| 1.0 / (1.0 + f64::from(tasks)));
    let sum: f64 = weights.clone().sum();
    weights.map(|weight| weight / sum).collect()
}

pub(super) fn draw(tasks: &[u32], random: &mut fastrand::Rng) -> Option<usize> {
    let mut left = random.f64();
    let drawn = chances(tasks).into_iter().position(|chance| {
        left -= chance;
        left < 0.0
    });
    // Rounding can leave the sum of the chances just under 1.
    drawn.or(tasks.len().checked_sub(1))
}

/// How many running tasks each worker has placed on each. A row has one writer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Table(Vec<Vec<u32>>);

impl Table {
    /// A table of idle workers.
    pub fn new(workers: usize) -> Self {
        Self(vec![vec![0; workers]; workers])
    }

    /// The tasks that each worker runs, whoever placed them.
    pub fn tasks(&self) -> Vec<u32> {
        (0..self.0.len()).map(|target| self.0.iter().map(|row| row[target]).sum()).collect()
    }
}

/// One worker's view. All tables that it is given must be of the same workers.
#[derive(Clone, Debug)]
pub struct Spawner {
    worker: usize,
    copy: Table,
    random: fastrand::Rng,
}

impl Spawner {
    /// The view of `worker`, which starts from `table`.
    pub fn new(worker: usize, table: &Table, seed: u64) -> Self {
        Self { worker, copy: table.clone(), random: fastrand::Rng::with_seed(seed) }
    }

    /// Draws a target from the copy, and counts a task there.
    pub fn place(&mut self) -> Option<usize> {
        let target = draw(&self.copy.tasks(), &mut self.random)?;
        self.copy.0[self.worker][target] += 1;
        Some(target)
    }

    /// Notes the end of a task that this spawner placed on `target`.
    pub fn ended(&mut self, target: usize) {
        let count = &mut self.copy.0[self.worker][target];
        *count = count.saturating_sub(1);
    }

    /// Writes this spawner's row, and no other, to the global table.
    pub fn publish(&self, global: &mut Table) {
        global.0[self.worker].clone_from(&self.copy.0[self.worker]);
    }

    /// Takes the others' rows from a table that the master has pushed. Its own may be stale there.
    pub fn receive(&mut self, pushed: &Table) {
        let mut copy = pushed.clone();
        self.publish(&mut copy);
        self.copy = copy;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spawners_with_stale_copies_lose_none_of_each_others_counts() {
        let mut global = Table::new(3);
        let stale = global.clone();
        let mut spawners = [0, 1].map(|worker| Spawner::new(worker, &global, worker as u64));
        let mut placed = vec![0; 3];
        for turn in 0..30 {
            let spawner = &mut spawners[turn % 2];
            spawner.receive(if turn % 3 == 0 { &global } else { &stale });
            let target = spawner.place().unwrap();
            if turn % 5 == 0 {
                spawner.ended(target)
            } else {
                placed[target] += 1
            }
            spawner.publish(&mut global);
        }
        assert_eq!(global.tasks(), placed);
        assert!(placed.iter().all(|&tasks| tasks > 3), "{placed:?}");
    }
}

//! The policies by which a master places tasks: [`Placer`].
//!
//! The paper gives no formula for the two load averages, nor any tie-break. Those are ours.

use std::time::Duration;

use rt_policy::Placement;

use super::hybrid;
use crate::tasks::wire::Load;

/// How often Linux refreshes its load averages.
pub(super) const LOAD_REFRESH: Duration = Duration::from_secs(5);

/// The share of the one-minute load average that outlasts a refresh.
pub(super) fn decay() -> f64 {
    (-LOAD_REFRESH.as_secs_f64() / 60.0).exp()
}

#[derive(Clone, Copy, Debug, Default)]
struct Worker {
    cores: f64,
    running: u32,
    load: Option<Load>,
    /// The load average of the report before.
    earlier_average: f64,
    /// The tasks sent since the last report.
    sent: f64,
}

impl Worker {
    fn load(&self) -> Load {
        self.load.unwrap_or_default()
    }

    fn expected_cpu(&self) -> f64 {
        self.load().cpu.get() + self.sent / self.cores
    }

    fn queue(&self) -> f64 {
        self.load().average.max(self.load().run_queue)
    }

    /// The kernel's rule for the average, solved for the length of the queue.
    fn implied_queue(&self) -> f64 {
        ((self.load().average - decay() * self.earlier_average) / (1.0 - decay())).max(0.0)
    }
}

/// A master's table of its workers, which the caller numbers from 0.
///
/// A method that is given a worker which was never [added](Self::add_worker) panics.
#[derive(Clone, Debug)]
pub(super) struct Placer {
    /// It may be changed at any time.
    pub(super) placement: Placement,
    workers: Vec<Worker>,
    /// The worker after the one that was chosen last.
    turn: usize,
    random: fastrand::Rng,
}

impl Placer {
    /// A table with no workers. The seed serves [`Placement::Hybrid`].
    pub(super) fn new(placement: Placement, seed: u64) -> Self {
        Self { placement, workers: Vec::new(), turn: 0, random: fastrand::Rng::with_seed(seed) }
    }

    /// Enters an idle worker, in the place of any that had its number.
    pub(super) fn add_worker(&mut self, worker: usize, cores: usize) {
        self.workers.resize(self.workers.len().max(worker + 1), Worker::default());
        self.workers[worker] = Worker { cores: cores.max(1) as f64, ..Worker::default() };
    }

    /// Takes a worker's report.
    pub(super) fn report(&mut self, worker: usize, load: Load) {
        let worker = &mut self.workers[worker];
        worker.earlier_average = worker.load.replace(load).unwrap_or(load).average;
        worker.sent = 0.0;
    }

    /// Notes that one of a worker's tasks is over.
    pub(super) fn ended(&mut self, worker: usize) {
        let running = &mut self.workers[worker].running;
        *running = running.saturating_sub(1);
    }

    /// Chooses one of `among`, if there are any, and counts a task as sent to it. The first two
    /// policies break ties in turn, and the others by the order of `among`.
    pub(super) fn place(&mut self, among: &[usize]) -> Option<usize> {
        let (workers, all) = (&self.workers, among.iter().copied());
        let wait = |worker: usize| (worker + workers.len() - self.turn) % workers.len();
        let lowest = |figure: &dyn Fn(&Worker) -> f64| {
            all.clone().min_by(|&a, &b| figure(&workers[a]).total_cmp(&figure(&workers[b])))
        };
        let evened = |queue: fn(&Worker) -> f64| {
            lowest(&Worker::expected_cpu)
                .filter(|&worker| workers[worker].expected_cpu() < 1.0)
                .or_else(|| lowest(&|worker| (queue(worker) + worker.sent) / worker.cores))
        };
        let chosen = match self.placement {
            Placement::RoundRobin => all.min_by_key(|&worker| wait(worker)),
            Placement::CpuLoadOnDemand | Placement::CpuLoadPeriodic => {
                lowest(&|worker| worker.load().cpu.get())
            }
            Placement::LoadAvg => evened(Worker::queue),
            Placement::AccelLoadAvg => evened(Worker::implied_queue),
            Placement::Hybrid => {
                let tasks = Vec::from_iter(all.map(|worker| workers[worker].running));
                hybrid::draw(&tasks, &mut self.random).map(|drawn| among[drawn])
            }
            Placement::ThreadLoad => {
                all.min_by_key(|&worker| (workers[worker].running, wait(worker)))
            }
        }?;
        self.turn = chosen + 1;
        self.workers[chosen].running += 1;
        self.workers[chosen].sent += 1.0;
        Some(chosen)
    }
}

/// The paper's best time between periodic reports, `sqrt(gap * (2 * measuring + round_trip) / 2)`.
///
/// The paper divides the last task's arrival by the number of tasks, which nobody knows beforehand:
/// give the mean `gap` so far. The result is never less than one report takes.
pub(super) fn best_period(gap: Duration, measuring: Duration, round_trip: Duration) -> Duration {
    let cost = 2.0 * measuring.as_secs_f64() + round_trip.as_secs_f64();
    Duration::try_from_secs_f64((gap.as_secs_f64() * cost / 2.0).sqrt())
        .unwrap_or(Duration::MAX)
        .max(measuring.saturating_add(round_trip))
}

#[cfg(test)]
mod tests {
    use rt_core::Fraction;

    use super::*;

    /// Workers of two cores, and the (CPU load, load average, run queue) that each has reported.
    fn placer(placement: Placement, reports: &[&[(f64, f64, f64)]]) -> Placer {
        let mut placer = Placer::new(placement, 1);
        for (worker, reports) in reports.iter().enumerate() {
            placer.add_worker(worker, 2);
            for &(cpu, average, queue) in *reports {
                placer.report(
                    worker,
                    Load { cpu: Fraction::clamped(cpu), average, run_queue: queue },
                );
            }
        }
        placer
    }

    fn burst<const N: usize>(placer: &mut Placer, among: &[usize]) -> [usize; N] {
        std::array::from_fn(|_| placer.place(among).unwrap())
    }

    #[test]
    fn thread_load_is_round_robin_until_a_task_ends() {
        let [mut turns, mut threads] = [Placement::RoundRobin, Placement::ThreadLoad]
            .map(|placement| placer(placement, &[&[], &[], &[]]));
        for placer in [&mut turns, &mut threads] {
            assert_eq!(burst(placer, &[0, 1, 2]), [0, 1, 2, 0, 1, 2, 0]);
            placer.ended(2);
        }
        assert_eq!([turns.place(&[0, 1, 2]), threads.place(&[0, 1, 2])], [Some(1), Some(2)]);
        assert_eq!((burst(&mut turns, &[0, 1]), turns.place(&[])), ([0, 1, 0], None));
    }

    #[test]
    fn a_burst_piles_up_under_cpu_load_and_spreads_under_the_load_average() {
        let reports: [&[_]; 2] = [&[(0.6, 6.0, 1.0)], &[(0.2, 0.5, 3.0)]];
        assert_eq!(burst(&mut placer(Placement::CpuLoadPeriodic, &reports), &[0, 1]), [1; 4]);
        // Three tasks fill the CPUs. Then the queues are 6 + 1 and 3 + 2.
        let mut by_average = placer(Placement::LoadAvg, &reports);
        assert_eq!(burst(&mut by_average, &[0, 1]), [1, 0, 1, 1, 1, 0, 1]);
        by_average.report(0, Load::default());
        assert_eq!(burst(&mut by_average, &[0, 1]), [0, 0]);
    }

    #[test]
    fn the_accelerated_average_prefers_a_high_load_that_falls_to_a_low_one_that_rises() {
        let after = |average: f64, queue: f64| average * decay() + queue * (1.0 - decay());
        let falling = [(1.0, 9.0, 2.0), (1.0, after(9.0, 2.0), 2.0)];
        let rising = [(1.0, 1.0, 2.0), (1.0, after(1.0, 5.5), 2.0)];
        let place = |placement| burst(&mut placer(placement, &[&falling, &rising]), &[0, 1]);
        assert_eq!(place(Placement::LoadAvg), [1; 5]);
        assert_eq!(place(Placement::AccelLoadAvg), [0, 0, 0, 0, 1]);
    }

    #[test]
    fn hybrid_draws_only_among_those_offered_and_mostly_the_idle() {
        let mut placer = placer(Placement::Hybrid, &[&[], &[], &[]]);
        burst::<3>(&mut placer, &[2]);
        let mut drawn = [0; 3];
        for _ in 0..5000 {
            let worker = placer.place(&[1, 2]).unwrap();
            placer.ended(worker);
            drawn[worker] += 1;
        }
        assert!(drawn[0] == 0 && (3900..4100).contains(&drawn[1]), "{drawn:?}");
    }

    #[test]
    fn the_period_is_the_papers_but_no_less_than_a_report_takes() {
        let period = |gap| best_period(gap, Duration::from_millis(30), Duration::from_millis(40));
        assert_eq!(period(Duration::from_secs(100) / 20), Duration::from_millis(500));
        assert_eq!(period(Duration::from_millis(1)), Duration::from_millis(70));
    }
}

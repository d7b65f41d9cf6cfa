//! What an engine knows of its machine and its threads: [`Gauge`].

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam_utils::CachePadded;
use rt_core::Fraction;
use rt_host::CoreTimes;

use super::wire::{Load, Status};
use crate::governor::process_time;

/// What a thread shows in the place of its task's index while it has none.
pub(super) const IDLE: usize = usize::MAX;

/// The kernel counts CPU time in ticks of 10 ms, so a shorter time than this shows little.
const SHORTEST: Duration = Duration::from_millis(40);

/// Time counts only while it is watched. A longer gap than this is a job that was frozen.
pub(super) const LONGEST_GAP: Duration = Duration::from_millis(500);

struct Thread {
    present: Arc<CachePadded<AtomicUsize>>,
    /// The map and the task that were last seen there, and for how long.
    seen: (u64, usize),
    age: Duration,
}

pub(super) struct Gauge {
    threads: Vec<Thread>,
    last_read: Instant,
    /// When the CPU was last measured, and the counters at that time.
    last_cpu: (Instant, Duration, Option<CoreTimes>),
    busy: Fraction,
    cores_in_use: f64,
}

impl Gauge {
    pub(super) fn new() -> Self {
        Self {
            threads: Vec::new(),
            last_read: Instant::now(),
            last_cpu: (Instant::now(), process_time(), rt_host::core_times()),
            busy: Fraction::default(),
            cores_in_use: 0.0,
        }
    }

    /// Gives a new thread the place where it shows its task.
    pub(super) fn watch(&mut self) -> Arc<CachePadded<AtomicUsize>> {
        let present = Arc::new(CachePadded::new(AtomicUsize::new(IDLE)));
        self.threads.push(Thread {
            present: Arc::clone(&present),
            seen: (0, IDLE),
            age: Duration::ZERO,
        });
        present
    }

    pub(super) fn read(&mut self, map: u64) -> Status {
        let now = Instant::now();
        let passed = (now - std::mem::replace(&mut self.last_read, now)).min(LONGEST_GAP);
        for thread in &mut self.threads {
            let seen = (map, thread.present.load(Relaxed));
            thread.age = if seen == thread.seen { thread.age + passed } else { Duration::ZERO };
            thread.seen = seen;
        }
        let busy = self.threads.iter().filter(|thread| thread.seen.1 != IDLE);
        let oldest = busy.max_by_key(|thread| thread.age).map(|thread| (thread.seen.1, thread.age));
        let load = self.load(now);
        Status { load, measuring: now.elapsed(), cores_in_use: self.cores_in_use, oldest }
    }

    fn load(&mut self, now: Instant) -> Option<Load> {
        let (then, used, times) = self.last_cpu;
        if now - then >= SHORTEST {
            self.last_cpu = (now, process_time(), rt_host::core_times());
            self.cores_in_use = self.last_cpu.1.saturating_sub(used).div_duration_f64(now - then);
            self.busy = self.last_cpu.2?.busy_since(times?).unwrap_or(self.busy);
        }
        // The averages are the whole machine's, of which this job may have a part.
        let (machine, share) =
            (rt_host::load_average()?, self.last_cpu.2?.share_of_machine().get());
        Some(Load {
            cpu: self.busy,
            average: machine.minute * share,
            run_queue: f64::from(machine.runnable) * share,
        })
    }
}

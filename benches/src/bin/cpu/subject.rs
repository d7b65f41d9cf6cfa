//! The programs that are limited. Each is this binary, started again.

use std::hint::{black_box, spin_loop};
use std::process::{Command, ExitCode};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};
use std::{env, thread};

use rt_progress::{Totals, meter};
use serde::{Deserialize, Serialize};

const VARIABLE: &str = "CPU_BENCH_SUBJECT";
/// The time between two inputs of [`Workload::Polling`], which is about twice that of one item.
const INPUT_EVERY: Duration = Duration::from_micros(400);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Workload {
    /// So many threads, each with items of its own.
    Busy(usize),
    /// Up to two workers, with independent items.
    Parallel,
    /// Up to two workers, whose items all need one spin lock.
    Contended,
    /// Two threads that spin until an instrument delivers the next item.
    Polling,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Subject {
    pub(crate) workload: Workload,
    pub(crate) warm_up: Duration,
    pub(crate) time: Duration,
}

/// For each second after the warm-up.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Rates {
    pub(crate) cores: f64,
    pub(crate) work: f64,
}

impl Subject {
    pub(crate) fn of_this_process() -> Option<Self> {
        Some(serde_json::from_str(&env::var(VARIABLE).ok()?).expect("a subject"))
    }

    pub(crate) fn command(self) -> Command {
        let mut command = Command::new(env::current_exe().expect("this binary"));
        command.env(VARIABLE, serde_json::to_string(&self).expect("plain data"));
        command
    }

    /// Prints its [`Rates`].
    pub(crate) fn run(self) -> ExitCode {
        let read =
            || (Instant::now(), rt_host::usage().expect("/proc").cpu_time, Totals::now().work());
        qoe::run(|rt| {
            let is_over = AtomicBool::new(false);
            let (start, end) = thread::scope(|scope| {
                scope.spawn(|| self.workload.run(rt, &is_over));
                thread::sleep(self.warm_up);
                let start = read();
                thread::sleep(self.time);
                let end = read();
                is_over.store(true, Relaxed);
                (start, end)
            });
            let time = end.0 - start.0;
            let cores = (end.1 - start.1).div_duration_f64(time);
            let rates = Rates { cores, work: (end.2 - start.2) / time.as_secs_f64() };
            println!("{}", serde_json::to_string(&rates)?);
            Ok(())
        })
    }
}

impl Workload {
    fn run(self, rt: &qoe::Runtime, is_over: &AtomicBool) {
        let items = || (0_u64..).take_while(|_| !is_over.load(Relaxed));
        let on_threads = |count: usize, work: &(dyn Fn(u64) + Sync)| {
            thread::scope(|scope| {
                (0..count).for_each(|_| drop(scope.spawn(|| items().for_each(work))))
            });
        };
        match self {
            Self::Busy(threads) => on_threads(threads, &compute),
            Self::Parallel => rt.workers(2).for_each(items(), compute),
            Self::Contended => {
                let is_locked = AtomicBool::new(false);
                rt.workers(2).for_each(items(), |item| {
                    while is_locked.load(Relaxed) || is_locked.swap(true, Acquire) {
                        spin_loop();
                    }
                    compute(item);
                    is_locked.store(false, Release);
                });
            }
            Self::Polling => {
                let (start, next) = (Instant::now(), AtomicU64::new(0));
                on_threads(2, &|_| {
                    let item = next.fetch_add(1, Relaxed);
                    while start.elapsed() < INPUT_EVERY * item as u32 {
                        spin_loop();
                    }
                    compute(item);
                });
            }
        }
    }
}

/// One item: a chain of arithmetic that takes a fraction of a millisecond.
fn compute(item: u64) {
    let mix = |x: u64, _| (x ^ (x >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    black_box((0..black_box(100_000)).fold(item | 1, mix));
    meter!("items").tick();
}

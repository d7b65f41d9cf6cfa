//! A program that takes data from an instrument, or computes. It is this binary, started again.

use std::hint::{black_box, spin_loop};
use std::process::ExitCode;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{env, thread};

use rt_progress::meter;
use serde::{Deserialize, Serialize};

const FLAG: &str = "--subject";
/// The instrument delivers an item this often, and keeps so many for a reader that is late.
const INPUT_EVERY: Duration = Duration::from_millis(1);
const BUFFER: u64 = 150;

/// Each has two threads.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Phase {
    /// They spin until the instrument has the next item, as MPI ranks wait by default.
    Poll,
    /// They sleep until it has.
    Sleep,
    /// They have all the items that they can do.
    Compute,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Subject {
    pub(crate) phases: Vec<Phase>,
    /// The seconds of each.
    pub(crate) length: f64,
}

impl Subject {
    pub(crate) fn of_this_process() -> Option<Self> {
        let subject = env::args().skip_while(|argument| argument != FLAG).nth(1)?;
        Some(serde_json::from_str(&subject).expect("a subject"))
    }

    pub(crate) fn command(&self) -> Vec<String> {
        let program = env::current_exe().expect("this binary").display().to_string();
        vec![program, FLAG.to_owned(), serde_json::to_string(self).expect("plain data")]
    }

    /// Runs until a signal ends it.
    pub(crate) fn run(&self) -> ExitCode {
        qoe::run(|_| {
            let (start, next) = (Instant::now(), AtomicU64::new(0));
            thread::scope(|scope| {
                scope.spawn(|| self.work(start, &next));
                self.work(start, &next)
            })
        })
    }

    fn work(&self, start: Instant, next: &AtomicU64) -> ! {
        loop {
            let elapsed = start.elapsed();
            let phase =
                self.phases[(elapsed.as_secs_f64() / self.length) as usize % self.phases.len()];
            if phase != Phase::Compute {
                let delivered = elapsed.div_duration_f64(INPUT_EVERY) as u64;
                next.fetch_max(delivered.saturating_sub(BUFFER), Relaxed);
                let due = start + INPUT_EVERY * next.fetch_add(1, Relaxed) as u32;
                if phase == Phase::Sleep {
                    thread::sleep(due.saturating_duration_since(Instant::now()));
                }
                while Instant::now() < due {
                    spin_loop();
                }
            }
            let mix = |x: u64, _| (x ^ (x >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            black_box((0..black_box(100_000)).fold(elapsed.as_nanos() as u64 | 1, mix));
            meter!("items").tick();
        }
    }
}

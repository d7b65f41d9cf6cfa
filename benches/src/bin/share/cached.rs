//! A program that works on values from a cache. It is this binary, started again.

use std::cell::Cell;
use std::fs::File;
use std::hint::black_box;
use std::io::{BufReader, Read};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;
use std::{env, iter};

use qoe::heap::{Bytes, Cache};
use rt_progress::meter;
use serde::{Deserialize, Serialize};

const FLAG: &str = "--cached";

/// Which keys it asks for.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Keys {
    /// Those in a file of 32-bit numbers, again and again.
    Trace(PathBuf),
    /// So many in turn.
    Loop(u32),
    /// Any of so many, where the number changes after each of so many seconds.
    Phases(Vec<u32>, f64),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Cached {
    pub(crate) keys: Keys,
    /// The KiB of each value.
    pub(crate) kib: usize,
    /// How many times as long it takes to compute a value as to use it.
    pub(crate) cost: usize,
}

fn mix(value: u64) -> u64 {
    (value ^ (value >> 29)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn digest(value: &[u64], sum: u64) -> u64 {
    value.iter().fold(sum, |sum, word| mix(sum ^ word))
}

impl Cached {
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
        qoe::run(|rt| {
            let (mut sum, mut saver) = rt.resume("sum", || 0_u64)?;
            let values = rt.cache("values", |_, value: &Vec<u64>| size_of_val(&value[..]).into());
            let start = Instant::now();
            for key in self.keys(&|| start.elapsed().as_secs_f64()) {
                sum = digest(&values.get(&key, || self.compute(key)), sum);
                meter!("accesses").tick();
                saver.safepoint(&sum)?;
            }
            Ok(())
        })
    }

    fn compute(&self, key: u32) -> Vec<u64> {
        let words = iter::successors(Some(u64::from(key) + 1), |word| Some(mix(*word)));
        words.step_by(self.cost).take(self.kib * 128).collect()
    }

    /// The seconds that it takes to use a value, and to compute one.
    pub(crate) fn costs(&self) -> (f64, f64) {
        let value = self.compute(0);
        let using = benches::per_operation(1, 20_000, || || digest(black_box(&value), 0));
        let computing = benches::per_operation(1, 2000, || || self.compute(black_box(0)));
        (using.0 / 1e9, computing.0 / 1e9)
    }

    /// Its mean rate over its first `seconds` with a cache of `size`, by a real cache in simulated time.
    pub(crate) fn simulate(
        &self,
        size: Bytes,
        (using, computing): (f64, f64),
        seconds: f64,
    ) -> f64 {
        let value = Bytes::from(self.kib * 1024 + size_of::<Vec<u64>>());
        let (cache, time) = (Cache::new(size, move |_, ()| value), Cell::new(0.0));
        let now = || time.get();
        let access = |key: &u32| {
            cache.get(key, || time.set(time.get() + computing));
            time.replace(time.get() + using) < seconds
        };
        self.keys(&now).take_while(access).count() as f64 / seconds
    }

    /// `now` gives the seconds since the start.
    fn keys<'a>(&'a self, now: &'a dyn Fn() -> f64) -> Box<dyn Iterator<Item = u32> + 'a> {
        match &self.keys {
            Keys::Trace(path) => Box::new(iter::repeat(path).flat_map(|path| {
                let (mut file, mut key) =
                    (BufReader::new(File::open(path).expect("a trace")), [0; 4]);
                iter::from_fn(move || {
                    file.read_exact(&mut key).ok().map(|()| u32::from_le_bytes(key))
                })
            })),
            Keys::Loop(count) => Box::new((0..*count).cycle()),
            Keys::Phases(counts, length) => {
                let mut random = fastrand::Rng::with_seed(1);
                Box::new(iter::repeat_with(move || {
                    let phase = (now() / length) as usize;
                    random.u32(..counts[phase % counts.len()])
                }))
            }
        }
    }
}

//! States with no `Array` in them, beside bincode. Each save is a run's first, with its trial.

use std::collections::HashMap;
use std::time::Duration;

use benches::{Contest, Row, Series, Suite, time};
use rt_checkpoint::{Array, Mode};
use rt_core::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::ours::{self, Ours};
use crate::{GIB, bare};

const ROUNDS: usize = 3;
const ROW: usize = 1 << 16;

/// The share of the peer's time that a state may take.
const NUMBERS: f64 = 0.6;
const RECORDS: f64 = 1.25;
const SCATTERED: f64 = 1.0;

#[derive(Serialize, Deserialize)]
struct Particle {
    x: f64,
    v: f64,
    id: u64,
}

pub(crate) fn compare(suite: &mut Suite, size: Bytes) {
    let float = |index: usize| (index as f64).sqrt();
    let each = |bytes: usize| 0..size.get() as usize / bytes;
    let mut cases = Cases { suite, size };
    cases.run("Vec<f64>", NUMBERS, || Vec::from_iter(each(8).map(float)));
    cases.run("Vec<f32>", NUMBERS, || Vec::from_iter(each(4).map(|it| float(it) as f32)));
    cases.run("Vec<Vec<f64>>", NUMBERS, || {
        Vec::from_iter(each(8 * ROW).map(|row| Vec::from_iter((row * ROW..).take(ROW).map(float))))
    });
    cases.run("Vec of structs", RECORDS, || {
        Vec::from_iter(each(24).map(|it| Particle { x: float(it), v: 0.5, id: it as u64 }))
    });
    cases.run("Vec<[f64; 3]>", RECORDS, || Vec::from_iter(each(24).map(|it| [float(it); 3])));
    cases.run("ndarray", RECORDS, || {
        ndarray::Array2::from_shape_fn((each(8 * ROW).len(), ROW), |(i, j)| float(i * ROW + j))
    });
    cases.run("HashMap<u64, f64>", SCATTERED, || -> HashMap<u64, f64> {
        // As many entries as a table of that size holds.
        (0..each(16).len() / 8 * 7).map(|it| (it as u64, float(it))).collect()
    });
    cases.run("Vec<String>", SCATTERED, || {
        Vec::from_iter(each(72).map(|it| format!("name-{it:020}")))
    });
}

#[derive(Clone, Copy)]
struct Cost {
    time: Duration,
    /// The most memory that the process had, beyond what it had before.
    memory: Bytes,
}

fn cost(work: impl FnOnce() -> Duration) -> Cost {
    let peak = || {
        let status = procfs::process::Process::myself().and_then(|process| process.status());
        Bytes::new(status.ok().and_then(|it| it.vmhwm).expect("the kernel gives the peak") << 10)
    };
    rt_core::operator::release_free_memory();
    std::fs::write("/proc/self/clear_refs", "5").expect("the peak can be reset");
    let before = peak();
    let time = work();
    Cost { time, memory: peak().saturating_sub(before) }
}

struct Cases<'a> {
    suite: &'a mut Suite,
    size: Bytes,
}

impl Cases<'_> {
    fn run<S: Serialize + DeserializeOwned + Default>(
        &mut self,
        name: &str,
        target: f64,
        make: impl FnOnce() -> S,
    ) {
        let (name, size) = (format!("ordinary {name} of {}", self.size), self.size);
        if !self.suite.wants(&name) {
            return;
        }
        let mut report = |row: Row, target: Option<f64>| {
            self.suite.report(target.filter(|_| size == GIB).into_iter().fold(row, Row::at_most));
        };
        let dir = tempfile::tempdir().expect("a folder for the peer");
        let (state, file, mut saved) = (make(), dir.path().join("by-hand"), None);
        let mut array = Array::<u8>::zeroed(size.get() as usize);
        array.fill(1);
        let saves = Contest::new()
            .enter("first save", || {
                saved = None;
                let mut ours = Ours::new(Mode::Serial);
                let cost = cost(|| ours.save(&state).durable);
                saved = Some(ours.close());
                cost
            })
            .enter("by hand", || {
                _ = std::fs::remove_file(&file);
                cost(|| time(|| bare::save_by_hand(&state, &file)))
            })
            .enter("raw direct write", || {
                cost(|| bare::DirectFile::create(dir.path()).timed_write(&array))
            })
            .run(ROUNDS);
        let (times, peaks) = (saves.map(|it| it.time), saves.map(|it| size + it.memory));
        report(
            Row::ratio(format!("{name}: until durable"), &times["first save"], &times["by hand"]),
            Some(target),
        );
        if target == NUMBERS {
            let floor = &times["raw direct write"];
            report(Row::ratio(format!("{name}: until durable"), &times["first save"], floor), None);
        }
        report(
            Row::ratio(format!("{name}: peak of a save"), &peaks["first save"], &peaks["by hand"]),
            Some(1.2),
        );

        if target == NUMBERS {
            let (mut ours, mut of_array) = (Ours::new(Mode::Copy), Ours::new(Mode::Copy));
            let pauses = Contest::new()
                .enter("copy", || ours.save(&state).pause)
                .enter("of an Array", || of_array.save(&array).pause)
                .warm_up()
                .run(ROUNDS);
            report(
                Row::ratio(format!("{name}: pause"), &pauses["copy"], &pauses["of an Array"]),
                Some(1.25),
            );
            drop((ours, of_array));
            let mut ours = Ours::new(Mode::Copy);
            let peak = Series::new("first copy", [size + cost(|| ours.save(&state).pause).memory]);
            let both = Series::new("the state and its encoding", [size + size]);
            report(Row::ratio(format!("{name}: peak of a copy"), &peak, &both), Some(1.1));
        }
        drop((state, array));

        let saved = saved.expect("there was a round");
        let restores = Contest::new()
            .enter("restore", || cost(|| time(|| ours::restore::<S>(saved.path()))))
            .enter("by hand", || {
                bare::evict(&file);
                cost(|| time(|| bare::restore_by_hand::<S>(&file)))
            })
            .run(ROUNDS);
        let (times, peaks) = (restores.map(|it| it.time), restores.map(|it| it.memory));
        report(
            Row::ratio(format!("{name}: restore"), &times["restore"], &times["by hand"]),
            Some(target),
        );
        report(
            Row::ratio(format!("{name}: peak of a restore"), &peaks["restore"], &peaks["by hand"]),
            Some(1.2),
        );
    }
}

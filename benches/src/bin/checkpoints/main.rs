//! Checkpoints beside what users write by hand, and beside the bare mechanisms.
//!
//! Files go beneath `TMPDIR`, which needs 30 GiB free on a real disk. The largest case needs 17 GiB of
//! memory.

mod bare;
mod lost;
mod ordinary;
mod ours;
mod state;

use std::cell::RefCell;
use std::time::Duration;

use benches::{Contest, Row, Series, Suite, time};
use rt_checkpoint::{Array, Mode};
use rt_core::Bytes;

use self::lost::Writes;
use self::ours::Ours;
use self::state::{Map, Subject};

const GIB: Bytes = Bytes::mib(1024);

fn main() {
    let mut suite = Suite::from_args();
    for size in [Bytes::mib(100), GIB, Bytes::mib(4096)] {
        costs::<Array<f64>>(&mut suite, size);
        ordinary::compare(&mut suite, size);
    }
    costs::<Vec<f64>>(&mut suite, GIB);
    costs::<Map>(&mut suite, GIB);
    for writes in [Writes::Dense, Writes::Scattered, Writes::Stretch] {
        lost::compare(&mut suite, GIB, writes);
    }
    increment(&mut suite);
    suite.finish();
}

/// The pause, the time until durable and the time to restore, with every chunk changed.
fn costs<S: Subject>(suite: &mut Suite, size: Bytes) {
    let name = format!("{} of {size}", S::NAME);
    if !suite.wants(&name) {
        return;
    }
    let rounds = if size > GIB || !S::IS_ARRAY { 3 } else { 5 };
    let dir = tempfile::tempdir().expect("a folder for the peers");
    let (state, file) = (RefCell::new(S::new(size)), dir.path().join("by-hand"));
    let changed = || {
        state.borrow_mut().change_every_chunk();
        state.borrow()
    };
    let mut report =
        |what: &str, ours: &Series<Duration>, peer: &Series<Duration>, target: Option<f64>| {
            let row = Row::ratio(format!("{name}: {what}"), ours, peer);
            suite.report(target.filter(|_| size == GIB).into_iter().fold(row, Row::at_most));
        };
    let for_arrays = |target: f64| S::IS_ARRAY.then_some(target);

    // Forks come first, while no other copy of the state lengthens them.
    let mut fork = Ours::<S>::new(Mode::Fork);
    let forks = Contest::new()
        .enter("fork", || fork.save(&changed()).pause)
        .enter("bare fork", || {
            let _state = changed();
            bare::Child::fork(|| ()).wait()
        })
        .warm_up()
        .run(rounds);
    drop(fork);

    let [mut copy, mut serial] = [Mode::Copy, Mode::Serial].map(Ours::<S>::new);
    let mut saves = Contest::new()
        .enter("copy", || copy.save(&changed()))
        .enter("serial", || serial.save(&changed()));
    if S::IS_ARRAY {
        saves = saves.enter("raw direct write", || {
            Save::blocking(bare::DirectFile::create(dir.path()).timed_write(changed().bytes()))
        });
    }
    let saves = saves.warm_up().run(rounds);
    let (pause, durable) = (saves.map(|save| save.pause), saves.map(|save| save.durable));
    drop(copy);

    // On its own, because its traffic through the page cache would slow whoever came next.
    let plain = state.into_inner().plain();
    let by_hand = Contest::new()
        .enter("by hand", || time(|| bare::save_by_hand(&plain, &file)))
        .warm_up()
        .run(rounds);
    let by_hand = &by_hand["by hand"];
    drop(plain);

    report("pause, fork", &forks["fork"], &forks["bare fork"], Some(1.2));
    report("pause, fork", &forks["fork"], by_hand, None);
    report("pause, copy", &pause["copy"], by_hand, None);
    let writer = if S::IS_ARRAY { &durable["raw direct write"] } else { by_hand };
    report("until durable, serial", &durable["serial"], writer, for_arrays(1.3));
    report("until durable, copy", &durable["copy"], writer, for_arrays(1.7));

    // We read from the disk in any case, so the page cache helps the peer alone.
    let saved = serial.close();
    let read_by_hand = || time(|| bare::restore_by_hand::<S::Plain>(&file));
    let mut restores = Contest::new()
        .enter("restore", || time(|| ours::restore::<S>(saved.path())))
        .enter("by hand, from the disk", || {
            bare::evict(&file);
            read_by_hand()
        })
        .enter("by hand, from the page cache", read_by_hand);
    if S::IS_ARRAY {
        restores = restores.enter("raw direct read", || time(|| bare::read_direct(&file)));
    }
    let restores = restores.warm_up().run(rounds);
    for peer in ["by hand, from the disk", "by hand, from the page cache"] {
        report("restore", &restores["restore"], &restores[peer], for_arrays(0.2));
    }
    if S::IS_ARRAY {
        report("restore", &restores["restore"], &restores["raw direct read"], None);
    }
}

#[derive(Clone, Copy)]
struct Save {
    pause: Duration,
    durable: Duration,
    /// All that was added to the folder.
    written: Bytes,
}

impl Save {
    fn blocking(time: Duration) -> Self {
        Self { pause: time, durable: time, written: Bytes::ZERO }
    }
}

fn increment(suite: &mut Suite) {
    let case = "increment of 1 GiB, when the same 5% stretch keeps changing";
    if !suite.wants(case) {
        return;
    }
    let (mut state, mut ours) = (<Array<f64>>::new(GIB), Ours::new(Mode::Auto));
    let written: Vec<Bytes> = (0..9)
        .map(|_| {
            Writes::Stretch.step(&mut state);
            ours.save(&state).written
        })
        .collect();
    // The first two start the two chains.
    let increments = Series::new("increment", written[2..].iter().copied());
    let full = Series::new("full image", written[2..].iter().map(|_| written[0]));
    suite.report(Row::ratio(case, &increments, &full));
}

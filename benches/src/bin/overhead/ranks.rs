//! An idle safe point of two ranks, beside agreeing at every step as a program would by hand.
//!
//! The ranks are threads that sum through shared memory, which is as fast as any MPI can be.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use benches::{Contest, Nanos, Row, Suite, time};
use rt_checkpoint::{Checkpointer, Config, Folder, Ranks};

const CASE: &str = "two ranks at a safe point";
const REPEATS: u32 = 200_000;

/// Each rank's number of sums so far, and its words for the last two.
#[derive(Default)]
struct World([(AtomicU64, [Mutex<Vec<u64>>; 2]); 2]);

impl World {
    fn sum(&self, rank: usize, words: &mut [u64]) {
        let (own, other) = (&self.0[rank], &self.0[1 - rank]);
        let round = own.0.load(Ordering::Relaxed);
        let slot = (round % 2) as usize;
        (*words).clone_into(&mut own.1[slot].lock().expect("no rank panics"));
        own.0.store(round + 1, Ordering::Release);
        while other.0.load(Ordering::Acquire) <= round {
            std::hint::spin_loop();
        }
        let theirs = other.1[slot].lock().expect("no rank panics");
        words.iter_mut().zip(&*theirs).for_each(|(word, theirs)| *word += theirs);
    }
}

/// The time of a step on rank 0.
fn step_time(by_hand: bool) -> Nanos {
    let (dir, world) = (tempfile::tempdir().expect("a folder"), Arc::<World>::default());
    let run = |rank: usize| {
        let lent = Arc::clone(&world);
        let ranks = Ranks::new(rank as u32, 2, move |words| lent.sum(rank, words));
        let locked = (rank == 0).then(|| Folder::lock(&dir).expect("the folder is new"));
        let checkpointer = (Folder::share(locked, &ranks).and_then(Folder::restore))
            .and_then(|restored| Checkpointer::start(restored, Config::default(), Arc::new(())))
            .expect("a new folder opens");
        let (state, mut saver) = checkpointer.resume("main", || 0_u64).expect("a new state");
        let took = match by_hand {
            true => time(|| (0..REPEATS).for_each(|_| world.sum(rank, &mut [0]))),
            false => time(|| (0..REPEATS).all(|_| saver.safepoint(&state).is_ok())),
        };
        checkpointer.conclude().expect("nobody else wants the folder");
        Nanos(took.as_nanos() as f64 / f64::from(REPEATS))
    };
    thread::scope(|scope| {
        scope.spawn(|| run(1));
        run(0)
    })
}

pub(crate) fn idle_safepoint(suite: &mut Suite) {
    if suite.wants(CASE) {
        let contest = Contest::new()
            .enter("safe point", || step_time(false))
            .enter("a sum at every step", || step_time(true));
        let times = contest.warm_up().run(21);
        suite.report(Row::ratio(CASE, &times["safe point"], &times["a sum at every step"]));
    }
}

//! The time that a running program loses to one checkpoint: the pause, and slower steps after it.

use std::cell::RefCell;
use std::hint::black_box;
use std::time::{Duration, Instant};

use benches::{Contest, Row, Suite, time};
use rt_checkpoint::{Array, Mode};
use rt_core::Bytes;

use crate::bare::{self, Child, DirectFile};
use crate::ours::Ours;
use crate::state::Subject;

/// The floats in a page of 4 KiB.
const PAGE: usize = 512;
/// How long undisturbed steps are timed for, before the checkpoint and after it.
const BASELINE: Duration = Duration::from_millis(300);

/// What one step of the program rewrites.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Writes {
    Dense,
    /// Every twentieth page, and so some of every huge page.
    Scattered,
    /// One twentieth, in one piece that is not aligned to chunks.
    Stretch,
}

impl Writes {
    pub(crate) fn step(self, array: &mut [f64]) {
        let rewrite = |floats: &mut [f64]| black_box(floats).iter_mut().for_each(|x| *x += 1.0);
        let len = array.len();
        match self {
            Self::Dense => rewrite(array),
            Self::Scattered => array.chunks_mut(PAGE).step_by(20).for_each(rewrite),
            Self::Stretch => rewrite(&mut array[len / 3..][..len / 20]),
        }
    }

    /// The mean time of an undisturbed step.
    fn baseline(self, array: &mut [f64]) -> Duration {
        let (start, mut steps) = (Instant::now(), 0);
        while start.elapsed() < BASELINE {
            self.step(array);
            steps += 1;
        }
        start.elapsed() / steps
    }

    /// Begins a checkpoint, steps until it is over and once more, and gives the time beyond what those
    /// steps take undisturbed.
    fn lost<C>(
        self,
        array: &mut Array<f64>,
        begin: impl FnOnce(&Array<f64>) -> C,
        is_busy: impl Fn(&mut C, &Array<f64>) -> bool,
    ) -> Duration {
        let before = self.baseline(array);
        let (start, mut steps) = (Instant::now(), 1);
        let mut checkpoint = begin(array);
        while is_busy(&mut checkpoint, array) {
            self.step(array);
            steps += 1;
        }
        self.step(array);
        let taken = start.elapsed();
        bare::mend(array);
        taken.saturating_sub((before + self.baseline(array)) / 2 * steps)
    }
}

pub(crate) fn compare(suite: &mut Suite, size: Bytes, writes: Writes) {
    let case = format!(
        "time lost in auto at {size}, {}",
        match writes {
            Writes::Dense => "dense writes",
            Writes::Scattered => "5% of pages, scattered",
            Writes::Stretch => "5% of pages, in one stretch",
        }
    );
    if !suite.wants(&case) {
        return;
    }
    let array = RefCell::new(<Array<f64>>::new(size));
    let mut buffer = array.borrow().clone();
    bare::hide_from_forks(&mut buffer);
    let dir = tempfile::tempdir().expect("a folder for the peers");
    let mut ours = Ours::new(Mode::Auto);
    let mut modes = Vec::new();

    let mut contest = Contest::new()
        .enter("auto", || {
            let saving = &mut ours;
            let begin = |_: &Array<f64>| {
                let saving = saving;
                saving.schedule();
                saving
            };
            let lost =
                writes.lost(&mut array.borrow_mut(), begin, |ours, array| ours.is_under_way(array));
            modes.push(ours.last().1.mode.to_string());
            lost
        })
        .enter("bare copy", || {
            let (file, buffer) = (&DirectFile::create(dir.path()), &mut buffer);
            std::thread::scope(|scope| {
                let begin = |array: &Array<f64>| {
                    buffer.copy_from_slice(array);
                    scope.spawn(move || file.timed_write(buffer.bytes()))
                };
                writes.lost(&mut array.borrow_mut(), begin, |writer, _| !writer.is_finished())
            })
        })
        .enter("bare fork", || {
            let (file, mut piece) = (DirectFile::create(dir.path()), Array::zeroed(6 << 20));
            let begin =
                |array: &Array<f64>| Child::fork(|| file.write_through(&mut piece, array.bytes()));
            writes.lost(&mut array.borrow_mut(), begin, |child, _| child.is_alive())
        });
    if writes == Writes::Dense {
        let (plain, file) = (array.borrow().plain(), dir.path().join("by-hand"));
        contest = contest.enter("by hand", move || time(|| bare::save_by_hand(&plain, &file)));
    }
    let lost = contest.warm_up().run(7);
    eprintln!("{case}: auto chose {}", modes.join(", "));

    let (copy, fork) = (&lost["bare copy"], &lost["bare fork"]);
    let better = if copy.median() <= fork.median() { copy } else { fork };
    suite.report(Row::ratio(&case, &lost["auto"], better).at_most(1.5));
    if writes == Writes::Dense {
        suite.report(Row::ratio(&case, &lost["auto"], &lost["by hand"]).at_most(0.2));
    }
}

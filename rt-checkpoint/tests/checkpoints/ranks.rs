//! Programs of several ranks. Here the ranks are threads, with collective calls that block as MPI's do.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;

use rt_checkpoint::{Checkpointer, Error, Folder, Mode, Ranks, Reason, inspect};
use serde::{Deserialize, Serialize, Serializer};
use tempfile::{TempDir, tempdir};

use crate::support::{MODES, PATIENCE, Run, config, saved};

/// Sums over `count` threads. It panics where MPI would hang, or mix up two calls.
#[derive(Default)]
struct World {
    /// The sum so far, the number of its terms, the number of sums made, and the last of them.
    sums: Mutex<(Vec<u64>, u32, u64, Vec<u64>)>,
    made: Condvar,
}

impl World {
    fn sum(&self, count: u32, words: &mut [u64]) {
        let mut sums = self.sums.lock().unwrap();
        let round = sums.2;
        assert!(sums.1 == 0 || sums.0.len() == words.len(), "the ranks are in different calls");
        sums.0.resize(words.len(), 0);
        sums.0.iter_mut().zip(&*words).for_each(|(sum, word)| *sum += word);
        sums.1 += 1;
        if sums.1 == count {
            *sums = (Vec::new(), 0, round + 1, std::mem::take(&mut sums.0));
            self.made.notify_all();
        }
        let (sums, wait) =
            self.made.wait_timeout_while(sums, PATIENCE, |it| it.2 == round).unwrap();
        assert!(!wait.timed_out(), "a rank never came");
        words.copy_from_slice(&sums.3);
    }
}

pub(crate) struct Rank<'a> {
    pub(crate) number: u32,
    pub(crate) run: Run,
    /// The program's own communication.
    exchange: &'a (dyn Fn(&mut [u64]) + Sync),
}

/// Runs `program` on each rank, with `keep` generations.
pub(crate) fn try_ranks<R: Send>(
    dir: &TempDir,
    (count, mode, keep): (u32, Mode, usize),
    program: impl Fn(&Rank<'_>) -> R + Sync,
) -> Vec<Result<R, Error>> {
    let world = Arc::<World>::default();
    let rank = |number| {
        let lent = Arc::clone(&world);
        let ranks = Ranks::new(number, count, move |words| lent.sum(count, words));
        ranks.check()?;
        let locked = (number == 0).then(|| Folder::lock(dir).unwrap());
        let mut config = config(mode);
        config.keep = keep.try_into().unwrap();
        let run = Run::from(Folder::share(locked, &ranks)?.restore()?, config);
        let rank = Rank { number, run, exchange: &|words| world.sum(count, words) };
        let result = program(&rank);
        if rank.run.stopped().is_none() {
            rank.run.conclude()?;
        }
        Ok(result)
    };
    thread::scope(|scope| {
        let all = Vec::from_iter((0..count).map(|number| scope.spawn(move || rank(number))));
        all.into_iter().map(|rank| rank.join().unwrap()).collect()
    })
}

/// What each of three ranks gives, which must be the same.
#[track_caller]
fn alike<R: Send + PartialEq + std::fmt::Debug>(
    dir: &TempDir,
    (mode, keep): (Mode, usize),
    program: impl Fn(&Rank<'_>) -> R + Sync,
) -> R {
    let mut all =
        Vec::from_iter(try_ranks(dir, (3, mode, keep), program).into_iter().map(Result::unwrap));
    assert!(all.iter().all(|one| *one == all[0]), "{all:?}");
    all.remove(0)
}

const USUAL: (Mode, usize) = (Mode::Serial, 2);

/// Leaves a generation at each of so many further steps.
fn save_steps(dir: &TempDir, steps: u64) -> u64 {
    alike(dir, USUAL, |rank| {
        let (mut step, mut saver) = rank.run.resume("step", || 0_u64).unwrap();
        let save = |_| {
            step += 1;
            saver.checkpoint(&step).unwrap()
        };
        (0..steps).map(save).fold(0, u64::max)
    })
}

fn resumed_step(dir: &TempDir) -> u64 {
    alike(dir, USUAL, |rank| rank.run.resume("step", || 0_u64).unwrap().0)
}

pub(crate) fn refusal(dir: &TempDir, count: u32) -> String {
    let all = try_ranks(dir, (count, Mode::Serial, 2), |_| ());
    Vec::from_iter(all.into_iter().map(|one| one.unwrap_err().to_string())).remove(0)
}

fn manifest(dir: &TempDir, rank: u32, generation: u64) -> PathBuf {
    let within = if rank == 0 { String::new() } else { format!("ranks/{rank}/") };
    dir.path().join(format!("{within}checkpoints/{generation:08}.manifest"))
}

fn whole(dir: &Path) -> Vec<u64> {
    let all = inspect::verify(dir).unwrap().into_iter();
    all.filter(|it| it.damage.is_none() && it.lacking.is_empty()).map(|it| it.number).collect()
}

#[test]
fn requests_that_reach_ranks_at_different_steps_give_cuts_at_one() {
    for (seed, mode) in (0..).zip(MODES) {
        let dir = tempdir().unwrap();
        let (last, generation) = alike(&dir, (mode, 100), |rank| {
            let mut random = fastrand::Rng::with_seed(seed * 3 + u64::from(rank.number));
            let (mut step, mut saver) = rank.run.resume("step", || 0_u64).unwrap();
            while saver.safepoint(&step).is_ok() {
                step += 1;
                if random.u8(..40) == 0 {
                    rank.run.alarm().checkpoint(Reason::Signal);
                }
                if u64::from(rank.number) == seed && rank.run.saves().len() >= 3 {
                    rank.run.alarm().stop(Reason::Limit);
                }
                let mut sum = [step];
                (rank.exchange)(&mut sum);
                assert_eq!(sum, [3 * step]);
            }
            let asked = (u64::from(rank.number) != seed).then_some((seed as u32, Reason::Limit));
            assert_eq!(rank.run.stopped_by(), asked);
            (step, rank.run.stopped().unwrap().unwrap())
        });
        let generations = whole(dir.path());
        assert!(generations.len() >= 4 && generations.last() == Some(&generation));
        assert_eq!(resumed_step(&dir), last);
        // Each of them, going back, has one step on all ranks.
        for generation in generations.into_iter().skip(1).rev() {
            fs::remove_file(manifest(&dir, 1, generation)).unwrap();
            assert!(resumed_step(&dir) < last);
        }
    }
}

#[test]
fn the_other_threads_of_a_rank_are_in_its_cut_and_their_safe_points_do_not_count() {
    let dir = tempdir().unwrap();
    let help = |run: &Checkpointer, joined: std::sync::mpsc::Sender<()>| {
        let (mut count, mut saver) = run.resume("helper", || 0_u64).unwrap();
        drop(joined);
        while saver.safepoint(&count).is_ok() {
            count += 1;
            thread::yield_now();
        }
    };
    let last = alike(&dir, (Mode::Copy, 2), |rank| {
        let (mut step, mut saver) = rank.run.resume("step", || 0_u64).unwrap();
        thread::scope(|scope| {
            let (run, (joined, wait)) = (&rank.run, std::sync::mpsc::channel());
            scope.spawn(move || help(run, joined));
            wait.recv().unwrap_err();
            while saver.safepoint(&step).is_ok() {
                step += 1;
                (0..rank.number).for_each(|_| _ = saver.blocking(&step, || ()));
                if step == 20 {
                    rank.run.alarm().stop(Reason::Signal);
                }
            }
        });
        step
    });
    assert_eq!(resumed_step(&dir), last);
    alike(&dir, USUAL, |rank| _ = rank.run.resume::<u64>("helper", saved).unwrap());
}

#[test]
fn all_go_back_past_a_part_that_is_missing_damaged_or_of_another_run() {
    let other = tempdir().unwrap();
    save_steps(&other, 2);
    let harms: [&dyn Fn(&TempDir); 4] = [
        &|dir| fs::remove_file(manifest(dir, 2, 2)).unwrap(),
        &|dir| fs::remove_file(manifest(dir, 0, 2)).unwrap(),
        &|dir| fs::write(manifest(dir, 1, 2), "rot").unwrap(),
        &|dir| {
            let (from, to) = (manifest(&other, 1, 2), manifest(dir, 1, 2));
            copy_tree(from.parent().unwrap(), to.parent().unwrap(), "00000002");
        },
    ];
    for harm in harms {
        let dir = tempdir().unwrap();
        save_steps(&dir, 2);
        harm(&dir);
        assert_eq!(resumed_step(&dir), 1);
        assert_eq!(save_steps(&dir, 1), 3, "no number is used twice");
        assert_eq!((resumed_step(&dir), whole(dir.path())), (2, vec![1, 3]));
    }
}

#[test]
fn a_torn_first_generation_starts_afresh_and_a_lost_rank_does_not() {
    let dir = tempdir().unwrap();
    save_steps(&dir, 1);
    fs::remove_file(manifest(&dir, 1, 1)).unwrap();
    assert_eq!(inspect::verify(dir.path()).unwrap()[0].lacking, [1]);
    assert_eq!(resumed_step(&dir), 0);

    save_steps(&dir, 2);
    fs::remove_dir_all(dir.path().join("ranks/2")).unwrap();
    assert!(refusal(&dir, 3).contains("3: rank 2 has no part of it"));
    assert!(manifest(&dir, 0, 2).exists() && manifest(&dir, 1, 3).exists());
}

#[derive(Deserialize)]
struct Fickle(u64, bool);

impl Serialize for Fickle {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Fickle(u64, bool);
        if self.1 {
            Err(serde::ser::Error::custom("not today"))
        } else {
            Fickle(self.0, false).serialize(out)
        }
    }
}

#[test]
fn while_one_rank_fails_to_save_all_keep_the_last_complete_generation() {
    let dir = tempdir().unwrap();
    alike(&dir, (Mode::Copy, 1), |rank| {
        let (_, mut saver) = rank.run.resume("step", || Fickle(0, false)).unwrap();
        saver.checkpoint(&Fickle(1, false)).unwrap();
        let state = Fickle(2, rank.number == 1);
        for _ in 0..3 {
            let error = saver.checkpoint(&state).unwrap_err().to_string();
            assert!(error.contains("rank 1: ") && error.contains("not today"), "{error}");
        }
        rank.run.alarm().stop(Reason::Signal);
        while saver.safepoint(&state).is_ok() {}
        assert!(rank.run.stopped().unwrap().unwrap_err().to_string().contains("rank 1: "));
        assert_eq!(rank.run.saves().len(), 1);
    });
    assert_eq!(inspect::verify(dir.path()).unwrap().len(), 1, "failed ones do not pile up");
    assert_eq!(alike(&dir, USUAL, |rank| rank.run.resume::<Fickle>("step", saved).unwrap().0.0), 1);
}

#[test]
fn another_number_of_ranks_is_refused_until_the_checkpoints_of_all_are_gone() {
    for clears in [false, true] {
        let dir = tempdir().unwrap();
        save_steps(&dir, 2);
        for count in [1, 2, 4] {
            assert!(refusal(&dir, count).contains(&format!("3 rank(s), and this one has {count}")));
        }
        let folder = Folder::lock(&dir).unwrap();
        match clears {
            true => drop(folder.retire().unwrap()),
            false => assert_eq!(whole(&folder.set_aside().unwrap().unwrap()), [1, 2]),
        }
        drop(folder);
        assert_eq!(resumed_step(&dir), 0);
    }
}

#[test]
fn ranks_that_end_apart_are_told_so_and_nothing_hangs() {
    let warned = try_ranks(&tempdir().unwrap(), (2, Mode::Copy, 2), |rank| {
        let (step, mut saver) = rank.run.resume("step", || 0_u64).unwrap();
        (0..10 + 200 * rank.number).for_each(|_| saver.safepoint(&step).unwrap());
        rank.run.warnings("a rank has ended before the others")
    });
    assert_eq!(Vec::from_iter(warned.into_iter().map(Result::unwrap)), [0, 1]);
}

#[test]
fn a_sum_that_does_not_add_is_refused() {
    for (rank, count) in [(0, 2), (1, 1), (0, 0)] {
        assert!(matches!(Ranks::new(rank, count, |_| {}).check(), Err(Error::BadRanks { .. })));
    }
}

pub(crate) fn copy_tree(from: &Path, to: &Path, prefix: &str) {
    fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy_tree(&entry.path(), &to.join(entry.file_name()), prefix);
        } else if entry.file_name().to_str().unwrap().starts_with(prefix) {
            fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
        }
    }
}

/// Of its two generations, rank 2 has only the first.
#[test]
fn the_sample_of_three_ranks_opens_at_its_complete_generation() {
    let dir = tempdir().unwrap();
    copy_tree(Path::new("tests/samples/v1-ranks"), dir.path(), "");
    assert_eq!((whole(dir.path()), resumed_step(&dir)), (vec![1], 1));
}

#[test]
fn all_ranks_go_on_saving_after_a_purge_and_leave_no_gate() {
    let (dir, bin) = (tempdir().unwrap(), tempdir().unwrap());
    alike(&dir, USUAL, |rank| {
        let (_, mut saver) = rank.run.resume("step", || 0_u64).unwrap();
        saver.checkpoint(&1).unwrap();
        (rank.exchange)(&mut [0]);
        if rank.number == 0 {
            fs::rename(&dir, bin.path().join("purged")).unwrap();
        }
        (rank.exchange)(&mut [0]);
        saver.checkpoint(&2).unwrap()
    });
    assert_eq!(dir.path().join("owners").read_dir().unwrap().count(), 0);
    assert_eq!(resumed_step(&dir), 2);
}

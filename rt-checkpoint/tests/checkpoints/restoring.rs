//! Folders: locks, damage, moving, stored formats, and states whose type has changed.

use std::fs;
use std::io::Write;
use std::path::Path;

use rt_checkpoint::{Array, Error, Folder, Migrations, Mode, inspect};
use serde::{Deserialize, Serialize};
use tempfile::{TempDir, tempdir};

use crate::support::{Run, copy_of, saved};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Before {
    grid: Array<u8>,
    step: u32,
}

fn with_steps(steps: u32) -> TempDir {
    let dir = tempdir().unwrap();
    let run = Run::start(&dir, Mode::Serial);
    let (mut state, mut saver) =
        run.resume("main", || Before { grid: vec![9; 2 << 20].into(), step: 0 }).unwrap();
    for _ in 0..steps {
        state.step += 1;
        saver.checkpoint(&state).unwrap();
    }
    dir
}

fn damage(dir: &TempDir, generation: u64) {
    let entries = dir.path().join("checkpoints").read_dir().unwrap().map(Result::unwrap);
    let prefix = format!("{generation:08}-");
    let pack =
        entries.into_iter().find(|entry| entry.file_name().to_str().unwrap().starts_with(&prefix));
    fs::File::options().write(true).open(pack.unwrap().path()).unwrap().write_all(b"rot").unwrap();
}

#[test]
fn a_folder_has_one_owner_at_a_time() {
    let dir = tempdir().unwrap();
    let first = Folder::lock(&dir).unwrap();
    assert!(matches!(Folder::lock(dir.path().join(".")), Err(Error::Busy { .. })));
    drop(first);
    Folder::lock(&dir).unwrap();
}

#[test]
fn an_owner_whose_gate_a_successor_has_removed_can_change_nothing() {
    let dir = with_steps(1);
    let (folder, file) = (Folder::lock(&dir).unwrap(), dir.path().join("run.json"));
    folder.fence().write(&file, b"before").unwrap();
    assert!(!folder.fence().is_lost());
    // None of the calls below looks before it acts, so this stands for a takeover at any moment.
    let gate = dir.path().join("owners").read_dir().unwrap().next().unwrap().unwrap();
    fs::create_dir(gate.path().with_file_name("0-0-1-2-3-4-5")).unwrap();
    fs::remove_dir(gate.path()).unwrap();

    folder.fence().write(&file, b"after").unwrap_err();
    folder.fence().remove(&file).unwrap_err();
    folder.set_aside().unwrap_err();
    assert!(folder.retire().unwrap_err().to_string().contains("taken the folder over"));
    assert_eq!(fs::read(&file).unwrap(), b"before");
    assert_eq!(inspect::verify(dir.path()).unwrap()[0].damage, None);
}

#[test]
fn a_damaged_checkpoint_is_reported_and_the_older_one_used() {
    let dir = copy_of(with_steps(2));
    damage(&dir, 2);
    let damaged: Vec<bool> =
        inspect::verify(dir.path()).unwrap().iter().map(|g| g.damage.is_some()).collect();
    assert_eq!(damaged, [false, true]);

    let run = Run::start(&dir, Mode::Serial);
    let (state, mut saver) = run.resume::<Before>("main", saved).unwrap();
    assert_eq!((state.step, run.warnings("checkpoint 2 is damaged")), (1, 1));
    saver.checkpoint(&state).unwrap();
    let kept: Vec<u64> = inspect::verify(dir.path()).unwrap().iter().map(|g| g.number).collect();
    assert_eq!(kept, [1, 3]);
}

#[test]
fn with_every_checkpoint_damaged_nothing_starts_and_the_files_stay() {
    let dir = with_steps(2);
    damage(&dir, 1);
    damage(&dir, 2);
    assert!(matches!(Folder::lock(&dir).unwrap().restore(), Err(Error::Damaged { .. })));
    assert_eq!(dir.path().join("checkpoints").read_dir().unwrap().count(), 4);
}

#[test]
fn checkpoints_are_set_aside_whole_and_those_of_a_finished_run_only_until_the_next() {
    let dir = with_steps(1);
    let folder = Folder::lock(&dir).unwrap();
    let aside = folder.set_aside().unwrap().unwrap();
    assert_eq!(inspect::verify(&aside).unwrap()[0].damage, None);
    assert!(folder.restore().unwrap().checkpoint().is_none());

    for step in 1..=2_u8 {
        let run = Run::start(&dir, Mode::Serial);
        run.resume("main", || 0).unwrap().1.checkpoint(&step).unwrap();
        drop(run);
        let previous = Folder::lock(&dir).unwrap().retire().unwrap().unwrap();
        assert_eq!(
            (previous.file_name().unwrap().to_str(), inspect::verify(&previous).unwrap().len()),
            (Some("checkpoints-previous"), 1)
        );
    }
}

#[test]
fn a_changed_type_is_refused_by_field_loses_nothing_and_can_be_migrated() {
    #[derive(Debug, Serialize, Deserialize)]
    struct After {
        grid: Array<u8>,
        step: u64,
    }
    let dir = with_steps(1);
    let run = Run::start(&dir, Mode::Copy);
    let error = run.resume::<After>("main", saved).unwrap_err().to_string();
    assert!(error.contains("step") && error.contains("migration"), "{error}");
    let (other, mut saver) = run.resume("other", || 0_u8).unwrap();
    for _ in 0..3 {
        saver.checkpoint(&other).unwrap();
    }
    drop((saver, run));

    let migrations = Migrations::new()
        .from(|(): ()| unreachable!("it was never a unit"))
        .from(|old: Before| After { grid: old.grid, step: u64::from(old.step) + 100 });
    let (state, _) = Run::start(&dir, Mode::Copy).resume_with("main", migrations, saved).unwrap();
    assert_eq!((state.step, state.grid[12345], state.grid.len()), (101, 9, 2 << 20));
}

#[test]
fn a_name_serves_once_in_a_run() {
    let dir = tempdir().unwrap();
    let run = Run::start(&dir, Mode::Copy);
    drop(run.resume("case", || 1_u8).unwrap());
    assert!(matches!(run.resume("case", || 2_u8), Err(Error::NameTaken { .. })));
}

/// Cargo runs tests in the package's folder.
const SAMPLE: &str = "tests/samples/v1";

/// The sample has two compressed generations, with a state, a channel and a file.
#[test]
fn the_sample_of_format_1_opens_whole() {
    let dir = copy_of(SAMPLE);
    assert!(
        inspect::verify(dir.path()).unwrap().iter().all(|generation| generation.damage.is_none())
    );
    let run = Run::start(&dir, Mode::Copy);
    let (state, mut saver) = run.resume::<Before>("main", saved).unwrap();
    assert!(
        state == Before { grid: Array::from_fn(2 << 20, |index| (index % 251) as u8), step: 3 }
    );
    let (sender, receiver) = run.channel::<String>("queue", 4).unwrap();
    drop(sender);
    assert_eq!(receiver.recv(&mut saver, &state).unwrap().as_deref(), Some("in flight"));
    let input = run.input(Path::new(SAMPLE).join("input.txt")).unwrap();
    assert_eq!(input.lines().next().unwrap().unwrap(), "second");
}

#[test]
fn a_write_that_fails_leaves_nothing_in_the_gate() {
    let dir = tempdir().unwrap();
    let folder = Folder::lock(&dir).unwrap();
    folder.fence().write(&dir.path().join("absent/run.json"), b"{}").unwrap_err();
    let gate = dir.path().join("owners").read_dir().unwrap().next().unwrap().unwrap();
    assert_eq!(gate.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_change_that_finds_its_gate_purged_makes_another_with_a_new_name() {
    let dir = tempdir().unwrap();
    let (folder, file) = (Folder::lock(&dir).unwrap(), dir.path().join("run.json"));
    let purge = || {
        let gate = dir.path().join("owners").read_dir().unwrap().next().unwrap().unwrap().path();
        fs::remove_dir(&gate).unwrap();
        gate
    };
    let first = purge();
    folder.fence().write(&file, b"{}").unwrap();
    assert_ne!(purge(), first);
    folder.fence().remove(&file).unwrap();
    assert!(!folder.fence().is_lost() && !file.exists());
}

//! States that are the program's own memory, and states that a hook puts together.

use std::sync::atomic::{AtomicUsize, Ordering};

use rt_checkpoint::{Mode, Reason, Region};

use crate::support::{MODES, Run, saved, until};

/// One region lies outside the body and is no whole number of chunks, one lies within it, and one is empty.
#[derive(Clone, Debug, PartialEq)]
struct Memory {
    grid: Vec<f64>,
    waves: Vec<[f32; 2]>,
    step: [u64; 1],
}

const GRID: [usize; 2] = [1100, 1001];

impl Memory {
    fn at(step: u64) -> Self {
        let grid = (0..GRID[0] * GRID[1]).map(|index| (index as u64 * step) as f64).collect();
        Self { grid, waves: vec![[step as f32, -1.0]; 7], step: [step] }
    }

    fn regions(&mut self) -> Vec<Region<'_>> {
        vec![
            Region::new("step", &mut self.step),
            Region::new("grid", &mut self.grid).column_major(&GRID),
            Region::new("waves", &mut self.waves),
            Region::new::<u8>("nothing", &mut []),
        ]
    }
}

fn save(dir: &tempfile::TempDir, mode: Mode, step: u64) {
    let (run, mut memory) = (Run::start(dir, mode), Memory::at(step));
    let found = run.resume_regions("main").unwrap();
    assert!(!found.exist() && found.shape("grid").is_none());
    let mut saver = found.restore(memory.regions()).unwrap();
    assert_eq!(memory, Memory::at(step));
    saver.checkpoint(memory.regions()).unwrap();
    assert_eq!(run.last_save().mode, mode);
}

#[test]
fn regions_come_back_in_place_from_every_mode() {
    for mode in MODES {
        let dir = tempfile::tempdir().unwrap();
        save(&dir, mode, 3);
        let (run, mut memory) = (Run::start(&dir, mode), Memory::at(0));
        let found = run.resume_regions("main").unwrap();
        assert_eq!(found.shape("grid"), Some(&GRID[..]));
        found.restore(memory.regions().into_iter().rev()).unwrap().discard();
        assert!(memory == Memory::at(3), "{mode}");
    }
}

#[test]
fn regions_that_do_not_fit_are_refused_by_name_with_nothing_overwritten() {
    let dir = tempfile::tempdir().unwrap();
    save(&dir, Mode::Serial, 3);
    let (run, mut memory) = (Run::start(&dir, Mode::Serial), Memory::at(0));
    type Change = fn(&mut Vec<Region<'_>>);
    let changes: [(Change, &str); 6] = [
        (|all| _ = all.remove(2), "\"waves\" was saved, but the program has none"),
        (|all| all.push(Region::new::<u8>("new", &mut [])), "\"new\" is not in the checkpoint"),
        (|all| all.push(Region::new::<u8>("step", &mut [])), "two regions have the name \"step\""),
        (
            |all| all[3] = Region::new::<i8>("nothing", &mut []),
            "saved as u8 in the shape [0], and is now i8",
        ),
        (
            |all| reshape(all, &GRID),
            "[1100, 1001], by columns, and is now f64 in the shape [1100, 1001]",
        ),
        (|all| reshape(all, &[5, 5]), "has 1101100 elements, which is not the shape [5, 5]"),
    ];
    fn reshape(all: &mut Vec<Region<'_>>, shape: &[usize]) {
        let grid = all.remove(1);
        all.push(grid.row_major(shape));
    }
    for (change, cause) in changes {
        let mut regions = memory.regions();
        change(&mut regions);
        let error = run.resume_regions("main").unwrap().restore(regions).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
        assert!(memory == Memory::at(0), "{cause}");
    }
    assert!(run.resume("main", saved::<u64>).is_err());
    run.resume_regions("main").unwrap().restore(memory.regions()).unwrap().discard();
    assert!(memory == Memory::at(3));
}

#[test]
fn a_serde_state_is_not_taken_for_regions() {
    let dir = tempfile::tempdir().unwrap();
    let run = Run::start(&dir, Mode::Serial);
    run.resume("main", || 0_u8).unwrap().1.checkpoint(&7).unwrap();
    drop(run);
    let error = Run::start(&dir, Mode::Serial).resume_regions("main").unwrap_err().to_string();
    assert!(error.contains("saved as u8"), "{error}");
}

#[test]
#[allow(unsafe_code)]
fn a_region_in_shared_memory_is_never_left_to_a_forked_child() {
    let (access, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
    // SAFETY: the mapping is new, checked, and never removed.
    let shared: &mut [u8] = unsafe {
        let start = libc::mmap(std::ptr::null_mut(), 4096, access, flags, -1, 0);
        assert_ne!(start, libc::MAP_FAILED);
        std::slice::from_raw_parts_mut(start.cast(), 4096)
    };
    let dir = tempfile::tempdir().unwrap();
    let run = Run::start(&dir, Mode::Fork);
    let mut saver = run.resume_regions("main").unwrap().restore([]).unwrap();
    saver.checkpoint([Region::new("window", shared)]).unwrap();
    assert_eq!((run.last_save().mode, run.warnings("shared memory")), (Mode::Serial, 1));
}

#[test]
fn a_hook_runs_on_its_own_thread_and_only_when_its_state_is_needed() {
    for mode in MODES {
        let dir = tempfile::tempdir().unwrap();
        let (run, begun) = (Run::start(&dir, mode), AtomicUsize::new(0));
        let work = |name: &str| {
            let (_, mut saver) = run.resume(name, || (0_u32, String::new())).unwrap();
            let (owner, text, mut calls) = (std::thread::current().id(), name.to_owned(), 0_u32);
            let mut pass = || {
                let hook = || {
                    assert_eq!(std::thread::current().id(), owner);
                    calls += 1;
                    (calls, &text)
                };
                saver.safepoint_with(hook).unwrap();
            };
            (0..1000).for_each(|_| pass());
            begun.fetch_add(1, Ordering::SeqCst);
            until(|| {
                pass();
                !run.saves().is_empty()
            });
            saver.discard();
        };
        std::thread::scope(|scope| {
            for name in ["left", "right"] {
                scope.spawn(move || work(name));
            }
            until(|| begun.load(Ordering::SeqCst) == 2);
            run.alarm().checkpoint(Reason::Call);
        });
        drop(run);
        let run = Run::start(&dir, mode);
        for name in ["left", "right"] {
            // Once for the trial at the first safe point, and once for the save.
            assert_eq!(run.resume(name, saved::<(u32, String)>).unwrap().0, (2, name.to_owned()));
        }
    }
}

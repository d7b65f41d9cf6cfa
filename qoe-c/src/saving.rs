//! The program's one state on its way from the last checkpoint through its safe points.
//!
//! Each safe point has two halves. The first finds out whether a save is due, and the second gives it the
//! regions. `qoe_due` is the first alone, for a program that has to prepare something in between.

use std::ffi::{c_char, c_int};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::{Mutex, MutexGuard};
use qoe::checkpoint::{Error, RegionSaver, SavedRegions};
use qoe::{Runtime, Stopped, foreign};
use rt_checkpoint::Alarm;

use crate::boundary::{self, Outcome, attempt, call, text};
use crate::restart::{self, Files};
use crate::run::{self, with_runtime};
use crate::swaps::{self, Watch};
use crate::{outputs, ranks, regions, units};

const GO: c_int = 0;
const STOP: c_int = 1;
const FAILED: c_int = -1;

/// The name of the state in a checkpoint.
const STATE: &str = "main";

/// No alarm is ever idle since this.
const NEVER_IDLE: u64 = u64::MAX;

static STAGE: Mutex<Stage> = Mutex::new(Stage::Before(None));

/// With these two, a safe point that has nothing to do takes no lock.
static ALARM: OnceLock<Alarm> = OnceLock::new();
static IDLE_MARK: AtomicU64 = AtomicU64::new(NEVER_IDLE);

/// Whether `qoe_due` has been called since the last safe point that was not idle.
static HAS_ASKED: AtomicBool = AtomicBool::new(false);

enum Stage {
    /// The checkpoint is looked up when the program first asks about it.
    Before(Option<SavedRegions>),
    Live(Live),
    Ended,
}

struct Live {
    saver: RegionSaver,
    has_files: bool,
    has_passed: bool,
    /// Counts the safe points that take the slow path, which the first two do.
    passes: u64,
    /// Whether a save waits for the second half of a safe point.
    is_due: bool,
    /// Why the program has given that save up.
    abandoned: Option<String>,
    is_stopped: bool,
    is_restored: bool,
    watch: Watch,
}

pub(crate) fn leave_the_fast_path() {
    IDLE_MARK.store(NEVER_IDLE, Ordering::SeqCst);
}

pub(crate) fn end(rt: &Runtime) {
    leave_the_fast_path();
    let Stage::Live(live) = std::mem::replace(&mut *STAGE.lock(), Stage::Ended) else { return };
    if live.passes == 1 && !live.is_restored && !live.is_stopped && boundary::failure().is_none() {
        let doubt = "the program has ended at its first safe point; compare what qoe_safepoint gives \
                     with QOE_GO, which is 0";
        foreign::warn(rt, doubt);
    }
    if live.has_files {
        drop(live);
        restart::remove(rt);
    }
}

pub(crate) fn is_stopped() -> bool {
    matches!(*STAGE.lock(), Stage::Live(Live { is_stopped: true, .. }))
}

#[inline(always)]
fn is_idle() -> bool {
    ALARM.get().is_some_and(|alarm| alarm.is_idle_since(IDLE_MARK.load(Ordering::Relaxed)))
}

fn stage() -> Outcome<MutexGuard<'static, Stage>> {
    ranks::check_thread()?;
    let busy =
        "another thread is in such a call; one thread makes it, while no other changes a region";
    Ok(STAGE.try_lock().ok_or(busy)?)
}

impl Stage {
    fn saved(&mut self, rt: &Runtime) -> Outcome<&mut Option<SavedRegions>> {
        let Self::Before(saved) = self else {
            return Err("the program has resumed already, and does so only once".to_owned());
        };
        if saved.is_none() {
            *saved = Some(rt.resume_regions(STATE).map_err(|error| error.to_string())?);
        }
        Ok(saved)
    }

    /// Does all of a resume that this rank can do alone.
    fn prepare(&mut self, rt: &Runtime, has_files: bool) -> Outcome<(SavedRegions, Files)> {
        let saved = self.saved(rt)?.take().expect("it has been looked up");
        // What has been written so far is a repetition if the run resumes.
        flush()?;
        let files = if has_files { Files::make_room(rt, &saved)? } else { Files::default() };
        Ok((saved, files))
    }

    /// Gives the saver, and whether there was a checkpoint. Each step that can fail is `agreed` on by all ranks.
    fn restore(
        &mut self,
        rt: &Runtime,
        has_files: bool,
        agreed: &dyn Fn(Option<String>) -> Outcome,
    ) -> Outcome<(RegionSaver, bool)> {
        let mut table = regions::table();
        table.close();
        loop {
            let prepared = self.prepare(rt, has_files).and_then(|it| Ok((it, table.lend()?)));
            agreed(prepared.as_ref().err().cloned())?;
            let ((saved, mut files), regions) = prepared?;
            let is_restored = saved.exist();
            match saved.restore_together(regions.into_iter().chain(files.lend())) {
                Err(Error::DamagedLate { cause, .. }) => {
                    agreed(foreign::fall_back(rt, cause).err())?
                }
                restored => {
                    let restored = restored.map_err(|error| describe(&error));
                    agreed(restored.as_ref().err().cloned())?;
                    return Ok((restored?, is_restored));
                }
            }
        }
    }
}

/// Shows all that the program has written to its files.
fn flush() -> Outcome {
    if run::is_inherited() {
        return Ok(());
    }
    outputs::flush();
    foreign::flush_files();
    units::absorb()
}

/// Nothing can be said of a state that the program keeps in files of its own.
fn digest(has_files: bool) -> Option<u64> {
    (!has_files).then(|| swaps::digest(regions::table().contents()))
}

fn resume(function: &str, has_files: bool) -> c_int {
    let resumed = attempt(function, || {
        with_runtime(|rt| {
            let agreed = |outcome: Option<String>| {
                let own = outcome.map(|cause| format!("{function}: {cause}"));
                foreign::agree(rt, own).inspect_err(|cause| _ = boundary::remember(cause))
            };
            let mut stage = stage()?;
            let (saver, is_restored) = stage.restore(rt, has_files, &agreed)?;
            foreign::note_resumed(rt, || digest(has_files));
            ALARM.get_or_init(|| saver.idle_mark().0.clone());
            let (has_passed, passes, is_due, abandoned, is_stopped, watch) = Default::default();
            *stage = Stage::Live(Live {
                saver,
                has_files,
                has_passed,
                passes,
                is_due,
                abandoned,
                is_stopped,
                is_restored,
                watch,
            });
            Ok(is_restored)
        })
    });
    resumed.map_or(FAILED, c_int::from)
}

fn describe(error: &Error) -> String {
    match error {
        Error::StateChanged { cause, .. } => format!(
            "{cause}\n  help: qoe_saved_shape gives the size of a region that has grown, and \
             QOE_RESUME=never sets the checkpoint aside"
        ),
        other => other.to_string(),
    }
}

#[unsafe(no_mangle)]
extern "C" fn qoe_resume() -> c_int {
    resume("qoe_resume", false)
}

#[unsafe(no_mangle)]
extern "C" fn qoe_resume_files() -> c_int {
    resume("qoe_resume_files", true)
}

/// # Safety
/// `name` is null or a C string.
unsafe fn saved_shape(name: *const c_char) -> Outcome<Option<Vec<usize>>> {
    // SAFETY: as the caller promises.
    let name = unsafe { text(name, "the name") }?;
    with_runtime(|rt| {
        let mut stage = stage()?;
        Ok(stage.saved(rt)?.as_ref().and_then(|saved| saved.shape(name)).map(<[usize]>::to_vec))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qoe_saved_count(name: *const c_char, fresh: usize) -> usize {
    // SAFETY: the name is null or a C string.
    let shape = attempt("qoe_saved_count", || unsafe { saved_shape(name) }).flatten();
    shape.map_or(fresh, |shape| shape.into_iter().fold(1, usize::saturating_mul))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qoe_saved_shape(
    name: *const c_char,
    dimensions: c_int,
    shape: *mut usize,
) -> c_int {
    let is_saved = attempt("qoe_saved_shape", || {
        let len = boundary::dimensions(shape, dimensions, "the shape")?;
        // SAFETY: the name is null or a C string.
        let Some(saved) = unsafe { saved_shape(name) }? else { return Ok(false) };
        if saved.len() != len {
            return Err(format!(
                "the region was saved in the shape {saved:?}, not with {len} dimension(s)"
            ));
        }
        // SAFETY: the pointer leads to so many numbers, and is not null if there is one.
        saved.into_iter().enumerate().for_each(|(at, size)| unsafe { shape.add(at).write(size) });
        Ok(true)
    });
    is_saved.map_or(FAILED, c_int::from)
}

impl Live {
    fn note<T>(&mut self, passed: Result<T, Stopped>) -> Option<T> {
        self.is_stopped |= passed.is_err();
        passed.ok()
    }

    /// Two regions that alternate may be right, if the program chooses between them by a saved number.
    fn mind_swaps(&mut self, rt: &Runtime) -> Outcome {
        if self.watch.is_over() {
            return Ok(());
        }
        let found = self.watch.look(&regions::table().unmoved());
        let Some(name) = found.first() else { return Ok(()) };
        let cause = format!(
            "{name:?} changes only at every second safe point, as a buffer does that is swapped with \
             another; protect it again in each step, even if it has not moved"
        );
        if found.len() == 1 && !self.is_restored {
            return Err(cause);
        }
        foreign::warn(rt, &cause);
        Ok(())
    }

    fn first_half(&mut self, rt: &Runtime) -> Outcome {
        if self.is_due {
            return Err("a save is due already; call qoe_safepoint after each qoe_due".to_owned());
        }
        if !std::mem::replace(&mut self.has_passed, true) {
            flush()?;
        }
        let is_due = self.saver.is_due();
        self.is_due = self.note(is_due) == Some(true);
        if self.is_due && self.has_files {
            self.abandoned = restart::clear(rt).err();
            // Any failure so far was that of another file.
            foreign::has_any_write_failed();
        }
        Ok(())
    }

    fn second_half(&mut self, rt: &Runtime) -> Outcome {
        if !std::mem::take(&mut self.is_due) {
            return Ok(());
        }
        flush()?;
        let mut table = regions::table();
        let regions = table.lend()?;
        let mut files = match self.abandoned.take() {
            Some(cause) => Err(cause),
            None if self.has_files => Files::collect(rt)?,
            None => Ok(Files::default()),
        };
        let files = files.as_mut().map_err(|cause| cause.clone());
        let passed =
            self.saver.take_part(files.map(|it| regions.into_iter().chain(it.lend()).collect()));
        self.note(passed);
        Ok(())
    }
}

/// Does the slow part of a call that needs the saver. `None` after a failure.
#[cold]
fn attend<T>(function: &str, work: impl FnOnce(&mut Live, &Runtime) -> Outcome<T>) -> Option<T> {
    if boundary::failure().is_some() {
        return None;
    }
    attempt(function, || {
        with_runtime(|rt| {
            let Stage::Live(live) = &mut *stage()? else {
                return Err("call qoe_resume first, once all regions are protected".to_owned());
            };
            let result = work(live, rt)?;
            IDLE_MARK.store(live.saver.idle_mark().1, Ordering::SeqCst);
            // Another thread may have failed meanwhile.
            let is_watched = !live.watch.is_over() || foreign::is_watching_inputs(rt);
            let is_busy = live.is_due || live.is_stopped || live.passes < 2 || is_watched;
            if is_busy || boundary::failure().is_some() {
                leave_the_fast_path();
            }
            Ok(result)
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn qoe_due() -> c_int {
    HAS_ASKED.store(true, Ordering::Relaxed);
    if is_idle() {
        return 0;
    }
    let is_due = attend("qoe_due", |live, rt| live.first_half(rt).map(|()| live.is_due));
    c_int::from(is_due == Some(true))
}

#[unsafe(no_mangle)]
extern "C" fn qoe_safepoint() -> c_int {
    if is_idle() { GO } else { pass_safepoint() }
}

#[cold]
#[inline(never)]
extern "C" fn pass_safepoint() -> c_int {
    let pass = |live: &mut Live, rt: &Runtime| {
        live.passes += 1;
        let doubt = foreign::follow_inputs(rt, || digest(live.has_files))?;
        if !HAS_ASKED.swap(false, Ordering::Relaxed) {
            if live.has_files {
                return Err("after qoe_resume_files, ask qoe_due before each safe point".to_owned());
            }
            live.mind_swaps(rt)?;
            live.first_half(rt)?;
        } else {
            // It may protect its regions again only when a save is due.
            live.watch.end();
        }
        live.abandoned = live.abandoned.take().or(doubt).filter(|_| live.is_due);
        live.second_half(rt).map(|()| if live.is_stopped { STOP } else { GO })
    };
    attend("qoe_safepoint", pass).unwrap_or(FAILED)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qoe_abandon_save(cause: *const c_char) -> c_int {
    let abandon = |live: &mut Live, _: &Runtime| {
        if !live.is_due {
            return Err("no save is due; call it between qoe_due and qoe_safepoint".to_owned());
        }
        // SAFETY: it is null or a C string.
        live.abandoned = Some(unsafe { text(cause, "the cause") }?.to_owned());
        Ok(0)
    };
    attend("qoe_abandon_save", abandon).unwrap_or(FAILED)
}

#[unsafe(no_mangle)]
extern "C" fn qoe_checkpoint() -> c_int {
    let save = |live: &mut Live, rt: &Runtime| {
        if live.has_files || live.is_due {
            return Err(
                "a program that asks qoe_due calls qoe_request_checkpoint instead".to_owned()
            );
        }
        if let Some(doubt) = foreign::follow_inputs(rt, || digest(false))? {
            foreign::warn(rt, &format!("the state is not saved, because {doubt}"));
            return Ok(0);
        }
        live.has_passed = true;
        flush()?;
        let saved = live.saver.checkpoint(regions::table().lend()?);
        live.is_stopped |= matches!(saved, Err(Error::Stopped(_)));
        Ok(if live.is_stopped { FAILED } else { saved.is_ok().into() })
    };
    attend("qoe_checkpoint", save).unwrap_or(FAILED)
}

#[unsafe(no_mangle)]
extern "C" fn qoe_request_checkpoint() -> c_int {
    call("qoe_request_checkpoint", || {
        with_runtime(|rt| {
            rt.request_checkpoint();
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn qoe_request_stop() -> c_int {
    call("qoe_request_stop", || {
        with_runtime(|rt| {
            rt.request_stop();
            Ok(())
        })
    })
}

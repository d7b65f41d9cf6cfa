//! The calls that a program of several ranks lends us, so that this library links no MPI.

use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, ThreadId};
use std::time::Duration;

use qoe::Job;

use crate::boundary::{self, Outcome, attempt, call};
use crate::run;

/// MPICH's `mpiexec` drops the output that it has not yet passed on when a rank aborts.
const TIME_TO_TELL: Duration = Duration::from_secs(1);

/// `qoe_ranks` of the header.
#[repr(C)]
#[derive(Clone, Copy)]
struct Ranks {
    rank: c_int,
    count: c_int,
    context: *mut c_void,
    sum: Option<unsafe extern "C" fn(*mut c_void, *mut u64, c_int)>,
    abort: Option<unsafe extern "C" fn(*mut c_void, c_int)>,
    finalize: Option<unsafe extern "C" fn(*mut c_void)>,
}

// SAFETY: the context is only ever handed back to the program's own functions.
unsafe impl Send for Ranks {}
// SAFETY: as above.
unsafe impl Sync for Ranks {}

/// With the thread that has lent them.
static RANKS: OnceLock<(Ranks, ThreadId)> = OnceLock::new();
static HAS_LEFT: AtomicBool = AtomicBool::new(false);

/// Whether the run has ended, and is known to have ended so on all ranks.
static IS_COMMON: AtomicBool = AtomicBool::new(false);

/// The ranks, as long as they can be reached.
fn reachable() -> Option<&'static Ranks> {
    RANKS.get().map(|(ranks, _)| ranks).filter(|_| !HAS_LEFT.load(Ordering::Acquire))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qoe_start_ranks(
    argc: c_int,
    argv: *const *mut c_char,
    ranks: *const Ranks,
) -> c_int {
    // Even after a failure, so that this rank can end the others.
    attempt("qoe_start_ranks", || {
        // SAFETY: it is null, or leads to such a struct.
        let ranks = *unsafe { ranks.as_ref() }.ok_or("the ranks are a null pointer")?;
        if ranks.sum.is_none() || !(0..ranks.count).contains(&ranks.rank) {
            return Err("it needs a sum, and a rank from 0 to the count less one".to_owned());
        }
        RANKS.get_or_init(|| (ranks, thread::current().id()));
        Ok(())
    });
    // SAFETY: they are those of `main`.
    call("qoe_start_ranks", || unsafe { run::start(argc, argv) });
    if boundary::failure().is_some() { -1 } else { 0 }
}

pub(crate) fn join(job: Job) -> Job {
    let Some(ranks) = reachable() else { return job };
    job.ranks(ranks.rank as u32, ranks.count as u32, |words| {
        let Some(Ranks { context, sum: Some(sum), .. }) = reachable() else { return };
        for words in words.chunks_mut(c_int::MAX as usize) {
            // SAFETY: the program's function takes its context and so many words.
            unsafe { sum(*context, words.as_mut_ptr(), words.len() as c_int) };
        }
    })
}

pub(crate) fn count() -> c_int {
    RANKS.get().map_or(1, |(ranks, _)| ranks.count)
}

/// Fails on a thread that cannot talk to the other ranks.
pub(crate) fn check_thread() -> Outcome {
    match RANKS.get() {
        Some((ranks, home)) if ranks.count > 1 && *home != thread::current().id() => {
            Err("with several ranks, call it on the thread that has started the run".to_owned())
        }
        _ => Ok(()),
    }
}

pub(crate) fn note_end(is_common: bool) {
    IS_COMMON.store(is_common, Ordering::Release);
}

pub(crate) fn leave() {
    HAS_LEFT.store(true, Ordering::Release);
}

/// The others would wait for ever for a rank that has failed by itself.
pub(crate) fn end_the_others_if_alone(status: c_int) {
    if let Some(Ranks { count: 2.., context, abort: Some(abort), .. }) = reachable()
        && status != 0
        && !IS_COMMON.load(Ordering::Acquire)
    {
        leave();
        thread::sleep(TIME_TO_TELL);
        // SAFETY: the program's function takes its context and a status.
        unsafe { abort(*context, status) };
    }
}

/// For a process that exits after its run without `MPI_Finalize`, which launchers take for a crash.
pub(crate) fn finalise() {
    if let Some(Ranks { context, finalize: Some(finalize), .. }) = reachable()
        && IS_COMMON.load(Ordering::Acquire)
    {
        // SAFETY: the program's function takes its context.
        unsafe { finalize(*context) };
    }
}

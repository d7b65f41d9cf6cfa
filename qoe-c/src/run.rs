//! The one run of a process, from before its start until the process exits.

use std::ffi::{c_char, c_int, c_void};
use std::io::Write;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, LazyLock, OnceLock};

use parking_lot::Mutex;
use qoe::{Exit, Job, Runtime, foreign};

use crate::boundary::{self, Outcome, attempt, call};
use crate::{outputs, ranks, saving, units};

const FAILED: c_int = 1;

/// What the program has said of its job, until it starts.
static JOB: LazyLock<Mutex<Option<Job>>> = LazyLock::new(|| Mutex::new(Some(Job::new())));

static RUNTIME: Mutex<Option<Arc<Runtime>>> = Mutex::new(None);

/// The status with which the run has ended, or a negative number.
static STATUS: AtomicI32 = AtomicI32::new(-1);

/// The process that has started the run, or has failed to.
static PROCESS: OnceLock<u32> = OnceLock::new();

// It is in the module of `qoe_start`, so that the linker takes it from the static library too.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn load() {
        foreign::prepare();
    }
    load
};

pub(crate) fn change_job(change: impl FnOnce(Job) -> Job) -> Outcome {
    let mut job = JOB.lock();
    *job = Some(change(job.take().ok_or("the run has started already; call it before qoe_start")?));
    Ok(())
}

/// Whether this is a child that the program has forked, which leaves the run alone.
pub(crate) fn is_inherited() -> bool {
    PROCESS.get().is_some_and(|&process| process != std::process::id())
}

fn runtime() -> Option<Arc<Runtime>> {
    RUNTIME.lock().clone()
}

/// Waits for the calls of other threads.
fn take_runtime() -> Option<Runtime> {
    let shared = RUNTIME.lock().take()?;
    while Arc::strong_count(&shared) > 1 {
        std::thread::yield_now();
    }
    Arc::into_inner(shared)
}

pub(crate) fn with_runtime<T>(work: impl FnOnce(&Runtime) -> Outcome<T>) -> Outcome<T> {
    match runtime() {
        Some(rt) => work(&rt),
        None if JOB.lock().is_some() => Err("the run has not started; call qoe_start first".into()),
        None => Err("the run has ended; call it before qoe_finish".into()),
    }
}

/// Leaves the first failure with the run, which tells of it when it ends. Without a run it is told now.
pub(crate) fn fail(cause: String) {
    if let Some(rt) = runtime().filter(|_| !is_inherited()) {
        return foreign::fail(&rt, cause);
    }
    _ = writeln!(std::io::stderr(), "qoe: error: {cause}");
    if STATUS.load(Ordering::Acquire) < 0 && !is_inherited() {
        foreign::give_up();
    }
    STATUS.fetch_max(FAILED, Ordering::AcqRel);
    guard_the_status();
}

/// # Safety
/// `argv` is null, or has `argc` C strings.
pub(crate) unsafe fn start(argc: c_int, argv: *const *mut c_char) -> Outcome {
    let mut job =
        JOB.lock().take().ok_or("a process starts one run, and this is its second start")?;
    if argc != 0 {
        if argc < 0 || argv.is_null() {
            return Err(format!("argc is {argc}, and argv has not so many arguments"));
        }
        // SAFETY: as the caller promises.
        let word = |index| unsafe { boundary::path(argv.add(index).read(), "an argument") };
        let arguments: Vec<_> = (1..argc as usize).map(word).collect::<Outcome<_>>()?;
        // The first word may be a name that the shell has looked up.
        let file = std::env::current_exe().or_else(|_| word(0).map(Into::into))?;
        job = job.program(file, arguments);
    }
    let started = Runtime::start(ranks::join(job));
    guard_the_status();
    match started {
        Ok(rt) => *RUNTIME.lock() = Some(Arc::new(rt)),
        Err(exit) => {
            boundary::remember(exit.message().unwrap_or_default());
            conclude(&exit);
        }
    }
    Ok(())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qoe_start(argc: c_int, argv: *const *mut c_char) -> c_int {
    // SAFETY: they are those of `main`.
    call("qoe_start", || unsafe { start(argc, argv) });
    if boundary::failure().is_some() { -1 } else { 0 }
}

/// The program has done its work, or has stopped. Its regions may have been freed.
fn wind_up(rt: &Runtime) -> Outcome {
    foreign::flush_files();
    let absorbed = units::close();
    outputs::close();
    let is_stopped = saving::is_stopped();
    saving::end(rt);
    if !is_stopped && outputs::has_lost_printed_text() {
        return Err("some of standard output could not be written; free some space, and run the \
                    same command again"
            .to_owned());
    }
    absorbed
}

fn conclude(exit: &Exit) {
    STATUS.store(exit.code().into(), Ordering::Release);
    ranks::note_end(foreign::is_common(exit));
}

#[unsafe(no_mangle)]
pub(crate) extern "C" fn qoe_finish() -> c_int {
    if is_inherited() {
        return STATUS.load(Ordering::Acquire).max(0);
    }
    if STATUS.load(Ordering::Acquire) < 0 {
        attempt("qoe_finish", || with_runtime(wind_up));
        attempt("qoe_finish", || {
            take_runtime().into_iter().for_each(|rt| conclude(&rt.finish(Ok(()))));
            Ok(())
        });
    }
    let status = STATUS.load(Ordering::Acquire);
    ranks::end_the_others_if_alone(status);
    status
}

#[unsafe(no_mangle)]
extern "C" fn qoe_leave_ranks() {
    let meet = |rt: &Runtime| wind_up(rt).map(|()| foreign::meet_early(rt));
    let can_finish = STATUS.load(Ordering::Acquire) < 0
        && attempt("qoe_leave_ranks", || with_runtime(meet)) == Some(true);
    if !can_finish {
        qoe_finish();
    }
    ranks::leave();
}

/// Sees to it that the process does not exit with 0 after a stop or a failure, whatever `main` returns.
fn guard_the_status() {
    unsafe extern "C" {
        fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    PROCESS.get_or_init(|| {
        // SAFETY: the handler has the type that glibc calls, and does not use its argument.
        unsafe { on_exit(at_exit, std::ptr::null_mut()) };
        std::process::id()
    });
}

/// It runs before qoe's own handler, which ends a run that the program has not.
extern "C" fn at_exit(status: c_int, _: *mut c_void) {
    if is_inherited() {
        return;
    }
    // Any other status may be that of an error within Fortran's `write`, which holds the unit's lock.
    if status == 0 {
        attempt("exit", || {
            foreign::flush_files();
            outputs::flush();
            units::absorb()
        });
    }
    ranks::finalise();
    if let (0, true_status @ 1..) = (status, STATUS.load(Ordering::Acquire)) {
        // SAFETY: glibc lets a handler call `exit`, and goes on with the other handlers and the new status.
        unsafe { libc::exit(true_status) }
    }
}

//! What is done when the program ends, whether it returns or calls `exit`: [`Ending`].
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::panic::catch_unwind;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rt_core::operator::unaccounted;
use rt_host::shielded;

use crate::exit::{Exit, Returned, Status};
use crate::notes::Ties;
use crate::record::{Finished, Record};
use crate::startup::NewFolder;
use crate::{Runtime, signals};

/// A program that exits as soon as this, and has used nothing, has only answered its command line.
const AT_ONCE: Duration = Duration::from_secs(10);

/// The run that has not ended. Whoever takes it ends it.
static RUNNING: Mutex<Option<Ending>> = Mutex::new(None);

/// The run that has ended last: `main` may still hold files of its own when `run` returns.
static ENDED: Mutex<Option<(Arc<Ties>, Afterwards)>> = Mutex::new(None);

#[derive(Clone, Copy)]
enum Afterwards {
    Stopped { generation: u64 },
    Finished,
}

pub(crate) struct Ending {
    pub(crate) runtime: Arc<Runtime>,
    /// Rank 0 keeps it for all.
    pub(crate) record: Option<Record>,
    pub(crate) new_folder: NewFolder,
    pub(crate) has_ranks: bool,
    pub(crate) start: Instant,
}

impl Ending {
    /// From now on, a call of `exit` ends the run too.
    pub(crate) fn arm(self) {
        static HANDLER: Once = Once::new();
        HANDLER.call_once(handle_exit);
        *RUNNING.lock() = Some(self);
    }

    /// For the thread on which the program has returned. If another is ending the process, this one waits.
    pub(crate) fn take() -> Self {
        let ending = RUNNING.lock().take();
        ending.unwrap_or_else(|| {
            loop {
                std::thread::park();
            }
        })
    }

    /// Ends the process of a job that has stopped, or has `failed` to, unless its program has just returned.
    pub(crate) fn force(failed: Option<String>) {
        let Some(ending) = RUNNING.lock().take() else { return };
        let exit = ending.conclude(failed.map_or(Returned::Ok, Returned::Err));
        std::process::exit(ending.runtime.ties.journal.end(&exit).into());
    }

    /// Completes what the program has left, and finds out whether it has really succeeded.
    pub(crate) fn settle(&self, returned: Returned) -> Returned {
        let (checkpointer, ties) = (&self.runtime.checkpointer, &self.runtime.ties);
        if self.runtime.stop().is_some() {
            return returned;
        }
        if matches!(returned, Returned::Ok) {
            ties.check_at_the_end();
        }
        let outputs = checkpointer.complete_outputs();
        if ties.refusal.message().is_none() {
            checkpointer.save_the_end();
        }
        match (returned, outputs) {
            (Returned::Ok, Err(error)) => Returned::of_error(&error),
            (returned, _) => returned,
        }
    }

    /// Decides how the run ends, and records that.
    pub(crate) fn conclude(&self, returned: Returned) -> Exit {
        let Runtime { checkpointer, ties, signals, .. } = &*self.runtime;
        let stop = self.runtime.stop();
        let generation = stop.as_ref().and_then(|stop| stop.saved.as_ref().ok().copied());
        signals.conclude(stop.is_some());
        ties.journal.note_stop(stop.as_ref().map(|stop| stop.cause.clone()));
        let is_common = stop.is_some() && checkpointer.is_in_step();
        let mut exit = match (ties.refusal.exit(), returned) {
            (Some(refusal), _) => refusal,
            (None, Returned::Changed(cause)) if stop.is_none() => {
                let afresh = ties.refusal.afresh();
                Exit::new(Status::Refused, format!("{cause}\n  to start afresh:  {afresh}"))
            }
            (None, returned) => Exit::of(returned, stop),
        };
        exit.is_common |= is_common;
        let afterwards = match (exit.status, generation) {
            (Status::Finished, _) => {
                self.finish();
                Some(Afterwards::Finished)
            }
            (_, Some(generation)) => {
                ties.outputs.note_closed(generation);
                Some(Afterwards::Stopped { generation })
            }
            _ => None,
        };
        *ENDED.lock() = afterwards.map(|afterwards| (Arc::clone(ties), afterwards));
        exit
    }

    fn finish(&self) {
        let Runtime { checkpointer, ties, dir, .. } = &*self.runtime;
        checkpointer.release_memory();
        // A program that has only printed its help, say, has not done the work that is saved here.
        if checkpointer.is_catching_up() && !self.is_used() {
            return;
        }
        ties.outputs.finish();
        let Some(mut record) = self.record.clone() else { return };
        record.finish(Finished::Read {
            problem: ties.problem.clone(),
            read: ties.inputs.readings(false),
        });
        if let Err(error) = shielded(|| record.write(dir, checkpointer.fence())) {
            ties.journal.warn(format_args!(
                "the end of this run cannot be recorded, so the next will go on from its last checkpoint: {error}"
            ));
        }
    }

    pub(crate) fn is_used(&self) -> bool {
        self.runtime.is_used.load(Ordering::Relaxed) || rt_progress::Totals::now().work() > 0.0
    }

    /// The program has called `exit`. Gives the status that the process is to have.
    fn exit(mut self, status: c_int) -> c_int {
        let alarm = self.runtime.checkpointer.alarm();
        let returned = match status {
            // A handler of the program's own, most likely.
            0 if alarm.stop_reason().is_some() && alarm.can_stop() => Returned::Err(
                "the program has exited on being asked to stop, before a safe point could save it"
                    .to_owned(),
            ),
            0 => Returned::Ok,
            other => Returned::Exited(other as u8),
        };
        if self.has_ranks {
            // There is no telling whether the other ranks have finished.
            self.record = None;
        }
        let exit = self.conclude(self.settle(returned));
        let status = self.runtime.ties.journal.end(&exit);
        if !self.is_used() && self.start.elapsed() < AT_ONCE {
            self.runtime.checkpointer.fence().retire();
            self.new_folder.remove();
        }
        // Other threads are still using the runtime.
        std::mem::forget(self);
        status.into()
    }
}

/// Gives the status that the process is to have.
fn at_exit(status: c_int) -> c_int {
    let running = RUNNING.lock().take();
    let status = running.map_or(status, |ending| ending.exit(status));
    let ended = ENDED.lock().take();
    match ended {
        Some((ties, Afterwards::Stopped { generation })) => ties.outputs.note_closed(generation),
        Some((ties, Afterwards::Finished)) => {
            ties.outputs.check(true);
            if let Some(refusal) = ties.refusal.exit() {
                return ties.journal.end(&refusal).into();
            }
        }
        None => {}
    }
    status
}

extern "C" fn on_exit_of_the_process(status: c_int, process: *mut libc::c_void) {
    // A child that the program has forked has the handler too.
    if process.addr() != std::process::id() as usize {
        return;
    }
    let true_status = catch_unwind(|| unaccounted(|| at_exit(status))).unwrap_or(status);
    if true_status != status || signals::is_to_die_of_ctrl_c() {
        // SAFETY: with a null pointer, it flushes every stream of C's, as `exit` would have next.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        signals::die_of_ctrl_c();
        // SAFETY: `_exit` has no preconditions.
        unsafe { libc::_exit(true_status) }
    }
}

#[cfg(target_env = "gnu")]
fn handle_exit() {
    unsafe extern "C" {
        fn on_exit(
            handler: extern "C" fn(c_int, *mut libc::c_void),
            argument: *mut libc::c_void,
        ) -> c_int;
    }
    // SAFETY: the handler has the type that glibc calls, and takes its argument as a number.
    unsafe {
        on_exit(
            on_exit_of_the_process,
            std::ptr::without_provenance_mut(std::process::id() as usize),
        )
    };
}

/// Only glibc tells a handler the status. So here a call of `exit` completes the outputs, and counts as a
/// failure in the run's log.
#[cfg(not(target_env = "gnu"))]
fn handle_exit() {
    static PROCESS: std::sync::OnceLock<u32> = std::sync::OnceLock::new();
    extern "C" fn handler() {
        let process = PROCESS.get().map_or(0, |&id| id as usize);
        on_exit_of_the_process(
            Status::Failed.code().into(),
            std::ptr::without_provenance_mut(process),
        );
    }
    PROCESS.get_or_init(std::process::id);
    // SAFETY: the handler has the type that the C library calls.
    unsafe { libc::atexit(handler) };
}

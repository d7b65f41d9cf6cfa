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
use crate::notes::Context;
use crate::record::{Finished, Record};
use crate::services::Services;
use crate::signals;
use crate::startup::NewFolder;

/// A program that exits as soon as this, and has used nothing, has only answered its command line.
const AT_ONCE: Duration = Duration::from_secs(10);

/// The run that has not ended. Whoever takes it ends it.
static RUNNING: Mutex<Option<Ending>> = Mutex::new(None);

/// The run that has ended last: `main` may still hold files of its own when `run` returns.
static ENDED: Mutex<Option<(Arc<Context>, Afterwards)>> = Mutex::new(None);

#[derive(Clone, Copy)]
enum Afterwards {
    Stopped { generation: u64 },
    Finished,
}

pub(crate) struct Ending {
    pub(crate) services: Arc<Services>,
    /// Rank 0 keeps it for all.
    pub(crate) record: Option<Record>,
    pub(crate) new_folder: NewFolder,
    pub(crate) has_ranks: bool,
    /// Whether all ranks have said already that they have done their work.
    pub(crate) has_met: bool,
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

    /// Ends the process of a job that has stopped, or has `failed` to, unless its program has just returned
    /// or keeps the process.
    pub(crate) fn force(failed: Option<String>) {
        if !signals::may_end_the_process() {
            return;
        }
        let Some(ending) = RUNNING.lock().take() else { return };
        let exit = ending.conclude(failed.map_or(Returned::Ok, Returned::Err));
        std::process::exit(ending.services.context.journal.end(&exit).into());
    }

    /// Completes what the program has left, and finds out whether it has really succeeded.
    pub(crate) fn settle(&self, returned: Returned) -> Returned {
        let (checkpointer, context) = (&self.services.checkpointer, &self.services.context);
        if self.services.stop().is_some() {
            return returned;
        }
        if matches!(returned, Returned::Ok) {
            context.check_at_the_end();
        }
        let outputs = checkpointer.complete_outputs();
        if context.refusal.message().is_none() {
            checkpointer.save_the_end();
        }
        match (returned, outputs) {
            (Returned::Ok, Err(error)) => Returned::of_error(&error),
            (returned, _) => returned,
        }
    }

    /// If the program has done all its work, waits until every rank has.
    pub(crate) fn await_ranks(&self, returned: Returned) -> Returned {
        let Services { checkpointer, context, .. } = &*self.services;
        let is_done = self.services.stop().is_none() && context.refusal.message().is_none();
        match returned {
            Returned::Ok if is_done && !self.has_met => checkpointer
                .conclude()
                .map_or_else(|error| Returned::of_error(&error), |()| Returned::Ok),
            returned => returned,
        }
    }

    /// Does all of the end that takes other ranks, for a program that can talk to them no longer. Whether it has
    /// succeeded is still for it to say. Says whether the run can still finish.
    pub(crate) fn meet_early() -> bool {
        let mut running = RUNNING.lock();
        let Some(ending) = running.as_mut() else { return false };
        let refusal = &ending.services.context.refusal;
        if let Returned::Err(cause) | Returned::Changed(cause) =
            ending.await_ranks(ending.settle(Returned::Ok))
        {
            refusal.because(cause);
        }
        ending.has_met = ending.services.stop().is_none() && refusal.message().is_none();
        ending.has_met
    }

    /// Lets go of the services, and with the last of them of the run's folder.
    pub(crate) fn release(self) -> NewFolder {
        self.new_folder
    }

    /// Decides how the run ends, and records that.
    pub(crate) fn conclude(&self, returned: Returned) -> Exit {
        let Services { checkpointer, context, signals, .. } = &*self.services;
        let stop = self.services.stop();
        let generation = stop.as_ref().and_then(|stop| stop.saved.as_ref().ok().copied());
        signals.conclude(stop.is_some());
        context.journal.note_stop(stop.as_ref());
        let is_common = stop.is_some() && checkpointer.is_in_step();
        let mut exit = match (context.refusal.exit(), returned) {
            (Some(refusal), _) => refusal,
            (None, Returned::Changed(cause)) if stop.is_none() => {
                let afresh = context.refusal.afresh();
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
                context.outputs.note_closed(generation);
                Some(Afterwards::Stopped { generation })
            }
            _ => None,
        };
        *ENDED.lock() = afterwards.map(|afterwards| (Arc::clone(context), afterwards));
        exit
    }

    fn finish(&self) {
        let Services { checkpointer, context, dir, .. } = &*self.services;
        checkpointer.release_memory();
        // A program that has only printed its help, say, has not done the work that is saved here.
        if checkpointer.is_catching_up() && !self.is_used() {
            return;
        }
        context.outputs.finish();
        let Some(mut record) = self.record.clone() else { return };
        record.finish(Finished::Read {
            problem: context.problem.clone(),
            read: context.inputs.readings(false),
        });
        if let Err(error) = shielded(|| record.write(dir, checkpointer.fence())) {
            context.journal.warn(format_args!(
                "the end of this run cannot be recorded, so the next will go on from its last checkpoint: {error}"
            ));
        }
    }

    pub(crate) fn is_used(&self) -> bool {
        self.services.is_used.load(Ordering::Relaxed) || rt_progress::Totals::now().work() > 0.0
    }

    /// The program has called `exit`. Gives the status that the process is to have.
    fn exit(mut self, status: c_int) -> c_int {
        let alarm = self.services.checkpointer.alarm();
        let returned = match status {
            // A handler of the program's own, most likely.
            0 if alarm.stop_reason().is_some() && alarm.can_stop() => Returned::Err(
                "the program has exited on being asked to stop, before a safe point could save it"
                    .to_owned(),
            ),
            0 => Returned::Ok,
            other => Returned::Exited(other as u8),
        };
        if self.has_ranks && !self.has_met {
            // There is no telling whether the other ranks have finished.
            self.record = None;
        }
        let exit = self.conclude(self.settle(returned));
        let status = self.services.context.journal.end(&exit);
        if !self.is_used() && self.start.elapsed() < AT_ONCE {
            self.services.checkpointer.fence().retire();
            self.new_folder.remove();
        }
        // Other threads are still using the services.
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
        Some((context, Afterwards::Stopped { generation })) => {
            context.outputs.note_closed(generation)
        }
        Some((context, Afterwards::Finished)) => {
            context.outputs.check(true);
            if let Some(refusal) = context.refusal.exit() {
                return context.journal.end(&refusal).into();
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
    if true_status != status && signals::may_end_the_process() || signals::is_to_die_of_ctrl_c() {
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

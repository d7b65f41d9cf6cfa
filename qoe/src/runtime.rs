//! What a running program can ask of qoe: [`Runtime`].

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rt_checkpoint::{
    Barrier, Checkpointer, Error, Input, Migrations, Output, Reason, Receiver, Saver, Sender,
};
use rt_core::operator::unaccounted;
use rt_policy::TasksPolicy;
use rt_progress::Report;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::awaiting::Sleepers;
use crate::exit::Stop;
use crate::governor::Allotment;
use crate::heap::Heaps;
use crate::limits::Crossing;
use crate::monitor::{Callbacks, Sampler};
use crate::notes::Ties;
use crate::signals::Handlers;

/// The services of [`run`](crate::run). Threads can share it.
pub struct Runtime {
    pub(crate) checkpointer: Checkpointer,
    pub(crate) ties: Arc<Ties>,
    pub(crate) dir: PathBuf,
    pub(crate) signals: Handlers,
    pub(crate) cpu: Allotment,
    pub(crate) crossing: Crossing,
    pub(crate) heaps: Arc<Heaps>,
    pub(crate) sampler: Mutex<Sampler>,
    pub(crate) callbacks: Callbacks,
    pub(crate) sleepers: Sleepers,
    pub(crate) report: Mutex<Report>,
    /// The reason of the first rule that asked for a stop.
    pub(crate) stopping_rule: Mutex<Option<String>>,
    /// Why the first request for a stop came through the control socket.
    pub(crate) stopping_command: Mutex<Option<String>>,
    pub(crate) after_a_limit: bool,
    /// Whether the program has asked for a state, a file or the folder.
    pub(crate) is_used: AtomicBool,
    pub(crate) tasks_policy: Mutex<TasksPolicy>,
    pub(crate) has_mapped: AtomicBool,
    #[cfg(feature = "tasks")]
    pub(crate) maps: crate::tasks::Maps,
}

impl std::fmt::Debug for Runtime {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Runtime").field("dir", &self.dir).finish_non_exhaustive()
    }
}

impl Runtime {
    pub(crate) fn new(
        checkpointer: Checkpointer,
        ties: Arc<Ties>,
        dir: PathBuf,
        signals: Handlers,
        after_a_limit: bool,
    ) -> Self {
        signals.connect(checkpointer.alarm());
        let heaps = Heaps::new(Arc::clone(&ties.journal));
        Self {
            cpu: Allotment::default(),
            crossing: Crossing::watch(checkpointer.alarm(), Arc::clone(&heaps.reprieve)),
            heaps,
            sampler: Mutex::default(),
            callbacks: Callbacks::new(Arc::clone(&ties.journal)),
            sleepers: Sleepers::default(),
            report: Mutex::default(),
            stopping_rule: Mutex::default(),
            stopping_command: Mutex::default(),
            is_used: AtomicBool::new(false),
            tasks_policy: Mutex::default(),
            has_mapped: AtomicBool::new(false),
            #[cfg(feature = "tasks")]
            maps: Default::default(),
            checkpointer,
            ties,
            dir,
            signals,
            after_a_limit,
        }
    }

    /// Gives the state of this name from the last checkpoint, or else what `init` makes, and the
    /// [`Saver`] that checkpoints it. Each long-lived thread resumes a state of its own.
    ///
    /// # Errors
    /// If the saved state does not fit `T` (the message names the field), or if this run has used the
    /// name before, other than within a step of another saver of this thread.
    pub fn resume<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        init: impl FnOnce() -> T,
    ) -> Result<(T, Saver<T>), Error> {
        self.resume_with(name, Migrations::new(), init)
    }

    /// Like [`Self::resume`], for a state whose type has changed since earlier builds.
    ///
    /// # Errors
    /// As for [`Self::resume`].
    pub fn resume_with<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        migrations: Migrations<'_, T>,
        init: impl FnOnce() -> T,
    ) -> Result<(T, Saver<T>), Error> {
        self.is_used.store(true, Ordering::Relaxed);
        let resumed = self.checkpointer.resume_with(name, migrations, init)?;
        // A state that is over the limit by itself must be noticed before its first safe point.
        self.sampler.lock().sample_memory(&self.checkpointer);
        Ok(resumed)
    }

    /// Makes a channel whose messages in flight are saved. A sender waits while more than `capacity`
    /// messages are in it.
    ///
    /// # Errors
    /// As for [`Self::resume`].
    pub fn channel<M>(&self, name: &str, capacity: usize) -> Result<(Sender<M>, Receiver<M>), Error>
    where
        M: Serialize + DeserializeOwned + Send + 'static,
    {
        self.checkpointer.channel(name, capacity)
    }

    /// Makes a barrier for this many threads, at which checkpoints can be taken.
    pub fn barrier(&self, threads: usize) -> Barrier {
        self.checkpointer.barrier(threads)
    }

    /// Opens a file for writing: emptied on a fresh start, and after a restore cut back to what it held
    /// at the checkpoint, so that no line is doubled or missing.
    ///
    /// # Errors
    /// If the file cannot be opened, no longer holds that, was opened before in this run, or is needed by
    /// another run.
    pub fn output(&self, path: impl AsRef<Path>) -> Result<Output, Error> {
        self.open_output(path.as_ref(), |path| self.checkpointer.output(path))
    }

    /// Like [`Self::output`], and compresses what is written as gzip. It needs the feature `gzip`.
    ///
    /// # Errors
    /// As for [`Self::output`].
    #[cfg(feature = "gzip")]
    pub fn gzip_output(&self, path: impl AsRef<Path>) -> Result<Output, Error> {
        self.open_output(path.as_ref(), |path| self.checkpointer.gzip_output(path))
    }

    fn open_output(
        &self,
        path: &Path,
        open: impl FnOnce(&Path) -> Result<Output, Error>,
    ) -> Result<Output, Error> {
        self.is_used.store(true, Ordering::Relaxed);
        unaccounted(|| {
            self.ties.outputs.open(path, !self.checkpointer.would_continue(path), || open(path))
        })
    }

    /// Opens a file for reading, after a restore from where the job was at the checkpoint.
    ///
    /// # Errors
    /// As for [`Self::output`].
    pub fn input(&self, path: impl AsRef<Path>) -> Result<Input, Error> {
        let path = path.as_ref();
        unaccounted(|| self.checkpointer.input(path).inspect(|_| self.ties.inputs.stream(path)))
    }

    /// Asks for a checkpoint at the next safe point. [`Saver::checkpoint`] takes one and waits for it.
    pub fn request_checkpoint(&self) {
        self.checkpointer.alarm().checkpoint(Reason::Call);
    }

    /// Asks for a checkpoint at the next safe point, and then a stop with status 75.
    pub fn request_stop(&self) {
        self.checkpointer.alarm().stop(Reason::Call);
    }

    /// Says how much work there is in all, that of earlier runs included: the sum of every meter's
    /// units times its relevance. It may be set again as the estimate improves.
    pub fn set_total(&self, work: u64) {
        *self.ties.total.lock() = Some(work);
    }

    /// The work done, its rates and the ETA, as of at most a tenth of a second ago. Its `events` are
    /// only those of that last look: `events.jsonl` has them all.
    pub fn progress(&self) -> Report {
        self.report.lock().clone()
    }

    /// Registers what a rule's `{ call: name }` runs. The callback is given the rule's reason, and runs
    /// on a thread of qoe's, one call at a time. A second one of the same name replaces the first.
    pub fn on_call(&self, name: &str, callback: impl Fn(&str) + Send + Sync + 'static) {
        self.callbacks.register(name, Arc::new(callback));
    }

    /// The run's folder.
    pub fn dir(&self) -> &Path {
        self.is_used.store(true, Ordering::Relaxed);
        &self.dir
    }

    /// What asked for a stop, if anything has.
    pub(crate) fn stop_cause(&self) -> Option<String> {
        if let Some((rank, reason)) = self.checkpointer.stopped_by() {
            return Some(match reason {
                Reason::Limit => format!("rank {rank} crossed a limit"),
                Reason::Signal => format!("a signal arrived at rank {rank}"),
                _ => format!("a {reason} on rank {rank} asked for it"),
            });
        }
        let cause = match self.checkpointer.alarm().stop_reason()? {
            Reason::Limit => self.crossing.describe(),
            // What runs the job says why, and then signals it with the script around it.
            Reason::Signal => (self.stopping_command.lock().clone())
                .or_else(|| self.signals.stop_signal().map(|signal| format!("{signal} arrived"))),
            Reason::Command => self.stopping_command.lock().clone(),
            Reason::Rule => self.stopping_rule.lock().clone(),
            _ => None,
        };
        Some(cause.unwrap_or_else(|| "the program asked to".to_owned()))
    }

    /// The stop that safe points have passed on to the program, if they have.
    pub(crate) fn stop(&self) -> Option<Stop> {
        let alarm = self.checkpointer.alarm();
        Some(Stop {
            saved: self.checkpointer.stopped()?,
            cause: self.stop_cause()?,
            futile: self.after_a_limit
                && alarm.stop_reason() == Some(Reason::Limit)
                && !alarm.has_passed_a_safepoint(),
        })
    }
}

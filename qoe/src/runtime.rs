//! What a running program can ask of qoe: [`Runtime`].

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rt_checkpoint::{
    Barrier, Error, Input, Migrations, Output, Reason, Receiver, SavedRegions, Saver, Sender,
};
use rt_core::operator::unaccounted;
use rt_progress::Report;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::lifetime::Running;
use crate::services::Services;

/// One run of a job, from [`run`](crate::run) or [`Self::start`]. Threads can share it.
///
/// The run belongs to the process that has started it. In a child that the program forks, safe points do
/// nothing, asking for a state or using a file fails, and the end of the child leaves the run alone.
pub struct Runtime {
    // In this order, so that the end of the run holds the last of the services.
    pub(crate) services: Arc<Services>,
    pub(crate) running: Running,
}

impl std::fmt::Debug for Runtime {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Runtime").field("dir", &self.services.dir).finish_non_exhaustive()
    }
}

impl Runtime {
    /// The services, except in a forked child, where a thread that is gone may hold their locks.
    pub(crate) fn own_services(&self) -> Option<&Services> {
        (!self.running.is_inherited()).then_some(&self.services)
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
        self.services.is_used.store(true, Ordering::Relaxed);
        let resumed = self.services.checkpointer.resume_with(name, migrations, init)?;
        // A state that is over the limit by itself must be noticed before its first safe point.
        self.services.sampler.lock().sample_memory(&self.services.checkpointer);
        Ok(resumed)
    }

    /// Like [`Self::resume`], for a state that is the program's own memory, and is restored in place.
    ///
    /// ```no_run
    /// use qoe::checkpoint::Region;
    ///
    /// fn regions<'a>(grid: &'a mut [f64], step: &'a mut [u64]) -> [Region<'a>; 2] {
    ///     [Region::new("grid", grid).row_major(&[1000, 1000]), Region::new("step", step)]
    /// }
    ///
    /// # let _ =
    /// qoe::run(|rt| {
    ///     let (mut grid, mut step) = (vec![0.0; 1000 * 1000], [0]);
    ///     let mut saver = rt.resume_regions("main")?.restore(regions(&mut grid, &mut step))?;
    ///     while step[0] < 1000 {
    ///         grid.iter_mut().for_each(|x| *x += 1.0);
    ///         step[0] += 1;
    ///         saver.safepoint(|| regions(&mut grid, &mut step))?;
    ///     }
    ///     Ok(())
    /// })
    /// # ;
    /// ```
    ///
    /// # Errors
    /// As for [`Self::resume`].
    pub fn resume_regions(&self, name: &str) -> Result<SavedRegions, Error> {
        self.services.is_used.store(true, Ordering::Relaxed);
        self.services.checkpointer.resume_regions(name)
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
        self.services.checkpointer.channel(name, capacity)
    }

    /// Makes a barrier for this many threads, at which checkpoints can be taken.
    pub fn barrier(&self, threads: usize) -> Barrier {
        self.services.checkpointer.barrier(threads)
    }

    /// Opens a file for writing: emptied on a fresh start, and after a restore cut back to what it held
    /// at the checkpoint, so that no line is doubled or missing.
    ///
    /// # Errors
    /// If the file cannot be opened, no longer holds that, was opened before in this run, or is needed by
    /// another run.
    pub fn output(&self, path: impl AsRef<Path>) -> Result<Output, Error> {
        self.open_output(path.as_ref(), |path| self.services.checkpointer.output(path))
    }

    /// Like [`Self::output`], and compresses what is written as gzip. It needs the feature `gzip`.
    ///
    /// # Errors
    /// As for [`Self::output`].
    #[cfg(feature = "gzip")]
    pub fn gzip_output(&self, path: impl AsRef<Path>) -> Result<Output, Error> {
        self.open_output(path.as_ref(), |path| self.services.checkpointer.gzip_output(path))
    }

    fn open_output(
        &self,
        path: &Path,
        open: impl FnOnce(&Path) -> Result<Output, Error>,
    ) -> Result<Output, Error> {
        self.own_services().ok_or(Error::Inherited)?;
        self.services.is_used.store(true, Ordering::Relaxed);
        unaccounted(|| {
            self.services.context.outputs.open(
                path,
                !self.services.checkpointer.would_continue(path),
                || open(path),
            )
        })
    }

    /// Opens a file for reading, after a restore from where the job was at the checkpoint.
    ///
    /// # Errors
    /// As for [`Self::output`].
    pub fn input(&self, path: impl AsRef<Path>) -> Result<Input, Error> {
        let path = path.as_ref();
        unaccounted(|| {
            self.services
                .checkpointer
                .input(path)
                .inspect(|_| self.services.context.inputs.stream(path))
        })
    }

    /// Asks for a checkpoint at the next safe point. [`Saver::checkpoint`] takes one and waits for it.
    pub fn request_checkpoint(&self) {
        self.services.checkpointer.alarm().checkpoint(Reason::Call);
    }

    /// Asks for a checkpoint at the next safe point, and then a stop with status 75.
    pub fn request_stop(&self) {
        self.services.checkpointer.alarm().stop(Reason::Call);
    }

    /// Says how much work there is in all, that of earlier runs included: the sum of every meter's
    /// units times its relevance. It may be set again as the estimate improves.
    pub fn set_total(&self, work: u64) {
        if let Some(services) = self.own_services() {
            *services.context.total.lock() = Some(work);
        }
    }

    /// The work done, its rates and the ETA, as of at most a tenth of a second ago. Its `events` are
    /// only those of that last look: `events.jsonl` has them all.
    pub fn progress(&self) -> Report {
        self.own_services().map(|services| services.report.lock().clone()).unwrap_or_default()
    }

    /// Registers what a rule's `{ call: name }` runs. The callback is given the rule's reason, and runs
    /// on a thread of qoe's, one call at a time. A second one of the same name replaces the first.
    pub fn on_call(&self, name: &str, callback: impl Fn(&str) + Send + Sync + 'static) {
        if let Some(services) = self.own_services() {
            services.callbacks.register(name, Arc::new(callback));
        }
    }

    /// The run's folder.
    pub fn dir(&self) -> &Path {
        self.services.is_used.store(true, Ordering::Relaxed);
        &self.services.dir
    }
}

//! The owner of a folder's checkpoints for one run: [`Checkpointer`].

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use rt_core::Bytes;
use rt_core::operator::unaccounted;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::cut::{Coordinator, RankGroup};
use crate::event::listed;
use crate::files::InUse;
use crate::part::{Label, rehearsal};
use crate::registry::{Companion, Registry};
use crate::snapshot::Snapshots;
use crate::stage::{Note, Stages};
use crate::{Alarm, Config, Error, Fence, Folder, Host, Migrations, Reason, Restored, Saver};

/// The background thread decodes states on trial, and they may nest as deeply as on the main thread.
const STACK: usize = 8 << 20;

/// The most that a save takes for writing chunks, and for reading them back on trial.
const IO_BUFFERS: Bytes = Bytes::mib(24);

/// Restores the states of a program, and saves them as they change.
///
/// It runs one background thread, and sets no signal handler: connect [`Self::alarm`] to whatever
/// should save or stop the job. Dropping it waits for a save that is under way, and frees the folder.
pub struct Checkpointer {
    pub(crate) coordinator: Arc<Coordinator>,
    pub(crate) files: InUse,
    background: Option<JoinHandle<()>>,
    pub(crate) folder: Folder,
}

impl Checkpointer {
    /// Locks `dir`, restores what it holds, and starts, with warnings on standard error.
    ///
    /// # Errors
    /// As for [`Folder::lock`] and [`Folder::restore`].
    pub fn open(dir: impl AsRef<Path>, config: Config) -> Result<Self, Error> {
        Self::start(Folder::lock(dir)?.restore()?, config, Arc::new(()))
    }

    /// Starts from a checkpoint that the caller has had the chance to look at. With several ranks, the
    /// safe points of this thread are those at which they meet.
    ///
    /// # Errors
    /// [`Error::Io`] if the background thread cannot be started.
    pub fn start(restored: Restored, config: Config, host: Arc<dyn Host>) -> Result<Self, Error> {
        let Restored { folder, store, loaded, warnings, passed_over, .. } = restored;
        warnings.iter().for_each(|warning| host.report(warning));
        let group = store.place.map(|_| RankGroup::new(folder.ranks.clone(), store.latest()));
        let snapshots = Snapshots::new(store, folder.fence().clone(), Arc::clone(&host));
        // What killed runs left may be in the way. Damaged generations stay until there is a new one.
        if !passed_over {
            snapshots.sweep();
        }
        let note = loaded.as_ref().map(|loaded| Note::of(&loaded.manifest)).transpose();
        let note =
            note.map_err(|error| Error::io("read the stages in", folder.path())(error.into()))?;
        let (registry, stages) = (Registry::new(loaded), note.map(Stages::new));
        let coordinator =
            Arc::new(Coordinator::new(config, host, snapshots, registry, stages, group));
        let served = Arc::clone(&coordinator);
        let background = thread::Builder::new()
            .name("qoe-checkpoint".to_owned())
            .stack_size(STACK)
            .spawn(move || unaccounted(|| served.serve()))
            .map_err(Error::io("start a thread for", folder.path()))?;
        Ok(Self { coordinator, files: InUse::default(), background: Some(background), folder })
    }

    /// Gives the saved state of this name, or else what `init` makes, and the saver for it.
    ///
    /// # Errors
    /// [`Error::StateChanged`], naming the field, if the saved state does not fit `T`, and
    /// [`Error::NameTaken`] if this run has used the name before, other than within a live saver's stage.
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
        let mut resumption = self.begin_resumption(name, rehearsal::<T>())?;
        let state = match resumption.claim() {
            Some(claim) => migrations.decode(name, claim)?,
            None => init(),
        };
        Ok((state, resumption.begin()))
    }

    /// Registers the channel or file that `make` builds from its saved part, if there is one.
    pub(crate) fn attach<S: DeserializeOwned, C: Companion + 'static>(
        &self,
        label: Label,
        make: impl FnOnce(Option<S>) -> Result<C, Error>,
    ) -> Result<Arc<C>, Error> {
        self.coordinator.check_process()?;
        // The lock is held throughout, so that a cut has either the restored part or the companion.
        let mut registry = self.coordinator.registry.lock();
        registry.reserve(&label)?;
        let mut claim = registry.claim(&label);
        let saved = claim.as_mut().map(|claim| Migrations::<S>::new().decode(&label.name, claim));
        match saved.transpose().and_then(make) {
            Ok(companion) => {
                let companion = Arc::new(companion);
                registry.add(label, Arc::clone(&companion) as Arc<dyn Companion>);
                Ok(companion)
            }
            Err(error) => {
                registry.give_back(&label, claim);
                Err(error)
            }
        }
    }

    /// The handle that asks for a checkpoint or a stop.
    pub fn alarm(&self) -> &Alarm {
        &self.coordinator.alarm
    }

    /// Changes the settings, from the next checkpoint on.
    pub fn configure(&self, config: Config) {
        self.coordinator.configure(config);
    }

    /// From the next checkpoint on, writes each to a nameless file in `dir` first, and copies it to the
    /// run's folder in the background. It counts as saved only then. A stop does not go this way.
    pub fn use_scratch(&self, dir: Option<PathBuf>) {
        *self.coordinator.snapshots.scratch.lock() = dir;
    }

    /// The settings in force.
    pub fn config(&self) -> Config {
        self.coordinator.config()
    }

    /// The names of the restored parts that the program has not asked for. Each checkpoint carries them on.
    pub fn unclaimed(&self) -> Vec<String> {
        self.coordinator.registry.lock().unclaimed().map(|label| label.name.clone()).collect()
    }

    /// Whether a save is under way. It holds a few descriptors and threads while it is.
    pub fn is_saving(&self) -> bool {
        self.coordinator.is_saving()
    }

    /// Once safe points return [`Stopped`](crate::Stopped): the generation that saved the job, or why
    /// none did. With [`Error::Superseded`], nothing had asked for the stop.
    pub fn stopped(&self) -> Option<Result<u64, Error>> {
        Some(self.coordinator.stop_outcome()?.map_err(|cause| match self.coordinator.refusal() {
            Some(cause) => Error::Refused { cause },
            None if self.fence().was_lost() => self.superseded(),
            None => Error::NotSaved { cause },
        }))
    }

    /// Whether the job has been stopped after the last safe point of a stage. The program may then be in a
    /// long call, and hear nothing of it.
    pub fn is_stopped_in_passing(&self) -> bool {
        self.coordinator.is_stopped_in_passing()
    }

    /// While the program's own serde code is at work for a save: a count that goes up as it gets on.
    pub fn serde_steps(&self) -> Option<u64> {
        crate::codec::activity::serde_steps()
    }

    /// Stops the job at its next safe points with [`Error::Refused`], and saves nothing more.
    pub fn refuse(&self, cause: String) {
        self.coordinator.refuse(cause);
    }

    /// Says whether the calling thread is doing again what the restored checkpoint already has.
    pub fn repetition(&self) -> impl Fn() -> bool + Send + Sync + use<> {
        let course = Arc::clone(&self.coordinator.course);
        move || course.is_repeating()
    }

    /// Whether the run has been resumed, and the program has not come back to where it was.
    pub fn is_catching_up(&self) -> bool {
        self.coordinator.course.is_catching_up()
    }

    /// Saves the stages that have finished since the last checkpoint. Call it when the program has ended,
    /// unless it was stopped.
    pub fn save_the_end(&self) {
        self.coordinator.save_the_end();
    }

    /// Makes durable all that the program has written to its outputs, also to those that are still open.
    ///
    /// # Errors
    /// If anything that was written to one is lost.
    pub fn complete_outputs(&self) -> Result<(), Error> {
        self.coordinator.registry.lock().complete()?;
        if self.is_catching_up() && self.coordinator.course.held_back() > 0 {
            let cause = format!(
                "the program has ended without coming back to the stage at which it was saved, so its \
                 outputs are not whole; it has not resumed {}",
                listed(&self.unclaimed())
            );
            return Err(Error::Refused { cause });
        }
        Ok(())
    }

    /// The way to change the caller's own files in the folder.
    pub fn fence(&self) -> &Fence {
        self.folder.fence()
    }

    /// Says that the program has done all its work, and waits until every rank has.
    ///
    /// # Errors
    /// [`Error::Superseded`] if the work is another run's now.
    pub fn conclude(&self) -> Result<(), Error> {
        self.check_ownership()?;
        self.coordinator.await_all_ranks();
        Ok(())
    }

    /// Whether there are other ranks, and all have kept in step so far. Then a stop is one of all.
    pub fn is_in_step(&self) -> bool {
        self.coordinator.is_in_step() && !self.fence().was_lost()
    }

    /// If another rank was asked for the stop, and this one was not: that rank, and what asked it.
    pub fn stopped_by(&self) -> Option<(u32, Reason)> {
        self.coordinator.stopped_by()
    }

    pub(crate) fn check_ownership(&self) -> Result<(), Error> {
        if self.fence().is_lost() { Err(self.superseded()) } else { Ok(()) }
    }

    fn superseded(&self) -> Error {
        match self.folder.ranks.rank() {
            0 => Error::Superseded { dir: self.folder.path().to_owned() },
            _ => Error::OfRank {
                rank: 0,
                cause: "it has ended, or lost the folder to another run".into(),
            },
        }
    }

    /// The most of the process's resident memory that snapshots hold at present.
    pub fn overhead(&self) -> Bytes {
        self.coordinator.snapshots.overhead()
            + if self.is_saving() { IO_BUFFERS } else { Bytes::ZERO }
    }

    /// Frees the memory that snapshots hold. A save that needs it is done again serially.
    pub fn release_memory(&self) {
        self.coordinator.snapshots.cancel();
        self.coordinator.snapshots.release_buffers();
    }
}

impl Drop for Checkpointer {
    fn drop(&mut self) {
        self.coordinator.close();
        if let Some(background) = self.background.take() {
            // The thread catches its own panics.
            let _ = background.join();
        }
    }
}

impl std::fmt::Debug for Checkpointer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Checkpointer").field(&self.folder.path()).finish()
    }
}

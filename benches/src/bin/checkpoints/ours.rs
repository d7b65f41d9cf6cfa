//! A checkpointer in a folder of its own, which saves when told to: [`Ours`].

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rt_checkpoint::{
    CheckpointEvent, Checkpointer, Config, Every, Folder, Host, Mode, Reason, Saved, Saver,
};
use rt_core::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use crate::Save;

/// When the last checkpoint became durable, and what it was.
#[derive(Default)]
struct Observer(Mutex<Option<(Instant, Saved)>>);

impl Host for Observer {
    fn report(&self, event: &CheckpointEvent) {
        match event {
            CheckpointEvent::Saved(saved) => {
                *self.0.lock().expect("not poisoned") = Some((Instant::now(), saved.clone()))
            }
            warning => eprintln!("warning: {warning}"),
        }
    }
}

pub(crate) struct Ours<S> {
    saver: Saver<S>,
    checkpointer: Checkpointer,
    observer: Arc<Observer>,
    mode: Mode,
    dir: TempDir,
}

impl<S: Serialize + DeserializeOwned + Default> Ours<S> {
    pub(crate) fn new(mode: Mode) -> Self {
        let dir = tempfile::tempdir().expect("a folder for checkpoints");
        let observer = Arc::<Observer>::default();
        let config = config(mode, Every::Never);
        let checkpointer = Folder::lock(&dir)
            .and_then(Folder::restore)
            .and_then(|restored| Checkpointer::start(restored, config, Arc::clone(&observer) as _))
            .expect("a new folder opens");
        let (_, saver) = checkpointer.resume("main", S::default).expect("a new state");
        Self { saver, checkpointer, observer, mode, dir }
    }

    /// Starts a checkpoint as a signal would, and returns when the program may go on.
    fn begin(&mut self, state: &S) {
        self.checkpointer.alarm().checkpoint(Reason::Time);
        self.saver.safepoint(state).expect("nothing asks for a stop");
    }

    /// Has the timer call for one checkpoint, which [`Self::is_under_way`] carries out.
    pub(crate) fn schedule(&mut self) {
        self.checkpointer.configure(config(self.mode, Every::Time(Duration::from_nanos(1))));
    }

    /// Passes a safe point, and says whether the scheduled checkpoint is still to come or to end.
    pub(crate) fn is_under_way(&mut self, state: &S) -> bool {
        if self.checkpointer.alarm().wants_checkpoint() {
            self.checkpointer.configure(config(self.mode, Every::Never));
            self.saver.safepoint(state).expect("nothing asks for a stop");
        }
        self.is_busy() || self.observer.0.lock().expect("not poisoned").is_none()
    }

    /// Until the background work has ended too: mending pages, and removing old generations.
    fn is_busy(&self) -> bool {
        self.checkpointer.is_saving()
    }

    pub(crate) fn last(&self) -> (Instant, Saved) {
        let last =
            self.observer.0.lock().expect("not poisoned").take().expect("the save succeeded");
        assert!(
            [Mode::Auto, last.1.mode].contains(&self.mode),
            "the save fell back: {}",
            last.1.why
        );
        last
    }

    pub(crate) fn save(&mut self, state: &S) -> Save {
        let start = Instant::now();
        self.begin(state);
        let pause = start.elapsed();
        while self.is_busy() {
            std::thread::sleep(Duration::from_millis(5));
        }
        let (durable, saved) = self.last();
        let manifest =
            self.dir.path().join(format!("checkpoints/{:08}.manifest", saved.generation));
        let manifest = Bytes::new(manifest.metadata().expect("it is committed").len());
        Save { pause, durable: durable - start, written: saved.written + manifest }
    }

    pub(crate) fn close(self) -> TempDir {
        self.dir
    }
}

fn config(mode: Mode, every: Every) -> Config {
    Config { mode, every, ..Config::default() }
}

/// From the locking of the folder to a usable state.
pub(crate) fn restore<S: Serialize + DeserializeOwned>(dir: &Path) -> (S, Checkpointer) {
    let checkpointer = Checkpointer::open(dir, Config::default()).expect("the folder opens");
    let (state, _) =
        checkpointer.resume("main", || unreachable!("it was saved")).expect("it restores");
    (state, checkpointer)
}

//! A checkpointer that saves only when asked, and whose events a test can read: [`Run`].

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rt_checkpoint::{
    CheckpointEvent, Checkpointer, Config, Every, Folder, Host, Mode, Restored, Saved,
};
use rt_core::{Bytes, Fraction};

pub(crate) const MODES: [Mode; 3] = [Mode::Fork, Mode::Copy, Mode::Serial];

/// Far longer than anything takes, even on a loaded machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(crate) struct Observer {
    pub(crate) events: Mutex<Vec<CheckpointEvent>>,
    pub(crate) headroom: Mutex<Option<Bytes>>,
    pub(crate) done: Mutex<Option<Fraction>>,
}

impl Host for Observer {
    fn report(&self, event: &CheckpointEvent) {
        self.events.lock().unwrap().push(event.clone());
    }

    fn done(&self) -> Option<Fraction> {
        *self.done.lock().unwrap()
    }

    fn headroom(&self) -> Option<Bytes> {
        *self.headroom.lock().unwrap()
    }
}

pub(crate) struct Run {
    checkpointer: Checkpointer,
    pub(crate) host: Arc<Observer>,
}

pub(crate) fn config(mode: Mode) -> Config {
    let mut config = Config::default();
    (config.mode, config.every) = (mode, Every::Never);
    (config.wait_for_threads, config.stuck_after) = (PATIENCE, PATIENCE);
    config
}

impl Run {
    pub(crate) fn start(dir: impl AsRef<Path>, mode: Mode) -> Self {
        Self::with(dir, config(mode))
    }

    pub(crate) fn with(dir: impl AsRef<Path>, config: Config) -> Self {
        Self::from(Folder::lock(dir).unwrap().restore().unwrap(), config)
    }

    pub(crate) fn from(restored: Restored, config: Config) -> Self {
        let host = Arc::<Observer>::default();
        Self {
            checkpointer: Checkpointer::start(restored, config, Arc::clone(&host) as _).unwrap(),
            host,
        }
    }

    pub(crate) fn saves(&self) -> Vec<Saved> {
        let events = self.host.events.lock().unwrap();
        let saved = |event: &CheckpointEvent| {
            if let CheckpointEvent::Saved(saved) = event { Some(saved.clone()) } else { None }
        };
        events.iter().filter_map(saved).collect()
    }

    pub(crate) fn last_save(&self) -> Saved {
        self.saves().pop().expect("a checkpoint was saved")
    }

    /// How many warnings have this in them.
    pub(crate) fn warnings(&self, text: &str) -> usize {
        let events = self.host.events.lock().unwrap();
        let warnings = events.iter().filter(|event| !matches!(event, CheckpointEvent::Saved(_)));
        warnings.filter(|event| event.to_string().contains(text)).count()
    }
}

impl std::ops::Deref for Run {
    type Target = Checkpointer;

    fn deref(&self) -> &Checkpointer {
        &self.checkpointer
    }
}

pub(crate) fn saved<T>() -> T {
    panic!("the state was saved, so it is not made anew")
}

#[track_caller]
pub(crate) fn until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "the condition never came true");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Copies the checkpoints of a folder, as a user would to another machine.
pub(crate) fn copy_of(dir: impl AsRef<Path>) -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    let to = copy.path().join("checkpoints");
    std::fs::create_dir(&to).unwrap();
    for entry in dir.as_ref().join("checkpoints").read_dir().unwrap().map(Result::unwrap) {
        std::fs::copy(entry.path(), to.join(entry.file_name())).unwrap();
    }
    copy
}

//! A run's folder, from locking it to loading its newest whole checkpoint: [`Folder`], [`Restored`].

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::inspect::Summary;
use crate::lease::{Lease, Pulse};
use crate::store::disk::RealDisk;
use crate::store::names::Name;
use crate::store::{self, Loaded, Store, Unusable};
use crate::{Error, Event, Fence};

/// The folder of the store, within a run's folder.
pub(crate) const CHECKPOINTS: &str = "checkpoints";

/// A folder that this process alone may write checkpoints to, until it is dropped.
pub struct Folder {
    dir: PathBuf,
    pulse: Option<Pulse>,
    lease: Lease,
}

impl Folder {
    /// Creates `dir` if need be, and locks it.
    ///
    /// # Errors
    /// [`Error::Busy`], naming the other run, if one holds it.
    pub fn lock(dir: impl AsRef<Path>) -> Result<Self, Error> {
        Self::lock_as(dir, None, &|_| {})
    }

    /// Like [`Self::lock`], for an `attempt` of a batch job: the job's id, and how often it has been
    /// restarted. That takes the folder from any earlier attempt at once.
    ///
    /// Whether an owner on another machine lives can take some time to tell. `waiting` is then given
    /// the most that it will take.
    ///
    /// # Errors
    /// As for [`Self::lock`].
    pub fn lock_as(
        dir: impl AsRef<Path>,
        attempt: Option<(&str, u32)>,
        waiting: &dyn Fn(Duration),
    ) -> Result<Self, Error> {
        let dir = dir.as_ref();
        create_durably(dir).map_err(Error::io("create the folder", dir))?;
        // The program may change its working directory later.
        let dir = dir.canonicalize().map_err(Error::io("resolve", dir))?;
        Ok(Self { lease: Lease::take(&dir, attempt, waiting)?, pulse: None, dir })
    }

    /// The way to change the caller's own files in the folder.
    pub fn fence(&self) -> &Fence {
        &self.lease.fence
    }

    /// The folder's absolute path.
    pub fn path(&self) -> &Path {
        &self.dir
    }

    /// Moves the checkpoints out of the way, and says where to, if there were any.
    pub fn set_aside(&self) -> Result<Option<PathBuf>, Error> {
        let from = self.dir.join(CHECKPOINTS);
        if !from.exists()
            || store::generations(&RealDisk::for_reading(from.clone()))
                .is_ok_and(|all| all.is_empty())
        {
            return Ok(None);
        }
        let mut free = (1_u64..).map(|n| PathBuf::from(format!("{CHECKPOINTS}-old-{n}")));
        let to = free.find(|name| !self.dir.join(name).exists()).expect("the range has no end");
        (self.fence().shift(&self.dir, CHECKPOINTS.as_ref(), &to))
            .and_then(|()| File::open(&self.dir)?.sync_all())
            .map_err(Error::io("set aside", &from))?;
        Ok(Some(self.dir.join(to)))
    }

    /// Removes the checkpoints. Files that someone else put among them stay.
    pub fn clear(&self) -> Result<(), Error> {
        let (path, store) = self.open_store()?;
        store.sweep().map_err(Error::io("remove the checkpoints in", &path))
    }

    /// Loads the newest generation that is whole, if the folder has any generation at all.
    ///
    /// # Errors
    /// [`Error::Damaged`] if none is whole, and [`Error::NewerFormat`] if a later release wrote one.
    pub fn restore(mut self) -> Result<Restored, Error> {
        let pulse = Pulse::start(self.fence().clone(), true);
        self.pulse = Some(pulse.map_err(Error::io("start a thread for", &self.dir))?);
        let (path, mut store) = self.open_store()?;
        let generations = store::generations(&RealDisk::for_reading(path.clone()))
            .map_err(Error::io("list", &path))?;
        let (mut loaded, mut damage) = (None, Vec::new());
        for &generation in generations.iter().rev() {
            match store.restore(generation) {
                Ok(whole) => {
                    loaded = Some(whole);
                    break;
                }
                Err(Unusable::Damaged(cause)) => damage.push((generation, cause)),
                Err(Unusable::Io(error)) => {
                    return Err(Error::io("read a checkpoint in", &path)(error));
                }
                Err(Unusable::Newer(version)) => {
                    let path = path.join(Name::Manifest(generation).to_string());
                    return Err(Error::NewerFormat { path, version });
                }
            }
        }
        if loaded.is_none() && !damage.is_empty() {
            let causes: Vec<String> =
                damage.iter().map(|(n, cause)| format!("{n}: {cause}")).collect();
            return Err(Error::Damaged { dir: path, causes: causes.join("; ") });
        }
        let damaged = damage.iter().map(|(generation, cause)| {
            format!("checkpoint {generation} is damaged, so an older one is used: {cause}")
        });
        let unfenced = (!self.fence().reaches(&path)).then(|| {
            format!(
                "{path:?} is on a full disk, or another than its run's folder, so it is not safe from \
                 this run if that is presumed dead and goes on"
            )
        });
        let warnings = damaged.chain(unfenced).map(Event::Fallback).collect();
        Ok(Restored { folder: self, store, loaded, warnings })
    }

    fn open_store(&self) -> Result<(PathBuf, Store), Error> {
        let path = self.dir.join(CHECKPOINTS);
        let disk = RealDisk { dir: path.clone(), fence: self.fence().clone() };
        let store = create_durably(&path)
            .and_then(|()| Store::open(Arc::new(disk)))
            .map_err(Error::io("open", &path))?;
        Ok((path, store))
    }
}

/// A locked folder with its newest whole checkpoint in memory, ready for
/// [`Checkpointer::start`](crate::Checkpointer::start).
pub struct Restored {
    pub(crate) folder: Folder,
    pub(crate) store: Store,
    pub(crate) loaded: Option<Loaded>,
    pub(crate) warnings: Vec<Event>,
}

impl Restored {
    /// The checkpoint that the program will resume from, or `None` if it starts afresh.
    pub fn checkpoint(&self) -> Option<Summary> {
        self.loaded.as_ref().map(|loaded| Summary::of(&loaded.manifest))
    }
}

/// Creates a folder and its missing parents, so that a power cut does not take them away again.
fn create_durably(dir: &Path) -> io::Result<()> {
    let dir = std::path::absolute(dir)?;
    let missing = dir.ancestors().take_while(|ancestor| !ancestor.exists()).count();
    fs::create_dir_all(&dir)?;
    dir.ancestors().skip(1).take(missing).try_for_each(|parent| File::open(parent)?.sync_all())
}

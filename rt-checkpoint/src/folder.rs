//! A run's folder, from locking it to loading its newest whole checkpoint: [`Folder`], [`Restored`].

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::inspect::Summary;
use crate::lock::Lock;
use crate::store::disk::RealDisk;
use crate::store::names::Name;
use crate::store::{self, Loaded, Store, Unusable};
use crate::{Error, Event};

/// The folder of the store, within a run's folder.
pub(crate) const CHECKPOINTS: &str = "checkpoints";

/// A folder that this process alone may write checkpoints to, until it is dropped.
pub struct Folder {
    dir: PathBuf,
    lock: Lock,
}

impl Folder {
    /// Creates `dir` if need be, and locks it.
    ///
    /// # Errors
    /// [`Error::Busy`], naming the other run, if one holds it.
    pub fn lock(dir: impl AsRef<Path>) -> Result<Self, Error> {
        let dir = dir.as_ref();
        create_durably(dir).map_err(Error::io("create the folder", dir))?;
        // The program may change its working directory later.
        let dir = dir.canonicalize().map_err(Error::io("resolve", dir))?;
        Ok(Self { lock: Lock::take(&dir)?, dir })
    }

    /// The folder's absolute path.
    pub fn path(&self) -> &Path {
        &self.dir
    }

    /// Moves the checkpoints out of the way, and says where to, if there were any.
    pub fn set_aside(&self) -> Result<Option<PathBuf>, Error> {
        let from = self.dir.join(CHECKPOINTS);
        if !from.exists()
            || store::generations(&RealDisk(from.clone())).is_ok_and(|all| all.is_empty())
        {
            return Ok(None);
        }
        let mut free = (1_u64..).map(|n| self.dir.join(format!("{CHECKPOINTS}-old-{n}")));
        let to = free.find(|path| !path.exists()).expect("the range has no end");
        fs::rename(&from, &to)
            .and_then(|()| File::open(&self.dir)?.sync_all())
            .map_err(Error::io("set aside", &from))?;
        Ok(Some(to))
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
    pub fn restore(self) -> Result<Restored, Error> {
        let (path, mut store) = self.open_store()?;
        let generations =
            store::generations(&RealDisk(path.clone())).map_err(Error::io("list", &path))?;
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
        let unlocked = self.lock.unsupported.map(|errno| {
            format!(
                "{:?} cannot be locked ({errno}), so a second run there would go unnoticed",
                self.dir
            )
        });
        let warnings = damaged.chain(unlocked).map(Event::Fallback).collect();
        Ok(Restored { folder: self, store, loaded, warnings })
    }

    fn open_store(&self) -> Result<(PathBuf, Store), Error> {
        let path = self.dir.join(CHECKPOINTS);
        let store = create_durably(&path)
            .and_then(|()| Store::open(Arc::new(RealDisk(path.clone()))))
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

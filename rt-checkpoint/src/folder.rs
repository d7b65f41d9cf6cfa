//! A run's folder, and the right to write checkpoints to it: [`Folder`].

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use crate::durable::{create_folder, sync_folder};
use crate::lease::{Lease, Pulse};
use crate::store::disk::RealDisk;
use crate::store::{self, Store};
use crate::{Error, Fence, Ranks};

/// The folder of the store, within a run's folder.
pub(crate) const CHECKPOINTS: &str = "checkpoints";

/// Holds a folder for each rank but 0, which has the run's own.
pub(crate) const RANKS: &str = "ranks";

/// A folder that this process alone may write checkpoints to, until it is dropped.
pub struct Folder {
    dir: PathBuf,
    pub(crate) ranks: Ranks,
    fence: Fence,
    pulse: Option<Pulse>,
    /// Rank 0 holds it for all.
    lease: Option<Lease>,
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
        create_folder(dir).map_err(Error::io("create the folder", dir))?;
        // The program may change its working directory later.
        let dir = dir.canonicalize().map_err(Error::io("resolve", dir))?;
        let lease = Lease::take(&dir, attempt, waiting)?;
        let fence = lease.fence.clone();
        Ok(Self { dir, ranks: Ranks::default(), fence, pulse: None, lease: Some(lease) })
    }

    /// Gives each of several ranks a folder within the one that rank 0 has `locked`; the others pass
    /// `None`. It is collective, and comes after any [`Self::set_aside`] or [`Self::retire`].
    ///
    /// # Errors
    /// If a rank does not see that folder, or cannot write to it.
    pub fn share(locked: Option<Self>, ranks: &Ranks) -> Result<Self, Error> {
        let tell = |path: Option<&Path>| {
            let (_, bytes) = ranks.first(path.map(|path| path.as_os_str().as_bytes()))?;
            Some(PathBuf::from(OsStr::from_bytes(&bytes)))
        };
        let run = tell(locked.as_ref().map(Self::path)).unwrap_or_default();
        let fence = Fence::new(tell(locked.as_ref().and_then(|it| it.fence.gate()).as_deref()));
        let within = || {
            let dir = rank_dir(&run, ranks.rank());
            let hint = "find on this node the folder of rank 0, which all must share:";
            File::open(fence.gate().as_deref().unwrap_or(&run)).map_err(Error::io(hint, &run))?;
            create_folder(&dir).map_err(Error::io("create the folder", &dir))?;
            Ok(Self { dir, ranks: Ranks::default(), fence, pulse: None, lease: None })
        };
        let folder = ranks.agree(locked.map_or_else(within, Ok))?;
        Ok(Self { ranks: ranks.clone(), ..folder })
    }

    /// The folder's absolute path.
    pub fn path(&self) -> &Path {
        &self.dir
    }

    /// The absolute path of the whole run's folder, in which each further rank has its own.
    pub fn run_path(&self) -> &Path {
        self.dir.ancestors().nth(if self.ranks.rank() == 0 { 0 } else { 2 }).unwrap_or(&self.dir)
    }

    /// The way to change the caller's own files in the folder.
    pub fn fence(&self) -> &Fence {
        &self.fence
    }

    /// Moves the checkpoints of all ranks out of the way, and says where to, if there were any.
    pub fn set_aside(&self) -> Result<Option<PathBuf>, Error> {
        let mut names = (1_u64..).map(|n| PathBuf::from(format!("{CHECKPOINTS}-old-{n}")));
        self.move_checkpoints(
            &names.find(|name| !self.dir.join(name).exists()).expect("the range has no end"),
        )
    }

    /// Like [`Self::set_aside`], for a run that has finished. They take the place of those of the one before.
    pub fn retire(&self) -> Result<Option<PathBuf>, Error> {
        self.move_checkpoints(format!("{CHECKPOINTS}-previous").as_ref())
    }

    fn move_checkpoints(&self, to: &Path) -> Result<Option<PathBuf>, Error> {
        let is_empty = |path: PathBuf| {
            store::generations(&RealDisk::for_reading(path)).is_ok_and(|all| all.is_empty())
        };
        if self.stores().all(is_empty) {
            return Ok(None);
        }
        let shift = || {
            if self.dir.join(to).exists() {
                fs::remove_dir_all(self.dir.join(to))?;
            }
            fs::create_dir_all(self.store_path())?;
            self.fence.shift(&self.dir, CHECKPOINTS.as_ref(), to)?;
            if self.dir.join(RANKS).exists() {
                self.fence.shift(&self.dir, RANKS.as_ref(), &to.join(RANKS))?;
            }
            sync_folder(&self.dir)
        };
        shift().map_err(Error::io("set aside", &self.store_path()))?;
        Ok(Some(self.dir.join(to)))
    }

    pub(crate) fn start_pulse(&mut self) -> Result<(), Error> {
        let pulse = Pulse::start(self.fence.clone(), self.lease.is_some());
        self.pulse = Some(pulse.map_err(Error::io("start a thread for", &self.dir))?);
        Ok(())
    }

    pub(crate) fn store_path(&self) -> PathBuf {
        self.dir.join(CHECKPOINTS)
    }

    fn open_store(&self, path: &Path) -> Result<Store, Error> {
        let disk = RealDisk { dir: path.to_owned(), fence: self.fence.clone() };
        let store = create_folder(path).and_then(|()| Store::open(Arc::new(disk)));
        store.map_err(Error::io("open", path))
    }

    /// This rank's store. That of rank 0 looks after those of the ranks that an earlier run had besides.
    pub(crate) fn open_own_store(&self) -> Result<Store, Error> {
        let mut store = self.open_store(&self.store_path())?;
        let rank = |path: &Path| path.parent()?.file_name()?.to_str()?.parse::<u32>().ok();
        if self.ranks.rank() == 0 {
            for path in self.stores().skip(1).filter(|it| rank(it) >= Some(self.ranks.count())) {
                store.adopt(self.open_store(&path)?);
            }
        }
        Ok(store)
    }

    /// The stores that there are, of however many ranks.
    fn stores(&self) -> impl Iterator<Item = PathBuf> {
        let ranks = fs::read_dir(self.dir.join(RANKS)).into_iter().flatten().flatten();
        let others = ranks.map(|entry| entry.path().join(CHECKPOINTS));
        [self.store_path()].into_iter().chain(others).filter(|path| path.exists())
    }
}

/// The folder of a rank, within that of its `run`.
pub(crate) fn rank_dir(run: &Path, rank: u32) -> PathBuf {
    if rank == 0 { run.to_owned() } else { run.join(RANKS).join(rank.to_string()) }
}

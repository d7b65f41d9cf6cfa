//! Lets one run at a time own a folder, on any number of machines: [`Lease`].
//!
//! `docs/checkpoint-format.md` argues why a run that was wrongly presumed dead does no harm.

mod fence;
mod lock;
mod mark;
mod owner;
mod pulse;

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

pub use self::fence::Fence;
pub(crate) use self::fence::LOST;
use self::lock::Lock;
use self::owner::{Owner, Takeover};
pub(crate) use self::pulse::Pulse;
use crate::Error;

/// The folder of the gates, within a run's folder.
const OWNERS: &str = "owners";

/// A running owner can put a file into its gate while that is being emptied, but not for ever.
const EVICTION_TRIES: usize = 100;

pub(crate) struct Lease {
    pub(crate) fence: Fence,
    lock: Arc<Mutex<Lock>>,
}

impl Lease {
    /// Takes `dir`, which is canonical. The arguments are those of [`Folder::lock_as`](crate::Folder::lock_as).
    pub(crate) fn take(
        dir: &Path,
        attempt: Option<(&str, u32)>,
        waiting: &dyn Fn(Duration),
    ) -> Result<Self, Error> {
        let (lock, owners) = (Lock::try_in(dir)?, dir.join(OWNERS));
        let me = this_process(dir, attempt);
        let busy = |lock: &Lock, owner: &Owner| {
            lock.busy((owner.machine == me.machine).then_some(owner.process))
        };
        let gate_of = |owner: &Owner| owners.join(owner.to_string());
        let evict = |owner: &Owner| {
            remove_gate(&gate_of(owner)).map_err(Error::io("take over from", &gate_of(owner)))
        };

        let earlier = list(&owners)?;
        if earlier.is_empty() && lock.holder.is_some() {
            return Err(lock.busy(None));
        }
        for owner in &earlier {
            let lives = match me.judge(owner, || lock.holder.is_some() || runs(owner)) {
                Takeover::Evict => false,
                Takeover::Yield => true,
                Takeover::Listen => pulse::is_heard(&gate_of(owner), &owners, waiting),
            };
            if lives {
                return Err(busy(&lock, owner));
            }
        }
        earlier.iter().try_for_each(evict)?;

        let marks = mark::list(dir).map_err(Error::io("list", dir))?;
        let gate = match fs::create_dir_all(gate_of(&me)) {
            Ok(()) => Some(gate_of(&me)),
            Err(error) if is_lack_of_space(&error) => None,
            Err(error) => return Err(Error::io("create", &gate_of(&me))(error)),
        };
        let lock = Arc::new(Mutex::new(lock));
        let lease = Self { fence: Fence::with_lock(gate, Arc::downgrade(&lock)), lock };
        // Safety rests on this list, made after our own gate: of two newcomers, one sees the other.
        let rivals = Vec::from_iter(list(&owners)?.into_iter().filter(|rival| *rival != me));
        // A run that has just been evicted may have taken that for a purge, and made another gate.
        let is_new = |rival: &Owner| earlier.iter().all(|owner| owner.run() != rival.run());
        if let Some(winner) = rivals.iter().find(|&rival| *rival > me && is_new(rival)) {
            return Err(busy(&lease.lock.lock(), winner));
        }
        rivals.iter().try_for_each(evict)?;
        let own = mark::of(dir, &me);
        mark::replace(&marks, &own).map_err(Error::io("create", &own))?;
        if lease.lock.lock().is_obstructed {
            lease.fence.tell(format!(
                "another process has a read lock on the file `lock` in {dir:?}, so that is replaced"
            ));
        }
        lease.lock.lock().sign()?;
        Ok(lease)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.fence.leave();
    }
}

fn this_process(dir: &Path, attempt: Option<(&str, u32)>) -> Owner {
    let token = RandomState::new().hash_one(());
    let (process, host) = (std::process::id(), nix::unistd::gethostname().unwrap_or_default());
    let machine = || {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        let ids = fs::read_link("/proc/self/ns/pid").ok()?;
        Some(xxh3_64(format!("{boot}{}{}", host.display(), ids.display()).as_bytes()))
    };
    Owner {
        attempt: attempt.map_or(0, |(_, restarts)| restarts),
        job: attempt.map_or(0, |(job, _)| xxh3_64(job.as_bytes())),
        machine: machine().unwrap_or(token),
        folder: dir.metadata().map_or(0, |metadata| metadata.ino()),
        process,
        started: rt_host::start_time(process).unwrap_or(0),
        token,
    }
}

/// A gate of this very process is one that an earlier lease could not remove.
fn runs(owner: &Owner) -> bool {
    owner.process != std::process::id() && rt_host::start_time(owner.process) == Some(owner.started)
}

fn list(owners: &Path) -> Result<Vec<Owner>, Error> {
    gates_in(owners).map_err(Error::io("list", owners))
}

fn gates_in(owners: &Path) -> io::Result<Vec<Owner>> {
    Ok(names_in(owners)?.iter().filter_map(|name| Owner::parse(name)).collect())
}

/// A folder that is not there has none.
fn names_in(dir: &Path) -> io::Result<Vec<String>> {
    let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().display().to_string());
    match fs::read_dir(dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries?.map(name).collect(),
    }
}

/// To rename it would not do: NFS finds a folder by its handle, under any name.
fn remove_gate(gate: &Path) -> io::Result<()> {
    let remove = || match fs::remove_dir_all(gate) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result,
    };
    let is_final = |result: &io::Result<()>| {
        !result.as_ref().is_err_and(|error| error.kind() == ErrorKind::DirectoryNotEmpty)
    };
    std::iter::repeat_with(remove).take(EVICTION_TRIES).find(is_final).unwrap_or_else(remove)
}

fn is_lack_of_space(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

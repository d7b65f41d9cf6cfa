//! Names a job's socket, and finds the sockets of this machine: [`Address`].
//!
//! The sockets are abstract. A path holds about 108 bytes, does not cross a network file system,
//! cannot be made on a full disk, and outlives a job that is killed. Anyone can bind or call any
//! abstract name, so a name proves nothing: each end asks the kernel who the other is.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{env, fmt, fs, io};

use nix::unistd::geteuid;
use xxhash_rust::xxh3::xxh3_64;

use crate::protocol::VERSION;

/// Commands list and name only the jobs that were started with the same value, if they have one.
const GROUP: &str = "QOE_GROUP";

/// Where a job listens, and what that claims about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    /// The id of its user.
    pub user: u32,
    group: u64,
    folder: u64,
    /// The id of the process that listens.
    pub process: u32,
    /// Keeps another user from taking the name first.
    nonce: u64,
}

fn group() -> u64 {
    let name = env::var_os(GROUP).filter(|name| !name.is_empty());
    name.map_or(0, |name| xxh3_64(name.as_encoded_bytes()))
}

/// A number that nobody can guess, for a name that nothing else has.
pub(crate) fn nonce() -> u64 {
    RandomState::new().hash_one(())
}

/// It is the same by any path to the folder, also after a rename.
fn identity(dir: &Path) -> io::Result<u64> {
    let facts = dir.metadata()?;
    Ok(xxh3_64([facts.dev(), facts.ino()].map(u64::to_le_bytes).as_flattened()))
}

impl Address {
    pub(crate) fn new(dir: &Path) -> io::Result<Self> {
        Ok(Self {
            user: geteuid().as_raw(),
            group: group(),
            folder: identity(dir)?,
            process: std::process::id(),
            nonce: nonce(),
        })
    }

    /// The address for `dir`, unless it is this one.
    pub(crate) fn moved_to(self, dir: &Path) -> io::Result<Option<Self>> {
        let folder = identity(dir)?;
        Ok((folder != self.folder).then(|| Self { folder, nonce: nonce(), ..self }))
    }

    pub(crate) fn parse(name: &str) -> Option<Self> {
        let mut parts = name.strip_prefix("qoe/")?.split('/').skip(1);
        let mut next = |radix| u64::from_str_radix(parts.next()?, radix).ok();
        let address = Self {
            user: next(10)?.try_into().ok()?,
            group: next(16)?,
            folder: next(16)?,
            process: next(10)?.try_into().ok()?,
            nonce: next(16)?,
        };
        (address.to_string() == name).then_some(address)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { user, group, folder, process, nonce } = self;
        write!(f, "qoe/{VERSION}/{user}/{group:x}/{folder:x}/{process}/{nonce:x}")
    }
}

/// The jobs of this machine that this process may control: its user's, or all for root. If
/// `QOE_GROUP` is set, only those that were started with the same value.
///
/// # Errors
/// If `/proc/net/unix` cannot be read.
pub fn listening() -> io::Result<Vec<Address>> {
    let (me, group) = (geteuid(), group());
    let mut found = all()?;
    found.extend(all()?);
    found
        .retain(|it| (me.is_root() || it.user == me.as_raw()) && (group == 0 || it.group == group));
    Ok(Vec::from_iter(found))
}

pub(crate) fn of_folder(dir: &Path) -> io::Result<Vec<Address>> {
    let Ok(folder) = identity(dir) else { return Ok(Vec::new()) };
    let look = || all().map(|all| Vec::from_iter(all.into_iter().filter(|it| it.folder == folder)));
    look().and_then(|found| if found.is_empty() { look() } else { Ok(found) })
}

/// The kernel gives its table a page at a time, and can skip a socket if another closes between two
/// pages. So one reading does not show that a socket is absent.
fn all() -> io::Result<BTreeSet<Address>> {
    // The names of others' sockets are any bytes, at which the parser of procfs would give up.
    let table = fs::read("/proc/net/unix")?;
    let table = String::from_utf8_lossy(&table);
    let names = table.lines().filter_map(|line| line.split_once(" @"));
    // Each connection is listed under its listener's name too.
    Ok(names.filter_map(|(_, name)| Address::parse(name)).collect())
}

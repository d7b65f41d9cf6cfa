//! Files whose opening does not say what they are for.
//!
//! Unless it is told otherwise, Fortran opens an input to be written too, and empties an output only with its
//! first write. So such a file counts as read once it is, and as created once it is written from its start.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::os::fd::RawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use parking_lot::Mutex;

use super::descriptors::{writes_at_the_end, writes_from_the_start};
use super::{Opener, before_change_of, descriptor_facts};
use crate::{foreign, inputs, outputs};

/// A device and an inode.
type Identity = (u64, u64);

const UNREAD: u8 = 1;
const UNWRITTEN: u8 = 2;
/// A write has found no room, or a broken disk. gfortran does not tell the program.
const FAILED: u8 = 4;

/// The flags above, for each descriptor. `read` and `write` can take no lock to find out.
static STANDING: [AtomicU8; 1 << 16] = [const { AtomicU8::new(0) }; _];

static HAS_ANY_FAILED: AtomicBool = AtomicBool::new(false);

/// The program may have closed some of these, and used their descriptors again.
static FILES: Mutex<BTreeMap<RawFd, (PathBuf, Identity)>> = Mutex::new(BTreeMap::new());

/// Whether they are the flags of Fortran's `open`. Libraries that write by other calls, as HDF5 does, have others.
pub(super) fn are_flags_of_one(flags: c_int) -> bool {
    foreign::is_in_use()
        && flags & libc::O_ACCMODE != libc::O_RDONLY
        && flags & !(libc::O_ACCMODE | libc::O_CREAT) == libc::O_CLOEXEC
}

fn standing(descriptor: RawFd) -> Option<&'static AtomicU8> {
    STANDING.get(usize::try_from(descriptor).ok()?)
}

fn lacks(descriptor: RawFd, what: u8) -> bool {
    standing(descriptor).is_some_and(|it| it.load(Relaxed) & what != 0)
}

pub(super) fn may_be_unread(descriptor: RawFd) -> bool {
    lacks(descriptor, UNREAD)
}

pub(super) fn may_be_unwritten(descriptor: RawFd) -> bool {
    lacks(descriptor, UNWRITTEN)
}

fn identity(descriptor: RawFd) -> Option<Identity> {
    descriptor_facts(descriptor).filter(|facts| facts.is_file()).map(|it| (it.dev(), it.ino()))
}

pub(super) fn add(name: &Path, descriptor: RawFd) {
    match standing(descriptor).zip(identity(descriptor)) {
        Some((standing, file)) => {
            FILES.lock().insert(descriptor, (name.to_owned(), file));
            standing.store(UNREAD | UNWRITTEN, Relaxed);
        }
        None => before_change_of(name),
    }
}

/// Notes that `what` has been done now, and gives the file's name if the descriptor is still that file's.
fn decide(descriptor: RawFd, what: u8) -> Option<PathBuf> {
    standing(descriptor)?.fetch_and(!what, Relaxed);
    // A signal handler may write to a pipe, and must not wait for the lock.
    let file = identity(descriptor)?;
    FILES.lock().get(&descriptor).filter(|(_, known)| *known == file).map(|(name, _)| name.clone())
}

pub(super) fn after_read(descriptor: RawFd) {
    if let Some(name) = decide(descriptor, UNREAD) {
        inputs::note_opened(&name, Some(descriptor));
    }
}

pub(super) fn before_write(descriptor: RawFd) {
    if let Some(name) = decide(descriptor, UNREAD | UNWRITTEN) {
        before_change_of(&name);
        if writes_from_the_start(descriptor) {
            outputs::before_overwriting(&name, descriptor);
        } else if writes_at_the_end(descriptor) {
            outputs::before_appending(&name, Opener::Fortran);
        }
    }
}

pub(super) fn note_failed_write(descriptor: RawFd) {
    HAS_ANY_FAILED.store(true, Relaxed);
    standing(descriptor).inspect(|it| _ = it.fetch_or(FAILED, Relaxed));
}

/// Whether a write through the descriptor has failed since this was last asked.
pub fn has_failed_to_write(descriptor: RawFd) -> bool {
    standing(descriptor).is_some_and(|it| it.fetch_and(!FAILED, Relaxed) & FAILED != 0)
}

/// The same for any descriptor. It does not change what is said of each.
pub fn has_any_write_failed() -> bool {
    HAS_ANY_FAILED.swap(false, Relaxed)
}

/// Those that are open, and have been neither read nor written.
pub(crate) fn unused() -> Vec<RawFd> {
    let mut files = FILES.lock();
    files.retain(|&it, (_, file)| may_be_unwritten(it) && identity(it) == Some(*file));
    files.keys().copied().filter(|&descriptor| may_be_unread(descriptor)).collect()
}

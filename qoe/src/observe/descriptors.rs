//! Asks about the program's descriptors, which are not ours to close, and leads them elsewhere.
#![allow(unsafe_code)]

use std::fs::{File, Metadata};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// Those among `all` that have the file open.
pub(crate) fn descriptors_of(file: &Path, all: &[RawFd]) -> Vec<RawFd> {
    let identity = |facts: Metadata| (facts.dev(), facts.ino());
    let Ok(wanted) = file.metadata().map(identity) else { return Vec::new() };
    all.iter().copied().filter(|&it| descriptor_facts(it).map(identity) == Some(wanted)).collect()
}

/// All that have the file open.
pub(crate) fn all_descriptors_of(file: &Path) -> Vec<RawFd> {
    descriptors_of(file, &rt_host::open_descriptors().unwrap_or_default())
}

/// What the kernel says of a descriptor of the program's, which may have been closed or used again.
pub(crate) fn descriptor_facts(descriptor: RawFd) -> Option<Metadata> {
    // SAFETY: the file is not closed, and only asked about. For a closed descriptor that fails.
    ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) }).metadata().ok()
}

/// Whether the next write replaces the file's first bytes.
pub(super) fn writes_from_the_start(descriptor: RawFd) -> bool {
    // SAFETY: these calls only ask about the descriptor.
    unsafe {
        libc::lseek64(descriptor, 0, libc::SEEK_CUR) == 0
            && libc::fcntl(descriptor, libc::F_GETFL) & libc::O_APPEND == 0
    }
}

/// Whether the descriptor is for writing, and not to append.
pub(crate) fn writes_at_its_own_offset(descriptor: RawFd) -> bool {
    // SAFETY: this call only asks about the descriptor.
    let flags = unsafe { libc::fcntl(descriptor, libc::F_GETFL) };
    flags & libc::O_ACCMODE != libc::O_RDONLY && flags & libc::O_APPEND == 0
}

/// Whether the next write adds to the file's end.
pub(super) fn writes_at_the_end(descriptor: RawFd) -> bool {
    // SAFETY: this call only asks about the descriptor.
    let offset = unsafe { libc::lseek64(descriptor, 0, libc::SEEK_CUR) };
    descriptor_facts(descriptor).is_some_and(|facts| u64::try_from(offset) == Ok(facts.len()))
}

/// Has a descriptor of the program's write to the end of `file`, or with `None` to the end of its own.
pub(crate) fn redirect(descriptor: RawFd, file: Option<&File>) {
    // SAFETY: these calls touch no memory, and the descriptor stays open and the program's.
    unsafe {
        if let Some(file) = file {
            libc::dup3(file.as_raw_fd(), descriptor, libc::O_CLOEXEC);
        }
        libc::lseek64(descriptor, 0, libc::SEEK_END);
    }
}

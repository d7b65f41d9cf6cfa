//! Lets a pack rest on a fast local disk, on its way to the store: [`Scratch`], [`PackFile`].

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::disk::{Access, DiskFile, RealFile};
use super::names::Name;
use super::write::{Draft, Overseer, Step};
use crate::mapping::Mapping;

/// What is copied at a time.
const BLOCK: usize = 8 << 20;

/// A file that has no name, and cannot be given one. So no other user can open it or put another in its
/// place, and the kernel frees it however the process ends.
pub(crate) struct Scratch {
    file: RealFile,
    pub(crate) descriptor: RawFd,
}

impl Scratch {
    pub(crate) fn create_in(dir: &Path) -> io::Result<Self> {
        let flags = libc::O_TMPFILE | libc::O_EXCL;
        let file =
            File::options().read(true).write(true).mode(0o600).custom_flags(flags).open(dir)?;
        Ok(Self { descriptor: file.as_raw_fd(), file: RealFile::new(file, Access::Direct) })
    }
}

/// How much of the start of a pack is in scratch, and not yet in the store.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Staged {
    pub(crate) len: u64,
    /// Why the rest went straight to the store.
    pub(crate) overflow: Option<String>,
}

/// A pack that is being written: to scratch for as long as that takes it, and else to the store.
pub(super) struct PackFile {
    stored: Box<dyn DiskFile>,
    scratch: Option<Arc<Scratch>>,
    pub(super) staged: Staged,
}

impl PackFile {
    pub(super) fn create(draft: &Draft) -> io::Result<Self> {
        let stored = draft.disk.create(&Name::Pack(draft.pack).to_string(), Access::Direct)?;
        Ok(Self { stored, scratch: draft.scratch.clone(), staged: Staged::default() })
    }

    /// `offset` is where the last write ended.
    pub(super) fn append(&mut self, bytes: &[u8], offset: u64) -> io::Result<()> {
        match self.scratch.as_ref().map(|scratch| scratch.file.write_at(bytes, offset)) {
            Some(Ok(())) => {
                self.staged.len = offset + bytes.len() as u64;
                return Ok(());
            }
            Some(Err(error)) => {
                (self.scratch, self.staged.overflow) = (None, Some(error.to_string()))
            }
            None => {}
        }
        self.stored.write_at(bytes, offset)
    }

    /// Makes durable what is not staged.
    pub(super) fn sync(&self) -> io::Result<()> {
        let is_all_staged = self.scratch.is_some() && self.staged.len > 0;
        if is_all_staged { Ok(()) } else { self.stored.sync() }
    }

    pub(super) fn access(&self) -> Access {
        self.stored.access()
    }
}

/// Copies what is staged into the store's pack, and syncs that.
pub(crate) fn deliver(
    draft: &Draft,
    staged: &Staged,
    overseer: &mut dyn Overseer,
) -> io::Result<()> {
    let Some(scratch) = draft.scratch.as_ref().filter(|_| staged.len > 0) else { return Ok(()) };
    let pack = draft.disk.amend(&Name::Pack(draft.pack).to_string(), Access::Direct)?;
    let mut buffer = Mapping::for_direct_io(BLOCK)?;
    for offset in (0..staged.len).step_by(BLOCK) {
        overseer.step(Step::WaitingForDisk)?;
        let block = &mut buffer[..(staged.len - offset).min(BLOCK as u64) as usize];
        scratch.file.read_at(block, offset)?;
        pack.write_at(block, offset)?;
    }
    pack.sync()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use nix::fcntl::{AT_FDCWD, AtFlags};

    use super::*;

    #[test]
    fn the_file_is_private_and_can_get_no_name() {
        let dir = tempfile::tempdir().unwrap();
        let scratch = Scratch::create_in(dir.path()).unwrap();
        let handle = format!("/proc/self/fd/{}", scratch.descriptor);
        let metadata = Path::new(&handle).metadata().unwrap();
        assert_eq!((metadata.nlink(), metadata.mode() & 0o077), (0, 0));
        let (name, follow) = (dir.path().join("name"), AtFlags::AT_SYMLINK_FOLLOW);
        nix::unistd::linkat(AT_FDCWD, handle.as_str(), AT_FDCWD, &name, follow).unwrap_err();
        assert_eq!(dir.path().read_dir().unwrap().count(), 0);
    }
}

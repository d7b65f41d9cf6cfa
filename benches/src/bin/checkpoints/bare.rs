//! The peers: what users write by hand, and the bare mechanisms with no format, checksum or commit.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use benches::time;
use rt_checkpoint::Array;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Far more than the default, which would cost the peer a system call for every 8 KiB.
const BUFFER: usize = 1 << 20;

/// One read at a time leaves the disk idle between them.
const READERS: usize = 4;

pub(crate) fn save_by_hand(state: &impl Serialize, path: &Path) {
    let mut out =
        BufWriter::with_capacity(BUFFER, File::create(path).expect("the file is created"));
    bincode::serialize_into(&mut out, state).expect("the state is written");
    out.flush().and_then(|()| out.get_ref().sync_all()).expect("the file is synced");
}

pub(crate) fn restore_by_hand<T: DeserializeOwned>(path: &Path) -> T {
    let file = BufReader::with_capacity(BUFFER, File::open(path).expect("the file opens"));
    bincode::deserialize_from(Inlined(file)).expect("the state is read")
}

/// bincode reads each number by itself. Whether the compiler inlines `BufReader::read_exact` varies from build
/// to build, and where it does not, the peer takes half as long again.
struct Inlined(BufReader<File>);

impl Read for Inlined {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        self.0.read(target)
    }

    #[inline(always)]
    fn read_exact(&mut self, target: &mut [u8]) -> io::Result<()> {
        let Some(bytes) = self.0.buffer().get(..target.len()) else {
            return self.0.read_exact(target);
        };
        target.copy_from_slice(bytes);
        self.0.consume(target.len());
        Ok(())
    }
}

/// Takes a synced file out of the page cache, as it is on another node or after a reboot.
pub(crate) fn evict(path: &Path) {
    let file = File::open(path).expect("the file opens");
    // SAFETY: the descriptor is open, and the advice changes no contents.
    unsafe { libc::posix_fadvise(file.as_raw_fd(), 0, 0, libc::POSIX_FADV_DONTNEED) };
}

/// Reads the whole pieces of a file, and keeps none: what the disk alone takes.
pub(crate) fn read_direct(path: &Path) {
    const PIECE: u64 = 4 << 20;
    let file =
        File::options().read(true).custom_flags(libc::O_DIRECT).open(path).expect("it opens");
    let pieces = file.metadata().expect("it has a length").len() / PIECE;
    let read = |first: u64| {
        let mut buffer = Array::<u8>::zeroed(PIECE as usize);
        for piece in (first..pieces).step_by(READERS) {
            file.read_exact_at(&mut buffer, piece * PIECE).expect("the file is read");
        }
    };
    std::thread::scope(|scope| {
        for first in 0..READERS as u64 {
            scope.spawn(move || read(first));
        }
    });
}

/// A new file for direct I/O. Dropping it removes it, which is never timed.
pub(crate) struct DirectFile(File, PathBuf);

impl DirectFile {
    pub(crate) fn create(dir: &Path) -> Self {
        let path = dir.join("direct");
        let file =
            File::options().write(true).create_new(true).custom_flags(libc::O_DIRECT).open(&path);
        Self(file.expect("TMPDIR is on a file system with direct I/O"), path)
    }

    pub(crate) fn timed_write(&self, bytes: &[u8]) -> Duration {
        time(|| {
            (&self.0)
                .write_all(bytes)
                .and_then(|()| self.0.sync_data())
                .expect("the file is written")
        })
    }

    /// For a forked child. A direct write pins its pages, so the kernel would first copy each one that is shared.
    pub(crate) fn write_through(&self, buffer: &mut [u8], bytes: &[u8]) {
        for piece in bytes.chunks(buffer.len()) {
            let copy = &mut buffer[..piece.len()];
            copy.copy_from_slice(piece);
            (&self.0).write_all(copy).expect("the file is written");
        }
        self.0.sync_data().expect("the file is synced");
    }
}

impl Drop for DirectFile {
    fn drop(&mut self) {
        fs::remove_file(&self.1).expect("the file is ours");
    }
}

pub(crate) struct Child {
    id: Option<libc::pid_t>,
    pause: Duration,
}

impl Child {
    /// `work` must not allocate or lock.
    pub(crate) fn fork(work: impl FnOnce()) -> Self {
        let start = Instant::now();
        // SAFETY: the child makes only system calls, and ends without returning.
        let id = unsafe { libc::fork() };
        if id == 0 {
            work();
            // SAFETY: `_exit` has no preconditions.
            unsafe { libc::_exit(0) };
        }
        let pause = start.elapsed();
        assert!(id > 0, "the fork failed");
        Self { id: Some(id), pause }
    }

    pub(crate) fn is_alive(&mut self) -> bool {
        // SAFETY: a null status is allowed.
        self.id
            .take_if(|id| unsafe { libc::waitpid(*id, std::ptr::null_mut(), libc::WNOHANG) } != 0);
        self.id.is_some()
    }

    /// Waits for its end, and gives the time that the fork took.
    pub(crate) fn wait(mut self) -> Duration {
        while self.is_alive() {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.pause
    }
}

/// Gives an array its huge pages back, so that one round's fork does not slow the next.
pub(crate) fn mend(array: &mut [f64]) {
    advise(array, libc::MADV_COLLAPSE);
}

/// Keeps a buffer from lengthening the forks of the other contenders.
pub(crate) fn hide_from_forks(array: &mut [f64]) {
    advise(array, libc::MADV_DONTFORK);
}

fn advise(array: &mut [f64], advice: libc::c_int) {
    // SAFETY: neither advice changes the contents, and no child uses a hidden array.
    unsafe { libc::madvise(array.as_mut_ptr().cast(), size_of_val(array), advice) };
}

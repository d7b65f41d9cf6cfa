//! The limit on the size of the files that this process writes.

use std::io;

use nix::sys::resource::{Resource, getrlimit};
use rt_core::Bytes;

/// Checks that a file may grow to `size`. Past `ulimit -f` the kernel would send SIGXFSZ, which ends
/// the whole program.
///
/// # Errors
/// Of the kind [`FileTooLarge`](io::ErrorKind::FileTooLarge), if it may not.
pub fn check_file_size(size: Bytes) -> io::Result<()> {
    if size.get() > getrlimit(Resource::RLIMIT_FSIZE)?.0 {
        let cause = "the file would pass the limit on file size; raise `ulimit -f`";
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
    }
    Ok(())
}

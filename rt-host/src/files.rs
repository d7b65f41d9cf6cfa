//! Reading the kernel's text files.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use procfs::FromRead;

/// Parses a file of `/proc`.
///
/// The names of threads, files and mounts in it need not be UTF-8, which procfs's readers demand.
pub(crate) fn parse<T: FromRead>(path: impl AsRef<Path>) -> io::Result<T> {
    T::from_read(String::from_utf8_lossy(&fs::read(path)?).as_bytes()).map_err(io::Error::other)
}

/// `None` for a file that is absent or hidden from us. Any other failure stays an error.
pub(crate) fn if_visible<T>(read: io::Result<T>) -> io::Result<Option<T>> {
    match read {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::PermissionDenied) => {
            Ok(None)
        }
        read => read.map(Some),
    }
}

/// A temporary stand-in for `/` that holds these files.
#[cfg(test)]
pub(crate) fn tree(files: &[(&str, &str)]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for (path, text) in files {
        let path = root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    root
}

//! Looks for a program before a job is queued: [`find_program`].

use std::env;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, eaccess};

use crate::Error;

/// Where the C library looks if there is no `PATH`.
const USUAL_PATH: &str = "/bin:/usr/bin";

/// Checks that `program` could be started in the folder `dir`, with `path` or else this process's `PATH`.
///
/// # Errors
/// [`Error::Spawn`], as its start would give.
pub fn find_program(program: &OsStr, dir: &Path, path: Option<&OsStr>) -> Result<(), Error> {
    let found = locate(program, dir, path).map(drop);
    found.map_err(|source| Error::Spawn { program: program.to_owned(), source })
}

/// The file that would be started.
pub(crate) fn locate(program: &OsStr, dir: &Path, path: Option<&OsStr>) -> io::Result<PathBuf> {
    let check = |file: &Path| match file.metadata()?.is_file() {
        true => Ok(eaccess(file, AccessFlags::X_OK).map(|()| file.to_owned())?),
        false => Err(io::Error::from_raw_os_error(libc::EACCES)),
    };
    if program.as_encoded_bytes().contains(&b'/') {
        check(&dir.join(program))
    } else {
        let path = path.map(OsStr::to_owned).or(env::var_os("PATH")).unwrap_or(USUAL_PATH.into());
        let mut files = env::split_paths(&path).map(|folder| dir.join(folder).join(program));
        let absent = || io::Error::from_raw_os_error(libc::ENOENT);
        files.find_map(|file| check(&file).ok()).ok_or_else(absent)
    }
}

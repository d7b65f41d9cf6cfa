//! The calls that an interpreter reports itself, since a library that it has loaded cannot see them.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Opener, name_of, observe, variables};
use crate::outputs::{self, Creation};
use crate::{inputs, signals};

static HAS_BEGUN: AtomicBool = AtomicBool::new(false);

/// Promises that the program's calls are reported from now on.
pub fn begin() {
    HAS_BEGUN.store(true, Ordering::Relaxed);
}

pub(crate) fn has_begun() -> bool {
    HAS_BEGUN.load(Ordering::Relaxed)
}

/// The program is about to open a file with these flags. Says whether it may. If not, the run ends with the reason.
///
/// No descriptor is followed, so the caller must see to it that a file which is created here is not open at a checkpoint.
pub fn before_open(path: &Path, flags: i32) -> bool {
    observe(|| outputs::before_using(&name_of(path)));
    if flags & libc::O_ACCMODE != libc::O_RDONLY {
        return match super::before_open(path, flags, Opener::Interpreter) {
            Creation::AsAsked => true,
            Creation::Elsewhere(_) => {
                observe(|| outputs::hold_during_creation(&name_of(path))) == Some(true)
            }
            Creation::Continued | Creation::Refused => false,
        };
    }
    // With this flag, opening a pipe or a device has no effect on it.
    match observe(|| File::options().read(true).custom_flags(libc::O_PATH).open(path)) {
        Some(Ok(file))
            if super::descriptor_facts(file.as_raw_fd()).is_some_and(|it| it.is_file()) =>
        {
            super::after_open(path, flags, Opener::Interpreter, Some(file.as_raw_fd()));
        }
        Some(Err(error)) if error.kind() == io::ErrorKind::NotFound => {
            super::after_open(path, flags, Opener::Interpreter, None);
        }
        _ => {}
    }
    true
}

/// The descriptors of the files that must be flushed before a save.
pub fn descriptors_to_flush() -> Vec<i32> {
    let files = observe(outputs::files_to_flush).unwrap_or_default();
    files.into_iter().map(|(descriptor, _)| descriptor).collect()
}

/// The program is about to replace, move or remove a file.
pub fn before_change(path: &Path) {
    super::before_change(path);
}

/// The program is about to list a folder.
#[cfg(not(target_feature = "crt-static"))]
pub fn before_listing(path: &Path) {
    super::before_listing(path);
}

/// The program has asked for a variable.
pub fn after_asking_for(variable: &[u8]) {
    observe(|| variables::note(variable));
}

/// The program has read these bytes from standard input, or none at its end.
pub fn after_reading_input(bytes: &[u8]) {
    if inputs::may_be_stream(libc::STDIN_FILENO) {
        observe(|| inputs::note_read(libc::STDIN_FILENO, bytes));
    }
}

/// Standard output or error has lost its reader. Says whether the signal that stops the job has done that.
pub fn is_stopping_soon() -> bool {
    observe(signals::is_stopping_soon) == Some(true)
}

//! An [`Output`] as a unit of Fortran's.
//!
//! Fortran writes only to a file that it has opened itself. So the unit appends to the output's file, and
//! the output takes over what has been added, whenever a checkpoint or the end of a set-up depends on it.

use std::ffi::{c_char, c_int, c_void};
use std::fs;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use parking_lot::Mutex;
use qoe::checkpoint::Output;
use qoe::foreign;
use rt_core::operator::unaccounted;

use crate::boundary::{self, Outcome, call};
use crate::run::with_runtime;

/// Flushes the unit that has the file of so long a path open, if one has.
type Flush = unsafe extern "C" fn(*const c_char, c_int);

/// Gives the unit that has the file of so long a path open, or -1.
type Find = unsafe extern "C" fn(*const c_char, c_int) -> c_int;

/// Opens a unit to append to the file, and gives 0 if that has worked. It is given the caller's context.
type Open = unsafe extern "C" fn(*mut c_void) -> c_int;

static FLUSH: OnceLock<Flush> = OnceLock::new();
static UNITS: Mutex<Vec<Unit>> = Mutex::new(Vec::new());

struct Unit {
    output: Output,
    path: PathBuf,
    descriptor: RawFd,
    file: (u64, u64),
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    unaccounted(|| path.metadata()).ok().map(|facts| (facts.dev(), facts.ino()))
}

fn file_of(descriptor: RawFd) -> Option<(u64, u64)> {
    identity(&link(descriptor))
}

fn link(descriptor: RawFd) -> PathBuf {
    format!("/proc/self/fd/{descriptor}").into()
}

fn flush(path: &Path) {
    let (Some(flush), path) = (FLUSH.get(), path.as_os_str().as_bytes()) else { return };
    // SAFETY: the module's function takes so many letters.
    unsafe { flush(path.as_ptr().cast(), path.len() as c_int) }
}

#[unsafe(no_mangle)]
extern "C" fn qoe_flush_units_with(function: Option<Flush>) {
    if let Some(function) = function {
        FLUSH.get_or_init(|| function);
        foreign::flush_units_with(flush);
    }
}

#[unsafe(no_mangle)]
extern "C" fn qoe_find_units_with(function: Option<Find>) {
    let Some(find) = function else { return };
    foreign::find_units_with(move |path| {
        let path = path.as_os_str().as_bytes();
        // SAFETY: the module's function takes so many letters.
        Some(unsafe { find(path.as_ptr().cast(), path.len() as c_int) }).filter(|&unit| unit != -1)
    });
}

/// Those of this process that have the file open just to write, or to read and write.
pub(crate) fn descriptors_of(path: &Path) -> impl Iterator<Item = (RawFd, c_int)> {
    foreign::descriptors_of(path)
        .into_iter()
        // SAFETY: it only asks about the descriptor.
        .map(|descriptor| (descriptor, unsafe { libc::fcntl(descriptor, libc::F_GETFL) }))
        .filter(|(_, flags)| flags & libc::O_ACCMODE != libc::O_RDONLY)
}

impl Unit {
    fn is_open(&self) -> bool {
        file_of(self.descriptor) == Some(self.file)
    }

    fn absorb(&self) -> Outcome {
        // The program may have moved the file, or changed its own folder.
        fs::read_link(link(self.descriptor))
            .iter()
            .filter(|_| self.is_open())
            .for_each(|it| flush(it));
        if foreign::has_failed_to_write(self.descriptor) {
            return Err(format!(
                "a write to {:?} has failed; free some space and start the job again, which writes all \
                 since the last checkpoint anew",
                self.path
            ));
        }
        unaccounted(|| self.output.absorb()).map_err(|error| format!("{:?}: {error}", self.path))
    }
}

/// Lets go of the units that the program has closed.
fn sweep(units: &mut Vec<Unit>) -> Outcome {
    units.extract_if(.., |unit| !unit.is_open()).try_for_each(|unit| unit.absorb())
}

pub(crate) fn absorb() -> Outcome {
    let units = &mut *UNITS.lock();
    sweep(units)?;
    units.iter().try_for_each(Unit::absorb)
}

/// Completes the outputs. What the program writes from now on is appended.
pub(crate) fn close() -> Outcome {
    let absorbed = absorb();
    UNITS.lock().clear();
    absorbed
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qoe_output_unit(
    path: *const c_char,
    context: *mut c_void,
    open: Option<Open>,
) -> c_int {
    call("qoe_output", || {
        // SAFETY: it is null or a C string.
        let path = unsafe { boundary::path(path, "the path") }?.to_owned();
        let open = open.ok_or("the function is a null pointer")?;
        sweep(&mut UNITS.lock())?;
        let output = with_runtime(|rt| rt.output(&path).map_err(|error| error.to_string()))?;
        // SAFETY: the module's function takes its context.
        let is_open = unaccounted(|| unsafe { open(context) }) == 0;
        // The output's own descriptor reads too.
        let found =
            descriptors_of(&path).find(|(_, flags)| flags & libc::O_ACCMODE == libc::O_WRONLY);
        let ((descriptor, flags), file) = (found.zip(identity(&path)).filter(|_| is_open))
            .ok_or_else(|| format!("Fortran cannot open {path:?} with that form and access"))?;
        // SAFETY: it touches no memory. The unit then follows the end of a file that has been cut back.
        unsafe { libc::fcntl(descriptor, libc::F_SETFL, flags | libc::O_APPEND) };
        // Any failure so far was that of another file.
        foreign::has_failed_to_write(descriptor);
        UNITS.lock().push(Unit { output, path, descriptor, file });
        Ok(())
    })
}

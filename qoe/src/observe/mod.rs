//! Sees which variables and files the program reads, and which files it creates.
//!
//! The executable gets its own `getenv`, `open` and a few more (`calls`), which pass each call on to the
//! C library. That is exact where a search for names in the executable would guess, it works from before
//! `main`, and it needs no privileges. This file says what the calls mean. What qoe does itself is
//! [unaccounted](rt_core::operator::unaccounted), and goes unseen.

mod calls;
mod descriptors;
mod offsets;
pub(crate) mod reported;
mod undecided;
mod variables;

use std::os::fd::RawFd;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use rt_core::operator::{is_unaccounted, unaccounted};

pub(crate) use self::descriptors::{
    all_descriptors_of, descriptor_facts, descriptors_of, redirect, writes_at_its_own_offset,
};
pub(crate) use self::offsets::offset_in;
pub(crate) use self::undecided::unused;
pub use self::undecided::{has_any_write_failed, has_failed_to_write};
pub(crate) use self::variables::{names as variables, note as note_variable};
use crate::outputs::Creation;
use crate::{foreign, inputs, library, outputs};

/// The process to observe. A child that it forks has the same code, and perhaps a lock that is held.
static PROCESS: AtomicU32 = AtomicU32::new(0);

/// Observes this process, also if it is a child of the one that the program began as.
pub(crate) fn adopt() {
    PROCESS.store(std::process::id(), Ordering::Relaxed);
}

/// Whether this is not a child that the program has forked.
pub(crate) fn is_the_runs_process() -> bool {
    PROCESS.load(Ordering::Relaxed) == std::process::id()
}

/// Whether the program's calls come by us. Those of a Rust program do not if Rust's library is linked
/// dynamically, or we are. Those of another do if we come before the C library.
pub(crate) fn is_working() -> bool {
    if foreign::is_in_use() {
        return calls::is_reached_by_name();
    }
    _ = std::env::var_os(variables::PROBE);
    variables::names().iter().any(|name| name == variables::PROBE) && !library::is_in_one()
}

/// Runs `look` if the call is the program's, and so that the calls which it makes itself are not.
fn observe<R>(look: impl FnOnce() -> R) -> Option<R> {
    let is_the_programs = !is_unaccounted() && is_the_runs_process();
    is_the_programs.then(|| unaccounted(look))
}

/// The folder in which the program was when it first used a file.
pub(crate) fn home() -> &'static Path {
    static HOME: OnceLock<PathBuf> = OnceLock::new();
    HOME.get_or_init(|| std::env::current_dir().unwrap_or_default())
}

/// The name by which a file is stored: from [`home`] if it is in there, so that the job can move.
pub(crate) fn name_of(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let is_movable = path.is_relative() || home().parent().is_some();
    let name = absolute.strip_prefix(home()).ok().filter(|_| is_movable).unwrap_or(&absolute);
    name.components().filter(|step| *step != Component::CurDir).collect()
}

/// The file that [`name_of`] has named.
pub(crate) fn path_of(name: &Path) -> PathBuf {
    home().join(name)
}

fn is_creation(flags: libc::c_int) -> bool {
    let creating = libc::O_CREAT | libc::O_TRUNC;
    flags & (creating | libc::O_APPEND | libc::O_EXCL) == creating
}

/// As with the mode `r+`, and with C++'s `fstream`.
fn is_update(flags: libc::c_int) -> bool {
    flags & (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC | libc::O_APPEND) == libc::O_RDWR
}

/// Whose way of opening a file a call is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Opener {
    /// In a Rust program, the writes to the file will be seen too.
    Rust,
    #[cfg_attr(target_feature = "crt-static", expect(dead_code))]
    Stream,
    Fortran,
    /// It flushes the files that it appends to before each save.
    Interpreter,
    Other,
}

impl Opener {
    /// Whether [`foreign::flush_files`] reaches all that has been written.
    pub(crate) fn can_be_flushed(self) -> bool {
        match self {
            Self::Stream => foreign::is_in_use() && foreign::can_flush_streams(),
            Self::Fortran => foreign::can_flush_units(),
            Self::Interpreter => true,
            Self::Rust | Self::Other => false,
        }
    }
}

fn before_open(path: &Path, flags: libc::c_int, opener: Opener) -> Creation {
    if flags & libc::O_ACCMODE == libc::O_RDONLY || undecided::are_flags_of_one(flags) {
        return Creation::AsAsked;
    }
    let decide = || {
        let name = name_of(path);
        if is_update(flags) && inputs::note_maybe_read(&name) {
            return Creation::AsAsked;
        }
        before_change_of(&name);
        if flags & libc::O_APPEND != 0 {
            outputs::before_appending(&name, opener);
        }
        match is_creation(flags) {
            true => outputs::before_creating(&name, opener == Opener::Rust),
            false => Creation::AsAsked,
        }
    };
    observe(decide).unwrap_or(Creation::AsAsked)
}

/// `descriptor` is `None` if there is no such file.
fn after_open(path: &Path, flags: libc::c_int, opener: Opener, descriptor: Option<RawFd>) {
    let is_undecided = undecided::are_flags_of_one(flags);
    observe(|| match (flags & libc::O_ACCMODE, descriptor) {
        (_, Some(descriptor)) if is_undecided => undecided::add(&name_of(path), descriptor),
        (access, _) if access == libc::O_RDONLY || is_undecided => {
            let name = name_of(path);
            if descriptor.is_none() {
                outputs::note_wanted(|gone| gone == name);
            }
            inputs::note_opened(&name, descriptor);
        }
        (_, Some(descriptor)) if is_creation(flags) => {
            outputs::after_creating(&name_of(path), descriptor, opener)
        }
        _ => {}
    });
}

/// The program is about to replace, move or remove a file.
fn before_change(path: &Path) {
    observe(|| {
        let name = name_of(path);
        before_change_of(&name);
        outputs::note_removed(&name);
    });
}

#[cfg(not(target_feature = "crt-static"))]
fn before_listing(path: &Path) {
    observe(|| {
        let folder = name_of(path);
        outputs::note_wanted(|gone| gone.parent() == Some(&folder));
        inputs::note_listed(&folder);
    });
}

/// The program has asked about a file, and there is none.
fn after_asking_in_vain(path: &Path) {
    observe(|| inputs::note_absent(&name_of(path)));
}

fn before_change_of(name: &Path) {
    if inputs::note_changed(name) {
        outputs::note_written(name);
    }
}

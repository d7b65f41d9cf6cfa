//! The restart files that a program writes by itself, as regions of a checkpoint: [`Files`].
//!
//! They rest in one folder, and only on their way to the store or from it.

use std::collections::BTreeSet;
use std::ffi::{CString, c_char};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};

use parking_lot::Mutex;
use qoe::checkpoint::{Region, SavedRegions};
use qoe::{Runtime, foreign};
use rt_core::operator::unaccounted;

use crate::boundary::{self, Outcome, attempt};
use crate::run::with_runtime;
use crate::{ranks, units};

/// It stands before a file's name in that of its region.
pub(crate) const PREFIX: char = '/';

/// The paths that the program has been given, and may keep.
static PATHS: Mutex<BTreeSet<CString>> = Mutex::new(BTreeSet::new());

#[derive(Default)]
pub(crate) struct Files(Vec<(String, Mapped)>);

fn folder(rt: &Runtime) -> PathBuf {
    rt.dir().join("restart")
}

fn within(folder: &Path, name: &Path) -> Outcome<PathBuf> {
    match name.components().all(|step| matches!(step, Component::Normal(_) | Component::CurDir)) {
        true => Ok(folder.join(name)),
        false => Err(format!("{name:?} leads out of the folder; give just the file's name")),
    }
}

/// Leaves the folder there, and empty.
pub(crate) fn clear(rt: &Runtime) -> Outcome {
    let folder = folder(rt);
    let cleared = unaccounted(|| match fs::remove_dir_all(&folder) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => fs::create_dir_all(&folder),
    });
    cleared.map_err(|error| format!("the folder {folder:?} cannot be emptied: {error}"))
}

/// What stays behind is removed by the next run.
pub(crate) fn remove(rt: &Runtime) {
    _ = unaccounted(|| fs::remove_dir_all(folder(rt)));
}

impl Files {
    /// Creates the files that the checkpoint has, for a restore to fill.
    pub(crate) fn make_room(rt: &Runtime, saved: &SavedRegions) -> Outcome<Self> {
        clear(rt)?;
        let create = |(region, name): (&str, &str)| {
            let path = within(&folder(rt), name.as_ref())?;
            let len = saved.shape(region).into_iter().flatten().product();
            let mapped = unaccounted(|| Mapped::create(&path, len));
            Ok((
                region.to_owned(),
                mapped.map_err(|error| format!("cannot create {path:?}: {error}"))?,
            ))
        };
        let names = saved.names().filter_map(|region| Some((region, region.strip_prefix(PREFIX)?)));
        names.map(create).collect::<Outcome<_>>().map(Self)
    }

    /// Takes the files out of the folder. The outer error is a mistake in the program, and the inner one
    /// fails only this save.
    pub(crate) fn collect(rt: &Runtime) -> Outcome<Outcome<Self>> {
        let (folder, mut paths) = (folder(rt), Vec::new());
        let unreadable = |error| format!("the files in {folder:?} cannot be read: {error}");
        if let Err(error) = unaccounted(|| list(&folder, &mut paths)) {
            return Ok(Err(unreadable(error)));
        }
        if let Some(path) = paths.iter().find(|path| units::descriptors_of(path).next().is_some()) {
            return Err(format!("{path:?} is still open, and may lack its end; close it first"));
        }
        if foreign::has_any_write_failed() {
            return Ok(Err(
                "a write has failed while the program saved its files; free some space".into(),
            ));
        }
        // Of several ranks, one may write for all.
        if paths.is_empty() && ranks::count() == 1 {
            return Ok(Err("the program has written no file where qoe_file says".to_owned()));
        }
        let take = |path: &PathBuf| {
            let name = path.strip_prefix(&folder).ok().and_then(Path::to_str);
            let name = name.ok_or_else(|| io::Error::other(format!("{path:?} is not UTF-8")))?;
            let mapped = Mapped::open(path)?;
            fs::remove_file(path).map(|()| (format!("{PREFIX}{name}"), mapped))
        };
        Ok(unaccounted(|| paths.iter().map(take).collect::<io::Result<_>>())
            .map(Self)
            .map_err(unreadable))
    }

    pub(crate) fn lend(&mut self) -> impl Iterator<Item = Region<'_>> {
        self.0.iter_mut().map(|(name, mapped)| Region::new(name, mapped.bytes()))
    }
}

fn list(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    fs::read_dir(folder)?.try_for_each(|entry| {
        let (kind, path) = entry.and_then(|entry| Ok((entry.file_type()?, entry.path())))?;
        if kind.is_dir() {
            return list(&path, files);
        }
        kind.is_file()
            .then(|| files.push(path.clone()))
            .ok_or_else(|| io::Error::other(format!("{path:?} is no regular file")))
    })
}

/// The contents of a file, in place.
struct Mapped {
    start: *mut u8,
    len: usize,
}

impl Mapped {
    fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        Self::new(&file, file.metadata()?.len() as usize, libc::MAP_PRIVATE | libc::MAP_NORESERVE)
    }

    fn create(path: &Path, len: usize) -> io::Result<Self> {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let file = File::options().read(true).write(true).create_new(true).open(path)?;
        // A full disk shows here, and not as a signal while the memory is filled.
        // SAFETY: the descriptor is open.
        match (len > 0).then(|| unsafe { libc::posix_fallocate(file.as_raw_fd(), 0, len as _) }) {
            None | Some(0) => Self::new(&file, len, libc::MAP_SHARED),
            Some(errno) => Err(io::Error::from_raw_os_error(errno)),
        }
    }

    fn new(file: &File, len: usize, flags: i32) -> io::Result<Self> {
        if len == 0 {
            return Ok(Self { start: std::ptr::dangling_mut(), len });
        }
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the kernel chooses the address, so no existing memory is replaced.
        match unsafe { libc::mmap(std::ptr::null_mut(), len, access, flags, file.as_raw_fd(), 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Self { start: start.cast(), len }),
        }
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: so much is mapped, of a file in the run's folder that the program does not have open.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        if self.len > 0 {
            // SAFETY: this is the mapping made in `new`, and every borrow of it has ended.
            unsafe { libc::munmap(self.start.cast(), self.len) };
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qoe_file(name: *const c_char) -> *const c_char {
    let path = attempt("qoe_file", || {
        // SAFETY: it is null or a C string.
        let name = unsafe { boundary::path(name, "the name") }?;
        let path = with_runtime(|rt| within(&folder(rt), name))?;
        let path = CString::new(path.into_os_string().into_vec()).map_err(|it| it.to_string())?;
        let mut paths = PATHS.lock();
        paths.insert(path.clone());
        Ok(paths.get(&path).expect("it has been added").as_ptr())
    });
    path.unwrap_or(c"/dev/null".as_ptr())
}

//! The files and streams that the process has read so far: [`Seen`]. There is one, as there may be no run
//! yet when the program reads its configuration.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::File;
use std::os::fd::RawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

use parking_lot::Mutex;

use super::ambient;
use super::compare::stamp;
use super::digest::{Stamp, digest};
use super::folders::{self, Listing};
use super::readings::{Contents, Kind, Reading};
use super::stream::Stream;
use crate::observe::{descriptor_facts, path_of};

pub(super) const STANDARD_INPUT: &str = "/dev/stdin";

pub(super) const MOST_FILES: usize = 100_000;

/// Files up to this size are hashed as they are opened, up to that sum. Others wait for a thread.
const SMALL: u64 = 1 << 20;
const AT_ONCE: u64 = 64 << 20;

/// Whether the program is setting a stage up: it has passed no safe point since its start, or since a
/// saver ended.
pub(super) static IS_SETTING_UP: AtomicBool = AtomicBool::new(true);

/// Whether standard input has been found to be a file, or has been read after the set-up.
static IS_INPUT_SETTLED: AtomicBool = AtomicBool::new(false);

/// The pipe that the program has last opened by name, as with `<(…)`.
static NAMED_PIPE: AtomicI32 = AtomicI32::new(-1);

pub(super) static SEEN: Mutex<Seen> = Mutex::new(Seen {
    files: BTreeMap::new(),
    descriptors: BTreeMap::new(),
    unhashed: VecDeque::new(),
    hashed_at_once: 0,
    written: BTreeSet::new(),
    listings: BTreeMap::new(),
    streams: BTreeMap::new(),
    named_pipe: None,
});

pub(super) struct Seen {
    pub(super) files: BTreeMap<PathBuf, Reading>,
    /// The file that each descriptor was last opened to read. It may have been closed since.
    descriptors: BTreeMap<RawFd, PathBuf>,
    pub(super) unhashed: VecDeque<PathBuf>,
    hashed_at_once: u64,
    /// Files that are the program's to change, and so no inputs.
    pub(super) written: BTreeSet<PathBuf>,
    /// A folder that has changed while the job runs has an empty one.
    pub(super) listings: BTreeMap<PathBuf, Listing>,
    pub(super) streams: BTreeMap<PathBuf, Stream>,
    named_pipe: Option<(PathBuf, u64)>,
}

impl Seen {
    /// Takes the file as it is now. `stamp` is `None` if there is none.
    pub(super) fn add(&mut self, name: &Path, stamp: Option<Stamp>, kind: Kind) {
        let is_new = !self.files.contains_key(name);
        if is_new && self.files.len() >= MOST_FILES || self.written.contains(name) {
            return;
        }
        let contents =
            stamp.map(|stamp| Contents { stamp, digest: self.hash_if_small(name, stamp) });
        if contents.as_ref().is_some_and(|contents| contents.digest.is_none()) {
            self.unhashed.push_back(name.to_owned());
        }
        self.files.insert(name.to_owned(), Reading { contents, kind });
    }

    fn hash_if_small(&mut self, name: &Path, stamp: Stamp) -> Option<String> {
        if stamp.len > SMALL || self.hashed_at_once >= AT_ONCE {
            return None;
        }
        self.hashed_at_once += stamp.len.max(4096);
        digest(&File::open(path_of(name)).ok()?, stamp.len, || true).ok()
    }

    /// Takes a file that the program reads, which may be known already.
    pub(super) fn read(&mut self, name: &Path, stamp: Option<Stamp>, kind: Kind) {
        let Some(known) = self.files.get_mut(name) else { return self.add(name, stamp, kind) };
        known.kind = known.kind.max(kind);
        let known = known.clone();
        if known.contents.as_ref().map(|contents| contents.stamp) == stamp
            || known.kind > Kind::Read
        {
            return;
        }
        self.add(name, stamp, known.kind);
        let digest = |reading: &Reading| reading.contents.as_ref().map(|it| it.digest.clone());
        if self
            .files
            .get(name)
            .is_some_and(|now| digest(now) != digest(&known) || digest(now) == Some(None))
        {
            // It changes while the job runs and is read again, like the output of a child process.
            self.disown(name);
        }
    }

    pub(super) fn list(&mut self, folder: &Path) {
        let has_changed = self.listings.get(folder).is_some_and(Listing::is_empty);
        if has_changed || self.listings.len() >= MOST_FILES || ambient::is_file(folder) {
            return;
        }
        let Some(now) = folders::list(folder) else { return };
        let known = self.listings.entry(folder.to_owned()).or_insert_with(|| now.clone());
        known.retain(|extension, digest| now.get(extension) == Some(digest));
    }

    /// The inputs that the program has open, if they are regular files.
    pub(super) fn open_files(&self) -> Vec<(PathBuf, RawFd)> {
        let stamp = |descriptor| Stamp::of(&descriptor_facts(descriptor)?);
        let known = |name| Some(self.files.get(name)?.contents.as_ref()?.stamp);
        let files = self.descriptors.iter().map(|(&descriptor, name)| (name, descriptor));
        let open =
            files.filter(|&(name, it)| known(name).is_some_and(|was| stamp(it) == Some(was)));
        let standard =
            stamp(libc::STDIN_FILENO).map(|_| (STANDARD_INPUT.into(), libc::STDIN_FILENO));
        open.map(|(name, descriptor)| (name.clone(), descriptor)).chain(standard).collect()
    }

    /// Says whether it was taken for an input.
    pub(super) fn disown(&mut self, name: &Path) -> bool {
        self.written.insert(name.to_owned());
        self.files.remove(name).is_some()
    }
}

/// The program has opened a file for reading, or has found that there is none.
pub(crate) fn note_opened(name: &Path, descriptor: Option<RawFd>) {
    let (mut seen, is_setting_up) = (SEEN.lock(), IS_SETTING_UP.load(Ordering::Relaxed));
    // Later on, a file that is not there yet is a signal, such as `STOP`. And once there is no room to
    // note results, they would pass for inputs.
    let may_count = is_setting_up || descriptor.is_some() && seen.written.len() < MOST_FILES;
    if !seen.files.contains_key(name) && (!may_count || ambient::is_file(name)) {
        return;
    }
    let Some(descriptor) = descriptor else {
        // Libraries look for files of their own in many places.
        return if name.is_relative() {
            seen.read(name, None, Kind::Read)
        };
    };
    match descriptor_facts(descriptor) {
        Some(facts) if facts.is_file() => {
            seen.read(name, Stamp::of(&facts), Kind::Read);
            seen.descriptors.insert(descriptor, name.to_owned());
        }
        Some(facts)
            if facts.file_type().is_fifo() && is_setting_up && !seen.streams.contains_key(name) =>
        {
            seen.named_pipe = Some((name.to_owned(), facts.ino()));
            NAMED_PIPE.store(descriptor, Ordering::Relaxed);
        }
        _ => {}
    }
}

/// The program is about to open a file for both reading and writing, which many do with an input. Says whether it
/// counts as one for now. It stops counting at a checkpoint that finds it changed.
pub(crate) fn note_maybe_read(name: &Path) -> bool {
    if !is_setting_up() || ambient::is_file(name) {
        return false;
    }
    let Some(stamp) = stamp(name).filter(|stamp| stamp.len > 0) else { return false };
    let mut seen = SEEN.lock();
    let counts = seen.files.get(name).is_none_or(|known| known.kind == Kind::Named);
    if counts {
        seen.read(name, Some(stamp), Kind::Named);
    }
    counts && seen.files.contains_key(name)
}

/// The program has asked whether a file is there, and it is not.
pub(crate) fn note_absent(name: &Path) {
    if IS_SETTING_UP.load(Ordering::Relaxed) && name.is_relative() && !ambient::is_file(name) {
        SEEN.lock().read(name, None, Kind::Named);
    }
}

/// The program is about to list a folder.
pub(crate) fn note_listed(folder: &Path) {
    SEEN.lock().list(folder);
}

/// The program is about to write, move or remove a file. Says whether it was taken for an input.
pub(crate) fn note_changed(name: &Path) -> bool {
    let mut seen = SEEN.lock();
    (seen.written.len() < MOST_FILES || seen.files.contains_key(name)) && seen.disown(name)
}

pub(crate) fn is_setting_up() -> bool {
    IS_SETTING_UP.load(Ordering::Relaxed)
}

pub(crate) fn may_be_stream(descriptor: RawFd) -> bool {
    descriptor == libc::STDIN_FILENO && !IS_INPUT_SETTLED.load(Ordering::Relaxed)
        || descriptor == NAMED_PIPE.load(Ordering::Relaxed)
}

pub(crate) fn note_read(descriptor: RawFd, bytes: &[u8]) {
    let (mut seen, is_setting_up) = (SEEN.lock(), IS_SETTING_UP.load(Ordering::Relaxed));
    let Some(facts) = descriptor_facts(descriptor) else { return };
    let name = if descriptor == libc::STDIN_FILENO {
        IS_INPUT_SETTLED.store(facts.is_file() || !is_setting_up, Ordering::Relaxed);
        Some(PathBuf::from(STANDARD_INPUT))
    } else {
        let pipe =
            seen.named_pipe.clone().filter(|(_, inode)| is_setting_up && *inode == facts.ino());
        NAMED_PIPE.store(pipe.as_ref().map_or(-1, |_| descriptor), Ordering::Relaxed);
        pipe.map(|(name, _)| name)
    };
    match name {
        Some(name) if facts.is_file() => seen.read(&name, Stamp::of(&facts), Kind::Read),
        Some(name) if is_setting_up => seen.streams.entry(name).or_default().add(bytes),
        _ => {}
    }
}

/// What a stream gives from now on depends on where the job is, and so differs from run to run.
pub(super) fn end_set_up() {
    IS_SETTING_UP.store(false, Ordering::Relaxed);
    NAMED_PIPE.store(-1, Ordering::Relaxed);
    if !SEEN.lock().streams.is_empty() {
        IS_INPUT_SETTLED.store(true, Ordering::Relaxed);
    }
}

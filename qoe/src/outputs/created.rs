//! The files that the process has created so far, by its own means: [`Created`]. There is one, as the
//! program may create a file before its run has started.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::os::fd::RawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use super::claims::{self, Shelf};
use super::continued::Continued;
use super::keeper::{Keeper, elsewhere};
use crate::inputs;
use crate::observe::{Opener, descriptor_facts, path_of, redirect};

/// What is to become of a call that would create a file, or empty it.
pub(crate) enum Creation {
    AsAsked,
    /// It is opened at its end.
    Continued,
    /// It is complete, so a file of this name is opened in its place, and removed.
    Elsewhere(PathBuf),
    Refused,
}

pub(super) static CREATED: Mutex<Created> = Mutex::new(Created {
    open: BTreeMap::new(),
    openers: BTreeMap::new(),
    continued: BTreeMap::new(),
    early: BTreeMap::new(),
    appended_early: BTreeMap::new(),
    keeper: None,
    is_barred: false,
});

/// How many files are being [`Continued`].
static CONTINUED: AtomicUsize = AtomicUsize::new(0);

pub(super) struct Created {
    /// The program may have closed some of these, and used their descriptors again.
    open: BTreeMap<RawFd, (PathBuf, (u64, u64))>,
    /// Who has opened them, where that is known.
    openers: BTreeMap<RawFd, Opener>,
    pub(super) continued: BTreeMap<PathBuf, Continued>,
    /// Those from before the run, and where what they held is, if an unfinished run needs that.
    early: BTreeMap<PathBuf, Option<PathBuf>>,
    /// Those that were opened to append before the run: by whom, and at which length.
    pub(super) appended_early: BTreeMap<PathBuf, (Opener, u64)>,
    pub(super) keeper: Option<Keeper>,
    /// Whether the program goes on although it has no run, as one in C does for a few lines.
    pub(super) is_barred: bool,
}

impl Created {
    /// The files that the program has open.
    fn open(&mut self) -> impl Iterator<Item = (RawFd, &PathBuf)> {
        self.open.retain(|&descriptor, (_, file)| identity(descriptor) == Some(*file));
        self.open.iter().map(|(&descriptor, (name, _))| (descriptor, name))
    }

    pub(super) fn open_names(&mut self) -> BTreeSet<PathBuf> {
        let empty = self.empty();
        let open = self.open().filter(|(one, _)| empty.iter().all(|(other, _)| one != other));
        open.map(|(_, name)| name.clone()).collect()
    }

    /// The empty ones that are flushed for each cut, and that a resumed run can therefore create anew.
    fn empty(&self) -> Vec<(RawFd, Opener)> {
        let is_empty = |&(descriptor, opener): &(RawFd, Opener)| {
            let open = self.open.get(&descriptor).filter(|_| opener.can_be_flushed());
            let facts = open.and_then(|(_, file)| Some((descriptor_facts(descriptor)?, file.1)));
            facts.is_some_and(|(facts, inode)| facts.len() == 0 && facts.ino() == inode)
        };
        self.openers.iter().map(|(&one, &opener)| (one, opener)).filter(is_empty).collect()
    }

    fn descriptor_of(&mut self, name: &Path) -> Option<RawFd> {
        self.open().find(|(_, open)| *open == name).map(|(descriptor, _)| descriptor)
    }

    pub(super) fn add(&mut self, name: &Path, descriptor: RawFd) {
        self.openers.remove(&descriptor);
        self.open.extend(identity(descriptor).map(|file| (descriptor, (name.to_owned(), file))));
    }

    pub(super) fn decide(&mut self, name: &Path, is_seen: bool) -> Creation {
        if self.is_barred && path_of(name).is_file() {
            return elsewhere(&path_of(name));
        }
        let Some(keeper) = &mut self.keeper else {
            self.hold(name);
            return Creation::AsAsked;
        };
        // A file that is created twice before its rows have joined is still to be continued.
        if self.continued.contains_key(name) && keeper.is_repeating() {
            return Creation::Continued;
        }
        self.continued.remove(name);
        let (creation, continued) = keeper.before_creating(name, is_seen);
        self.continued.extend(continued.map(|continued| (name.to_owned(), continued)));
        CONTINUED.store(self.continued.len(), Ordering::Relaxed);
        creation
    }

    /// `opening` is who opens the file, and the length that it has.
    pub(super) fn before_appending(&mut self, name: &Path, opening: (Opener, u64)) {
        if let Some(keeper) = &mut self.keeper {
            keeper.before_appending(name, opening);
            self.continued.extend(keeper.join(name, opening).map(|it| (name.to_owned(), it)));
            CONTINUED.store(self.continued.len(), Ordering::Relaxed);
        } else if self.appended_early.len() < super::MOST_CLAIMED {
            self.appended_early.entry(name.to_owned()).or_insert(opening);
        }
    }

    /// Those of [`Self::open_names`], and the open ones that the program appends to.
    pub(super) fn all_open_names(&mut self) -> BTreeSet<PathBuf> {
        let mut names = self.open_names();
        let appended = self.keeper.iter().flat_map(|keeper| keeper.appended.open());
        names.extend(appended.map(|(name, ..)| name.clone()));
        names
    }

    /// Keeps what a file holds from a program that has no run yet, if some run needs it.
    fn hold(&mut self, name: &Path) {
        if self.early.len() >= super::MOST_RESULTS || self.early.contains_key(name) {
            return;
        }
        let file = path_of(name)
            .canonicalize()
            .ok()
            .filter(|file| claims::needed_by(file, None).is_some());
        let held = file.and_then(|file| {
            // A process that ended before its run may have held it already.
            let place = Shelf::Held.place(&file);
            if place.exists() { Some(place) } else { Shelf::Held.put(&file).ok() }
        });
        self.early.insert(name.to_owned(), held);
    }

    /// Puts back what has been held. Gives the files from before the run, and for each that was held, the
    /// one that the program has been writing to instead, which now has no name.
    pub(super) fn put_back(&mut self) -> io::Result<Vec<(PathBuf, Option<File>)>> {
        let put_back = |(name, held): (PathBuf, Option<PathBuf>)| {
            let Some(held) = held else { return Ok((name, None)) };
            let (new, file) = (File::open(path_of(&name))?, path_of(&name).canonicalize()?);
            rt_host::move_file(&held, &file)?;
            claims::tidy(&held);
            Ok((name, Some(new)))
        };
        std::mem::take(&mut self.early).into_iter().map(put_back).collect()
    }

    /// Does with a file from before the run what would have been done within it.
    pub(super) fn catch_up(&mut self, name: &Path, new: Option<File>) -> io::Result<()> {
        let Some(mut new) = new else {
            self.keeper.iter_mut().for_each(|keeper| keeper.note_created(name));
            return Ok(());
        };
        let (descriptor, mut options) = (self.descriptor_of(name), File::options());
        let empties = match self.decide(name, true) {
            Creation::AsAsked => true,
            Creation::Continued => false,
            Creation::Elsewhere(_) | Creation::Refused => return Ok(()),
        };
        let mut file =
            options.read(true).write(true).create(true).truncate(empties).open(path_of(name))?;
        file.seek(SeekFrom::End(0))?;
        io::copy(&mut new, &mut file)?;
        self.advance(name);
        if let Some(descriptor) = descriptor {
            let opener = self.openers.get(&descriptor).copied();
            redirect(descriptor, Some(&file));
            self.add(name, descriptor);
            self.openers.extend(opener.map(|opener| (descriptor, opener)));
        }
        Ok(())
    }

    /// Says whether the program may go on writing to the file.
    fn advance(&mut self, name: &Path) -> bool {
        match self.continued.get_mut(name).map(Continued::advance) {
            None | Some(Ok(false)) => {}
            Some(Ok(true)) => {
                self.continued.remove(name);
                CONTINUED.store(self.continued.len(), Ordering::Relaxed);
            }
            Some(Err(obstacle)) => {
                let continued = &self.continued[name];
                self.keeper.iter().for_each(|it| it.refuse_to_join(name, continued, &obstacle));
                return false;
            }
        }
        true
    }
}

fn identity(descriptor: RawFd) -> Option<(u64, u64)> {
    descriptor_facts(descriptor)
        .filter(fs::Metadata::is_file)
        .map(|facts| (facts.dev(), facts.ino()))
}

pub(crate) fn before_creating(name: &Path, is_seen: bool) -> Creation {
    CREATED.lock().decide(name, is_seen)
}

pub(crate) fn after_creating(name: &Path, descriptor: RawFd, opener: Opener) {
    if identity(descriptor).is_some() {
        redirect(descriptor, None);
        let mut created = CREATED.lock();
        created.add(name, descriptor);
        created.openers.insert(descriptor, opener);
    }
}

/// The program is about to write from the start of a file that it has opened without emptying it.
pub(crate) fn before_overwriting(name: &Path, descriptor: RawFd) {
    let (mut created, path) = (CREATED.lock(), path_of(name));
    let mut options = File::options();
    options.read(true).write(true).create_new(true);
    let other = match created.decide(name, false) {
        Creation::Elsewhere(stand_in) => {
            let file = options.open(&stand_in).inspect(|_| _ = fs::remove_file(&stand_in));
            // A write to the file itself would spoil it, so one that fails is better.
            return redirect(descriptor, file.or_else(|_| File::open("/dev/null")).ok().as_ref());
        }
        // It has been set aside. The program may yet read the rest of it, as with direct access.
        _ if !path.exists() => options.open(&path).and_then(|mut file| {
            io::copy(&mut File::open(format!("/proc/self/fd/{descriptor}"))?, &mut file)?;
            Ok(file)
        }),
        _ => return created.add(name, descriptor),
    };
    match other.or_else(|_| File::open("/dev/null")) {
        Ok(mut file) => {
            redirect(descriptor, Some(&file));
            _ = file.rewind();
            created.add(name, descriptor);
        }
        Err(error) => created.keeper.iter().for_each(|keeper| {
            keeper.refusal.because(format!("{name:?} cannot be created anew: {error}"));
        }),
    }
}

pub(crate) fn before_appending(name: &Path, opener: Opener) {
    let facts = path_of(name).metadata().ok();
    if facts.as_ref().is_some_and(|facts| !facts.is_file()) || inputs::is_ambient_file(name) {
        return;
    }
    CREATED.lock().before_appending(name, (opener, facts.map_or(0, |facts| facts.len())));
}

/// For a creation that cannot be sent [elsewhere](Creation::Elsewhere): moves the file out of its way, until
/// the program uses it again. Says whether it has.
pub(crate) fn hold_during_creation(name: &Path) -> bool {
    CREATED.lock().keeper.as_mut().is_some_and(|keeper| keeper.appended.hold(name).is_ok())
}

pub(crate) fn before_using(name: &Path) {
    let mut created = CREATED.lock();
    created
        .keeper
        .iter_mut()
        .filter(|it| it.appended.is_held(name))
        .for_each(Keeper::put_back_held);
}

/// The open files whose lengths a checkpoint goes by: those that the program has created and that are
/// empty, and those that it appends to.
pub(crate) fn files_to_flush() -> Vec<(RawFd, Opener)> {
    let created = CREATED.lock();
    let appended = created.keeper.iter().flat_map(|keeper| keeper.appended.open());
    let appended = appended.map(|(_, descriptor, opener)| (descriptor, opener));
    created.empty().into_iter().chain(appended).collect()
}

/// The program has written to a file that was taken for an input.
pub(crate) fn note_written(name: &Path) {
    CREATED.lock().keeper.iter_mut().for_each(|keeper| keeper.note_written(name));
}

/// The program is about to move or remove a file.
pub(crate) fn note_removed(name: &Path) {
    CREATED.lock().keeper.iter_mut().for_each(|keeper| keeper.note_removed(name));
}

/// The program looks for the files that `is_wanted` tells.
pub(crate) fn note_wanted(is_wanted: impl Fn(&Path) -> bool) {
    CREATED.lock().keeper.iter().for_each(|keeper| keeper.refuse_if_gone(&is_wanted));
}

/// Only a regular file can be, which the standard streams rarely are.
pub(crate) fn may_be_continued(descriptor: RawFd) -> bool {
    descriptor > libc::STDERR_FILENO && CONTINUED.load(Ordering::Relaxed) > 0
}

/// Does a write of the program's, if it is to a file that is continued. Says whether it has been accepted.
pub(crate) fn around_write(descriptor: RawFd, write: impl FnOnce()) -> bool {
    // A signal handler may write to a pipe, and must not wait for the lock.
    let Some(file) = identity(descriptor) else { return true };
    let mut created = CREATED.lock();
    let known = created.continued.iter().find(|(_, continued)| continued.has_identity(file));
    let Some(name) = known.map(|(name, _)| name.clone()) else { return true };
    write();
    let is_accepted = created.advance(&name);
    redirect(descriptor, None);
    is_accepted
}

//! Takes the files that the program appends to back with its state: [`Appended`].
//!
//! A checkpoint notes their lengths, and a resume moves what has come since to `.qoe/cut`, as the program
//! will write that again. Logs are left alone, and so is a file that may hold the rows of others. The length
//! of a file with a buffer in front of it says nothing, so that one is [continued](super::continued) instead.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::os::fd::RawFd;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::claims::{self, Shelf};
use super::keeper::output_call;
use crate::inputs::Name;
use crate::journal::Journal;
use crate::observe::{
    Opener, all_descriptors_of, descriptors_of, name_of, path_of, writes_at_its_own_offset,
};

/// What a checkpoint stores. The names of the fields are part of the format.
pub(crate) type Note = Vec<(Name, Saved)>;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Saved {
    /// `None` for a log, and if rows may have been in a buffer.
    len: Option<u64>,
    /// Whether the job has created the file, as for its header, and has done so only once.
    is_created_once: bool,
}

/// How the job has come by a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Found,
    CreatedOnce,
    CreatedAgain,
}

struct Entry {
    origin: Origin,
    /// `None` until this process appends to it.
    opener: Option<Opener>,
    /// Whether the code before the loop may yet create it again.
    awaits_creation: bool,
    is_warned_of: bool,
}

pub(super) struct Appended {
    /// This rank's folder, in whose name files are marked.
    owner: PathBuf,
    files: BTreeMap<PathBuf, Entry>,
    /// Those that wait on [`Shelf::Held`] while the program creates them again.
    held: Vec<PathBuf>,
    /// Those that are as the checkpoint had them at the start, with their lengths.
    restored: BTreeMap<PathBuf, u64>,
    /// The job's own that had a buffer at the checkpoint which it has resumed from, until they are opened again.
    pub(super) unmeasured: BTreeSet<PathBuf>,
    /// Those that had one at this run's last checkpoint.
    pub(super) last_buffered: Vec<PathBuf>,
}

fn is_log(name: &Path) -> bool {
    let last_word = name.extension().or(name.file_name()).unwrap_or_default().to_ascii_lowercase();
    last_word == "log" || last_word == "err"
}

/// The file has no symbolic links in its path, and need not exist.
fn locate(name: &Path) -> PathBuf {
    let path = path_of(name);
    let within = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(within).unwrap_or_else(|| path.clone())
}

/// To open the file has NFS ask for what workers on other nodes have written.
fn len_of(file: &Path) -> u64 {
    File::open(file).and_then(|file| file.metadata()).map_or(0, |facts| facts.len())
}

/// Fortran does not ask the system to append, and would leave a hole in a file that is cut under it.
fn can_be_cut(file: &Path) -> bool {
    !all_descriptors_of(file).into_iter().any(writes_at_its_own_offset)
}

/// Moves all past `len` to the end of the file's namesake on [`Shelf::Cut`]. A file that is left with
/// nothing is removed, since programs write the header of a file that does not exist.
fn cut(file: &Path, len: u64) -> io::Result<PathBuf> {
    let place = Shelf::Cut.place(file);
    fs::create_dir_all(place.parent().unwrap_or(&place))?;
    let mut rows = File::options().read(true).write(true).open(file)?;
    let mut shelf = File::options().create(true).append(true).open(&place)?;
    rows.seek(SeekFrom::Start(len))?;
    io::copy(&mut rows, &mut shelf)?;
    if len == 0 { fs::remove_file(file) } else { rows.set_len(len) }.map(|()| place)
}

fn take_back(name: &Path, len: u64, is_own: bool, journal: &Journal) -> io::Result<()> {
    let file = locate(name);
    if is_own && can_be_cut(&file) {
        let place = name_of(&cut(&file, len)?);
        journal.say(format_args!(
            "the last rows of {name:?} will be written again, and are moved to {place:?}"
        ));
    } else {
        journal.warn(format_args!(
            "{name:?} has grown since the checkpoint and cannot be taken back, so it may get rows twice; \
             give each job a file of its own from `{}`",
            output_call()
        ));
    }
    Ok(())
}

impl Appended {
    pub(super) fn new(owner: PathBuf) -> Self {
        let (files, held, restored, unmeasured, last_buffered) = Default::default();
        Self { owner, files, held, restored, unmeasured, last_buffered }
    }

    /// At the start: takes back the files of the `note`, and those among the `others` that the job has
    /// begun since. The program has opened the `early` ones already, and may have looked at them.
    pub(super) fn go_back<'a>(
        &mut self,
        note: Note,
        others: impl Iterator<Item = &'a PathBuf>,
        early: &BTreeMap<PathBuf, (Opener, u64)>,
        journal: &Journal,
    ) -> io::Result<()> {
        let saved = BTreeMap::from_iter(note.into_iter().map(|(name, saved)| (name.path(), saved)));
        let begun = others.filter(|name| !saved.contains_key(*name)).map(|name| (name, None));
        for (name, saved) in saved.iter().map(|(name, saved)| (name, Some(saved))).chain(begun) {
            let file = locate(name);
            let first_len = claims::appended_from(&file, &self.owner);
            if let Some(&Saved { is_created_once, .. }) = saved {
                if is_created_once && Shelf::Held.place(&file).exists() {
                    self.held.push(file.clone());
                    self.put_back()?;
                }
                let origin = if is_created_once { Origin::CreatedOnce } else { Origin::Found };
                let entry = Entry {
                    origin,
                    opener: None,
                    awaits_creation: is_created_once,
                    is_warned_of: true,
                };
                self.files.insert(name.clone(), entry);
            }
            let Some(len) = saved.map_or(first_len, |saved| saved.len) else {
                self.unmeasured
                    .extend((first_len.is_some() && !is_log(name)).then(|| name.clone()));
                continue;
            };
            let found = len_of(&file);
            if found < len {
                journal.warn(format_args!("{name:?} has lost rows from before the checkpoint"));
            } else if found > len {
                let has_been_seen = len == 0 && early.contains_key(name);
                take_back(name, len, first_len.is_some() && !has_been_seen, journal)?;
            }
            if saved.is_some() && first_len.is_some() && len_of(&file) == len {
                self.restored.insert(name.clone(), len);
            }
        }
        Ok(())
    }

    /// Cuts off what the program has appended since the start.
    pub(super) fn drop_repeated_rows(&mut self) -> io::Result<()> {
        let buffered = self.buffered();
        for (name, len) in std::mem::take(&mut self.restored) {
            let file = locate(&name);
            let is_own = claims::appended_from(&file, &self.owner).is_some();
            if is_own && len_of(&file) > len && !buffered.contains(&name) && can_be_cut(&file) {
                File::options().write(true).open(file)?.set_len(len)?;
            }
        }
        Ok(())
    }

    /// The program is about to append to a file that it has found with `len` bytes. Says whether that has
    /// become the job's own. `is_new` says that the job has created it since its last checkpoint.
    pub(super) fn note_opening(
        &mut self,
        name: &Path,
        (opener, len): (Opener, u64),
        (origin, is_new): (Origin, bool),
    ) -> io::Result<bool> {
        let found = Entry { origin, opener: None, awaits_creation: false, is_warned_of: false };
        let entry = self.files.entry(name.to_owned()).or_insert(found);
        entry.awaits_creation = false;
        if entry.opener.replace(opener).is_some() || is_log(name) {
            return Ok(false);
        }
        let file = locate(name);
        let is_marked = claims::appended_from(&file, &self.owner).is_some();
        if !is_marked && (len == 0 || origin != Origin::Found) {
            let first_len = if is_new { 0 } else { len };
            return claims::mark_appended(&file, &self.owner, first_len).map(|()| true);
        }
        claims::disown_others(&file, &self.owner);
        Ok(false)
    }

    /// Whether a call that would empty the file is the one with which the job's first run began it.
    pub(super) fn is_created_as_before(&mut self, name: &Path) -> bool {
        self.files.get_mut(name).is_some_and(|it| std::mem::take(&mut it.awaits_creation))
    }

    /// The file is emptied. Says whether it had been appended to.
    pub(super) fn forget(&mut self, name: &Path) -> bool {
        let was_known = self.files.remove(name).is_some();
        self.restored.remove(name);
        self.unmeasured.remove(name);
        if was_known {
            claims::unmark_appended(&locate(name), &self.owner);
        }
        was_known
    }

    /// Takes a file out of the way of a creation that cannot be sent elsewhere, until [`Self::put_back`].
    pub(super) fn hold(&mut self, name: &Path) -> io::Result<()> {
        let file = locate(name);
        Shelf::Held.put(&file).map(|_| self.held.push(file))
    }

    pub(super) fn put_back(&mut self) -> io::Result<()> {
        self.held.drain(..).try_for_each(|file| {
            let place = Shelf::Held.place(&file);
            rt_host::move_file(&place, &file).map(|()| claims::tidy(&place))
        })
    }

    pub(super) fn is_held(&self, name: &Path) -> bool {
        !self.held.is_empty() && self.held.contains(&locate(name))
    }

    /// The files that the program has open, with their descriptors.
    pub(super) fn open(&self) -> Vec<(&PathBuf, RawFd, Opener)> {
        if self.files.is_empty() {
            return Vec::new();
        }
        let all = rt_host::open_descriptors().unwrap_or_default();
        let open = |(name, entry): (_, &Entry)| {
            let name: &PathBuf = name;
            Some((name, *descriptors_of(&path_of(name), &all).first()?, entry.opener?))
        };
        self.files.iter().filter(|(name, _)| !is_log(name)).filter_map(open).collect()
    }

    fn buffered(&self) -> Vec<PathBuf> {
        let buffered = self.open().into_iter().filter(|(_, _, opener)| !opener.can_be_flushed());
        buffered.map(|(name, ..)| name.clone()).collect()
    }

    /// At a safe point: warns of the files whose length says nothing, and gives their names.
    pub(super) fn check_buffers(&mut self, journal: &Journal) -> Vec<PathBuf> {
        let names = self.buffered();
        for name in &names {
            if self
                .files
                .get_mut(name)
                .is_some_and(|it| !std::mem::replace(&mut it.is_warned_of, true))
            {
                journal.warn(format_args!(
                    "the program keeps {name:?} open to append, so a kill can lose its last rows; \
                     open it with `{}` or anew in each step, or end its name in `.log` if it is a log",
                    output_call()
                ));
            }
        }
        names
    }

    pub(super) fn note(&mut self, journal: &Journal) -> Note {
        let buffered = self.check_buffers(journal);
        let save = |(name, entry): (&PathBuf, &Entry)| {
            let file = locate(name);
            claims::disown_others(&file, &self.owner);
            let len = (!is_log(name) && !buffered.contains(name)).then(|| len_of(&file));
            (Name::of(name), Saved { len, is_created_once: entry.origin == Origin::CreatedOnce })
        };
        let note = self.files.iter().map(save).collect();
        self.last_buffered = buffered;
        note
    }

    /// The job has finished or was given up, so these files are no longer to be taken back.
    pub(super) fn release<'a>(&self, names: impl Iterator<Item = &'a PathBuf>) {
        names.for_each(|name| claims::unmark_appended(&locate(name), &self.owner));
    }

    pub(super) fn is_full(&self, name: &Path) -> bool {
        self.files.len() >= super::MOST_CLAIMED && !self.files.contains_key(name)
    }
}

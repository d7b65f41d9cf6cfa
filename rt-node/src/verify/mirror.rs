//! A copy of the user's files, in which a program can do them no harm: [`Mirror`].
//!
//! The copy of `/home/me/sim` is `ROOT/home/me/sim`, so a path with `..` in it stays within the copy.
//! Every job runs in this one copy, so a path that it prints is the same each time. After a job, the
//! files that it has written are moved out, and only those are copied again.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::{self, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Component, Path, PathBuf};

use nix::unistd::{AccessFlags, access};

/// So much is copied of a folder. A file that the command names is copied whatever its size.
const FOLDER_BYTES: u64 = 256 << 20;
const FOLDER_ENTRIES: usize = 20_000;

/// A larger file is linked instead of copied, if the user cannot write to it.
const LARGE: u64 = 1 << 20;

/// What stands at a path of the copy before a job.
enum Entry {
    Folder,
    Link(PathBuf),
    File {
        /// Of the copy, which shows whether a job has written to it.
        stamp: Stamp,
        /// What it holds, if that is not what the original holds.
        text: Option<Vec<u8>>,
    },
}

type Stamp = (u64, u64, i64, i64);

fn stamp(facts: &Metadata) -> Stamp {
    (facts.ino(), facts.len(), facts.mtime(), facts.mtime_nsec())
}

/// Paths are those of the originals, absolute and without links, unless they are called copies.
pub(super) struct Mirror<'a> {
    root: PathBuf,
    entries: BTreeMap<PathBuf, Entry>,
    filled: BTreeSet<PathBuf>,
    is_called_off: &'a dyn Fn() -> bool,
    /// What was too large.
    pub(super) not_copied: BTreeSet<PathBuf>,
}

impl<'a> Mirror<'a> {
    pub(super) fn new(root: PathBuf, is_called_off: &'a dyn Fn() -> bool) -> io::Result<Self> {
        fs::create_dir(&root)?;
        let (entries, filled, not_copied) = Default::default();
        Ok(Self { root, entries, filled, is_called_off, not_copied })
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    pub(super) fn copy_of(&self, path: &Path) -> PathBuf {
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// Copies what an absolute path leads to, and the folders and links on the way. With `is_whole`, a
    /// folder is copied whatever its size.
    pub(super) fn bring(&mut self, path: &Path, is_whole: bool) -> io::Result<()> {
        match self.lead_to(path)? {
            Some((end, facts)) if facts.is_dir() => self.fill(end, is_whole),
            Some((end, facts)) if facts.is_file() => self.add_file(&end, &facts),
            _ => Ok(()),
        }
    }

    /// Gives the copy of a file that has been brought other contents.
    pub(super) fn replace(&mut self, path: &Path, text: Vec<u8>) -> io::Result<()> {
        if matches!(self.entries.get(path), Some(Entry::File { .. })) {
            fs::remove_file(self.copy_of(path))?;
            self.make(path, Entry::File { stamp: Stamp::default(), text: Some(text) })?;
        }
        Ok(())
    }

    /// Makes the folders and links on the way, and gives what is at the end, if anything.
    fn lead_to(&mut self, path: &Path) -> io::Result<Option<(PathBuf, Metadata)>> {
        let (mut here, mut links) = (PathBuf::from("/"), 0);
        let mut rest = path.to_owned();
        loop {
            let mut parts = rest.components();
            let Some(part) = parts.next() else { break };
            let mut after = parts.as_path().to_owned();
            match part {
                Component::Normal(name) => here.push(name),
                Component::ParentDir => _ = here.pop(),
                Component::RootDir => here = PathBuf::from("/"),
                _ => {}
            }
            let Ok(facts) = here.symlink_metadata() else { return Ok(None) };
            if facts.is_symlink() {
                let target = fs::read_link(&here)?;
                let is_device = ["/dev", "/proc"].iter().any(|it| target.starts_with(it))
                    && !target.starts_with("/dev/shm");
                let is_kept = target.is_relative() || is_device;
                let led = if is_kept { target.clone() } else { self.copy_of(&target) };
                self.add(&here, Entry::Link(led))?;
                links += 1;
                if links > 40 || is_device {
                    return Ok(None);
                }
                here.pop();
                after = target.join(after);
            } else if facts.is_dir() && !is_run_folder(&here) {
                self.add(&here, Entry::Folder)?;
            } else if facts.is_dir() {
                return Ok(None);
            }
            rest = after;
        }
        Ok(here.metadata().ok().map(|facts| (here, facts)))
    }

    /// Copies what is near the top first, and within a folder the small files first.
    fn fill(&mut self, top: PathBuf, is_whole: bool) -> io::Result<()> {
        let (mut bytes, mut entries) =
            if is_whole { (u64::MAX, usize::MAX) } else { (FOLDER_BYTES, FOLDER_ENTRIES) };
        let (mut folders, mut seen) = (VecDeque::from([top.clone()]), BTreeSet::new());
        while let Some(folder) = folders.pop_front() {
            let is_new = self.filled.insert(folder.clone()) || is_whole;
            if !is_new
                || !is_whole && is_tool_folder(&folder)
                || !seen.insert(folder.clone())
                || self.root.parent() == Some(&folder)
            {
                continue;
            }
            self.not_copied.remove(&folder);
            let listed = fs::read_dir(&folder).into_iter().flatten().flatten();
            let listed = listed.filter_map(|it| Some((it.path(), it.metadata().ok()?)));
            let mut listed = Vec::from_iter(listed.take(entries.saturating_add(1)));
            if listed.len() > entries {
                listed.pop();
                self.not_copied.insert(folder);
            }
            entries -= listed.len();
            listed.sort_by_key(|(_, facts)| facts.len());
            for (path, facts) in listed {
                let end =
                    if facts.is_symlink() { self.lead_to(&path)? } else { Some((path, facts)) };
                let Some((path, facts)) = end else { continue };
                if facts.is_dir() && !is_run_folder(&path) {
                    self.add(&path, Entry::Folder)?;
                    folders.push_back(path);
                } else if facts.is_file() && !self.entries.contains_key(&path) {
                    let cost = if is_linked(&path, &facts) { 0 } else { facts.len() };
                    if cost <= bytes && (is_whole || cost <= FOLDER_BYTES / 4) {
                        bytes -= cost;
                        self.add_file(&path, &facts)?;
                    } else {
                        self.not_copied.insert(path);
                    }
                }
            }
        }
        Ok(())
    }

    fn add_file(&mut self, path: &Path, facts: &Metadata) -> io::Result<()> {
        self.not_copied.remove(path);
        if is_linked(path, facts) {
            self.add(path, Entry::Link(path.to_owned()))
        } else if access(path, AccessFlags::R_OK).is_ok() {
            self.add(path, Entry::File { stamp: Stamp::default(), text: None })
        } else {
            Ok(())
        }
    }

    fn add(&mut self, path: &Path, entry: Entry) -> io::Result<()> {
        if self.entries.contains_key(path) { Ok(()) } else { self.make(path, entry) }
    }

    fn make(&mut self, path: &Path, mut entry: Entry) -> io::Result<()> {
        let copy = self.copy_of(path);
        let made = match &mut entry {
            Entry::Folder => fs::create_dir_all(&copy),
            Entry::Link(target) => symlink(target, &copy),
            Entry::File { stamp: known, text } => {
                self.write(path, text.as_deref()).map(|facts| *known = stamp(&facts))
            }
        };
        // A job that runs in the user's folder may have removed a file since it was listed.
        if made.is_err() && path.symlink_metadata().is_err() {
            return Ok(());
        }
        self.entries.insert(path.to_owned(), entry);
        made.map_err(|error| io::Error::new(error.kind(), format!("{path:?}: {error}")))
    }

    fn write(&self, path: &Path, text: Option<&[u8]>) -> io::Result<Metadata> {
        let (original, mut copy) =
            (fs::File::open(path)?, fs::File::create_new(self.copy_of(path))?);
        match text {
            Some(mut text) => _ = io::copy(&mut text, &mut copy)?,
            None => loop {
                if (self.is_called_off)() {
                    return Err(io::ErrorKind::Interrupted.into());
                }
                if io::copy(&mut (&original).take(64 << 20), &mut copy)? == 0 {
                    break;
                }
            },
        }
        // With the old time, a write shows in the stamp even within one tick of the clock.
        let facts = original.metadata()?;
        copy.set_modified(facts.modified()?)?;
        copy.set_permissions(facts.permissions())?;
        copy.metadata()
    }

    /// Moves the files that a job has written into the folder `to`, and puts the copy back as it was.
    /// Gives the path of each, and where it is now.
    pub(super) fn collect(&mut self, to: &Path) -> io::Result<Vec<(PathBuf, PathBuf)>> {
        let (mut written, mut intact) = (Vec::new(), BTreeSet::new());
        let (mut folders, mut added) = (vec![PathBuf::from("/")], Vec::new());
        while let Some(folder) = folders.pop() {
            for listed in fs::read_dir(self.copy_of(&folder))? {
                let listed = listed?;
                let (path, copy) = (folder.join(listed.file_name()), listed.path());
                let facts = listed.metadata()?;
                let is_intact = match self.entries.get(&path) {
                    Some(Entry::Folder) => facts.is_dir(),
                    Some(Entry::Link(target)) => fs::read_link(&copy).is_ok_and(|it| it == *target),
                    Some(Entry::File { stamp: known, .. }) => *known == stamp(&facts),
                    None => false,
                };
                if facts.is_dir() && is_run_folder(&copy) {
                    fs::remove_dir_all(copy)?;
                    continue;
                } else if facts.is_dir() {
                    added.extend((!is_intact).then(|| copy.clone()));
                    // What a build has put there is no result, and serves the next job too.
                    if is_made_by_a_tool(&copy) {
                        added.pop_if(|last| *last == copy);
                        intact.extend(self.below(&path));
                    } else {
                        folders.push(path.clone());
                    }
                } else if !is_intact && facts.is_file() && !is_made_by_a_tool(&copy) {
                    let kept = to.join(written.len().to_string());
                    rt_host::move_file(&copy, &kept)?;
                    written.push((path.clone(), kept));
                } else if !is_intact {
                    fs::remove_file(copy)?;
                }
                intact.extend(is_intact.then_some(path));
            }
        }
        // One that still holds a build stays.
        added.iter().rev().for_each(|folder| _ = fs::remove_dir(folder));
        let lost = Vec::from_iter(self.entries.extract_if(.., |path, _| !intact.contains(path)));
        lost.into_iter().try_for_each(|(path, entry)| self.make(&path, entry))?;
        Ok(written)
    }

    fn below(&self, folder: &Path) -> Vec<PathBuf> {
        let later = self.entries.range(folder.to_owned()..).map(|(path, _)| path);
        later.take_while(|path| path.starts_with(folder)).cloned().collect()
    }
}

fn is_linked(path: &Path, facts: &Metadata) -> bool {
    facts.len() > LARGE && access(path, AccessFlags::W_OK).is_err()
}

/// Whether it holds qoe's checkpoints and logs, which are neither input nor result.
fn is_run_folder(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| name == ".qoe")
        || ["events.jsonl", "lock"].iter().all(|it| folder.join(it).exists())
}

/// Whether it is a repository's history, or a cache such as cargo's `target`.
fn is_tool_folder(folder: &Path) -> bool {
    is_made_by_a_tool(folder) || folder.join("CACHEDIR.TAG").exists()
}

/// The rest of `target` may hold a program's results.
fn is_made_by_a_tool(path: &Path) -> bool {
    let names = [".git", ".hg", ".svn", "__pycache__", "CACHEDIR.TAG", ".rustc_info.json"];
    names.iter().any(|name| path.ends_with(name)) || path.join(".cargo-lock").exists()
}

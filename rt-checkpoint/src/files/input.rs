//! A file that is read on from where it was at the checkpoint: [`Input`].

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use rt_host::Origin;
use serde::{Deserialize, Serialize};

use super::preamble::Preamble;
use super::{Items, Use, check, open_regular, unmarkable, window};
use crate::copy::Copier;
use crate::error::{Failure, check_origin};
use crate::part::{Captured, Label};
use crate::registry::Companion;
use crate::stage::{Bookmark, Course, Position, Positions, Undecided};
use crate::{Checkpointer, Error};

/// The names of the fields are part of the format, whose first version has the first two.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Mark {
    offset: u64,
    window: u64,
    /// Format 1 did not count them.
    #[serde(default)]
    items: Option<u64>,
    /// How many of them are a header.
    #[serde(default)]
    header: u32,
}

impl Checkpointer {
    /// Opens a file for reading: from its start, or after a restore from the first byte that had not
    /// been taken at the checkpoint.
    ///
    /// # Errors
    /// [`Error::FileChanged`] if the file is now shorter than that, or differs in the 4 KiB before it,
    /// and [`Error::OpenedTwice`] if this run has opened it before.
    pub fn input(&self, path: impl AsRef<Path>) -> Result<Input, Error> {
        self.coordinator.check_process()?;
        let (path, label) = (path.as_ref(), self.file_label(path.as_ref()));
        let file = Arc::new(open_regular(path, File::options().read(true))?);
        let (name, is_kept_open) = (label.name.clone(), self.coordinator.await_safepoint());
        let shared = self.attach(label, |saved: Option<Mark>| {
            saved.map_or(Ok(()), |mark| check(&file, path, mark.offset, mark.window))?;
            self.files.note(path, Use::Reading)?;
            let position = |Mark { offset: bytes, items, .. }| {
                let items = items.map_or_else(|| count_lines(&file, bytes), Ok)?;
                Ok(Position { bytes, items })
            };
            let preamble = match saved.filter(|mark| mark.offset > 0) {
                Some(mark) => Preamble::Known { len: mark.header, seen: 0 },
                None => Preamble::Reading(0),
            };
            let saved = saved.map(position).transpose().map_err(Error::io("read", path))?;
            if saved.is_some_and(|saved| saved.bytes > 0) {
                _ = is_kept_open.set(true);
            }
            let progress = Progress {
                taken: Position::default(),
                saved,
                followed: None,
                preamble,
                file: Ok(Arc::clone(&file)),
            };
            Ok(Shared { name, progress: progress.into(), is_kept_open })
        })?;
        let (reader, course) = (BufReader::new(file), Arc::clone(&self.coordinator.course));
        let process = self.coordinator.process;
        Ok(Input { reader, shared, course, process, is_live: false, is_in_header: false })
    }
}

fn count_lines(mut file: &File, bytes: u64) -> io::Result<u64> {
    let count = BufReader::new(file.take(bytes))
        .split(b'\n')
        .try_fold(0, |count, line| line.map(|_| count + 1))?;
    file.rewind().map(|()| count)
}

/// A buffered file from [`Checkpointer::input`].
///
/// It is no [`Read`], so that nothing can wrap it: what a wrapper reads ahead would count as taken, and be
/// lost. Lend it to a function that wants a reader through [`Self::with`].
///
/// ```compile_fail,E0277
/// # fn wrap(input: rt_checkpoint::Input) {
/// let buffered = std::io::BufReader::new(input);
/// # }
/// ```
pub struct Input {
    reader: BufReader<Arc<File>>,
    shared: Arc<Shared>,
    course: Arc<Course>,
    process: Origin,
    /// Whether it has come back to where the job is, and so only reads on.
    is_live: bool,
    /// Whether it is reading the header again, before it does so.
    is_in_header: bool,
}

struct Shared {
    name: String,
    progress: Mutex<Progress>,
    /// One that is opened and closed within a step is read from its start each time.
    is_kept_open: Undecided,
}

struct Progress {
    taken: Position,
    /// Where the checkpoint has it, until it is back there.
    saved: Option<Position>,
    /// The earlier positions that it has last gone to.
    followed: Option<Arc<Positions>>,
    preamble: Preamble,
    /// The open file, or the window at which it was closed.
    file: Result<Arc<File>, Result<u64, String>>,
}

impl Progress {
    fn has_followed(&self, positions: &Arc<Positions>) -> bool {
        self.followed.as_ref().is_some_and(|followed| Arc::ptr_eq(followed, positions))
    }

    fn position(&self) -> Position {
        self.saved.unwrap_or(self.taken)
    }

    fn window(&self) -> Result<u64, String> {
        match &self.file {
            Ok(file) => window(file, self.position().bytes).map_err(|error| error.to_string()),
            Err(closed) => closed.clone(),
        }
    }
}

impl Companion for Shared {
    fn capture(&self, label: &Label, copier: &Copier) -> Result<Captured, Failure> {
        let progress = self.progress.lock();
        let Position { bytes: offset, items } = progress.position();
        let window = progress.window().map_err(|error| unmarkable(label, error))?;
        let unclear =
            "the first step does not tell whether the file has a header; read that with `header`";
        let header = progress.preamble.len().or(progress.file.is_err().then_some(0));
        let header = header.ok_or_else(|| unmarkable(label, unclear))?;
        copier.copy(label, &Mark { offset, window, items: Some(items), header })
    }

    fn position(&self, bookmark: Option<&Bookmark>) -> Option<Position> {
        let progress = self.progress.lock();
        let position = match bookmark {
            Some(Bookmark::Checkpoint) => progress.position(),
            Some(Bookmark::Earlier(all))
                if progress.saved.is_some() && !progress.has_followed(all) =>
            {
                all.get(&self.name).copied().unwrap_or(progress.taken)
            }
            _ => progress.taken,
        };
        (progress.file.is_ok() || self.is_kept_open.get() == Some(&true)).then_some(position)
    }
}

impl Input {
    /// The lines that have not been taken, without their ends.
    pub fn lines(self) -> Items<String> {
        Items::new(self, Box::new(|input| input.next_line().transpose()))
    }

    /// The file's first line, without its end, wherever the job is. At the start of the file, it is taken.
    ///
    /// # Errors
    /// The system's, or if the line is not UTF-8.
    pub fn header(&mut self) -> io::Result<String> {
        let taken = self.catch_up()?;
        self.go_to(Position::default())?;
        let header = self.next_line()?.unwrap_or_default();
        if taken.bytes > 0 {
            self.go_to(taken)?;
        }
        Ok(header)
    }

    /// Adds the next line to `line`, as [`BufRead::read_line`] does.
    ///
    /// # Errors
    /// The system's, or if the line is not UTF-8.
    pub fn read_line(&mut self, line: &mut String) -> io::Result<usize> {
        self.note_single_read();
        self.take_line(line)
    }

    /// Fills `buffer`, as [`Read::read_exact`] does.
    ///
    /// # Errors
    /// The system's, or if the file ends first.
    pub fn read_exact(&mut self, buffer: &mut [u8]) -> io::Result<()> {
        self.with(|reader| reader.read_exact(buffer))?
    }

    /// Lends the file as a reader, for one call. All that `read` consumes counts as taken once it returns.
    ///
    /// # Errors
    /// If the file cannot be brought to where the job is.
    pub fn with<R>(&mut self, read: impl FnOnce(&mut dyn BufRead) -> R) -> io::Result<R> {
        self.is_in_header = false;
        self.consume(read)
    }

    fn consume<R>(&mut self, read: impl FnOnce(&mut dyn BufRead) -> R) -> io::Result<R> {
        self.catch_up()?;
        let mut counting = (&mut self.reader).take(u64::MAX);
        let result = read(&mut counting);
        self.shared.progress.lock().taken.bytes += u64::MAX - counting.limit();
        Ok(result)
    }

    /// How many bytes of the file have been taken, in this run and those before it.
    pub fn position(&self) -> u64 {
        self.shared.progress.lock().position().bytes
    }

    fn take_line(&mut self, line: &mut String) -> io::Result<usize> {
        let count = self.consume(|reader| reader.read_line(line))?;
        self.shared.progress.lock().taken.items += u64::from(!matches!(count, Ok(0)));
        count
    }

    fn next_line(&mut self) -> io::Result<Option<String>> {
        let mut line = String::new();
        let count = self.take_line(&mut line)?;
        let text = line.strip_suffix('\n').map(|text| text.strip_suffix('\r').unwrap_or(text));
        line.truncate(text.map_or(count, str::len));
        Ok((count > 0).then_some(line))
    }

    pub(super) fn note_single_read(&mut self) {
        let is_past_a_safepoint = self.shared.is_kept_open.get().is_some();
        self.is_in_header = self.shared.progress.lock().preamble.read_single(is_past_a_safepoint);
    }

    pub(super) fn note_loop(&mut self) {
        let is_past_a_safepoint = self.shared.is_kept_open.get().is_some();
        self.shared.progress.lock().preamble.read_in_loop(is_past_a_safepoint);
        self.is_in_header = false;
    }

    pub(super) fn taken(&self) -> Position {
        self.shared.progress.lock().taken
    }

    pub(super) fn set_taken(&self, position: Position) {
        self.shared.progress.lock().taken = position;
    }

    #[cfg(feature = "csv")]
    pub(super) fn file(&self) -> Arc<File> {
        Arc::clone(self.reader.get_ref())
    }

    /// Goes to where the file was when this thread's state was taken, and gives how much is taken then.
    pub(super) fn catch_up(&mut self) -> io::Result<Position> {
        // A read would move the position that a forked child shares with its parent.
        check_origin(self.process)?;
        self.course.note_use();
        if !self.is_live && !self.is_in_header {
            let target = match self.course.bookmark() {
                Some(Bookmark::Checkpoint) => {
                    self.is_live = true;
                    self.shared.progress.lock().saved
                }
                Some(Bookmark::Earlier(all)) => {
                    self.is_live = !self.course.is_repeating();
                    let mut progress = self.shared.progress.lock();
                    let target = all
                        .get(&self.shared.name)
                        .copied()
                        .filter(|_| !progress.has_followed(&all));
                    progress.followed = Some(all);
                    target
                }
                None => None,
            };
            target.map_or(Ok(()), |target| self.go_to(target))?;
            self.shared.progress.lock().saved.take_if(|_| self.is_live);
        }
        Ok(self.taken())
    }

    fn go_to(&mut self, position: Position) -> io::Result<()> {
        self.reader.seek(SeekFrom::Start(position.bytes))?;
        self.set_taken(position);
        Ok(())
    }
}

impl Drop for Input {
    fn drop(&mut self) {
        if self.process.is_inherited() {
            return;
        }
        let mut progress = self.shared.progress.lock();
        if self.shared.is_kept_open.set(false).is_ok() {
            (progress.taken, progress.saved) = (Position::default(), None);
        }
        progress.file = Err(progress.window());
    }
}

impl std::fmt::Debug for Input {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Input").field("position", &self.position()).finish_non_exhaustive()
    }
}

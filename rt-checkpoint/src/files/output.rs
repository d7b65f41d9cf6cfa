//! A file that is synced with each checkpoint, and cut back to it on a restore: [`Output`].

use std::cell::Cell;
use std::fmt;
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use rt_host::Origin;

use super::sink::{Sink, Trailer};
use super::stream::{Mark, Stream};
use super::{Use, check, open_regular, unmarkable};
use crate::copy::Copier;
use crate::durable::sync_folder;
use crate::error::{Failure, check_origin};
use crate::part::{Captured, Label};
use crate::registry::{Claim, Companion};
use crate::{Checkpointer, Error};

/// How long a checkpoint waits for a write that has a whole closure to itself.
const PATIENCE: Duration = Duration::from_secs(10);

impl Checkpointer {
    /// Opens a file for writing: emptied on a fresh start, and after a restore cut back to what it held
    /// at the checkpoint, so that no line is doubled or missing.
    ///
    /// # Errors
    /// [`Error::FileChanged`] if the file no longer holds that, and [`Error::OpenedTwice`] if this run
    /// has opened it before.
    pub fn output(&self, path: impl AsRef<Path>) -> Result<Output, Error> {
        self.open_output(path.as_ref(), false)
    }

    /// Like [`Self::output`], and compresses what is written as gzip.
    ///
    /// # Errors
    /// As for [`Self::output`].
    #[cfg(feature = "gzip")]
    pub fn gzip_output(&self, path: impl AsRef<Path>) -> Result<Output, Error> {
        self.open_output(path.as_ref(), true)
    }

    fn open_output(&self, path: &Path, is_gzip: bool) -> Result<Output, Error> {
        self.coordinator.check_process()?;
        let (mut fresh, is_kept_open) = (true, self.coordinator.await_safepoint());
        let shared = self.attach(self.file_label(path), |saved: Option<Mark>| {
            let saved = saved.unwrap_or_default();
            let mut file = open_regular(
                path,
                File::options().read(true).write(true).create(saved.offset == 0),
            )?;
            check_mark(&saved, &file, path, is_gzip)?;
            self.files.note(path, Use::Writing)?;
            self.check_ownership()?;
            fresh = saved.gzip.map_or(saved.offset == 0, Trailer::is_of_nothing);
            let cut_back = || {
                file.set_len(saved.offset)?;
                file.seek(SeekFrom::Start(saved.offset))?;
                // A checkpoint will count on the file's name, as well as on its bytes.
                sync_folder(path.canonicalize()?.parent().unwrap_or(path))?;
                Sink::new(Arc::new(file), is_gzip.then(|| saved.gzip.unwrap_or_default()))
            };
            let sink = cut_back().map_err(Error::io("cut back", path))?;
            let is_reopened = saved.closed.then_some(is_kept_open);
            let stream =
                Stream::new(Arc::clone(&self.coordinator.course), sink, saved, is_reopened);
            Ok(Shared {
                stream: stream.into(),
                syncing: Mutex::default(),
                lent_to: Mutex::default(),
            })
        })?;
        Ok(Output { shared, fresh, process: self.coordinator.process })
    }
}

fn check_mark(saved: &Mark, file: &File, path: &Path, is_gzip: bool) -> Result<(), Error> {
    if saved.offset == 0 {
        return Ok(());
    }
    if saved.gzip.is_some() != is_gzip {
        let cause = "the program now compresses it in another way".to_owned();
        return Err(Error::FileChanged { path: path.to_owned(), cause });
    }
    check(file, path, saved.offset, saved.window)
}

/// A buffered file from [`Checkpointer::output`], for `write!` and `writeln!`. Threads can share it, as
/// `&Output`.
///
/// It is no [`Write`], so that nothing can wrap it: a checkpoint would not see the rows in a wrapper's
/// buffer, and they would be lost. Lend it to a function that wants a writer through [`Self::with`].
///
/// ```compile_fail,E0277
/// # fn wrap(output: rt_checkpoint::Output) {
/// let buffered = std::io::BufWriter::new(output);
/// # }
/// ```
///
/// Once a write or a sync has failed, no later checkpoint is saved, and the run cannot finish.
pub struct Output {
    shared: Arc<Shared>,
    pub(super) fresh: bool,
    process: Origin,
}

struct Shared {
    stream: Mutex<Stream>,
    /// Linux reports a failed write-back once, and may drop the bytes. The next sync would succeed, so
    /// of two at once only one would hear of it.
    syncing: Mutex<()>,
    /// The thread that is within [`Output::with`].
    lent_to: Mutex<Option<ThreadId>>,
}

impl Output {
    /// Whether the file was empty when it was opened: the time to write a header.
    pub fn is_fresh(&self) -> bool {
        if !self.process.is_inherited() {
            self.shared.stream.lock().has_asked_if_fresh = true;
        }
        self.fresh
    }

    /// What `write!` and `writeln!` call. The lines of several threads do not mix.
    ///
    /// # Errors
    /// The system's.
    pub fn write_fmt(&self, arguments: fmt::Arguments<'_>) -> io::Result<()> {
        thread_local!(static TEXT: Cell<Vec<u8>> = Cell::default());
        let mut text = TEXT.try_with(Cell::take).unwrap_or_default();
        let outcome = text.write_fmt(arguments).and_then(|()| self.write_all(&text));
        text.clear();
        text.shrink_to(4096);
        _ = TEXT.try_with(|spare| spare.set(text));
        outcome
    }

    /// Writes bytes.
    ///
    /// # Errors
    /// The system's.
    pub fn write_all(&self, bytes: &[u8]) -> io::Result<()> {
        check_origin(self.process)?;
        self.shared.stream.lock().lend(|writer| writer.write_all(bytes))
    }

    /// Lends the file as a writer, for one call. No safe point may be passed within it.
    ///
    /// ```
    /// # fn log(output: &rt_checkpoint::Output, sample: [f64; 3]) -> serde_json::Result<()> {
    /// output.with(|writer| serde_json::to_writer(writer, &sample))?;
    /// # Ok(()) }
    /// ```
    pub fn with<R>(&self, write: impl FnOnce(&mut dyn Write) -> R) -> R {
        struct Lent<'a>(&'a Shared);
        impl Drop for Lent<'_> {
            fn drop(&mut self) {
                *self.0.lent_to.lock() = None;
            }
        }

        if self.process.is_inherited() {
            return write(&mut Inherited(self.process));
        }
        let mut stream = self.shared.stream.lock();
        *self.shared.lent_to.lock() = Some(thread::current().id());
        let _lent = Lent(&self.shared);
        stream.lend(write)
    }

    /// Passes what has been written on to the file, for others to see. A checkpoint does so by itself.
    ///
    /// # Errors
    /// The system's, also that of an earlier write or sync.
    pub fn flush(&self) -> io::Result<()> {
        check_origin(self.process)?;
        self.shared.stream.lock().flush()
    }

    /// Takes what has been appended to the file by another descriptor, such as a Fortran unit's, as if
    /// the calling thread had written it now. So it may be cut off again, as a repeated header is.
    #[doc(hidden)]
    pub fn absorb(&self) -> io::Result<()> {
        check_origin(self.process)?;
        let mut stream = self.shared.stream.lock();
        stream.absorb().inspect_err(|error| stream.fail(error))
    }
}

/// What a forked child is lent in the place of the file. Every call fails.
struct Inherited(Origin);

impl Write for Inherited {
    fn write(&mut self, _: &[u8]) -> io::Result<usize> {
        self.flush().map(|()| 0)
    }

    fn flush(&mut self) -> io::Result<()> {
        check_origin(self.0)
    }
}

impl Shared {
    /// The stream, unless its holder is waiting for the caller.
    fn try_stream(&self) -> io::Result<MutexGuard<'_, Stream>> {
        let is_own = *self.lent_to.lock() == Some(thread::current().id());
        let stream = if is_own { None } else { self.stream.try_lock_for(PATIENCE) };
        stream.ok_or_else(|| io::Error::other("it is lent out; end `with` before the safe point"))
    }

    fn sync_file(&self, file: Option<Arc<File>>) -> io::Result<()> {
        // The program goes on writing meanwhile, so the stream is not held.
        let _turn = self.syncing.lock();
        let synced = file.map_or(Ok(()), |file| file.sync_data());
        let mut stream = self.stream.lock();
        if let Err(error) = synced {
            stream.fail(&error);
        }
        stream.check()
    }
}

impl Companion for Shared {
    fn capture(&self, label: &Label, copier: &Copier) -> Result<Captured, Failure> {
        let mark = self.try_stream().and_then(|mut stream| stream.mark());
        copier.copy(label, &mark.map_err(|error| unmarkable(label, error))?)
    }

    fn sync(&self) -> io::Result<()> {
        let file = self.stream.lock().file();
        self.sync_file(file)
    }

    fn go_back(&self, older: &mut Claim) -> io::Result<()> {
        self.stream.lock().go_back(older.decode().map_err(io::Error::other)?)
    }

    fn complete(&self) -> io::Result<()> {
        let file = self.try_stream()?.close();
        self.sync_file(file)
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if self.process.is_inherited() {
            // The rows in the buffer are the parent's to write.
            return std::mem::forget(Arc::clone(&self.shared));
        }
        // A failure is kept for the next checkpoint, and for the end of the run.
        _ = self.shared.complete();
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Output").field("fresh", &self.fresh).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_one_failed_sync_no_checkpoint_vouches_for_the_file() {
        let dir = tempfile::tempdir().unwrap();
        let checkpointer = Checkpointer::open(&dir, crate::Config::default()).unwrap();
        let (state, mut saver) = checkpointer.resume("main", || 0_u8).unwrap();
        let output = checkpointer.output(dir.path().join("out")).unwrap();
        saver.checkpoint(&state).unwrap();
        output.shared.sync_file(Some(File::open("/dev/null").unwrap().into())).unwrap_err();
        output.flush().unwrap_err();
        assert!(saver.checkpoint(&state).unwrap_err().to_string().contains("may be lost"));
        drop(output);
        assert!(saver.checkpoint(&state).unwrap_err().to_string().contains("may be lost"));
        checkpointer.complete_outputs().unwrap_err();
    }
}

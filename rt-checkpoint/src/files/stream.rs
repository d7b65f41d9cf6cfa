//! What an output does with each write, and what a checkpoint holds of it: [`Stream`], [`Mark`].

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::heading::Heading;
use super::repeats::{Counts, Fate, Repeats};
use super::sink::{Sink, Trailer};
use super::window;
use crate::stage::{Course, Place, Undecided};

/// So much may await an answer. It is what one step of a stage writes.
const MOST_AWAITING: usize = 256 << 20;

/// So much of what is absorbed after the first safe point is looked through for the header's lines.
const MOST_COMPARED: u64 = 1 << 20;

/// The names of the fields are part of the format, whose first version has the first two.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Mark {
    pub(super) offset: u64,
    pub(super) window: u64,
    #[serde(default)]
    pub(super) gzip: Option<Trailer>,
    /// Whether the program had closed the file.
    #[serde(default)]
    pub(super) closed: bool,
    #[serde(default)]
    heading: Heading,
    #[serde(default)]
    after: Counts,
}

pub(super) struct Stream {
    course: Arc<Course>,
    /// The open file, or where it was closed.
    sink: Result<Sink, Mark>,
    heading: Heading,
    /// Whether the program minds its header itself.
    pub(super) has_asked_if_fresh: bool,
    repeats: Repeats,
    /// A file that was closed at the checkpoint is complete, unless it is now kept over a safe point.
    is_reopened: Option<Undecided>,
    awaiting: Vec<(Undecided, Awaiting)>,
    /// The mark at the start of a time without savers, and the number of that time.
    held: Option<(u64, Mark)>,
    /// The first failure that has lost something.
    failure: Option<String>,
}

impl Stream {
    pub(super) fn new(
        course: Arc<Course>,
        sink: Sink,
        saved: Mark,
        is_reopened: Option<Undecided>,
    ) -> Self {
        Self {
            course,
            sink: Ok(sink),
            heading: saved.heading,
            has_asked_if_fresh: false,
            repeats: Repeats::new(saved.after),
            is_reopened,
            awaiting: Vec::new(),
            held: None,
            failure: None,
        }
    }

    /// Goes on from an `older` mark. Nothing has been written since the file was opened at a newer one.
    pub(super) fn go_back(&mut self, older: Mark) -> io::Result<()> {
        let now = self.position()?;
        match self.file() {
            None if (now.offset, now.window) == (older.offset, older.window) => Ok(()),
            Some(mut file)
                if older.gzip.is_none() && window(&file, older.offset)? == older.window =>
            {
                file.set_len(older.offset)?;
                file.seek(SeekFrom::Start(older.offset))?;
                let is_reopened = self.is_reopened.take().filter(|_| older.closed);
                *self =
                    Self::new(Arc::clone(&self.course), Sink::new(file, None)?, older, is_reopened);
                Ok(())
            }
            _ => Err(io::Error::other("it does not hold what it held at the older checkpoint")),
        }
    }

    /// Lends `write` the way that one write of the calling thread is to go.
    pub(super) fn lend<R>(&mut self, write: impl FnOnce(&mut dyn Write) -> R) -> R {
        self.course.note_use();
        self.settle();
        self.hold();
        let place = self.course.place();
        let fate = match (self.repeats.fate(&place), &self.is_reopened) {
            (Fate::Write, Some(answer)) => Fate::Await(Arc::clone(answer)),
            (fate, _) => fate,
        };
        let answer = match fate {
            Fate::Write => return write(&mut Writing { stream: self, place }),
            Fate::Skip => None,
            Fate::Await(answer) => Some(answer),
        };
        self.course.count_held_back();
        let Some(answer) = answer else { return write(&mut io::sink()) };
        let known = self.awaiting.iter().position(|(other, _)| Arc::ptr_eq(other, &answer));
        let index = known.unwrap_or_else(|| {
            self.awaiting.push((answer, Awaiting(Some(Vec::new()))));
            self.awaiting.len() - 1
        });
        write(&mut self.awaiting[index].1)
    }

    /// Takes the bytes that lie in the file after its position for writes, one for each line.
    pub(super) fn absorb(&mut self) -> io::Result<()> {
        self.flush()?;
        let Some(mut file) = self.file() else { return Ok(()) };
        let (start, end) = (file.stream_position()?, file.metadata()?.len());
        let len =
            end.checked_sub(start).ok_or_else(|| io::Error::other("it has been cut short"))?;
        let stays = matches!(self.course.place(), Place::Live) && self.is_reopened.is_none();
        let mut added = vec![0; if stays { len.min(MOST_COMPARED) } else { len } as usize];
        file.read_exact_at(&mut added, start)?;
        let mut lines = added.split_inclusive(|&byte| byte == b'\n');
        if stays {
            lines.for_each(|line| _ = self.heading.further(line));
            return file.seek(SeekFrom::Start(end)).map(drop);
        }
        file.set_len(start)?;
        lines.try_for_each(|line| self.lend(|writer| writer.write_all(line)))?;
        self.position().map(drop)
    }

    /// Writes or forgets what has been given its answer.
    fn settle(&mut self) {
        self.is_reopened.take_if(|answer| answer.get().is_some());
        while let Some(index) = self.awaiting.iter().position(|(it, _)| it.get().is_some()) {
            let (answer, Awaiting(bytes)) = self.awaiting.remove(index);
            if answer.get() == Some(&true) {
                let bytes =
                    bytes.ok_or_else(|| io::Error::other("the first step wrote over 256 MiB"));
                // The failure is kept.
                _ = self.on_sink(|sink| sink.writer().write_all(&bytes?));
            }
        }
    }

    fn hold(&mut self) {
        let rest = self.course.rest();
        if let Some(rest) =
            rest.filter(|&rest| self.held.as_ref().is_none_or(|held| held.0 != rest))
        {
            self.repeats.hold();
            let mark = self.position().inspect_err(|error| self.fail(error));
            self.held = mark.ok().map(|mark| (rest, mark));
        }
    }

    /// Does something with the file that loses bytes if it fails.
    fn on_sink(&mut self, action: impl FnOnce(&mut Sink) -> io::Result<()>) -> io::Result<()> {
        let outcome = match &mut self.sink {
            Ok(sink) => action(sink),
            Err(_) => Err(io::Error::other("the run has ended, and has closed the file")),
        };
        outcome.inspect_err(|error| self.fail(error))
    }

    pub(super) fn fail(&mut self, error: &io::Error) {
        self.failure.get_or_insert_with(|| error.to_string());
    }

    pub(super) fn check(&self) -> io::Result<()> {
        let Some(cause) = &self.failure else { return Ok(()) };
        Err(io::Error::other(format!(
            "{cause}, so some of the file may be lost; mend that and start the job again, which \
             writes all since the last checkpoint anew"
        )))
    }

    /// Passes all on to the file. What cannot be written yet stays in the buffer.
    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.settle();
        self.sink.as_mut().map_or(Ok(()), |sink| sink.writer().flush())?;
        self.check()
    }

    fn position(&mut self) -> io::Result<Mark> {
        let held_back = self.heading.release().to_vec();
        if !held_back.is_empty() {
            self.on_sink(|sink| sink.writer().write_all(&held_back))?;
        }
        let sink = match &mut self.sink {
            Ok(sink) => sink,
            Err(mark) => return Ok(mark.clone()),
        };
        let (offset, gzip) = sink.pause()?;
        Ok(Mark {
            offset,
            window: window(sink.file(), offset)?,
            gzip,
            closed: self.is_reopened.is_some(),
            heading: self.heading.clone(),
            after: Counts::new(),
        })
    }

    /// What a cut that is made now holds of the file.
    pub(super) fn mark(&mut self) -> io::Result<Mark> {
        self.settle();
        self.check()?;
        Ok(match self.held.clone().filter(|(rest, _)| Some(*rest) == self.course.rest()) {
            Some((_, mark)) => Mark { after: self.repeats.counts(true), ..mark },
            None => Mark { after: self.repeats.counts(false), ..self.position()? },
        })
    }

    pub(super) fn file(&self) -> Option<Arc<File>> {
        self.sink.as_ref().ok().map(|sink| Arc::clone(sink.file()))
    }

    /// Ends the file, and gives it to be synced. A failure is kept.
    pub(super) fn close(&mut self) -> Option<Arc<File>> {
        let file = self.file()?;
        self.settle();
        self.hold();
        self.awaiting.clear();
        let mark = self.position().inspect_err(|error| self.fail(error)).unwrap_or_default();
        let sink = std::mem::replace(&mut self.sink, Err(Mark { closed: true, ..mark }));
        if let Ok(Err(error)) = sink.map(Sink::close) {
            self.fail(&error);
        }
        Some(file)
    }
}

struct Writing<'a> {
    stream: &'a mut Stream,
    place: Place,
}

impl Write for Writing<'_> {
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        let Stream { heading, has_asked_if_fresh, .. } = &mut *self.stream;
        let bytes = match self.place {
            Place::Opening { stage, is_restored } if !*has_asked_if_fresh => {
                heading.opening(piece, stage, is_restored)
            }
            _ => heading.further(piece),
        };
        self.stream.on_sink(|sink| sink.writer().write_all(&bytes)).map(|()| piece.len())
    }

    /// Wrappers flush when they end, which would cost a system call for each use of them.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// `None` once it has been too much.
struct Awaiting(Option<Vec<u8>>);

impl Write for Awaiting {
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        self.0.take_if(|bytes| bytes.len() + piece.len() > MOST_AWAITING);
        self.0.iter_mut().for_each(|bytes| bytes.extend_from_slice(piece));
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

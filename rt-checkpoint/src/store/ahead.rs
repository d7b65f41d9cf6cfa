//! Reads the body of a part ahead of its decoder, in a few buffers: [`decode`].

use std::io;
use std::sync::mpsc::{self, Receiver, Sender};

use super::manifest::{CHUNK, Chunk, Part, blob_len};
use super::read::Packs;
use crate::codec::{Source, no_such_array};
use crate::mapping::Mapping;
use crate::threads::beside;

/// The chunks of one read, and the threads that take turns to read. Each has two buffers.
const BATCH: usize = 2;
const MOST_READERS: usize = 3;

/// A smaller body gets fewer readers, so that their buffers stay a small share of the state.
const CHUNKS_PER_READER: usize = 128;

/// A reader's filled buffers, and the way back for the empty ones.
type Lane = (Receiver<io::Result<Mapping>>, Sender<Mapping>);

/// Lends `read` the part. `arrays` are those of it that are in memory already.
pub(crate) fn decode<R>(
    packs: &Packs,
    part: &Part,
    arrays: Vec<Mapping>,
    read: impl FnOnce(&mut dyn Source) -> R,
) -> R {
    let batches: Vec<&[Chunk]> = part.body.chunks(BATCH).collect();
    let readers = (part.body.len() / CHUNKS_PER_READER).clamp(1, MOST_READERS);
    std::thread::scope(|scope| {
        let start = |lane: usize| {
            let ((filled, full), (give_back, empty)) = (mpsc::channel(), mpsc::channel());
            let own = batches.iter().skip(lane).step_by(readers);
            let fill = move || {
                let new = std::iter::repeat_with(|| Mapping::for_direct_io(BATCH * CHUNK)).take(2);
                for (chunks, buffer) in own.zip(new.chain(empty.iter().map(Ok))) {
                    let read =
                        |mut buffer: Mapping| packs.read(chunks, &mut buffer).map(|()| buffer);
                    if filled.send(buffer.and_then(read)).is_err() {
                        return;
                    }
                }
            };
            beside(scope, fill).then_some((full, give_back))
        };
        let lanes = (0..readers).map(start).collect();
        let arrays = arrays.into_iter().map(Some).collect();
        read(&mut Ahead {
            packs,
            part,
            batches: &batches,
            lanes,
            next: 0,
            current: None,
            unread: 0..0,
            arrays,
        })
    })
}

struct Ahead<'a> {
    packs: &'a Packs,
    part: &'a Part,
    batches: &'a [&'a [Chunk]],
    /// Where a thread could not be started, its batches are read when they are needed.
    lanes: Vec<Option<Lane>>,
    next: usize,
    current: Option<Mapping>,
    unread: std::ops::Range<usize>,
    arrays: Vec<Option<Mapping>>,
}

impl Ahead<'_> {
    fn advance(&mut self, chunks: &[Chunk]) -> io::Result<()> {
        let readers = self.lanes.len();
        if let (Some(spent), Some((_, give_back))) =
            (self.current.take(), &self.lanes[(self.next + readers - 1) % readers])
        {
            // Its reader may have no more to read.
            _ = give_back.send(spent);
        }
        self.current = Some(match &self.lanes[self.next % readers] {
            Some((full, _)) => full.recv().map_err(io::Error::other)??,
            None => self.packs.load_array(chunks)?,
        });
        (self.next, self.unread) = (self.next + 1, 0..blob_len(chunks));
        Ok(())
    }
}

impl Source for Ahead<'_> {
    fn body(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(chunks) = self.batches.get(self.next).filter(|_| self.unread.is_empty()) {
            self.advance(chunks)?;
        }
        let Some(current) = &self.current else { return Ok(0) };
        let count = io::Read::read(&mut &current[self.unread.clone()], buffer)?;
        self.unread.start += count;
        Ok(count)
    }

    fn body_len(&self) -> u64 {
        blob_len(&self.part.body) as u64
    }

    fn array(&mut self, index: usize) -> io::Result<Mapping> {
        match self.arrays.get_mut(index).and_then(Option::take) {
            Some(loaded) => Ok(loaded),
            None => self
                .packs
                .load_array(self.part.arrays.get(index).ok_or_else(|| no_such_array(index))?),
        }
    }
}

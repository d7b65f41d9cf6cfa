//! Takes the body of a part as it is encoded, and has it hashed and written meanwhile: [`PartSink`].

use std::io;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread::Scope;

use parking_lot::Mutex;

use super::manifest::{CHUNK, Chunk};
use super::write::{PackWriter, Step};
use crate::codec::Sink;
use crate::mapping::Mapping;
use crate::threads::beside;

/// Direct writes must be long to keep a disk busy.
const BUFFER: usize = 4 * CHUNK;

/// One is filled, one written, and one waits between.
const BUFFERS: usize = 3;

/// The pack, and the chunks of the body so far.
pub(super) type Shared<'a> = Mutex<(&'a mut PackWriter, io::Result<Vec<Chunk>>)>;

pub(super) struct PartSink<'scope, 'env, 'pack> {
    shared: &'env Shared<'pack>,
    /// Where the writing thread can be started, until it has been.
    scope: Option<&'scope Scope<'scope, 'env>>,
    writer: Option<(SyncSender<Mapping>, Receiver<Mapping>)>,
    buffer: Mapping,
    len: usize,
    buffers: usize,
    arrays: Vec<Vec<Chunk>>,
    /// How much of the body has come as numbers.
    pub(super) numbers: usize,
}

/// Says whether all has gone well so far.
fn put(shared: &Shared<'_>, bytes: &[u8]) -> bool {
    let (pack, body) = &mut *shared.lock();
    if let Ok(chunks) = body
        && let Err(error) = pack.put_chunks(bytes).map(|more| chunks.extend(more))
    {
        *body = Err(error);
    }
    body.is_ok()
}

impl<'scope, 'env, 'pack> PartSink<'scope, 'env, 'pack> {
    pub(super) fn new(
        shared: &'env Shared<'pack>,
        scope: Option<&'scope Scope<'scope, 'env>>,
        buffer: Option<Mapping>,
    ) -> io::Result<Self> {
        let buffer = buffer.map_or_else(|| Mapping::for_direct_io(BUFFER), Ok)?;
        Ok(Self {
            shared,
            scope,
            writer: None,
            buffer,
            len: 0,
            buffers: 1,
            arrays: Vec::new(),
            numbers: 0,
        })
    }

    /// Ends the body, whose chunks or failure are then in the shared value. Gives the arrays, and a buffer for
    /// the next part.
    pub(super) fn finish(self) -> (Vec<Vec<Chunk>>, Mapping) {
        if let Some((full, empty)) = self.writer {
            drop(full);
            empty.iter().for_each(drop);
        }
        put(self.shared, &self.buffer[..self.len]);
        (self.arrays, self.buffer)
    }

    fn start_writer(&mut self, scope: &'scope Scope<'scope, 'env>) {
        let ((full, to_write), (written, empty)) =
            (mpsc::sync_channel::<Mapping>(BUFFERS), mpsc::channel());
        let shared = self.shared;
        let write = move || {
            _ = to_write
                .iter()
                .take_while(|buffer| put(shared, buffer))
                .try_for_each(|it| written.send(it));
        };
        self.writer = beside(scope, write).then_some((full, empty));
    }

    /// Says whether all has gone well so far.
    fn pass_on(&mut self) -> io::Result<bool> {
        if let Some(scope) = self.scope.take() {
            self.start_writer(scope);
        }
        self.len = 0;
        let Some((full, empty)) = &self.writer else { return Ok(put(self.shared, &self.buffer)) };
        let next = match empty.try_recv() {
            Err(_) if self.buffers < BUFFERS => {
                self.buffers += 1;
                Some(Mapping::for_direct_io(BUFFER)?)
            }
            next => next.or_else(|_| empty.recv()).ok(),
        };
        Ok(next.is_some_and(|next| full.send(std::mem::replace(&mut self.buffer, next)).is_ok()))
    }
}

impl Sink for PartSink<'_, '_, '_> {
    fn body(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        if self.writer.is_none() {
            self.shared.lock().0.step(Step::Computing)?;
        }
        while !bytes.is_empty() {
            self.len += io::Read::read(&mut bytes, &mut self.buffer[self.len..])?;
            if self.len == BUFFER && !self.pass_on()? {
                return Err(io::Error::other("the pack has failed"));
            }
        }
        Ok(())
    }

    fn numbers(&mut self, pieces: &[&[u8]]) -> io::Result<()> {
        self.numbers += pieces.iter().map(|piece| piece.len()).sum::<usize>();
        pieces.iter().try_for_each(|piece| self.body(piece))
    }

    fn array(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.arrays.push(self.shared.lock().0.put_array(bytes)?);
        Ok(())
    }
}

//! Cuts encoded parts into chunks and writes the new ones to a pack: [`PackWriter`].
//!
//! This runs in a forked child too, so it takes no lock that it has not made, and starts threads only when allowed.

use std::io;
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use rt_core::Bytes;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::behind::WriteBehind;
use super::body::PartSink;
use super::disk::{ALIGNMENT, Access, Disk};
use super::manifest::{CHUNK, Chunk, PackId, Part, blob_len};
use super::reuse::Known;
use super::scratch::{PackFile, Scratch, Staged};
use crate::codec::Sample;
use crate::error::{Failure, without_panic};
use crate::forked::is_in_child;
use crate::mapping::Mapping;
use crate::part::{ALWAYS_TRIED, Label, State, is_dense};
use crate::threads::beside;

/// Chunks that cannot be written from where they lie are gathered into writes of this size, in two buffers by turns.
const GATHERED: usize = 6 * CHUNK;
/// The longest single write. Direct writes must be long to keep a disk busy.
const LONGEST_WRITE: usize = 64 * CHUNK;
const SHORTEST_WRITE: usize = 2 * CHUNK;

/// A generation that has a number, and nothing on disk yet.
#[derive(Clone)]
pub(crate) struct Draft {
    pub(crate) disk: Arc<dyn Disk>,
    pub(crate) pack: PackId,
    pub(crate) reusable: Arc<Known>,
    pub(crate) compress: bool,
    pub(crate) scratch: Option<Arc<Scratch>>,
}

/// A pack that is written and, but for what is staged, synced; and the parts that were cut into it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Written {
    pub(crate) parts: Vec<Part>,
    pub(crate) pack_len: u64,
    pub(crate) direct: bool,
    pub(crate) staged: Staged,
    /// The address and length of each large array, whose huge pages a fork may have split.
    pub(crate) arrays: Vec<(usize, usize)>,
    /// Those of the parts with large bodies.
    pub(crate) samples: Vec<(Label, Sample)>,
    /// The parts whose bodies are [dense](is_dense).
    pub(crate) dense: Vec<Label>,
}

/// What a writer is about to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Computing,
    WaitingForDisk,
}

/// Watches a writer, and ends it by returning an error.
pub(crate) trait Overseer: Send {
    fn step(&mut self, step: Step) -> io::Result<()>;
    fn allows_threads(&self) -> bool;
}

pub(crate) struct PackWriter {
    draft: Draft,
    file: WriteBehind,
    overseer: Box<dyn Overseer>,
    compressor: Option<zstd::bulk::Compressor<'static>>,
    /// The chunks of this pack, so that equal ones are stored once.
    own: Known,
    gathered: Mapping,
    gathered_len: usize,
    /// Where the gathered bytes will go.
    end: u64,
    parts: Vec<Part>,
    arrays: Vec<(usize, usize)>,
    samples: Vec<(Label, Sample)>,
    dense: Vec<Label>,
    body_buffer: Option<Mapping>,
}

impl PackWriter {
    pub(crate) fn create(draft: &Draft, mut overseer: Box<dyn Overseer>) -> io::Result<Self> {
        overseer.step(Step::WaitingForDisk)?;
        let file = WriteBehind::new(PackFile::create(draft)?);
        overseer.step(Step::Computing)?;
        Ok(Self {
            draft: draft.clone(),
            file,
            overseer,
            compressor: draft.compress.then(|| zstd::bulk::Compressor::new(1)).transpose()?,
            own: Known::new(),
            gathered: Mapping::for_direct_io(GATHERED)?,
            gathered_len: 0,
            end: 0,
            parts: Vec::new(),
            arrays: Vec::new(),
            samples: Vec::new(),
            dense: Vec::new(),
            body_buffer: None,
        })
    }

    pub(crate) fn add(&mut self, label: &Label, state: &dyn State) -> Result<(), Failure> {
        let (allows_threads, buffer) = (self.overseer.allows_threads(), self.body_buffer.take());
        let shared = Mutex::new((&mut *self, Ok(Vec::new())));
        let (shape, numbers, (arrays, buffer)) = std::thread::scope(|scope| {
            let mut sink = PartSink::new(&shared, allows_threads.then_some(scope), buffer)?;
            let shape = without_panic(&label.name, || state.encode(&mut sink));
            io::Result::Ok((shape, sink.numbers, sink.finish()))
        })?;
        // The pack's own failure says more than the encoder's.
        let (body, shape) = (shared.into_inner().1?, shape?);
        if Bytes::from(blob_len(&body)) > ALWAYS_TRIED {
            let sample = without_panic(&label.name, || state.sample())?;
            self.samples.extend(sample.map(|sample| (label.clone(), sample)));
        }
        self.dense.extend(is_dense(numbers, blob_len(&body)).then(|| label.clone()));
        self.body_buffer = Some(buffer);
        self.parts.push(Part { label: label.clone(), shape, body, arrays });
        Ok(())
    }

    pub(super) fn step(&mut self, step: Step) -> io::Result<()> {
        self.overseer.step(step)
    }

    pub(super) fn put_chunks(&mut self, bytes: &[u8]) -> io::Result<Vec<Chunk>> {
        self.put_hashed(bytes, bytes.chunks(CHUNK).map(xxh3_128))
    }

    pub(crate) fn finish(&mut self) -> io::Result<Written> {
        self.flush()?;
        self.overseer.step(Step::WaitingForDisk)?;
        let file = self.file.file()?;
        file.sync()?;
        let mut parts = std::mem::take(&mut self.parts);
        parts.sort_by(|a, b| a.label.cmp(&b.label));
        Ok(Written {
            parts,
            pack_len: self.end,
            direct: file.access() == Access::Direct,
            staged: file.staged.clone(),
            arrays: std::mem::take(&mut self.arrays),
            samples: std::mem::take(&mut self.samples),
            dense: std::mem::take(&mut self.dense),
        })
    }

    fn known(&self, hash: u128) -> Option<Chunk> {
        self.draft.reusable.get(&hash).or_else(|| self.own.get(&hash)).copied()
    }

    fn record(&mut self, hash: u128, offset: u64, len: usize, stored: usize) -> Chunk {
        let chunk =
            Chunk { hash, pack: self.draft.pack, offset, len: len as u32, stored: stored as u32 };
        self.own.insert(hash, chunk);
        chunk
    }

    /// Stores one chunk by way of the gathering buffer.
    fn put(&mut self, bytes: &[u8], hash: u128) -> io::Result<Chunk> {
        if let Some(chunk) = self.known(hash) {
            return Ok(chunk);
        }
        if bytes.len() == CHUNK && self.compressor.is_none() {
            // A restore can then read it straight into its place.
            self.pad();
        }
        if self.gathered_len + bytes.len() > GATHERED {
            self.flush_behind()?;
        }
        let room = &mut self.gathered[self.gathered_len..][..bytes.len()];
        // Compression fails when the result is no shorter, and then the bytes are stored as they are.
        let compressed = self.compressor.as_mut().and_then(|compressor| {
            compressor.compress_to_buffer(bytes, &mut room[..bytes.len() - 1]).ok()
        });
        let stored = compressed.unwrap_or_else(|| {
            room.copy_from_slice(bytes);
            bytes.len()
        });
        let offset = self.end + self.gathered_len as u64;
        self.gathered_len += stored;
        Ok(self.record(hash, offset, bytes.len(), stored))
    }

    fn pad(&mut self) {
        let padded = self.gathered_len.next_multiple_of(ALIGNMENT);
        self.gathered[self.gathered_len..padded].fill(0);
        self.gathered_len = padded;
    }

    fn flush(&mut self) -> io::Result<()> {
        self.pad();
        let len = std::mem::take(&mut self.gathered_len);
        append(&mut self.file, &mut *self.overseer, &mut self.end, &self.gathered[..len])
    }

    /// The same where more is to come, which can be hashed and gathered meanwhile.
    fn flush_behind(&mut self) -> io::Result<()> {
        if !self.overseer.allows_threads() {
            return self.flush();
        }
        self.pad();
        let len = std::mem::take(&mut self.gathered_len);
        self.file.append(&mut self.gathered, len, self.end)?;
        self.end += len as u64;
        Ok(())
    }

    /// Hashes on a second thread where it may, so that the disk never waits for a hash.
    pub(super) fn put_array(&mut self, bytes: &[u8]) -> io::Result<Vec<Chunk>> {
        self.arrays.push((bytes.as_ptr().addr(), bytes.len()));
        let hashes = || bytes.chunks(CHUNK).map(xxh3_128);
        if !self.overseer.allows_threads() || bytes.len() <= GATHERED {
            return self.put_hashed(bytes, hashes());
        }
        std::thread::scope(|scope| {
            let (sender, ready) = mpsc::channel();
            let hash_ahead = move || _ = hashes().try_for_each(|hash| sender.send(hash));
            if beside(scope, hash_ahead) {
                self.put_hashed(bytes, ready.into_iter())
            } else {
                self.put_hashed(bytes, hashes())
            }
        })
    }

    /// Writes each run of new, whole chunks straight from the array's memory.
    fn put_hashed(
        &mut self,
        bytes: &[u8],
        hashes: impl Iterator<Item = u128>,
    ) -> io::Result<Vec<Chunk>> {
        // Many short writes would take longer than the copy. And a direct write pins its pages, for which
        // the kernel would give a forked child its own copy of each.
        let in_place = self.compressor.is_none()
            && !is_in_child()
            && bytes.as_ptr().addr().is_multiple_of(ALIGNMENT)
            && bytes.len() >= SHORTEST_WRITE;
        let mut chunks = Vec::with_capacity(bytes.len().div_ceil(CHUNK));
        let mut run = 0..0;
        for (piece, hash) in bytes.chunks(CHUNK).zip(hashes) {
            self.overseer.step(Step::Computing)?;
            let joins = in_place && piece.len() == CHUNK && self.known(hash).is_none();
            if !joins || run.len() == LONGEST_WRITE {
                append(&mut self.file, &mut *self.overseer, &mut self.end, &bytes[run.clone()])?;
                run.start = run.end;
            }
            if joins {
                self.flush()?;
                chunks.push(self.record(hash, self.end + run.len() as u64, CHUNK, CHUNK));
            } else {
                chunks.push(self.put(piece, hash)?);
                run.start += piece.len();
            }
            run.end += piece.len();
        }
        append(&mut self.file, &mut *self.overseer, &mut self.end, &bytes[run])?;
        Ok(chunks)
    }
}

fn append(
    file: &mut WriteBehind,
    overseer: &mut dyn Overseer,
    end: &mut u64,
    bytes: &[u8],
) -> io::Result<()> {
    if !bytes.is_empty() {
        overseer.step(Step::WaitingForDisk)?;
        file.file()?.append(bytes, *end)?;
        *end += bytes.len() as u64;
        overseer.step(Step::Computing)?;
    }
    Ok(())
}

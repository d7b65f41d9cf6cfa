//! Copies encoded parts into memory: [`Copier`], and the [`Buffers`] that it keeps ready.

mod streaming;

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rt_core::Bytes;

use crate::codec::Sink;
use crate::error::{Failure, without_panic};
use crate::mapping::{HUGE_PAGE, Mapping};
use crate::part::{ALWAYS_TRIED, Block, Captured, Collector, Label, State, is_dense};
use crate::threads::share_out;

const SMALLEST_BLOCK: usize = 4 << 10;
const LARGEST_BLOCK: usize = 4 << 20;

/// A large array, or as many numbers of a body, is copied in stretches, on the cores that the paused program leaves idle. A few
/// threads already fill the memory bus.
const STRETCH: usize = 16 << 20;
const COPIERS: usize = 4;

/// The buffers of the last copy. Filling one again is several times faster than mapping a new one.
#[derive(Default)]
pub(crate) struct Buffers {
    /// By length. The kernel may take their pages whenever memory is short.
    idle: Mutex<HashMap<usize, Vec<Mapping>>>,
    /// The bytes of all buffers, idle or in use.
    held: AtomicU64,
}

impl Buffers {
    pub(crate) fn held(&self) -> Bytes {
        Bytes::new(self.held.load(Ordering::Relaxed))
    }

    /// Unmaps the idle buffers.
    pub(crate) fn release(&self) {
        let idle = std::mem::take(&mut *self.idle.lock());
        let bytes: usize = idle.into_values().flatten().map(|mapping| mapping.len()).sum();
        let _ = self.held.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |held| {
            Some(held.saturating_sub(bytes as u64))
        });
    }

    /// Brings back the pages that the kernel has taken, while `goes_on`. It may take them again.
    pub(crate) fn warm(&self, goes_on: impl Fn() -> bool) {
        for mapping in self.idle.lock().values_mut().flatten() {
            mapping.populate_while(&goes_on);
            mapping.offer_back();
        }
    }

    /// Keeps the memory of `parts`, and no other, for the next copy.
    pub(crate) fn keep_only(&self, parts: Vec<Captured>) {
        let (mut idle, mut held) = (HashMap::<usize, Vec<Mapping>>::new(), 0);
        for part in parts {
            for mut mapping in part.body.into_iter().map(|block| block.mapping).chain(part.arrays) {
                mapping.offer_back();
                held += mapping.len() as u64;
                idle.entry(mapping.len()).or_default().push(mapping);
            }
        }
        *self.idle.lock() = idle;
        self.held.store(held, Ordering::Relaxed);
    }
}

/// Encodes states into memory, within a budget.
pub(crate) struct Copier {
    buffers: Option<Arc<Buffers>>,
    room: Bytes,
    taken: AtomicU64,
    /// The time that went into mapping new memory, which the next copy will not need.
    warming: Mutex<Duration>,
    parts: Mutex<Vec<Captured>>,
}

impl Copier {
    /// With `buffers`, the copies are hidden from forked children, and should be given back to it.
    pub(crate) fn new(room: Bytes, buffers: Option<Arc<Buffers>>) -> Self {
        Self { buffers, room, taken: 0.into(), warming: Mutex::default(), parts: Mutex::default() }
    }

    pub(crate) fn copy(&self, label: &Label, state: &dyn State) -> Result<Captured, Failure> {
        let mut sink = Filling { copier: self, body: Vec::new(), arrays: Vec::new(), numbers: 0 };
        let shape = without_panic(&label.name, || state.encode(&mut sink))?;
        let Filling { body, arrays, numbers, .. } = sink;
        let len: usize = body.iter().map(|block| block.len).sum();
        let is_large = Bytes::from(len) > ALWAYS_TRIED;
        let sample = if is_large { without_panic(&label.name, || state.sample())? } else { None };
        let is_dense = is_dense(numbers, len);
        Ok(Captured { label: label.clone(), shape, body, arrays, sample, is_dense })
    }

    /// What was collected, and the time that went into mapping new memory.
    pub(crate) fn take(&self) -> (Vec<Captured>, Duration) {
        (std::mem::take(&mut self.parts.lock()), *self.warming.lock())
    }

    fn buffer(&self, len: usize) -> io::Result<Mapping> {
        if self.taken.fetch_add(len as u64, Ordering::Relaxed) + len as u64 > self.room.get() {
            let cause = format!("a copy needs more than the {} of memory that is spare", self.room);
            return Err(io::Error::new(io::ErrorKind::OutOfMemory, cause));
        }
        let Some(buffers) = &self.buffers else { return Mapping::zeroed(len) };
        let ready = buffers.idle.lock().get_mut(&len).and_then(Vec::pop);
        if let Some(mut ready) = ready {
            // Small pages that the kernel has taken come back much faster in one call.
            if len < HUGE_PAGE {
                ready.populate();
            }
            return Ok(ready);
        }
        let start = Instant::now();
        let mut mapping = Mapping::zeroed(len)?;
        buffers.held.fetch_add(len as u64, Ordering::Relaxed);
        mapping.exclude_from_fork();
        mapping.populate();
        *self.warming.lock() += start.elapsed();
        Ok(mapping)
    }
}

impl Collector for Copier {
    fn collect(&self, label: &Label, state: &dyn State) -> Result<(), Failure> {
        let part = self.copy(label, state)?;
        self.parts.lock().push(part);
        Ok(())
    }
}

struct Filling<'a> {
    copier: &'a Copier,
    body: Vec<Block>,
    arrays: Vec<Mapping>,
    /// How much of the body has come as numbers.
    numbers: usize,
}

impl Sink for Filling<'_> {
    fn body(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match self.body.last_mut() {
                Some(block) if block.len < block.mapping.len() => {
                    block.len += io::Read::read(&mut bytes, &mut block.mapping[block.len..])?;
                }
                full => {
                    let wanted = full.map_or(0, |block| 2 * block.len).max(bytes.len());
                    let len = wanted.clamp(SMALLEST_BLOCK, LARGEST_BLOCK).next_power_of_two();
                    self.body.push(Block { mapping: self.copier.buffer(len)?, len: 0 });
                }
            }
        }
        Ok(())
    }

    fn numbers(&mut self, pieces: &[&[u8]]) -> io::Result<()> {
        let mut left: usize = pieces.iter().map(|piece| piece.len()).sum();
        self.numbers += left;
        if left <= STRETCH {
            return pieces.iter().try_for_each(|piece| self.body(piece));
        }
        let mut pieces = VecDeque::from(pieces.to_vec());
        let room = self.body.last().map_or(0, |block| block.mapping.len() - block.len);
        take_front(&mut pieces, room).iter().try_for_each(|piece| self.body(piece))?;
        left -= room;

        let (first, mut contents) = (self.body.len(), Vec::new());
        while left > 0 {
            let len = left.min(LARGEST_BLOCK);
            self.body.push(Block { mapping: self.copier.buffer(LARGEST_BLOCK)?, len });
            contents.push(take_front(&mut pieces, len));
            left -= len;
        }
        let blocks = self.body[first..].iter_mut().map(|block| &mut block.mapping[..]);
        copy_in_parallel(blocks.zip(contents));
        Ok(())
    }

    fn array(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut mapping = self.copier.buffer(bytes.len())?;
        copy_in_parallel(mapping.chunks_mut(STRETCH).zip(bytes.chunks(STRETCH).map(|it| vec![it])));
        self.arrays.push(mapping);
        Ok(())
    }
}

/// Removes the first `len` bytes from `pieces`, and gives them.
fn take_front<'a>(pieces: &mut VecDeque<&'a [u8]>, mut len: usize) -> Vec<&'a [u8]> {
    let mut taken = Vec::new();
    while let Some(piece) = pieces.pop_front() {
        let (head, rest) = piece.split_at(piece.len().min(len));
        taken.push(head);
        len -= head.len();
        if !rest.is_empty() {
            pieces.push_front(rest);
            break;
        }
    }
    taken
}

/// Copies each list of pieces to the start of its target.
fn copy_in_parallel<'a>(jobs: impl ExactSizeIterator<Item = (&'a mut [u8], Vec<&'a [u8]>)> + Send) {
    let cores = match jobs.len() {
        ..=1 => 1,
        _ => std::thread::available_parallelism().map_or(1, NonZeroUsize::get),
    };
    let Ok(()) = share_out(jobs, cores.min(COPIERS), |(mut target, pieces)| {
        for piece in pieces {
            let filled;
            (filled, target) = target.split_at_mut(piece.len());
            streaming::copy(filled, piece);
        }
        Ok::<(), Infallible>(())
    });
}

//! Copies encoded parts into memory: [`Copier`], and the [`Buffers`] that it keeps ready.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rt_core::Bytes;

use crate::codec::Sink;
use crate::cut::Collector;
use crate::error::{Failure, without_panic};
use crate::part::{ALWAYS_TRIED, Block, Captured, Label, State};
use crate::region::Region;
use crate::threads::share_out;

const SMALLEST_BLOCK: usize = 4 << 10;
const LARGEST_BLOCK: usize = 4 << 20;

/// A large array is copied in stretches, on the cores that the paused program leaves idle. A few
/// threads already fill the memory bus.
const STRETCH: usize = 16 << 20;
const COPIERS: usize = 4;

/// The buffers of the last copy. Filling one again is several times faster than mapping a new one.
#[derive(Default)]
pub(crate) struct Buffers {
    /// By length. The kernel may take their pages whenever memory is short.
    idle: Mutex<HashMap<usize, Vec<Region>>>,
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
        let bytes: usize = idle.into_values().flatten().map(|region| region.len()).sum();
        let _ = self.held.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |held| {
            Some(held.saturating_sub(bytes as u64))
        });
    }

    /// Brings back the pages that the kernel has taken, while `goes_on`. It may take them again.
    pub(crate) fn warm(&self, goes_on: impl Fn() -> bool) {
        for region in self.idle.lock().values_mut().flatten() {
            region.populate_while(&goes_on);
            region.offer_back();
        }
    }

    /// Keeps the memory of `parts`, and no other, for the next copy.
    pub(crate) fn keep_only(&self, parts: Vec<Captured>) {
        let (mut idle, mut held) = (HashMap::<usize, Vec<Region>>::new(), 0);
        for part in parts {
            for mut region in part.body.into_iter().map(|block| block.region).chain(part.arrays) {
                region.offer_back();
                held += region.len() as u64;
                idle.entry(region.len()).or_default().push(region);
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
        let mut sink = Filling { copier: self, body: Vec::new(), arrays: Vec::new() };
        let shape = without_panic(&label.name, || state.encode(&mut sink))?;
        let is_large =
            Bytes::from(sink.body.iter().map(|block| block.len).sum::<usize>()) > ALWAYS_TRIED;
        let sample = if is_large { without_panic(&label.name, || state.sample())? } else { None };
        Ok(Captured { label: label.clone(), shape, body: sink.body, arrays: sink.arrays, sample })
    }

    /// What was collected, and the time that went into mapping new memory.
    pub(crate) fn take(&self) -> (Vec<Captured>, Duration) {
        (std::mem::take(&mut self.parts.lock()), *self.warming.lock())
    }

    fn buffer(&self, len: usize) -> io::Result<Region> {
        if self.taken.fetch_add(len as u64, Ordering::Relaxed) + len as u64 > self.room.get() {
            let cause = format!("a copy needs more than the {} of memory that is spare", self.room);
            return Err(io::Error::new(io::ErrorKind::OutOfMemory, cause));
        }
        let Some(buffers) = &self.buffers else { return Region::zeroed(len) };
        if let Some(ready) = buffers.idle.lock().get_mut(&len).and_then(Vec::pop) {
            return Ok(ready);
        }
        let start = Instant::now();
        let mut region = Region::zeroed(len)?;
        buffers.held.fetch_add(len as u64, Ordering::Relaxed);
        region.exclude_from_fork();
        region.populate();
        *self.warming.lock() += start.elapsed();
        Ok(region)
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
    arrays: Vec<Region>,
}

impl Sink for Filling<'_> {
    fn body(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match self.body.last_mut() {
                Some(block) if block.len < block.region.len() => {
                    block.len += io::Read::read(&mut bytes, &mut block.region[block.len..])?;
                }
                full => {
                    let wanted = full.map_or(0, |block| 2 * block.len).max(bytes.len());
                    let len = wanted.clamp(SMALLEST_BLOCK, LARGEST_BLOCK).next_power_of_two();
                    self.body.push(Block { region: self.copier.buffer(len)?, len: 0 });
                }
            }
        }
        Ok(())
    }

    fn array(&mut self, bytes: &[u8]) -> io::Result<()> {
        let mut region = self.copier.buffer(bytes.len())?;
        let cores = match bytes.len() {
            ..=STRETCH => 1,
            _ => std::thread::available_parallelism().map_or(1, NonZeroUsize::get),
        };
        let stretches = region.chunks_mut(STRETCH).zip(bytes.chunks(STRETCH));
        let Ok(()) = share_out(stretches, cores.min(COPIERS), |(to, from)| {
            to.copy_from_slice(from);
            Ok::<(), Infallible>(())
        });
        self.arrays.push(region);
        Ok(())
    }
}

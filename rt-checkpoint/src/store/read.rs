//! Reads the chunks of one generation, checking each against its hash: [`Packs`].

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_128;

use super::disk::{ALIGNMENT, Access, Disk, DiskFile};
use super::manifest::{CHUNK, Chunk, Manifest, PackId, Part, blob_len};
use super::names::Name;
use crate::codec::{Source, is_start_of_regions, no_such_array};
use crate::mapping::{HUGE_PAGE, Mapping, prepare_to_fill};
use crate::part::{Block, Captured};
use crate::regions::Division;
use crate::threads::share_out;

/// The chunks that one thread reads at a time, and the threads that read. Several reads in flight
/// keep the disk busy while others are hashed.
const BATCH: usize = 8;
const READERS: usize = 4;

/// The chunks of one read into a buffer that is used again.
pub(crate) const BUFFERED: usize = 4;

/// A body of more chunks than this is read again as it is decoded, unless it is dense. It can be several times the size of its
/// value, and a map takes all of its memory long before the last entry.
const LOADED_AT_ONCE: usize = 8;

/// What is in memory of a part that has been checked.
pub(crate) enum Prepared {
    Whole(Arc<Captured>),
    Arrays(Vec<Mapping>),
    /// Another number of ranks has saved it.
    Divided(Arc<Division>),
}

/// The open packs of a generation. They stay readable after this machine removes the generation.
pub(crate) struct Packs(BTreeMap<PackId, Box<dyn DiskFile>>);

impl Packs {
    pub(crate) fn open(disk: &dyn Disk, manifest: &Manifest) -> io::Result<Self> {
        let open = |(&id, &expected): (&PackId, &u64)| {
            let name = Name::Pack(id).to_string();
            let file = disk
                .open(&name, Access::Direct)
                .map_err(|error| io::Error::new(error.kind(), format!("{name}: {error}")))?;
            match file.len()? {
                len if len == expected => Ok((id, file)),
                len => Err(damage(format!("{name} has {len} bytes instead of {expected}"))),
            }
        };
        manifest.packs.iter().map(open).collect::<io::Result<_>>().map(Self)
    }

    pub(crate) fn load(&self, part: &Part) -> io::Result<Captured> {
        let block = |chunks: &[Chunk]| {
            Mapping::for_direct_io(blob_len(chunks))
                .map(|mapping| Block { len: mapping.len(), mapping })
        };
        let mut body: Vec<Block> = part.body.chunks(BATCH).map(block).collect::<io::Result<_>>()?;
        share_out(part.body.chunks(BATCH).zip(&mut body), READERS, |(chunks, block)| {
            self.read(chunks, &mut block.mapping).inspect(|()| block.mapping.include_in_fork())
        })?;
        let arrays = self.load_arrays(part)?;
        let (label, shape) = (part.label.clone(), part.shape);
        Ok(Captured { label, shape, body, arrays, sample: None, is_dense: false })
    }

    /// Checks a part, and keeps in memory what takes no more there than it will when it is decoded.
    pub(crate) fn prepare(&self, part: &Part, is_dense: bool) -> io::Result<Prepared> {
        if !part.arrays.is_empty() && self.holds_regions(part)? {
            return self.verify(part).map(|()| Prepared::Arrays(Vec::new()));
        }
        if is_dense || part.body.len() <= LOADED_AT_ONCE {
            return Ok(Prepared::Whole(Arc::new(Captured { is_dense, ..self.load(part)? })));
        }
        self.verify_blobs(std::iter::once(part.body.as_slice()))?;
        self.load_arrays(part).map(Prepared::Arrays)
    }

    pub(crate) fn holds_regions(&self, part: &Part) -> io::Result<bool> {
        Ok(is_start_of_regions(&self.load_array(part.body.get(..1).unwrap_or_default())?))
    }

    /// Fills memory of the program's own, which direct I/O cannot reach: it is not aligned, and a fork copies it.
    pub(crate) fn read_arrays_into(&self, part: &Part, targets: Vec<&mut [u8]>) -> io::Result<()> {
        if !part.arrays.iter().map(|blob| blob_len(blob)).eq(targets.iter().map(|it| it.len())) {
            return Err(damage("the arrays do not fit their layouts".to_owned()));
        }
        let batches = part.arrays.iter().zip(targets).flat_map(|(blob, target)| {
            prepare_to_fill(target);
            blob.chunks(BUFFERED).zip(target.chunks_mut(BUFFERED * CHUNK))
        });
        self.read_through_buffers(batches.collect(), |target, bytes| target.copy_from_slice(bytes))
    }

    fn load_arrays(&self, part: &Part) -> io::Result<Vec<Mapping>> {
        self.load_blobs(part.arrays.iter().map(Vec::as_slice))
    }

    pub(crate) fn load_array(&self, blob: &[Chunk]) -> io::Result<Mapping> {
        Ok(self.load_blobs(std::iter::once(blob))?.remove(0))
    }

    /// The readers share out all of them, since many short ones would else be read one by one.
    fn load_blobs<'a>(
        &self,
        blobs: impl Iterator<Item = &'a [Chunk]> + Clone,
    ) -> io::Result<Vec<Mapping>> {
        // Those that are too short for huge pages of their own share some.
        let (lens, is_short) = (blobs.clone().map(blob_len), |len: &usize| *len < HUGE_PAGE);
        let mut shared =
            Mapping::for_direct_io(lens.clone().filter(is_short).map(Mapping::room_for).sum())?;
        let map = |len| {
            if is_short(&len) {
                Ok(shared.split_off_front(len))
            } else {
                Mapping::for_direct_io(len)
            }
        };
        let mut mappings = lens.map(map).collect::<io::Result<Vec<_>>>()?;
        let batches = blobs
            .zip(&mut mappings)
            .flat_map(|(blob, mapping)| blob.chunks(BATCH).zip(mapping.chunks_mut(BATCH * CHUNK)));
        let batches = Vec::from_iter(batches).into_iter();
        share_out(batches, READERS, |(chunks, target)| self.read(chunks, target))?;
        mappings.iter().for_each(Mapping::include_in_fork);
        Ok(mappings)
    }

    /// Checks every chunk of a part, in little memory.
    pub(crate) fn verify(&self, part: &Part) -> io::Result<()> {
        self.verify_blobs(part.blobs())
    }

    pub(crate) fn verify_blobs<'a>(
        &self,
        blobs: impl Iterator<Item = &'a [Chunk]>,
    ) -> io::Result<()> {
        let batches = blobs.flat_map(|blob| blob.chunks(BUFFERED)).map(|chunks| (chunks, ()));
        self.read_through_buffers(batches.collect(), |(), _| {})
    }

    /// Gives `take` the bytes of each batch of chunks, with what goes with that batch.
    pub(crate) fn read_through_buffers<T: Send>(
        &self,
        batches: Vec<(&[Chunk], T)>,
        take: impl Fn(T, &[u8]) + Sync,
    ) -> io::Result<()> {
        let spare = Mutex::new(Vec::new());
        share_out(batches.into_iter(), READERS, |(chunks, target)| {
            let buffer = spare.lock().pop();
            let mut buffer = buffer.map_or_else(|| Mapping::for_direct_io(BUFFERED * CHUNK), Ok)?;
            self.read(chunks, &mut buffer)?;
            take(target, &buffer[..blob_len(chunks)]);
            spare.lock().push(buffer);
            Ok(())
        })
    }

    /// Reads a part as it is asked for.
    pub(crate) fn stream<'a>(&'a self, part: &'a Part) -> Stream<'a> {
        Stream { packs: self, part, unread: &part.body, current: None, read: 0 }
    }

    /// Fills `target`, which is aligned, with consecutive chunks of a blob.
    pub(super) fn read(&self, chunks: &[Chunk], mut target: &mut [u8]) -> io::Result<()> {
        let is_plain = |chunk: &Chunk| {
            chunk.stored as usize == CHUNK && chunk.offset.is_multiple_of(ALIGNMENT as u64)
        };
        let adjoin = |a: &Chunk, b: &Chunk| {
            is_plain(a) && is_plain(b) && a.pack == b.pack && a.offset + CHUNK as u64 == b.offset
        };
        for run in chunks.chunk_by(adjoin) {
            let (first, filled);
            (first, (filled, target)) = (&run[0], target.split_at_mut(blob_len(run)));
            if is_plain(first) {
                self.0[&first.pack].read_at(filled, first.offset)?;
            } else {
                self.read_gathered(first, filled)?;
            }
            for (chunk, bytes) in run.iter().zip(filled.chunks(CHUNK)) {
                if xxh3_128(bytes) != chunk.hash {
                    return Err(bad_chunk(chunk));
                }
            }
        }
        Ok(())
    }

    /// Reads a chunk that is short, compressed or unaligned, by way of the blocks around it.
    fn read_gathered(&self, chunk: &Chunk, target: &mut [u8]) -> io::Result<()> {
        let skip = (chunk.offset % ALIGNMENT as u64) as usize;
        let mut blocks =
            Mapping::for_direct_io((skip + chunk.stored as usize).next_multiple_of(ALIGNMENT))?;
        self.0[&chunk.pack].read_at(&mut blocks, chunk.offset - skip as u64)?;
        let stored = &blocks[skip..][..chunk.stored as usize];
        if chunk.stored == chunk.len {
            target.copy_from_slice(stored);
        } else {
            zstd::bulk::decompress_to_buffer(stored, target).map_err(|_| bad_chunk(chunk))?;
        }
        Ok(())
    }
}

pub(crate) fn damage(description: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, description)
}

fn bad_chunk(chunk: &Chunk) -> io::Error {
    let (name, offset) = (Name::Pack(chunk.pack), chunk.offset);
    damage(format!("the chunk at byte {offset} of {name} does not match its checksum"))
}

pub(crate) struct Stream<'a> {
    packs: &'a Packs,
    part: &'a Part,
    unread: &'a [Chunk],
    current: Option<Mapping>,
    /// How much of `current` has been read.
    read: usize,
}

impl Source for Stream<'_> {
    fn body(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let current = match &mut self.current {
            Some(current) if self.read < current.len() => current,
            _ if self.unread.is_empty() => return Ok(0),
            spent => {
                let batch;
                (batch, self.unread) = self.unread.split_at(self.unread.len().min(BATCH));
                self.read = 0;
                spent.insert(self.packs.load_array(batch)?)
            }
        };
        let count = io::Read::read(&mut &current[self.read..], buffer)?;
        self.read += count;
        Ok(count)
    }

    fn array(&mut self, index: usize) -> io::Result<Mapping> {
        self.packs.load_array(self.part.arrays.get(index).ok_or_else(|| no_such_array(index))?)
    }
}

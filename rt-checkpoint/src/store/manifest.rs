//! The file that describes one generation: [`Manifest`]. `docs/checkpoint-format.md` gives the bytes.
//!
//! These types are versions 1 and 2 of the format, field by field and in order; the second differs in
//! its notes and parts. Any change to them needs a new version, and a reader for these.

use std::collections::{BTreeMap, BTreeSet};

use rt_core::Bytes;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::Notes;
use crate::codec::Shape;
use crate::part::Label;

const MAGIC: &[u8; 8] = b"QOE-CKPT";
pub(crate) const VERSION: u32 = 2;

const DENSE: &str = "dense";

/// The unit of hashing, reuse and compression. Every chunk of a blob but its last is this long.
pub(crate) const CHUNK: usize = 1 << 20;

/// Enough to describe 20 TiB of state. A longer file is not read.
pub(crate) const LONGEST: u64 = 1 << 30;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub(crate) generation: u64,
    /// Milliseconds since 1970, at the cut.
    pub(crate) created: u64,
    pub(crate) mode: String,
    pub(crate) reason: String,
    pub(crate) notes: Notes,
    /// The length of every pack that a chunk lies in.
    pub(crate) packs: BTreeMap<PackId, u64>,
    pub(crate) parts: Vec<Part>,
}

/// Names a file of chunks. The token is random, so that no two runs ever write the same file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct PackId {
    pub(crate) generation: u64,
    pub(crate) token: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Part {
    pub(crate) label: Label,
    pub(crate) shape: Shape,
    pub(crate) body: Vec<Chunk>,
    pub(crate) arrays: Vec<Vec<Chunk>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Chunk {
    /// XXH3-128 of the bytes before compression.
    pub(crate) hash: u128,
    pub(crate) pack: PackId,
    pub(crate) offset: u64,
    pub(crate) len: u32,
    /// The bytes that it takes in the pack. Fewer than `len` means that it is compressed.
    pub(crate) stored: u32,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Unreadable {
    Damaged(&'static str),
    Newer(u32),
}

impl Manifest {
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let header = [MAGIC.as_slice(), &VERSION.to_le_bytes()].concat();
        let mut bytes = postcard::to_extend(self, header).expect("every length is known");
        bytes.extend(xxh3_128(&bytes).to_le_bytes());
        bytes
    }

    pub(crate) fn from_bytes(bytes: &[u8]) -> Result<Self, Unreadable> {
        // The checksum comes first, so that a damaged version does not pass for a later one.
        let (checked, _) = bytes
            .split_last_chunk()
            .filter(|(checked, sum)| xxh3_128(checked) == u128::from_le_bytes(**sum))
            .ok_or(Unreadable::Damaged("its manifest does not match its checksum"))?;
        let malformed = || Unreadable::Damaged("its manifest is malformed");
        let (version, payload) = checked
            .strip_prefix(MAGIC)
            .and_then(<[u8]>::split_first_chunk)
            .ok_or_else(malformed)?;
        match u32::from_le_bytes(*version) {
            1..=VERSION => {
                postcard::from_bytes(payload).ok().filter(Self::is_sound).ok_or_else(malformed)
            }
            0 => Err(malformed()),
            later => Err(Unreadable::Newer(later)),
        }
    }

    /// Whether readers may trust the lengths and offsets.
    fn is_sound(&self) -> bool {
        let lies_in_its_pack = |chunk: &Chunk| {
            let end = chunk.offset.checked_add(chunk.stored.into());
            end.zip(self.packs.get(&chunk.pack)).is_some_and(|(end, &len)| end <= len)
        };
        let is_sound = |blob: &[Chunk]| {
            blob.iter().rev().skip(1).all(|chunk| chunk.len as usize == CHUNK)
                && blob.iter().all(|chunk| {
                    (1..=chunk.len).contains(&chunk.stored)
                        && chunk.len as usize <= CHUNK
                        && lies_in_its_pack(chunk)
                })
        };
        self.parts.iter().flat_map(Part::blobs).all(is_sound)
    }

    /// Notes which parts have [dense](crate::part::is_dense) bodies.
    pub(crate) fn note_dense(&mut self, labels: &[Label]) {
        let position = |label| self.parts.binary_search_by(|part| part.label.cmp(label)).ok();
        let positions: BTreeSet<usize> = labels.iter().filter_map(position).collect();
        if !positions.is_empty() {
            self.notes.insert(DENSE.to_owned(), serde_json::json!(positions).to_string());
        }
    }

    /// The positions of those parts. Without the note, a restore is only slower.
    pub(crate) fn dense(&self) -> BTreeSet<usize> {
        self.notes.get(DENSE).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    pub(crate) fn chunks(&self) -> impl Iterator<Item = &Chunk> {
        self.parts.iter().flat_map(Part::blobs).flatten()
    }

    pub(crate) fn size(&self) -> Bytes {
        self.parts.iter().map(Part::size).sum()
    }

    /// The length of the pack that this generation added.
    pub(crate) fn written(&self) -> Bytes {
        let own = self.packs.iter().filter(|(pack, _)| pack.generation == self.generation);
        own.map(|(_, &len)| Bytes::new(len)).sum()
    }
}

impl Part {
    pub(crate) fn blobs(&self) -> impl Iterator<Item = &[Chunk]> {
        std::iter::once(&self.body).chain(&self.arrays).map(Vec::as_slice)
    }

    pub(crate) fn size(&self) -> Bytes {
        self.blobs().map(|blob| Bytes::from(blob_len(blob))).sum()
    }
}

pub(crate) fn blob_len(blob: &[Chunk]) -> usize {
    blob.iter().map(|chunk| chunk.len as usize).sum()
}

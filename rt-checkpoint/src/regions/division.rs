//! A state of regions that the ranks have shared out in another way than they do now: [`Division`].

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::Region;
use super::layout::{Layouts, Spread};
use super::stored::{Contents, Stored};
use super::tiling::{self, Runs};
use crate::mapping::prepare_to_fill;
use crate::part::Label;
use crate::store::Share;
use crate::store::manifest::{CHUNK, Chunk, Part};
use crate::store::read::{BUFFERED, Packs, damage};

/// What one rank has saved of a state, without the bytes.
#[derive(Serialize, Deserialize)]
pub(crate) struct Outline {
    pub(crate) layouts: Layouts,
    /// Those of the regions that are to be the same on all ranks.
    digests: BTreeMap<String, u64>,
}

impl Outline {
    pub(crate) fn of(packs: &Packs, part: &Part) -> io::Result<Self> {
        let regions = Stored::all(packs, part)?;
        let digest = |region: &Stored<'_>| match &region.contents {
            Contents::Bytes(bytes) => xxh3_64(bytes),
            Contents::Chunks(blob) => {
                xxh3_64(&Vec::from_iter(blob.iter().flat_map(|chunk| chunk.hash.to_le_bytes())))
            }
        };
        let same = regions.iter().filter(|region| region.layout.spread == Spread::Same);
        Ok(Self {
            digests: same.map(|region| (region.name.clone(), digest(region))).collect(),
            layouts: regions.into_iter().map(|region| (region.name, region.layout)).collect(),
        })
    }
}

/// Which state of which generation.
pub(crate) struct Source {
    /// The run's folder.
    pub(crate) run: PathBuf,
    pub(crate) generation: u64,
    pub(crate) label: Label,
}

/// Where each element of a state is, among the shares of a generation.
pub(crate) struct Division {
    source: Source,
    /// For each of the ranks that have saved it, of which there is at least one.
    layouts: Vec<Layouts>,
}

impl Division {
    /// For another number of ranks. Fails with why the state cannot be divided among them. Only the ranks
    /// in `own` are tried for overlaps.
    pub(crate) fn of_outlines(
        source: Source,
        outlines: Vec<Outline>,
        own: Range<usize>,
    ) -> Result<Self, String> {
        for (rank, Outline { layouts, digests }) in outlines.iter().enumerate() {
            if let Some((name, _)) = layouts.iter().find(|(_, it)| it.spread == Spread::Own) {
                return Err(format!(
                    "the region {name:?} was declared neither as a part of an array nor as the same on \
                     all ranks"
                ));
            }
            let first = &outlines[0].digests;
            let differs = |name: &&String| first.get(*name).is_some_and(|it| *it != digests[*name]);
            if let Some(name) = digests.keys().find(differs) {
                return Err(format!(
                    "the region {name:?} was declared to be the same on all ranks, but differs between \
                     rank 0 and rank {rank}"
                ));
            }
        }
        Self::new(source, outlines.into_iter().map(|outline| outline.layouts).collect(), own)
    }

    /// With as many ranks as before, each may have regions of its own too.
    pub(super) fn new(
        source: Source,
        layouts: Vec<Layouts>,
        own: Range<usize>,
    ) -> Result<Self, String> {
        check_spread(&layouts, own).map(|()| Self { source, layouts })
    }

    /// The old rank from which this one takes all but its parts. They differ, to spread the reading.
    fn counterpart(&self, rank: u32) -> usize {
        rank as usize % self.layouts.len()
    }

    pub(super) fn layouts(&self, rank: u32) -> &Layouts {
        &self.layouts[self.counterpart(rank)]
    }

    /// Fills regions that have been compared with [`Self::layouts`]. Opens only the shares that hold some of them.
    pub(super) fn restore(&self, rank: u32, regions: &mut [Region<'_>]) -> io::Result<()> {
        regions.iter_mut().for_each(|region| prepare_to_fill(region.memory));
        let Source { run, generation, label } = &self.source;
        for (old, layouts) in self.layouts.iter().enumerate() {
            let runs = |region: &Region<'_>| {
                let (saved, element) = (layouts.get(region.name)?, region.element.size());
                match saved.placement().and(region.layout.placement()) {
                    Some(_) => Runs::between(saved, &region.layout, element),
                    None => (old == self.counterpart(rank)).then(|| Runs::all(region.memory.len())),
                }
            };
            let runs = Vec::from_iter(regions.iter().map(runs));
            if runs.iter().all(Option::is_none) {
                continue;
            }
            let Share { manifest, packs } = Share::open(run, old as u32, *generation)?;
            let part = manifest.parts.iter().find(|part| part.label == *label);
            let all = part.map(|part| Stored::all(&packs, part)).transpose()?.unwrap_or_default();
            for (runs, region) in runs.into_iter().zip(&mut *regions) {
                let Some(runs) = runs else { continue };
                let is_as_told = |it: &&Stored<'_>| {
                    it.layout == layouts[region.name] && it.element == region.element
                };
                let stored = all.iter().find(|it| it.name == region.name).filter(is_as_told);
                match stored.map(|stored| &stored.contents) {
                    Some(Contents::Bytes(bytes)) => scatter(&runs, (0, bytes), (0, region.memory)),
                    Some(Contents::Chunks(blob)) => read(&packs, blob, &runs, region.memory)?,
                    None => {
                        return Err(damage(format!(
                            "the part of rank {old} has changed meanwhile"
                        )));
                    }
                }
            }
        }
        Ok(())
    }
}

/// Fails unless each region that one of the ranks shares with the others is shared by all, and alike.
/// Only the ranks in `own` are tried for overlaps.
pub(super) fn check_spread(ranks: &[Layouts], own: Range<usize>) -> Result<(), String> {
    let shared = ranks.iter().flatten().filter(|(_, layout)| layout.spread != Spread::Own);
    let names = std::collections::BTreeSet::from_iter(shared.map(|(name, _)| name));
    names.into_iter().try_for_each(|name| {
        let part = |(rank, layouts)| {
            Layouts::get(layouts, name).ok_or_else(|| {
                format!(
                    "rank {rank} does not share out {name:?} as others do; its part may be empty"
                )
            })
        };
        let parts: Vec<_> = ranks.iter().enumerate().map(part).collect::<Result<_, _>>()?;
        tiling::check(name, &parts, own.clone())
    })
}

/// Reads just those chunks of `blob` that the runs lie in.
fn read(packs: &Packs, blob: &[Chunk], runs: &Runs, target: &mut [u8]) -> io::Result<()> {
    let next_from = |byte: usize| runs.within(byte..usize::MAX).next();
    let is_needed =
        |chunk: &usize| runs.within(chunk * CHUNK..(chunk + 1) * CHUNK).next().is_some();
    let (mut batches, mut next) = (Vec::new(), next_from(0));
    let (mut rest, mut taken) = (target, 0);
    while let Some((piece, _)) = next {
        let start = piece.start / CHUNK;
        let end = start + (start..blob.len()).take(BUFFERED).take_while(is_needed).count();
        next = next_from(end * CHUNK);
        let len = next.as_ref().map_or(rest.len(), |(_, to)| to - taken);
        let own;
        (own, rest) = rest.split_at_mut(len);
        batches.push((&blob[start..end], (start * CHUNK, taken, own)));
        taken += len;
    }
    packs.read_through_buffers(batches, |(from, to, target), bytes| {
        scatter(runs, (from, bytes), (to, target));
    })
}

/// Each of the two slices comes with its offset in its region.
fn scatter(runs: &Runs, (from, bytes): (usize, &[u8]), (start, target): (usize, &mut [u8])) {
    for (piece, to) in runs.within(from..from + bytes.len()) {
        target[to - start..][..piece.len()]
            .copy_from_slice(&bytes[piece.start - from..][..piece.len()]);
    }
}

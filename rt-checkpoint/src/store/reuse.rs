//! Decides which stored chunks the next generation may refer to. Pure.

use std::collections::{BTreeMap, HashMap};

use super::manifest::{Chunk, Manifest, PackId};

/// A chunk is not read again while it is reused, so it is rewritten after this many generations:
/// damage at rest cannot then pile up in both chains over a long run.
const OLDEST_PACK: u64 = 64;

/// Chunks by their hash.
pub(crate) type Known = HashMap<u128, Chunk>;

/// The chunks of `base` that the generation after `latest` may reuse.
///
/// None lies in a pack of `apart`, so that no damage can ruin both. Nor in a pack that is mostly
/// dead, so that such packs die, and a chain takes little more than twice the size of the state.
pub(crate) fn reusable(base: &Manifest, apart: Option<&Manifest>, latest: u64) -> Known {
    let mut known: Known = base.chunks().map(|chunk| (chunk.hash, *chunk)).collect();
    let mut live: BTreeMap<PackId, u64> = BTreeMap::new();
    for chunk in known.values() {
        *live.entry(chunk.pack).or_default() += u64::from(chunk.stored);
    }
    known.retain(|_, Chunk { pack, .. }| {
        live[pack] * 2 >= base.packs[pack]
            && latest.saturating_sub(pack.generation) < OLDEST_PACK
            && apart.is_none_or(|other| !other.packs.contains_key(pack))
    });
    known
}

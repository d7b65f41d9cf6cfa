//! Finds a region whose buffer changes places with another, and is not protected again: [`Watch`].
//!
//! Its memory then holds the state at every second safe point only, and changes only that often. The first few
//! safe points show that, long before a resume would go on from the wrong buffer.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::Xxh3;

/// So many safe points in a row must show it.
const PROOF: usize = 9;

/// Less than this is no buffer, but perhaps a count of something that happens at every second step.
const SMALLEST: usize = 256;

/// A large region is judged by so many stretches, of so many bytes.
const STRETCHES: usize = 1021;
const STRETCH: usize = 4096;

/// The digests so far of the regions that are still in doubt.
#[derive(Default)]
pub(crate) struct Watch(Option<BTreeMap<String, Vec<u64>>>);

impl Watch {
    pub(crate) fn is_over(&self) -> bool {
        self.0.as_ref().is_some_and(BTreeMap::is_empty)
    }

    pub(crate) fn end(&mut self) {
        self.0 = Some(BTreeMap::new());
    }

    /// Takes the regions that have never moved, at a safe point. In the end it gives those that alternate.
    pub(crate) fn look(&mut self, unmoved: &BTreeMap<&str, &[u8]>) -> Vec<String> {
        let large = || unmoved.iter().filter(|(_, bytes)| bytes.len() >= SMALLEST);
        let first = || large().map(|(name, _)| ((*name).to_owned(), Vec::new())).collect();
        let doubts = self.0.get_or_insert_with(first);
        doubts.retain(|name, digests| {
            let Some(bytes) = unmoved.get(name.as_str()) else { return false };
            digests.push(digest([*bytes]));
            digests.array_windows().all(|[a, b, c]| (a == b) != (b == c))
        });
        doubts.extract_if(.., |_, digests| digests.len() == PROOF).map(|(name, _)| name).collect()
    }
}

pub(crate) fn digest<'a>(regions: impl IntoIterator<Item = &'a [u8]>) -> u64 {
    let mut digest = Xxh3::new();
    for bytes in regions {
        for piece in bytes.chunks(bytes.len().div_ceil(STRETCHES).max(STRETCH)) {
            digest.update(&piece[..piece.len().min(STRETCH)]);
        }
    }
    digest.digest()
}

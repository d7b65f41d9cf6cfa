//! The geometry of an array that the ranks share out: whether the parts cover it, and which bytes of one
//! part belong in another ([`Runs`]). Pure.
//!
//! Coordinates count from the start of the halo around the whole, and the last of them varies fastest.

use std::ops::Range;

use super::layout::{Layout, Placement, volume};

struct Block(Vec<Range<usize>>);

impl Block {
    /// `side` is given the offset, the extent, the halo and the whole's length along each axis.
    fn of(layout: &Layout, side: impl Fn(usize, usize, usize, usize) -> Range<usize>) -> Self {
        let Some(Placement { whole, offset, halo }) = layout.placement() else {
            unreachable!("only parts are laid side by side")
        };
        let side =
            |at: usize| side(offset[at], layout.shape[at] - 2 * halo[at], halo[at], whole[at]);
        let mut sides = Vec::from_iter((0..whole.len()).map(side));
        if layout.is_column_major {
            sides.reverse();
        }
        Self(sides)
    }

    /// All that the region's memory holds.
    fn held(layout: &Layout) -> Self {
        Self::of(layout, |offset, extent, halo, _| offset..offset + extent + 2 * halo)
    }

    /// The region without its ghosts.
    fn inner(layout: &Layout) -> Self {
        Self::of(layout, |offset, extent, halo, _| offset + halo..offset + halo + extent)
    }

    /// What no other region has the true values of: the inner block, and its ghosts outside the whole.
    fn owned(layout: &Layout) -> Self {
        Self::of(layout, |offset, extent, halo, whole| {
            let start = if offset == 0 { 0 } else { offset + halo };
            let end = offset + halo + extent + if offset + extent == whole { halo } else { 0 };
            if extent == 0 { 0..0 } else { start..end }
        })
    }

    fn common(&self, other: &Self) -> Option<Self> {
        let side = |(one, other): (&Range<usize>, &Range<usize>)| {
            Some(one.start.max(other.start)..one.end.min(other.end)).filter(|it| !it.is_empty())
        };
        self.0.iter().zip(&other.0).map(side).collect::<Option<_>>().map(Self)
    }

    fn volume(&self) -> usize {
        self.0.iter().map(Range::len).product()
    }
}

/// Fails unless `parts`, one for each rank, hold each element of their whole once. Only the ranks in
/// `own` are tried for overlaps, so that several can share that work.
pub(super) fn check(name: &str, parts: &[&Layout], own: Range<usize>) -> Result<(), String> {
    let Some(first) = parts.first() else { return Ok(()) };
    for (rank, part) in parts.iter().enumerate() {
        part.check_placement().map_err(|fault| format!("{name:?} on rank {rank} {fault}"))?;
        if !part.goes_with(first) {
            return Err(format!("{name:?} is {first} on rank 0, but {part} on rank {rank}"));
        }
    }
    let Some(Placement { whole, .. }) = first.placement() else { return Ok(()) };
    let blocks = Vec::from_iter(parts.iter().map(|part| Block::inner(part)));
    for rank in own {
        let overlaps = |other: &usize| blocks[rank].common(&blocks[*other]).is_some();
        if let Some(other) = (rank + 1..parts.len()).find(overlaps) {
            return Err(format!(
                "the parts of {name:?} overlap: rank {rank} has {}, and rank {other} has {}; count \
                 offsets from 0, and declare ghost elements as a halo",
                parts[rank], parts[other]
            ));
        }
    }
    let held = blocks.iter().map(Block::volume).fold(0, usize::saturating_add);
    match volume(whole).unwrap_or(usize::MAX) {
        all if held < all => Err(format!(
            "the parts of {name:?} leave a gap: they hold {held} of the {all} elements of {whole:?}"
        )),
        _ => Ok(()),
    }
}

/// Where the runs lie in one region's bytes.
struct Strided {
    start: usize,
    strides: Vec<usize>,
}

impl Strided {
    fn new(common: &Block, held: &Block, element: usize) -> Self {
        let mut strides = vec![element; held.0.len()];
        for axis in (1..strides.len()).rev() {
            strides[axis - 1] = strides[axis] * held.0[axis].len();
        }
        let skipped = |axis: usize| (common.0[axis].start - held.0[axis].start) * strides[axis];
        Self { start: (0..strides.len()).map(skipped).sum(), strides }
    }
}

/// The stretches of a saved region's bytes that belong in another region. They come in the same order in both.
pub(super) struct Runs {
    /// How many there are along each axis that is not within a run.
    counts: Vec<usize>,
    len: usize,
    from: Strided,
    to: Strided,
}

impl Runs {
    /// So many bytes, which stay where they are.
    pub(super) fn all(len: usize) -> Self {
        let [from, to] = [(); 2].map(|()| Strided { start: 0, strides: Vec::new() });
        Self { counts: Vec::new(), len, from, to }
    }

    /// `None` if there are none. `element` is the size of one in bytes.
    pub(super) fn between(saved: &Layout, now: &Layout, element: usize) -> Option<Self> {
        let (from, to) = (Block::held(saved), Block::held(now));
        let common = Block::owned(saved).common(&to)?;
        let (mut counts, mut len) = (Vec::from_iter(common.0.iter().map(Range::len)), element);
        while let Some(count) = counts.pop() {
            len *= count;
            if count != from.0[counts.len()].len() || count != to.0[counts.len()].len() {
                break;
            }
        }
        let [from, to] = [from, to].map(|held| Strided::new(&common, &held, element));
        Some(Self { counts, len, from, to })
    }

    fn start(&self, mut run: usize, side: &Strided) -> usize {
        let mut start = side.start;
        for (count, stride) in self.counts.iter().zip(&side.strides).rev() {
            start += run % count * stride;
            run /= count;
        }
        start
    }

    /// The pieces of them that lie in `bytes` of the saved region, each with where it goes.
    pub(super) fn within(
        &self,
        bytes: Range<usize>,
    ) -> impl Iterator<Item = (Range<usize>, usize)> {
        let count = self.counts.iter().product();
        let (mut first, mut end) = (0, count);
        while first < end {
            let middle = usize::midpoint(first, end);
            match self.start(middle, &self.from) + self.len <= bytes.start {
                true => first = middle + 1,
                false => end = middle,
            }
        }
        (first..count).map_while(move |run| {
            let start = self.start(run, &self.from);
            let piece = start.max(bytes.start)..(start + self.len).min(bytes.end);
            let to = self.start(run, &self.to) + (piece.start - start);
            (!piece.is_empty()).then_some((piece, to))
        })
    }
}

//! Chooses an even [`Sample`] of the resident pages, without looking at all of the address space.
//!
//! The mappings are cut into cells of a 512th of the resident memory, and one random page of each
//! is tried. Across an empty stretch the cells grow with the distance from its ends, so a
//! reservation costs only the logarithm of its size. All amounts here are in pages.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64_with_seed;

const WANTED: u64 = 512;

/// A cell is at most this many times smaller than the empty stretch around it: on the first walk,
/// and on a second if that one misses too much.
const FINENESS: [u64; 2] = [16, 512];

/// The most pages that a walk may try.
const MOST_TRIES: u32 = 1 << 15;

/// Resident pages that may always go unfound. Those of static data are in no anonymous mapping.
const SLACK: u64 = 1024;

/// Resident pages, each of which stands for `weight` pages.
pub(super) struct Sample {
    pub(super) pages: Vec<u64>,
    pub(super) weight: u64,
}

/// Samples `mappings`, which hold about `resident` pages. `None` if it misses over a quarter.
pub(super) fn sample(
    mappings: &[Range<u64>],
    resident: u64,
    seed: u64,
    is_resident: impl Fn(u64) -> bool,
) -> Option<Sample> {
    // The second bound keeps a small process with a thousand idle stacks from being combed.
    let step = resident.div_ceil(WANTED).max(mappings.len() as u64 / 8).max(1);
    let pages = FINENESS
        .into_iter()
        .map_while(|fineness| walk(mappings, step, fineness, seed, &is_resident))
        .find(|pages| pages.len() as u64 * step + SLACK.max(resident / 4) >= resident)?;
    // Pages that were only ever read share the zero page: they are present, but not in `resident`.
    let keep = (pages.len() / WANTED as usize).max(1);
    Some(Sample { pages: pages.into_iter().step_by(keep).collect(), weight: step * keep as u64 })
}

/// The resident pages among one in every `step`, or `None` if that takes too many tries.
fn walk(
    mappings: &[Range<u64>],
    step: u64,
    fineness: u64,
    seed: u64,
    is_resident: impl Fn(u64) -> bool,
) -> Option<Vec<u64>> {
    let (mut pages, mut tries) = (Vec::new(), 0..MOST_TRIES);
    for mapping in mappings {
        let (mut cell, mut previous, mut empty_from) =
            (mapping.start, mapping.start, mapping.start);
        while cell < mapping.end {
            let width = ((cell - empty_from).min(mapping.end - cell) / fineness).max(step);
            let page = cell + xxh3_64_with_seed(&cell.to_le_bytes(), seed) % width;
            if page >= mapping.end {
                break;
            }
            tries.next()?;
            if !is_resident(page) {
                (previous, cell) = (cell, cell + width);
            } else if width == step {
                pages.push(page);
                cell += width;
                empty_from = cell;
            } else {
                // The stretch ended in this wide cell or the last: go over them in small ones.
                (cell, empty_from) = (previous, previous);
            }
        }
    }
    Some(pages)
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::slice;

    use super::*;

    const GIB: u64 = 1 << 18;

    /// The share of `resident` that the sampled pages which are `written` stand for.
    fn share(sample: &Sample, resident: u64, written: impl Fn(u64) -> bool) -> f64 {
        let count = sample.pages.iter().filter(|page| written(**page)).count() as u64;
        (count * sample.weight) as f64 / resident as f64
    }

    #[test]
    fn strided_writes_do_not_alias() {
        for seed in 0..20 {
            let sample = sample(slice::from_ref(&(0..GIB)), GIB, seed, |_| true).unwrap();
            assert_eq!(sample.pages.len(), 512);
            for stride in [2, 8, 512] {
                let share = share(&sample, GIB, |page| page % stride == 0);
                assert!((share - 1.0 / stride as f64).abs() < 0.08, "{share} at stride {stride}");
            }
        }
    }

    #[test]
    fn data_is_found_anywhere_in_a_reservation_of_a_tebibyte() {
        let reservation = 0..1024 * GIB;
        for (start, most_tries) in [(0, 1_500), (1023 * GIB, 1_500), (200 * GIB, 15_000)] {
            for seed in 0..20 {
                let tries = Cell::new(0);
                let sample = sample(slice::from_ref(&reservation), GIB, seed, |page| {
                    tries.set(tries.get() + 1);
                    (start..start + GIB).contains(&page)
                });
                let share = share(&sample.unwrap(), GIB, |_| true);
                assert!((share - 1.0).abs() < 0.02, "{share} of the data at {start}");
                assert!(tries.get() < most_tries, "{} tries for the data at {start}", tries.get());
            }
        }
    }

    #[test]
    fn mappings_smaller_than_a_cell_get_their_share() {
        let small = (0..1024).map(|index| GIB + index * 256..GIB + index * 256 + 128);
        let mappings: Vec<_> = small.chain(Some(0..GIB / 2)).collect();
        let sample = sample(&mappings, GIB, 1, |_| true).unwrap();
        assert!((share(&sample, GIB, |page| page >= GIB) - 0.5).abs() < 0.08);
    }

    #[test]
    fn thinly_used_memory_is_weighed_or_refused() {
        let thin = |every: u64| {
            let sample = sample(slice::from_ref(&(0..every * GIB)), GIB, 1, |p| p % every == 0)?;
            Some(share(&sample, GIB, |_| true))
        };
        for every in [4, 10, 20, 40] {
            let share = thin(every).unwrap();
            assert!((share - 1.0).abs() < 0.12, "{share} with one page in {every}");
        }
        assert_eq!(thin(10_000), None);
    }

    #[test]
    fn zero_pages_do_not_swell_the_sample() {
        let sample = sample(slice::from_ref(&(0..10 * GIB)), GIB, 1, |_| true).unwrap();
        assert_eq!((sample.pages.len(), sample.weight), (512, 10 * GIB / 512));
    }
}

//! Finds a region that is longer than the block from `malloc` at which it starts: [`block_shorter_than`].
//!
//! Such a region saves without a sign, and its restore then writes over the heap. No call says whether an
//! address is that of a block, so this reads the size that glibc keeps before each. Other memory can look
//! like a size, so it counts only with more evidence, and nothing is found under another allocator.

use std::ops::Range;

const WORD: usize = size_of::<usize>();

/// Before a block lie two words, of which the second is its size with these two, and three flags.
const HEADER: usize = 2 * WORD;
const FLAGS: usize = 7;
const IS_MAPPED: usize = 2;

/// Every page is a multiple of this.
const PAGE: usize = 4096;

/// # Safety
/// The address is aligned, and mapped for reading.
unsafe fn word_at(address: usize) -> usize {
    // SAFETY: as the caller promises.
    unsafe { std::ptr::with_exposed_provenance::<usize>(address).read_volatile() }
}

fn main_heap() -> Option<Range<usize>> {
    let maps =
        rt_core::operator::unaccounted(|| std::fs::read_to_string("/proc/self/maps")).ok()?;
    let (start, _) = maps.lines().find(|line| line.ends_with("[heap]"))?.split_once('-')?;
    // SAFETY: with 0, the call only asks.
    Some(usize::from_str_radix(start, 16).ok()?..unsafe { libc::sbrk(0) }.addr())
}

/// Whether the sizes lead from this header to the very end of the heap, as those of real blocks do.
fn leads_to_the_end(mut header: usize) -> bool {
    let Some(heap) = main_heap().filter(|heap| heap.contains(&header)) else { return false };
    while header < heap.end - HEADER {
        // SAFETY: the header is aligned, and within the heap.
        let size = unsafe { word_at(header + WORD) } & !FLAGS;
        if size == 0 || !size.is_multiple_of(HEADER) {
            return false;
        }
        header = header.saturating_add(size);
    }
    header == heap.end
}

/// The bytes of the block that starts where `memory` does, if they are fewer.
///
/// # Safety
/// The first byte of `memory` is mapped for reading.
pub(crate) unsafe fn block_shorter_than(memory: &Range<usize>) -> Option<usize> {
    if !memory.start.is_multiple_of(HEADER) || memory.start.is_multiple_of(PAGE) {
        return None;
    }
    let header = memory.start - HEADER;
    // SAFETY: both words are aligned, and on the page of the first byte.
    let (before, size) = unsafe { (word_at(header), word_at(header + WORD)) };
    let has_own_pages = header.is_multiple_of(PAGE) && before == 0 && size % PAGE == IS_MAPPED;
    // A block in the heap also has the first word of the next header.
    let usable = (size & !FLAGS).checked_sub(if has_own_pages { HEADER } else { WORD })?;
    (usable < memory.len() && (has_own_pages || leads_to_the_end(header))).then_some(usable)
}

//! Private anonymous memory, in huge pages where the kernel has them: [`Mapping`].
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};
use std::{fmt, io, slice};

pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// From `<linux/mman.h>`; the libc crate has it for glibc only.
const MADV_COLLAPSE: libc::c_int = 25;

/// Memory that is given back to the kernel on drop.
pub(crate) struct Mapping {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: a mapping is the only owner of its bytes, and lends them as a `Box<[u8]>` would.
unsafe impl Send for Mapping {}
// SAFETY: as above; nothing changes the bytes through a shared reference.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Maps `len` zero bytes, which take no memory until they are written.
    ///
    /// They start on a 2 MiB boundary if they fill a huge page, and on a page boundary otherwise.
    pub(crate) fn zeroed(len: usize) -> io::Result<Self> {
        let page = page_size();
        if len == 0 {
            let start = NonNull::new(ptr::without_provenance_mut(page));
            return Ok(Self { start: start.unwrap_or(NonNull::dangling()), len });
        }
        let alignment = if len >= HUGE_PAGE { HUGE_PAGE.max(page) } else { page };
        if len > isize::MAX as usize - 2 * alignment {
            return Err(io::Error::from_raw_os_error(libc::ENOMEM));
        }
        let kept = len.next_multiple_of(page);
        let slack = alignment - page;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: the kernel chooses the address, so no existing memory is replaced.
        let base = unsafe { libc::mmap(ptr::null_mut(), kept + slack, access, flags, -1, 0) };
        if base == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let base = base.cast::<u8>();
        let head = base.addr().next_multiple_of(alignment) - base.addr();
        // SAFETY: `base` is on a page boundary and not null, so `head <= slack`. Both ends lie in
        // the new mapping, to which nothing refers yet.
        let start = unsafe {
            unmap(base, head);
            unmap(base.add(head + kept), slack - head);
            NonNull::new_unchecked(base.add(head))
        };
        let mapping = Self { start, len };
        // A kernel without transparent huge pages refuses, and small pages serve as well.
        let _ = mapping.advise(libc::MADV_HUGEPAGE);
        Ok(mapping)
    }

    /// The same for direct I/O, which `open(2)` forbids on memory that a fork would copy: a read could
    /// land in the child's pages. Any thread of the program may fork at any time.
    pub(crate) fn for_direct_io(len: usize) -> io::Result<Self> {
        Self::zeroed(len).inspect(Self::exclude_from_fork)
    }

    /// The room that so many bytes take in a mapping that will be [split](Self::split_off_front).
    pub(crate) fn room_for(len: usize) -> usize {
        len.next_multiple_of(page_size())
    }

    /// Makes the first `len` bytes a mapping of their own. The rest starts at the next page.
    pub(crate) fn split_off_front(&mut self, len: usize) -> Self {
        let (front, room) = (self.start, Self::room_for(len));
        self.len = self.len.checked_sub(room).expect("the mapping has room for it");
        // SAFETY: that is within the mapping, or its end. Each page now has just one owner.
        self.start = unsafe { front.add(room) };
        Self { start: front, len }
    }

    /// Undoes [`Self::exclude_from_fork`].
    pub(crate) fn include_in_fork(&self) {
        // If only this is refused, a child that needs the mapping dies, and the save is redone serially.
        let _ = self.advise(libc::MADV_DOFORK);
    }

    /// Leaves the mapping out of forked children, so that a fork neither copies its page tables nor
    /// makes its pages copy-on-write. A child must not use or drop it.
    pub(crate) fn exclude_from_fork(&self) {
        // If this is refused, forks are only slower.
        let _ = self.advise(libc::MADV_DONTFORK);
    }

    /// Lets the kernel take the pages if it runs short; until then, using them again is free.
    ///
    /// The contents are lost: each page may turn to zeros at any time until it is next written.
    /// The caller must therefore write a byte before it reads it. A write cancels the offer for
    /// its page, so no read sees a value change; and since the range stays mapped and any byte is
    /// a valid `u8`, no access can fault.
    pub(crate) fn offer_back(&mut self) {
        // If this is refused, the pages only stay ours.
        let _ = self.advise(libc::MADV_FREE);
    }

    /// Faults every page in now, so that later writes do not wait. The contents are kept.
    pub(crate) fn populate(&mut self) {
        self.populate_while(|| true);
    }

    /// The same in short stretches, each only if `goes_on`. The program's own `mmap` waits for a
    /// stretch at most.
    pub(crate) fn populate_while(&mut self, goes_on: impl Fn() -> bool) {
        for stretch in self.chunks_mut(4 * HUGE_PAGE).take_while(|_| goes_on()) {
            let (start, len) = (stretch.as_mut_ptr().cast(), stretch.len());
            // SAFETY: the range starts on a page of our own mapping, whose contents the advice keeps.
            let refusal = check(unsafe { libc::madvise(start, len, libc::MADV_POPULATE_WRITE) });
            // Kernels before 5.14 do not know the advice.
            if refusal.is_err_and(|error| error.raw_os_error() == Some(libc::EINVAL)) {
                for byte in stretch.iter_mut().step_by(page_size()) {
                    let byte = ptr::from_mut(byte);
                    // SAFETY: the pointer comes from an exclusive reference.
                    unsafe { byte.write_volatile(byte.read_volatile()) };
                }
            }
        }
    }

    fn advise(&self, advice: libc::c_int) -> io::Result<()> {
        // SAFETY: the range is our own mapping, or empty. Of the advice given in this module only
        // `MADV_FREE` touches the contents, and `offer_back` holds the mapping exclusively.
        check(unsafe { libc::madvise(self.start.as_ptr().cast(), self.len, advice) })
    }
}

impl Deref for Mapping {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: `len` initialised bytes, at most `isize::MAX`, stay mapped until `self` drops.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for Mapping {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and `self` is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: these are its own pages of a mapping made in `zeroed`, and every borrow of it has ended.
        unsafe { unmap(self.start.as_ptr(), self.len) };
    }
}

impl fmt::Debug for Mapping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mapping").field("start", &self.start).field("len", &self.len).finish()
    }
}

/// Spares `memory`, which is about to be filled, a fault for each small page: it gets huge pages if it is
/// large enough, and otherwise all of its pages in one call.
#[inline]
pub(crate) fn prepare_to_fill<T>(memory: &mut [T]) {
    const WORTH_A_CALL: usize = 64 << 10;
    let (unit, advice) = match size_of_val(memory) {
        ..WORTH_A_CALL => return,
        size if size < 2 * HUGE_PAGE => (page_size(), libc::MADV_POPULATE_WRITE),
        _ => (HUGE_PAGE, libc::MADV_HUGEPAGE),
    };
    let range = memory.as_mut_ptr_range();
    let (start, end) = (range.start.addr().next_multiple_of(unit), range.end.addr() / unit * unit);
    // SAFETY: the range is within the borrowed memory, and the advice keeps its contents. If it is refused,
    // the pages come one by one.
    unsafe {
        libc::madvise(range.start.with_addr(start).cast(), end.saturating_sub(start), advice)
    };
}

/// Whether this process is given huge pages when it asks for them. Mending pays no heed to the machine's
/// setting, and would fill the untouched parts of arrays that never had any.
pub(crate) fn has_huge_pages() -> bool {
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    allows_huge_pages(
        &read("/sys/kernel/mm/transparent_hugepage/enabled"),
        &read("/proc/self/status"),
    )
}

fn allows_huge_pages(machine: &str, process: &str) -> bool {
    (machine.contains("[always]") || machine.contains("[madvise]"))
        && !process.contains("THP_enabled:\t0")
}

/// Joins the small pages that copy-on-write left in a range into huge pages again.
///
/// Only whole huge pages within the range are touched. Fails before Linux 6.1, when no huge page
/// is free, or when the range is no longer mapped; none of these does any harm.
pub(crate) fn mend_huge_pages(address: usize, len: usize) -> io::Result<()> {
    let end = address.saturating_add(len) / HUGE_PAGE * HUGE_PAGE;
    let Some(start) = address.checked_next_multiple_of(HUGE_PAGE).filter(|&start| start < end)
    else {
        return Ok(());
    };
    // SAFETY: the advice keeps the contents and the protection of whatever is mapped there.
    check(unsafe { libc::madvise(ptr::without_provenance_mut(start), end - start, MADV_COLLAPSE) })
}

/// # Safety
/// The pages of the range must be the caller's, and never be used again.
unsafe fn unmap(start: *mut u8, len: usize) {
    if len > 0 {
        // SAFETY: the caller's promise. A failure only leaves the range mapped.
        unsafe { libc::munmap(start.cast(), len) };
    }
}

fn page_size() -> usize {
    // SAFETY: the call has no preconditions, and cannot fail for this name.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

fn check(status: libc::c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

#[cfg(test)]
pub(crate) mod tests;

//! Estimates how much memory a process rewrites, with a [`RewriteProbe`].

mod sampling;

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use procfs::process::{
    MMPermissions, MMapPath, MemoryMap, MemoryMaps, MemoryPageFlags, PageInfo, Status,
};
use rt_core::Bytes;
use xxhash_rust::xxh3::xxh3_64;

use crate::files::parse;

/// Estimates how many bytes of its private anonymous memory this process rewrites between
/// [`start`](Self::start) and [`finish`](Self::finish): what a fork would have had to copy.
///
/// It hashes about 512 resident pages twice, and needs no help from the program. A page counts
/// whole if any byte of it differs, so storing the same values again does not count. The standard
/// error is up to about 2% of the resident memory, and more in a small process with thousands of
/// mappings. Memory that was not resident at the start, or is no longer at the finish, is left out
/// and stays untouched.
#[derive(Debug)]
pub struct RewriteProbe {
    /// The number and the hash of each sampled page.
    hashes: Vec<(u64, u64)>,
    /// How many pages each of them stands for.
    weight: u64,
}

impl RewriteProbe {
    /// Samples the pages. The `seed` decides which.
    ///
    /// `None` if `/proc/self/mem` or `pagemap` is closed to us, as after a change of user, or if
    /// much of the resident memory is scattered too thinly over reservations to be found quickly.
    pub fn start(seed: u64) -> Option<Self> {
        let mut memory = Memory::open()?;
        let resident = parse::<Status>("/proc/self/status").ok()?.rssanon? * 1024;
        let maps: MemoryMaps = parse("/proc/self/maps").ok()?;
        let size = procfs::page_size();
        let mappings: Vec<Range<u64>> = (maps.iter().filter(|map| is_private_anonymous(map)))
            .map(|map| map.address.0 / size..map.address.1 / size)
            .collect();
        let sample = sampling::sample(&mappings, resident / size, seed, |page| memory.holds(page))?;
        let hashes = sample.pages.into_iter().filter_map(|page| Some((page, memory.hash(page)?)));
        Some(Self { hashes: hashes.collect(), weight: sample.weight })
    }

    /// Reads the same pages again. `None` if none of them can be read any more.
    pub fn finish(self) -> Option<Bytes> {
        let mut memory = Memory::open()?;
        let changed = self.hashes.iter().filter_map(|&(page, before)| {
            let now = memory.holds(page).then(|| memory.hash(page))??;
            Some(u64::from(now != before))
        });
        let changed = changed.reduce(|a, b| a + b)?;
        Some(Bytes::new(changed * self.weight * procfs::page_size()))
    }
}

fn is_private_anonymous(map: &MemoryMap) -> bool {
    let anonymous = match &map.pathname {
        MMapPath::Anonymous | MMapPath::Heap | MMapPath::Stack => true,
        MMapPath::Other(name) => name.starts_with("anon:"),
        _ => false,
    };
    anonymous && map.perms.contains(MMPermissions::WRITE | MMPermissions::PRIVATE)
}

/// This process's memory, read through the kernel: a page that vanishes is an error, not a fault.
struct Memory {
    pagemap: File,
    contents: File,
    page: Vec<u8>,
}

impl Memory {
    fn open() -> Option<Self> {
        Some(Self {
            pagemap: File::open("/proc/self/pagemap").ok()?,
            contents: File::open("/proc/self/mem").ok()?,
            page: vec![0; procfs::page_size() as usize],
        })
    }

    /// Whether `page` is resident and anonymous, so that reading it brings nothing in.
    fn holds(&self, page: u64) -> bool {
        // procfs's own reader is buffered, and would have the kernel look up 1,024 pages for one.
        let mut entry = [0; 8];
        self.pagemap.read_exact_at(&mut entry, page * 8).is_ok()
            && matches!(
                PageInfo::parse_info(u64::from_ne_bytes(entry)),
                PageInfo::MemoryPage(flags) if flags.contains(MemoryPageFlags::PRESENT)
                    && !flags.contains(MemoryPageFlags::FILE)
            )
    }

    fn hash(&mut self, page: u64) -> Option<u64> {
        let address = page * self.page.len() as u64;
        self.contents.read_exact_at(&mut self.page, address).ok()?;
        Some(xxh3_64(&self.page))
    }
}

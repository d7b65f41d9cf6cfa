//! Where the program's regions are, as it has last said: [`Table`].

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_void};
use std::ops::Range;

use parking_lot::{Mutex, MutexGuard};
use qoe::checkpoint::Region;

use crate::boundary::{Outcome, call, sizes, text};
use crate::{overruns, restart, run};

static TABLE: Mutex<Table> = Mutex::new(Table { entries: BTreeMap::new(), is_closed: false });

/// The size of an element, and how memory of such elements becomes a region.
type Type = (usize, for<'a> fn(&'a str, &'a mut [u8]) -> Region<'a>);

/// In the order of `qoe_type`, which starts at 1.
const TYPES: [Type; 15] = [
    (1, |name, bytes| Region::of_bytes::<u8>(name, bytes)),
    (1, |name, bytes| Region::of_bytes::<i8>(name, bytes)),
    (2, |name, bytes| Region::of_bytes::<i16>(name, bytes)),
    (4, |name, bytes| Region::of_bytes::<i32>(name, bytes)),
    (8, |name, bytes| Region::of_bytes::<i64>(name, bytes)),
    (1, |name, bytes| Region::of_bytes::<u8>(name, bytes)),
    (2, |name, bytes| Region::of_bytes::<u16>(name, bytes)),
    (4, |name, bytes| Region::of_bytes::<u32>(name, bytes)),
    (8, |name, bytes| Region::of_bytes::<u64>(name, bytes)),
    (4, |name, bytes| Region::of_bytes::<f32>(name, bytes)),
    (8, |name, bytes| Region::of_bytes::<f64>(name, bytes)),
    (8, |name, bytes| Region::of_bytes::<[f32; 2]>(name, bytes).complex()),
    (16, |name, bytes| Region::of_bytes::<[f64; 2]>(name, bytes).complex()),
    (16, |name, bytes| Region::of_bytes::<[u8; 16]>(name, bytes)),
    (32, |name, bytes| Region::of_bytes::<[u8; 32]>(name, bytes)),
];

/// A `qoe_type` and a `qoe_order`. C may pass any number for them.
type TypeCode = c_int;
type OrderCode = c_int;

const ROW_MAJOR: OrderCode = 0;
const COLUMN_MAJOR: OrderCode = 1;

pub(crate) struct Table {
    entries: BTreeMap<String, Entry>,
    /// Whether the program has resumed, so that a new region would not be restored.
    is_closed: bool,
}

struct Entry {
    /// Addresses whose provenance is exposed.
    memory: Range<usize>,
    /// An index into [`TYPES`].
    kind: usize,
    shape: Vec<usize>,
    is_column_major: bool,
    spread: Spread,
    /// Whether the program has protected it again since it resumed.
    is_followed: bool,
}

#[derive(Clone, Default)]
enum Spread {
    #[default]
    Own,
    Same,
    /// The whole, the offset and the halo.
    Part([Vec<usize>; 3]),
}

pub(crate) fn table() -> MutexGuard<'static, Table> {
    TABLE.lock()
}

impl Table {
    pub(crate) fn close(&mut self) {
        self.is_closed = true;
    }

    /// Fails if a region has been freed, as far as that shows, or overlaps another.
    pub(crate) fn lend(&mut self) -> Outcome<Vec<Region<'_>>> {
        let mut filled =
            Vec::from_iter(self.entries.iter().filter(|(_, it)| !it.memory.is_empty()));
        filled.sort_by_key(|(_, entry)| entry.memory.start);
        if let Some((name, _)) = filled.iter().find(|(_, entry)| !is_mapped(&entry.memory)) {
            return Err(format!(
                "the memory of {name:?} has been freed, or is shorter than its count of elements; \
                 protect a region again after it has moved"
            ));
        }
        for (name, entry) in &filled {
            // SAFETY: the memory is mapped, and the program has said that it can be read.
            if let Some(len) = unsafe { overruns::block_shorter_than(&entry.memory) } {
                return Err(format!(
                    "{name:?} has {} bytes, but starts at a block of only {len} from malloc; give its count \
                     of elements, and protect rows that were allocated one by one as a region each",
                    entry.memory.len()
                ));
            }
        }
        if let Some([(one, _), (other, _)]) = filled
            .array_windows()
            .find(|[(_, one), (_, other)]| other.memory.start < one.memory.end)
        {
            return Err(format!(
                "the regions {one:?} and {other:?} overlap; check their counts and types, and protect \
                 both again after a swap"
            ));
        }
        // SAFETY: they do not overlap, and the header has the program leave them alone during the call.
        Ok(self.entries.iter().map(|(name, entry)| unsafe { entry.region(name) }).collect())
    }

    /// The memory of the regions that the program has left where they were when it resumed.
    pub(crate) fn unmoved(&self) -> BTreeMap<&str, &[u8]> {
        let unmoved = self.entries.iter().filter(|(_, entry)| !entry.is_followed);
        unmoved.filter_map(|(name, entry)| Some((name.as_str(), entry.contents()?))).collect()
    }

    /// The bytes of all regions, at a safe point.
    pub(crate) fn contents(&self) -> impl Iterator<Item = &[u8]> {
        self.entries.values().filter_map(Entry::contents)
    }

    /// Without an order, a region keeps its shape if it has as many elements as before.
    fn put(
        &mut self,
        name: &str,
        (data, kind): (*mut c_void, TypeCode),
        shape: Vec<usize>,
        is_column_major: Option<bool>,
    ) -> Outcome {
        let kind = (kind as usize).wrapping_sub(1);
        let (size, _) =
            TYPES.get(kind).ok_or_else(|| format!("the type of {name:?} is no qoe_type"))?;
        let len = shape.iter().try_fold(*size, |all, &one| all.checked_mul(one));
        let start = data.expose_provenance();
        let end =
            len.filter(|&len| len <= isize::MAX as usize).and_then(|it| start.checked_add(it));
        let memory =
            start..end.ok_or_else(|| format!("{name:?} is too large, at {shape:?} elements"))?;
        if data.is_null() && !memory.is_empty() {
            return Err(format!("the memory of {name:?} is a null pointer"));
        }
        let Some(entry) = self.entries.get_mut(name) else {
            self.check_new(name)?;
            let (is_column_major, spread) = (is_column_major == Some(true), Spread::Own);
            self.entries.insert(
                name.to_owned(),
                Entry { memory, kind, shape, is_column_major, spread, is_followed: false },
            );
            return Ok(());
        };
        if entry.kind != kind {
            return Err(format!(
                "{name:?} has been protected with another type; give each its own name"
            ));
        }
        if is_column_major.is_some() || entry.memory.len() != memory.len() {
            (entry.shape, entry.is_column_major) = (shape, is_column_major == Some(true));
        }
        (entry.memory, entry.is_followed) = (memory, self.is_closed);
        Ok(())
    }

    fn check_new(&self, name: &str) -> Outcome {
        run::with_runtime(|_| Ok(()))?;
        if name.is_empty() || name.starts_with(restart::PREFIX) {
            return Err(format!("{name:?} cannot be the name of a region"));
        }
        if self.is_closed {
            return Err(format!(
                "{name:?} is new, and would not be restored; protect each region before qoe_resume, \
                 with no elements if it has none yet"
            ));
        }
        Ok(())
    }

    fn spread(&mut self, name: &str, spread: Spread) -> Outcome {
        let entry = self.entries.get_mut(name);
        let entry =
            entry.ok_or_else(|| format!("there is no region {name:?}; protect it first"))?;
        if self.is_closed && matches!(entry.spread, Spread::Own) {
            return Err(format!("{name:?} has been restored already; call it before qoe_resume"));
        }
        entry.spread = spread;
        Ok(())
    }
}

impl Entry {
    /// `None` if it is empty, or has been freed.
    fn contents(&self) -> Option<&[u8]> {
        let Self { memory, .. } = self;
        let start = std::ptr::with_exposed_provenance(memory.start);
        // SAFETY: the header has the program keep it, and leave it alone during a safe point.
        let bytes = || unsafe { std::slice::from_raw_parts(start, memory.len()) };
        (!memory.is_empty() && is_mapped(memory)).then(bytes)
    }

    /// # Safety
    /// The memory is there, and nothing else uses it while the region lives.
    unsafe fn region<'a>(&self, name: &'a str) -> Region<'a> {
        let start = std::ptr::with_exposed_provenance_mut(self.memory.start);
        let bytes = match self.memory.len() {
            0 => &mut [],
            // SAFETY: as the caller promises.
            len => unsafe { std::slice::from_raw_parts_mut(start, len) },
        };
        let region = TYPES[self.kind].1(name, bytes);
        let region = match self.is_column_major {
            true => region.column_major(&self.shape),
            false => region.row_major(&self.shape),
        };
        match &self.spread {
            Spread::Own => region,
            Spread::Same => region.same_on_all_ranks(),
            Spread::Part([whole, offset, halo]) => region.part_with_halo(whole, offset, halo),
        }
    }
}

fn is_mapped(memory: &Range<usize>) -> bool {
    // SAFETY: neither call touches memory, and with this flag `msync` only looks the range up.
    unsafe {
        let start = memory.start - memory.start % libc::sysconf(libc::_SC_PAGESIZE) as usize;
        libc::msync(std::ptr::without_provenance_mut(start), memory.end - start, libc::MS_ASYNC)
            == 0
            || std::io::Error::last_os_error().raw_os_error() != Some(libc::ENOMEM)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qoe_protect(
    name: *const c_char,
    data: *mut c_void,
    count: usize,
    kind: TypeCode,
) -> c_int {
    call("qoe_protect", || {
        // SAFETY: the name is null or a C string, and the count is one number.
        let (name, shape) = unsafe { (text(name, "the name")?, sizes(&count, 1, "the count")?) };
        table().put(name, (data, kind), shape, None)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qoe_protect_array(
    name: *const c_char,
    data: *mut c_void,
    dimensions: c_int,
    shape: *const usize,
    kind: TypeCode,
    order: OrderCode,
) -> c_int {
    call("qoe_protect", || {
        // SAFETY: the name is null or a C string, and the shape is null or has so many numbers.
        let (name, shape) =
            unsafe { (text(name, "the name")?, sizes(shape, dimensions, "the shape")?) };
        if ![ROW_MAJOR, COLUMN_MAJOR].contains(&order) {
            return Err(format!("the order of {name:?} is no qoe_order"));
        }
        table().put(name, (data, kind), shape, Some(order == COLUMN_MAJOR))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qoe_same_on_all_ranks(name: *const c_char) -> c_int {
    call("qoe_same_on_all_ranks", || {
        // SAFETY: the name is null or a C string.
        table().spread(unsafe { text(name, "the name") }?, Spread::Same)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qoe_part_of(
    name: *const c_char,
    dimensions: c_int,
    whole: *const usize,
    offset: *const usize,
    halo: *const usize,
) -> c_int {
    call("qoe_part_of", || {
        // SAFETY: each list is null or has so many numbers.
        let read = |list, what| unsafe { sizes(list, dimensions, what) };
        let (whole, offset) = (read(whole, "the whole")?, read(offset, "the offset")?);
        let halo = if halo.is_null() { vec![0; whole.len()] } else { read(halo, "the halo")? };
        // SAFETY: the name is null or a C string.
        table().spread(unsafe { text(name, "the name") }?, Spread::Part([whole, offset, halo]))
    })
}

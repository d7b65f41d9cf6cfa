//! Tells memory that a fork does not copy.

use procfs::process::{MMPermissions, Process};

/// Whether any of these lies in a shared mapping, where a child sees the parent's later writes. If the
/// kernel does not say, it may.
pub fn is_any_shared<'a>(mut memory: impl Iterator<Item = &'a [u8]>) -> bool {
    let Ok(maps) = Process::myself().and_then(|process| process.maps()) else { return true };
    let shared =
        Vec::from_iter(maps.iter().filter(|map| map.perms.contains(MMPermissions::SHARED)));
    memory.any(|bytes| {
        let start = bytes.as_ptr().addr() as u64;
        let end = start + bytes.len() as u64;
        shared.iter().any(|map| start < map.address.1 && map.address.0 < end)
    })
}

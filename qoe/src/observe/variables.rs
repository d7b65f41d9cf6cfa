//! The names of the variables that the program has asked for. An allocator may ask for one while it
//! starts, so noting a name allocates nothing.

use std::sync::{Mutex, PoisonError};

/// Asking for it shows whether calls are seen.
pub(super) const PROBE: &str = "QOE_DIR";

/// Room for the names, each with a zero after it: some three thousand.
const ROOM: usize = 64 << 10;

static NAMES: Mutex<([u8; ROOM], usize)> = Mutex::new(([0; ROOM], 0));

pub(crate) fn note(name: &[u8]) {
    let (bytes, used) = &mut *NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let is_known = bytes[..*used].split(|&byte| byte == 0).any(|known| known == name);
    if !is_known && *used + name.len() < ROOM {
        bytes[*used..][..name.len()].copy_from_slice(name);
        *used += name.len() + 1;
    }
}

pub(crate) fn names() -> Vec<String> {
    let (bytes, used) = *NAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let names = bytes[..used].split(|&byte| byte == 0).filter(|name| !name.is_empty());
    names.map(|name| String::from_utf8_lossy(name).into_owned()).collect()
}

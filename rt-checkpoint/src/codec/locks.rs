//! Looks whether a lock in a state is held, since its `Serialize` would wait for it, perhaps for good.
//!
//! A serializer is handed the lock with the name of its type, and cannot call it. But its contents may be
//! unsized, so the word that says whether it is held comes first. That is only read, and only once it has
//! proved so on a lock of our own.
#![allow(unsafe_code)]

use std::any::type_name;
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, RwLock};
use std::time::{Duration, Instant};

use super::error::{Fault, Kind};

/// How long a lock is waited for that another thread may be holding.
const PATIENCE: Duration = Duration::from_secs(2);

/// Before the value in an `Arc` or `Rc` stand its two counts.
const COUNTS: usize = 2 * size_of::<usize>();

/// Whether serializing `value` would wait for a lock.
fn is_held<T: ?Sized>(value: &T) -> bool {
    let mut address = std::ptr::from_ref(value).cast::<u8>();
    // SAFETY: the name of the type says that a pointer is there, and that is borrowed.
    let follow = |address: *const u8| unsafe { *address.cast::<*const u8>() };
    let name = type_name::<T>();
    let within = name.trim_start_matches('&');
    (within.len()..name.len()).for_each(|_| address = follow(address));
    for layer in within.split_inclusive('<') {
        let is_of = |home: &str, lock: &str| layer.starts_with(home) && layer.ends_with(lock);
        // SAFETY: each of these locks begins with an atomic of at least this size.
        let (byte, word) = unsafe {
            (
                || (*address.cast::<AtomicU8>()).load(Relaxed),
                || (*address.cast::<AtomicU32>()).load(Relaxed),
            )
        };
        const WRITTEN: u32 = (1 << 30) - 1;
        match layer {
            "alloc::boxed::Box<" => address = follow(address),
            "alloc::sync::Arc<" | "alloc::rc::Rc<" => {
                address = follow(address).wrapping_add(COUNTS)
            }
            _ if is_of("std::sync::", "::Mutex<") => return word() != 0,
            _ if is_of("std::sync::", "::RwLock<") => return word() & WRITTEN == WRITTEN,
            _ if is_of("lock_api::", "::Mutex<") && name.contains("<parking_lot::") => {
                return byte() & 1 != 0;
            }
            _ if is_of("lock_api::", "::RwLock<") && name.contains("<parking_lot::") => {
                return byte() & 8 != 0;
            }
            _ => return false,
        }
    }
    false
}

fn is_as_we_think() -> bool {
    let (mutex, rw_lock) = (Arc::new(Mutex::new(u64::MAX)), RwLock::new(u64::MAX));
    let (light, light_rw) = (parking_lot::Mutex::new(u64::MAX), parking_lot::RwLock::new(u64::MAX));
    let look = || [is_held(&mutex), is_held(&rw_lock), is_held(&light), is_held(&light_rw)];
    let free = look();
    let _guards = (mutex.lock(), rw_lock.write(), light.lock(), light_rw.write());
    (free, look()) == ([false; 4], [true; 4])
}

/// Fails if `value` is a lock that stays held. One that another thread may hold is waited for if the
/// caller `is_patient`, and otherwise let pass.
pub(super) fn await_free<T: ?Sized>(value: &T, is_patient: bool) -> Result<(), Fault> {
    if !is_held(value) || !is_as_we_think() {
        return Ok(());
    }
    let programs = rt_host::threads().map(|all| all.iter().filter(|it| !it.is_of_qoe()).count());
    if programs.is_none_or(|count| count > 1) {
        let start = Instant::now();
        while is_patient && is_held(value) && start.elapsed() < PATIENCE {
            std::thread::sleep(Duration::from_micros(20));
        }
        if start.elapsed() < PATIENCE {
            return Ok(());
        }
    }
    Err(Fault::new("it is locked, so it cannot be read; drop the guard before the safe point")
        .of(Kind::Locked))
}

#[test]
fn the_locks_are_laid_out_as_we_think() {
    assert!(is_as_we_think());
    let lock = Box::new(RwLock::new([1_u8; 3]));
    let _reading = lock.read();
    assert!(!is_held(&&lock));
}

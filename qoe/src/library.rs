//! What differs when qoe is part of a shared library, and not of the executable.
#![allow(unsafe_code)]

#[cfg(not(target_feature = "crt-static"))]
use std::ffi::{c_char, c_void};

/// Keeps `dlclose` from unmapping our code. Signal handlers, the handler of `exit` and a few threads
/// outlast a run.
pub(crate) fn keep_loaded() {
    #[cfg(not(target_feature = "crt-static"))]
    if let Some(name) = own_file() {
        // SAFETY: the name is the loader's own C string, and nothing new is loaded.
        unsafe { libc::dlopen(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE) };
    }
}

pub(crate) fn is_in_one() -> bool {
    #[cfg(not(target_feature = "crt-static"))]
    return own_file().is_some();
    #[cfg(target_feature = "crt-static")]
    false
}

/// The name of the library that holds this code, unless the executable does.
#[cfg(not(target_feature = "crt-static"))]
fn own_file() -> Option<*const c_char> {
    // SAFETY: zeros are a valid `Dl_info`, and `dladdr` only compares the address.
    let object_at = |address: *const c_void| unsafe {
        let mut object: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut object) != 0).then_some(object)
    };
    // SAFETY: the call has no preconditions.
    let entry = unsafe { libc::getauxval(libc::AT_ENTRY) };
    let executable = object_at(std::ptr::without_provenance(entry as usize))?;
    let own = object_at(keep_loaded as *const c_void)?;
    (own.dli_fbase != executable.dli_fbase).then_some(own.dli_fname)
}

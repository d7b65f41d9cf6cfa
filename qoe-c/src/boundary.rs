//! Where a call comes in: its arguments are checked, and its failure is remembered.

use std::ffi::{CStr, CString, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::OnceLock;

use crate::{run, saving};

/// `Err` has the cause, and the remedy where that is not plain.
pub(crate) type Outcome<T = ()> = Result<T, String>;

/// As many dimensions as Fortran allows.
const MOST_DIMENSIONS: c_int = 15;

static FAILURE: OnceLock<CString> = OnceLock::new();

pub(crate) fn failure() -> Option<&'static CStr> {
    FAILURE.get().map(CString::as_c_str)
}

/// Keeps the first failure, and says whether this is it. Nobody is told.
pub(crate) fn remember(cause: &str) -> bool {
    let is_first = FAILURE.set(CString::new(cause.replace('\0', " ")).unwrap_or_default()).is_ok();
    saving::leave_the_fast_path();
    is_first
}

/// Does the work of the function `name`. What goes wrong in it, even a panic, fails the run and gives `None`.
pub(crate) fn attempt<T>(name: &str, work: impl FnOnce() -> Outcome<T>) -> Option<T> {
    let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err("qoe has a fault here; please report the message above".to_owned())
    });
    outcome.map_err(|cause| fail(format!("{name}: {cause}"))).ok()
}

pub(crate) fn fail(cause: String) {
    if remember(&cause) {
        _ = catch_unwind(|| run::fail(cause));
    }
}

/// Like [`attempt`], for a function that gives 0 or -1, and does nothing after a failure.
pub(crate) fn call(name: &str, work: impl FnOnce() -> Outcome) -> c_int {
    if failure().is_none() && attempt(name, work).is_some() { 0 } else { -1 }
}

/// # Safety
/// `pointer` is null, or a C string that outlives the result.
pub(crate) unsafe fn path<'a>(pointer: *const c_char, what: &str) -> Outcome<&'a Path> {
    if pointer.is_null() {
        return Err(format!("{what} is a null pointer"));
    }
    // SAFETY: as the caller promises.
    Ok(OsStr::from_bytes(unsafe { CStr::from_ptr(pointer) }.to_bytes()).as_ref())
}

/// # Safety
/// As for [`path`].
pub(crate) unsafe fn text<'a>(pointer: *const c_char, what: &str) -> Outcome<&'a str> {
    // SAFETY: as the caller promises.
    let bytes = unsafe { path(pointer, what) }?;
    bytes.to_str().ok_or_else(|| format!("{what} is not UTF-8: {bytes:?}"))
}

/// Checks the count of the numbers at `pointer`, of which there is one for each dimension.
pub(crate) fn dimensions(pointer: *const usize, count: c_int, what: &str) -> Outcome<usize> {
    match count {
        1..=MOST_DIMENSIONS if pointer.is_null() => Err(format!("{what} is a null pointer")),
        0..=MOST_DIMENSIONS => Ok(count as usize),
        _ => Err(format!("{what} has {count} dimensions, and can have 0 to {MOST_DIMENSIONS}")),
    }
}

/// # Safety
/// `pointer` is null, or leads to `count` numbers.
pub(crate) unsafe fn sizes(pointer: *const usize, count: c_int, what: &str) -> Outcome<Vec<usize>> {
    // SAFETY: as the caller promises, and the pointer is not null if there is a number.
    let read = |index| unsafe { pointer.add(index).read() };
    let sizes = Vec::from_iter((0..dimensions(pointer, count, what)?).map(read));
    match sizes.iter().find(|&&size| size > isize::MAX as usize) {
        Some(&size) => Err(format!("{what} has the negative number {}", size as isize)),
        None => Ok(sizes),
    }
}

pub(crate) fn amount(number: i64, what: &str) -> Outcome<u64> {
    number.try_into().map_err(|_| format!("{what} is {number}, and cannot be negative"))
}

#[unsafe(no_mangle)]
extern "C" fn qoe_error() -> *const c_char {
    failure().map_or(std::ptr::null(), CStr::as_ptr)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qoe_fail(message: *const c_char) {
    // SAFETY: it is null or a C string.
    let message = attempt("qoe_fail", || unsafe { path(message, "the message") });
    message.into_iter().for_each(|message| fail(message.to_string_lossy().into_owned()));
}

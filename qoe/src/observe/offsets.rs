//! How far a program in C or Fortran has read a file, which the buffers of its library hide from the kernel.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_void};
use std::os::fd::RawFd;

use crate::foreign;

/// Call it on the program's thread, for a descriptor of a regular file.
pub(crate) fn offset_in(descriptor: RawFd) -> Option<u64> {
    // SAFETY: this call only asks about the descriptor.
    let of_the_kernel = || unsafe { libc::lseek64(descriptor, 0, libc::SEEK_CUR) };
    // Standard input is both a unit and a stream, and the one that has read ahead is behind the other.
    let buffered = [of_unit(descriptor), of_stream(descriptor)].into_iter().flatten();
    buffered.filter(|offset| *offset >= 0).min().unwrap_or_else(of_the_kernel).try_into().ok()
}

/// # Safety
/// `F` is a pointer to a function of the type that the one of this name has.
unsafe fn function<F: Copy>(name: &CStr) -> Option<F> {
    // SAFETY: the name is a C string, and an absent function is a null pointer.
    unsafe { std::mem::transmute_copy(&libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr())) }
}

/// Standard Fortran cannot tell this of a sequential file, so it needs gfortran's library.
fn of_unit(descriptor: RawFd) -> Option<i64> {
    let unit = foreign::unit_of(&std::fs::read_link(format!("/proc/self/fd/{descriptor}")).ok()?)?;
    // SAFETY: that is the type of the intrinsic `ftell`, and the unit is open.
    unsafe {
        let tell: unsafe extern "C" fn(*const c_int) -> i64 = function(c"_gfortran_ftell")?;
        Some(tell(&unit))
    }
}

/// It goes through glibc's list of the streams that are open.
fn of_stream(descriptor: RawFd) -> Option<i64> {
    type Place = *mut c_void;
    // SAFETY: those are the functions' types. While the list is locked, no stream in it is freed.
    unsafe {
        let lock: unsafe extern "C" fn() = function(c"_IO_list_lock")?;
        let unlock: unsafe extern "C" fn() = function(c"_IO_list_unlock")?;
        let begin: unsafe extern "C" fn() -> Place = function(c"_IO_iter_begin")?;
        let end: unsafe extern "C" fn() -> Place = function(c"_IO_iter_end")?;
        let next: unsafe extern "C" fn(Place) -> Place = function(c"_IO_iter_next")?;
        let file: unsafe extern "C" fn(Place) -> *mut libc::FILE = function(c"_IO_iter_file")?;
        lock();
        let present = |place: Place| (place != end()).then_some(place);
        let places = std::iter::successors(present(begin()), |&place| present(next(place)));
        let stream = places.map(|place| file(place)).find(|&it| libc::fileno(it) == descriptor);
        let offset = stream.map(|stream| libc::ftello64(stream));
        unlock();
        offset
    }
}

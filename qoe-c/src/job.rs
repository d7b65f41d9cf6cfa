//! What the program says of its job before it starts. Each function is a method of [`Job`].

use std::ffi::{c_char, c_int};

use qoe::Job;

use crate::boundary::{call, path, text};
use crate::run::change_job;

#[unsafe(no_mangle)]
unsafe extern "C" fn qoe_parameter(name: *const c_char, value: *const c_char) -> c_int {
    call("qoe_parameter", || {
        // SAFETY: each is null or a C string.
        let (name, value) = unsafe { (text(name, "the name")?, text(value, "the value")?) };
        change_job(|job| job.parameter(name, value))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qoe_input(file: *const c_char) -> c_int {
    call("qoe_input", || {
        // SAFETY: it is null or a C string.
        let file = unsafe { path(file, "the path") }?;
        change_job(|job| job.input(file))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qoe_ignore_file(file: *const c_char) -> c_int {
    call("qoe_ignore_file", || {
        // SAFETY: it is null or a C string.
        let file = unsafe { path(file, "the path") }?;
        change_job(|job| job.ignore_file(file))
    })
}

/// # Safety
/// `name` is null or a C string.
unsafe fn ignore(function: &str, name: *const c_char, method: fn(Job, &str) -> Job) -> c_int {
    call(function, || {
        // SAFETY: as the caller promises.
        let name = unsafe { text(name, "the name") }?;
        change_job(|job| method(job, name))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qoe_ignore_flag(flag: *const c_char) -> c_int {
    // SAFETY: it is null or a C string.
    unsafe { ignore("qoe_ignore_flag", flag, Job::ignore_flag) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qoe_ignore_option(option: *const c_char) -> c_int {
    // SAFETY: it is null or a C string.
    unsafe { ignore("qoe_ignore_option", option, Job::ignore_option) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qoe_ignore_variable(name: *const c_char) -> c_int {
    // SAFETY: it is null or a C string.
    unsafe { ignore("qoe_ignore_variable", name, Job::ignore_variable) }
}

#[unsafe(no_mangle)]
extern "C" fn qoe_ignore_arguments() -> c_int {
    call("qoe_ignore_arguments", || change_job(Job::ignore_arguments))
}

#[unsafe(no_mangle)]
extern "C" fn qoe_leave_signal(number: c_int) -> c_int {
    call("qoe_leave_signal", || change_job(|job| job.leave_signal(number)))
}

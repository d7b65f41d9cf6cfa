//! Progress, the count of workers, and domains.

use std::ffi::{c_char, c_int};
use std::ptr;
use std::sync::OnceLock;

use qoe::domain::Guard;
use qoe::progress::Meter;
use qoe::{Domain, Workers};

use crate::boundary::{amount, attempt, call, text};
use crate::run::with_runtime;

const UNLIMITED: i64 = -1;

static STEPS: Meter = Meter::new("steps");

#[unsafe(no_mangle)]
extern "C" fn qoe_progress(units: i64) {
    attempt("qoe_progress", || amount(units, "the amount").map(|units| STEPS.add(units)));
}

#[unsafe(no_mangle)]
extern "C" fn qoe_set_total(units: i64) -> c_int {
    call("qoe_set_total", || {
        with_runtime(|rt| amount(units, "the total").map(|it| rt.set_total(it)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn qoe_workers(most: c_int) -> c_int {
    static WORKERS: OnceLock<Workers> = OnceLock::new();
    let count = attempt("qoe_workers", || match WORKERS.get() {
        Some(workers) => Ok(workers.count()),
        None => with_runtime(|rt| Ok(WORKERS.get_or_init(|| rt.workers(usize::MAX)).count())),
    });
    count.and_then(|count| count.try_into().ok()).unwrap_or(most).min(most).max(1)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qoe_declare_domain(name: *const c_char, limit: i64) -> *const Domain {
    /// A domain lives as long as the process, and so does each handle.
    static HANDLES: parking_lot::Mutex<Vec<&'static Domain>> = parking_lot::Mutex::new(Vec::new());
    let handle = attempt("qoe_declare_domain", || {
        // SAFETY: it is null or a C string.
        let mut builder = Domain::builder(unsafe { text(name, "the name") }?);
        if limit != UNLIMITED {
            builder = builder.limit(amount(limit, "the limit")?);
        }
        let (domain, mut handles) =
            (builder.try_build().map_err(|it| it.to_string())?, HANDLES.lock());
        Ok(handles.iter().copied().find(|known| **known == domain).unwrap_or_else(|| {
            handles.push(Box::leak(Box::new(domain)));
            handles[handles.len() - 1]
        }))
    });
    handle.map_or(ptr::null(), ptr::from_ref)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qoe_consume(domain: *const Domain, units: i64) -> *mut Guard {
    let guard = attempt("qoe_consume", || {
        // SAFETY: it is null, or a handle that is never freed.
        let domain = unsafe { domain.as_ref() }.ok_or("the domain is a null pointer")?;
        Ok(domain.consume(amount(units, "the amount")?).ok())
    });
    guard.flatten().map_or(ptr::null_mut(), |guard| Box::into_raw(Box::new(guard)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qoe_release(grant: *mut Guard) {
    if !grant.is_null() {
        // SAFETY: it came from `qoe_consume`, and is released once.
        let guard = unsafe { Box::from_raw(grant) };
        attempt("qoe_release", || {
            drop(guard);
            Ok(())
        });
    }
}

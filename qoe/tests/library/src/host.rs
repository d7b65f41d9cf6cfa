//! Knows nothing of qoe. For each step to stop at, it loads the library, calls it with a new grid, and
//! unloads it. Then it raises signals for its own handler and for the one that qoe has left, and exits.
#![allow(unsafe_code)]

use std::ffi::{CString, c_int, c_void};
use std::sync::atomic::{AtomicU32, Ordering};

type Solve = extern "C" fn(*mut u64, u64) -> u8;

static HANDLED: AtomicU32 = AtomicU32::new(0);

extern "C" fn count(_: c_int) {
    HANDLED.fetch_add(1, Ordering::Relaxed);
}

fn main() {
    let mut arguments = std::env::args().skip(1);
    let path = CString::new(arguments.next().expect("a library")).expect("a path");
    // SAFETY: the handler only counts.
    unsafe { libc::signal(libc::SIGTERM, count as *const () as libc::sighandler_t) };
    for stop_at in arguments {
        let mut grid = vec![0_u64; 1 << 18];
        // SAFETY: the library has this function, which takes a grid of this size.
        let status = unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
            assert!(!library.is_null(), "{path:?} does not load");
            let solve = libc::dlsym(library, c"solve".as_ptr());
            let solve = std::mem::transmute::<*mut c_void, Solve>(solve);
            let status = solve(grid.as_mut_ptr(), stop_at.parse().expect("a step"));
            libc::dlclose(library);
            status
        };
        grid.dedup();
        println!("status {status}, grid {grid:?}");
    }
    for signal in [libc::SIGUSR1, libc::SIGTERM] {
        // SAFETY: `raise` has no preconditions.
        unsafe { libc::raise(signal) };
    }
    println!("handled {}", HANDLED.load(Ordering::Relaxed));
}

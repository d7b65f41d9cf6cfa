//! Keeps the program's workers alive until the job has come to its safe point.
#![allow(unsafe_code)]

use std::ffi::{CString, c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use pyo3::prelude::*;

const SIGNALS: [c_int; 2] = [libc::SIGINT, libc::SIGTERM];

/// What the handler reads. It is never freed.
struct Shield {
    job: libc::pid_t,
    mark: CString,
    previous: [libc::sigaction; 2],
}

static SHIELD: AtomicPtr<Shield> = AtomicPtr::new(ptr::null_mut());

/// Has this process leave SIGINT and SIGTERM to the process `job` while the file `mark` is not empty,
/// unless one of the two has sent them.
#[pyfunction]
pub(crate) fn shield_worker(job: libc::pid_t, mark: Vec<u8>) -> PyResult<()> {
    let (mark, ours) = (CString::new(mark)?, handle as *const () as libc::sighandler_t);
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills in the old. If that
    // is ours, a shield has been stored. `handle` makes only async-signal-safe calls.
    unsafe {
        let previous = [0, 1].map(|index| {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(SIGNALS[index], ptr::null(), &mut action);
            match action.sa_sigaction == ours {
                true => (*SHIELD.load(Ordering::Acquire)).previous[index],
                false => action,
            }
        });
        SHIELD.store(Box::into_raw(Box::new(Shield { job, mark, previous })), Ordering::Release);
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (ours, libc::SA_SIGINFO);
        for (signal, previous) in SIGNALS.into_iter().zip(previous) {
            if previous.sa_sigaction != libc::SIG_IGN {
                libc::sigaction(signal, &action, ptr::null_mut());
            }
        }
    }
    Ok(())
}

extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    type WithInfo = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
    // SAFETY: the shield was stored before the handler was set, and the kernel gives the details to a handler
    // that has asked for them. It held the previous address as a handler, and the flag says of which kind.
    unsafe {
        let (shield, errno) = (&*SHIELD.load(Ordering::Acquire), *libc::__errno_location());
        let mut facts: libc::stat = std::mem::zeroed();
        let is_running = libc::stat(shield.mark.as_ptr(), &mut facts) == 0 && facts.st_size > 0;
        *libc::__errno_location() = errno;
        if is_running && ![shield.job, libc::getpid()].contains(&(*info).si_pid()) {
            return;
        }
        let previous = &shield.previous[usize::from(signal != SIGNALS[0])];
        match previous.sa_sigaction {
            libc::SIG_IGN => {}
            libc::SIG_DFL => {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
            handler if previous.sa_flags & libc::SA_SIGINFO == 0 => {
                std::mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal);
            }
            handler => std::mem::transmute::<usize, WithInfo>(handler)(signal, info, context),
        }
    }
}

//! Forks a child that writes a pack and reports through a pipe: [`spawn`].
//!
//! The child never commits. Only its parent can, so an orphan cannot touch a successor's checkpoints.
#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io::{self, PipeWriter, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, SigmaskHow, Signal, sigaction};
use nix::unistd::{ForkResult, Pid, fork, getpid, getppid};

use super::child::{COMPUTING, Child, REPLY, WAITING_FOR_DISK};
use crate::error::Failure;
use crate::forked::PARENT;
use crate::store::write::{Overseer, Step, Written};

/// How often a child that computes says so.
const HEARTBEAT: Duration = Duration::from_millis(20);

/// Proves that the code which has it runs in a forked child that can start no thread.
pub(crate) struct InChild(());

/// Runs `write` in a child that has this thread alone, and a frozen view of all memory. Of the
/// descriptors it has only `kept`.
pub(crate) fn spawn(
    kept: Option<RawFd>,
    write: impl FnOnce(&InChild, Box<dyn Overseer>) -> Result<Written, Failure>,
) -> io::Result<Child> {
    let (reader, writer) = io::pipe()?;
    let parent = getpid();
    // The child keeps this mask: none of the program's handlers runs in it, and neither the
    // terminal's signals nor those sent to the whole job end it.
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK)?;
    // SAFETY: the child runs only `live`, and ends without returning into the program. Other threads
    // may have held locks at this instant. Our code takes none but the allocator's, which glibc hands
    // over. If another allocator or a user's `Serialize` takes one, the child hangs, which is no
    // undefined behaviour: its parent notices and kills it.
    let forked = unsafe { fork() };
    if let Ok(ForkResult::Child) = forked {
        let _ = catch_unwind(AssertUnwindSafe(|| live(parent, writer, kept, write)));
        exit();
    }
    // This cannot fail: the set came from the kernel.
    let _ = mask.thread_set_mask();
    match forked? {
        ForkResult::Parent { child } => Ok(Child::new(child, reader)),
        ForkResult::Child => unreachable!("the child has exited"),
    }
}

fn live(
    parent: Pid,
    mut pipe: PipeWriter,
    kept: Option<RawFd>,
    write: impl FnOnce(&InChild, Box<dyn Overseer>) -> Result<Written, Failure>,
) -> io::Result<()> {
    let reply = match isolate(parent, &pipe, kept).and_then(|()| pipe.try_clone()) {
        Ok(pipe) => write(&InChild(()), Box::new(Heartbeat { pipe, last: None })),
        Err(error) => {
            Err(Failure::Redo(format!("the forked child could not set itself up: {error}")))
        }
    };
    let bytes = postcard::to_stdvec(&reply).map_err(io::Error::other)?;
    pipe.write_all(&[&[REPLY], &(bytes.len() as u64).to_le_bytes()[..], &bytes].concat())
}

fn isolate(parent: Pid, mut pipe: &PipeWriter, kept: Option<RawFd>) -> io::Result<()> {
    // The kernel sends this signal whenever the forking *thread* ends, so the handler has to ask
    // whether the process has.
    PARENT.store(parent.as_raw(), Ordering::Relaxed);
    let action =
        SigAction::new(SigHandler::Handler(end_if_orphaned), SaFlags::SA_RESTART, SigSet::all());
    // SAFETY: the handler calls only `getppid` and `_exit`, which are async-signal-safe.
    unsafe { sigaction(Signal::SIGUSR2, &action) }?;
    nix::sys::prctl::set_pdeathsig(Signal::SIGUSR2)?;
    SigSet::from(Signal::SIGUSR2).thread_unblock()?;
    end_if_orphaned(0);

    // Descriptors are closed by pointing them at /dev/null. Were their numbers freed, the pack could
    // get one, and a `Serialize` that logs would write into it.
    let null = File::options().read(true).write(true).open("/dev/null")?;
    let inherited = rt_host::open_descriptors()?;
    let kept = [kept, Some(pipe.as_raw_fd()), Some(null.as_raw_fd())];
    // On NFS, closing a file waits until all that the program has written to it is on the server.
    pipe.write_all(&[WAITING_FOR_DISK])?;
    for fd in inherited.into_iter().filter(|&fd| !kept.contains(&Some(fd))) {
        // SAFETY: the values that own these descriptors belong to the parent. In this process they
        // are never dropped, and the descriptors stay valid.
        nix::errno::Errno::result(unsafe { libc::dup2(null.as_raw_fd(), fd) })?;
    }
    pipe.write_all(&[COMPUTING])?;

    // If memory runs out, the kernel should kill the snapshot and not the job. Both are niceties.
    let _ = fs::write("/proc/self/oom_score_adj", "1000");
    let _ = nix::sys::prctl::set_name(c"qoe-checkpoint");
    forbid_threads()
}

/// Has the kernel end this process with SIGSYS if it calls `clone`. glibc would give the new thread the
/// stack of one that the fork has left behind, where a state may lie.
fn forbid_threads() -> io::Result<()> {
    let statement =
        |code: u32, k: u32, jt: u8| libc::sock_filter { code: code as u16, jt, jf: 0, k };
    let jump_if = |call: libc::c_long, by| {
        statement(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, call as u32, by)
    };
    let mut filter = [
        // The number of the call comes first in what a filter is given.
        statement(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        jump_if(libc::SYS_clone, 2),
        jump_if(libc::SYS_clone3, 1),
        statement(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, 0),
        statement(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_KILL_PROCESS, 0),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // The signal would leave a core as large as the job.
    nix::sys::prctl::set_dumpable(false)?;
    nix::sys::prctl::set_no_new_privs()?;
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    // SAFETY: the program and its filter are valid for the call, in which the kernel copies them.
    nix::errno::Errno::result(unsafe {
        libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program)
    })?;
    Ok(())
}

extern "C" fn end_if_orphaned(_signal: libc::c_int) {
    if getppid().as_raw() != PARENT.load(Ordering::Relaxed) {
        exit();
    }
}

fn exit() -> ! {
    // SAFETY: `_exit` has no preconditions. It skips the exit handlers and buffers of the parent.
    unsafe { libc::_exit(0) }
}

struct Heartbeat {
    pipe: PipeWriter,
    last: Option<(Step, Instant)>,
}

impl Overseer for Heartbeat {
    fn step(&mut self, step: Step) -> io::Result<()> {
        if self.last.is_some_and(|(last, at)| last == step && at.elapsed() < HEARTBEAT) {
            return Ok(());
        }
        self.last = Some((step, Instant::now()));
        self.pipe.write_all(match step {
            Step::Computing => &[COMPUTING],
            Step::WaitingForDisk => &[WAITING_FOR_DISK],
        })
    }

    fn allows_threads(&self) -> bool {
        false
    }
}

//! A worker's whole life: it obeys its standard input, and ends when that does.
//!
//! It opens no run's folder and reads no policy.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, BufReader, BufWriter, ErrorKind, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;

use nix::unistd::{dup2_stdin, dup2_stdout};
use parking_lot::Mutex;

use super::engine::Engine;
use super::wire::{self, GREETING, Reply};
use crate::problem;
use crate::signals::{Handlers, HostRules};

pub(super) fn work() -> ! {
    let Err(error) = obey_the_master();
    leave(&error)
}

fn obey_the_master() -> io::Result<std::convert::Infallible> {
    // Slurm may send every step the SIGUSR1 that asks for a checkpoint. Now it does nothing.
    let _signals = Handlers::install(HostRules::default());
    let (mut orders, mut replies) = take_the_streams()?;
    replies.write_all(GREETING)?;
    let build = problem::fingerprint(Path::new("/proc/self/exe")).ok();
    let cores = rt_host::available_cpu().map_or(1, |cpu| cpu.get().ceil() as usize);
    wire::write(&mut replies, &Reply::Hello { build, cores }, &[])?;
    let replies = Mutex::new(replies);
    let engine = Engine::start(move |reply, payload| {
        wire::write(&mut *replies.lock(), &reply, &payload).unwrap_or_else(|error| leave(&error));
    })?;
    loop {
        let (order, payload) = wire::read(&mut orders)?;
        engine.obey(order, Arc::new(payload));
    }
}

/// Moves both streams where neither a task nor its children can reach them. What a task prints, in
/// any language, goes to standard error, and it reads nothing.
fn take_the_streams() -> io::Result<(BufReader<File>, BufWriter<File>)> {
    let orders = io::stdin().as_fd().try_clone_to_owned()?;
    let replies = io::stdout().as_fd().try_clone_to_owned()?;
    dup2_stdin(File::open("/dev/null")?)?;
    dup2_stdout(io::stderr())?;
    Ok((BufReader::new(orders.into()), BufWriter::new(replies.into())))
}

fn leave(error: &io::Error) -> ! {
    let is_dismissed = matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe);
    if !is_dismissed {
        _ = nix::unistd::write(
            io::stderr(),
            format!("qoe: error: a worker ends: {error}\n").as_bytes(),
        );
    }
    // SAFETY: `_exit` has no preconditions. `exit` would run the destructors of C and C++ libraries
    // under the tasks that are still using them.
    unsafe { libc::_exit(i32::from(!is_dismissed)) }
}

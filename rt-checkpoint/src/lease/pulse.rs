//! The heartbeat that shows an owner's life to other machines: [`Pulse`].
//!
//! It is the time of last change of the owner's gate. Only whether a run may *start* depends on it.

use std::fs::File;
use std::io;
use std::path::Path;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant, SystemTime};

use crossbeam_channel::{self as channel, RecvTimeoutError, Sender};
use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;
use rt_core::operator::unaccounted;

use super::Fence;

const BEAT: Duration = Duration::from_secs(5);

/// An owner that has been silent for so long is presumed dead.
const SILENCE: Duration = Duration::from_secs(30);

const LISTENING: Duration = Duration::from_millis(200);

/// A thread of its own, so that a long save does not pass for death.
pub(crate) struct Pulse(Option<(Sender<()>, JoinHandle<()>)>);

impl Pulse {
    /// Looks whether the folder is lost or purged, and beats if it `leads` the run.
    pub(crate) fn start(fence: Fence, leads: bool) -> io::Result<Self> {
        let (running, ended) = channel::bounded(0);
        let beat = move || {
            while ended.recv_timeout(BEAT) == Err(RecvTimeoutError::Timeout) && !fence.is_lost() {
                fence.mend();
                // A beat that fails is a silence, which the fence makes safe.
                let _ = fence.gate().filter(|_| leads).map(|gate| touch(&gate));
            }
        };
        let builder = thread::Builder::new().name("qoe-pulse".to_owned());
        Ok(Self(Some((running, builder.spawn(|| unaccounted(beat))?))))
    }
}

impl Drop for Pulse {
    fn drop(&mut self) {
        if let Some((running, thread)) = self.0.take() {
            drop(running);
            let _ = thread.join();
        }
    }
}

/// Waits until the owner of `gate` shows life, has left, or has been silent for long enough.
pub(super) fn is_heard(gate: &Path, owners: &Path, waiting: &dyn Fn(Duration)) -> bool {
    let Ok(last) = changed(gate) else { return false };
    // NFS stamps both times by the server's clock, so those of the nodes need not agree.
    let now = touch(owners).and_then(|()| changed(owners)).unwrap_or(last);
    let left = SILENCE.saturating_sub(now.duration_since(last).unwrap_or_default());
    if !left.is_zero() {
        waiting(left);
    }
    let start = Instant::now();
    while start.elapsed() < left {
        thread::sleep(LISTENING);
        match changed(gate) {
            Ok(time) if time == last => {}
            other => return other.is_ok(),
        }
    }
    false
}

fn changed(path: &Path) -> io::Result<SystemTime> {
    // Unlike `stat`, opening goes past the caches of NFS.
    File::open(path)?.metadata()?.modified()
}

pub(super) fn touch(path: &Path) -> io::Result<()> {
    let now = TimeSpec::UTIME_NOW;
    Ok(utimensat(AT_FDCWD, path, &now, &now, UtimensatFlags::FollowSymlink)?)
}

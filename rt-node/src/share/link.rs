//! The socket between a supervisor and a keeper: [`Link`].
//!
//! A keeper may be weeks older than its supervisor, so each message has a version, within which fields
//! are only added, each with a default.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::socket::{self, AddressFamily, Backlog, MsgFlags, SockFlag, SockType, UnixAddr};
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::geteuid;
use rt_control::{Allocation, Status};
use rt_policy::share::Pressure;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::stored;

/// No message is longer, since all its texts are cut short.
const LONGEST: usize = 16 << 10;
const LONGEST_TEXT: usize = 300;

/// Names one submission or one attempt of a job, and no other ever. It stands where a process id would be unsafe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct UniqueId(u64);

impl UniqueId {
    pub(super) fn new() -> Self {
        Self(RandomState::new().hash_one(()))
    }

    fn address(self) -> nix::Result<UnixAddr> {
        UnixAddr::new_abstract(format!("qoe-keeper/{self}").as_bytes())
    }
}

impl fmt::Display for UniqueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// All that is wanted of a job. It is sent whole each time, so a lost one does no harm.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Desired {
    pub(super) allocation: Allocation,
    pub(super) frozen: bool,
    /// Why it is to stop.
    pub(super) stop: Option<String>,
    pub(super) kill: bool,
    /// The memory at which it is frozen until it is given more.
    pub(super) memory_room: Option<u64>,
    /// The room on the disk that its output must leave for the checkpoints of other jobs.
    pub(super) disk_reserve: u64,
    /// How much longer it may run. Its keeper sees to that if the supervisor does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) time_left: Option<Duration>,
}

/// From the supervisor to a keeper.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Instruction {
    #[serde(rename = "wish")]
    pub(super) desired: Desired,
    /// A decision, for the job's log.
    pub(super) why: Option<String>,
    pub(super) checkpoint: bool,
    /// Asks for a [`Reading`].
    pub(super) look: bool,
    /// How many jobs are running for each core, if that is to be said.
    pub(super) jobs_per_core: Option<u32>,
}

/// From a keeper to the supervisor.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Reading {
    /// Its times and its memory are those of the whole job.
    pub(super) status: Status,
    /// Whether its progress is older than its times.
    pub(super) is_stale: bool,
    /// How long a stop is likely to take, if the status does not tell, and how long it may.
    pub(super) stop_s: Option<f64>,
    pub(super) grace_s: Option<f64>,
    /// What has become of it, if it is over its room. That is told unasked.
    pub(super) pressure: Option<Pressure>,
}

pub(super) fn cut(text: &str) -> String {
    text[..text.floor_char_boundary(LONGEST_TEXT)].to_owned()
}

/// One end of a connection. It never blocks, and each message arrives whole or not at all.
pub(super) struct Link(OwnedFd);

/// The other end has closed.
#[derive(Debug)]
pub(super) struct Closed;

fn open() -> nix::Result<OwnedFd> {
    let flags = SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC;
    socket::socket(AddressFamily::Unix, SockType::SeqPacket, flags, None)
}

/// The supervisor makes the socket, and hands it to the keeper. So it exists at every moment at
/// which the keeper does, and a later supervisor cannot miss one that is only starting.
pub(super) fn listen(id: UniqueId) -> io::Result<OwnedFd> {
    let listener = open()?;
    socket::bind(listener.as_raw_fd(), &id.address()?)?;
    socket::listen(&listener, Backlog::MAXCONN)?;
    Ok(listener)
}

impl Link {
    /// `None` if no keeper of this user has this `id`. After an error, that is not known.
    pub(super) fn connect(id: UniqueId) -> io::Result<Option<Self>> {
        let stream = open()?;
        match socket::connect(stream.as_raw_fd(), &id.address()?) {
            Err(Errno::ECONNREFUSED) => Ok(None),
            connected => Ok(connected.map(|()| Self::of_our_user(stream))?),
        }
    }

    pub(super) fn accept(listener: &UnixListener) -> Option<Self> {
        Self::of_our_user(listener.accept().ok()?.0.into())
    }

    /// Anyone can bind or call an abstract name.
    fn of_our_user(stream: OwnedFd) -> Option<Self> {
        let peer = getsockopt(&stream, sockopt::PeerCredentials).ok()?;
        (peer.uid() == geteuid().as_raw()).then_some(Self(stream))
    }

    /// It is lost if the peer has stopped reading.
    pub(super) fn send(&self, message: &impl Serialize) {
        let bytes = stored::encode(message).unwrap_or_default();
        let flags = MsgFlags::MSG_NOSIGNAL | MsgFlags::MSG_DONTWAIT;
        _ = socket::send(self.0.as_raw_fd(), &bytes, flags);
    }

    /// The next message, if one has come. One that cannot be read is dropped.
    pub(super) fn receive<T: DeserializeOwned>(&self) -> Result<Option<T>, Closed> {
        let mut buffer = [0; LONGEST];
        match socket::recv(self.0.as_raw_fd(), &mut buffer, MsgFlags::MSG_DONTWAIT) {
            Ok(count @ 1..) => Ok(stored::decode(&buffer[..count]).ok()),
            Err(Errno::EAGAIN | Errno::EINTR) => Ok(None),
            _ => Err(Closed),
        }
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_keeper_of_version_1_is_found_and_understood() {
        assert_eq!(
            UniqueId(42).address().unwrap().as_abstract(),
            Some(&b"qoe-keeper/000000000000002a"[..])
        );
        let (instruction, reading) =
            include_str!("../../tests/samples/keeper-v1.jsonl").split_once('\n').unwrap();
        let Instruction { desired, why, checkpoint, look, .. } =
            stored::decode(instruction.as_bytes()).unwrap();
        assert!(desired.frozen && desired.kill && checkpoint && look);
        assert_eq!((desired.stop.unwrap(), why.unwrap()), ("drained".into(), "a drain".into()));
        assert_eq!(desired.allocation.cpu_cores, Some(0.5));
        let Reading { status, is_stale, .. } = stored::decode(reading.as_bytes()).unwrap();
        assert_eq!((status.progress.done, is_stale), (Some(432.0), true));
    }
}

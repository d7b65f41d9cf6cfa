//! What the runtime shares with a supervisor, so that any program is shown and logged as a linked one
//! is. It is no part of the public API, and changes with any version.

use std::io::{self, BufReader, Read};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::time::Duration;

use nix::sys::socket::{getsockopt, sockopt};
use rt_control::Request;

pub use crate::log_file::LogFile;
pub use crate::monitor::ceilings;
pub use crate::policy_file::PolicyFile;
pub use crate::screen::{Screen, count, rate, roughly, share};
pub use crate::slurm::CANNOT_MIGRATE;

/// The variable that names a supervisor's abstract socket. To connect says "this process follows the
/// policy itself", and the supervisor hangs up once it has stepped back. Before that it may send a
/// [`Request::Allot`], so that its ceilings hold from the program's first allocation.
pub const VARIABLE: &str = "QOE_SUPERVISOR";

/// A supervisor that is stopped must not hold the program up for good.
const PATIENCE: Duration = Duration::from_secs(5);
const LONGEST_GREETING: u64 = 64 << 10;

/// Takes over from the supervisor. There is nothing to do if there is none, or if it has died.
pub(crate) fn announce() -> Option<Request> {
    let call = |name: String| -> io::Result<Request> {
        let stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?)?;
        // Once a supervisor has died, anyone can take its name.
        let peer = getsockopt(&stream, sockopt::PeerCredentials)?;
        if ![0, nix::unistd::geteuid().as_raw()].contains(&peer.uid()) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(serde_json::from_reader(BufReader::new(stream.take(LONGEST_GREETING)))?)
    };
    call(std::env::var(VARIABLE).ok()?).ok()
}

//! What the runtime shares with a supervisor, so that any program is shown and logged as a linked one
//! is. It is no part of the public API, and changes with any version.

use std::io::{self, Read};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::time::Duration;

pub use crate::log_file::LogFile;
pub use crate::monitor::ceilings;
pub use crate::policy_file::PolicyFile;
pub use crate::screen::{Screen, count, rate, roughly, share};

/// The variable that names a supervisor's abstract socket. To connect says "this process follows the
/// policy itself", and the supervisor hangs up once it has stepped back. Nothing is sent.
pub const VARIABLE: &str = "QOE_SUPERVISOR";

/// A supervisor that is stopped must not hold the program up for good.
const PATIENCE: Duration = Duration::from_secs(5);

/// Takes over from the supervisor. There is nothing to do if there is none, or if it has died.
pub(crate) fn announce() {
    let call = |name: String| -> io::Result<usize> {
        let mut stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.read(&mut [0])
    };
    _ = std::env::var(VARIABLE).map(call);
}

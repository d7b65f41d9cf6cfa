//! When and how checkpoints are taken: [`Config`].

use std::fmt;
use std::num::NonZeroUsize;
use std::time::Duration;

use rt_core::Fraction;

/// How the state is separated from the running program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Choose for each checkpoint, from what was measured.
    #[default]
    Auto,
    /// A forked child writes its copy-on-write view. Best when little memory changes meanwhile.
    Fork,
    /// Copy the state, then write the copy in the background. Best when most of it changes.
    Copy,
    /// Write while the program waits. Needs no spare memory, and is durable soonest.
    Serial,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Auto => "auto",
            Self::Fork => "fork",
            Self::Copy => "copy",
            Self::Serial => "serial",
        })
    }
}

/// When checkpoints are taken unasked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Every {
    /// After the program has run for this long since the last one.
    Time(Duration),
    /// At each multiple of this share of the work, as [`Host::done`](crate::Host::done) gives it.
    Work(Fraction),
    /// At the Young/Daly interval for the measured cost and this mean time between failures.
    Auto(Duration),
    /// Only when asked, and on a stop.
    Never,
}

/// The settings of a [`Checkpointer`](crate::Checkpointer).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Config {
    /// Ten minutes by default.
    pub every: Every,
    /// [`Mode::Auto`] by default. A stop is always saved serially.
    pub mode: Mode,
    /// How many generations stay on disk. With two, the default, one may be damaged.
    pub keep: NonZeroUsize,
    /// Whether chunks are compressed with zstd. Off by default, since floats gain little.
    pub compress: bool,
    /// How long threads at a safe point wait for others that do not compute. Ten seconds by default.
    pub wait_for_threads: Duration,
    /// How long a forked child may make no progress outside I/O. Ten seconds by default.
    pub stuck_after: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            every: Every::Time(Duration::from_secs(600)),
            mode: Mode::Auto,
            keep: NonZeroUsize::MIN.saturating_add(1),
            compress: false,
            wait_for_threads: Duration::from_secs(10),
            stuck_after: Duration::from_secs(10),
        }
    }
}

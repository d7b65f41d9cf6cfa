//! Where a job's progress is read from its output: [`Output`].

use std::io;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use rt_control::Screen;

use super::tap::Taps;
use crate::Pattern;
use crate::pattern::Tally;
use crate::tail::Tails;

/// Where the output goes.
pub(crate) enum Sink {
    /// To this process's streams, beside the bar of this screen.
    Ours(Arc<Screen>),
    Files(Vec<PathBuf>),
}

pub(crate) enum Output {
    Tapped(Taps),
    Followed(Tails),
}

impl Output {
    pub(crate) fn watch(command: &mut Command, pattern: Pattern, sink: Sink) -> io::Result<Self> {
        match sink {
            Sink::Ours(screen) => Taps::insert(command, pattern, screen).map(Self::Tapped),
            Sink::Files(paths) => Tails::follow(&paths, pattern).map(Self::Followed),
        }
    }

    pub(crate) fn tally(&mut self) -> Tally {
        match self {
            Self::Tapped(taps) => taps.tally(),
            Self::Followed(tails) => tails.tally(),
        }
    }

    /// Waits until what the job has written is passed on.
    pub(crate) fn drain(&mut self) {
        if let Self::Tapped(taps) = self {
            taps.drain();
        }
    }
}

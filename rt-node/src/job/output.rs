//! What is read from a job's output: [`Output`].

use std::io;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use regex::bytes::Regex;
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

/// By default nothing is read.
#[derive(Default)]
pub(crate) struct Output {
    taps: Option<Taps>,
    tails: Option<Tails>,
    pub(crate) has_pattern: bool,
    /// Whether that is of a recipe that ships, and so no mistake of the user's if no line matches it.
    pub(crate) is_pattern_ours: bool,
    /// Finds the work that there is in all.
    pub(crate) total: Option<Regex>,
}

impl Output {
    /// Reads what goes to `sink`, and to the further `files`.
    pub(crate) fn watch(
        command: &mut Command,
        pattern: Option<Pattern>,
        sink: Sink,
        mut files: Vec<PathBuf>,
    ) -> io::Result<Self> {
        let has_pattern = pattern.is_some();
        let mut taps = None;
        match sink {
            Sink::Ours(screen) => taps = Some(Taps::insert(command, pattern.clone(), screen)?),
            Sink::Files(paths) => files.extend(paths),
        }
        Ok(Self {
            taps,
            tails: Some(Tails::follow(&files, pattern)?),
            has_pattern,
            ..Self::default()
        })
    }

    /// What the pattern has counted, if there is one.
    pub(crate) fn tally(&mut self) -> Option<Tally> {
        let tallies = [self.taps.as_ref().map(Taps::tally), self.tails.as_mut().map(Tails::tally)];
        tallies.into_iter().flatten().max_by_key(|it| it.matches).filter(|_| self.has_pattern)
    }

    /// The last [`RECENT`](crate::tail::RECENT) bytes of each stream.
    pub(crate) fn recent(&self) -> Vec<Vec<u8>> {
        self.taps
            .iter()
            .flat_map(Taps::recent)
            .chain(self.tails.iter().flat_map(Tails::recent))
            .collect()
    }

    /// The total that was printed last, if that was recently.
    pub(crate) fn printed_total(&self) -> Option<f64> {
        let pattern = self.total.as_ref()?;
        self.recent().iter().find_map(|bytes| {
            str::from_utf8(pattern.captures_iter(bytes).last()?.get(1)?.as_bytes())
                .ok()?
                .parse()
                .ok()
        })
    }

    /// Waits until what the job has written is passed on.
    pub(crate) fn drain(&mut self) {
        self.taps.iter_mut().for_each(Taps::drain);
    }
}

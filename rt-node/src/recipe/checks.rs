//! Tests whether a save is whole, and how a try has ended.

use std::fs::File;
use std::io;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rt_policy::recipe::{Fitted, Regex, Test};

use super::files::{Listing, Stamp};
use crate::{relay, sys, tail};

/// A test's command that has not ended by then has failed.
const PATIENCE: Duration = Duration::from_mins(10);

/// So many of a file's last bytes are looked at.
const END: u64 = 4096;

/// Starts one of a recipe's commands, whose output would only confuse the job's.
pub(crate) fn spawn(words: &[String]) -> io::Result<Child> {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    sys::unblock_in_child(&mut command, relay::watched());
    // Ctrl-C is for the job.
    sys::leave_terminal(&mut command);
    command.spawn().map_err(|error| io::Error::other(format!("cannot run {:?}: {error}", words[0])))
}

fn succeeds(words: &[String]) -> io::Result<bool> {
    let (mut child, start) = (spawn(words)?, Instant::now());
    while start.elapsed() < PATIENCE {
        if let Some(status) = child.try_wait()? {
            return Ok(status.success());
        }
        std::thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(1), crate::TICK));
    }
    child.kill().and_then(|()| child.wait())?;
    Err(io::Error::other(format!("{:?} has not ended in 10 minutes", words[0])))
}

/// A recipe's test of a whole save, with its values filled in.
#[derive(Clone)]
pub(crate) struct WholeTest {
    ends: Vec<(String, Regex)>,
    command: Option<Vec<String>>,
}

impl WholeTest {
    /// `None` if the recipe has none.
    pub(crate) fn of(fitted: &Fitted) -> Option<Self> {
        let whole = &fitted.recipe.whole;
        let ends = whole.ends.iter().filter_map(|(file, end)| {
            Some((fitted.text(file)?, fitted.regex(&format!(r"(?:{end})\z"))?))
        });
        let command = whole.command.as_ref().and_then(|words| fitted.words(words));
        Some(Self { ends: ends.collect(), command })
            .filter(|test| !test.ends.is_empty() || test.command.is_some())
    }

    pub(crate) fn holds(&self) -> io::Result<bool> {
        let ends_so = |(path, end): &(String, Regex)| {
            File::open(path)
                .and_then(|it| tail::end_of(&it, 0, END))
                .is_ok_and(|it| end.is_match(&it))
        };
        Ok(self.ends.iter().all(ends_so) && self.command.as_deref().map_or(Ok(true), succeeds)?)
    }
}

/// What a try has left.
pub(crate) struct Evidence<'a> {
    pub(crate) fitted: &'a Fitted,
    pub(crate) status: u8,
    /// The end of each of its streams.
    pub(crate) output: &'a [Vec<u8>],
    /// The files of the tests as they were before it, which are no evidence.
    pub(crate) before: &'a Listing,
}

impl Evidence<'_> {
    /// The files that the tests of a recipe name, as they are now.
    pub(crate) fn files(fitted: &Fitted) -> Listing {
        let tests = fitted.recipe.stopped.iter().chain(&fitted.recipe.finished);
        let names = tests.filter_map(|test| fitted.text(test.file.as_ref()?));
        names.filter_map(|name| Stamp::of(&name).map(|stamp| (name.into(), stamp))).collect()
    }

    /// Whether any of `tests` holds. One that names no status holds only with `usual`, if that is given.
    pub(crate) fn meets(&self, tests: &[Test], usual: Option<u8>) -> io::Result<bool> {
        let is_printed = |pattern: &String| {
            self.fitted
                .regex(pattern)
                .is_some_and(|it| self.output.iter().any(|end| it.is_match(end)))
        };
        let is_written = |name: &String| {
            let name = self.fitted.text(name).unwrap_or_default();
            Stamp::of(&name)
                .is_some_and(|now| self.before.get(std::path::Path::new(&name)) != Some(&now))
        };
        for Test { status, output, file, command } in tests {
            let has_status = match &status[..] {
                [] => usual.is_none_or(|usual| usual == self.status),
                named => named.contains(&self.status),
            };
            let run = |words: &Vec<String>| {
                self.fitted.words(words).map_or(Ok(false), |it| succeeds(&it))
            };
            if has_status
                && output.as_ref().is_none_or(is_printed)
                && file.as_ref().is_none_or(is_written)
                && command.as_ref().map_or(Ok(true), run)?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

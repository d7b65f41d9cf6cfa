//! Compares what a job has read with what is there now: [`Comparison`].

use std::fs::File;
use std::path::{Path, PathBuf};

use super::digest::{Stamp, digest};
use super::readings::{Contents, Kind, Reading, Readings};
use super::seen::STANDARD_INPUT;
use super::{Scope, listed};
use crate::observe::path_of;

/// A small file is read even if its stamp is as it was, since the clock of stamps is coarse.
const SMALL: u64 = 1 << 20;

/// So much is read before the start. The rest is checked beside the program.
const AT_THE_START: u64 = 64 << 20;

#[derive(Default)]
pub(super) struct Comparison {
    pub(super) differences: Vec<String>,
    /// The files that are as they were, or are `doubtful`, with their present stamps.
    pub(super) same: Vec<(PathBuf, Reading)>,
    pub(super) doubtful: Vec<Doubt>,
    /// The program may be about to read copies of these.
    pub(super) missing: Vec<(PathBuf, Contents)>,
    /// Those that differ, and how they count.
    pub(super) changed: Vec<(PathBuf, Kind)>,
}

/// A file that has been touched or copied, and is too large to be read at once.
pub(super) struct Doubt {
    pub(super) name: PathBuf,
    len: u64,
    digest: String,
}

impl Doubt {
    /// The difference, if there is one.
    pub(super) fn resolve(&self, goes_on: impl Fn() -> bool) -> Option<String> {
        match File::open(path_of(&self.name)).and_then(|file| digest(&file, self.len, goes_on)) {
            Ok(digest) => {
                (digest != self.digest).then(|| format!("{} has changed", describe(&self.name)))
            }
            Err(error) => Some(format!("{} cannot be read: {error}", describe(&self.name))),
        }
    }
}

pub(crate) fn describe(name: &Path) -> String {
    match name == Path::new(STANDARD_INPUT) {
        true => "standard input".to_owned(),
        false => format!("the input file {name:?}"),
    }
}

pub(super) fn stamp(name: &Path) -> Option<Stamp> {
    Stamp::of(&path_of(name).metadata().ok()?)
}

impl Comparison {
    /// `is_own` tells the files that the job has written to since.
    pub(super) fn of(saved: &Readings, scope: &Scope, is_own: impl Fn(&Path) -> bool) -> Self {
        let (mut found, mut room) = (Self::default(), AT_THE_START);
        for (name, was) in saved.variables.iter().filter(|(name, _)| scope.has_variable(name)) {
            let change = match (was, scope.variable(name)) {
                (Some(_), None) => "was set, and is not now",
                (None, Some(_)) => "was not set, and is now",
                (Some(was), Some(now)) if *was != now => "has changed",
                _ => continue,
            };
            found.differences.push(format!("the variable {name} {change}"));
        }
        if let Some(mut was) = saved.environment.clone() {
            let mut now = scope.environment();
            for variables in [&mut was, &mut now] {
                variables.retain(|name, _| {
                    scope.has_variable(name) && !saved.variables.contains_key(name)
                });
            }
            let changed = listed::changed(&was, &now);
            found
                .differences
                .extend(changed.iter().map(|name| format!("the variable {name} has changed")));
        }
        let folders = saved.folders.iter().filter(|entries| scope.has_file(&entries.folder.path()));
        found.differences.extend(folders.filter_map(|entries| entries.difference()));
        for (name, reading) in &saved.files {
            let name = name.path();
            if scope.has_file(&name) && !is_own(&name) {
                let outcome = found.compare_file(&name, reading, &mut room);
                found.changed.extend(outcome.is_err().then_some((name, reading.kind)));
                found.differences.extend(outcome.err());
            }
        }
        found
    }

    fn compare_file(&mut self, name: &Path, saved: &Reading, room: &mut u64) -> Result<(), String> {
        let differs = |how: &str| Err(format!("{} {how}", describe(name)));
        let (was, stamp) = match (&saved.contents, stamp(name)) {
            (None, Some(_)) => return differs("was not there, and is now"),
            (None, None) => {
                self.same.push((name.to_owned(), saved.clone()));
                return Ok(());
            }
            (Some(was), None) => {
                self.missing
                    .extend((saved.kind > Kind::Named).then(|| (name.to_owned(), was.clone())));
                return Ok(());
            }
            (Some(was), Some(stamp)) => (was, stamp),
        };
        let len = was.stamp.len;
        let has_grown = stamp.len > len && saved.kind == Kind::Streamed;
        if stamp.len != len && !has_grown {
            return differs("has changed");
        }
        match was.digest.clone().map(|digest| Doubt { name: name.to_owned(), len, digest }) {
            Some(doubt) if len.max(4096) <= *room && (len <= SMALL || stamp != was.stamp) => {
                *room -= len.max(4096);
                doubt.resolve(|| true).map_or(Ok(()), Err)?;
            }
            _ if stamp == was.stamp => {}
            Some(doubt) => self.doubtful.push(doubt),
            None => return differs("has been changed or touched before it could be read in full"),
        }
        let contents = Contents { stamp, digest: was.digest.clone().filter(|_| !has_grown) };
        self.same.push((name.to_owned(), Reading { contents: Some(contents), kind: saved.kind }));
        Ok(())
    }
}

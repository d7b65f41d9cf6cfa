//! Compares the results of an interrupted job with those of undisturbed runs: [`Baseline`].
//!
//! It only reads files, and as streams, so a result may be larger than memory.

mod bytes;
mod content;
mod fields;
mod log;
mod rows;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use self::fields::Evidence;
use self::log::{Log, Printed, Shapes};
use self::rows::Rows;
use super::{Difference, Doubt, Interruption, LeftOut, Part, Symptom};

/// What a job has left.
#[derive(Debug, Default)]
pub(super) struct Results {
    /// Each file that it wrote, by the name that the user knows, and where it is kept now.
    pub(super) files: BTreeMap<PathBuf, PathBuf>,
    /// The standard output of the run that finished.
    pub(super) printed: PathBuf,
    /// The standard output of its runs that were interrupted, and of those that earlier trials stopped.
    pub(super) printed_earlier: Vec<PathBuf>,
    /// The first of those runs that has saved a checkpoint.
    pub(super) first_saver: Option<usize>,
}

/// How one file is compared.
enum Method {
    Rows(Rows),
    /// But for the bytes near these offsets.
    Bytes(Vec<u64>),
    /// It differs too much by itself.
    None,
}

struct File {
    versions: Vec<PathBuf>,
    method: Method,
    /// Whether it may gain and lose lines by an interruption.
    is_log: bool,
    has_been_compared_as_log: bool,
}

/// What undisturbed runs have in common.
pub(super) struct Baseline {
    files: BTreeMap<PathBuf, File>,
    /// The files that only some of them write, such as those with a date in their name.
    passing: BTreeSet<PathBuf>,
    printed: Log,
    /// The best agreement of standard output so far.
    agreement: Option<log::Agreement>,
}

impl Baseline {
    /// With `is_strict`, no file is taken for a log.
    pub(super) fn learn(runs: &[Results], is_strict: bool) -> io::Result<Self> {
        let (mut files, mut passing) = (BTreeMap::new(), BTreeSet::new());
        for name in BTreeSet::from_iter(runs.iter().flat_map(|run| run.files.keys())) {
            let versions = runs.iter().map(|run| run.files.get(name).cloned());
            let Some(versions) = versions.collect::<Option<Vec<_>>>() else {
                passing.insert(name.clone());
                continue;
            };
            let method = match Method::learn(&versions) {
                Err(error) if content::is_damage(&error) => Method::None,
                method => method?,
            };
            let is_log = !is_strict && is_named_as_log(name);
            let file = File { versions, method, is_log, has_been_compared_as_log: false };
            files.insert(name.clone(), file);
        }
        let printed = learn_log(runs.iter().map(|run| &run.printed))?;
        Ok(Self { files, passing, printed, agreement: None })
    }

    /// Why an agreement with these runs would show nothing, if so.
    pub(super) fn doubt(&self) -> Option<Doubt> {
        let printed = self.agreement.map_or_else(|| self.printed.evidence(), |it| it.evidence);
        let (mut evidence, mut is_unexplained) = (printed, self.printed.noise.is_unexplained);
        for file in self.files.values() {
            let (shows, varies) = match &file.method {
                Method::Rows(rows) => (rows.evidence, rows.noise.is_unexplained),
                Method::Bytes(noise) if noise.is_empty() => (Evidence::Strong, false),
                Method::Bytes(_) => (Evidence::Weak, false),
                Method::None => (Evidence::None, !file.is_log),
            };
            (evidence, is_unexplained) = (evidence.max(shows), is_unexplained || varies);
        }
        match evidence {
            Evidence::None | Evidence::Weak if is_unexplained => Some(Doubt::DoesNotRepeat),
            Evidence::None if !self.passing.is_empty() => Some(Doubt::DoesNotRepeat),
            Evidence::None => Some(Doubt::NoResults),
            Evidence::Weak | Evidence::Strong => None,
        }
    }

    /// The first difference, in the files by their names and then in standard output.
    pub(super) fn difference(
        &mut self,
        found: &Results,
        by: Interruption,
    ) -> io::Result<Option<Difference>> {
        let within = |name: &PathBuf, it| Some(Difference { file: Some(name.clone()), ..it });
        for (name, file) in &mut self.files {
            let difference = match found.files.get(name).map(|found| file.difference(found)) {
                None => Some(Difference::of(Symptom::FileMissing)),
                Some(Err(error)) if content::is_damage(&error) => {
                    Some(Difference::of(Symptom::Damaged))
                }
                Some(difference) => difference?,
            };
            if let Some(difference) = difference {
                return Ok(within(name, difference));
            }
        }
        // A kill may leave a temporary file behind.
        let is_added = |name: &&PathBuf| !self.files.contains_key(*name) && !is_named_as_log(name);
        if by == Interruption::Stop
            && self.passing.is_empty()
            && let Some(name) = found.files.keys().find(is_added)
        {
            return Ok(within(name, Difference::of(Symptom::FileAdded)));
        }

        let earlier = found.printed_earlier.iter().map(|path| shapes(path));
        let earlier = earlier.collect::<io::Result<Vec<_>>>()?;
        let printed = Printed {
            earlier: &Vec::from_iter(&earlier),
            first_saver: found.first_saver.map(|index| &earlier[index]),
            last: &shapes(&found.printed)?,
            may_lack_lines: by == Interruption::Kill,
        };
        Ok(self.printed.compare(&printed).map(|it| self.note(it)).err())
    }

    fn note(&mut self, agreement: log::Agreement) {
        let best = self.agreement.into_iter().chain([agreement]);
        self.agreement = best.max_by_key(|it| (it.evidence, it.lines));
    }

    pub(super) fn compared_files(&self) -> Vec<PathBuf> {
        let compared = self.files.iter().filter(|(_, file)| !matches!(file.method, Method::None));
        compared.map(|(name, _)| name.clone()).collect()
    }

    pub(super) fn compared_lines(&self) -> usize {
        self.agreement.map_or(0, |agreement| agreement.lines)
    }

    pub(super) fn left_out(&self) -> Vec<LeftOut> {
        let fields = |noise: &fields::Noise| {
            Vec::from_iter(noise.examples.iter().map(|like| Part::Fields { like: like.clone() }))
        };
        let mut all = Vec::new();
        let mut add = |name: Option<&PathBuf>, parts: Vec<Part>| {
            all.extend(parts.into_iter().map(|part| LeftOut { file: name.cloned(), part }));
        };
        add(None, fields(&self.printed.noise));
        for (name, file) in &self.files {
            let mut parts = match &file.method {
                Method::Rows(rows) => {
                    let order = rows.any_order.as_ref().map(|_| Part::Order);
                    order.into_iter().chain(fields(&rows.noise)).collect()
                }
                Method::Bytes(noise) => Vec::from_iter(noise.first().map(|_| Part::Bytes)),
                Method::None => vec![Part::Whole],
            };
            parts.extend(file.has_been_compared_as_log.then_some(Part::LogLines));
            add(Some(name), parts);
        }
        self.passing.iter().for_each(|name| add(Some(name), vec![Part::Whole]));
        all
    }
}

impl Method {
    fn learn(versions: &[PathBuf]) -> io::Result<Self> {
        Ok(if content::is_binary(&versions[0])? {
            bytes::noise(versions)?.map_or(Self::None, Self::Bytes)
        } else {
            Rows::learn(versions)?.map_or(Self::None, Self::Rows)
        })
    }
}

impl File {
    fn difference(&mut self, found: &Path) -> io::Result<Option<Difference>> {
        let rows = match &self.method {
            Method::Rows(rows) => rows,
            Method::Bytes(noise) => return bytes::difference(&self.versions[0], found, noise),
            Method::None => return Ok(None),
        };
        let difference = rows.difference(&self.versions, found)?;
        if difference.is_none() || !self.is_log {
            return Ok(difference);
        }
        self.has_been_compared_as_log = true;
        // All runs have written to the one file, so it stands for the earlier ones and for the last.
        let all = shapes(found)?;
        let printed =
            Printed { earlier: &[&all], first_saver: None, last: &all, may_lack_lines: true };
        Ok(learn_log(self.versions.iter())?.compare(&printed).err())
    }
}

/// As `run.log`, `log.txt`, `solver_log` and `logs/a.txt` are. A compressed file is no log.
fn is_named_as_log(name: &Path) -> bool {
    let near = Vec::from_iter(name.iter().rev().take(2).map(|it| it.to_string_lossy()));
    let mut words = near.iter().flat_map(|part| part.split(|c: char| !c.is_alphabetic()));
    let is_a_table =
        name.extension().is_some_and(|it| ["gz", "csv", "tsv"].map(Some).contains(&it.to_str()));
    !is_a_table && words.any(|word| ["log", "logs", "logfile"].contains(&&*word.to_lowercase()))
}

fn shapes(path: &Path) -> io::Result<Shapes> {
    content::log(path).map(Shapes::of)
}

fn learn_log<'a>(versions: impl Iterator<Item = &'a PathBuf>) -> io::Result<Log> {
    Ok(Log::learn(versions.map(|path| shapes(path)).collect::<io::Result<_>>()?))
}

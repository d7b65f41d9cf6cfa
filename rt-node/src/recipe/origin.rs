//! The arguments and the inputs from which a save was made: [`Origin`].
//!
//! Other arguments get another run's folder, but find the same save. So this is kept in the working folder, under a
//! name that follows from the recipe's `saves`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use rt_core::text::printable;
use rt_policy::recipe::{Context, Fitted};
use serde::{Deserialize, Serialize};

use super::files::{Globs, Listing};
use super::{Place, start};
use crate::Error;
use crate::named_files::{Fingerprint, Likeness, NamedFiles, Word, words_of};
use crate::stored::{self, Durability};

const FOLDER: &str = ".qoe/save-origins";

/// A save is recognised by so many of its files, and so much of each. More would hold up a stop.
const SAMPLED_FILES: usize = 4;
const SAMPLED_MIB: u64 = 4;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    words: Vec<Word>,
    files: NamedFiles,
    /// The files that seemed inputs until they changed during the last try. The user may have edited them.
    overwritten: Vec<PathBuf>,
    /// Whether that try has done the work.
    is_finished: bool,
    /// Some files of the save, if the last try was seen to end.
    left: Option<Vec<(PathBuf, Fingerprint)>>,
}

/// A recipe that ships knows its program's input, and has many options that may change.
fn path(fitted: &Fitted) -> Option<PathBuf> {
    let Globs(saves) = Globs::new(fitted, &fitted.recipe.saves);
    let name = format!("{:016x}.json", stored::digest(&saves));
    (fitted.name.is_none() && !saves.is_empty()).then(|| Path::new(FOLDER).join(name))
}

fn words(fitted: &Fitted, place: &Place) -> Vec<Word> {
    words_of(&fitted.command_without_resume(), &|name| place.files().variable(name))
}

fn arguments(words: &[Word]) -> Vec<&Word> {
    words.iter().filter(|word| !word.is_program).collect()
}

impl Origin {
    /// That of the last try which has had the saves of `fitted`.
    pub(super) fn read(fitted: &Fitted) -> Result<Option<Self>, Error> {
        path(fitted).map_or(Ok(None), |path| stored::read(&path))
    }

    pub(crate) fn store(&self, fitted: &Fitted) -> Result<(), Error> {
        let Some(path) = path(fitted) else { return Ok(()) };
        fs::create_dir_all(FOLDER).map_err(Error::of(format!("make {FOLDER:?}")))?;
        stored::write(&path, self, Durability::Synced)
    }

    /// That of a try which starts now, and goes on from a save of the origin `before` if that is given.
    pub(super) fn begin(fitted: &Fitted, place: &Place, before: Option<Self>) -> Option<Self> {
        path(fitted)?;
        let words = words(fitted, place);
        let mut outputs = before.map_or_else(BTreeSet::new, |before| before.files.outputs);
        let scratch = Globs::new(fitted, &fitted.recipe.scratch);
        let own = [start::globs(fitted), scratch].map(|globs| globs.list().unwrap_or_default());
        let is_own = |path: &PathBuf| own.iter().any(|listing| listing.contains_key(path));
        outputs.extend(words.iter().map(|word| word.path.clone()).filter(is_own));
        let files = NamedFiles::at_start(&words, outputs, None);
        Some(Self { words, files, overwritten: Vec::new(), is_finished: false, left: None })
    }

    /// Takes note of the files that the running try has written. Says whether there are new ones.
    pub(crate) fn notice_writes(&mut self) -> bool {
        let written = self.files.notice_writes();
        self.overwritten.extend_from_slice(&written);
        !written.is_empty()
    }

    pub(crate) fn end(&mut self, fitted: &Fitted, is_finished: bool) {
        self.is_finished = is_finished;
        self.notice_writes();
        self.files.forget_absent_outputs();
        let saves = Globs::new(fitted, &fitted.recipe.saves).list().unwrap_or_default();
        let sample =
            |path: PathBuf| Fingerprint::of(&path, Some(SAMPLED_MIB)).map(|print| (path, print));
        self.left = Some(saves.into_keys().take(SAMPLED_FILES).filter_map(sample).collect());
    }

    /// Whether a run without qoe has written `saves` since, so that nothing is known of them.
    pub(super) fn is_superseded(&self, saves: &Listing) -> bool {
        let is_there = |(path, print): &(PathBuf, Fingerprint)| {
            saves.contains_key(path) && print.compare(path) != Likeness::Different
        };
        self.left.as_ref().is_some_and(|left| !left.iter().any(is_there))
    }

    /// How the command of `fitted` differs from that of the save. It completes "the save".
    pub(super) fn difference(&self, fitted: &Fitted, place: &Place) -> Option<String> {
        let words = words(fitted, place);
        // A mended program may go on with unfinished work, but would pass finished work off as its own.
        if let Some(program) = self.rebuilt(&words).filter(|_| self.is_finished) {
            return Some(format!("is of a run that finished before {program:?} was changed"));
        }
        let (then, now) = (arguments(&self.words), arguments(&words));
        let other_arguments = || {
            let texts = Vec::from_iter(then.iter().map(|word| word.text.as_str()));
            Some(format!("was made with other arguments: `{}`", printable(texts.join(" "))))
        };
        if then.len() != now.len() {
            return other_arguments();
        }
        then.iter().zip(now).find_map(|(then, now)| {
            let likeness = self.files.inputs.get(&then.path).map(|it| it.print.compare(&now.path));
            match likeness {
                _ if then.prefix != now.prefix => other_arguments(),
                Some(Likeness::Same) => None,
                _ if then.path != now.path && then.text != now.text => other_arguments(),
                Some(Likeness::Different) => {
                    Some(format!("was made before {:?} was changed", now.path))
                }
                _ => None,
            }
        })
    }

    /// The first program among `words` that is not what it was.
    fn rebuilt<'a>(&self, words: &'a [Word]) -> Option<&'a Path> {
        let is_program = |word: &&Word| word.is_program;
        let mut pairs = self.words.iter().filter(is_program).zip(words.iter().filter(is_program));
        pairs.find_map(|(then, now)| {
            let likeness = self.files.inputs.get(&then.path)?.print.compare(&now.path);
            (likeness == Likeness::Different).then_some(now.path.as_path())
        })
    }

    /// The changes that do not prevent a resume, and that may yet matter.
    pub(super) fn warnings(&self, fitted: &Fitted, place: &Place) -> Vec<String> {
        let words = words(fitted, place);
        let rebuilt =
            self.rebuilt(&words).map(|it| format!("the program {it:?} has changed since the save"));
        let overwritten = self.overwritten.iter().map(|path| {
            format!(
                "{path:?} has changed during the last try, and so counts as an output; if it is an \
                 input that you have edited, start afresh with QOE_RESUME=never"
            )
        });
        rebuilt.into_iter().chain(overwritten).collect()
    }
}

#[test]
fn version_1_is_read() {
    let origin: Origin =
        stored::decode(include_bytes!("../../tests/samples/save-origin-v1.json")).unwrap();
    let texts = Vec::from_iter(arguments(&origin.words).iter().map(|word| word.text.as_str()));
    assert_eq!(texts, ["job.sh", "in.txt"]);
    assert_eq!(origin.left.unwrap()[0].0, Path::new("state.ckp"));
}

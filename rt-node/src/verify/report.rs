//! What a verification has found: [`Report`].

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::Serialize;

/// The verdict, and all that it rests on.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// Whether the program resumes to the same results.
    #[serde(flatten)]
    pub verdict: Verdict,
    /// What was done and compared.
    #[serde(flatten)]
    pub record: Record,
}

/// What a verification has done and compared.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Record {
    /// The seed of the moments of the interruptions.
    pub seed: u64,
    /// The recipe by which the program was resumed, if it has one.
    pub recipe: Option<String>,
    /// How many undisturbed runs have finished.
    pub undisturbed_runs: usize,
    /// The trials that came to an outcome, in order.
    pub trials: Vec<Trial>,
    /// Whether the time ran out before the last trial.
    pub out_of_time: bool,
    /// The files that were compared.
    pub files: Vec<PathBuf>,
    /// How many lines of standard output were compared.
    pub printed_lines: usize,
    /// What was not compared.
    pub left_out: Vec<LeftOut>,
    /// The files and folders that the copy lacks, as they are too large.
    pub not_copied: Vec<PathBuf>,
}

/// Whether the program resumes to the same results.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "verdict", content = "finding", rename_all = "snake_case")]
pub enum Verdict {
    /// It did, after stops and after kills.
    Agree,
    /// It did not.
    Differ(Fault),
    /// There is no evidence either way.
    CannotTell(Doubt),
}

impl Verdict {
    /// Changes each text that is quoted from the program.
    pub(super) fn edit_quotes(&mut self, edit: impl Fn(&str) -> String) {
        let quotes: Vec<&mut String> = match self {
            Self::Differ(Fault::Result(it)) => {
                it.undisturbed.iter_mut().chain(&mut it.resumed).collect()
            }
            Self::Differ(Fault::Failed(it)) | Self::CannotTell(Doubt::FailsUndisturbed(it)) => {
                it.said.iter_mut().collect()
            }
            Self::CannotTell(Doubt::Refused { message }) => vec![message],
            _ => Vec::new(),
        };
        quotes.into_iter().for_each(|quote| *quote = edit(quote));
    }
}

/// What went wrong in the last trial.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "what", rename_all = "snake_case")]
pub enum Fault {
    /// A result is not that of the undisturbed runs.
    Result(Difference),
    /// A run failed after an interruption.
    Failed(Failed),
    /// A run did not end.
    Hung {
        /// How long it was given.
        waited_s: f64,
    },
}

/// Why there is no evidence.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "what", rename_all = "snake_case")]
pub enum Doubt {
    /// The program fails although nothing has interrupted it.
    FailsUndisturbed(Failed),
    /// No process of the command links qoe, and it has no recipe.
    Unlinked,
    /// The command sets `QOE_POLICY` itself, so its checkpoints cannot be steered.
    OwnPolicy,
    /// The program writes to the user's own folder, by a path that could not be led into the copy.
    WritesToOriginal {
        /// What it had open.
        file: PathBuf,
    },
    /// No written file matches a pattern of the user's.
    NoSuchOutput {
        /// As it was given.
        pattern: String,
    },
    /// It writes no file, and prints no value at its end.
    NoResults,
    /// Its results differ between undisturbed runs.
    DoesNotRepeat,
    /// It finished each time before it could be interrupted and resumed.
    NeverResumed {
        /// The last warning that it logged, which may say why it saved nothing.
        warning: Option<String>,
    },
    /// It declined to resume.
    Refused {
        /// Its own words.
        message: String,
    },
    /// The time ran out before both a stop and a kill had been tried.
    OutOfTime,
    /// The caller has called the verification off.
    Cancelled,
}

/// A run that did not succeed.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Failed {
    /// Its exit status, or 128 and the number of the signal that ended it.
    pub status: i32,
    /// The last lines of its standard error.
    pub said: Vec<String>,
}

/// The first place at which a result differs.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    /// The file, or `None` for standard output.
    pub file: Option<PathBuf>,
    /// The line, from 1. For standard output and logs, it is that of an undisturbed run.
    pub line: Option<u64>,
    /// In a binary file, the offset.
    pub byte: Option<u64>,
    /// What an undisturbed run has there.
    pub undisturbed: Option<String>,
    /// What the resumed run has there.
    pub resumed: Option<String>,
    /// What the difference looks like.
    pub symptom: Symptom,
}

impl Difference {
    pub(super) fn of(symptom: Symptom) -> Self {
        Self { file: None, line: None, byte: None, undisturbed: None, resumed: None, symptom }
    }
}

/// What a difference looks like, which hints at its cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Symptom {
    /// A value is another.
    Value,
    /// A number differs only in its last digits.
    LastDigits,
    /// The first line of the file comes again.
    HeaderAgain,
    /// There are more rows or bytes.
    Longer,
    /// There are fewer rows or bytes.
    Shorter,
    /// The same rows come in another order.
    Order,
    /// A gzip file cannot be decompressed.
    Damaged,
    /// A file was not written.
    FileMissing,
    /// A file was written that no undisturbed run writes.
    FileAdded,
}

/// A part of the results that was not compared.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LeftOut {
    /// The file, or `None` for standard output.
    pub file: Option<PathBuf>,
    /// Which part of it.
    #[serde(flatten)]
    pub part: Part,
}

/// Which part of a result was not compared.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "part", rename_all = "snake_case")]
pub enum Part {
    /// Fields that differ between undisturbed runs.
    Fields {
        /// The first line that has them, with `*` in their place.
        like: String,
    },
    /// The order of the rows, which differs between undisturbed runs.
    Order,
    /// A few bytes that differ between undisturbed runs.
    Bytes,
    /// All of it, as it differs too much between undisturbed runs.
    Whole,
    /// The lines that a log has gained or lost by the interruptions.
    LogLines,
    /// All of it, as it lies outside the copy.
    Outside,
}

/// How a run is ended from outside.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Interruption {
    /// It is asked to save and stop.
    Stop,
    /// It is killed with no warning.
    Kill,
}

/// One job, from a fresh start through interruptions of one kind to its end.
#[derive(Clone, Debug, Serialize)]
pub struct Trial {
    /// How its runs were ended.
    pub by: Interruption,
    /// The modes in which its checkpoints were made.
    pub modes: BTreeSet<String>,
    /// How many runs were ended.
    pub interruptions: usize,
    /// How many of them were killed while a checkpoint was being written.
    pub in_mid_save: usize,
    /// How many runs went on from a checkpoint.
    pub resumes: usize,
    /// How it came out.
    pub outcome: Outcome,
}

/// How a trial came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Its results are those of the undisturbed runs.
    Agrees,
    /// Its results differ, or one of its runs failed or hung.
    Differs,
    /// A run declined to resume.
    Refused,
    /// It finished with no resume, each time that it was tried.
    NeverResumed,
}

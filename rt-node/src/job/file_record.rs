//! What a run's folder keeps of the files that its job's command names: [`FileRecord`].

use std::path::{Path, PathBuf};
use std::process::Command;

use rt_control::Time;
use rt_policy::recipe::CommandLine;
use serde::{Deserialize, Serialize};

use super::buffering::variable;
use crate::Error;
use crate::named_files::{Likeness, NamedFiles, words_of};
use crate::stored::{self, Durability};

const NAME: &str = "named-files.json";

/// Each task of an array reads so much of each input, which may be a huge one that all share.
const MOST_MIB: u64 = 256;

/// The times of files are coarser than the clock.
const COARSENESS_S: f64 = 1.0;

/// It is written when a try starts, and again when that has ended.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct FileRecord {
    pub(crate) files: NamedFiles,
    pub(crate) is_finished: bool,
    /// The programs, scripts and standard input that have changed while it ran. That counts as the user's edit
    /// once. If it happens in the next try too, the job is what writes them.
    disturbed: Vec<PathBuf>,
    /// When the first try began and the last ended, in seconds since 1970.
    began_s: f64,
    ended_s: Option<f64>,
}

impl FileRecord {
    /// One that is damaged counts as none, as in a folder of release 0.1.
    pub(crate) fn read(dir: &Path) -> Option<Self> {
        stored::read(&dir.join(NAME)).ok().flatten()
    }

    pub(super) fn write(&self, dir: &Path) -> Result<(), Error> {
        stored::write(&dir.join(NAME), self, Durability::Cached)
    }

    /// That of a try of `command` that starts now in the run's folder `dir`. It also gives the programs, scripts
    /// and standard input that have changed since an unfinished try there.
    pub(super) fn begin(
        dir: &Path,
        command: &Command,
        stdin: Option<&Path>,
    ) -> (Self, Vec<PathBuf>) {
        let (mut before, mut began_s) = (NamedFiles::default(), Time::now().seconds());
        let last = Self::read(dir);
        let disturbed = last.as_ref().map(|last| last.disturbed.clone()).unwrap_or_default();
        if let Some(mut last) = last.filter(|last| !last.is_finished) {
            if last.ended_s.is_none() {
                last.end(false);
            }
            (before, began_s) = (last.files, last.began_s);
        }
        let words = [command.get_program()].into_iter().chain(command.get_args());
        let line = CommandLine {
            words: words.map(|word| word.to_string_lossy().into_owned()).collect(),
            stdin: stdin.map(|path| path.to_string_lossy().into_owned()),
            output: None,
        };
        let mut words = words_of(&line, &|name| variable(command, name)?.into_string().ok());
        words.iter_mut().for_each(|word| word.is_only_read &= !disturbed.contains(&word.path));
        let files = NamedFiles::at_start(&words, before.outputs, Some(MOST_MIB));
        let edited = before.inputs.into_iter().filter(|(path, input)| {
            let is_still_read = input.is_only_read && files.inputs.contains_key(path);
            is_still_read && input.print.compare(path) == Likeness::Different
        });
        let edited = edited.map(|(path, _)| path).collect();
        (Self { files, is_finished: false, disturbed: Vec::new(), began_s, ended_s: None }, edited)
    }

    pub(super) fn end(&mut self, is_finished: bool) {
        self.files.notice_writes();
        self.files.forget_absent_outputs();
        let written = self.files.inputs.iter().filter(|(path, it)| !it.print.is_untouched(path));
        self.disturbed = written.map(|(path, _)| path.clone()).collect();
        (self.is_finished, self.ended_s) = (is_finished, Some(Time::now().seconds()));
    }

    /// Whether the job was under way at the `time` of a file.
    pub(crate) fn spans(&self, time: Time) -> bool {
        (self.began_s - COARSENESS_S..=self.ended_s.unwrap_or(f64::MAX)).contains(&time.seconds())
    }
}

#[test]
fn version_1_is_read() {
    let record: FileRecord =
        stored::decode(include_bytes!("../../tests/samples/named-files-v1.json")).unwrap();
    let input = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&input, "7\n").unwrap();
    assert_eq!(
        record.files.inputs[Path::new("in.txt")].print.compare(input.path()),
        Likeness::Same
    );
    assert!(record.is_finished);
}

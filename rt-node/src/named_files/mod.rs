//! The files that a job's command names, told apart into inputs and outputs: [`NamedFiles`].
//!
//! From outside, a program cannot be seen to read. So a file counts as an input if it is there when a try starts,
//! and is left alone until that has ended.

mod fingerprint;
mod shell;
mod words;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub(crate) use self::fingerprint::{Fingerprint, Likeness};
pub(crate) use self::words::{Word, words_of};

/// An update of the system, or another node's copy of it, is no change of a job's inputs.
const OF_THE_SYSTEM: [&str; 9] =
    ["/bin", "/dev", "/etc", "/lib", "/lib64", "/proc", "/sbin", "/sys", "/usr"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Input {
    pub(crate) print: Fingerprint,
    /// As for its [`Word`].
    pub(crate) is_only_read: bool,
}

/// Its paths are from the job's working folder, which is this process's whenever it is made or changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct NamedFiles {
    pub(crate) inputs: BTreeMap<PathBuf, Input>,
    /// While a try runs, these include all that it may yet create.
    pub(crate) outputs: BTreeSet<PathBuf>,
}

impl NamedFiles {
    /// The files of `words` at the start of a try, of which these `outputs` are known. At most `most_mib` of each
    /// input are read.
    pub(crate) fn at_start(
        words: &[Word],
        outputs: BTreeSet<PathBuf>,
        most_mib: Option<u64>,
    ) -> Self {
        let mut files = Self { inputs: BTreeMap::new(), outputs };
        for Word { path, is_only_read, .. } in words {
            let is_known = files.inputs.contains_key(path) || files.outputs.contains(path);
            if is_known || OF_THE_SYSTEM.iter().any(|folder| path.starts_with(folder)) {
                continue;
            }
            if let Some(print) = Fingerprint::of(path, most_mib) {
                files.inputs.insert(path.clone(), Input { print, is_only_read: *is_only_read });
            } else {
                files.outputs.insert(path.clone());
            }
        }
        files
    }

    /// Counts the inputs that were written since the start of the try as outputs, and gives them.
    pub(crate) fn notice_writes(&mut self) -> Vec<PathBuf> {
        let written = self
            .inputs
            .extract_if(.., |path, input| !input.is_only_read && !input.print.is_untouched(path));
        let written = Vec::from_iter(written.map(|(path, _)| path));
        self.outputs.extend(written.iter().cloned());
        written
    }

    /// Forgets the outputs that a try has not made. The user may yet supply them as inputs.
    pub(crate) fn forget_absent_outputs(&mut self) {
        self.outputs.retain(|path| path.is_file());
    }
}

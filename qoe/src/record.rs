//! What a folder remembers of finished runs, and what follows for the next: [`Record`], in `run.json`.

use std::path::Path;
use std::{fs, io};

use rt_checkpoint::Fence;
use serde::{Deserialize, Serialize};

use crate::environment::Resume;
use crate::inputs::Readings;
use crate::problem::Problem;

const FILE: &str = "run.json";
const SPARE: &str = "run.spare.json";
const VERSION: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Record {
    /// The batch job that last used the folder.
    job: Option<String>,
    /// The problems that this job has finished here, or without a job the last.
    finished: Vec<Finished>,
    /// Whether the checkpoints in the folder are those of a run that finished.
    pub(crate) spent: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Finished {
    /// As version 1 has it.
    Digest(String),
    Read {
        problem: Problem,
        read: Readings,
    },
}

#[derive(Serialize, Deserialize)]
struct Stored<R> {
    version: u32,
    #[serde(flatten)]
    record: R,
}

/// What to do with a folder's checkpoints.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Plan {
    Resume,
    /// They are of a finished run, and that was perhaps of this very problem.
    Retire {
        is_same: bool,
    },
    SetAside,
    /// An earlier attempt of this job finished this problem.
    Skip,
}

impl Record {
    /// Plans an attempt at a problem, and becomes what the folder is to remember once the plan has been
    /// carried out. `is_this` recognises the problem, and is told whether it must be sure.
    pub(crate) fn begin(
        &mut self,
        is_this: impl Fn(&Finished, bool) -> bool,
        job: Option<&str>,
        restarted: bool,
        resume: Resume,
    ) -> Plan {
        // A restarted job may come to this step for the first time, and find another job's record.
        let same_job = self.job.as_deref() == job;
        let again = restarted && same_job;
        if again && self.finished.iter().any(|finished| is_this(finished, true)) {
            return Plan::Skip;
        }
        let is_same = self.spent && self.finished.last().is_some_and(|last| is_this(last, false));
        self.finished.retain(|finished| same_job && job.is_some() && !is_this(finished, false));
        self.job = job.map(str::to_owned);
        match (std::mem::take(&mut self.spent), resume) {
            (true, Resume::Force) => Plan::Resume,
            (true, _) => Plan::Retire { is_same },
            (false, Resume::Never) if !again => Plan::SetAside,
            (false, _) => Plan::Resume,
        }
    }

    pub(crate) fn finish(&mut self, problem: Finished) {
        self.finished.push(problem);
        self.spent = true;
    }

    /// A folder without the file has an empty record. If the spare had to be used, a warning comes with it.
    pub(crate) fn read(dir: &Path) -> Result<(Self, Option<String>), String> {
        let (path, spare) = (dir.join(FILE), dir.join(SPARE));
        match Self::read_file(&path) {
            Ok(record) => Ok((record, None)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok((Self::default(), None)),
            Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                Err(format!("{path:?} has {error}; upgrade qoe to use this folder"))
            }
            Err(error) => match Self::read_file(&spare) {
                Ok(record) => Ok((
                    record,
                    Some(format!("cannot read {path:?}, so its spare copy is used: {error}")),
                )),
                Err(_) => Err(format!(
                    "cannot read {path:?}: {error}; remove it, and the newest checkpoint is used"
                )),
            },
        }
    }

    /// The error is of the kind `Unsupported` for a later version.
    fn read_file(path: &Path) -> io::Result<Self> {
        let bytes = fs::read(path)?;
        match serde_json::from_slice::<Stored<()>>(&bytes)?.version {
            1..=VERSION => Ok(serde_json::from_slice(&bytes)?),
            other => {
                Err(io::Error::new(io::ErrorKind::Unsupported, format!("format version {other}")))
            }
        }
    }

    /// Removes the file and its spare, which needs no free space.
    pub(crate) fn forget(dir: &Path, fence: &Fence) -> Result<(), String> {
        [SPARE, FILE].map(|name| dir.join(name)).iter().try_for_each(|path| {
            remove(path, fence)
                .map_err(|error| format!("cannot change or remove {path:?}: {error}"))
        })
    }

    /// Replaces the file atomically and durably. The spare goes first, so that it is never the older one.
    pub(crate) fn write(&self, dir: &Path, fence: &Fence) -> io::Result<()> {
        let json = serde_json::to_vec(&Stored { version: VERSION, record: self })?;
        let spare = dir.join(SPARE);
        // On a disk that is nearly full, this makes room for the file itself.
        fence.write(&spare, &json).or_else(|_| remove(&spare, fence))?;
        fence.write(&dir.join(FILE), &json)
    }
}

fn remove(path: &Path, fence: &Fence) -> io::Result<()> {
    match fence.remove(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is(digest: &str) -> impl Fn(&Finished, bool) -> bool {
        move |finished, _| *finished == Finished::Digest(digest.into())
    }

    fn after_finishing(digest: &str, job: Option<&str>) -> Record {
        let mut record = Record::default();
        assert_eq!(record.begin(is(digest), job, false, Resume::Auto), Plan::Resume);
        record.finish(Finished::Digest(digest.to_owned()));
        record
    }

    #[test]
    fn only_the_restart_of_the_job_that_finished_a_step_skips_it() {
        let begin = |job, restarted| {
            after_finishing("a", Some("7")).begin(is("a"), job, restarted, Resume::Auto)
        };
        assert_eq!(begin(Some("7"), true), Plan::Skip);
        assert_eq!(begin(Some("7"), false), Plan::Retire { is_same: true });
        assert_eq!(begin(Some("8"), true), Plan::Retire { is_same: true });
    }

    #[test]
    fn steps_that_share_a_folder_are_each_remembered() {
        let mut record = after_finishing("a", Some("7"));
        assert_eq!(
            record.begin(is("b"), Some("7"), false, Resume::Auto),
            Plan::Retire { is_same: false }
        );
        assert_eq!(record.begin(is("a"), Some("7"), true, Resume::Auto), Plan::Skip);
        assert_eq!(record.begin(is("b"), Some("7"), true, Resume::Auto), Plan::Resume);
    }

    #[test]
    fn never_holds_on_a_jobs_first_attempt_at_the_step_only() {
        let mut record = Record::default();
        assert_eq!(record.begin(is("a"), Some("7"), true, Resume::Never), Plan::SetAside);
        assert_eq!(record.begin(is("a"), Some("7"), true, Resume::Never), Plan::Resume);
        assert_eq!(record.begin(is("a"), Some("7"), false, Resume::Never), Plan::SetAside);
    }

    #[test]
    fn each_version_is_read_and_a_later_one_refused() {
        let dir = tempfile::tempdir().unwrap();
        let sample = include_str!("../tests/samples/run-v1.json");
        fs::write(dir.path().join(FILE), sample).unwrap();
        let (record, _) = Record::read(dir.path()).unwrap();
        assert_eq!(record, after_finishing("a", Some("7")));
        record.write(dir.path(), rt_checkpoint::Folder::lock(&dir).unwrap().fence()).unwrap();
        assert_eq!(Record::read(dir.path()), Ok((record, None)));
        fs::write(dir.path().join(FILE), include_str!("../tests/samples/run-v2.json")).unwrap();
        let (record, _) = Record::read(dir.path()).unwrap();
        assert!(
            matches!(&record.finished[..], [Finished::Read { read, .. }] if read.has_file("mesh.txt".as_ref()))
        );
        fs::write(dir.path().join(FILE), r#"{"version": 3}"#).unwrap();
        assert!(Record::read(dir.path()).unwrap_err().contains("upgrade"));
    }
}

//! All that a supervisor must hand on to the next: [`State`], in `state.json`.

use std::collections::BTreeMap;

use rt_policy::share::{Amounts, Arbiter, Budget, JobState};
use serde::{Deserialize, Serialize};

use super::link::{Desired, UniqueId};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct State {
    pub(super) host: Option<String>,
    pub(super) boot: Option<String>,
    /// What there was while no job ran. Later, their memory would count as another's.
    pub(super) machine: Amounts,
    /// Whether the last supervisor has seen all jobs end.
    pub(super) is_concluded: bool,
    /// How many jobs have been given up since the last conclusion.
    pub(super) given_up: u64,
    pub(super) arbiter: Arbiter,
    /// Those of the jobs file, and the added ones that have not ended.
    pub(super) jobs: BTreeMap<String, StoredJob>,
    /// The file's reservations that have been made, each with a digest of how it was written.
    pub(super) reservations: BTreeMap<String, u64>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct StoredJob {
    pub(super) submission: UniqueId,
    /// `None` for a job that was added.
    pub(super) entry: Option<Digests>,
    /// It is stored before the keeper is started, and removed once the arbiter has heard of its end.
    pub(super) attempt: Option<Attempt>,
    pub(super) end: Option<JobState>,
    /// Whether it has ended unfinished, with no way to resume.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) would_start_over: bool,
}

/// Digests of a job as the jobs file has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Digests {
    /// Its command, folder and environment.
    pub(super) work: u64,
    /// The same, with its folder as seen from the supervisor's, which holds when both have moved.
    pub(super) moved_work: Option<u64>,
    /// What it asks for.
    pub(super) needs: u64,
}

impl Digests {
    pub(super) fn is_same_work(&self, now: &Self) -> bool {
        self.work == now.work || self.moved_work == now.moved_work
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Attempt {
    #[serde(rename = "ticket")]
    pub(super) id: UniqueId,
    /// How many came before it.
    pub(super) number: u32,
    #[serde(rename = "wish")]
    pub(super) desired: Desired,
}

impl State {
    pub(super) fn new(budget: &Budget, machine: Amounts) -> Self {
        Self {
            host: None,
            boot: None,
            machine,
            is_concluded: false,
            given_up: 0,
            arbiter: Arbiter::new(budget, machine),
            jobs: BTreeMap::new(),
            reservations: BTreeMap::new(),
        }
    }

    pub(super) fn attempts(&self) -> impl Iterator<Item = (&String, &Attempt)> {
        self.jobs.iter().filter_map(|(name, job)| Some((name, job.attempt.as_ref()?)))
    }
}

/// What tells this run of the kernel from any other.
pub(super) fn boot() -> Option<String> {
    procfs::sys::kernel::random::boot_id().ok()
}

#[cfg(test)]
mod tests {
    use rt_policy::share::{Ending, JobSpec, Profile};

    use super::super::folder::Folder;
    use super::super::record::Record;
    use super::*;
    use crate::stored::read;

    #[test]
    fn a_folder_of_version_1_is_read() {
        let folder = Folder(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/share-v1").into());
        let state: State = read(&folder.state()).unwrap().unwrap();
        assert_eq!(state.jobs["done"].end, Some(JobState::Finished));
        assert_eq!(state.arbiter.reservations().count(), 1);

        let (name, attempt) = state.attempts().next().unwrap();
        let record = |id| Record::read(&folder.record(name), id);
        assert_eq!(record(attempt.id).unwrap().outcome.unwrap().ending(), Ending::Finished);
        assert_eq!(record(UniqueId::new()), None, "it is of another attempt");
        assert_eq!(read::<JobSpec>(&folder.spec(name)).unwrap().unwrap().command, ["sleep", "2"]);
        assert!(read::<Profile>(&folder.profile("true")).unwrap().is_some());
    }
}

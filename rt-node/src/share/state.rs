//! All that a supervisor must hand on to the next: [`State`], in `state.json`.

use std::collections::{BTreeMap, HashSet};
use std::ops::Bound;

use rt_policy::share::{Amounts, Arbiter, Array, Budget, JobState};
use serde::{Deserialize, Serialize};

use super::link::{Desired, UniqueId};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct State {
    /// How many [changes](Change) it includes.
    #[serde(default)]
    pub(super) serial: u64,
    pub(super) host: Option<String>,
    pub(super) boot: Option<String>,
    /// What there was while no job ran. Later, their memory would count as another's.
    pub(super) machine: Amounts,
    /// Whether the last supervisor has seen all jobs end.
    pub(super) is_concluded: bool,
    /// How many jobs have been given up since the last conclusion.
    pub(super) given_up: u64,
    pub(super) arbiter: Arbiter,
    /// Those of the jobs file, and the added ones until they are forgotten.
    pub(super) jobs: BTreeMap<String, StoredJob>,
    /// The file's reservations that have been made, each with a digest of how it was written.
    pub(super) reservations: BTreeMap<String, u64>,
}

/// A state that is cut down to some jobs, each of which is gone unless it is there.
#[derive(Serialize, Deserialize)]
pub(super) struct Change {
    pub(super) names: HashSet<String>,
    pub(super) state: State,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct StoredJob {
    /// Its command, as it is shown.
    #[serde(default)]
    pub(super) command: Option<String>,
    pub(super) submission: UniqueId,
    /// `None` for a job that was added.
    pub(super) entry: Option<Digests>,
    /// It is stored before the keeper is started, and removed once the arbiter has heard of its end.
    pub(super) attempt: Option<Attempt>,
    pub(super) end: Option<JobState>,
    /// Whether it has ended unfinished, with no way to resume.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) would_start_over: bool,
    /// Whether it was taken out of the jobs file before it had ended, so that its work is no longer wanted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_withdrawn: bool,
    /// What its `on_end` is to be told, from its end until that command has been started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) untold: Option<Untold>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Untold {
    pub(super) end: JobState,
    pub(super) exit_status: Option<u8>,
    pub(super) reason: String,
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
            serial: 0,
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

    /// The job `name`, or the tasks of that array.
    pub(super) fn named<'a>(
        &'a self,
        name: &'a str,
    ) -> impl Iterator<Item = (&'a String, &'a StoredJob)> {
        let from = self.jobs.range::<str, _>((Bound::Included(name), Bound::Unbounded));
        from.take_while(move |(job, _)| job.starts_with(name))
            .filter(move |(job, _)| Array::covers(name, job))
    }

    /// What there is now of the jobs of these `names`, and of all that is no job's.
    pub(super) fn excerpt(&mut self, names: HashSet<String>) -> Change {
        let jobs =
            names.iter().filter_map(|name| Some((name.clone(), self.jobs.get(name)?.clone())));
        let state = Self {
            host: self.host.clone(),
            boot: self.boot.clone(),
            jobs: jobs.collect(),
            arbiter: self.arbiter.excerpt(|name| names.contains(name)),
            reservations: self.reservations.clone(),
            ..*self
        };
        Change { names, state }
    }

    /// Becomes the state that the last of these `changes` was taken from.
    pub(super) fn absorb(&mut self, changes: impl IntoIterator<Item = Change>) {
        let (mut arbiters, mut forgotten) = (Vec::new(), HashSet::new());
        for Change { names, state } in changes {
            let State {
                serial,
                host,
                boot,
                machine,
                is_concluded,
                given_up,
                arbiter,
                jobs,
                reservations,
            } = state;
            (self.serial, self.host, self.boot, self.machine) = (serial, host, boot, machine);
            (self.is_concluded, self.given_up, self.reservations) =
                (is_concluded, given_up, reservations);
            names.iter().for_each(|name| _ = self.jobs.remove(name));
            self.jobs.extend(jobs);
            forgotten.extend(names);
            arbiter.states().for_each(|(name, _)| _ = forgotten.remove(name));
            arbiters.push(arbiter);
        }
        self.arbiter.absorb(arbiters, |name| forgotten.contains(name));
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
    use rt_policy::share::{Ending, Profile};

    use super::super::description::Description;
    use super::super::folder::Folder;
    use super::super::record::Record;
    use super::super::store;
    use super::*;
    use crate::stored::read;

    #[test]
    fn a_folder_of_version_2_is_read_with_its_changes() {
        let folder = Folder(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/share-v2").into());
        let state = store::read(&folder).0.unwrap().unwrap();
        let ends = ["done", "fails", "sweep:1", "sweep:2"].map(|name| state.jobs[name].end);
        assert_eq!(ends, [Some(JobState::Finished), Some(JobState::GivenUp), None, None]);
        assert_eq!(state.attempts().next().unwrap().0, "sweep:1");
        assert_eq!(state.arbiter.job("sweep:1").unwrap().gpus, ["0"]);

        let description = Description::read(&folder, "sweep:2").unwrap();
        let command = description.command("sweep:2", &description.spec.command);
        let raw = command.get_envs().find(|(name, _)| *name == "RAW").and_then(|it| it.1);
        assert_eq!(raw.unwrap().as_encoded_bytes(), b"\xff");
        assert_eq!(description.context.unwrap().traits.umask, 0o027);
    }

    #[test]
    fn a_folder_of_version_1_is_read() {
        let folder = Folder(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/share-v1").into());
        let state = store::read(&folder).0.unwrap().unwrap();
        assert_eq!(state.jobs["done"].end, Some(JobState::Finished));
        assert_eq!(state.arbiter.reservations().count(), 1);

        let (name, attempt) = state.attempts().next().unwrap();
        let record = |id| Record::read(&folder.record(name), id);
        assert_eq!(record(attempt.id).unwrap().outcome.unwrap().ending(), Ending::Finished);
        assert_eq!(record(UniqueId::new()), None, "it is of another attempt");
        assert_eq!(Description::read(&folder, name).unwrap().spec.command, ["sleep", "2"]);
        assert!(read::<Profile>(&folder.profile("true")).unwrap().is_some());
    }
}

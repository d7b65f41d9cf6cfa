//! What a supervisor leaves for the next: its state, the log of changes, and the queued jobs.

use std::fs;
use std::time::Duration;

use rt_core::Moment;
use rt_node::share::{fuzzing, stored_jobs};
use rt_policy::share::{Ending, Observation};

use super::{first_line_and_rest, folder_with};
use crate::checks::accepted;
use crate::seeds::{files, in_checkout};

/// Soon after the samples were made, in seconds since 1970.
const SOON_AFTER: u64 = 1_798_780_500;

/// The first line is the state, and the others are its changes. A supervisor goes on from them,
/// until its jobs have ended.
pub(crate) fn state(bytes: &[u8]) -> bool {
    let (state, changes) = first_line_and_rest(bytes);
    let dir = folder_with(&["state.json"], state);
    fs::write(dir.path().join("changes.jsonl"), changes).unwrap();
    if accepted(stored_jobs(dir.path())).is_none() {
        return false;
    }
    let mut arbiter = fuzzing::arbiter(dir.path()).unwrap().unwrap();
    arbiter.adopt();
    let observations = [Observation::Silent, Observation::Ended(Ending::Finished)];
    for (second, observation) in (SOON_AFTER..).zip(observations) {
        let names = Vec::from_iter(arbiter.states().map(|(name, _)| name.to_owned()));
        let seen = names.iter().map(|name| (name.as_str(), observation.clone()));
        arbiter.step(Moment::ORIGIN + Duration::from_secs(second), seen);
    }
    true
}

pub(crate) fn states() -> Vec<Vec<u8>> {
    let read = |name| fs::read_to_string(in_checkout("rt-node/tests/samples").join(name)).unwrap();
    let (state, changes) = (read("share-v2/state.json"), read("share-v2/changes.jsonl"));
    // One change at a time keeps a seed short. Each is made the first.
    let changed = changes.lines().zip(2..).map(|(change, serial)| {
        let first = change.replace(&format!("\"serial\":{serial},"), "\"serial\":2,");
        format!("{state}\n{first}\n")
    });
    changed.chain([read("share-v1/state.json")]).map(Vec::from).collect()
}

pub(crate) fn queued_job(bytes: &[u8]) -> bool {
    let dir = folder_with(&[], &[]);
    fs::create_dir(dir.path().join("specs")).unwrap();
    fs::write(dir.path().join("specs/sweep.json"), bytes).unwrap();
    accepted(fuzzing::command(dir.path(), "sweep:1")).is_some()
}

pub(crate) fn queued_jobs() -> Vec<Vec<u8>> {
    files(&["rt-node/tests/samples/share-v1/specs", "rt-node/tests/samples/share-v2/specs"])
}

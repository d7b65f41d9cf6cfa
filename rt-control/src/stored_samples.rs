//! What a job of each released version says and leaves, which every later command must understand.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::protocol::{decode_reply, encode_reply};
use crate::{
    Address, Entry, Error, Kind, Mailbox, Request, Sample, State, WorkUnit, logs, read_status,
};

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples").join(name)
}

/// Fields may have been added, and nothing else.
#[track_caller]
fn assert_still_written(line: &str, written: &[u8]) {
    fn holds(all: &Value, part: &Value) -> bool {
        match (all, part) {
            (_, Value::Object(fields)) => fields.iter().all(|(name, it)| holds(&all[name], it)),
            (Value::Array(all), Value::Array(part)) => {
                all.len() == part.len() && all.iter().zip(part).all(|(all, part)| holds(all, part))
            }
            _ => all == part,
        }
    }
    let now = serde_json::from_slice(written).unwrap();
    assert!(holds(&now, &serde_json::from_str(line).unwrap()), "{line}\nhas become\n{now}");
}

#[test]
fn each_message_of_version_1_is_read_and_written() {
    for line in fs::read_to_string(sample("control-v1/requests.jsonl")).unwrap().lines() {
        assert_still_written(line, &Request::decode(line.as_bytes()).unwrap().encode());
    }
    for line in fs::read_to_string(sample("control-v1/replies.jsonl")).unwrap().lines() {
        let reply = decode_reply(line.as_bytes()).map_err(|error| error.to_string());
        assert_still_written(line, &encode_reply(reply));
    }
    let later = decode_reply(br#"{"version":2,"status":{"name":["another","shape"]}}"#);
    assert!(matches!(later, Err(Error::Garbled(why)) if why.contains("version 2")));
}

#[test]
fn a_job_of_version_1_is_found_by_its_socket_and_by_its_mailbox() {
    let address = Address::parse("qoe/1/1000/0/9b3d2e47/4242/5c1f").unwrap();
    assert_eq!((address.user, address.process), (1000, 4242));

    let dir = tempfile::tempdir().unwrap();
    let place = dir.path().join("requests/8812.0");
    fs::create_dir_all(&place).unwrap();
    fs::write(place.join("1-a.request"), r#"{"version":1,"request":"status"}"#).unwrap();
    Mailbox::of(dir.path(), "8812.0").serve(|request| Err(format!("{request:?}")));
    let reply = fs::read_to_string(place.join("1-a.reply")).unwrap();
    assert_eq!(reply, "{\"version\":1,\"error\":\"Status\"}\n");
}

#[test]
fn each_line_of_the_logs_of_version_1_is_read_and_written() {
    for run in ["linked", "unlinked", "supervisor"] {
        let log = |name| fs::read_to_string(sample("logs-v1").join(run).join(name)).unwrap();
        let unversioned = |line: &str| line.replacen(r#""version":1,"#, "", 1);
        for line in log("events.jsonl").lines().map(unversioned) {
            let entry = Entry::parse(line.as_bytes()).unwrap();
            assert_still_written(&line, &serde_json::to_vec(&entry).unwrap());
        }
        for line in log("samples.jsonl").lines().map(unversioned) {
            let sample: Sample = serde_json::from_str(&line).unwrap();
            assert_still_written(&line, &serde_json::to_vec(&sample).unwrap());
        }
    }
}

#[test]
fn the_logs_of_version_1_are_read() {
    let read = |name| read_status(&sample("logs-v1").join(name)).unwrap();
    let linked = read("linked");
    assert_eq!(
        (linked.kind, linked.state, linked.exit_status),
        (Kind::Linked, State::Stopped, Some(75))
    );
    assert_eq!(
        (linked.progress.done, linked.progress.total, linked.usage.cpu_limit_cores),
        (Some(10452.0), Some(1e7), Some(0.05))
    );
    assert_eq!(
        linked.checkpoints.newest.map(|it| (it.generation, it.bytes)),
        Some((4, Some(326_474)))
    );
    assert_eq!(linked.decision.unwrap().text, "the user set cpu=5%");

    let unlinked = read("unlinked");
    assert_eq!((unlinked.kind, unlinked.state), (Kind::Unlinked, State::Failed));
    assert_eq!(
        (unlinked.progress.done, unlinked.progress.unit),
        (Some(3.0), Some(WorkUnit::Output))
    );

    let supervisor = read("supervisor");
    assert_eq!((supervisor.kind, supervisor.jobs[0].state), (Kind::Supervisor, State::Finished));
    assert_eq!(supervisor.decision.unwrap().text, "nap: finished");
    let mut heaps = Vec::new();
    let heap = |sample: Sample| sample.jobs()[0].allocation?.heap_bytes;
    logs::samples(&sample("logs-v1/supervisor"), u64::MAX, |it| heaps.push(heap(it))).unwrap();
    assert_eq!(heaps, [Some(32 << 20), Some(32 << 20), None]);
}

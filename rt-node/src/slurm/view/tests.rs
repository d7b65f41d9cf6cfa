//! What a folder and the queue come to together, when either is behind the other.

use super::*;

fn state(phase: Option<Phase>, row: &str) -> State {
    let record = phase.map(|phase| Record { phase, restarts: 1, ..Record::default() });
    let listed = Row::parse(&format!("7|{row}|N/A|N/A|1:00|n1|None|(null)|"));
    let unlisted = if row == "absent" { Seen::Absent } else { Seen::Unknown };
    // As does a program that exits with 0 when it is preempted.
    let own = Status { state: State::Finished, ..Status::default() };
    judge(record.as_ref(), listed.as_ref().map_or(unlisted, Seen::Listed), Some(&own)).0
}

#[test]
fn only_the_attendant_can_say_that_a_job_has_finished() {
    for (phase, row, shown) in [
        (None, "PENDING|0", State::Queued),
        (None, "unknown", State::Queued),
        (None, "CANCELLED|0", State::Stopped),
        (None, "COMPLETED|0", State::Failed),
        (Some(Phase::Running), "RUNNING|1", State::Running),
        (Some(Phase::Running), "PENDING|1", State::Running),
        (Some(Phase::Running), "PENDING|2", State::Queued),
        (Some(Phase::Running), "SUSPENDED|1", State::Suspended),
        (Some(Phase::Running), "COMPLETED|1", State::Killed),
        (Some(Phase::Running), "absent", State::Killed),
        (Some(Phase::Stopping), "COMPLETING|2", State::Stopping),
        (Some(Phase::Requeued), "RUNNING|1", State::Queued),
        (Some(Phase::Requeued), "COMPLETING|2", State::Queued),
        (Some(Phase::Requeued), "CANCELLED|2", State::Stopped),
        (Some(Phase::Requeued), "absent", State::Stopped),
        (Some(Phase::Finished), "RUNNING|1", State::Finished),
        (Some(Phase::Finished), "PENDING|2", State::Finished),
        (Some(Phase::Failed), "PENDING|2", State::Queued),
    ] {
        assert_eq!(state(phase, row), shown, "{phase:?} and {row}");
    }
}

#[test]
fn a_folder_of_version_1_is_read() {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/slurm-v1");
    let array = look_offline(&dir).unwrap();
    let tasks = Vec::from_iter(array.jobs.iter().map(|task| (&*task.name, task.state)));
    assert_eq!((&*array.name, array.state), ("sweep", State::Queued));
    assert_eq!(tasks, [("1", State::Failed), ("2", State::Queued)]);
    let (submitted, record) = (Submitted::read(&dir), Record::read(&dir.join("1")));
    assert_eq!((submitted.unwrap().unwrap().work, record.unwrap().unwrap().fruitless), (0, 2));
    assert!(array.jobs[0].message.as_ref().unwrap().starts_with("given up"));
}

#[test]
fn a_folder_of_a_later_version_is_not_guessed_at() {
    for file in ["submission.json", "slurm.json"] {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join(file), r#"{"version":2,"content":[]}"#).unwrap();
        let status = look(dir.path(), None).unwrap();
        assert_eq!(status.state, State::Unknown);
        assert!(status.message.unwrap().ends_with("format version 2; upgrade qoe"));
    }
}

#[test]
fn a_job_of_another_cluster_is_shown_as_its_folder_has_it() {
    let cluster = Some("north".to_owned());
    let submitted = Submitted { job: "7".to_owned(), cluster, ..Submitted::default() };
    let record = Record { job: "7".to_owned(), time: Time::at(1.0), ..Record::default() };
    let asked_on = |cluster: &str, row: &str| {
        let mut queue = Queue::default();
        (queue.cluster, queue.as_of) = (Some(cluster.to_owned()), Time::at(2.0));
        queue.rows.extend(Row::parse(row).map(|row| (row.id.clone(), row)));
        let status = single("d".as_ref(), Some(&submitted), Some(record.clone()), None, &queue);
        status.map(|it| (it.state, it.warning.is_some_and(|it| it.text.contains("cluster north"))))
    };
    for row in ["", "7|COMPLETED|0|N/A|N/A|1:00|n1|None|(null)|"] {
        assert_eq!(asked_on("north", row), Some((State::Killed, false)));
        assert_eq!(asked_on("south", row), Some((State::Running, true)));
    }
}

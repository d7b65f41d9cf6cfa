//! The samples are what Slurm 22.05 wrote of one set of jobs.

use std::fs;

use super::*;
use crate::input::real_input;
use crate::model::Start;
use crate::replay::{Scheduler, Setup};

const SACCT: &str = include_str!("samples/sacct.txt");
const SWF_ROW: &str = "1 50 5 60 2 57.25 -1 4 600 1024 1 1 1 -1 -1 -1 -1 -1\n";

fn parse(text: impl AsRef<[u8]>) -> Result<Log, Error> {
    parse_in(|| Ok(TimeZone::UTC), text)
}

fn parse_in(zone: FindZone, text: impl AsRef<[u8]>) -> Result<Log, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    read_into(file.path(), zone, Tally::new(false))
}

/// Submission, work and estimate in seconds, tasks, cores and MiB, in order.
fn facts(log: &Log) -> Vec<[u64; 6]> {
    let facts = log.jobs.iter().map(|job| {
        let [submit, work, estimate] =
            [job.submit - Time::ZERO, job.work, job.estimate].map(|it| it.as_millis() / 1000);
        [submit, work, estimate, job.tasks.into(), job.total().cpu / 1000, job.total().memory >> 20]
    });
    let mut facts = Vec::from_iter(facts);
    facts.sort_unstable();
    facts
}

fn skipped(log: &Log) -> Vec<(&str, usize, usize)> {
    log.skipped.iter().map(|it| (it.reason, it.rows, it.first_line.unwrap_or(0))).collect()
}

#[test]
fn slurms_logs_all_give_the_same_jobs() {
    let sweep = [1, 2, 86_400, 1, 1, 200];
    let (mesh, after, slow) =
        ([0, 3, 600, 2, 4, 2048], [5, 4, 4, 1, 2, 1500], [21, 64, 64, 1, 1, 100]);
    let jobs =
        [mesh, sweep, sweep, sweep, after, [21, 4, 300, 1, 1, 100], slow, [36, 8, 300, 1, 1, 100]];
    let sacct = parse(SACCT).unwrap();
    let completed = parse(include_str!("samples/completed.txt")).unwrap();
    let resaved = parse(SACCT.replace("mesh | fine", "mesh").replace('|', ";")).unwrap();
    for log in [&sacct, &completed, &resaved] {
        assert_eq!(facts(log), jobs);
        assert_eq!(
            (log.interrupted, log.without_estimate, log.mean_wait),
            (2, 1, Some(Span::secs(2)))
        );
    }
    assert_eq!(skipped(&sacct), [("a step of a job", 10, 3), ("still running", 1, 19)]);
    assert_eq!(skipped(&completed), [("no run time", 1, 1)]);
    // In gigabytes, sacct rounds memory.
    let raw = facts(&parse(include_str!("samples/sacct-raw.txt")).unwrap());
    assert_eq!(Vec::from_iter(raw.iter().map(|it| &it[..5])), jobs.each_ref().map(|it| &it[..5]));
    let twice = parse(SACCT.repeat(2)).unwrap();
    assert_eq!(facts(&twice), jobs);
    assert!(skipped(&twice).contains(&("the same as an earlier row", 8, 22)));
}

#[test]
fn sacct_has_many_ways_to_write_a_value() {
    let text = "JobID|Submit|Start|Elapsed|Timelimit|NCPUS|NNodes|ReqMem|AllocTRES|\n\
        1|2026-03-01T00:00:00|2026-03-01T00:00:00|2-00:00:01|Partition_Limit|2K|3|1Gc||\n\
        2+1|2026-03-01T00:00:01|2026-03-01T00:00:01|01:02|UNLIMITED|4|2|1.50Gn||\n\
        3|2026-03-01T00:00:02|2026-03-01T00:00:02|00:00:09|00:01:00|1|1|0?|cpu=8,gres/gpu=1,mem=4G,node=1|\n\
        4_[1-9%2]|2026-03-01T00:00:03|Unknown|00:00:00|00:01:00|1|1-2|0n||\n\
        5|2026-03-01T00:00:03|None|00:00:00|INVALID|0|1|||\n";
    let log = parse(text).unwrap();
    let jobs = [
        [0, 172_801, 172_801, 2048, 2048, 2048 << 10],
        [1, 62, 62, 2, 4, 3072],
        [2, 9, 60, 1, 8, 4096],
    ];
    assert_eq!(facts(&log), jobs);
    assert_eq!(skipped(&log), [("never started", 2, 5)]);
}

#[test]
fn a_job_holds_what_slurm_gave_it_and_not_what_it_asked_for() {
    let whole_node = [[0, 60, 60, 1, 128, 2048]];
    let sacct =
        "JobID|Submit|Elapsed|AllocCPUS|NNodes|ReqTRES\n1|0|01:00|128|1|cpu=1,mem=2G,node=1";
    assert_eq!(facts(&parse(sacct).unwrap()), whole_node);
    let completed = "JobId=1 Name=fit elapsed=5 JobState=COMPLETED StartTime=2026-03-01T00:00:00 \
        EndTime=2026-03-01T00:01:00 NodeCnt=1 ProcCnt=128 WorkDir=/fits start=3 \
        Tres=cpu=1,mem=2G,node=1 SubmitTime=2026-03-01T00:00:00";
    assert_eq!(facts(&parse(completed).unwrap()), whole_node);
}

#[test]
fn a_resized_job_goes_on_without_a_wait_and_a_revoked_one_ran_elsewhere() {
    let text = "JobID|State|Submit|Start|Elapsed|NCPUS\n\
        1|RESIZING|100|110|00:20|4\n1|NODE_FAIL+|100|130|00:30|2\n2|REVOKED|100|110|00:20|4\n";
    let log = parse(text).unwrap();
    assert_eq!(facts(&log), [[0, 20, 20, 4, 4, 0], [30, 30, 30, 2, 2, 0]]);
    assert_eq!((log.mean_wait, log.interrupted), (Some(Span::secs(5)), 1));
    assert_eq!(skipped(&log), [("ran on another cluster", 1, 4)]);
}

#[test]
fn a_job_in_parts_counts_once_with_or_without_a_line_for_the_whole() {
    let row = |(submit, run, status): (i32, u32, u8)| {
        format!("7 {submit} 0 {run} 2 -1 -1 2 90 -1 {status} 1 1 -1 -1 -1 -1 -1\n")
    };
    let parts = [(5, 10, 2), (-1, 20, 2), (-1, 30, 3)].map(row).concat();
    for text in [row((5, 60, 1)) + &parts, parts] {
        assert_eq!(facts(&parse(text).unwrap()), [[0, 60, 90, 2, 2, 0]]);
    }
}

#[test]
fn the_header_gives_the_processors_or_else_the_nodes() {
    let cores = |header: &str| parse(format!("{header}\n{SWF_ROW}")).unwrap().cores;
    assert_eq!(cores("; MaxNodes: 16\n; MaxProcs: 128 (96 32)\n;"), Some(128));
    assert_eq!(cores("; MaxNodes: 16\n; MaxProcs: -1"), Some(16));
}

#[test]
fn a_long_log_reads_the_same_in_any_encoding() {
    let text =
        format!("; MaxProcs: 64\n{}{}", SWF_ROW.repeat(3000), SWF_ROW.replace(" 60 ", " -1 "));
    let log = parse(&text).unwrap();
    assert_eq!(
        (log.jobs.len(), log.cores, facts(&log)[0]),
        (3000, Some(64), [0, 60, 600, 4, 4, 4])
    );
    assert_eq!(skipped(&log), [("no run time", 1, 3002)]);
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n").trim_end());
    assert!(
        parse(Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes))).unwrap() == log
    );
}

#[test]
fn a_table_can_give_every_term_of_a_lease() {
    let text = "Submit,Runtime,Cores,Memory,Reserved start,Immediate,Image,Image size,Price,Deadline,Preemptable\n\
        2026-03-02 09:00:00,1h,4,8GiB,2026-03-02T12:00:00+01:00,,a,2GiB,,,\n\
        2026/03/02 09:01,00:02:00,0.5,,,yes,a,,$3,2026-03-03,no\n";
    let log = parse(text).unwrap();
    assert_eq!(facts(&log), [[0, 3600, 3600, 4, 4, 8192], [60, 120, 120, 1, 0, 0]]);
    let [first, second] = [0, 1].map(|job| log.jobs[job].terms());
    assert_eq!(
        first.start,
        Start::Reserved { earliest: Time::secs(7200), latest: Time::secs(7200) }
    );
    assert_eq!((second.start, second.price, second.preemptable), (Start::Immediate, 3.0, false));
    assert_eq!((second.deadline, second.image), (Some(Time::secs(15 * 3600)), Some(0)));
    assert_eq!((&log.images[..], log.omissions().len()), (&[Bytes::mib(2048)][..], 0));
    let misspelt = parse(text.replace("Deadline", "Dedline")).unwrap();
    assert_eq!(misspelt.omissions(), ["Columns that are not used: `Dedline`."]);
}

#[test]
fn a_bad_log_is_refused_with_its_line_and_cause() {
    let table = |row| format!("submit,runtime,cores\n0s,1h,1\n{row}\n");
    let cases = [
        (format!("{SWF_ROW}\n1 2 3\n"), Some(3), "ends after field 3"),
        (SWF_ROW.replace("600", "6O0") + SWF_ROW, Some(1), "field 9, `6O0`"),
        (SWF_ROW.replace("600", "nan"), Some(1), "field 9"),
        (SWF_ROW.replace(" 60 ", " 1e30 "), Some(1), "100 years"),
        (SWF_ROW.replace(" 60 ", " 0 "), None, "no job that ran; no run time: 1"),
        (SACCT.replace("00:01:04", "a while"), Some(13), "`a while` is no value of Elapsed"),
        (SACCT.replace("Submit|", "Group|"), Some(1), "no field Submit"),
        (SACCT.split_once('\n').unwrap().1.to_owned(), Some(1), "names the fields"),
        ("JobID    JobName  AllocCPUS\n".to_owned(), Some(1), "table for people"),
        ("JobId=1 Name=cut".to_owned(), Some(1), "no SubmitTime"),
        (table("02/03/2026,1h,1"), Some(3), "no date"),
        (table("2 Mar 2026,1h,1"), Some(3), "`2 Mar 2026` is no date"),
        (
            "submit,runtime,cores,price\n0s,1h,1,$2\n0s,1h,1,2 €".to_owned(),
            Some(3),
            "another currency",
        ),
        (table("0s,1:30,1"), Some(3), "could be hours or minutes"),
        (table("2026-03-02,1h,1"), Some(3), "mixed"),
        ("Dear diary\n".to_owned(), None, "no log of jobs"),
        ("x".repeat(600_000), None, "a line is longer"),
        (String::new(), None, "empty"),
    ];
    for (text, line, cause) in cases {
        let error = parse(text).unwrap_err();
        assert!(error.line() == line && error.cause().contains(cause), "{error}");
    }
}

#[test]
fn the_runs_of_a_folder_up_to_a_finish_are_one_job() {
    let dir = tempfile::tempdir().unwrap();
    let write = |run: &str, log: &str, lines: &[(u32, &str)]| {
        let line = |(minute, fields): &(u32, &str)| {
            format!("{{\"version\":1,\"time\":\"2026-03-02T09:{minute:02}:00Z\",{fields}}}\n")
        };
        fs::create_dir_all(dir.path().join(run)).unwrap();
        fs::write(dir.path().join(run).join(log), String::from_iter(lines.iter().map(line)))
            .unwrap();
    };
    let (started, ended) = (r#""event":"started""#, r#""event":"ended","status":0"#);
    let stopped = r#""event":"ended","status":75"#;
    write(
        "jobs/a",
        "events.jsonl",
        &[(0, started), (2, stopped), (10, started), (13, ended), (20, started)],
    );
    write(
        "jobs/a",
        "samples.jsonl",
        &[(1, r#""elapsed_s":60,"cpu_s":150,"resident_bytes":3145728"#)],
    );
    write("jobs/b", "events.jsonl", &[(6, started), (7, ended)]);
    let queued = r#""event":"decision","job":"b","reason":"queued""#;
    write("", "events.jsonl", &[(0, r#""event":"started","kind":"supervisor""#), (4, queued)]);
    let log = read(dir.path()).unwrap();
    assert_eq!(facts(&log), [[0, 300, 300, 1, 3, 3], [240, 60, 60, 1, 1, 0]]);
    assert_eq!(skipped(&log), [("not finished", 1, 0)]);
}

#[test]
fn kth_gives_the_waits_of_an_independent_replay() {
    let Some(path) = real_input("KTH-SP2-1996-2.1-cln.swf.gz") else { return };
    let log = read(&path).unwrap();
    assert_eq!((log.jobs.len(), log.cores), (28_467, Some(100)));
    let wait = |scheduler| Setup::default().run(scheduler, &log, 100).unwrap().mean_wait_s;
    assert_eq!(format!("{:.2}", wait(Scheduler::Fcfs)), "389861.06");
    let easy = wait(Scheduler::Easy);
    assert!((easy / 6804.97 - 1.0).abs() < 0.02, "{easy}");
}

//! The samples are what Slurm 22.05 wrote of two sets of jobs. Its JSON is without the fields that do not count.

use std::fs;

use jiff::tz::TimeZone;

use super::*;
use crate::input::real_input;
use crate::model::Start;
use crate::replay::{Scheduler, Setup};

const SACCT: &str = include_str!("samples/sacct.txt");
const TABLE: &str = include_str!("samples/sacct-table.txt");
const JSON: &str = include_str!("samples/sacct.json");
const SWF_ROW: &str = "1 50 5 60 2 57.25 -1 4 600 1024 1 1 1 -1 -1 -1 -1 -1\n";

fn parse(text: impl AsRef<[u8]>) -> Result<Log, Error> {
    parse_in(|| Ok(TimeZone::UTC.into()), text)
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
fn sacct_gives_the_same_jobs_in_each_of_its_forms() {
    let task = [1, 2, 2, 1, 1, 200];
    let jobs = [[0, 2, 600, 2, 4, 2048], [0, 3, 86_400, 1, 2, 100], task, task];
    let bars = include_str!("samples/sacct-broken-lines.txt");
    let delimited = [",", ";", "\t", ":", " ", "-", "@@", "<sep>"].map(|it| bars.replace('|', it));
    let stripped = String::from_iter(TABLE.lines().map(|line| format!("{}\n", line.trim_end())));
    let others = [bars, TABLE, &stripped, JSON, &JSON.repeat(2), &JSON.replace('\n', "")];
    for text in delimited.iter().map(String::as_str).chain(others) {
        let log = parse(text).unwrap_or_else(|error| panic!("{error}\n{text}"));
        assert_eq!((&facts(&log)[..], log.mean_wait), (&jobs[..], Some(Span::secs(2))), "{text}");
    }
}

#[test]
fn free_text_may_hold_anything_wherever_it_stands() {
    let mut rng = fastrand::Rng::with_seed(1);
    let titles = ["JobID", "Submit", "Elapsed", "State", "AllocCPUS", "JobName", "Constraints"];
    for _ in 0..300 {
        let mut order = Vec::from_iter(0..titles.len());
        rng.shuffle(&mut order);
        let mut text = Vec::from_iter(order.iter().map(|at| titles[*at])).join("|") + "\n";
        for id in ["1", "2", "3"] {
            let mut free = || {
                String::from_iter(
                    (0..rng.usize(..4)).map(|_| ["a", "|b", "\nc", ", d"][rng.usize(..4)]),
                )
            };
            let cells = [id, "2026-03-02T09:00:00", "00:01:00", "FAILED", "8", &free(), &free()];
            text += &(Vec::from_iter(order.iter().map(|at| cells[*at])).join("|") + "\n");
        }
        let log = parse(&text).unwrap_or_else(|error| panic!("{error}\n{text}"));
        assert_eq!(facts(&log), [[0, 60, 60, 8, 8, 0]; 3], "{text}");
    }
}

#[test]
fn other_fields_show_which_free_text_holds_the_delimiter() {
    let text = "JobID|Submit|Elapsed|NCPUS|SubmitLine|SystemCPU|Timelimit|TimelimitRaw|TotalCPU|WorkDir\n\
        1|1772442000|00:01:00|1|a|b|00:00:00|UNLIMITED|UNLIMITED|00:00.015|/tmp";
    assert_eq!(facts(&parse(text).unwrap()), [[0, 60, 60, 1, 1, 0]]);
}

#[test]
fn sacct_s_table_may_overflow_and_cut_what_does_not_count() {
    let text = b"JobID JobName              Submit    Elapsed  Timelimit NCPUS\n\
        ----- ------- ------------------- ---------- ---------- -----\n\
        1     matri\xc3+ 2026-03-02T09:00:00 10-00:00:00 14-00:00:+     2\n";
    assert_eq!(facts(&parse(text).unwrap()), [[0, 864_000, 1_209_600, 2, 2, 0]]);
}

#[test]
fn later_releases_of_slurm_write_numbers_as_objects_and_states_as_lists() {
    let job = |id: u8, state: &str, start: u32, limit: &str| {
        format!(
            r#"{{"job_id": {id}, "state": {{"current": [{state}]}}, "required": {{"CPUs": 2}},
            "time": {{"submission": 100, "start": {start}, "end": 900, "elapsed": 60, "limit": {limit}}}}}"#
        )
    };
    let jobs = [
        job(1, r#""TIMEOUT""#, 100, r#"{"set": true, "infinite": false, "number": 5}"#),
        job(2, r#""PENDING", "REQUEUED""#, 100, r#"{"set": false, "infinite": true, "number": 9}"#),
        job(3, r#""CANCELLED""#, 0, "null"),
    ];
    let log = parse(format!("[{}]", jobs.join(","))).unwrap();
    assert_eq!(facts(&log), [[0, 60, 60, 2, 2, 0], [0, 60, 300, 2, 2, 0]]);
    assert_eq!((log.interrupted, skipped(&log)), (2, vec![("never started", 1, 0)]));
}

#[test]
fn local_times_across_a_change_of_the_clocks_give_the_right_lengths() {
    let in_europe = |text: String| {
        parse_in(|| Ok(TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap().into()), text)
    };
    let wait_and_run = |day: &str, times: [&str; 3], elapsed: &str| {
        let times = times.map(|time| format!("2026-{day}T{time}:00")).join("|");
        let log =
            in_europe(format!("JobID|Submit|Start|End|Elapsed|NCPUS\n1|{times}|{elapsed}|1"))?;
        let minutes = [log.mean_wait.unwrap(), log.jobs[0].work].map(|it| it.as_millis() / 60_000);
        Ok::<_, Error>((minutes, log.omissions().concat().contains("may be off")))
    };
    assert_eq!(wait_and_run("03-29", ["01:50", "01:50", "03:10"], ""), Ok(([0, 20], false)));
    assert_eq!(wait_and_run("10-25", ["01:00", "01:50", "03:10"], ""), Ok(([50, 140], false)));
    assert_eq!(wait_and_run("10-25", ["01:00", "02:50", "02:10"], ""), Ok(([110, 20], false)));
    assert_eq!(wait_and_run("10-25", ["01:00", "02:50", "03:10"], "20:00"), Ok(([170, 20], false)));
    assert_eq!(wait_and_run("10-25", ["01:00", "01:50", "02:10"], ""), Ok(([50, 20], true)));
    let skipped = wait_and_run("03-29", ["02:30", "03:30", "04:00"], "").unwrap_err();
    assert!(skipped.remedy().contains("TZ="), "{skipped}");
    let table = "submit,runtime,cores\n25.10.2026 02:50,1s,1\n25.10.2026 02:10,1s,1\n";
    assert_eq!(in_europe(table.to_owned()).unwrap().span().as_secs(), 1200);
}

#[test]
fn dates_are_read_in_the_usual_spellings() {
    let spellings = [
        ["02.03.2026 09:00:00", "25.03.2026 14:30:00"],
        ["2.3.26 9:00", "25.3.26, 14:30"],
        ["02/03/2026 09:00", "25/03/2026 14:30"],
        ["3/2/2026 9:00 AM", "3/25/2026 2:30:00 PM"],
        ["2 Mar 2026 09:00", "25-MAR-2026 14:30"],
        ["March 2, 2026 09:00", "Wed Mar 25 14:30:00 2026"],
        ["2026-03-02 09:00:00 UTC", "2026-03-25 15:30:00 +0100"],
    ];
    for [first, last] in spellings {
        let table = format!("submit;runtime;cores\n{first};1h;1\n{last};1h;1");
        let sacct = format!("JobID,Submit,Elapsed,NCPUS\n1,\"{first}\",60,1\n2,\"{last}\",60,1");
        for text in [table, sacct] {
            let span = parse(&text).map(|log| log.span().as_secs());
            assert_eq!(span, Ok(23 * 86_400 + 19_800), "{text}");
        }
    }
}

#[test]
fn a_jobs_price_may_be_for_each_core_and_hour() {
    let pays = |title: &str| {
        let log =
            parse(format!("submit,start,end,cores,nodes,{title}\n0h,1h,4h,8,2,0.5\n0h,,,1,1,"));
        log.unwrap().jobs[0].terms().price
    };
    let titles = ["price", "price ($/h)", "price per core-hour", "price per node-day"];
    assert_eq!(titles.map(pays), [0.5, 1.5, 12.0, 0.125]);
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
        ("JobID    JobName  AllocCPUS\n".to_owned(), Some(1), "without the dashes"),
        ("JobID State\n----- -----\n".to_owned(), Some(1), "no field Submit"),
        (TABLE.replace("3            g", "12345678_10+ g"), Some(6), "cut JobID short"),
        (
            "JobID Submit Elapsed NCPUS\n-- ---------- -------- -\n1  2026-03-02 00:00:02 1"
                .to_owned(),
            Some(3),
            "cut Submit short",
        ),
        (SACCT.replace("|00:00:04|365-00:00:00|1|2|1500M", ""), Some(11), "has 7 fields"),
        (
            "JobID|Submit|Elapsed|JobName|NCPUS|Comment\n1|1772442000|00:00:09|a|2|4|b".to_owned(),
            Some(2),
            "unclear which is NCPUS",
        ),
        (JSON[..JSON.len() - 9].to_owned(), Some(6), "cut short"),
        ("{\"jobs\": [{\"job_id\": 1}]}".to_owned(), Some(1), "not that of `sacct --json`"),
        ("%YAML 1.1\n--- !!map".to_owned(), None, "YAML"),
        ("03/02/2026 10:00:00;E;7.head;user=a".to_owned(), None, "PBS"),
        ("submit,start,end,cores\n0s,2h,1h,1".to_owned(), Some(2), "ends before it starts"),
        ("JobId=1 Name=cut".to_owned(), Some(1), "no SubmitTime"),
        (table("02/03/2026,1h,1"), Some(3), "the day or the month first"),
        (table("31.02.2026,1h,1"), Some(3), "`31.02.2026` is no date"),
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

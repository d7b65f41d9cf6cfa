//! `qoe plan replay` and `qoe plan size`.

use serde_json::{Value, json};

use crate::lab::Lab;

/// On 4 cores, the last job can pass the second.
const JOBS: &str = "submit,runtime,cores\n0s,60s,3\n0s,60s,4\n0s,60s,1\n0s,0s,1\n";

fn json(lab: &Lab, line: &str) -> Value {
    let outcome =
        lab.run(&Vec::from_iter(["plan"].into_iter().chain(line.split(' ')).chain(["--json"])));
    assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
    serde_json::from_str(&outcome.stdout).unwrap()
}

#[test]
fn schedulers_are_compared_in_every_form() {
    let lab = Lab::new();
    lab.write("<b>.csv", JOBS);
    let results =
        json(&lab, "replay <b>.csv --cores 4 --scheduler fcfs,EASY --price 30 --html page.html");
    let fields =
        |name: &str| Value::from_iter([0, 1].map(|index| results[index][name].clone())).to_string();
    assert_eq!(
        ["scheduler", "jobs", "mean_wait_s", "revenue"].map(fields),
        [r#"["fcfs","easy"]"#, "[3,3]", "[60.0,20.0]", "[4.0,4.0]"]
    );
    assert_eq!(
        results[0]["skipped"].to_string(),
        r#"[{"first_line":5,"reason":"no run time","rows":1}]"#
    );
    let page = lab.read("page.html");
    assert!(
        page.contains("<h1>&lt;b&gt;.csv: 3 jobs on 4 cores")
            && page.contains("aria-label=\"Jobs waiting\"")
    );

    let csv = lab.run(&["plan", "replay", "<b>.csv", "--cores", "4", "--csv"]);
    assert!(csv.stdout.lines().nth(2).unwrap().starts_with("easy,3,3,0,0,20.0,"), "{}", csv.stdout);
    assert!(csv.stderr.contains("Skipped 1 row, from line 5: no run time."));
    let table = lab.run(&["plan", "replay", "<b>.csv", "--cores", "3", "--no-migration"]).stdout;
    for note in ["can never hold 1 of the jobs", "--no-migration has no effect without"] {
        assert!(table.contains(note), "{table}");
    }
}

#[test]
fn a_log_gives_the_same_waits_however_it_was_saved() {
    let job = |id: u8, submission: u32, start: u32, end: u32| {
        let cpus = json!({ "allocated": [{ "type": "cpu", "count": 8 }] });
        json!({ "job_id": id, "time": { "submission": submission, "start": start, "end": end }, "tres": cpus })
    };
    let logs = [
        "JobID              Submit  Elapsed NCPUS \n----- ------------------- -------- ----- \n    \
         1 2026-05-04T12:00:00 01:00:00     8 \n    2 2026-05-04T12:10:00 00:30:00     8 \n",
        "JobID|JobName|Submit|Elapsed|NCPUS|Constraints\n\
         1|a|2026-05-04T12:00:00|01:00:00|8|x|y\n2|b|2026-05-04T12:10:00|00:30:00|8|\n",
        "submit,start,end,cores\n2026-05-04 12:00,2026-05-04 12:00,2026-05-04 13:00,8\n\
         2026-05-04 12:10,2026-05-04 13:00,2026-05-04 13:30,8\n",
        "submit,runtime,cores\n24.05.2026 12:00:00,1h,8\n24.05.2026 12:10:00,30min,8\n",
        &json!({ "jobs": [job(1, 600, 600, 4200), job(2, 1200, 4200, 6000)] }).to_string(),
    ];
    let lab = Lab::new();
    for log in logs {
        lab.write("log", log);
        let first = json(&lab, "replay log --cores 8")[0].take();
        assert_eq!([&first["jobs"], &first["mean_wait_s"]], [&json!(2), &json!(1500.0)], "{log}");
    }
}

#[test]
fn local_times_are_in_the_zone_of_tz() {
    let lab = Lab::new();
    let times = "2026-03-29T01:45:00|2026-03-29T01:45:00|2026-03-29T03:05:00";
    lab.write("log", &format!("JobID|Submit|Start|End|NCPUS\n1|{times}|1\n"));
    let replay = |zone| {
        lab.spawn(lab.command(&["plan", "replay", "log", "--cores", "1", "--json"]).env("TZ", zone))
            .finish()
    };
    let length =
        |zone| serde_json::from_str::<Value>(&replay(zone).stdout).unwrap()[0]["makespan_s"].take();
    assert_eq!(["CET-1CEST,M3.5.0,M10.5.0/3", "UTC"].map(length), [1200.0, 4800.0]);
    assert!(replay("Europe/Berlni").stderr.contains("no time zone that this machine knows"));
}

#[test]
fn a_zone_that_is_assumed_for_local_times_is_named() {
    let lab = Lab::new();
    let is_named = |time: &str, zone: Option<&str>| {
        lab.write("log", &format!("submit,runtime,cores\n{time},1h,1\n"));
        let mut replay = lab.command(&["plan", "replay", "log", "--cores", "1"]);
        let outcome = lab.spawn(replay.env_remove("TZ").envs(zone.map(|it| ("TZ", it)))).finish();
        assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
        outcome.stdout.contains("TZ names another zone")
    };
    assert!(is_named("2026-03-02T09:00:00", None));
    assert!(!is_named("2026-03-02T09:00:00", Some("UTC")));
    assert!(!is_named("2026-03-02T09:00:00Z", None));
}

#[test]
fn a_routine_reservation_shows_what_checkpoints_save() {
    let lab = Lab::new();
    lab.write("jobs.csv", "submit,runtime,cores,memory\n0h,12h,2,36GiB\n19h,1h,1,\n");
    let line = "plan replay jobs.csv --cores 2 --reserve-every 10h --reserve-for 1h \
                --scheduler lease-suspend,lease-cancel,lease-drain --suspend-rate 20MiB/s --resume-rate 40MiB/s";
    let table = lab.run(&Vec::from_iter(line.split(' '))).stdout;
    assert!(
        table.contains("keep 20.0 core-hours of lost work, for 1.5 core-hours of overhead"),
        "{table}"
    );
    assert!(table.contains("the refused reservations from 1 to 0"), "{table}");
}

#[test]
fn the_smallest_cluster_meets_the_target_and_one_less_does_not() {
    let lab = Lab::new();
    lab.write("jobs.csv", JOBS);
    let cores = |options: &str| {
        let results = json(&lab, &format!("size jobs.csv {options}"));
        [0, 1].map(|index| results[index]["cores"].as_u64().unwrap())
    };
    assert_eq!(cores("--wait 20s"), [7, 4]);
    assert_eq!(cores("--wait 20s --machine-cores 3"), [9, 6]);
    assert_eq!(cores("--wait 20s --percentile 95"), [8, 8]);
}

#[test]
fn bad_input_is_refused_with_its_remedy() {
    let lab = Lab::new();
    lab.write("jobs.csv", JOBS);
    lab.write("bad.csv", &format!("{JOBS}0s,soon,1\n"));
    lab.write("images.csv", "submit,runtime,cores,image,image size\n0s,1h,1,a,100GiB\n");
    let cases = [
        ("replay bad.csv --cores 4", "bad.csv:6: "),
        ("replay jobs.csv", "give --cores"),
        ("replay jobs.csv --cores 5 --machine-cores 2", "give 4 or 6"),
        ("replay jobs.csv --cores 4 --scheduler eazy", "'easy'"),
        ("replay jobs.csv --cores 4 --bandwidth 100Mb/s", "125MB/s"),
        ("replay jobs.csv --cores 4 --html jobs.csv", "would overwrite"),
        ("size images.csv --wait 1s --scheduler lease-drain", "the wait is still 100 s"),
    ];
    for (line, remedy) in cases {
        let outcome = lab.run(&Vec::from_iter(["plan"].into_iter().chain(line.split(' '))));
        assert!(outcome.status == Some(2) && outcome.stderr.contains(remedy), "{}", outcome.stderr);
    }
    assert_eq!(
        json(&lab, "replay bad.csv --cores 4 --skip-bad-rows")[0]["skipped"][1]["first_line"],
        6
    );
}

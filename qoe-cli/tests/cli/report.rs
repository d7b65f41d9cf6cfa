//! `qoe report`, on a real run and on logs that are written here.

use rt_control::Time;
use serde_json::{Value, json};

use crate::lab::Lab;
use crate::watch::{json, linked, says};

const HOUR: f64 = 3600.0;
const MIB: u64 = 1 << 20;

/// The logs of the folder `d`, with times in seconds from a fixed day.
#[derive(Default)]
struct Logs([String; 2]);

impl Logs {
    fn add(&mut self, at: f64, mut line: Value) {
        line["time"] = json!(Time::at(1.7e9 + at));
        let log = &mut self.0[usize::from(line.get("event").is_none())];
        *log += &format!("{{\"version\":1,{}\n", &line.to_string()[1..]);
    }

    /// A run on 1.5 cores and 800 MiB, that does one unit of work a second and saves every hour.
    fn run(&mut self, start: f64, from: f64, minutes: u32, total: f64) {
        self.add(start, json!({"event": "started", "program": "solver", "host": "elsewhere"}));
        if from > 0.0 {
            self.add(start, json!({"event": "resumed", "generation": 1, "done": from}));
        }
        for minute in 0..=minutes {
            let at = f64::from(minute) * 60.0;
            let sample = json!({
                "elapsed_s": at, "done": from + at, "total": total, "cpu_s": at * 1.5,
                "resident_bytes": if minute == 17 { 800 * MIB } else { 500 * MIB },
            });
            self.add(start + at, sample);
            if minute % 60 == 0 && minute > 0 {
                let save = json!({"event": "checkpoint", "generation": 1, "pause_s": 2, "durable_after_s": 2});
                self.add(start + at, save);
            }
        }
    }

    fn write(&self, lab: &Lab) {
        std::fs::create_dir_all(lab.path("d")).unwrap();
        lab.write("d/events.jsonl", &self.0[0]);
        lab.write("d/samples.jsonl", &self.0[1]);
    }
}

#[test]
fn a_real_job_is_reported_while_it_runs_and_over_its_restarts() {
    let lab = Lab::new();
    for _ in 0..2 {
        let run = linked(&lab, "d");
        says(&lab, &["report", "d", "-o", "-"], 0, "state running");
        says(&lab, &["stop", "d"], 0, "is saved");
        run.finish();
    }
    lab.write("thesis", "precious");
    std::os::unix::fs::symlink("../thesis", lab.path("d/report.html")).unwrap();
    says(&lab, &["report", "d"], 0, "wrote d/report.html");
    assert_eq!(lab.read("thesis"), "precious");
    let page = lab.read("d/report.html");
    assert!(page.contains("over 2 runs") && page.contains(">checkpoint 1<"), "{page}");
    says(&lab, &["report", "d", "-o", "none/x"], 1, "--output");
    says(&lab, &["report", "none"], 2, "no folder");
}

#[test]
fn the_suggestion_follows_from_the_use_and_is_a_valid_policy() {
    let (lab, mut logs) = (Lab::new(), Logs::default());
    logs.run(0.0, 0.0, 90, 10.0 * HOUR);
    // A week later, which is no run time.
    logs.run(168.0 * HOUR, HOUR, 60, 10.0 * HOUR);
    logs.add(169.0 * HOUR, json!({"event": "ended", "status": 75}));
    logs.write(&lab);
    let report = json(&lab, &["report", "d"]);
    assert_eq!(report["totals"]["elapsed_s"], 2.5 * HOUR);
    assert_eq!(
        (&report["runs"][0]["state"], &report["totals"]["lost_s"]),
        (&json!("killed"), &json!(1802.0))
    );
    // 8 hours are left, and Young's interval is the root of 2 * 2 s * 9,000 s.
    let advice = &report["suggestion"];
    assert_eq!(advice["sbatch"], "--cpus-per-task=2 --mem=1000M --time=0-10:00:00");
    lab.write("p.yaml", advice["policy"].as_str().unwrap());
    let policy = json(&lab, &["check", "p.yaml"]);
    assert_eq!(policy["resources"]["cpu"]["limit"], "165%");
    assert_eq!(policy["checkpoint"]["every"], "4min");
    assert!(!lab.path("d/report.html").exists());

    let message = "stopped because memory is at 801 MiB, over its limit of 800 MiB";
    logs.add(169.0 * HOUR, json!({"event": "ended", "status": 75, "message": message}));
    logs.write(&lab);
    assert_eq!(json(&lab, &["report", "d"])["suggestion"]["memory_bytes"], 1600 * MIB);
}

#[test]
fn the_time_that_a_job_has_waited_for_a_core_counts_as_needed() {
    let cores_for = |used: f64, waited: f64, limit: Option<f64>| {
        let (lab, mut logs) = (Lab::new(), Logs::default());
        logs.add(0.0, json!({"event": "started"}));
        for at in (0..10).map(f64::from) {
            let sample = json!({
                "elapsed_s": at, "cpu_s": at * used, "cpu_wait_s": at * waited, "allowed_cores": 4,
                "cpu_limit_cores": limit,
            });
            logs.add(at, sample);
        }
        logs.write(&lab);
        let advice = json(&lab, &["report", "d"])["suggestion"].clone();
        (
            advice["cpu_cores"].as_f64().unwrap(),
            advice["reasons"][0]["why"].to_string().contains("busy"),
        )
    };
    assert_eq!(cores_for(0.3, 0.0, None), (0.35, false));
    assert_eq!(cores_for(0.3, 0.7, None), (1.0, true));
    // Its threads wait for each other, or for its own limit.
    assert_eq!(cores_for(4.0, 12.0, None), (4.0, false));
    assert_eq!(cores_for(0.5, 0.5, Some(0.5)), (1.0, false));
}

#[test]
fn a_month_gives_a_small_page_that_keeps_the_peak_and_in_which_text_stays_text() {
    let (lab, mut logs) = (Lab::new(), Logs::default());
    let text = "</title></pre><script>alert(1)</script>\"><img src=//x>&lt;";
    for day in 0..30 {
        let start = f64::from(day) * 24.0 * HOUR;
        logs.run(start, start, 1439, 1e9);
        for n in 0..100 {
            let (at, long) = (start + 86_340.0 + f64::from(n) / 2.0, text.repeat(8));
            logs.add(at, json!({"event": "rule", "action": text, "reason": long}));
        }
    }
    logs.add(720.0 * HOUR, json!({"event": "started", "program": text, "host": text}));
    logs.add(720.0 * HOUR, json!({"event": "ended", "status": 1, "message": text}));
    logs.write(&lab);
    let page = says(&lab, &["report", "d", "-o", "-"], 0, "the latest 200 of 3000");
    assert!(page.len() < 400_000, "{}", page.len());
    let memory = page.split("class=\"line c3\"").nth(1).unwrap().split('>').next().unwrap();
    assert_eq!(memory.matches(" 40.0").count(), 30, "800 of 1000 MiB is a fifth down the plot");
    assert!(page.contains("&amp;lt;"));
    for foreign in ["<script", "<img", "://", "NaN", "inf"] {
        assert!(!page.contains(foreign), "{foreign}");
    }
}

#[test]
fn a_supervisors_page_has_its_jobs_and_its_decisions() {
    let (lab, mut logs) = (Lab::new(), Logs::default());
    logs.add(0.0, json!({"event": "started", "kind": "supervisor"}));
    logs.add(
        5.0,
        json!({"event": "decision", "job": "j<1", "action": "suspend", "reason": "no room"}),
    );
    for at in 0..10 {
        let job = |n| json!({"name": format!("j<{n}"), "cpu_cores": 0.25, "allocation": {"cpu_cores": 0.5}});
        let jobs = Vec::from_iter((0..10).map(job));
        logs.add(at.into(), json!({"elapsed_s": at, "cpu_limit_cores": 5, "jobs": jobs}));
    }
    logs.write(&lab);
    assert_eq!(json(&lab, &["report", "d"])["totals"]["mean_cpu_cores"], 2.5);
    let page = says(&lab, &["report", "d", "-o", "-"], 0, "j&lt;1: suspend: no room");
    assert!(page.contains("\n3 more: 150%\nbudget: 500%") && !page.contains("j<"));
    says(&lab, &["status", "d"], 0, "j<9");
}

#[test]
fn logs_with_nothing_in_them_or_with_nonsense_still_give_a_page() {
    let (lab, mut logs) = (Lab::new(), Logs::default());
    logs.add(9.0, json!({"event": "started"}));
    for (at, wild) in [(9.0, 0.0), (20.0, 1e308), (10.0, -1e308), (1e12, 1e-300), (0.0, 1.0)] {
        logs.write(&lab);
        says(&lab, &["report", "d", "-o", "-"], 0, "</html>");
        says(&lab, &["status", "d"], 0, "killed");
        let sample = json!({"elapsed_s": at, "done": wild, "total": wild, "cpu_s": wild, "resident_bytes": u64::MAX});
        logs.add(at, sample);
        logs.add(at, json!({"event": "checkpoint", "pause_s": wild, "durable_after_s": wild}));
    }
}

//! Adds jobs, follows them, and judges how they end.
//!
//! Two *elders* live through the whole soak in one process each. Short jobs come and go.

use std::fs;
use std::time::Instant;

use serde::Deserialize;
use serde_json::{Value, json};

use super::Soak;
use super::blows::{MODES, policy};
use super::programs::{Answer, Problem, UNLINKED};
use super::site::{SHARE, SUBJECTS, Site};
use super::subjects::{BY_RECIPE, RECIPE};

/// The share of a core that an elder needs to end with the soak.
pub(super) const ELDERS_CPU: f64 = 0.04;
/// The share of its work that an elder does within the soak, and of the soak that it must outlive.
const PACE: f64 = 0.9;
/// One more than the budget has room for, so that some queue, make way or are frozen.
const SHORT_JOBS: usize = 5;

pub(super) const ESSENTIAL: &[&str] = &[
    "right answer: an elder",
    "right answer: awk",
    "right answer: stir",
    "right answer: walk.py",
    "right answer: count.sh",
    "logged: resumed",
    "logged: policy_reloaded",
    "logged: checkpoint by fork",
    "logged: checkpoint by copy",
    "logged: checkpoint by serial",
];

/// A job as its supervisor has it.
#[derive(Debug, Default, Deserialize)]
pub(super) struct Row {
    name: String,
    state: String,
    pub(super) process: Option<u32>,
    done: Option<f64>,
    total: Option<f64>,
    message: Option<String>,
}

impl Row {
    /// Whether its present process has counted any work.
    pub(super) fn has_worked(&self) -> bool {
        self.state == "running" && self.done.is_some_and(|done| done > 0.0)
    }
}

#[derive(Deserialize)]
struct Rows {
    jobs: Vec<Row>,
}

/// What has been done to a job that can end it without an answer.
#[derive(Default)]
pub(super) struct Excuses {
    pub(super) was_stopped: bool,
    pub(super) lost_its_keeper: bool,
    pub(super) had_a_broken_policy: bool,
}

pub(super) struct Job {
    pub(super) name: String,
    pub(super) problem: Problem,
    pub(super) is_elder: bool,
    pub(super) row: Row,
    /// That of an elder, which must never change.
    pub(super) first_process: Option<u32>,
    pub(super) excuses: Excuses,
    pub(super) kills: u32,
    /// The last valid policy's mode and limit of files, and when the file was last written.
    pub(super) mode: &'static str,
    pub(super) files: u64,
    pub(super) edited: Instant,
    is_ahead: Option<bool>,
}

impl Job {
    fn new(site: &Site, name: String, problem: Problem, mode: &'static str) -> Self {
        let job = Self {
            name,
            problem,
            is_elder: false,
            row: Row::default(),
            first_process: None,
            excuses: Excuses::default(),
            kills: 0,
            mode,
            files: 100,
            edited: Instant::now(),
            is_ahead: None,
        };
        site.lab.write(&job.policy_file(), &policy(&job));
        job
    }

    pub(super) fn is_linked(&self) -> bool {
        ![UNLINKED, BY_RECIPE].contains(&self.problem.program)
    }

    pub(super) fn dir(&self) -> String {
        format!("{SHARE}/jobs/{}", self.name)
    }

    pub(super) fn policy_file(&self) -> String {
        format!("policies/{}.yaml", self.name)
    }

    fn output_file(&self) -> String {
        format!("disk/{}.txt", self.name)
    }

    fn command(&self, site: &Site) -> Vec<String> {
        self.problem.command(&site.lab.path(&self.output_file()))
    }

    /// Why it has ended without an answer, if the manual allows for that.
    fn excuse(&self, stderr: &str) -> Option<&'static str> {
        let says = |text: &str| self.row.message.as_ref().is_some_and(|it| it.contains(text));
        // A program that is slow to start may meet an edit which its keeper has not seen.
        let last_error = stderr.lines().rfind(|line| line.starts_with("qoe: error: "));
        let blames_the_policy = says(&self.policy_file())
            || says("exit 2") && last_error.is_some_and(|it| it.contains(&self.policy_file()));
        let Excuses { was_stopped, lost_its_keeper, had_a_broken_policy } = self.excuses;
        match &*self.row.state {
            "stopped" if was_stopped => Some("stopped"),
            "failed" if lost_its_keeper && !self.is_linked() && says("without its keeper") => {
                Some("unlinked, and ended without its keeper")
            }
            "failed" if had_a_broken_policy && blames_the_policy => {
                Some("started with a broken policy")
            }
            _ => None,
        }
    }
}

/// Gives the elders, which are the jobs of the file.
pub(super) fn write_jobs_file(site: &Site, problems: Vec<Problem>) -> Vec<Job> {
    let elder = |problem: Problem| {
        let name = format!("elder-{}", problem.program);
        Job { is_elder: true, ..Job::new(site, name, problem, "copy") }
    };
    let elders = Vec::from_iter(problems.into_iter().map(elder));
    let entry = |job: &Job| json!({ "name": job.name, "command": job.command(site), "policy": job.policy_file(), "class": "high", "cpu": "10%", "tries": 3 });
    let budget = json!({ "cpu": "46%", "memory": "1GiB", "window": "1s" });
    let file = json!({ "budget": budget, "jobs": Vec::from_iter(elders.iter().map(entry)) });
    site.lab.write("jobs.yaml", &file.to_string());
    elders
}

impl Soak {
    pub(super) fn add_job(&mut self) {
        if self.jobs.iter().filter(|job| !job.is_elder).count() < SHORT_JOBS {
            // So each program meets each mode.
            let (round, kind) =
                (self.added / self.problems.len(), self.added % self.problems.len());
            let problem = self.problems[kind].clone();
            let name = format!("{}-{}", problem.program, self.added);
            let job = Job::new(&self.site, name, problem, MODES[(round + kind) % MODES.len()]);
            self.added += usize::from(self.submit(job));
        }
    }

    fn submit(&mut self, job: Job) -> bool {
        let (command, policy) = (job.command(&self.site), job.policy_file());
        let class = self.random.choice(["low", "medium", "medium"]).unwrap();
        let mut args = vec!["add", "--name", &job.name, "--class", class, "--policy", &policy];
        args.extend(["--min-cpu", "6%", "--tries", "10"]);
        let recipe = format!("{SUBJECTS}/{RECIPE}");
        match job.problem.program {
            UNLINKED => args.extend(["--progress", r"step (\d+)/(\d+)"]),
            BY_RECIPE => args.extend(["--recipe", &recipe]),
            _ => {}
        }
        args.extend(["--"].into_iter().chain(command.iter().map(String::as_str)));
        let is_added = self.command(&args, self.full_until.is_some()).is_some();
        self.jobs.extend(is_added.then_some(job));
        is_added
    }

    pub(super) fn follow_jobs(&mut self) {
        let status = self.command(&["status", SHARE, "--json"], false);
        let Some(status) = status else { return };
        for row in serde_json::from_str::<Rows>(&status).unwrap().jobs {
            if let Some(job) = self.jobs.iter_mut().find(|job| job.name == row.name) {
                job.row = row;
            }
        }
        // To remove a job's folder would make room.
        if self.full_until.is_none() {
            let has_ended = |job: &mut Job| {
                ["finished", "stopped", "failed"].contains(&&*job.row.state)
                    && job.problem.answer != Answer::default()
            };
            for job in Vec::from_iter(self.jobs.extract_if(.., has_ended)) {
                self.judge(job);
            }
        }
    }

    fn judge(&mut self, job: Job) {
        let (lab, dir) = (&self.site.lab, job.dir());
        if let Some(excuse) = job.excuse(&lab.read(&format!("{dir}/stderr"))) {
            // Under the same name it has the same folder, and so goes on.
            self.findings.count(format!("added again: {excuse}"));
            lab.write(&job.policy_file(), &policy(&job));
            self.submit(Job { row: Row::default(), excuses: Excuses::default(), ..job });
            return;
        }
        let events = lab.log(&format!("{dir}/events.jsonl"));
        for event in &events {
            let text = |field: &str| event[field].as_str().unwrap_or_default();
            match text("event") {
                "checkpoint" => {
                    self.findings.count(format!("logged: checkpoint by {}", text("mode")))
                }
                "warning" => self.findings.count_message("a job", text("message")),
                other => self.findings.count(format!("logged: {other}")),
            }
        }
        let file = lab.path(&job.output_file());
        let answer = Answer::read(&lab.path(&format!("{dir}/stdout")), &file);
        let fault = if job.row.state != "finished" {
            Some(format!("has not finished: {:?}", job.row))
        } else if answer != job.problem.answer {
            Some(format!("gave {answer:?}, and not {:?}", job.problem.answer))
        } else if job.is_elder && events.iter().filter(|it| it["event"] == "started").count() != 1 {
            Some("was started again".to_owned())
        } else {
            // A run can be killed after it has finished, and before it has logged that.
            let samples = lab.log(&format!("{dir}/samples.jsonl"));
            let whole = samples.iter().find(|it| it["total"].is_f64() && it["done"] == it["total"]);
            let is_before = |event: &&Value| {
                whole.is_none_or(|whole| event["time"].as_str() < whole["time"].as_str())
            };
            setback(&events)
                .filter(is_before)
                .map(|event| format!("has lost a checkpoint: {event}"))
        };
        _ = fs::remove_file(file.with_added_extension("state"));
        _ = fs::remove_file(file);
        if let Some(fault) = fault {
            return self.findings.fault(format!("{} {fault}", job.name));
        }
        let kind = if job.is_elder { "an elder" } else { job.problem.program };
        self.findings.count(format!("right answer: {kind}"));
        if events.iter().any(|event| event["event"] == "resumed") {
            self.findings.count(format!("right answer after a resume: {kind}"));
        }
        if !job.is_elder {
            fs::remove_dir_all(lab.path(&dir)).unwrap();
        }
    }

    pub(super) fn elders_may_end(&self) -> bool {
        self.share() > PACE
    }

    /// Holds each elder to the soak's clock, by `qoe set`.
    pub(super) fn pace_elders(&mut self) {
        let (share, mut orders) = (self.share(), Vec::new());
        for job in self.jobs.iter_mut().filter(|job| job.is_elder) {
            job.first_process = job.first_process.or(job.row.process);
            if job.row.state == "finished" && share < PACE && job.is_ahead.take().is_some() {
                self.findings.fault(format!("{} has finished too soon", job.name));
            }
            let progress = job.row.done.zip(job.row.total).filter(|_| job.row.state == "running");
            if let Some(is_ahead) = progress.map(|(done, total)| done / total > share * PACE)
                && job.is_ahead.replace(is_ahead) != Some(is_ahead)
            {
                orders.push((job.name.clone(), if is_ahead { "cpu=2%" } else { "cpu=none" }));
            }
        }
        for (name, limit) in orders {
            self.command(&["set", &name, limit], self.elders_may_end());
        }
    }

    pub(super) fn release_elders(&self) {
        for job in self.jobs.iter().filter(|job| job.is_elder) {
            self.site.ask(&["set", &job.name, "cpu=none"]);
        }
    }
}

/// The first event by which a run has gone back behind a checkpoint that it had logged.
fn setback(events: &[Value]) -> Option<&Value> {
    let mut saved = None;
    events.iter().find(|event| {
        let generation = event["generation"].as_u64();
        match event["event"].as_str() {
            Some("checkpoint") => std::mem::replace(&mut saved, generation) >= generation,
            Some("resumed") => generation < saved,
            // After its end, a run that is added again starts afresh.
            Some("ended") if event["status"] == 0 => {
                saved = None;
                false
            }
            _ => false,
        }
    })
}

#[test]
fn a_run_that_starts_afresh_or_from_an_older_checkpoint_is_found() {
    let event = |name, generation: u64| json!({ "event": name, "generation": generation });
    let is_set_back = |last| setback(&[event("checkpoint", 2), last]).is_some();
    assert!(is_set_back(event("resumed", 1)) && is_set_back(event("checkpoint", 1)));
    assert!(!is_set_back(event("resumed", 2)) && !is_set_back(event("checkpoint", 3)));
}

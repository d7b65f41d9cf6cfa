//! What is done to the jobs, their keepers, their supervisor and their disk.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal::{self, SIGKILL, SIGTERM, SIGUSR1};
use serde_json::Value;

use super::Soak;
use super::jobs::Job;
use super::site::{SHARE, children, keeper_of};

pub(super) const MODES: [&str; 4] = ["fork", "copy", "serial", "auto"];
/// The pause before a restart doubles, so more would keep a job waiting for minutes.
const KILLS_OF_A_JOB: u32 = 3;
/// By then an edit is in force, even in a job that has 2% of a busy core.
const RELOADING: Duration = Duration::from_secs(8);
const BROKEN_POLICIES: [&str; 4] = [
    "checkpoint: { evry: 1s }",
    "checkpoint: { every: 5m }",
    "resources: { memory: { limit: [",
    "resources:\n\tfiles: 3",
];

pub(super) const ESSENTIAL: &[&str] = &[
    "SIGKILL: a job",
    "SIGTERM: a job",
    "SIGKILL: a checkpoint's child",
    "SIGKILL: the supervisor",
    "the disk is filled",
    "policy: a valid edit",
    "policy: a broken edit",
    "policy: seen to be in force",
    "qoe checkpoint: done",
    "qoe set: done",
];

/// The job's valid policy. Its limit of files tells one edit from another.
pub(super) fn policy(job: &Job) -> String {
    let Job { mode, files, .. } = job;
    if !job.is_linked() {
        return format!("resources: {{ memory: {{ limit: {files}MiB }} }}\n");
    }
    let (keep, compress) = (1 + files % 3, files % 5 == 0);
    let mut text = format!(
        "resources: {{ files: {{ limit: {files} }}, memory: {{ limit: 256MiB }} }}\n\
         checkpoint: {{ every: 1s, mode: {mode}, keep: {keep}, compress: {compress} }}\n"
    );
    if ["trees", "tiles"].contains(&job.problem.program) {
        let rule = ["auto", "m1", "balancer", "fixed"][*files as usize % 4];
        text += &format!("heap: {{ resize: {rule}, min: 6MiB, max: 12MiB }}\n");
    }
    if files % 2 == 1 {
        text += "rules: [{ when: { resource: cpu, above: 5% }, do: [log, checkpoint] }]\n";
    }
    text
}

impl Soak {
    /// Runs `qoe`, and gives its output if it has succeeded. A crash is a fault even if it `may_fail`.
    pub(super) fn command(&mut self, args: &[&str], may_fail: bool) -> Option<String> {
        let (outcome, name) = (self.site.ask(args), format!("qoe {}", args[0]));
        match outcome.status {
            Some(0) => {
                self.findings.count(format!("{name}: done"));
                return Some(outcome.stdout);
            }
            Some(1 | 2) if may_fail => {
                let error = outcome.stderr.lines().find(|line| line.contains("error"));
                self.findings.count_message(&name, error.unwrap_or(&outcome.stderr));
            }
            status => self.findings.fault(format!("{args:?}: {status:?}, {}", outcome.stderr)),
        }
        None
    }

    pub(super) fn strike(&mut self) {
        let signal = self.random.choice([SIGKILL, SIGTERM]).unwrap();
        match self.random.u8(..100) {
            0..18 => self.kill("a job", signal, Some),
            18..24 => self.kill("a keeper", signal, keeper_of),
            24..35 => self.kill_a_child(SIGKILL),
            35..40 => self.kill_a_child(SIGTERM),
            40..68 => self.edit_a_policy(),
            68..76 => self.ask_of_a_job(&["checkpoint", "--timeout", "30s"], &[]),
            76..84 => {
                let limits = ["memory=200MiB", "memory=policy", "cpu_time=10h", "cpu_time=none"];
                let limit = self.random.choice(limits).unwrap();
                self.ask_of_a_job(&["set"], &[limit]);
            }
            84..90 => self.ask_of_a_job(&["status"], &[]),
            90..93 => _ = self.command(&["status"], false),
            // It fails if any job does not save, and one may have been killed or have no room.
            93..95 => _ = self.command(&["checkpoint", SHARE], true),
            _ => self.stop_a_job(),
        }
    }

    /// One of the jobs that have a process and `fit`, and that process.
    fn choose(&mut self, fit: impl Fn(&Job) -> bool) -> Option<(usize, u32)> {
        let fitting = self.jobs.iter().enumerate().filter(|(_, job)| fit(job));
        let fitting = fitting.filter_map(|(index, job)| Some((index, job.row.process?)));
        self.random.choice(Vec::from_iter(fitting))
    }

    fn kill(&mut self, what: &str, signal: Signal, victim: fn(u32) -> Option<u32>) {
        let chosen = self.choose(|job| !job.is_elder && job.kills < KILLS_OF_A_JOB);
        let Some((index, process)) = chosen else { return };
        if let Some(victim) = victim(process).filter(|&id| self.site.signal(id, signal)) {
            let job = &mut self.jobs[index];
            job.kills += 1;
            job.excuses.lost_its_keeper |= victim != process && signal == SIGKILL;
            self.findings.count(format!("{signal}: {what}"));
        }
    }

    /// A child lives for milliseconds, so this asks for one and lies in wait.
    fn kill_a_child(&mut self, signal: Signal) {
        // A job that has counted work has its handler for SIGUSR1.
        let forks = |job: &Job| job.is_linked() && job.mode == "fork" && job.row.has_worked();
        let Some((_, process)) = self.choose(forks) else { return };
        let start = Instant::now();
        self.site.signal(process, SIGUSR1);
        while start.elapsed() < Duration::from_millis(700) {
            if children(process).into_iter().any(|child| self.site.signal(child, signal)) {
                return self.findings.count(format!("{signal}: a checkpoint's child"));
            }
            sleep(Duration::from_millis(2));
        }
    }

    fn edit_a_policy(&mut self) {
        let chosen = self.choose(|job| !job.is_elder || job.edited.elapsed() > RELOADING);
        let Some((index, _)) = chosen else { return };
        if self.jobs[index].is_elder {
            self.check_the_policy(index);
        }
        let job = &mut self.jobs[index];
        let path = self.site.lab.path(&job.policy_file());
        job.edited = Instant::now();
        if self.random.u8(..3) == 0 {
            job.excuses.had_a_broken_policy = true;
            match BROKEN_POLICIES.get(self.random.usize(..=BROKEN_POLICIES.len())) {
                Some(text) => fs::write(path, text).unwrap(),
                None => _ = fs::remove_file(path),
            }
            return self.findings.count("policy: a broken edit");
        }
        job.files += 1;
        if job.is_elder {
            job.mode = self.random.choice(MODES).unwrap();
        }
        // Some editors write in place, and others rename.
        let written = if self.random.bool() { path.clone() } else { path.with_extension("new") };
        fs::write(&written, policy(job)).and_then(|()| fs::rename(written, path)).unwrap();
        self.findings.count("policy: a valid edit");
    }

    pub(super) fn mend_policies(&mut self) {
        for job in &mut self.jobs {
            self.site.lab.write(&job.policy_file(), &policy(job));
            job.edited = Instant::now();
        }
    }

    /// The last valid edit must be in force, whatever has been written since.
    fn check_the_policy(&mut self, index: usize) {
        let (name, files) = (self.jobs[index].name.clone(), self.jobs[index].files);
        let status = self.command(&["status", &name, "--json"], self.elders_may_end());
        let status: Value = serde_json::from_str(&status.unwrap_or_default()).unwrap_or_default();
        let mut domains = status["domains"].as_array().into_iter().flatten();
        match domains.find(|domain| domain["name"] == "files") {
            Some(domain) if domain["limit"] == files => {
                self.findings.count("policy: seen to be in force")
            }
            _ if self.elders_may_end() => {}
            other => self.findings.fault(format!("{name} has {other:?}, and not {files} files")),
        }
    }

    /// A short job may end at any moment, but an elder must obey.
    fn ask_of_a_job(&mut self, before: &[&str], after: &[&str]) {
        let Some((index, _)) = self.choose(|job| job.row.has_worked()) else { return };
        let (name, is_elder) = (self.jobs[index].name.clone(), self.jobs[index].is_elder);
        let lacks_room = before[0] == "checkpoint" && self.full_until.is_some();
        let may_fail = !is_elder || lacks_room || self.elders_may_end();
        self.command(&[before, &[&name], after].concat(), may_fail);
    }

    fn stop_a_job(&mut self) {
        let Some((index, _)) = self.choose(|job| !job.is_elder) else { return };
        self.jobs[index].excuses.was_stopped = true;
        let name = self.jobs[index].name.clone();
        self.command(&["stop", "--timeout", "30s", &name], true);
    }

    /// It is full for about a seventh of the time, and at least once.
    pub(super) fn mind_the_disk(&mut self) {
        let is_overdue = self.share() > 0.5 && self.findings.count_of("the disk is filled") == 0;
        match self.full_until {
            Some(end) if end < Instant::now() => return self.empty_the_disk(),
            Some(_) => {}
            None if self.random.u8(..45) == 0 || is_overdue => {
                let time = Duration::from_secs(self.random.u64(3..16));
                self.full_until = Some(Instant::now() + time);
                self.findings.count("the disk is filled");
            }
            None => return,
        }
        self.site.fill_disk();
    }

    pub(super) fn empty_the_disk(&mut self) {
        self.site.empty_disk();
        self.full_until = None;
    }

    pub(super) fn replace_supervisor(&mut self) {
        self.site.kill_supervisor();
        self.supervisor_kills += 1;
        self.added_earlier = self.added;
        self.findings.count("SIGKILL: the supervisor");
        sleep(Duration::from_millis(self.random.u64(..3000)));
        if let Err(said) = self.site.start_supervisor() {
            // It refuses a folder that it cannot write to, and a jobs file with a broken policy.
            assert!(self.full_until.is_some() || said.contains("policies/elder-"), "{said}");
            self.findings.count_message("qoe share", &said);
            self.empty_the_disk();
            self.mend_policies();
            self.site.start_supervisor().unwrap();
        }
    }
}

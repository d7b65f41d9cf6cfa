//! A mix of programs under one `qoe share`, disturbed in every way for half an hour. They are the
//! examples in Rust, one in C, one in Python, one with a recipe, and one that cannot save.
//!
//! Each answer must be that of an undisturbed run, and nothing may grow. The seed fixes the
//! sequence of choices, but not the moments at which they fall. A fault is told at once and the soak
//! goes on, so that one run finds all.
//!
//! | variable | is | default |
//! |---|---|---|
//! | `QOE_TEST_MINUTES` | the length, of which 2 is about the least | 30 |
//! | `QOE_TEST_SEED` | the seed | 1 |
//! | `QOE_TEST_PROGRAMS` | a folder with `qoe`, the examples and the libraries, such as `target/release` | this build's |

mod blows;
mod findings;
mod growth;
mod jobs;
mod programs;
mod site;
mod subjects;

use std::time::{Duration, Instant};

use fastrand::Rng;

use self::findings::{Findings, tell};
use self::growth::Readings;
use self::jobs::Job;
use self::programs::{Problem, Undisturbed};
use self::site::Site;

const TICK: Duration = Duration::from_millis(1200);
/// The shares of the soak at which the supervisor is killed.
const SUPERVISOR_KILLS: [f64; 5] = [0.03, 0.07, 0.12, 0.92, 0.96];
const KILLS_BEFORE_THE_LONG_LIFE: usize = 3;
/// How long the jobs may take to end once they are left in peace.
const LAST_JOBS: Duration = Duration::from_mins(10);

struct Soak {
    site: Site,
    random: Rng,
    findings: Findings,
    readings: Readings,
    /// What the short jobs solve.
    problems: Vec<Problem>,
    /// Those whose end has not been judged.
    jobs: Vec<Job>,
    added: usize,
    /// How many of those were given to earlier supervisors.
    added_earlier: usize,
    supervisor_kills: usize,
    /// Until when the disk is full.
    full_until: Option<Instant>,
    start: Instant,
    length: Duration,
}

fn setting(variable: &str, usual: u64) -> u64 {
    std::env::var(variable).map_or(usual, |value| value.parse().expect(variable))
}

#[test]
#[ignore = "takes half an hour"]
fn a_mix_of_jobs_gives_right_answers_and_nothing_grows() {
    let Some(mut site) = Site::new() else { return };
    let length = Duration::from_mins(setting("QOE_TEST_MINUTES", 30));
    let mut random = Rng::with_seed(setting("QOE_TEST_SEED", 1));
    let mut undisturbed = Undisturbed::new(&site);
    let problems = undisturbed.short_problems(&mut random);
    let elders = undisturbed.begin_long_problems(&problems, length.mul_f64(jobs::ELDERS_CPU));
    let jobs = jobs::write_jobs_file(&site, elders);
    site.start_supervisor().unwrap();
    tell(&format!("the soak runs in {:?}", site.lab.path("")));

    let mut soak = Soak {
        site,
        random,
        findings: Findings::new(),
        readings: Readings::default(),
        problems,
        jobs,
        added: 0,
        added_earlier: 0,
        supervisor_kills: 0,
        full_until: None,
        start: Instant::now(),
        length,
    };
    soak.disturb_until_the_end();
    soak.let_the_jobs_end(undisturbed);
    soak.conclude();
}

impl Soak {
    /// How much of the soak is over, from 0 to 1.
    fn share(&self) -> f64 {
        self.start.elapsed().div_duration_f64(self.length)
    }

    fn disturb_until_the_end(&mut self) {
        let mut minutes = 0;
        while self.share() < 1.0 {
            let began = Instant::now();
            if SUPERVISOR_KILLS.get(self.supervisor_kills).is_some_and(|at| *at < self.share()) {
                self.replace_supervisor();
            }
            self.mind_the_disk();
            self.follow_jobs();
            self.add_job();
            self.pace_elders();
            self.take_readings();
            self.strike();
            if self.start.elapsed() >= Duration::from_mins(minutes + 1) {
                minutes += 1;
                tell(&format!("{minutes} min, {} jobs: {}", self.added, self.readings.latest()));
            }
            std::thread::sleep(TICK.saturating_sub(began.elapsed()));
        }
    }

    fn let_the_jobs_end(&mut self, undisturbed: Undisturbed) {
        self.empty_the_disk();
        self.mend_policies();
        self.release_elders();
        let mut answers = undisturbed.long_answers().into_iter();
        for elder in self.jobs.iter_mut().filter(|job| job.is_elder) {
            elder.problem.answer = answers.next().unwrap();
        }
        let start = Instant::now();
        while !self.jobs.is_empty() && start.elapsed() < LAST_JOBS {
            self.follow_jobs();
            std::thread::sleep(TICK);
        }
        for job in &self.jobs {
            self.findings.fault(format!("{} has not ended: {:?}", job.name, job.row));
        }
    }

    fn conclude(mut self) {
        self.site.stop_supervisor();
        for (_, warning) in
            self.site.lab.read("err").lines().flat_map(|it| it.split_once("warning: "))
        {
            self.findings.count_message("the supervisor", warning);
        }
        let (processes, cgroups) = (self.site.processes(), self.site.lab.cgroups());
        if !processes.is_empty() || !cgroups.is_empty() {
            self.findings.fault(format!("left behind: processes {processes:?}, {cgroups:?}"));
        }
        self.readings.growth().into_iter().for_each(|fault| self.findings.fault(fault));
        // Without these, a soak that passes has shown nothing.
        for what in blows::ESSENTIAL.iter().chain(jobs::ESSENTIAL) {
            if self.findings.count_of(what) == 0 {
                self.findings.fault(format!("it has never happened: {what}"));
            }
        }
        tell(&format!("{}\n{}", self.findings.table(), self.readings.table()));
        let faults = self.findings.faults();
        assert!(faults.is_empty(), "{faults:#?}\nthe logs are in {:?}", self.site.keep_logs());
    }
}

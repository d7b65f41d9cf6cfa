//! The one process of a batch script: [`Attendant`].
//!
//! It takes the job's [record](Record) over from the last try, runs the job through a [`RunningTry`], and
//! has Slurm do what [follows](decision::decide) from the way it ended.

mod conclusion;
mod decision;
mod margin;
mod placement;
mod requests;
mod running;
mod slurm_watch;

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use rt_control::{EXIT_SAVED, Mailbox, Note, Screen, State, Time};
use rt_host::cgroup::{Cgroups, Control};
use rt_policy::share::{Array, Saved};

use self::conclusion::TryLog;
use self::running::RunningTry;
use self::slurm_watch::SlurmWatch;
use super::record::{self, Phase, Record};
use crate::job::saving::logged;
use crate::on_end::{End, OnEnd};
use crate::recipe::{Choice, generations::Store};
use crate::{Error, Job, Launch, Relay, TICK, run_folder};

/// How a job is run in each of its tries.
#[derive(Clone, Debug)]
pub struct Attendant {
    /// The run's folder. A task of an array has one within it, named by its index.
    pub dir: PathBuf,
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// The policy file.
    pub policy: Option<PathBuf>,
    /// A policy that has no file of its own.
    pub policy_text: Option<String>,
    /// The [pattern](crate::Pattern) for the progress of a program that does not link qoe.
    pub progress: Option<String>,
    /// The work that there is in all, if the pattern does not give it.
    pub total: Option<f64>,
    /// How it saves itself, if it does not link qoe.
    pub recipe: Choice,
    /// Whether the user has said that it is safe to start it again, even if it cannot resume.
    pub may_start_over: bool,
    /// After how many tries in a row that gain nothing it is given up.
    pub tries: u32,
    /// How long before the time limit it is stopped. `None` follows what a stop is seen to cost.
    pub margin: Option<Duration>,
    /// The program that is run once it has ended for good, and its arguments. It may be empty.
    pub on_end: Vec<String>,
}

impl Attendant {
    /// Each variable whose name begins so holds a `NAME=VALUE` for the job, and not for us.
    pub(super) const ENV: &str = "QOE_ENV_";

    /// With no policy, and three tries.
    pub fn new(dir: PathBuf, command: Vec<OsString>) -> Self {
        let (policy, policy_text, progress, total, recipe, margin) = Default::default();
        Self {
            dir,
            command,
            policy,
            policy_text,
            progress,
            total,
            recipe,
            may_start_over: false,
            tries: 3,
            margin,
            on_end: Vec::new(),
        }
    }

    /// Runs one try, and gives the exit status for the batch script. Call it before this process
    /// starts any thread.
    ///
    /// # Errors
    /// Outside a Slurm job, and if the folder cannot be used or is another job's.
    pub fn run(mut self) -> Result<u8, Error> {
        let outside = "only a batch script from `qoe submit` starts an attendant";
        let id = rt_host::slurm::job_name().ok_or(Error::invalid(outside))?;
        let restarts = rt_host::slurm::restarts();
        if let Some((_, index)) = id.split_once('_') {
            self.dir.push(index);
        }
        let (mut relay, slurm) = (Relay::install()?, SlurmWatch::new(&id, restarts)?);
        let screen = Arc::new(Screen::default());
        let before = Record::read(&self.dir).unwrap_or_else(|error| {
            screen.line(&format!("warning: the count of tries starts anew: {error}"));
            None
        });
        let before = before.unwrap_or_default();
        let is_again = before.job == id && before.restarts < restarts;
        if is_again {
            // A try that was presumed dead may still hold it.
            _ = fs::remove_file(self.dir.join("supervisor.lock"));
        }
        drop(run_folder::lock(&self.dir)?);

        let is_over_already =
            is_again && (before.is_requeued_in_vain || before.phase == Phase::Finished);
        let record = Record { job: id.clone(), stop_s: before.stop_s, ..Record::default() };
        let mut log = TryLog { dir: self.dir.clone(), record, screen: Arc::clone(&screen) };
        let over = is_again.then(|| self.take_over(before, &mut log)).flatten();
        let record = &mut log.record;
        record.restarts = restarts;
        record.started = Time::now();
        record.nodes = rt_host::slurm::node_list();
        let status = match over {
            Some((phase, message, status)) => log.close(phase, message, status),
            None => match self.start(&mut log) {
                Ok((job, mailbox)) => {
                    RunningTry::new(&self, log, job, slurm, mailbox).run(&mut relay)
                }
                Err(error) => {
                    let status = match &error {
                        Error::Invalid(_) => 2,
                        Error::Spawn { .. } => 127,
                        _ => 1,
                    };
                    log.close(Phase::Failed, Some(error.to_string().replace("\n ", ";")), status)
                }
            },
        };
        if !is_over_already && let Err(warning) = self.run_on_end(&id, restarts) {
            screen.line(&format!("warning: {warning}"));
        }
        screen.flush();
        Ok(status)
    }

    /// Runs that command, if this try of the job `id` was its last.
    fn run_on_end(&self, id: &str, restarts: u32) -> Result<(), String> {
        let record = Record::read(&self.dir).ok().flatten();
        let record = record.filter(|it| (it.job.as_str(), it.restarts) == (id, restarts));
        let Some((record, (program, arguments))) = record.zip(self.on_end.split_first()) else {
            return Ok(());
        };
        let state = match record.phase {
            Phase::Finished => State::Finished,
            Phase::Stopped => State::Stopped,
            Phase::Failed => State::Failed,
            _ => return Ok(()),
        };
        let mut folders = self.dir.iter().rev().map(|part| part.to_string_lossy());
        let last = folders.next().unwrap_or_default();
        let name = match id.split_once('_').and_then(|(_, index)| index.parse().ok()) {
            Some(index) => Array::task(&folders.next().unwrap_or_default(), index),
            None => last.into_owned(),
        };
        let mut command = job_command(program.as_ref(), id);
        let (exit_status, reason) =
            (record.exit_status, record.message.as_deref().unwrap_or(state.name()));
        End { name: &name, dir: &self.dir, state, exit_status, reason }
            .tell(command.args(arguments));
        let mut hook = OnEnd::start(command.stdout(std::io::stderr()))?;
        loop {
            match hook.poll() {
                Some(outcome) => return outcome,
                None => std::thread::sleep(TICK),
            }
        }
    }

    /// Carries on from the last try. Gives how the job ends, if that try has left nothing to do.
    fn take_over(&self, before: Record, log: &mut TryLog) -> Option<(Phase, Option<String>, u8)> {
        let record = &mut log.record;
        *record = Record { phase: Phase::Running, is_requeued_in_vain: false, ..before.clone() };
        record.message = None;
        record.exit_status = None;
        record.ends = None;
        record.before = before.message.clone().map(|text| Note::new(before.time, text));
        let mut over = None;
        // Slurm 24.11 takes the end of a job that has ever had a grace for one more preemption.
        if before.is_requeued_in_vain || before.phase == Phase::Finished {
            over = Some((before.phase, before.message, before.exit_status.unwrap_or(1)));
        } else if before.phase.is_final() {
            // The user has requeued it.
            record.fruitless = 0;
            record.is_unwanted = false;
        } else if before.is_unwanted {
            over = Some((Phase::Stopped, before.message, EXIT_SAVED));
        } else if before.phase != Phase::Requeued {
            let saves = logged::saves(record.other_dirs.iter().chain([&log.dir]), record.started);
            let store = Store::of(&log.dir);
            let may_resume = saves.is_some() || store.exists() || record.has_saved;
            let saved = match store.generations().next() {
                Some(newest) if newest.time >= record.started => Saved::More,
                _ => saves.unwrap_or_default().saved,
            };
            let done = log.work_seen(saved);
            let record = &mut log.record;
            decision::count(record, saved, done);
            let what = match before.phase {
                Phase::Stopping => "Slurm killed it before it had saved",
                _ => "its node was lost, or all its processes were killed",
            };
            if !may_resume && !self.may_start_over {
                over = Some((Phase::Failed, Some(decision::not_started_over(record, what)), 1));
            } else if record.tries().allow_another(self.tries) {
                let text = format!("started again, since {what}");
                record.before = Some(Note::now(&text));
                log.tell(&text);
            } else {
                over = Some((Phase::Failed, Some(decision::given_up(record, what)), 1));
            }
        }
        log.record.is_excused = false;
        log.record.other_dirs = Vec::new();
        over
    }

    fn start(&self, log: &mut TryLog) -> Result<(Job, Mailbox), Error> {
        let mailbox = record::mailbox(&self.dir, &log.record.job, log.record.restarts);
        // Before its mailbox goes, which is how a try that was presumed dead learns of this one.
        log.store();
        _ = mailbox.path().parent().map(fs::remove_dir_all);
        if let Err(error) = fs::create_dir_all(mailbox.path()) {
            log.warn(format_args!("commands from the login node cannot reach this job: {error}"));
        }
        let (program, arguments) =
            self.command.split_first().ok_or(Error::invalid("no command"))?;
        let mut command = job_command(program, &log.record.job);
        command.args(arguments);
        let mut launch =
            Launch::new(command).in_batch(&mailbox).records_files(true).dir(&self.dir)?;
        launch = launch.recipe(self.recipe.clone(), Arc::clone(&log.screen));
        if let Some(text) = &self.policy_text {
            launch = launch.policy_text(text, &self.dir.join("policy.yaml"))?;
        } else if let Some(path) = &self.policy {
            launch = launch.policy(path)?;
        }
        if let Some(pattern) = &self.progress {
            launch = launch.progress(pattern.parse()?, self.total, Arc::clone(&log.screen));
        }
        // In a Slurm job there are none to be had, and this only learns the reason.
        Ok((launch.start(&Cgroups::open(Control::ALL))?, mailbox))
    }
}

/// A command of `program`, with the variables of the Slurm job `id`.
fn job_command(program: &OsStr, id: &str) -> Command {
    let mut command = Command::new(program);
    // After `--export=NONE`, `srun` would keep our variables from the ranks.
    command.env("SLURM_EXPORT_ENV", "ALL");
    for (name, setting) in env::vars_os() {
        if name.as_encoded_bytes().starts_with(Attendant::ENV.as_bytes()) {
            command.env_remove(name).envs(setting.to_str().and_then(|it| it.split_once('=')));
        }
    }
    command.envs(id.split_once('_').map(|(_, index)| ("QOE_INDEX", index)));
    command
}

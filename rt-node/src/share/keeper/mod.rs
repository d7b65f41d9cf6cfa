//! The parent of one attempt of one job: [`keep`].
//!
//! A keeper owns the job's cgroup, is the only one to signal its processes or to talk to its linked
//! programs, and records its exit status. So a supervisor can die at any moment, and holds no process
//! id that could be reused. Between a supervisor's instructions, a keeper sleeps.

mod clearing;
mod readings;

use std::ops::ControlFlow;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::Signal;
use rt_control::{Allocation, Interest, Screen};
use rt_host::cgroup::{self, Cgroups, Control};
use rt_policy::share::{JobPolicy, JobSpec};
use serde::{Deserialize, Serialize};

use self::readings::Readings;
use super::folder::Folder;
use super::link::{Desired, Instruction, Link, UniqueId, cut};
use super::record::Record;
use super::tree;
use crate::job::{Parent, TryEnd, supervise};
use crate::stored;
use crate::{Error, Job, Launch, Relay, Update};

/// The variable that holds a keeper's [`Assignment`], as JSON.
pub(super) const VARIABLE: &str = "QOE_KEEPER";

/// A job stays frozen for this long after the last instruction that says so. Its supervisor may be stopped.
const LEASE: Duration = Duration::from_secs(60);

/// How long a linked program has to answer. The supervisor waits for the reading.
const PATIENCE: Duration = Duration::from_millis(400);

/// What a keeper is started for.
#[derive(Serialize, Deserialize)]
pub(super) struct Assignment {
    pub(super) folder: PathBuf,
    pub(super) name: String,
    #[serde(rename = "ticket")]
    pub(super) id: UniqueId,
    /// The same in all attempts of the job.
    pub(super) submission: UniqueId,
    pub(super) attempt: u32,
    pub(super) allocation: Allocation,
    pub(super) why: Option<String>,
}

/// Runs the job that a [`Supervisor`](super::Supervisor) has started this process for, until all its
/// processes have ended. Call it before this process starts any thread.
///
/// # Errors
/// If no supervisor has started this process, or if the job's start cannot be recorded.
pub fn keep() -> Result<(), Error> {
    let assignment = std::env::var(VARIABLE).ok().and_then(|it| serde_json::from_str(&it).ok());
    let assignment: Assignment =
        assignment.ok_or(Error::Invalid("only `qoe share` starts a keeper".to_owned()))?;
    // Neither Ctrl-C, nor a closed terminal, nor `killall qoe` reaches it then.
    _ = nix::unistd::setsid();
    _ = nix::sys::prctl::set_name(c"qoe-keeper");
    let listener = std::io::stdin().as_fd().try_clone_to_owned();
    let listener = UnixListener::from(listener.map_err(Error::of("take the socket"))?);
    let mut relay = Relay::install()?;
    let (folder, screen) = (Folder(assignment.folder.clone()), Screen::default());
    let (path, id) = (folder.record(&assignment.name), assignment.id);
    Record { id, outcome: None }.write(&path).map_err(Error::of(format!("write {path:?}")))?;

    let cgroups = Cgroups::open(Control::ALL);
    let started = launch(&assignment, &folder).and_then(|launch| launch.start(&cgroups));
    let outcome = match started {
        Ok(job) => {
            let keeper = Keeper {
                job,
                folder: assignment.folder.to_string_lossy().into_owned(),
                listener,
                link: None,
                desired: Desired { allocation: assignment.allocation, ..Desired::default() },
                readings: Readings::default(),
                screen: &screen,
            };
            keeper.run(assignment, &mut relay)
        }
        Err(error) => {
            let message = error.to_string();
            screen.line(&format!("error: {message}"));
            let status =
                if matches!(error, Error::Busy(_) | Error::System { .. }) { 1 } else { 126 };
            TryEnd { status, message: message.lines().next().map(cut), ..TryEnd::default() }
        }
    };
    drop(cgroups);
    let record = Record { id, outcome: Some(outcome) };
    // Without the record, finished work would be done again. A removed folder needs none.
    while record.write(&path).is_err_and(|error| error.kind() != std::io::ErrorKind::NotFound) {
        std::thread::sleep(Duration::from_secs(1));
    }
    screen.flush();
    Ok(())
}

fn launch(assignment: &Assignment, folder: &Folder) -> Result<Launch, Error> {
    let spec: Option<JobSpec> = stored::read(&folder.spec(&assignment.name))?;
    let spec = spec.filter(|spec| !spec.command.is_empty());
    let spec = spec.ok_or(Error::Invalid("the job's description has been removed".to_owned()))?;
    std::env::set_current_dir(&spec.dir).map_err(Error::of(format!("enter {:?}", spec.dir)))?;
    let mut command = Command::new(&spec.command[0]);
    command.args(&spec.command[1..]);
    for ours in [VARIABLE, "QOE_POLICY", cgroup::VARIABLE] {
        command.env_remove(ours);
    }
    command.env("PWD", &spec.dir).envs(spec.env);
    command.env(tree::VARIABLE, assignment.id.to_string());
    command.env("QOE_JOB_ID", assignment.submission.to_string());
    command.env("QOE_RESTART_COUNT", assignment.attempt.to_string());

    // In a group of its own, so that `kill 0` in a script spares the keeper.
    let launch = Launch::new(command).apart(spec.stdin).patience(PATIENCE);
    let launch = launch.recipe_in(spec.recipe, folder.output(&assignment.name).into());
    let mut launch = launch.dir(&folder.job(&assignment.name))?;
    match &spec.policy {
        Some(JobPolicy::File(path)) => launch = launch.policy(path)?,
        Some(JobPolicy::Inline(policy)) => {
            launch = launch.policy_text(&policy.to_string(), &folder.policy(&assignment.name))?;
        }
        None => {}
    }
    Ok(match spec.progress {
        Some(pattern) => {
            launch.progress_in(pattern.parse()?, spec.total, folder.output(&assignment.name).into())
        }
        None => launch,
    })
}

struct Keeper<'a> {
    job: Job,
    /// The supervisor's folder, and the way to whichever supervisor has it.
    folder: String,
    listener: UnixListener,
    link: Option<Link>,
    /// What has been carried out.
    desired: Desired,
    readings: Readings,
    screen: &'a Screen,
}

impl Keeper<'_> {
    fn run(mut self, assignment: Assignment, relay: &mut Relay) -> TryEnd {
        self.job.allot_to_all(assignment.allocation, &self.folder, assignment.why);
        _ = supervise(&mut self, relay);
        clearing::clear(&self.job, assignment.id, self.desired.kill, self.screen);
        let (end, _, last) = self.job.finish_try();
        last.events.iter().for_each(|event| self.screen.event(event));
        TryEnd { message: end.message.as_deref().map(cut), ..end }
    }

    fn obey(&mut self, Instruction { desired, why, checkpoint, .. }: Instruction) {
        if desired.allocation != self.desired.allocation || why.is_some() {
            self.job.allot_to_all(desired.allocation, &self.folder, why);
        }
        if checkpoint && self.job.linked().is_running() {
            self.job.take_signal(Signal::SIGUSR1, false);
        }
        if let Some(why) = desired.stop.as_ref().filter(|_| self.desired.stop.is_none()) {
            self.job.stop_because(why, false);
        }
        self.set_frozen(desired.frozen);
        if desired.kill {
            self.job.kill();
        }
        self.desired = desired;
    }

    fn set_frozen(&mut self, frozen: bool) {
        // A suspension by one of the job's own rules is not ours to end.
        if frozen {
            self.job.freeze_for(LEASE);
        } else if self.desired.frozen {
            self.job.thaw();
        }
        self.desired.frozen = frozen;
    }
}

impl Parent for Keeper<'_> {
    fn job(&mut self) -> &mut Job {
        &mut self.job
    }

    fn show(&mut self, update: Update) {
        update.events.iter().for_each(|event| self.screen.event(event));
    }

    /// Carries out the supervisor's instructions, and answers them.
    fn act(&mut self) -> ControlFlow<()> {
        // The folder's lock admits one supervisor, so a new connection means that the last has gone.
        if let Some(link) = Link::accept(&self.listener) {
            self.link = Some(link);
        }
        let mut is_asked = false;
        while let Some(link) = &self.link {
            match link.receive::<Instruction>() {
                Ok(Some(instruction)) => {
                    is_asked |= instruction.look;
                    self.obey(instruction);
                }
                Ok(None) => break,
                Err(_) => {
                    self.link = None;
                    self.set_frozen(false);
                }
            }
        }
        if let Some(link) = self.link.as_ref().filter(|_| is_asked) {
            link.send(&self.readings.take(&mut self.job, self.desired.frozen));
        }
        ControlFlow::Continue(())
    }

    fn sleep(&self) -> (Vec<Interest<'_>>, Duration) {
        let ours = [self.listener.as_fd()].into_iter().chain(self.link.as_ref().map(Link::as_fd));
        (self.job.interests().chain(ours.map(Interest::Read)).collect(), self.job.patience())
    }
}

//! The parent of one attempt of one job: [`keep`].
//!
//! A keeper owns the job's cgroup, is the only one to signal its processes or to talk to its linked
//! programs, and records its exit status. So a supervisor can die at any moment, and holds no process
//! id that could be reused. Between a supervisor's calls, a keeper sleeps.

mod clearing;
mod program;

use std::fs;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use rt_control::Screen;
use rt_control::{Allocation, Controlled, Interest, Request};
use rt_host::cgroup::{self, Cgroups, Control};
use rt_policy::share::{JobPolicy, JobSpec};
use serde::{Deserialize, Serialize};

use self::program::Program;
use super::folder::Folder;
use super::link::{Call, Link, Reading, Ticket, Wish, cut};
use super::record::{Outcome, Record};
use super::tree;
use crate::stored;
use crate::{Error, Job, Launch, Relay, Update};
use rt_control::wait;

/// The variable that holds a keeper's [`Brief`], as JSON.
pub(super) const VARIABLE: &str = "QOE_KEEPER";

/// A job stays frozen for this long after the last call that says so. Its supervisor may be stopped.
const LEASE: Duration = Duration::from_secs(60);

#[derive(Serialize, Deserialize)]
pub(super) struct Brief {
    pub(super) folder: PathBuf,
    pub(super) name: String,
    pub(super) ticket: Ticket,
    /// The same in all attempts of the job.
    pub(super) submission: Ticket,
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
    let brief = std::env::var(VARIABLE).ok().and_then(|it| serde_json::from_str(&it).ok());
    let brief: Brief =
        brief.ok_or(Error::Invalid("only `qoe share` starts a keeper".to_owned()))?;
    // Neither Ctrl-C, nor a closed terminal, nor `killall qoe` reaches it then.
    _ = nix::unistd::setsid();
    _ = nix::sys::prctl::set_name(c"qoe-keeper");
    let listener = std::io::stdin().as_fd().try_clone_to_owned();
    let listener = UnixListener::from(listener.map_err(Error::of("take the socket"))?);
    let relay = Relay::install()?;
    let (folder, screen) = (Folder(brief.folder.clone()), Screen::default());
    let (path, ticket) = (folder.record(&brief.name), brief.ticket);
    Record { ticket, outcome: None }.write(&path).map_err(Error::of(format!("write {path:?}")))?;

    let cgroups = Cgroups::open(Control::ALL);
    let started = launch(&brief, &folder).and_then(|launch| launch.start(&cgroups));
    let outcome = match started {
        Ok(job) => {
            let (link, wish, program) = (None, Wish::default(), Program::default());
            Keeper { brief, job, relay, listener, link, wish, program, screen: &screen }
                .run(&folder)
        }
        Err(error) => {
            let message = error.to_string();
            screen.line(&format!("error: {message}"));
            let status =
                if matches!(error, Error::Busy(_) | Error::System { .. }) { 1 } else { 126 };
            Outcome { status, message: message.lines().next().map(cut), ..Outcome::default() }
        }
    };
    drop(cgroups);
    let record = Record { ticket, outcome: Some(outcome) };
    // Without the record, finished work would be done again. A removed folder needs none.
    while record.write(&path).is_err_and(|error| error.kind() != std::io::ErrorKind::NotFound) {
        std::thread::sleep(Duration::from_secs(1));
    }
    screen.flush();
    Ok(())
}

fn launch(brief: &Brief, folder: &Folder) -> Result<Launch, Error> {
    let spec: Option<JobSpec> = stored::read(&folder.spec(&brief.name))?;
    let spec = spec.filter(|spec| !spec.command.is_empty());
    let spec = spec.ok_or(Error::Invalid("the job's description has been removed".to_owned()))?;
    std::env::set_current_dir(&spec.dir).map_err(Error::of(format!("enter {:?}", spec.dir)))?;
    let mut command = Command::new(&spec.command[0]);
    // In a group of its own, so that `kill 0` in a script spares the keeper.
    command.args(&spec.command[1..]).stdin(Stdio::null()).process_group(0);
    for ours in [VARIABLE, "QOE_POLICY", cgroup::VARIABLE] {
        command.env_remove(ours);
    }
    command.env("PWD", &spec.dir).envs(spec.env);
    command.env(tree::VARIABLE, brief.ticket.to_string());
    command.env("QOE_JOB_ID", brief.submission.to_string());
    command.env("QOE_RESTART_COUNT", brief.attempt.to_string());

    let mut launch = Launch::new(command).dir(&folder.job(&brief.name))?;
    match &spec.policy {
        Some(JobPolicy::File(path)) => launch = launch.policy(path)?,
        Some(JobPolicy::Inline(policy)) => {
            let path = folder.policy(&brief.name);
            fs::write(&path, policy.to_string()).map_err(Error::of(format!("write {path:?}")))?;
            launch = launch.policy(&path)?;
        }
        None => {}
    }
    Ok(match spec.progress {
        Some(pattern) => launch.progress_in(pattern.parse()?, folder.output(&brief.name).into()),
        None => launch,
    })
}

struct Keeper<'a> {
    brief: Brief,
    job: Job,
    relay: Relay,
    listener: UnixListener,
    link: Option<Link>,
    /// What has been carried out.
    wish: Wish,
    program: Program,
    screen: &'a Screen,
}

impl Keeper<'_> {
    fn run(mut self, folder: &Folder) -> Outcome {
        let dir = folder.job(&self.brief.name);
        self.allot(self.brief.allocation, self.brief.why.clone());
        let mut was_asked = false;
        loop {
            self.relay.relay(&mut self.job);
            let update = self.job.tick();
            show(self.screen, &update);
            if self.job.has_ended() {
                break;
            }
            self.answer(&dir);
            was_asked |= self.job.is_stopping();
            self.wait();
        }
        was_asked |= self.job.is_stopping();
        clearing::clear(&self.job, self.brief.ticket, self.wish.kill, self.screen);
        let (ending, last) = self.job.finish();
        show(self.screen, &last);
        let logged = ending.was_linked.then(|| rt_control::read_status(&dir).ok()).flatten();
        let cause = last.events.last().and_then(|ended| ended.line());
        let message = cause.or(logged.as_ref().and_then(|status| status.message.clone()));
        Outcome {
            status: ending.status,
            program_status: logged.and_then(|status| status.exit_status),
            was_linked: ending.was_linked,
            was_asked,
            message: message.and_then(|message| message.lines().next().map(cut)),
        }
    }

    fn wait(&self) {
        let ours = [self.relay.as_fd(), self.listener.as_fd()].into_iter();
        let ours = ours.chain(self.link.as_ref().map(Link::as_fd));
        wait(self.job.interests().chain(ours.map(Interest::Read)), self.job.patience());
    }

    fn answer(&mut self, dir: &Path) {
        // The folder's lock admits one supervisor, so a new call means that the last has gone.
        if let Some(link) = Link::accept(&self.listener) {
            self.link = Some(link);
        }
        let mut is_asked = false;
        while let Some(link) = &self.link {
            match link.receive::<Call>() {
                Ok(Some(call)) => {
                    is_asked |= call.look;
                    self.obey(call, dir);
                }
                Ok(None) => break,
                Err(_) => {
                    self.link = None;
                    self.hold(false);
                }
            }
        }
        if is_asked {
            let reading = self.read(dir);
            self.link.iter().for_each(|link| link.send(&reading));
        }
    }

    fn obey(&mut self, Call { wish, why, checkpoint, .. }: Call, dir: &Path) {
        self.program.follow(self.job.linked_program(), dir);
        if wish.allocation != self.wish.allocation || why.is_some() {
            self.allot(wish.allocation, why);
        }
        if checkpoint && self.job.linked_program().is_some() {
            self.job.request_checkpoint();
        }
        if let Some(why) = wish.stop.clone().filter(|_| self.wish.stop.is_none()) {
            // The program hears why. The signal also ends the script around it.
            let stop = Request::Stop { job: None, why: Some(why) };
            self.program.ask(&stop);
            _ = self.job.answer(stop);
        }
        self.hold(wish.frozen);
        if wish.kill {
            self.job.kill();
        }
        self.wish = wish;
    }

    fn allot(&mut self, allocation: Allocation, why: Option<String>) {
        let supervisor = Some(self.brief.folder.to_string_lossy().into_owned());
        let own = why.clone().filter(|_| self.job.linked_program().is_none());
        if let Err(cause) = self.job.allot(allocation, supervisor.clone(), own) {
            self.screen.line(&format!("warning: {cause}"));
        }
        self.program.allot(allocation, supervisor, why);
        self.wish.allocation = allocation;
    }

    fn hold(&mut self, frozen: bool) {
        // A suspension by one of the job's own rules is not ours to end.
        if frozen || self.wish.frozen {
            self.job.hold(frozen.then_some(LEASE));
        }
        self.wish.frozen = frozen;
    }

    fn read(&mut self, dir: &Path) -> Reading {
        self.program.follow(self.job.linked_program(), dir);
        let Some(mut reading) = self.program.read(self.wish.frozen) else {
            return Reading {
                status: program::essentials(&self.job.status_from_outside()),
                is_stale: false,
            };
        };
        self.job.count_all_processes(&mut reading.status);
        reading
    }
}

fn show(screen: &Screen, update: &Update) {
    update.events.iter().filter_map(|event| event.line()).for_each(|line| screen.line(&line));
}

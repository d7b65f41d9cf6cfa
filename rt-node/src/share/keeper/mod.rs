//! The parent of one attempt of one job: [`keep`].
//!
//! A keeper owns the job's cgroup, is the only one to signal its processes or to talk to its linked
//! programs, and records its exit status. So a supervisor can die at any moment, and holds no process
//! id that could be reused. Between a supervisor's instructions, a keeper sleeps for as long as the job could not
//! outgrow its room in memory or on the disk.

mod clearing;
mod flood;
mod memory_guard;
mod readings;

use std::ops::ControlFlow;
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::signal::Signal;
use nix::sys::stat::{Mode, fchmod, umask};
use rt_control::{Event, Interest, Screen, State};
use rt_core::Cores;
use rt_host::cgroup::{Cgroups, Control};
use rt_policy::share::{JobPolicy, Pressure};
use serde::{Deserialize, Serialize};

use self::flood::{Flood, Remedy};
use self::memory_guard::MemoryGuard;
use self::readings::Readings;
use super::description::Description;
use super::folder::Folder;
use super::link::{Desired, Instruction, Link, Reading, UniqueId, cut};
use super::record::Record;
use super::{gpus, tree};
use crate::job::{Parent, TryEnd, supervise};
use crate::{Error, Job, Launch, Relay, Update};

/// The variable that holds a keeper's [`Assignment`], as JSON.
pub(super) const VARIABLE: &str = "QOE_KEEPER";

/// A job stays frozen for this long after the last instruction that says so. Its supervisor may be stopped.
const LEASE: Duration = Duration::from_secs(60);

/// A keeper that has had no supervisor for so long is no longer just starting.
const ABSENCE: Duration = Duration::from_secs(2);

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
    pub(super) desired: Desired,
    /// The CPU that it can count on, and its devices.
    pub(super) share: Option<Cores>,
    pub(super) gpus: Vec<String>,
    /// Whether it is to see no device if it is given none.
    pub(super) hides_gpus: bool,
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
    Record::begun(id).write(&path).map_err(Error::of(format!("write {path:?}")))?;

    let (flood, mut verdict) = (Flood::new(), None);
    let cgroups = Cgroups::open(Control::ALL);
    let started = launch(&assignment, &folder).and_then(|launch| launch.start(&cgroups));
    let outcome = match started {
        Ok(job) => {
            let keeper = Keeper {
                job,
                folder: assignment.folder.to_string_lossy().into_owned(),
                listener,
                link: None,
                desired: assignment.desired.clone(),
                instructed: Instant::now(),
                is_frozen: false,
                memory: MemoryGuard::default(),
                told_of: None,
                flood,
                flood_warning: None,
                verdict: &mut verdict,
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
    let peak_bytes = getrusage(UsageWho::RUSAGE_CHILDREN).ok().map(|it| it.max_rss() as u64 * 1024);
    let record = Record { id, outcome: Some(outcome), verdict, peak_bytes };
    // Without the record, finished work would be done again. A removed folder needs none.
    while record.write(&path).is_err_and(|error| error.kind() != std::io::ErrorKind::NotFound) {
        std::thread::sleep(Duration::from_secs(1));
    }
    screen.flush();
    Ok(())
}

fn launch(assignment: &Assignment, folder: &Folder) -> Result<Launch, Error> {
    let description = Description::read(folder, &assignment.name)?;
    let mut command = description.command(&assignment.name, &description.spec.command);
    let Description { spec, context } = description;
    std::env::set_current_dir(&spec.dir).map_err(Error::of(format!("enter {:?}", spec.dir)))?;
    let is_of_file = context.is_none();
    let traits = context.map(|context| context.traits);
    if let Some(traits) = &traits {
        // The files that are made for the job are no more open than those that it makes.
        umask(Mode::from_bits_truncate(traits.umask));
        let mode = Mode::from_bits_truncate(0o666 & !traits.umask | 0o600);
        _ = fchmod(std::io::stdout().as_fd(), mode).and(fchmod(std::io::stderr().as_fd(), mode));
    }
    let chooses_gpus = command.get_envs().any(|(name, it)| name == gpus::VARIABLE && it.is_some());
    if !assignment.gpus.is_empty() || assignment.hides_gpus && !chooses_gpus {
        command.env(gpus::VARIABLE, assignment.gpus.join(","));
    }
    command.env(tree::VARIABLE, assignment.id.to_string());
    command.env("QOE_JOB_ID", assignment.submission.to_string());
    command.env("QOE_RESTART_COUNT", assignment.attempt.to_string());

    // In a group of its own, so that `kill 0` in a script spares the keeper.
    let launch = Launch::new(command).apart(spec.stdin).patience(PATIENCE);
    let launch = launch.share(assignment.share).traits(traits).records_files(is_of_file);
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

/// No progress is shown in a job's output, so neither is what it is counted in.
fn show(screen: &Screen, update: &Update) {
    let news = update.events.iter().filter(|it| !matches!(it, Event::ProgressSource { .. }));
    news.for_each(|event| screen.event(event));
}

struct Keeper<'a> {
    job: Job,
    /// The supervisor's folder, and the way to whichever supervisor has it.
    folder: String,
    listener: UnixListener,
    link: Option<Link>,
    /// The last instruction, and when it came.
    desired: Desired,
    instructed: Instant,
    /// Whether this keeper has frozen the job, which one of the job's own rules may do too.
    is_frozen: bool,
    memory: MemoryGuard,
    /// The room that the supervisor has been told the job is over.
    told_of: Option<u64>,
    flood: Flood,
    /// What the user is told while the job waits for room on the disk.
    flood_warning: Option<String>,
    /// Why this keeper has stopped the job for good.
    verdict: &'a mut Option<String>,
    readings: Readings,
    screen: &'a Screen,
}

impl Keeper<'_> {
    fn run(mut self, assignment: Assignment, relay: &mut Relay) -> TryEnd {
        self.job.allot_to_all(self.desired.allocation, &self.folder, assignment.why);
        _ = supervise(&mut self, relay);
        clearing::clear(&self.job, assignment.id, self.desired.kill, self.screen);
        let (end, _, last) = self.job.finish_try();
        show(self.screen, &last);
        TryEnd { message: end.message.as_deref().map(cut), ..end }
    }

    fn obey(&mut self, instruction: Instruction) {
        let Instruction { desired, why, checkpoint, jobs_per_core, .. } = instruction;
        self.memory.jobs_per_core = jobs_per_core.unwrap_or(self.memory.jobs_per_core);
        if desired.allocation != self.desired.allocation || why.is_some() {
            self.job.allot_to_all(desired.allocation, &self.folder, why);
        }
        if checkpoint && self.job.linked().is_running() {
            self.job.take_signal(Signal::SIGUSR1, false);
        }
        if let Some(why) = desired.stop.as_ref().filter(|_| self.desired.stop.is_none()) {
            self.job.stop_because(why, false);
        }
        if desired.kill {
            self.job.kill();
        }
        (self.desired, self.instructed) = (desired, Instant::now());
    }

    /// Freezes or thaws the job, as its supervisor, its memory and its output call for.
    fn guard(&mut self) {
        if self.instructed.elapsed() >= LEASE {
            (self.desired.frozen, self.desired.memory_room) = (false, None);
        }
        let room = self.desired.memory_room.filter(|_| !self.job.is_stopping());
        self.memory.look(room.and_then(|room| Some((self.job.memory()?.get(), room))));
        self.mind_output();
        self.mind_time_limit();
        let is_held = self.pressure() == Some(Pressure::Held) || self.flood_warning.is_some();
        let was_frozen = std::mem::replace(&mut self.is_frozen, self.desired.frozen || is_held);
        if self.is_frozen {
            self.job.freeze_for(LEASE);
        } else if was_frozen {
            self.job.thaw();
        }
    }

    fn pressure(&self) -> Option<Pressure> {
        let pressure = if self.job.can_freeze() { Pressure::Held } else { Pressure::Unheld };
        self.memory.is_over.then_some(pressure)
    }

    /// A supervisor counts the time itself, without that for which it has held the job.
    fn mind_time_limit(&mut self) {
        let unwatched = self.instructed.elapsed();
        let is_alone = self.link.is_none() && unwatched >= ABSENCE || unwatched >= LEASE;
        let is_over = self.desired.time_left.is_some_and(|left| unwatched >= left);
        if is_alone && is_over && !self.job.is_stopping() {
            let why = self.verdict.insert("it has reached its time limit".to_owned());
            self.job.stop_because(why, false);
        }
    }

    fn mind_output(&mut self) {
        let can_wait = self.job.can_freeze() && !self.job.is_stopping();
        let (remedy, warning) =
            (self.flood.look(self.desired.disk_reserve, can_wait), self.flood_warning.take());
        match remedy {
            None => {}
            Some(Remedy::Freeze) => {
                let text = format!("frozen, as {}; it goes on if room is made", self.flood.cause());
                self.flood_warning = warning.or(Some(text));
            }
            Some(Remedy::Stop) if self.job.is_stopping() => {}
            Some(Remedy::Stop) => {
                let why = format!("{}; send it to a file on another disk", self.flood.cause());
                self.job.stop_because(self.verdict.insert(why), false);
            }
            Some(Remedy::Kill) => {
                self.verdict.get_or_insert_with(|| self.flood.cause());
                self.job.kill();
            }
        }
    }

    fn reading(&mut self) -> Reading {
        let mut reading = self.readings.take(&mut self.job, self.is_frozen);
        if let Some(warning) = &self.flood_warning {
            reading.status.state = State::Suspended;
            reading.status.message = Some(warning.clone());
        }
        // The next room goes by the memory in this reading, whatever its progress.
        let pressure = self.pressure();
        Reading { pressure, is_stale: reading.is_stale && pressure.is_none(), ..reading }
    }
}

impl Parent for Keeper<'_> {
    fn job(&mut self) -> &mut Job {
        &mut self.job
    }

    fn show(&mut self, update: Update) {
        show(self.screen, &update);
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
                    (self.desired.frozen, self.desired.memory_room) = (false, None);
                }
            }
        }
        self.guard();
        // A supervisor forgets what it has heard of the job's room when it gives it another.
        let is_news = self.memory.is_over && self.told_of != self.desired.memory_room;
        self.told_of =
            self.desired.memory_room.filter(|_| self.memory.is_over && self.link.is_some());
        if let Some(link) = self.link.take() {
            if is_asked || is_news {
                link.send(&self.reading());
            }
            self.link = Some(link);
        }
        ControlFlow::Continue(())
    }

    fn sleep(&self) -> (Vec<Interest<'_>>, Duration) {
        let ours = [self.listener.as_fd()].into_iter().chain(self.link.as_ref().map(Link::as_fd));
        let guards = [self.memory.patience, self.flood.patience].into_iter().flatten();
        let patience = guards.fold(self.job.patience(), Duration::min);
        (self.job.interests().chain(ours.map(Interest::Read)).collect(), patience)
    }
}

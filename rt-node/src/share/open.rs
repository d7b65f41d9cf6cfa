//! Takes a folder over, with whatever the last supervisor has left running.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use rt_control::event::Started;
use rt_control::{Event, Kind, Server, Status};
use rt_host::cgroup::{self, Cgroups, Control, Version};
use rt_policy::share::JobsFile;

use super::folder::Folder;
use super::journal::Journal;
use super::link::Link;
use super::state::{self, State};
use super::watch::{Contact, Watch};
use super::{Supervisor, tree};
use crate::stored;
use crate::{Error, Relay, jobs_file, run_folder};

/// A child of a killed supervisor holds its lock until it has become a keeper.
const HANDOVER: Duration = Duration::from_secs(1);

/// How a [`Supervisor`] behaves.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Forget which jobs have run.
    pub fresh: bool,
    /// Go on when no job runs or waits, for those that may be added.
    pub stay: bool,
    /// The arguments, followed by the job's name, with which this same program calls [`keep`](super::keep).
    pub keeper_arguments: Vec<OsString>,
}

impl Supervisor {
    /// Becomes the supervisor of the folder `dir`, for the jobs of `file` and those that are there.
    /// Call it before this process starts any thread or child.
    ///
    /// # Errors
    /// If another has the folder, if its state cannot be read or stored, or if a job could never fit.
    /// No job has been started or disturbed then.
    pub fn open(dir: &Path, file: JobsFile, options: Options) -> Result<Self, Error> {
        let relay = Relay::install()?;
        let lock = lock(dir)?;
        let folder = dir.canonicalize().map(Folder).and_then(|it| it.prepare().map(|()| it));
        let folder = folder.map_err(Error::of(format!("use the folder {dir:?}")))?;
        if folder.0.to_str().is_none() {
            return Err(Error::Invalid(format!(
                "the path {:?} is not UTF-8\n  help: name another with --dir",
                folder.0
            )));
        }
        let (stored, damage) = read_state(&folder);
        let mut state = match inherit(stored, options.fresh)? {
            Some(state) => state,
            None => State::new(&file.budget, jobs_file::machine()),
        };
        let has_rebooted = std::mem::replace(&mut state.boot, state::boot()) != state.boot;
        if has_rebooted || state.attempts().next().is_none() {
            state.machine = jobs_file::machine();
        }
        state.host = rt_control::host();
        state.arbiter.set_budget(&file.budget, state.machine);
        state.arbiter.adopt();

        let mut identity = Status::here(Kind::Supervisor, &folder.0);
        identity.identity.program = Some("qoe share".to_owned());
        identity.usage.cpu_limit_cores = Some(file.budget.cpu.unwrap_or(state.machine.cpu).get());
        identity.usage.memory_limit_bytes =
            Some(file.budget.memory.unwrap_or(state.machine.memory).get());
        let watches =
            state.attempts().map(|(name, _)| (name.clone(), Watch::new(Contact::Unknown)));
        let capabilities = cgroup::probe();
        let is_v2 = capabilities
            .iter()
            .any(|it| matches!(it.cgroup, Some((Version::V2, _))) && it.control == Control::Cpu);
        // On v2, a keeper can make cgroups only if it is alone in its own. Opening also sweeps up.
        let scopes = Some(Cgroups::open(Control::ALL))
            .filter(|all| is_v2 && Control::ALL.iter().any(|it| all.obstacle(*it).is_none()));
        let mut supervisor = Self {
            server: Some(Server::bind(&folder.0).map_err(Error::of("open the control socket"))?),
            journal: Journal::new(&folder.0),
            watches: BTreeMap::from_iter(watches),
            window: file.budget.window,
            zone: jobs_file::zone(),
            specs: HashMap::new(),
            last_seen: HashMap::new(),
            decided: HashMap::new(),
            greetings: HashMap::new(),
            departed: Vec::new(),
            keepers: Vec::new(),
            keeper_arguments: options.keeper_arguments,
            stays: options.stay,
            start: Instant::now(),
            stored: Instant::now(),
            is_dirty: false,
            is_urgent: false,
            halted_by: None,
            _lock: lock,
            has_rebooted,
            identity,
            scopes,
            relay,
            folder,
            state,
        };
        supervisor.take_in(file)?;
        if std::mem::take(&mut supervisor.state.is_concluded) {
            supervisor.state.given_up = 0;
        }
        supervisor.store()?;

        // It may run in a Slurm job, but is none that `qoe submit` follows.
        let started = Started::here(Kind::Supervisor, "qoe share".to_owned());
        supervisor.journal.record(Event::Started(Started { slurm_job: None, ..started }));
        if let Some(damage) = damage {
            supervisor.journal.warn(format!("{damage}; its spare copy is used"));
        }
        if let adopted @ 1.. = supervisor.watches.len() {
            supervisor.journal.decide(
                None,
                &format!("jobs taken over from the last supervisor: {adopted}"),
                true,
            );
        }
        let mut cpu = capabilities.into_iter().filter(|it| it.control == Control::Cpu);
        if let Some(obstacle) = cpu.find_map(|it| it.obstacle) {
            supervisor.journal.warn(format!(
                "without a cgroup, only jobs that link qoe keep to their shares: {obstacle}; see `qoe doctor`"
            ));
        }
        Ok(supervisor)
    }
}

fn lock(dir: &Path) -> Result<File, Error> {
    let start = Instant::now();
    loop {
        match run_folder::lock(dir) {
            Err(Error::Busy(_)) if start.elapsed() < HANDOVER => std::thread::sleep(HANDOVER / 50),
            Err(Error::Busy(_)) => {
                let help = "`qoe add` gives it a job, and `qoe stop` ends it";
                return Err(Error::Share(format!(
                    "a supervisor runs in {dir:?} already\n  help: {help}"
                )));
            }
            locked => return locked,
        }
    }
}

/// The stored state and, if it is that of the spare copy, why.
fn read_state(folder: &Folder) -> (Result<Option<State>, Error>, Option<Error>) {
    match stored::read(&folder.state()) {
        Err(error) if !stored::is_of_another_version(&error) => {
            match stored::read(&folder.spare_state()) {
                Ok(Some(spare)) => (Ok(Some(spare)), Some(error)),
                _ => (Err(error), None),
            }
        }
        read => (read, None),
    }
}

/// The state to go on from. It is never dropped while a job that it knows can be seen to run.
fn inherit(stored: Result<Option<State>, Error>, is_fresh: bool) -> Result<Option<State>, Error> {
    let refuse = |cause: String, help: &str| Err(Error::Share(format!("{cause}\n  help: {help}")));
    let state = match stored {
        Ok(Some(state)) => state,
        Err(error) if !is_fresh => {
            return refuse(error.to_string(), "once none of its jobs runs, --fresh starts anew");
        }
        _ => return Ok(None),
    };
    if is_fresh {
        let runs = |ticket| {
            !matches!(Link::connect(ticket), Ok(None)) || tree::holders(ticket).next().is_some()
        };
        return match state.attempts().find(|(_, attempt)| runs(attempt.ticket)) {
            Some((name, _)) => refuse(
                format!("the job {name} still runs"),
                "leave out --fresh, and stop the jobs with Ctrl-C first",
            ),
            None => Ok(None),
        };
    }
    match &state.host {
        Some(host) if state.host != rt_control::host() && state.attempts().next().is_some() => {
            refuse(
                format!("jobs of this folder may still run on {host}"),
                "go on there; or, if none runs, start anew with --fresh",
            )
        }
        _ => Ok(Some(state)),
    }
}

//! Takes a folder over, with whatever the last supervisor has left running.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::time::Instant;

use rt_control::{Event, Kind, Server, Status, event::Started};
use rt_host::cgroup::{self, Control};
use rt_policy::share::JobsFile;

use super::edits::Source;
use super::hooks::Hooks;
use super::journal::Journal;
use super::keepers::Keepers;
use super::link::Link;
use super::live_attempt::{Contact, LiveAttempt};
use super::rows::Rows;
use super::state::{self, State};
use super::store::Store;
use super::{Supervisor, tree};
use crate::{Error, Relay, jobs_file};

const PROGRAM: &str = "qoe share";

/// How a [`Supervisor`] behaves.
#[derive(Debug, Default)]
pub struct Options {
    /// Forget which jobs have run.
    pub fresh: bool,
    /// Go on when no job runs or waits, for those that may be added.
    pub stay: bool,
    /// End with status 0 although jobs were given up or stopped, as a queue does that has stayed for months.
    pub forgive: bool,
    /// Where the jobs file is, if its edits are to take effect.
    pub source: Option<Source>,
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
        let store = Store::open(dir)?;
        let (stored, damage) = store.read();
        let mut state = match inherit(stored, options.fresh)? {
            Some(state) => state,
            None => {
                store.discard_changes();
                State::new(&file.budget, jobs_file::machine())
            }
        };
        let has_rebooted = std::mem::replace(&mut state.boot, state::boot()) != state.boot;
        if has_rebooted || state.attempts().next().is_none() {
            state.machine = jobs_file::machine();
        }
        state.host = rt_control::host();
        state.arbiter.adopt();

        let dir = &store.folder.0;
        let mut own = Status::here(Kind::Supervisor, dir);
        own.identity.program = Some(PROGRAM.to_owned());
        let attempts =
            state.attempts().map(|(name, _)| (name.clone(), LiveAttempt::new(Contact::Unknown)));
        let capabilities = cgroup::probe();
        let mut supervisor = Self {
            keepers: Keepers::new(&capabilities),
            server: Some(Server::bind(dir).map_err(Error::of("open the control socket"))?),
            journal: Journal::new(dir, file.budget.window),
            attempts: BTreeMap::from_iter(attempts),
            file: JobsFile::default(),
            source: options.source,
            outdated: HashSet::new(),
            spared: HashSet::new(),
            has_found_gpus: false,
            numbers: HashMap::new(),
            hooks: Hooks::default(),
            rows: Rows::new(own),
            stays: options.stay,
            forgives: options.forgive,
            start: Instant::now(),
            next_look: Instant::now(),
            measured: Instant::now(),
            ends: 0,
            is_urgent: false,
            halted_by: None,
            has_rebooted,
            relay,
            store,
            state,
        };
        supervisor.catch_up_on_hooks(&file);
        if supervisor.state.is_concluded && !options.stay {
            supervisor.forget(|job| job.entry.is_none());
        }
        let changed = supervisor.review(&file);
        if let finished @ 1.. = supervisor.take_in(file, &changed)? {
            let line = format!("jobs that finished earlier: {finished}; --fresh runs them again");
            supervisor.journal.lines.push(line);
        }
        if std::mem::take(&mut supervisor.state.is_concluded) {
            supervisor.state.given_up = 0;
        }
        supervisor.store.write_whole(&mut supervisor.state, &mut supervisor.journal)?;

        // It may run in a Slurm job, but is none that `qoe submit` follows.
        let started = Started::here(Kind::Supervisor, PROGRAM.to_owned());
        supervisor.journal.record(Event::Started(Started { slurm_job: None, ..started }));
        if let Some(damage) = damage {
            supervisor.journal.warn(format!("{damage}; its spare copy is used"));
        }
        if let adopted @ 1.. = supervisor.attempts.len() {
            let news = format!("jobs taken over from the last supervisor: {adopted}");
            supervisor.journal.decide(None, &news, true);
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
        let runs =
            |id| !matches!(Link::connect(id), Ok(None)) || tree::holders(id).next().is_some();
        return match state.attempts().find(|(_, attempt)| runs(attempt.id)) {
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

//! Finds the run that a user names: [`Target`].

use std::path::{Path, PathBuf};

use rt_control::{Address, Client, Error, Kind, Request, State, Status};
use rt_node::slurm;
use rt_policy::share::Array;

use super::PATIENCE;
use super::survey::{Found, survey};
use crate::failure::Failure;
use crate::output::printable;

/// So many candidates are named in a message.
const LISTED: usize = 10;

pub(super) struct Target {
    pub(super) status: Status,
    /// The connection to the job itself.
    pub(super) client: Option<Client>,
    /// The socket of the supervisor under whose name it was found.
    listed_by: Option<Address>,
}

impl Target {
    /// `run` is a run's folder, a running job's name, program or id in Slurm, or a name in `.qoe`.
    pub(super) fn find(run: &Path) -> Result<Self, Failure> {
        match Self::of_folder(run) {
            Err(Error::NoRun(_)) => {}
            found => return Ok(found?),
        }
        let name = run.to_string_lossy();
        let all = if name.contains('/') { Vec::new() } else { survey(PATIENCE)? };
        let each = all.iter().flat_map(|it| [&it.status].into_iter().chain(&it.status.jobs));
        let has_id = |it: &&Status| it.slurm.as_ref().is_some_and(|job| job.id == name);
        let by_id = each.filter(|it| slurm::is_attended(it)).find(has_id);
        let by_name = Vec::from_iter(all.iter().filter(|it| it.status.name == name));
        if by_name.is_empty() {
            let dir = by_id.and_then(|it| it.identity.dir.as_ref()).map(PathBuf::from);
            match Self::of_folder(&dir.unwrap_or_else(|| Path::new(".qoe").join(run))) {
                Err(Error::NoRun(_)) => {}
                found => return Ok(found?),
            }
        }
        let by_program =
            all.iter().filter(|it| it.status.identity.program.as_deref() == Some(&name));
        match if by_name.is_empty() { by_program.collect() } else { by_name }.as_slice() {
            [found] => Self::of_found(found),
            [] => match (Self::of_array(&name, &all), crate::share::stored_job_dir(&name)) {
                (Some(array), _) => Ok(array),
                (None, Some(dir)) => Self::of_folder(&dir).map_err(|_| unknown(run, &all)),
                (None, None) => Err(unknown(run, &all)),
            },
            several => {
                let places = several
                    .iter()
                    .map(|it| it.status.identity.dir.as_ref().unwrap_or(&it.status.name));
                Err(Failure::usage(format!(
                    "{} jobs are called {run:?}\n  help: name the folder of one: {}",
                    several.len(),
                    list(places)
                )))
            }
        }
    }

    /// The array of that `name`, if one supervisor has it.
    fn of_array(name: &str, all: &[Found]) -> Option<Self> {
        let tasks = Vec::from_iter(all.iter().filter(|it| Array::covers(name, &it.status.name)));
        let listed_by = tasks.first()?.supervisor?;
        let is_of_one = tasks.iter().all(|task| task.supervisor == Some(listed_by));
        let status = array(name, tasks.into_iter().map(|task| task.status.clone()).collect())?;
        is_of_one.then_some(Self { status, client: None, listed_by: Some(listed_by) })
    }

    pub(super) fn of_folder(dir: &Path) -> Result<Self, Error> {
        let own = Self::by_itself(dir);
        let said = match &own {
            Ok(target) => Some(&target.status),
            Err(Error::NoRun(_)) => None,
            Err(_) => return own,
        };
        let Some(status) = slurm::look(dir, said) else { return own };
        Ok(Self { status, client: own.ok().and_then(|own| own.client), listed_by: None })
    }

    /// What the run says, through its socket or its logs.
    fn by_itself(dir: &Path) -> Result<Self, Error> {
        let asked = Client::of_folder(dir).and_then(|client| {
            let ask = |mut client: Client| Ok((client.ask(&Request::Status, PATIENCE)?, client));
            client.map(ask).transpose()
        });
        let obstacle = match asked {
            Ok(Some((status, client))) => {
                return Ok(Self { status, client: Some(client), listed_by: None });
            }
            Ok(None) | Err(Error::Gone) => None,
            Err(error) => Some(error),
        };
        let mut status = match (rt_control::read_status(dir), obstacle.as_ref()) {
            (Err(_), Some(_)) => return Err(obstacle.expect("it was just seen")),
            (status, _) => status?,
        };
        if let Some(obstacle) = obstacle.filter(|_| !status.state.has_ended()) {
            status.state =
                if matches!(obstacle, Error::Silent) { State::Silent } else { status.state };
            status.message = Some(obstacle.to_string());
        }
        Ok(Self { status, client: None, listed_by: None })
    }

    fn of_found(found: &Found) -> Result<Self, Failure> {
        if let Some(dir) =
            found.status.identity.dir.as_ref().filter(|_| slurm::is_attended(&found.status))
        {
            return Ok(Self::of_folder(dir.as_ref())?);
        }
        let answers = found.address.filter(|_| found.status.state != State::Silent);
        let mut client = answers.and_then(|address| Client::connect(&address).ok());
        let mut status = found.status.clone();
        if let Some(client) = client.as_mut().filter(|_| status.kind == Kind::Supervisor) {
            status = client.ask(&Request::Status, PATIENCE)?;
        }
        Ok(Self { status, client, listed_by: found.supervisor })
    }

    pub(super) fn dir(&self) -> Option<PathBuf> {
        self.status.dir().map(Path::to_owned)
    }

    /// The supervisor that runs the job now, and its name for the job.
    pub(super) fn supervisor(&self) -> Result<Option<(Client, String)>, Error> {
        if let Some(address) = &self.listed_by {
            return Ok(Some((Client::connect(address)?, self.status.name.clone())));
        }
        // A job of `qoe share` has the folder `jobs/NAME` in its supervisor's, and a task one within that.
        let own = self.dir().unwrap_or_default();
        let jobs = own.ancestors().skip(1).take(2).find(|dir| dir.ends_with("jobs"));
        let dir = self.status.supervisor.as_ref().map(PathBuf::from);
        let Some(dir) = dir.or(jobs.map(|dir| dir.join(".."))) else { return Ok(None) };
        let Some(mut client) = Client::of_folder(&dir)? else { return Ok(None) };
        let jobs = client.ask(&Request::Status, PATIENCE)?.jobs;
        let row = jobs.into_iter().find(|job| job.identity.dir == self.status.identity.dir);
        Ok(row.map(|row| (client, row.name)))
    }

    /// Looks again: through the socket while there is one, and then in the folder.
    pub(super) fn refresh(&mut self) -> Result<(), Error> {
        // The program knows nothing of requeues.
        self.client.take_if(|_| slurm::is_attended(&self.status));
        match self.client.as_mut().map(|client| client.ask(&Request::Status, PATIENCE)) {
            Some(Ok(status)) => self.status = status,
            Some(Err(Error::Silent)) => {}
            _ => {
                let Self { status, client, .. } = Self::of_folder(&self.dir().ok_or(Error::Gone)?)?;
                self.status = status;
                self.client = client;
            }
        }
        Ok(())
    }

    /// Why there is no socket to act through.
    pub(super) fn out_of_reach(&self) -> Failure {
        let Status { name, state, identity, message, .. } = &self.status;
        let why = match (state, &identity.host, message) {
            (State::Killed, ..) => "is not running: it was killed".to_owned(),
            (State::Finished | State::Stopped | State::Failed, ..) => {
                format!("is not running: it has {}", state.name())
            }
            (_, Some(host), _) if Some(host) != rt_control::host().as_ref() => {
                format!("runs on {}\n  help: give this command on that host", printable(host))
            }
            (.., Some(message)) => format!("cannot be reached: {}", printable(message)),
            _ => "has no control socket here: it is just starting or ending, or is in a container\n  \
                  help: try again, or from within its container"
                .to_owned(),
        };
        Failure::other(format!("{} {why}", printable(name)))
    }
}

/// One status for the array `name` of these `tasks`, in the state of the one that matters most.
pub(super) fn array(name: &str, tasks: Vec<Status>) -> Option<Status> {
    let state = tasks.iter().min_by_key(|task| super::fold::rank(task))?.state;
    let mut status =
        Status { name: name.to_owned(), kind: Kind::Supervisor, state, ..Status::default() };
    status.identity.dir =
        tasks[0].dir().and_then(Path::parent).map(|dir| dir.to_string_lossy().into_owned());
    status.identity.command.clone_from(&tasks[0].identity.command);
    status.message = state.has_ended().then(|| super::words::census(&tasks));
    Some(Status { jobs: tasks, ..status })
}

fn list<'a>(items: impl ExactSizeIterator<Item = &'a String>) -> String {
    let more = if items.len() > LISTED { ", and more" } else { "" };
    Vec::from_iter(items.take(LISTED).map(printable)).join(", ") + more
}

fn unknown(run: &Path, all: &[Found]) -> Failure {
    let what = if run.is_dir() { "holds no logs of a run, and is" } else { "is no folder, and" };
    let running = Vec::from_iter(all.iter().filter(|it| !it.status.state.has_ended()));
    let help = match running[..] {
        [] => "name a run's folder, such as one in .qoe; `qoe status` lists the running jobs"
            .to_owned(),
        _ => format!("these are running: {}", list(running.iter().map(|it| &it.status.name))),
    };
    Failure::usage(format!("{run:?} {what} not the name of a running job\n  help: {help}"))
}

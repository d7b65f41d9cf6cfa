//! Finds the supervisor that a command is for: [`Contact`].

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rt_control::{Address, Client, Error, Kind, Request, Status};
use rt_node::share::ShareRequest;

use super::own;
use crate::failure::Failure;
use crate::output::printable;

/// A supervisor may be starting a hundred jobs, or waiting for a slow disk.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub(crate) struct Contact {
    /// The supervisor's jobs file or folder [default: your own queue, or the only one that runs]
    #[arg(long, value_name = "JOBS", value_hint = clap::ValueHint::AnyPath)]
    supervisor: Option<PathBuf>,
    /// Print the supervisor's answer as JSON
    #[arg(long)]
    pub(super) json: bool,
}

pub(super) struct Supervisor {
    client: Client,
    pub(super) dir: PathBuf,
}

impl Contact {
    /// A queue of the user's own that has ended, as at a reboot, is started again.
    pub(super) fn find(&self) -> Result<Supervisor, Failure> {
        match self.find_running()? {
            Some(supervisor) => Ok(supervisor),
            None if own::exists() => start_own(),
            None => Err(absence()),
        }
    }

    pub(super) fn find_or_start(&self) -> Result<Supervisor, Failure> {
        self.find_running()?.map_or_else(start_own, Ok)
    }

    /// Each supervisor that may have a job which is asked for by name.
    pub(super) fn find_all(&self) -> Result<Vec<Supervisor>, Failure> {
        let all = self.find_running_ones()?;
        if all.is_empty() && own::exists() { Ok(vec![start_own()?]) } else { Ok(all) }
    }

    /// The same, without starting any.
    pub(super) fn find_running_ones(&self) -> Result<Vec<Supervisor>, Failure> {
        self.supervisor.as_deref().map_or_else(running, |path| Ok(vec![named(path)?]))
    }

    fn find_running(&self) -> Result<Option<Supervisor>, Failure> {
        if let Some(path) = &self.supervisor {
            return named(path).map(Some);
        }
        if let Some(dir) = own::dir()
            && let Some(client) = Client::of_folder(&dir)?
        {
            return Ok(Some(Supervisor { client, dir }));
        }
        let mut all = running()?;
        if all.len() > 1 {
            let dirs = Vec::from_iter(all.iter().map(|it| printable(it.dir.display()))).join(", ");
            return Err(Failure::usage(format!(
                "several supervisors run\n  help: name one with --supervisor: {dirs}"
            )));
        }
        Ok(all.pop())
    }
}

pub(super) fn absence() -> Failure {
    Failure::other(
        "no supervisor runs\n  help: `qoe add` starts one, and so does `qoe share JOBS.yaml`",
    )
}

fn start_own() -> Result<Supervisor, Failure> {
    own::start().map(|(client, dir)| Supervisor { client, dir })
}

fn named(path: &Path) -> Result<Supervisor, Failure> {
    if !path.exists() {
        let help = "name the jobs file of a running `qoe share`, or its folder";
        return Err(Failure::usage(format!("there is no file or folder {path:?}\n  help: {help}")));
    }
    let dir = if path.is_file() { super::default_dir(path) } else { path.to_owned() };
    let client = Client::of_folder(&dir)?.ok_or_else(|| {
        let help = "start one with `qoe share`; `qoe status` lists those that run";
        Failure::other(format!("no supervisor runs in {dir:?} on this machine\n  help: {help}"))
    })?;
    Ok(Supervisor { client, dir })
}

/// This user's supervisors. No job is asked, since each may take its time to answer.
fn running() -> Result<Vec<Supervisor>, Failure> {
    let addresses = rt_control::listening().map_err(|error| {
        Failure::other(format!("cannot list the jobs in /proc/net/unix: {error}"))
    })?;
    let me = fs::metadata("/proc/self").map(|it| it.uid()).ok();
    let is_likely = |address: &&Address| {
        let words = fs::read(format!("/proc/{}/cmdline", address.process));
        let is_share = |words: Vec<u8>| words.split(|byte| *byte == 0).nth(1) == Some(b"share");
        me.is_none_or(|me| me == address.user) && words.map_or(true, is_share)
    };
    let mut all = Vec::new();
    for address in addresses.iter().filter(is_likely) {
        let Ok(mut client) = Client::connect(address) else { continue };
        let brief = (&ShareRequest::Outcomes(Vec::new())).try_into().map_err(Failure::usage)?;
        let status = match client.ask(&brief, PATIENCE) {
            // It is of an earlier release.
            Err(Error::Refused(_)) => client.ask(&Request::Status, PATIENCE),
            reply => reply,
        };
        match status {
            Ok(status) if status.kind == Kind::Supervisor => {
                all.extend(status.dir().map(|dir| Supervisor { client, dir: dir.to_owned() }));
            }
            Err(Error::Silent) => return Err(silence()),
            _ => {}
        }
    }
    Ok(all)
}

fn silence() -> Failure {
    Failure::other(
        "the supervisor has not answered\n  help: `qoe status` shows whether it has done this",
    )
}

/// Of `all`, the one that has the job or the array `name`, with how that is doing.
pub(super) fn owner_of(
    name: &str,
    all: &mut [Supervisor],
) -> Result<Option<(usize, Status)>, Failure> {
    let mut owners = Vec::new();
    for (at, supervisor) in all.iter_mut().enumerate() {
        let reply = supervisor.ask_while_it_runs(&ShareRequest::Outcomes(vec![name.to_owned()]))?;
        owners.extend(reply.into_iter().flat_map(|reply| reply.jobs).map(|row| (at, row)));
    }
    if owners.len() > 1 {
        let dirs = Vec::from_iter(owners.iter().map(|(at, _)| printable(all[*at].dir.display())))
            .join(", ");
        return Err(Failure::usage(format!(
            "several supervisors have a job {name:?}\n  help: name one with --supervisor: {dirs}"
        )));
    }
    Ok(owners.pop())
}

impl Supervisor {
    pub(super) fn ask(&mut self, request: &ShareRequest) -> Result<Status, Failure> {
        self.request(&request.try_into().map_err(Failure::usage)?)
    }

    pub(super) fn status(&mut self) -> Result<Status, Failure> {
        self.request(&Request::Status)
    }

    /// The reply, or `None` if the supervisor has ended. It waits for as long as the supervisor lives.
    pub(super) fn ask_while_it_runs(
        &mut self,
        request: &ShareRequest,
    ) -> Result<Option<Status>, Failure> {
        let request = request.try_into().map_err(Failure::usage)?;
        loop {
            match self.client.ask(&request, PATIENCE) {
                Ok(status) => return Ok(Some(status)),
                // It serves only so many connections at a time, and may have a successor.
                Err(Error::Gone | Error::Silent) => match Client::of_folder(&self.dir) {
                    Ok(Some(client)) => self.client = client,
                    Ok(None) => return Ok(None),
                    Err(_) => std::thread::sleep(Duration::from_secs(1)),
                },
                Err(error) => return Err(error.into()),
            }
        }
    }

    fn request(&mut self, request: &Request) -> Result<Status, Failure> {
        self.client.ask(request, PATIENCE).map_err(|error| match error {
            Error::Gone | Error::Silent => silence(),
            other => other.into(),
        })
    }
}

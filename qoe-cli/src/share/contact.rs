//! Finds the supervisor that a command is for: [`Contact`].

use std::path::{Path, PathBuf};
use std::time::Duration;

use rt_control::{Client, Error, Request, Status};
use rt_node::share::ShareRequest;

use crate::failure::Failure;
use crate::output::printable;
use crate::watch;

/// A supervisor may be starting a hundred jobs, or waiting for a slow disk.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub(crate) struct Contact {
    /// The supervisor's jobs file or folder [default: the only one that runs]
    #[arg(long, value_name = "JOBS", value_hint = clap::ValueHint::AnyPath)]
    supervisor: Option<PathBuf>,
    /// Print the supervisor's answer as JSON
    #[arg(long)]
    pub(super) json: bool,
}

pub(super) struct Supervisor(Client);

impl Contact {
    pub(super) fn find(&self) -> Result<Supervisor, Failure> {
        self.supervisor.as_deref().map_or_else(the_only_one, named).map(Supervisor)
    }
}

fn named(path: &Path) -> Result<Client, Failure> {
    if !path.exists() {
        let help = "name the jobs file of a running `qoe share`, or its folder";
        return Err(Failure::usage(format!("there is no file or folder {path:?}\n  help: {help}")));
    }
    let dir = if path.is_file() { super::default_dir(path) } else { path.to_owned() };
    Client::of_folder(&dir)?.ok_or_else(|| {
        let help = "start one with `qoe share`; `qoe status` lists those that run";
        Failure::other(format!("no supervisor runs in {dir:?} on this machine\n  help: {help}"))
    })
}

fn the_only_one() -> Result<Client, Failure> {
    match &watch::supervisors()?[..] {
        [(_, address)] => Ok(Client::connect(address)?),
        [] => Err(Failure::other(
            "no supervisor runs\n  help: start one with `qoe share --stay JOBS.yaml`",
        )),
        several => {
            let dirs = Vec::from_iter(several.iter().map(|(dir, _)| printable(dir))).join(", ");
            Err(Failure::usage(format!(
                "several supervisors run\n  help: name one with --supervisor: {dirs}"
            )))
        }
    }
}

impl Supervisor {
    pub(super) fn ask(&mut self, request: &ShareRequest) -> Result<Status, Failure> {
        self.request(&request.try_into().map_err(Failure::usage)?)
    }

    pub(super) fn status(&mut self) -> Result<Status, Failure> {
        self.request(&Request::Status)
    }

    fn request(&mut self, request: &Request) -> Result<Status, Failure> {
        self.0.ask(request, PATIENCE).map_err(|error| match error {
            Error::Gone | Error::Silent => Failure::other(
                "the supervisor has not answered\n  help: `qoe status` shows whether it has done this",
            ),
            other => other.into(),
        })
    }
}

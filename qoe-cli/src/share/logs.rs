//! `qoe logs`: prints what a job has written.

use std::fs::File;
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use rt_control::Status;
use rt_node::share::ShareRequest;
use rt_policy::share::Array;

use super::contact::{Contact, owner_of};
use crate::failure::Failure;
use crate::output::{self, printable};
use crate::watch;

const LOOK: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A job, a task such as sweep:3, or a job's folder
    name: String,
    /// Go on printing until the job has ended
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    contact: Contact,
}

/// One of a job's streams, and how much of it has been printed.
struct Stream {
    path: PathBuf,
    printed: u64,
}

impl Stream {
    /// Copies what is new. The bytes are the job's own, as if it ran in this terminal.
    fn pass_on(&mut self, sink: &mut impl Write) -> io::Result<()> {
        let mut file = match File::open(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            file => file?,
        };
        if file.metadata()?.len() < self.printed {
            self.printed = 0;
        }
        file.seek(SeekFrom::Start(self.printed))?;
        self.printed += io::copy(&mut file, sink)?;
        sink.flush()
    }
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let (name, mut all) = (&args.name, args.contact.find_running_ones()?);
    let (owner, row) = owner_of(name, &mut all)?.unzip();
    let dir = match owner.map(|at| rt_node::share::job_dir(&all[at].dir, name)) {
        Some(dir) => dir,
        None => super::stored_job_dir(name).map_or_else(|| watch::folder_of(name.as_ref()), Ok)?,
    };
    let mut streams = ["stdout", "stderr"].map(|file| Stream { path: dir.join(file), printed: 0 });
    if !streams[0].path.exists() {
        explain_absence(name, &dir, row.as_ref())?;
    }
    if args.contact.json {
        output::json(&serde_json::json!({ "stdout": streams[0].path, "stderr": streams[1].path }))?;
        return Ok(ExitCode::SUCCESS);
    }
    loop {
        // Before the files are read, so that the last lines are not missed.
        let status = match owner {
            _ if !args.follow => None,
            Some(at) => {
                let reply =
                    all[at].ask_while_it_runs(&ShareRequest::Outcomes(vec![name.clone()]))?;
                reply.and_then(|mut reply| reply.jobs.pop())
            }
            None => watch::status_of(&dir).ok(),
        };
        let [stdout, stderr] = &mut streams;
        match stdout.pass_on(&mut io::stdout()).and_then(|()| stderr.pass_on(&mut io::stderr())) {
            Err(error) if error.kind() != ErrorKind::BrokenPipe => {
                return Err(Failure::other(format!("cannot print the output in {dir:?}: {error}")));
            }
            Ok(()) if status.is_some_and(|status| !status.state.has_ended()) => {}
            _ => return Ok(ExitCode::SUCCESS),
        }
        std::thread::sleep(LOOK);
    }
}

/// Says why `dir` has no output. That is a failure unless the job has only not started.
fn explain_absence(name: &str, dir: &Path, row: Option<&Status>) -> Result<(), Failure> {
    let tasks = dir.read_dir().into_iter().flatten().flatten();
    let first = tasks.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).min();
    match (first, row) {
        (Some(index), _) => Err(Failure::usage(
            printable(format!("`{name}` is an array"))
                + &format!(
                    "\n  help: name one of its tasks, as in `qoe logs {}`",
                    printable(Array::task(name, index))
                ),
        )),
        (None, Some(row)) => {
            output::tell(&format!(
                "{name} has no output: {}",
                row.message.as_deref().unwrap_or(row.state.name())
            ));
            Ok(())
        }
        (None, None) => Err(Failure::other(format!(
            "{dir:?} holds no output\n  help: only the jobs of `qoe add` and of a jobs file write theirs there"
        ))),
    }
}

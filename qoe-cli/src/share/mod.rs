//! `qoe share`, and the commands that ask something of it.

pub(crate) mod add;
pub(crate) mod clean;
mod contact;
pub(crate) mod drain;
pub(crate) mod logs;
mod own;
pub(crate) mod reserve;
pub(crate) mod retry;
pub(crate) mod wait;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rt_control::{Screen, Status};
use rt_node::jobs_file;
use rt_node::share::{Options, Source, Supervisor};
use rt_policy::share::{JobPolicy, JobSpec};

use crate::check::read_policy;
use crate::failure::Failure;
use crate::output::{self, columns, printable};
use crate::{scope, watch};

/// A longer summary leaves out the jobs that have finished or not begun. `--json` has them.
const LISTED: usize = 50;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The jobs file
    #[arg(value_name = "JOBS.yaml")]
    file: PathBuf,
    /// The folder for the supervisor's state and the jobs' folders [default: .qoe/JOBS, beside the file]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Run also the jobs that have finished before
    #[arg(long)]
    fresh: bool,
    /// Go on when no job is left, for those that `qoe add` may bring
    #[arg(long)]
    stay: bool,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
    /// Leave what happens to the logs, as for the user's own queue, which has no terminal
    #[arg(long, hide = true)]
    unattended: bool,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let screen = Screen::default();
    // Before the file is read, since that may be a pipe.
    scope::enter_for_cpu(&screen);
    let source = Some(Source::new(&args.file));
    let file = jobs_file::load(&args.file).map_err(Failure::usage)?;
    if let Some(warning) = balloon_warning(&file.jobs) {
        screen.line(&warning);
    }
    let dir = args.dir.clone().unwrap_or_else(|| default_dir(&args.file));
    let options = Options { fresh: args.fresh, stay: args.stay, forgive: args.unattended, source };
    let supervisor = Supervisor::open(&dir, file, options)?;
    screen.line(&format!("each job's output is in {:?}", dir.join("jobs")));
    let status = supervisor.run(|line| {
        if !args.unattended {
            screen.line(line)
        }
    });
    screen.flush();
    match args.json {
        true => output::json(&status)?,
        false if status.jobs.is_empty() => {
            screen.line("there is no job; --stay waits for `qoe add`")
        }
        false => output::text(&summary(&status.jobs))?,
    }
    if let Some(message) = &status.message {
        screen.line(message);
    }
    screen.flush();
    Ok(ExitCode::from(status.exit_status.unwrap_or(1)))
}

/// The supervisor's allocation switches a job's balloon off.
fn balloon_warning(jobs: &[JobSpec]) -> Option<String> {
    let mut known = HashMap::new();
    let mut idle = jobs.iter().filter(|job| match &job.policy {
        Some(JobPolicy::Inline(policy)) => policy.cpu.balloon.is_some(),
        // A pipe cannot be read twice.
        Some(JobPolicy::File(path)) => *known.entry(path.clone()).or_insert_with(|| {
            path.is_file() && read_policy(path).is_ok_and(|policy| policy.cpu.balloon.is_some())
        }),
        None => false,
    });
    let first = &idle.next()?.name;
    let more = match idle.count() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    Some(format!(
        "warning: `resources.cpu.balloon` has no effect for `{first}`{more}, since the supervisor \
         divides the CPU"
    ))
}

pub(crate) fn keep() -> Result<ExitCode, Failure> {
    rt_node::share::keep()?;
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn default_dir(file: &Path) -> PathBuf {
    let is_stored = file.is_file() && !file.starts_with("/dev");
    let beside = file.parent().filter(|_| is_stored).unwrap_or(Path::new(""));
    beside.join(".qoe").join(file.file_stem().filter(|_| is_stored).unwrap_or("jobs".as_ref()))
}

/// The folders of supervisors that a name may be from if none runs: those of this folder, and the user's own.
fn likely_dirs() -> Vec<PathBuf> {
    let here =
        Path::new(".qoe").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut dirs = Vec::from_iter(here.filter(|dir| dir.join("jobs").is_dir()));
    dirs.sort_by_key(|dir| std::cmp::Reverse(dir.metadata().and_then(|it| it.modified()).ok()));
    dirs.extend(own::dir());
    dirs
}

/// The folder that the job `name` has left in one of those.
pub(crate) fn stored_job_dir(name: &str) -> Option<PathBuf> {
    let is_plain = !name.is_empty() && !name.contains('/') && !name.starts_with('.');
    let mut dirs = likely_dirs().into_iter().map(|dir| rt_node::share::job_dir(&dir, name));
    dirs.find(|dir| is_plain && dir.is_dir())
}

/// Says how the jobs are doing that were just queued under `name`.
fn tell_of_queued(name: &str, rows: &[Status], as_json: bool) -> Result<ExitCode, Failure> {
    match rows {
        _ if as_json => output::json(&rows)?,
        [row] => {
            let how = row.decision.as_ref().map_or(row.state.name(), |note| &note.text);
            output::text(&printable(format!("{}: {how}", row.name)))?;
        }
        _ => output::text(&printable(format!("{name}: {}", watch::words::census(rows))))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn summary(jobs: &[Status]) -> String {
    let is_of_note = |job: &&Status| {
        jobs.len() <= LISTED
            || !matches!(job.state, rt_control::State::Finished | rt_control::State::Queued)
    };
    let row = |job: &Status| {
        let account = job.account.clone().unwrap_or_default();
        let mut cells =
            vec![job.name.clone(), job.state.name().to_owned(), account.attempts.to_string()];
        cells.extend(
            [account.core_hours, account.gib_hours, account.cost].map(|it| format!("{it:.3}")),
        );
        cells.extend(job.message.clone().filter(|message| message != job.state.name()));
        cells
    };
    let heading = ["job", "state", "starts", "core hours", "GiB hours", "cost", ""];
    let rows = Vec::from_iter(jobs.iter().filter(is_of_note).map(row));
    let more = jobs.len() - rows.len();
    let table = columns([heading.map(str::to_owned).into()].into_iter().chain(rows), &[2, 3, 4, 5]);
    if more == 0 {
        table
    } else {
        format!("{table}\nand {more} finished or queued, which --json lists")
    }
}

#[test]
fn a_balloon_gets_a_warning_wherever_its_policy_is() {
    let dir = tempfile::tempdir().unwrap();
    let balloon = "{ resources: { cpu: { balloon: {} } } }";
    std::fs::write(dir.path().join("p.yaml"), balloon).unwrap();
    let text = format!(
        "jobs: [{{ name: a, command: a, policy: {{}} }}, {{ name: b, command: b, policy: {balloon} }}, \
         {{ name: c, command: c, policy: p.yaml }}]"
    );
    std::fs::write(dir.path().join("jobs.yaml"), text).unwrap();
    let jobs = jobs_file::load(&dir.path().join("jobs.yaml")).unwrap().jobs;
    assert_eq!(balloon_warning(&jobs[..1]), None);
    assert!(balloon_warning(&jobs).unwrap().contains("for `b` and 1 more"));
}

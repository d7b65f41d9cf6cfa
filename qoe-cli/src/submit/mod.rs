//! `qoe submit`: runs a command, or the jobs of a file, on Slurm.

pub(crate) mod attend;
pub(crate) mod words;

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

use rt_node::slurm::{Left, Options, Submission, is_script};
use rt_node::{Launch, Outdated, Pattern, Review, jobs_file};
use rt_policy::share::{Budget, Class, JobSpec, JobsFile, NO_WAY_TO_RESUME};
use serde::Serialize;

use crate::failure::Failure;
use crate::output::{self, printable};
use crate::run::{or_variable, positive, queued_input, recipe};

#[derive(clap::Args)]
#[command(
    override_usage = "qoe submit [OPTIONS] [SBATCH OPTIONS] -- COMMAND...\n       \
                      qoe submit [OPTIONS] [SBATCH OPTIONS] SCRIPT [ARGUMENT]...\n       \
                      qoe submit [OPTIONS] [SBATCH OPTIONS] JOBS.yaml",
    after_help = "Any other option is passed on to sbatch, as in --time=4:00:00, -p long, -n 8 or --array=0-9."
)]
pub(crate) struct Args {
    /// A batch script with its arguments, whose #SBATCH lines hold; or a jobs file, as for `qoe share`,
    /// of which each job becomes a Slurm job
    #[arg(value_name = "FILE")]
    file: Vec<PathBuf>,
    /// The policy file [default: QOE_POLICY, or no limits but the allocation's]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// The run's folder, which every node must see; for a jobs file, the one that holds `jobs`
    /// [default: QOE_DIR, or a folder in .qoe; for a jobs file, as for `qoe share`]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Read progress from lines of output that match, as for `qoe run`
    #[arg(long, value_name = "REGEX")]
    progress: Option<String>,
    /// The work that there is in all, if the pattern does not give it
    #[arg(long, value_name = "N", requires = "progress", value_parser = positive)]
    total: Option<f64>,
    /// How it saves itself, as for `qoe run`
    #[arg(long, value_name = "RECIPE")]
    recipe: Option<String>,
    /// Give it up after so many tries in a row without progress [default: 3 if it can resume, else 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    tries: Option<u32>,
    /// Stop it this long before its time limit, such as 5min [default: from what a save is seen to take]
    #[arg(long, value_name = "TIME", value_parser = rt_policy::amount::time)]
    margin: Option<Duration>,
    /// Submit also the file's jobs that have finished before
    #[arg(long, conflicts_with = "command")]
    fresh: bool,
    /// Print the batch script, and submit nothing
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// The program and its arguments
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

#[derive(Serialize)]
struct Report {
    name: String,
    dir: String,
    /// `submitted`, `in_queue`, `finished`, `not_repeated`, `blocked` or `dry_run`.
    outcome: &'static str,
    slurm_id: Option<String>,
    script: Option<String>,
    /// Whether all its work is done or on its way, so that other jobs can come after it.
    #[serde(skip)]
    is_whole: bool,
}

/// What `sbatch` has said, as it has said it.
fn pass_on(text: &str) {
    text.lines()
        .filter(|it| !it.is_empty())
        .for_each(|it| _ = writeln!(io::stderr(), "{}", printable(it)));
}

fn warn(message: &str) {
    output::tell(&format!("warning: {message}"));
}

fn of_command(args: &Args, options: Options) -> Result<Submission, Failure> {
    let dir = or_variable(args.dir.clone(), "QOE_DIR");
    let mut submission = match &args.file[..] {
        [] => Submission::of_command(args.command.clone(), dir.as_deref(), options),
        [script, words @ ..] => {
            let arguments = words.iter().map(OsString::from).chain(args.command.iter().cloned());
            Submission::of_script(script, &Vec::from_iter(arguments), dir.as_deref(), options)
        }
    }?;
    let attendant = &mut submission.attendant;
    // A fault is found now, and not after a day in the queue.
    if let Some(policy) = or_variable(args.policy.clone(), "QOE_POLICY") {
        Launch::new(Command::new(&attendant.command[0])).policy(&policy)?;
        attendant.policy = Some(std::path::absolute(policy).map_err(Failure::other)?);
    }
    args.progress.as_deref().map(str::parse::<Pattern>).transpose()?;
    attendant.progress.clone_from(&args.progress);
    attendant.total = args.total;
    attendant.tries = args.tries.unwrap_or(attendant.tries);
    attendant.may_start_over = args.tries.is_some();
    attendant.recipe = recipe(args.recipe.as_deref())?;
    queued_input()?.map_or(Ok(()), |path| submission.read_from(path))?;
    Ok(submission)
}

/// A submission, with its name in its jobs file and those of the jobs that it comes after.
struct Entry {
    submission: Submission,
    name: String,
    after: Vec<String>,
    outdated: Outdated,
}

impl From<Submission> for Entry {
    fn from(submission: Submission) -> Self {
        Self { submission, name: String::new(), after: Vec::new(), outdated: Outdated::default() }
    }
}

fn of_file(path: &Path, args: &Args, options: &Options) -> Result<Vec<Entry>, Failure> {
    let of_a_command = [
        ("wait", options.has("wait")),
        ("chdir", options.has("chdir")),
        ("policy", args.policy.is_some()),
        ("progress", args.progress.is_some()),
        ("recipe", args.recipe.is_some()),
        ("tries", args.tries.is_some()),
    ];
    if let Some((option, _)) = of_a_command.into_iter().find(|(_, is_given)| *is_given) {
        return Err(Failure::usage(format!(
            "--{option} is for one command, and not for a jobs file\n  help: leave it out"
        )));
    }
    let mut file = jobs_file::load(path).map_err(|error| {
        let is_program =
            |it: std::fs::Metadata| it.is_file() && it.permissions().mode() & 0o111 != 0;
        if !is_yaml(path) && path.metadata().map_or(true, is_program) {
            no_dashes(path)
        } else {
            Failure::usage(error)
        }
    })?;
    idle_settings(&file).for_each(warn);
    // Slurm starts a user's jobs of one priority in the order in which they came.
    file.jobs.sort_by_key(|job| job.needs.class != Class::High);
    let dir = args.dir.clone().unwrap_or_else(|| crate::share::default_dir(path));
    let mut review = Review::new(&file.jobs, &dir);
    let entry = |job: &JobSpec| {
        let submission = Submission::of_job(job, &dir, options.clone())?;
        let outdated = if args.fresh { Outdated::default() } else { review.of(job) };
        Ok(Entry { submission, name: job.name.clone(), after: job.needs.after.clone(), outdated })
    };
    file.in_order().map(entry).collect()
}

fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "yaml" || it == "yml")
}

fn idle_settings(file: &JobsFile) -> impl Iterator<Item = &'static str> {
    let has_deadline = file.jobs.iter().any(|job| job.deadline.is_some());
    let all = [
        (file.jobs.is_empty(), "the file has no job"),
        (file.budget != Budget::default(), "`budget` has no effect, since Slurm decides what runs"),
        (!file.reservations.is_empty(), "`reservations` has no effect, since Slurm has its own"),
        (has_deadline, "`deadline` has no effect, since a job keeps what Slurm has given it"),
    ];
    all.into_iter().filter(|(holds, _)| *holds).map(|(_, message)| message)
}

fn no_dashes(word: &Path) -> Failure {
    Failure::usage(format!(
        "{word:?} is no batch script and no jobs file\n  help: put `--` before a program, as in `qoe submit --time=60 -- ./solver`"
    ))
}

pub(crate) fn run(args: &Args, options: Options) -> Result<ExitCode, Failure> {
    let is_parsable = options.has("parsable");
    let has_script = args.file.first().is_some_and(|file| !is_yaml(file) && is_script(file));
    let is_of_file = !has_script && args.command.is_empty();
    let mut all = match (&args.file[..], &args.command[..]) {
        _ if has_script && args.fresh => {
            return Err(Failure::usage("--fresh is for a jobs file\n  help: leave it out"));
        }
        _ if has_script => vec![of_command(args, options)?.into()],
        ([], [_, ..]) => vec![of_command(args, options)?.into()],
        ([file], []) => of_file(file, args, &options)?,
        ([], []) => {
            return Err(Failure::usage(
                "there is nothing to submit\n  help: name a batch script, a jobs file, or a command after `--`",
            ));
        }
        (words, _) if words.iter().any(|word| word == Path::new(":")) => {
            return Err(Failure::usage(
                "`:` asks for a heterogeneous job, which qoe cannot attend\n  help: give that to sbatch",
            ));
        }
        ([first, ..], []) => return Err(no_dashes(first)),
        ([stray, ..], _) => {
            return Err(Failure::usage(format!(
                "{stray:?} stands before `--`, and is no option's value\n  help: give a jobs file or a \
                 command, and write an optional value with `=`, as in --nice=10"
            )));
        }
    };
    let qoe = std::env::current_exe()
        .map_err(|error| Failure::other(format!("cannot tell where `qoe` is: {error}")))?;
    let (mut reports, mut status) = (Vec::<Report>::new(), Ok(0));
    let mut places = HashMap::new();
    for Entry { submission, name, after, outdated } in &mut all {
        let forerunners =
            Vec::from_iter(after.iter().filter_map(|name| reports.get(*places.get(name)?)));
        places.insert(name.clone(), reports.len());
        submission.attendant.margin = args.margin;
        let name = submission.name();
        submission.warnings().iter().for_each(|warning| warn(&format!("{name}: {warning}")));
        outdated.warnings.iter().for_each(|warning| warn(&format!("{name}: {warning}")));
        outdated.cause.iter().for_each(|cause| output::tell(&format!("{name}: {cause}")));
        match submit(submission, outdated, &forerunners, args, is_of_file, &qoe) {
            Ok((report, code)) => {
                if !args.json {
                    describe(&report, is_parsable).as_deref().map_or(Ok(()), output::text)?;
                }
                reports.push(report);
                status = status.map(|before| code.max(before));
            }
            // The same command submits the rest.
            Err(failure) => {
                status = Err(failure);
                break;
            }
        }
    }
    match &reports[..] {
        _ if !args.json => {}
        _ if is_of_file => output::json(&reports)?,
        reports => reports.iter().try_for_each(output::json)?,
    }
    status.map(ExitCode::from)
}

fn submit(
    submission: &mut Submission,
    outdated: &Outdated,
    forerunners: &[&Report],
    args: &Args,
    is_of_file: bool,
    qoe: &Path,
) -> Result<(Report, u8), Failure> {
    let (name, dir) = (submission.name(), submission.attendant.dir.clone());
    let report = |outcome, slurm_id, script| Report {
        name: name.clone(),
        dir: dir.to_string_lossy().into_owned(),
        outcome,
        slurm_id,
        script,
        is_whole: true,
    };
    submission.preview()?.inspect(|it| output::tell_lines(&format!("{name}: {it}")));
    // A task's id stands for its whole array.
    let id = |job: &Report| match &job.slurm_id {
        Some(id) => id.split('_').next().map(str::to_owned),
        None => args.dry_run.then(|| format!("ID_OF_{}", job.name)),
    };
    let awaited = Vec::from_iter(
        forerunners.iter().filter_map(|job| Some((id(job)?, PathBuf::from(&job.dir)))),
    );
    submission.come_after(&awaited);
    if args.dry_run {
        return Ok((report("dry_run", None, Some(submission.script(qoe))), 0));
    }
    match submission.rival()? {
        Some(job) if is_of_file => return Ok((report("in_queue", Some(job), None), 0)),
        Some(job) => {
            return Err(Failure::other(format!(
                "job {job} is in the queue, and has the folder {dir:?}\n  help: stop that one with \
                 `qoe stop {job}`, or give this one a --dir of its own"
            )));
        }
        None => {}
    }
    if !forerunners.iter().all(|job| job.is_whole) {
        return Ok((Report { is_whole: false, ..report("blocked", None, None) }, 1));
    }
    // What has run before is out of date if a forerunner runs again.
    let may_skip = is_of_file && !args.fresh && awaited.is_empty();
    let left =
        if may_skip { submission.leave_out_what_has_run(&outdated.names) } else { Left::Work };
    match left {
        Left::Nothing => return Ok((report("finished", None, None), 0)),
        Left::UnsafeToRepeat => {
            return Ok((Report { is_whole: false, ..report("not_repeated", None, None) }, 1));
        }
        Left::PartlyUnsafe => {
            warn(&format!("{name}: some tasks are left out, since {NO_WAY_TO_RESUME}"))
        }
        Left::Work => {}
    }
    let accepted = submission.submit(qoe)?;
    pass_on(&accepted.remarks);
    let outcome = if accepted.job.is_some() { "submitted" } else { "dry_run" };
    let is_whole = left == Left::Work;
    Ok((
        Report { is_whole, ..report(outcome, accepted.job, None) },
        accepted.status.max((!is_whole).into()),
    ))
}

fn describe(
    Report { name, dir, outcome, slurm_id: job, script, .. }: &Report,
    is_parsable: bool,
) -> Option<String> {
    let here = std::env::current_dir().unwrap_or_default();
    let dir = Path::new(dir).strip_prefix(here).unwrap_or(dir.as_ref()).display();
    let line = match (*outcome, job) {
        ("dry_run", _) => return script.clone(),
        _ if is_parsable => return job.clone(),
        ("submitted", Some(job)) => format!("submitted as job {job}, with the folder {dir}"),
        (_, Some(job)) => format!("is in the queue already, as job {job}"),
        ("not_repeated", _) => format!("is not submitted again, since {NO_WAY_TO_RESUME}"),
        ("blocked", _) => {
            "is not submitted, since a job that it comes after will not finish".to_owned()
        }
        (_, None) => "has finished before; --fresh runs it again".to_owned(),
    };
    Some(printable(format!("{name}: {line}")))
}

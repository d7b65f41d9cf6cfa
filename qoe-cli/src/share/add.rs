//! `qoe add`: gives a supervisor one more job, and starts the user's own if none runs.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rt_node::jobs_file;
use rt_node::recipe::Place;
use rt_node::share::{Context, ShareRequest};
use rt_policy::share::Array;

use super::contact::Contact;
use crate::failure::Failure;
use crate::output;
use crate::run::{or_variable, queued_input};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Its name [default: the program's, with a number]
    #[arg(long)]
    name: Option<String>,
    /// Start it once this job or array has finished; give it again for each other
    #[arg(long, value_name = "NAME")]
    after: Vec<String>,
    /// Make one job for each index, as in 1-30, which it finds in QOE_INDEX
    #[arg(long, value_name = "INDICES")]
    array: Option<String>,
    /// How many GPUs it has to itself, which it finds in CUDA_VISIBLE_DEVICES
    #[arg(long, value_name = "N")]
    gpus: Option<String>,
    /// Stop it once it has run for so long, as in 2h
    #[arg(long, value_name = "TIME")]
    time_limit: Option<String>,
    /// A line for the shell that is run once it has ended, with QOE_JOB and QOE_STATE set
    #[arg(long, value_name = "COMMAND")]
    on_end: Option<String>,
    /// high, medium or low [default: medium]
    #[arg(long)]
    class: Option<String>,
    /// The CPU that it has whenever it runs, as in 50% or '2 cores'
    #[arg(long, value_name = "CPU")]
    min_cpu: Option<String>,
    /// The most CPU that it gets
    #[arg(long, value_name = "CPU")]
    max_cpu: Option<String>,
    /// The memory that it needs, as in 2GiB
    #[arg(long, value_name = "SIZE")]
    min_memory: Option<String>,
    /// The most memory that it may use
    #[arg(long, value_name = "SIZE")]
    max_memory: Option<String>,
    /// When it should have ended, as in 8h or 18:00
    #[arg(long, value_name = "TIME")]
    deadline: Option<String>,
    /// Its policy file [default: QOE_POLICY, or no limits but its share]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Read its progress from lines of output that match, as for `qoe run`
    #[arg(long, value_name = "REGEX")]
    progress: Option<String>,
    /// The work that there is in all, if the pattern does not give it
    #[arg(long, value_name = "N", requires = "progress")]
    total: Option<String>,
    /// How it saves itself, as for `qoe run`
    #[arg(long, value_name = "RECIPE")]
    recipe: Option<String>,
    /// Give it up after so many tries in a row without progress [default: 3 if it can resume, else 1]
    #[arg(long, value_name = "N")]
    tries: Option<String>,
    /// It links qoe, and so can make way for a reservation
    #[arg(long)]
    linked: bool,
    #[command(flatten)]
    contact: Contact,
    /// The program and its arguments; it runs in this folder, with this environment
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<String>,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let linked = args.linked.then(|| "true".to_owned());
    let name = args.name.clone().or(Some(stem(&args.command[0])));
    let policy = or_variable(args.policy.clone(), "QOE_POLICY");
    let policy = policy.map(|path| path.to_string_lossy().into_owned());
    let after = Some(args.after.join(",")).filter(|_| !args.after.is_empty());
    let flags = [
        ("name", &name),
        ("after", &after),
        ("array", &args.array),
        ("gpus", &args.gpus),
        ("time_limit", &args.time_limit),
        ("on_end", &args.on_end),
        ("class", &args.class),
        ("cpu.min", &args.min_cpu),
        ("cpu.max", &args.max_cpu),
        ("memory.min", &args.min_memory),
        ("memory.max", &args.max_memory),
        ("deadline", &args.deadline),
        ("policy", &policy),
        ("progress", &args.progress),
        ("total", &args.total),
        ("recipe", &args.recipe),
        ("tries", &args.tries),
        ("linked", &linked),
    ];
    let flags =
        Vec::from_iter(flags.iter().filter_map(|(key, value)| Some((*key, value.as_deref()?))));
    let mut spec = jobs_file::job_from_flags(&flags, &args.command).map_err(Failure::usage)?;
    match rt_node::find_program(args.command[0].as_ref(), &spec.dir, None) {
        Err(_) if !args.after.is_empty() => {
            output::tell(&format!("warning: {:?} is not there yet", args.command[0]));
        }
        found => found?,
    }
    spec.stdin = queued_input()?;
    let words = args.command.iter().map(Into::into).collect();
    let place = Place { words, stdin: spec.stdin.clone(), ..Place::default() };
    place.preview(&spec.recipe)?.inspect(|it| output::tell_lines(it));
    if let Some(warning) = super::balloon_warning(std::slice::from_ref(&spec)) {
        output::tell(&warning);
    }
    let (is_array, context) = (spec.array.is_some(), Some(Context::here()));
    let request =
        ShareRequest::Add { spec: Box::new(spec), context, is_numbered: args.name.is_none() };
    let rows = args.contact.find_or_start()?.ask(&request)?.jobs;
    match rows.first() {
        Some(row) if args.contact.json && !is_array => {
            output::json(row).map(|()| ExitCode::SUCCESS)
        }
        first => {
            let name = first.map_or("", |row| Array::split(&row.name).0);
            super::tell_of_queued(name, &rows, args.contact.json)
        }
    }
}

/// The letters and digits of the program's name.
fn stem(program: &str) -> String {
    let name = Path::new(program).file_stem().unwrap_or_default().to_string_lossy();
    let stem = String::from_iter(name.chars().filter(char::is_ascii_alphanumeric).take(32));
    if stem.is_empty() { "job".to_owned() } else { stem }
}

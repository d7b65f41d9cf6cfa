//! `qoe add`: gives a running supervisor one more job.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rt_node::jobs_file;
use rt_node::recipe::Place;
use rt_node::share::ShareRequest;

use super::contact::Contact;
use crate::failure::Failure;
use crate::output::{self, printable};
use crate::run::{or_variable, queued_input};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Its name [default: the program's, with a number]
    #[arg(long)]
    name: Option<String>,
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
    let flags = [
        ("name", &name),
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
    // qoe's own variables describe the run that this command may be a part of.
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    spec.env =
        variables.filter(|(name, _)| !name.starts_with("QOE_") || name == "QOE_RESUME").collect();

    spec.stdin = queued_input()?;

    let mut supervisor = args.contact.find()?;
    let words = args.command.iter().map(Into::into).collect();
    let place = Place { words, stdin: spec.stdin.clone(), ..Place::default() };
    place.preview(&spec.recipe)?.inspect(|it| output::tell_lines(it));
    if let Some(warning) = super::balloon_warning(std::slice::from_ref(&spec)) {
        output::tell(&warning);
    }
    let request = ShareRequest::Add { spec: Box::new(spec), is_numbered: args.name.is_none() };
    let row = supervisor.ask(&request)?.jobs.pop().unwrap_or_default();
    if args.contact.json {
        output::json(&row)?;
    } else {
        let how = row.decision.map_or_else(|| row.state.name().to_owned(), |note| note.text);
        output::text(&printable(format!("{}: {how}", row.name)))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// The letters and digits of the program's name.
fn stem(program: &str) -> String {
    let name = Path::new(program).file_stem().unwrap_or_default().to_string_lossy();
    let stem = String::from_iter(name.chars().filter(char::is_ascii_alphanumeric).take(32));
    if stem.is_empty() { "job".to_owned() } else { stem }
}

//! `qoe profile`: measures yield for CPU and heap, and writes the policy that it recommends.

mod report;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use rt_control::Screen;
use rt_core::Fraction;
use rt_host::cgroup::{Cgroups, Control};
use rt_node::Relay;
use rt_node::profile::{Profiler, Step};
use rt_policy::amount;

use self::report::Report;
use crate::check::read_policy;
use crate::failure::Failure;
use crate::run::or_variable;
use crate::{output, scope};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The policy that every run is under, and that the recommendation adds to [default: QOE_POLICY]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// How often each setting is run
    #[arg(long, value_name = "N", default_value_t = 3)]
    #[arg(value_parser = clap::value_parser!(u16).range(2..=1000))]
    repeats: u16,
    /// How much longer the program may take under the recommended policy
    #[arg(long, value_name = "PERCENT", default_value = "10%", value_parser = amount::percentage)]
    max_slowdown: Fraction,
    /// Where to write that policy [default: <program>.qoe.yaml, numbered if it exists]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace the file that --output names
    #[arg(long, requires = "output")]
    force: bool,
    /// Discard the runs of earlier profiles of this command, instead of adding to them
    #[arg(long)]
    fresh: bool,
    /// Try no CPU limits; heaps that give a curve then take a single run
    #[arg(long)]
    heap_only: bool,
    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    args.output.as_deref().map_or(Ok(()), |path| check_output(path, args.force))?;
    let screen = Screen::default();
    // Before the policy is read, since that may be a pipe. Without a scope, the profile says what
    // it could not measure.
    scope::enter_for_cpu(&screen);
    let mut profiler = Profiler::new(args.command[0].clone(), args.command[1..].to_vec());
    profiler.repeats = args.repeats.into();
    profiler.fresh = args.fresh;
    profiler.heap_only = args.heap_only;
    if let Some(path) = or_variable(args.policy.clone(), "QOE_POLICY") {
        profiler.base = read_policy(&path)?;
    }

    let mut relay = Relay::install()?;
    let tell = |Step { position, setting, .. }: &Step| match position {
        Some((number, count)) => screen.line(&format!("run {number} of {count}: {setting}")),
        None => screen.line("a first run, to see what the program uses"),
    };
    let analysis = profiler.measure(&Cgroups::open(Control::ALL), &mut relay, tell);
    screen.flush();
    let analysis = analysis?;

    let path = args.output.clone().unwrap_or_else(|| free_name(&args.command[0]));
    let text = format!(
        "# Recommended by `qoe profile`, for a slowdown of at most {}.\n{}",
        args.max_slowdown,
        analysis.recommend(args.max_slowdown)
    );
    let file = if args.force { File::create(&path) } else { File::create_new(&path) };
    let written = file.and_then(|mut file| file.write_all(text.as_bytes()));

    // The figures have taken long to get, so they are shown even if the policy cannot be written.
    let policy = written.is_ok().then_some(&*path);
    let report = Report::new(&analysis, args.max_slowdown, policy, &profiler.path());
    if args.json { output::json(&report) } else { output::text(&report.render()) }?;
    let kept = profiler.policy_path();
    for (path, outcome) in [(&kept, fs::write(&kept, text)), (&path, written)] {
        outcome
            .map_err(|why| Failure::other(format!("cannot write the policy {path:?}: {why}")))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Refuses before the runs what would fail after them.
fn check_output(path: &Path, force: bool) -> Result<(), Failure> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    let (cause, help) = if path.is_dir() {
        ("it is a folder", "name a file")
    } else if path.symlink_metadata().is_ok() && !force {
        ("it exists", "name another file, or replace it with --force")
    } else if folder.is_some_and(|folder| !folder.is_dir()) {
        ("its folder does not exist", "make the folder first")
    } else {
        return Ok(());
    };
    Err(Failure::usage(format!("cannot write the policy {path:?}: {cause}\n  help: {help}")))
}

fn free_name(program: &OsString) -> PathBuf {
    let stem = Path::new(program).file_name().unwrap_or("program".as_ref()).display();
    let numbers = std::iter::once(String::new()).chain((2..).map(|number| format!("-{number}")));
    let mut names = numbers.map(|number| PathBuf::from(format!("{stem}{number}.qoe.yaml")));
    names.find(|path| path.symlink_metadata().is_err()).expect("the numbers have no end")
}

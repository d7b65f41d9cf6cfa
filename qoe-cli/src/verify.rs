//! `qoe verify`: shows whether a program resumes to the same results.

mod words;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use rt_control::Screen;
use rt_node::verify::{Report, Verdict, Verifier};
use rt_policy::amount;
use serde::Serialize;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use crate::check::read_policy;
use crate::failure::Failure;
use crate::output;
use crate::run::{or_variable, recipe};

#[derive(clap::Args)]
#[command(
    after_help = "It exits 0 if the results agree, 1 if they differ, and 2 if it cannot tell."
)]
pub(crate) struct Args {
    /// Compare only the files that match, and exactly; may be repeated [default: all that it writes]
    #[arg(long, value_name = "GLOB")]
    output: Vec<String>,
    /// Also copy this file or folder, however large it is and wherever it lies; may be repeated
    #[arg(long, value_name = "PATH")]
    input: Vec<PathBuf>,
    /// How it saves itself, as for `qoe run`
    #[arg(long, value_name = "RECIPE")]
    recipe: Option<String>,
    /// End after this time, such as 5min [default: when done, after about seven times one run]
    #[arg(long, value_name = "TIME", value_parser = amount::time)]
    time: Option<Duration>,
    /// Choose the same moments as an earlier verification [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Print JSON instead of sentences
    #[arg(long)]
    json: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    report: &'a Report,
    message: String,
    likely_causes: &'a [&'a str],
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    // Status 1 says that the results differ, so no failure of ours may have it.
    verify(args).map_err(Failure::into_usage)
}

fn verify(args: &Args) -> Result<ExitCode, Failure> {
    let mut verifier = Verifier::new(&args.command[0], &args.command[1..]);
    verifier.outputs = args.output.clone();
    verifier.inputs = args.input.clone();
    verifier.recipe = recipe(args.recipe.as_deref())?;
    verifier.time = args.time;
    verifier.passes_input = true;
    verifier.seed = args.seed.unwrap_or(verifier.seed);
    if let Some(path) = or_variable(None, "QOE_POLICY") {
        verifier.policy = read_policy(&path)?;
    }

    let arrived = catch_signals()?;
    let signal = || arrived.load(Ordering::Relaxed) as i32;
    let screen = Screen::default();
    let report = verifier.verify(&|| signal() != 0, &|step| screen.line(&words::step(step)));
    screen.flush();
    if signal() != 0 {
        output::tell("interrupted; the runs are ended, and the copy is removed");
        // The first process of a container cannot end by a signal of its own, and would abort below.
        if std::process::id() == 1 {
            return Ok(ExitCode::from(128 + signal() as u8));
        }
        // Only if we end by the signal does a shell leave the loop or the script that it is in.
        _ = signal_hook::low_level::emulate_default_handler(signal());
    }

    let report = &report?;
    if args.json {
        let likely_causes = words::likely_causes(report);
        output::json(&Json { report, message: words::headline(report), likely_causes })?;
    } else {
        output::text(&words::report(report))?;
    }
    Ok(ExitCode::from(match report.verdict {
        Verdict::Agree => 0,
        Verdict::Differ(_) => 1,
        Verdict::CannotTell(_) => 2,
    }))
}

/// Gives the place where the number of a signal to end will be put. Under `nohup`, SIGHUP is none.
fn catch_signals() -> Result<Arc<AtomicUsize>, Failure> {
    let arrived = Arc::new(AtomicUsize::new(0));
    for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT] {
        if signal != SIGHUP || !rt_node::ignores(signal) {
            signal_hook::flag::register_usize(signal, Arc::clone(&arrived), signal as usize)
                .map_err(|error| Failure::other(format!("cannot watch for signals: {error}")))?;
        }
    }
    Ok(arrived)
}

//! `qoe run`: any program under a policy.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::sync::Arc;

use rt_control::{Event, Screen};
use rt_host::cgroup::{Cgroups, Control};
use rt_node::profile::Profiler;
use rt_node::recipe::Choice;
use rt_node::stdin::{self, Queued};
use rt_node::{Launch, Pattern, Relay};

use crate::failure::Failure;
use crate::{output, scope};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The policy file [default: QOE_POLICY, or no limits]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Use the policy that the last `qoe profile` of this command has recommended
    #[arg(long, conflicts_with = "policy")]
    profiled: bool,
    /// The run's folder, for logs and checkpoints [default: QOE_DIR, or a folder in .qoe]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Read progress from lines of output that match, as in 'step (\d+) of (\d+)': the first group is
    /// the work done, and a second the total; with no group, each line counts as one
    #[arg(long, value_name = "REGEX")]
    progress: Option<Pattern>,
    /// The work that there is in all, if the pattern does not give it
    #[arg(long, value_name = "N", requires = "progress", value_parser = positive)]
    total: Option<f64>,
    /// How it saves itself: the name of a recipe, a file, or none [default: that of a known program]
    #[arg(long, value_name = "RECIPE")]
    recipe: Option<String>,
    /// Make no cgroup, as for `qoe verify`, which kills this command
    #[arg(long, hide = true)]
    no_cgroup: bool,
    /// Do not show the progress of a program that does not link qoe; it is still logged
    #[arg(long, short)]
    quiet: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub(crate) fn positive(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0);
    number.ok_or("write a number above zero")
}

/// The recipe that `--recipe` names.
pub(crate) fn recipe(flag: Option<&str>) -> Result<Choice, Failure> {
    let choose = |written| rt_node::recipe::choose(written, "".as_ref());
    flag.map_or(Ok(Choice::Auto), choose)
        .map_err(|it| rt_node::Error::Invalid(it.to_string()).into())
}

/// The file that a job which is queued now is to read as its standard input.
pub(crate) fn queued_input() -> Result<Option<PathBuf>, Failure> {
    Ok(match stdin::for_queued_job()? {
        Queued::File(path) => Some(path),
        Queued::Silent => {
            output::tell(
                "warning: standard input is a pipe that gives nothing, so the job gets none",
            );
            None
        }
        Queued::Nothing => None,
    })
}

/// The path that a flag gives, or else the variable `name`.
pub(crate) fn or_variable(flag: Option<PathBuf>, name: &str) -> Option<PathBuf> {
    flag.or_else(|| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from))
}

fn policy(args: &Args, screen: &Screen) -> Result<Option<PathBuf>, Failure> {
    let profiler = Profiler::new(args.command[0].clone(), args.command[1..].to_vec());
    let recommended = Some(profiler.policy_path()).filter(|path| path.exists());
    if !args.profiled {
        let named = or_variable(args.policy.clone(), "QOE_POLICY");
        if named.is_none() && recommended.is_some() && !args.quiet {
            screen.line("this command has a profile; --profiled runs it as that recommends");
        }
        return Ok(named);
    }
    if recommended.is_none() {
        return Err(Failure::usage(
            "this command has no profile here\n  help: run `qoe profile` in this folder, with the \
             same program and arguments",
        ));
    }
    if !profiler.is_current() {
        screen.line("warning: the profile is of other files or another host; profile again");
    }
    Ok(recommended)
}

pub(crate) fn run(args: Args) -> Result<ExitCode, Failure> {
    let mut command = Command::new(&args.command[0]);
    command.args(&args.command[1..]);
    let screen = Arc::new(Screen::default());
    let mut launch =
        Launch::new(command).recipe(recipe(args.recipe.as_deref())?, Arc::clone(&screen));
    if let Some(policy) = policy(&args, &screen)? {
        launch = launch.policy(&policy)?;
    }
    if let Some(dir) = or_variable(args.dir, "QOE_DIR") {
        launch = launch.dir(&dir)?;
    }
    if let Some(pattern) = args.progress {
        launch = launch.progress(pattern, args.total, Arc::clone(&screen));
    }
    if !args.no_cgroup && launch.obstacle_worth_a_scope().is_some() {
        let why = scope::enter(&screen);
        screen.line(&format!("warning: no cgroup is delegated: {why}; see `qoe doctor`"));
    }
    let mut relay = Relay::install()?;
    // With all controls, since an edit or `qoe set` may need any.
    let cgroups = Cgroups::open(if args.no_cgroup { &[] } else { Control::ALL });
    let job = launch.start(&cgroups)?;
    // The unit matters once there are figures to read, which a short run never shows.
    let mut unit = None;
    let ending = job.run_in_foreground(&mut relay, |update| {
        for event in &update.events {
            match event {
                Event::ProgressSource { .. } => unit = event.line(),
                Event::PhaseChange { .. } if args.quiet => {}
                _ => screen.event(event),
            }
        }
        if let Some(report) = update.progress.filter(|_| !args.quiet) {
            if let Some(line) = unit.take() {
                screen.line(&line);
            }
            screen.progress(update.elapsed, &report);
        }
    });
    screen.clear();
    screen.flush();
    // Dying runs no destructor.
    drop(cgroups);
    ending.share_interruption();
    Ok(ExitCode::from(ending.status))
}

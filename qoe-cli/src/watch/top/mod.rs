//! `qoe top`: all jobs on one screen, kept up to date.

mod draw;
#[cfg(test)]
mod tests;
mod view;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use rt_control::{Identity, State, Status, Time};
use signal_hook::consts::{SIGINT, SIGTERM};

use self::view::View;
use super::survey::{nest, survey};
use super::target::Target;
use crate::failure::Failure;
use crate::output;

/// A job that takes longer to answer is shown as silent, so that it holds no other up for long.
const PATIENCE: Duration = Duration::from_secs(2);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
/// How soon a new survey, or a signal, is noticed.
const GLANCE: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Show only these runs, which may have ended or be on other hosts [default: all your jobs on
    /// this machine and on Slurm]
    #[arg(value_name = "RUN", value_hint = clap::ValueHint::DirPath)]
    runs: Vec<PathBuf>,
    /// The time between looks
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = rt_policy::amount::time)]
    interval: Duration,
    /// Print a line of JSON for each look, in the place of the screen
    #[arg(long)]
    json: bool,
}

type Look = Result<Vec<Status>, Failure>;

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    if args.interval < SHORTEST_INTERVAL {
        return Err(Failure::usage("the interval is too short\n  help: give at least 100ms"));
    } else if !args.json && !io::stdout().is_terminal() {
        return Err(Failure::usage(
            "`qoe top` needs a terminal\n  help: use `qoe status`, or `--json`",
        ));
    }
    let named = args.runs.iter().map(|run| Ok(Target::find(run)?.status));
    let (named, interval) = (named.collect::<Look>()?, args.interval);
    // The screen stays alive while a job, or a network file system, is slow.
    let (sender, looks) = mpsc::sync_channel(0);
    std::thread::spawn(move || {
        while sender.send(look(&named)).is_ok() {
            std::thread::sleep(interval);
        }
    });
    if args.json {
        for look in looks {
            let line = output::escaped(&serde_json::to_string(&look?).map_err(Failure::other)?);
            if !output::offer(&line)? {
                break;
            }
        }
        return Ok(ExitCode::SUCCESS);
    }
    let mut terminal = ratatui::try_init().map_err(of_terminal)?;
    let outcome = show(&mut terminal, &looks);
    outcome.and(ratatui::try_restore().map_err(of_terminal)).map(|()| ExitCode::SUCCESS)
}

fn of_terminal(error: io::Error) -> Failure {
    Failure::other(format!("cannot use the terminal: {error}"))
}

fn look(named: &[Status]) -> Look {
    let again = |first: &Status| {
        let dir = first.dir().unwrap_or(Path::new(""));
        Target::of_folder(dir).map(|target| target.status).unwrap_or_else(|error| Status {
            name: first.name.clone(),
            state: State::Unknown,
            identity: Identity { dir: first.identity.dir.clone(), ..Identity::default() },
            message: Some(error.to_string()),
            ..Status::default()
        })
    };
    if named.is_empty() {
        survey(PATIENCE).map(nest)
    } else {
        Ok(named.iter().map(again).collect())
    }
}

fn show(terminal: &mut DefaultTerminal, looks: &mpsc::Receiver<Look>) -> Result<(), Failure> {
    let is_over = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&is_over)).map_err(of_terminal)?;
    }
    let (mut view, mut has_changed) = (View::new(rt_control::host()), true);
    while !is_over.load(Ordering::Relaxed) {
        if let Ok(look) = looks.try_recv() {
            view.update(look?);
            has_changed = true;
        }
        if std::mem::take(&mut has_changed) {
            terminal
                .draw(|frame| draw::draw(frame, &mut view, Time::now()))
                .map_err(of_terminal)?;
        }
        if event::poll(GLANCE).map_err(of_terminal)? {
            match event::read().map_err(of_terminal)? {
                Event::Key(key) if is_quit(key) => break,
                Event::Key(key) => view.press(key.code),
                _ => {}
            }
            has_changed = true;
        }
    }
    Ok(())
}

fn is_quit(key: KeyEvent) -> bool {
    matches!(key.code, KeyCode::Char('q' | 'Q') | KeyCode::Esc)
        || key.code == KeyCode::Char('c') && key.modifiers.contains(KeyModifiers::CONTROL)
}

//! `qoe doctor`: what this machine can enforce, and how to get the rest.

use std::error::Error;
use std::num::NonZeroUsize;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use rt_checkpoint::{CheckpointEvent, Checkpointer, Config, Every, Folder, Host, Mode};
use rt_node::doctor::{self, Finding};

use crate::failure::Failure;
use crate::output::{self, columns, printable};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let mut findings = doctor::examine(".".as_ref());
    findings.push(checkpoints(".".as_ref()));
    if args.json {
        output::json(&serde_json::json!({ "findings": findings }))?;
    } else {
        output::text(&render(&findings))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Goes through all that a run does to its folder, in a new one within `dir`.
fn checkpoints(dir: &Path) -> Finding {
    let place = std::path::absolute(dir).unwrap_or_else(|_| dir.to_owned());
    let attempt = || -> Result<(), Box<dyn Error>> {
        let folder = tempfile::Builder::new().prefix(".qoe-doctor-").tempdir_in(dir)?;
        save_and_restore(folder.path())?;
        Ok(folder.close()?)
    };
    doctor::finding(
        "checkpoints",
        "saving and resuming",
        rt_host::shielded(attempt)
            .map(|()| format!("saved, restored and removed in {place:?}"))
            .map_err(|error| format!("failed in {place:?}: {error}")),
        "No run could be resumed from here. Set QOE_DIR to a folder on another file system.",
    )
}

/// Other checks tell of fallbacks, and a save that fails gives its error.
struct Quiet;

impl Host for Quiet {
    fn report(&self, _: &CheckpointEvent) {}
}

/// Two runs save once each. The second restores what the first has saved, and removes it.
fn save_and_restore(dir: &Path) -> Result<(), Box<dyn Error>> {
    let config = Config {
        every: Every::Never,
        mode: Mode::Serial,
        keep: NonZeroUsize::MIN,
        ..Config::default()
    };
    for runs_before in 0..2_u8 {
        let run = Checkpointer::start(Folder::lock(dir)?.restore()?, config, Arc::new(Quiet))?;
        run.fence().write(&dir.join("run.json"), b"{}")?;
        let (runs, mut saver) = run.resume("runs", || 0_u8)?;
        if runs != runs_before {
            return Err("what was saved has not come back".into());
        }
        saver.checkpoint(&(runs + 1))?;
        run.fence().remove(&dir.join("run.json"))?;
    }
    Ok(())
}

fn render(findings: &[Finding]) -> String {
    let row = |finding: &Finding| {
        let (works, detail) = if finding.works { ("yes", &*finding.detail) } else { ("NO", "") };
        [finding.name, finding.purpose, works, detail].map(str::to_owned).into()
    };
    let heading = ["check", "for", "works", "found"].map(str::to_owned).into();
    let mut text = columns([heading].into_iter().chain(findings.iter().map(row)), &[]);
    for finding in findings {
        if let Some(advice) = finding.advice {
            text += &format!("\n\n{}: {}\n  {advice}", finding.name, printable(&finding.detail));
        }
    }
    text
}

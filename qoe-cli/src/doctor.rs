//! `qoe doctor`: what this machine can enforce, and how to get the rest.

use std::process::ExitCode;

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
    let findings = doctor::examine(".".as_ref());
    if args.json {
        output::json(&serde_json::json!({ "findings": findings }))?;
    } else {
        output::text(&render(&findings))?;
    }
    Ok(ExitCode::SUCCESS)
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

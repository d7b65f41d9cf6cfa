//! `qoe plan size`: the smallest cluster on which a log's jobs wait no longer than a target.

use std::process::ExitCode;
use std::time::Duration;

use maud::Markup;
use rt_sched::replay::{Sizing, Target};

use super::cluster;
use super::results::{Results, Row, line, wait_chart};
use crate::failure::Failure;
use crate::page::axis::Axis;
use crate::page::chart::{Frame, Series, Stroke};
use crate::page::html::section;
use crate::watch::words::time;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The longest mean wait that is acceptable, such as 30min
    #[arg(long, value_name = "TIME", value_parser = rt_policy::amount::time)]
    wait: Duration,
    /// Hold this percentile of the waits to the target, and not their mean
    #[arg(long, value_name = "P", value_parser = clap::value_parser!(u8).range(1..=100))]
    percentile: Option<u8>,
    #[command(flatten)]
    cluster: cluster::Args,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let (log, setup) = args.cluster.read()?;
    let target = Target::new(args.wait, args.percentile);
    let sizings = args.cluster.scheduler.iter().map(|&it| setup.smallest(it, &log, target));
    let sizings = sizings.collect::<Result<Vec<_>, _>>()?;
    let row = |sizing: &Sizing| {
        let machines = setup.machine_cores.map(|each| ("machines", sizing.cores / each));
        let labels = [("cores", sizing.cores)].into_iter().chain(machines);
        let labels = labels.map(|(name, count)| (name.to_owned(), count.into())).collect();
        Row { labels, summary: sizing.summary.clone() }
    };
    let wait = match args.percentile {
        Some(percent) => format!("{percent}% wait"),
        None => "mean wait".to_owned(),
    };
    let most = time(args.wait.as_secs_f64());
    args.cluster.output.write(&Results {
        title: format!(
            "{}: the fewest cores for a {wait} of at most {most}",
            args.cluster.source.name()
        ),
        notes: args.cluster.notes(&log, &setup),
        rows: sizings.iter().map(row).collect(),
        plots: section(
            "The sizes that were tried",
            None,
            plot(&format!("The {wait}"), &sizings, args.wait),
        ),
        details: cluster::details(&log),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn plot(title: &str, sizings: &[Sizing], target: Duration) -> Markup {
    let axis =
        Axis(sizings.iter().flat_map(|it| &it.tried).map(|it| it.0 as f64).fold(1.0, f64::max));
    let lines = sizings.iter().enumerate().map(|(index, sizing)| {
        let points = sizing.tried.iter().map(|&(cores, wait)| (cores as f64, wait.as_secs_f64()));
        line(sizing.summary.scheduler.clone(), index, axis, points)
    });
    let level = line(
        "target".to_owned(),
        0,
        axis,
        [0.0, axis.0].into_iter().map(|at| (at, target.as_secs_f64())),
    );
    let level = Series { colour: "limit".to_owned(), stroke: Stroke::Limit, ..level };
    let frame = Frame::over_numbers(axis, &|cores| format!("{cores:.0} cores"));
    wait_chart(title, lines.chain([level]).collect(), &frame)
}

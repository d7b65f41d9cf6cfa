//! `qoe plan reserve`: how much to keep for long or urgent jobs.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use rt_core::{Bytes, Cores, Fraction};
use rt_policy::amount;
use rt_sched::log::Skipped;
use rt_sched::pack::Rule;
use rt_sched::rent;
use rt_sched::reserve::{self, DEFAULT_EFFORT, Favour, Lateness, Profile, Report, Setup};
use serde::Serialize;

use super::flags::{self, one_of};
use super::log::Source;
use super::words::{counted, lines, name_of, remark, table};
use crate::failure::Failure;
use crate::output;

/// The width of the bar of the best share.
const BAR: f64 = 30.0;

const RULES: [(&str, Rule); 4] = [
    ("first-fit", Rule::FirstFit),
    ("best-fit", Rule::BestFit),
    ("max-residue", Rule::MaxResidue),
    ("balance", Rule::Balance),
];

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    source: Source,
    /// The number of machines
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    machines: u32,
    /// The cores of each
    #[arg(long, value_name = "N", value_parser = flags::cores)]
    machine_cores: Cores,
    /// The memory of each [default: memory does not count]
    #[arg(long, value_name = "SIZE", value_parser = flags::size)]
    machine_memory: Option<Bytes>,
    /// Keep machines for jobs that run at least so long [default: 2.06h]
    #[arg(long, value_name = "TIME", value_parser = amount::time, conflicts_with = "urgent")]
    long: Option<Duration>,
    /// Keep them for urgent jobs instead: those that the file marks, or with =PERCENT a random share
    #[arg(long, value_name = "PERCENT", require_equals = true, value_parser = amount::percentage)]
    urgent: Option<Option<Fraction>>,
    /// How the other jobs then pay for waiting [default: inverse]
    #[arg(long, ignore_case = true, requires = "urgent")]
    #[arg(value_parser = one_of([("inverse", Lateness::Inverse), ("linear", Lateness::Linear)]))]
    late: Option<Lateness>,
    /// The share of its length for which a job with no deadline of its own may wait
    #[arg(long, value_name = "PERCENT", default_value = "10%", value_parser = flags::slack)]
    slack: f64,
    /// How the need of a job with no profile of its own changes halfway
    #[arg(long, ignore_case = true, default_value = "constant")]
    #[arg(value_parser = one_of([("constant", Profile::Constant), ("falling", Profile::Falling), ("rising", Profile::Rising)]))]
    profile: Profile,
    /// Keep this share of the machines, instead of looking for the best
    #[arg(long, value_name = "PERCENT", value_parser = amount::percentage)]
    share: Option<Fraction>,
    /// How to choose among the other machines [default: best-fit, or max-residue with --urgent]
    #[arg(long, ignore_case = true, value_parser = one_of(RULES))]
    rule: Option<Rule>,
    /// The methods to compare [default: all]
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    method: Vec<Method>,
    /// A CSV file of the types of virtual machine, for `fixed-vms` or --sets
    #[arg(long, value_name = "FILE")]
    catalogue: Option<PathBuf>,
    /// Run each job as the set of virtual machines that GreedySet or ExactSet chooses
    #[arg(long, ignore_case = true, requires = "catalogue")]
    #[arg(value_parser = one_of([("greedy", rent::Method::Greedy), ("exact", rent::Method::Exact)]))]
    sets: Option<rent::Method>,
    /// The budget for planning one job, in nodes of branch and bound; on average it has a hundredth
    #[arg(long, value_name = "N", default_value_t = DEFAULT_EFFORT)]
    effort: u64,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
enum Method {
    /// First fit, with each job rounded up to a type of virtual machine
    FixedVms,
    /// No machine is kept, and a job takes the first that fits
    FirstFit,
    /// No machine is kept, and a job takes the tightest
    BestFit,
    /// A share is kept, where the favoured jobs are planned ahead
    Combined,
    /// DynReserve: the same, with a share that follows the work
    Dynamic,
    /// Every job is planned ahead, on any machine
    Search,
}

#[derive(Default, Serialize)]
struct Answer {
    machines: u32,
    jobs: usize,
    favoured: usize,
    methods: Vec<Named>,
    sweep: Vec<Report>,
    skipped: Vec<Skipped>,
}

#[derive(Serialize)]
struct Named {
    method: Method,
    #[serde(flatten)]
    report: Report,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let log = args.source.read()?;
    let workload = args.setup().workload(&log)?;
    let mut answer = Answer {
        machines: args.machines,
        jobs: workload.jobs(),
        favoured: workload.favoured(),
        skipped: log.skipped().to_vec(),
        ..Answer::default()
    };
    let usual = if args.urgent.is_some() { Rule::MaxResidue } else { Rule::BestFit };
    let rule = args.rule.unwrap_or(usual);
    let all = <Method as clap::ValueEnum>::value_variants().iter();
    let is_wanted = |it: &&Method| match args.method[..] {
        [] => **it != Method::FixedVms || args.sets.is_none(),
        _ => args.method.contains(it),
    };
    for &method in all.filter(is_wanted) {
        let report = match (method, args.share) {
            (Method::FixedVms, _) => workload.play(reserve::Method::FixedVms)?,
            (Method::FirstFit, _) => workload.play(reserve::Method::Plain(Rule::FirstFit))?,
            (Method::BestFit, _) => workload.play(reserve::Method::Plain(Rule::BestFit))?,
            (Method::Search, _) => workload.play(reserve::Method::Search)?,
            (Method::Combined, Some(share)) => {
                workload.play(reserve::Method::Combined(rule, workload.machines_in(share)))?
            }
            (Method::Combined, None) => {
                let sweep = workload.sweep(rule)?;
                answer.sweep = sweep.reports().to_vec();
                sweep.best().clone()
            }
            (Method::Dynamic, share) => {
                let share = share.map_or_else(|| workload.first_share(rule), Ok)?;
                workload.play(reserve::Method::Dynamic(rule, share))?
            }
        };
        answer.methods.push(Named { method, report });
    }
    let mut notes = workload.notes().to_vec();
    if answer.favoured == 0 {
        notes.push(match args.urgent {
            Some(_) => "No job is urgent: add a column `urgent`, or write --urgent=20%.".to_owned(),
            None => "No job is long: --long says what is.".to_owned(),
        });
    }
    if args.json {
        remark(&notes);
        output::json(&answer)?;
    } else {
        output::text(&format!("{}\n{}", render(&answer, args), lines(&notes)))?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn setup(&self) -> Setup {
        let mut setup = Setup::new(self.machines, self.machine_cores, self.machine_memory);
        setup.favour = match self.urgent {
            None => self.long.map_or(Favour::default(), Favour::Long),
            Some(_) => Favour::Urgent(self.late.unwrap_or(Lateness::Inverse)),
        };
        setup.slack = self.slack;
        setup.profile = self.profile;
        setup.urgent = self.urgent.flatten();
        setup.catalogue.clone_from(&self.catalogue);
        setup.sets = self.sets;
        setup.effort = self.effort;
        setup
    }
}

fn render(answer: &Answer, args: &Args) -> String {
    let kind = if args.urgent.is_some() { "urgent" } else { "long" };
    let percent = |part: f64, whole: f64| match whole {
        0.0 => "-".to_owned(),
        _ => format!("{:.1}%", 100.0 * part / whole),
    };
    let in_time = |it: &Report| {
        let others = (it.others_in_time, answer.jobs - answer.favoured);
        [(it.favoured_in_time, answer.favoured), others].map(|(n, of)| percent(n as f64, of as f64))
    };
    let find = |method| answer.methods.iter().find(|it| it.method == method).map(|it| &it.report);
    let plain = find(Method::BestFit).map(|it| it.revenue).filter(|it| *it > 0.0);
    let row = |Named { method, report }: &Named| {
        let gain = plain.map(|plain| format!("{:+.1}%", 100.0 * (report.revenue / plain - 1.0)));
        let mut row =
            vec![name_of(method), report.reserved.to_string(), format!("{:.2}", report.revenue)];
        row.extend([gain.unwrap_or("-".to_owned())].into_iter().chain(in_time(report)));
        row.extend([
            percent(report.utilisation, 1.0),
            percent(report.memory_utilisation, f64::from(args.machine_memory.is_some())),
        ]);
        row
    };
    let in_time_of = format!("{kind} in time");
    let heading = [
        "method",
        "kept",
        "revenue",
        "to best fit",
        &in_time_of,
        "others in time",
        "CPU",
        "memory",
    ];
    let methods = table(&heading, answer.methods.iter().map(row), 1..=7);
    let (jobs, machines) =
        (counted(answer.jobs, "job"), counted(answer.machines as usize, "machine"));
    let mut text = format!("{jobs} ({} {kind}) on {machines}.", answer.favoured);
    if let Some(best) = find(Method::Combined).filter(|_| !answer.sweep.is_empty()) {
        let share = |it: &Report| percent(it.reserved as f64, answer.machines.into());
        text += &match best.reserved {
            0 => " Keeping machines earns nothing more.".to_owned(),
            count => format!(" Keeping {count} ({}) earns most.", share(best)),
        };
        if plain.is_some_and(|plain| plain > best.revenue * (1.0 + 1e-9)) {
            text += " Plain best fit earns more still, so try --rule best-fit.";
        }
        let row = |it: &Report| {
            let bar = "#".repeat((BAR * it.revenue / best.revenue).round() as usize);
            let row = [it.reserved.to_string(), share(it), format!("{:.2}", it.revenue)];
            Vec::from_iter(row.into_iter().chain(in_time(it)).chain([bar]))
        };
        let heading = ["kept", "share", "revenue", &in_time_of, "others in time", ""];
        text += &format!("\n\n{}", table(&heading, answer.sweep.iter().map(row), 0..=4));
    }
    text += &format!("\n\n{methods}\n");
    for Named { method, report } in answer.methods.iter().filter(|it| it.report.unproved_steps > 0)
    {
        let (method, steps) = (name_of(method), report.unproved_steps);
        text += &format!("\nOf the plans of `{method}`, {steps} are not proved the best.");
    }
    text
}

//! `qoe plan reserve`: how much to keep for long or urgent jobs.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use rt_core::{Bytes, Fraction};
use rt_policy::amount;
use rt_sched::engine::Fault;
use rt_sched::model::{Host, Resources};
use rt_sched::pack;
use rt_sched::rent::{Catalogue, Resource};
use rt_sched::reserve::{self, DEFAULT_NODES, Defaults, Favour, Report, Request, Workload};
use serde::Serialize;

use super::words::{self, counted, name_of};
use crate::failure::Failure;
use crate::output::{self, columns, printable};

/// The width of the bar of the best share.
const BAR: f64 = 30.0;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A log of jobs, or a CSV file with the submit time, length, cores and memory of each
    file: PathBuf,
    /// The number of machines
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    machines: u32,
    /// The cores of each
    #[arg(long, value_name = "N", value_parser = words::cores)]
    cores: f64,
    /// The memory of each [default: memory does not count]
    #[arg(long, value_name = "SIZE", value_parser = amount::size)]
    memory: Option<Bytes>,
    /// Keep machines for jobs that run at least so long [default: 2.06h]
    #[arg(long, value_name = "TIME", value_parser = amount::time, conflicts_with = "urgent")]
    long: Option<Duration>,
    /// Keep them for urgent jobs instead: those that the file marks, or with =PERCENT a random share
    #[arg(long, value_name = "PERCENT", require_equals = true, value_parser = amount::percentage)]
    urgent: Option<Option<Fraction>>,
    /// How the other jobs then pay for waiting [default: inverse]
    #[arg(long, ignore_case = true, requires = "urgent")]
    late: Option<Late>,
    /// The share of its length for which a job with no deadline of its own may wait
    #[arg(long, value_name = "PERCENT", default_value = "10%", value_parser = words::slack)]
    slack: f64,
    /// How the need of a job with no profile of its own changes halfway
    #[arg(long, ignore_case = true, default_value = "constant")]
    profile: Profile,
    /// Keep this share of the machines, instead of looking for the best
    #[arg(long, value_name = "PERCENT", value_parser = amount::percentage)]
    share: Option<Fraction>,
    /// How to choose among the other machines [default: best-fit, or max-residue with --urgent]
    #[arg(long, ignore_case = true)]
    rule: Option<Rule>,
    /// The methods to compare [default: all]
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    method: Vec<Method>,
    /// A CSV file of the types of virtual machine, for `fixed-vms` or --sets
    #[arg(long, value_name = "FILE")]
    catalogue: Option<PathBuf>,
    /// Run each job as the set of virtual machines that GreedySet or ExactSet chooses
    #[arg(long, ignore_case = true, requires = "catalogue")]
    sets: Option<Sets>,
    /// The nodes that planning one job may take; on average it has a hundredth of them
    #[arg(long, value_name = "N", default_value_t = DEFAULT_NODES)]
    nodes: u64,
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

#[derive(Clone, Copy, clap::ValueEnum)]
enum Rule {
    FirstFit,
    BestFit,
    MaxResidue,
    Balance,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Profile {
    Constant,
    Falling,
    Rising,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Late {
    Inverse,
    Linear,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Sets {
    Greedy,
    Exact,
}

#[derive(Default, Serialize)]
struct Answer {
    machines: u32,
    jobs: usize,
    favoured: usize,
    methods: Vec<Named>,
    sweep: Vec<Report>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Named {
    method: Method,
    #[serde(flatten)]
    report: Report,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let mut answer = Answer { machines: args.machines, ..Answer::default() };
    let (workload, catalogue) = read(args, &mut answer)?;
    let rule = match (args.rule, args.urgent) {
        (Some(rule), _) => pack::Rule::ALL[rule as usize],
        (None, Some(_)) => pack::Rule::MaxResidue,
        (None, None) => pack::Rule::BestFit,
    };
    let all = <Method as clap::ValueEnum>::value_variants().iter();
    let is_wanted = |it: &&Method| match args.method[..] {
        [] => **it != Method::FixedVms || args.sets.is_none(),
        _ => args.method.contains(it),
    };
    for &method in all.filter(is_wanted) {
        let first_fit = reserve::Method::Plain(pack::Rule::FirstFit);
        let mut play = || match (method, args.share) {
            (Method::FirstFit | Method::FixedVms, _) => workload.play(first_fit),
            (Method::BestFit, _) => workload.play(reserve::Method::Plain(pack::Rule::BestFit)),
            (Method::Search, _) => workload.play(reserve::Method::Search),
            (Method::Combined, Some(share)) => {
                workload.play(reserve::Method::Combined(rule, workload.machines_in(share)))
            }
            (Method::Combined, None) => {
                let sweep = workload.sweep(rule)?;
                answer.sweep = sweep.reports().to_vec();
                Ok::<_, Fault>(sweep.best().clone())
            }
            (Method::Dynamic, share) => {
                let share = share.map_or_else(|| workload.first_share(rule), Ok)?;
                workload.play(reserve::Method::Dynamic(rule, share))
            }
        };
        let report = match method {
            Method::FixedVms => workload.in_fixed_vms(catalogue.as_ref())?.play(first_fit),
            _ => play(),
        };
        answer.methods.push(Named { method, report: report.map_err(Failure::other)? });
    }
    if args.json {
        output::json(&answer)?;
    } else {
        output::text(&render(&answer, args))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn read(args: &Args, answer: &mut Answer) -> Result<(Workload, Option<Catalogue>), Failure> {
    let cpu = (args.cores * Resources::CORE as f64).round() as u64;
    let machine = Resources { cpu, memory: args.memory.map_or(0, Bytes::get), ..Resources::ZERO };
    let resources = &[Resource::Cores, Resource::Memory][..1 + usize::from(machine.memory > 0)];
    let catalogue =
        args.catalogue.as_ref().map(|path| Catalogue::read(path, resources)).transpose()?;
    let mut defaults = Defaults::new(machine, args.machines);
    (defaults.slack, defaults.urgent) = (args.slack, args.urgent.flatten());
    defaults.may_exceed_machine = args.sets.is_some();
    defaults.profile = match args.profile {
        Profile::Constant => reserve::Profile::Constant,
        Profile::Falling => reserve::Profile::Falling,
        Profile::Rising => reserve::Profile::Rising,
    };
    let mut log = rt_sched::log::read(&args.file)?;
    // Time limits and interruptions play no part here.
    (log.without_estimate, log.interrupted) = (0, 0);
    answer.notes = log.notes();
    let requests = defaults.requests(&log.jobs, &mut answer.notes);
    let mut requests = requests.map_err(|error| error.in_file(args.file.display()))?;
    if let Some((sets, catalogue)) = args.sets.zip(catalogue.clone()) {
        let size = [(args.cores * Resource::CORE).round() as u64, machine.memory];
        let refuse =
            |error: rt_sched::rent::RentError| Failure::usage(printable(&error.to_string()));
        let catalogue = catalogue.on_machines(&size[..resources.len()]).map_err(refuse)?;
        let choose = match sets {
            Sets::Greedy => Catalogue::greedy_set,
            Sets::Exact => Catalogue::exact_set,
        };
        if !Request::choose_vms(&mut requests, &catalogue, choose)? {
            answer.notes.push("Some sets of virtual machines are not proved the best.".to_owned());
        }
    }
    let favour = match (args.urgent, args.late) {
        (None, _) => args.long.map_or(Favour::default(), |long| Favour::Long(long.into())),
        (Some(_), Some(Late::Linear)) => Favour::Urgent(reserve::Lateness::Linear),
        (Some(_), _) => Favour::Urgent(reserve::Lateness::Inverse),
    };
    answer.jobs = requests.len();
    answer.favoured = requests.iter().filter(|request| favour.includes(request)).count();
    if answer.favoured == 0 {
        answer.notes.push(match args.urgent {
            Some(_) => "No job is urgent: add a column `urgent`, or write --urgent=20%.".to_owned(),
            None => "No job is long: --long says what is.".to_owned(),
        });
    }
    let hosts = vec![Host::new(machine); args.machines as usize];
    Ok((Workload::new(hosts, requests, favour)?.with_budget(args.nodes), catalogue))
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
            percent(report.cpu_use, 1.0),
            percent(report.memory_use, f64::from(args.memory.is_some())),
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
    let rows =
        [heading.map(str::to_owned).to_vec()].into_iter().chain(answer.methods.iter().map(row));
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
        let heading =
            ["kept", "share", "revenue", &in_time_of, "others in time", ""].map(str::to_owned);
        let rows = [heading.to_vec()].into_iter().chain(answer.sweep.iter().map(row));
        text += &format!("\n\n{}", columns(rows, &[0, 1, 2, 3, 4]));
    }
    text += &format!("\n\n{}\n", columns(rows, &[1, 2, 3, 4, 5, 6, 7]));
    for Named { method, report } in answer.methods.iter().filter(|it| it.report.unproved_steps > 0)
    {
        let (method, steps) = (name_of(method), report.unproved_steps);
        text += &format!("\nOf the plans of `{method}`, {steps} are not proved the best.");
    }
    answer.notes.iter().fold(text, |text, note| format!("{text}\n{}", printable(note)))
}

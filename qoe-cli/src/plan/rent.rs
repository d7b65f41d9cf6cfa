//! `qoe plan rent`: the instance types that cover a demand.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use rt_core::{Bytes, Cores};
use rt_policy::amount;
use rt_sched::rent::{self, DEFAULT_EFFORT, Order, Rental, Size};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::flags;
use super::words::{lines, name_of, remark, table};
use crate::failure::Failure;
use crate::output;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("demand").required(true).multiple(true)))]
pub(crate) struct Args {
    /// A CSV file with the name, cores, memory and price of each type
    catalogue: PathBuf,
    /// Only the rows of this region count [default: each type where it is cheapest]
    #[arg(long, value_name = "NAME")]
    region: Option<String>,
    /// The cores that are needed in all
    #[arg(long, value_name = "N", group = "demand", value_parser = flags::cores)]
    cores: Option<Cores>,
    /// The memory that is needed in all, such as 200GiB
    #[arg(long, value_name = "SIZE", group = "demand", value_parser = amount::size)]
    memory: Option<Bytes>,
    /// The disk that is needed in all
    #[arg(long, value_name = "SIZE", group = "demand", value_parser = amount::size)]
    disk: Option<Bytes>,
    /// The GPUs that are needed in all
    #[arg(long, value_name = "N", group = "demand")]
    gpus: Option<u64>,
    /// The cores of a machine that hosts instances [default: the most that a type has]
    #[arg(long, value_name = "N", value_parser = flags::cores)]
    machine_cores: Option<Cores>,
    /// The memory of such a machine
    #[arg(long, value_name = "SIZE", value_parser = flags::size)]
    machine_memory: Option<Bytes>,
    /// Its disk
    #[arg(long, value_name = "SIZE", value_parser = amount::size)]
    machine_disk: Option<Bytes>,
    /// Its GPUs
    #[arg(long, value_name = "N")]
    machine_gpus: Option<u64>,
    /// The methods to compare
    #[arg(
        long,
        value_delimiter = ',',
        ignore_case = true,
        default_value = "cheapest,greedy,exact"
    )]
    method: Vec<Method>,
    /// The budget of one search, in nodes of branch and bound
    #[arg(long, value_name = "N", default_value_t = DEFAULT_EFFORT)]
    effort: u64,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
enum Method {
    /// The lowest price
    Cheapest,
    /// GreedySet: the fewest machines, counted in fractions
    Greedy,
    /// ExactSet: the fewest whole machines
    Exact,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let demand = Size { cores: args.cores, memory: args.memory, disk: args.disk, gpus: args.gpus };
    let machine = Size {
        cores: args.machine_cores,
        memory: args.machine_memory,
        disk: args.machine_disk,
        gpus: args.machine_gpus,
    };
    let order = Order::read_region(&args.catalogue, args.region.as_deref(), demand, machine)?;
    let order = order.with_effort(args.effort);
    let mut rentals = Vec::new();
    for &method in &args.method {
        let rental = order.fill(match method {
            Method::Cheapest => rent::Method::Cheapest,
            Method::Greedy => rent::Method::Greedy,
            Method::Exact => rent::Method::Exact,
        })?;
        rentals.push((method, rental));
    }
    let mut notes = order.notes().to_vec();
    let regions = |rental: &Rental| {
        BTreeSet::from_iter(rental.instances.iter().map(|it| order.region_of(&it.0))).len()
    };
    if args.region.is_none() && rentals.iter().any(|(_, rental)| regions(rental) > 1) {
        notes.push("A set has instances in several regions. --region keeps to one.".to_owned());
    }
    if args.json {
        remark(&notes);
        let methods = Vec::from_iter(rentals.iter().map(|it| object(&order, it)));
        output::json(&json!({ "machine": fields(order.machine()), "methods": methods }))?;
    } else {
        output::text(format!("{}\n{}", render(&order, &rentals), lines(&notes)).trim_end())?;
    }
    Ok(ExitCode::SUCCESS)
}

fn fields(size: Size) -> Map<String, Value> {
    let fields = [
        ("cores", size.cores.map(|it| json!(it.get()))),
        ("memory_bytes", size.memory.map(|it| json!(it.get()))),
        ("disk_bytes", size.disk.map(|it| json!(it.get()))),
        ("gpus", size.gpus.map(|it| json!(it))),
    ];
    fields.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

fn object(order: &Order, (method, rental): &(Method, Rental)) -> Value {
    let instances = rental.instances.iter().map(|(name, count)| match order.region_of(name) {
        Some(region) => json!({ "name": name, "count": count, "region": region }),
        None => json!({ "name": name, "count": count }),
    });
    json!({
        "method": method,
        "instances": Vec::from_iter(instances),
        "price_per_hour": rental.price_per_hour,
        "total": fields(rental.total),
        "fractional_machines": rental.fractional_machines,
        "machines": rental.machines,
        "machines_proved": rental.machines_proved,
        "proved": rental.proved,
    })
}

/// The name and the amount of each resource that counts.
fn amounts(size: Size) -> impl Iterator<Item = (&'static str, String)> {
    let amounts = [
        ("cores", size.cores.map(|it| it.get().to_string())),
        ("memory", size.memory.map(|it| it.to_string())),
        ("disk", size.disk.map(|it| it.to_string())),
        ("gpus", size.gpus.map(|it| it.to_string())),
    ];
    amounts.into_iter().filter_map(|(name, amount)| Some((name, amount?)))
}

fn render(order: &Order, rentals: &[(Method, Rental)]) -> String {
    let machine = order.machine();
    let heading = ["method", "per hour"].into_iter().chain(amounts(machine).map(|it| it.0));
    let heading = Vec::from_iter(heading.chain(["machines", "best", "rent"]));
    let row = |(method, it): &(Method, Rental)| {
        let instances = it.instances.iter().map(|(name, count)| match order.region_of(name) {
            Some(region) => format!("{count} x {name} in {region}"),
            None => format!("{count} x {name}"),
        });
        let mut row = vec![name_of(method), format!("{:.3}", it.price_per_hour)];
        row.extend(amounts(it.total).map(|(_, amount)| amount));
        row.push(format!("{}{}", if it.machines_proved { "" } else { "<= " }, it.machines));
        row.push(if it.proved { "proved" } else { "not proved" }.to_owned());
        row.push(Vec::from_iter(instances).join(", "));
        row
    };
    let has = Vec::from_iter(amounts(machine).map(|(name, amount)| format!("{name} {amount}")));
    let mut text = table(&heading, rentals.iter().map(row), 1..heading.len() - 2);
    text += &format!("\n\nA machine has: {}.", has.join(", "));
    if rentals.iter().any(|(_, it)| !it.proved) {
        text += "\nA search ran out before it had a proof. More --effort may find a better set.";
    }
    text
}

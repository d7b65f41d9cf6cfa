//! `qoe reserve`: sets CPU and memory aside for a time.

use std::process::ExitCode;

use rt_control::{Reservation, Status, Time};
use rt_core::{Bytes, Cores, Moment};
use rt_node::jobs_file::{now, zone};
use rt_node::share::ShareRequest;
use rt_policy::share::ReservationSpec;

use super::contact::Contact;
use crate::failure::Failure;
use crate::output::{self, printable};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Its name; another of that name is replaced. Without one, the reservations are listed
    name: Option<String>,
    /// The CPU, as in '4 cores'
    #[arg(long, value_name = "CPU", requires = "name")]
    cpu: Option<String>,
    /// The memory, as in 16GiB
    #[arg(long, value_name = "SIZE", requires = "name")]
    memory: Option<String>,
    /// When it begins, as in 14:00, 30min or '2026-03-02 14:00' [default: as soon as can be]
    #[arg(long, value_name = "TIME", requires = "name")]
    from: Option<String>,
    /// When it ends; a length such as 2h counts from its beginning [default: when it is released]
    #[arg(long, value_name = "TIME", requires = "name")]
    until: Option<String>,
    /// End it now
    #[arg(long, requires = "name", conflicts_with_all = ["cpu", "memory", "from", "until"])]
    release: bool,
    #[command(flatten)]
    contact: Contact,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let status = match &args.name {
        None => args.contact.find()?.status()?,
        Some(name) if args.release => {
            args.contact.find()?.ask(&ShareRequest::Release(name.clone()))?
        }
        Some(_) => {
            let flags = [
                ("name", &args.name),
                ("cpu", &args.cpu),
                ("memory", &args.memory),
                ("from", &args.from),
                ("until", &args.until),
            ];
            let flags = Vec::from_iter(
                flags.iter().filter_map(|(key, value)| Some((*key, value.as_deref()?))),
            );
            let spec = ReservationSpec::parse_flags(&flags).map_err(Failure::usage)?;
            args.contact.find()?.ask(&ShareRequest::Reserve(spec.at(now(), &zone())))?
        }
    };
    if args.contact.json {
        output::json(&serde_json::json!({ "reservations": status.reservations }))?;
    } else if let Some(name) = args.name.as_ref().filter(|_| args.release) {
        output::text(&printable(format!("{name}: released")))?;
    } else {
        output::text(&list(&status))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) fn list(status: &Status) -> String {
    match &status.reservations[..] {
        [] => "nothing is reserved".to_owned(),
        all => Vec::from_iter(all.iter().map(describe)).join("\n"),
    }
}

pub(crate) fn describe(reservation: &Reservation) -> String {
    let Reservation { name, cpu_cores, memory_bytes, from, until, .. } = reservation;
    let cpu = Cores::new(*cpu_cores).filter(|_| *cpu_cores > 0.0).map(|cpu| cpu.to_string());
    let memory = (*memory_bytes > 0).then(|| Bytes::new(*memory_bytes).to_string());
    let what = Vec::from_iter(cpu.into_iter().chain(memory)).join(" and ");
    let until = until.map_or("it is released".to_owned(), local);
    printable(format!("{name}: {what}, from {} until {until}", local(*from)))
}

fn local(time: Time) -> String {
    rt_policy::share::local_time(Moment::ORIGIN + time.since(Time::default()), &zone())
}

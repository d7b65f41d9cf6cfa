//! The options that `replay` and `size` share: the log, the machines, the costs of leases and the output.

use std::io::{self, Write};
use std::time::Duration;

use clap::value_parser;
use rt_core::Bytes;
use rt_policy::amount;
use rt_sched::log::Log;
use rt_sched::replay::{Backfill, FileSystem, Routine, Scheduler, Settings, Setup};
use serde_json::{Map, Value, json};

use super::flags::{self, one_of, size};
use super::log::Source;
use super::results::Output;
use crate::failure::Failure;

const DEFAULT_NOTICE: Duration = Duration::from_hours(1);

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Args {
    #[command(flatten)]
    pub(super) source: Source,
    /// The schedulers to compare, with commas between them
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = "fcfs,easy")]
    #[arg(ignore_case = true, value_parser = one_of(Scheduler::ALL.iter().map(|&it| (it.name(), it))))]
    pub(super) scheduler: Vec<Scheduler>,
    /// What a core-hour earns, for jobs with no price of their own [default: 1, if none has one]
    #[arg(long, value_name = "MONEY", value_parser = flags::number)]
    price: Option<f64>,
    /// Divide the cores among machines of this size [default: one pool]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    machine_cores: Option<u64>,
    /// Give the machines memory, which jobs then have to fit in
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory_per_core: Option<Bytes>,
    /// How many waiting jobs conservative backfilling promises a start
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u16).range(1..=10_000))]
    depth: u16,
    #[command(flatten)]
    pub(super) output: Output,
    #[command(flatten)]
    reserve: Reserve,
    #[command(flatten)]
    leases: Leases,
}

#[derive(clap::Args)]
#[command(next_help_heading = "A reservation that recurs")]
struct Reserve {
    /// The time from one to the next, such as 7d
    #[arg(long, value_name = "TIME", requires = "reserve_for", value_parser = time)]
    reserve_every: Option<Duration>,
    /// How long each lasts
    #[arg(long, value_name = "TIME", requires = "reserve_every", value_parser = time)]
    reserve_for: Option<Duration>,
    /// How many cores each takes [default: all]
    #[arg(long, value_name = "N", requires = "reserve_every", value_parser = value_parser!(u64).range(1..))]
    reserve_cores: Option<u64>,
    /// How long before its start each is asked for [default: 1h]
    #[arg(long, value_name = "TIME", requires = "reserve_every", value_parser = amount::time)]
    reserve_notice: Option<Duration>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Leases and ranks")]
struct Leases {
    /// How fast a job's memory is saved
    #[arg(long, value_name = "RATE", default_value = "1GiB/s", value_parser = amount::rate)]
    suspend_rate: Bytes,
    /// How fast it is read back
    #[arg(long, value_name = "RATE", default_value = "1GiB/s", value_parser = amount::rate)]
    resume_rate: Bytes,
    /// How fast images and saved memory cross the network
    #[arg(long, value_name = "RATE", default_value = "1GiB/s", value_parser = amount::rate)]
    bandwidth: Bytes,
    /// What a job has to save for each core, if the log gives no memory
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = amount::size)]
    state_per_core: Bytes,
    /// Where memory is saved: on each machine's own file system, or on one that all share
    #[arg(long, value_name = "KIND", default_value = "local", ignore_case = true)]
    #[arg(value_parser = one_of([("local", FileSystem::Local), ("shared", FileSystem::Shared)]))]
    file_system: FileSystem,
    /// Resume a job only on the machines that it had
    #[arg(long)]
    no_migration: bool,
    /// How leases are backfilled
    #[arg(long, value_name = "KIND", default_value = "easy", ignore_case = true)]
    #[arg(value_parser = one_of([("none", Backfill::None), ("easy", Backfill::Easy), ("conservative", Backfill::Conservative)]))]
    backfill: Backfill,
    /// The room for images on each machine [default: no limit]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    machine_disk: Option<Bytes>,
    /// How many running jobs a rank scheduler may move each time that jobs end
    #[arg(long, value_name = "N", default_value_t = 0)]
    max_migrations: usize,
}

fn time(text: &str) -> Result<Duration, String> {
    let time = amount::time(text).map_err(|error| error.to_string())?;
    if time.as_secs() == 0 { Err("it must be at least 1s".to_owned()) } else { Ok(time) }
}

impl Args {
    pub(super) fn read(&self) -> Result<(Log, Setup), Failure> {
        let Self { reserve, leases, .. } = self;
        self.output.spare(&self.source.log)?;
        if reserve.reserve_for > reserve.reserve_every {
            return Err(Failure::usage(
                "the reservations overlap\n  help: give a shorter --reserve-for",
            ));
        }
        let log = self.source.read()?;
        self.warn_if_slow(&log);
        let routine =
            reserve.reserve_every.zip(reserve.reserve_for).map(|(every, length)| Routine {
                every,
                length,
                cores: reserve.reserve_cores,
                notice: reserve.reserve_notice.unwrap_or(DEFAULT_NOTICE),
            });
        let setup = Setup {
            machine_cores: self.machine_cores,
            memory_per_core: self.memory_per_core,
            machine_disk: leases.machine_disk,
            price: self.price,
            routine,
            leases: Settings {
                bandwidth: leases.bandwidth,
                suspend_rate: leases.suspend_rate,
                resume_rate: leases.resume_rate,
                file_system: leases.file_system,
                state_per_core: leases.state_per_core,
                backfill: leases.backfill,
                depth: self.depth.into(),
                migrate: !leases.no_migration,
                max_migrations: leases.max_migrations,
                ..Settings::default()
            },
        };
        Ok((log, setup))
    }

    fn warn_if_slow(&self, log: &Log) {
        let is_deep = self.scheduler.contains(&Scheduler::Conservative)
            || self.leases.backfill == Backfill::Conservative;
        if is_deep && self.machine_cores.is_some() && self.depth > 10 && log.jobs() > 10_000 {
            let warning = "warning: on many machines, conservative backfilling of a long queue takes \
                           minutes or more\n  help: leave out --machine-cores, or lower --depth";
            _ = writeln!(io::stderr(), "{warning}");
        }
    }

    /// The notes of `log`, and on each option that can have no effect.
    pub(super) fn notes(&self, log: &Log, setup: &Setup) -> Vec<String> {
        let has = |start: &str| self.scheduler.iter().any(|it| it.name().starts_with(start));
        let (settings, usual) = (&setup.leases, Settings::default());
        let (saves, has_machines) = (has("lease-suspend"), self.machine_cores.is_some());
        let sends = has("lease") && log.has_images();
        let moves = has_machines && (saves || (has("rank") && settings.max_migrations > 0));
        let is_deep =
            has("conservative") || (has("lease") && settings.backfill == Backfill::Conservative);
        let of_saving = "lease-suspend";
        let on_machines = "lease-suspend and --machine-cores";
        let idle = [
            (settings.suspend_rate != usual.suspend_rate && !saves, "suspend-rate", of_saving),
            (settings.resume_rate != usual.resume_rate && !saves, "resume-rate", of_saving),
            (
                settings.state_per_core != usual.state_per_core && !saves && !moves,
                "state-per-core",
                of_saving,
            ),
            (
                settings.file_system != usual.file_system && !(saves && has_machines),
                "file-system",
                on_machines,
            ),
            (self.leases.no_migration && !(saves && has_machines), "no-migration", on_machines),
            (
                settings.bandwidth != usual.bandwidth && !sends && !moves,
                "bandwidth",
                "images or migration",
            ),
            (
                setup.machine_disk.is_some() && !sends,
                "machine-disk",
                "a lease scheduler and images",
            ),
            (settings.backfill != usual.backfill && !has("lease"), "backfill", "a lease scheduler"),
            (settings.depth != usual.depth && !is_deep, "depth", "conservative backfilling"),
            (
                settings.max_migrations > 0 && !(has("rank") && has_machines),
                "max-migrations",
                "a rank scheduler and --machine-cores",
            ),
            (
                setup.memory_per_core.is_some() && !log.has_memory(),
                "memory-per-core",
                "a log that gives memory",
            ),
            (
                setup.routine.is_some_and(|it| it.every > log.span()),
                "reserve-every",
                "a log that spans as long",
            ),
        ];
        let idle = idle.into_iter().filter(|it| it.0);
        let mut notes = log.notes();
        notes.extend(
            idle.map(|(_, option, need)| format!("--{option} has no effect without {need}.")),
        );
        notes
    }
}

/// What the JSON says of `log`.
pub(super) fn details(log: &Log) -> Map<String, Value> {
    let fields = [
        ("skipped", json!(log.skipped())),
        ("logged_mean_wait_s", json!(log.mean_wait().map(|wait| wait.as_secs_f64()))),
        ("interrupted_core_hours", json!(log.interrupted_core_hours())),
    ];
    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

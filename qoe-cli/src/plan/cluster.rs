//! The options that `replay` and `size` share: the log, the hosts and the costs of leases.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::value_parser;
use rt_core::Bytes;
use rt_policy::amount;
use rt_sched::Scheduler;
use rt_sched::lease::{Backfill, FileSystem};
use rt_sched::log::{self, Log};
use rt_sched::replay::{Routine, Setup};
use serde_json::{Map, Value, json};

use crate::failure::Failure;

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Args {
    /// Standard Workload Format, `sacct --parsable2`, Slurm's job completion file, CSV, or a folder of runs
    pub(super) log: PathBuf,
    /// The schedulers to compare, with commas between them
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = "fcfs,easy")]
    #[arg(ignore_case = true, value_parser = schedulers())]
    pub(super) scheduler: Vec<Scheduler>,
    /// Count rows that cannot be read among the skipped ones, and go on
    #[arg(long)]
    skip_bad_rows: bool,
    /// What a core-hour earns, for jobs with no price of their own [default: 1, if none has one]
    #[arg(long, value_parser = price)]
    price: Option<f64>,
    /// Divide the cores among hosts of this size [default: one pool]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    cores_per_host: Option<u64>,
    /// Give the hosts memory, which jobs then have to fit in
    #[arg(long, value_name = "SIZE", value_parser = size)]
    memory_per_core: Option<Bytes>,
    /// How many waiting jobs conservative backfilling promises a start
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = value_parser!(u16).range(1..=10_000))]
    depth: u16,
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
    #[arg(long, value_name = "RATE", default_value = "1GiB/s", value_parser = rate)]
    suspend_rate: Bytes,
    /// How fast it is read back
    #[arg(long, value_name = "RATE", default_value = "1GiB/s", value_parser = rate)]
    resume_rate: Bytes,
    /// How fast images and saved memory cross the network
    #[arg(long, value_name = "RATE", default_value = "1GiB/s", value_parser = rate)]
    bandwidth: Bytes,
    /// What a job has to save for each core, if the log gives no memory
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = amount::size)]
    state_per_core: Bytes,
    /// Save on one file system that all hosts share, and not on each host's own
    #[arg(long)]
    shared_file_system: bool,
    /// Resume a job only on the hosts that it had
    #[arg(long)]
    no_migration: bool,
    /// How leases are backfilled
    #[arg(long, default_value = "easy", ignore_case = true, value_parser = ["none", "easy", "conservative"])]
    backfill: String,
    /// The room for images on each host [default: no limit]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    disk_per_host: Option<Bytes>,
    /// How many running jobs a rank scheduler may move each time that jobs end
    #[arg(long, value_name = "N", default_value_t = 0)]
    max_migrations: usize,
}

fn schedulers() -> impl TypedValueParser<Value = Scheduler> {
    PossibleValuesParser::new(Scheduler::ALL.iter().map(|it| it.name()))
        .try_map(|name| name.parse())
}

fn price(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|it| (0.0..=1e12).contains(it)).ok_or("write a number such as 0.05")
}

fn size(text: &str) -> Result<Bytes, String> {
    let size = amount::size(text).map_err(|error| error.to_string())?;
    if size == Bytes::ZERO { Err("it must be more than zero".to_owned()) } else { Ok(size) }
}

fn rate(text: &str) -> Result<Bytes, String> {
    size(text.strip_suffix("/s").ok_or("write a size for each second, such as 500MiB/s")?)
}

fn time(text: &str) -> Result<Duration, String> {
    let time = amount::time(text).map_err(|error| error.to_string())?;
    if time.as_secs() == 0 { Err("it must be at least 1s".to_owned()) } else { Ok(time) }
}

impl Args {
    pub(super) fn read(&self) -> Result<(Log, Setup), Failure> {
        let (mut setup, Self { reserve, leases, .. }) = (Setup::default(), self);
        if reserve.reserve_for > reserve.reserve_every {
            return Err(Failure::usage(
                "the reservations overlap\n  help: give a shorter --reserve-for",
            ));
        }
        let read = if self.skip_bad_rows { log::read_skipping_bad_rows } else { log::read };
        let log = read(&self.log).map_err(|error| match error.line() {
            Some(_) if error.remedy().starts_with("mend") => {
                Failure::usage(format!("{error}; or give --skip-bad-rows"))
            }
            _ => Failure::usage(error),
        })?;
        self.warn_if_slow(&log);
        let has_prices = log.jobs.iter().any(|job| job.terms().price > 0.0);
        setup.price = self.price.unwrap_or(if has_prices { 0.0 } else { 1.0 });
        (setup.cores_per_host, setup.memory_per_core) = (self.cores_per_host, self.memory_per_core);
        setup.disk_per_host = leases.disk_per_host;
        setup.routine =
            reserve.reserve_every.zip(reserve.reserve_for).map(|(every, length)| Routine {
                cores: reserve.reserve_cores,
                length: length.into(),
                every: every.into(),
                notice: reserve.reserve_notice.unwrap_or(Duration::from_secs(3600)).into(),
            });
        let settings = &mut setup.settings;
        (settings.suspend_rate, settings.resume_rate) = (leases.suspend_rate, leases.resume_rate);
        (settings.bandwidth, settings.state_per_core) = (leases.bandwidth, leases.state_per_core);
        settings.file_system =
            if leases.shared_file_system { FileSystem::Global } else { FileSystem::Local };
        settings.backfill = match leases.backfill.to_lowercase().as_str() {
            "none" => Backfill::None,
            "easy" => Backfill::Easy,
            _ => Backfill::Conservative,
        };
        (settings.depth, settings.migrate) = (self.depth.into(), !leases.no_migration);
        (settings.max_migrations, settings.images) = (leases.max_migrations, log.images.clone());
        Ok((log, setup))
    }

    fn warn_if_slow(&self, log: &Log) {
        let is_deep = self.scheduler.contains(&Scheduler::Conservative)
            || self.leases.backfill.eq_ignore_ascii_case("conservative");
        if is_deep && self.cores_per_host.is_some() && self.depth > 10 && log.jobs.len() > 10_000 {
            let warning = "warning: on many hosts, conservative backfilling of a long queue takes \
                           minutes or more\n  help: leave out --cores-per-host, or lower --depth";
            _ = writeln!(io::stderr(), "{warning}");
        }
    }

    /// The notes of `log`, and on each option that can have no effect.
    pub(super) fn notes(&self, log: &Log, setup: &Setup) -> Vec<String> {
        let has = |start: &str| self.scheduler.iter().any(|it| it.name().starts_with(start));
        let (settings, usual) = (&setup.settings, &Setup::default().settings);
        let (saves, has_hosts) = (has("lease-suspend"), self.cores_per_host.is_some());
        let sends = has("lease") && !log.images.is_empty();
        let moves = has_hosts && (saves || (has("rank") && settings.max_migrations > 0));
        let is_deep =
            has("conservative") || (has("lease") && settings.backfill == Backfill::Conservative);
        let has_memory = || log.jobs.iter().any(|job| job.demand.memory > 0);
        let last = || log.jobs.iter().map(|job| job.submit).max().unwrap_or_default().as_secs();
        let of_saving = "lease-suspend";
        let on_hosts = "lease-suspend and --cores-per-host";
        let idle = [
            (settings.suspend_rate != usual.suspend_rate && !saves, "suspend-rate", of_saving),
            (settings.resume_rate != usual.resume_rate && !saves, "resume-rate", of_saving),
            (
                settings.state_per_core != usual.state_per_core && !saves && !moves,
                "state-per-core",
                of_saving,
            ),
            (
                self.leases.shared_file_system && !(saves && has_hosts),
                "shared-file-system",
                on_hosts,
            ),
            (self.leases.no_migration && !(saves && has_hosts), "no-migration", on_hosts),
            (
                settings.bandwidth != usual.bandwidth && !sends && !moves,
                "bandwidth",
                "images or migration",
            ),
            (
                setup.disk_per_host.is_some() && !sends,
                "disk-per-host",
                "a lease scheduler and images",
            ),
            (settings.backfill != usual.backfill && !has("lease"), "backfill", "a lease scheduler"),
            (settings.depth != usual.depth && !is_deep, "depth", "conservative backfilling"),
            (
                settings.max_migrations > 0 && !(has("rank") && has_hosts),
                "max-migrations",
                "a rank scheduler and --cores-per-host",
            ),
            (
                setup.memory_per_core.is_some() && !has_memory(),
                "memory-per-core",
                "a log that gives memory",
            ),
            (
                setup.routine.is_some_and(|it| it.every.as_secs() > last()),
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

    pub(super) fn name(&self) -> String {
        self.log.file_name().unwrap_or(self.log.as_os_str()).to_string_lossy().into_owned()
    }
}

/// What the JSON says of `log`.
pub(super) fn details(log: &Log) -> Map<String, Value> {
    let fields = [
        ("skipped", json!(log.skipped)),
        ("logged_mean_wait_s", json!(log.mean_wait.map(|wait| wait.as_secs()))),
        ("interrupted_core_hours", json!(log.interrupted_core_hours)),
    ];
    fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

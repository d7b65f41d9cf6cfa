//! A scenario at one point of its sweep: [`Point`].

use std::iter;
use std::sync::Arc;

use rt_core::Bytes;
use rt_core::text::quoted;
use rt_policy::file::{Fault, Parsed, choose};
use serde::Serialize;

use super::catalogue::{Catalogue, MOST_CORES, Price};
use super::files::Files;
use super::keys;
use super::requests::{Group, MOST_REQUESTS};
use super::section::{self, Binding, Section, count};
use crate::input::Usage;
use crate::lease::{self, Backfill, FileSystem};
use crate::model::{Host, Resources};
use crate::replay::Scheduler;
use crate::utility::{self, Algorithm};

const MOST_HOSTS: u64 = 100_000;
const MOST_CORES_IN_ALL: u64 = 10_000_000;
/// Up to here, shares of a host's MIPS sum to the last one.
const MOST_POWER: u64 = 200_000_000;
/// Partial utility looks at every host for every request, and at every core of the one that it takes.
const MOST_LOOKS: u64 = 10_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Contender {
    /// Gives a job all that it asks for, or nothing.
    Whole(Scheduler),
    Partial(Algorithm),
}

/// A scenario, with one value for each name of its sweep.
#[derive(Debug)]
pub struct Point {
    pub(super) values: Vec<(String, String)>,
    hosts: Vec<(usize, Host)>,
    pub(super) catalogue: Catalogue,
    pub(super) groups: Vec<Group>,
    pub(super) traces: Arc<Vec<Usage>>,
    pub(super) contenders: Vec<(&'static str, Contender)>,
    pub(super) utility: utility::Settings,
    leases: lease::Settings,
}

/// The size of a [`Point`].
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Outline {
    /// The number of hosts.
    pub hosts: usize,
    /// The cores of all of them.
    pub cores: u64,
    /// The number of requests, with the reservations.
    pub requests: usize,
    /// The schedulers' names.
    pub schedulers: Vec<&'static str>,
}

impl Point {
    /// Each name of the sweep, with its value here as it is written.
    pub fn values(&self) -> &[(String, String)] {
        &self.values
    }

    /// What it comes to.
    pub fn outline(&self) -> Outline {
        Outline {
            hosts: self.hosts.iter().map(|(count, _)| count).sum(),
            cores: self
                .hosts
                .iter()
                .map(|(count, host)| *count as u64 * u64::from(host.cores))
                .sum(),
            requests: self.groups.iter().map(|group| group.count).sum(),
            schedulers: self.contenders.iter().map(|(name, _)| *name).collect(),
        }
    }

    /// The prices of its types, for each class and range of degradation.
    pub fn prices(&self) -> Vec<Price> {
        self.catalogue.prices()
    }

    /// Its hosts. A resource without a limit has the largest amount that there is.
    pub(super) fn hosts(&self) -> Vec<Host> {
        self.hosts.iter().flat_map(|(count, host)| iter::repeat_n(*host, *count)).collect()
    }

    pub(super) fn leases(&self) -> lease::Settings {
        let own = self.catalogue.images.iter().map(|(_, size)| size);
        let images = own.chain(self.groups.iter().flat_map(Group::images)).copied().collect();
        lease::Settings { images, ..self.leases.clone() }
    }

    pub(super) fn has_partial(&self) -> bool {
        self.contenders.iter().any(|(_, it)| matches!(it, Contender::Partial(_)))
    }

    pub(super) fn read(top: &Section, bindings: &[Binding], files: &mut Files) -> Parsed<Self> {
        let enforces_memory = top.parse("enforce_memory", section::flag)?.unwrap_or(true);
        let hosts = top.list("hosts", "a host", keys::HOST)?;
        let hosts =
            hosts.iter().map(|item| read_hosts(item, enforces_memory)).collect::<Parsed<_>>()?;
        let catalogue = Catalogue::read(top, files)?;
        let mut items = top.list("requests", "a request", keys::REQUEST)?;
        items.extend(top.list("reservations", "a reservation", keys::RESERVATION)?);
        let groups = items.iter().map(|item| Group::read(item, &catalogue, files));
        let groups = groups.collect::<Parsed<Vec<_>>>()?;
        let point = Self {
            values: bindings.iter().map(|it| (it.name.to_owned(), it.text.to_owned())).collect(),
            hosts,
            traces: top.parse("traces", |text| files.traces(text))?.unwrap_or_default(),
            contenders: read_contenders(top)?,
            utility: read_utility(top)?,
            leases: read_leases(top)?,
            groups,
            catalogue,
        };
        point.check_size(top, !items.is_empty()).map(|()| point)
    }

    fn check_size(&self, top: &Section, has_requests: bool) -> Parsed<()> {
        let Outline { hosts, cores, requests, schedulers } = self.outline();
        let widest = self.hosts.iter().map(|(_, host)| u64::from(host.cores)).max().unwrap_or(0);
        let looks = (requests as u64).saturating_mul(hosts as u64 + widest);
        let (key, cause, remedy) = if hosts == 0 {
            ("hosts", "has no hosts".to_owned(), "add `hosts: [{ count: 10, cores: 8 }]`")
        } else if !has_requests {
            (
                "requests",
                "has no requests".to_owned(),
                "add `requests: [{ count: 100, duration: 1h }]`",
            )
        } else if schedulers.is_empty() {
            ("schedulers", "has no schedulers".to_owned(), "add `schedulers: [easy, margin]`")
        } else if hosts as u64 > MOST_HOSTS || cores > MOST_CORES_IN_ALL {
            let cause = format!("has more than {MOST_HOSTS} hosts or {MOST_CORES_IN_ALL} cores");
            ("hosts", cause, "scale the hosts and the requests down alike")
        } else if requests as u64 > MOST_REQUESTS {
            ("requests", format!("has more than {MOST_REQUESTS} requests"), "lower a `count`")
        } else if looks > MOST_LOOKS && self.has_partial() {
            let cause = format!(
                "is too large for partial utility: the requests times the sum of the hosts and of the \
                 widest host's cores is over {MOST_LOOKS}"
            );
            ("requests", cause, "lower a `count`, or keep to the batch and lease schedulers")
        } else {
            return Ok(());
        };
        Err(top.blame(key, Fault::new(format!("the scenario {cause}"), remedy)))
    }
}

fn read_hosts(item: &Section, enforces_memory: bool) -> Parsed<(usize, Host)> {
    let cores = item.parse("cores", count(1, MOST_CORES))?.unwrap_or(1);
    let cpu = cores * item.parse("power", section::power)?.unwrap_or(Resources::CORE);
    if cpu > MOST_POWER {
        let cause = format!("a host has more than {MOST_POWER} MIPS in all");
        return Err(item.blame("power", Fault::new(cause, "divide it into several hosts")));
    }
    let memory = item.parse("memory", section::bytes)?.filter(|_| enforces_memory);
    let capacity = Resources {
        cpu,
        memory: memory.unwrap_or(u64::MAX),
        disk: item.parse("disk", section::bytes)?.unwrap_or(u64::MAX),
        network: item.parse("network", section::rate)?.unwrap_or(u64::MAX),
    };
    let copies = item.parse("count", count(0, MOST_HOSTS))?.unwrap_or(1);
    Ok((copies as usize, Host::with_cores(capacity, cores as u32)))
}

fn read_contenders(top: &Section) -> Parsed<Vec<(&'static str, Contender)>> {
    let whole = Scheduler::ALL.iter().map(|it| (it.name(), Contender::Whole(*it)));
    let partial = Algorithm::NAMES.map(|(name, it)| (name, Contender::Partial(it)));
    let known = Vec::from_iter(whole.chain(partial).map(|it| (it.0, it)));
    let mut chosen = Vec::new();
    for item in top.get("schedulers").map_or(Ok(Vec::new()), |value| value.one_or_more())? {
        chosen.push(item.parse(|text| match choose(text, "scheduler", &known)? {
            it if chosen.contains(&it) => {
                Err(Fault::new(format!("{} is listed twice", quoted(text)), "remove one"))
            }
            it => Ok(it),
        })?);
    }
    Ok(chosen)
}

fn read_utility(top: &Section) -> Parsed<utility::Settings> {
    let mut settings = utility::Settings::default();
    top.set(&mut settings.seed, "seed", count(0, u64::MAX))?;
    let Some(given) = top.section("utility", keys::UTILITY)? else { return Ok(settings) };
    given.set(&mut settings.max_degradation, "max_degradation", section::share)?;
    given.set(&mut settings.share_refused, "share_refused", section::flag)?;
    let bases = Algorithm::NAMES.into_iter().filter_map(|(name, algorithm)| match algorithm {
        Algorithm::Base { fit, core_sharing } => Some((name, (fit, core_sharing))),
        _ => None,
    });
    if let Some(base) = given.parse("base", |text| choose(text, "base", &Vec::from_iter(bases)))? {
        (settings.fit, settings.core_sharing) = base;
    }
    Ok(settings)
}

fn read_leases(top: &Section) -> Parsed<lease::Settings> {
    let rate = |text: &str| section::rate(text).map(Bytes::new);
    let number = |least| move |text: &str| count(least, MOST_HOSTS)(text).map(|it| it as usize);
    let mut settings = lease::Settings::default();
    let Some(given) = top.section("leases", keys::LEASES)? else { return Ok(settings) };
    given.set(&mut settings.bandwidth, "bandwidth", rate)?;
    given.set(&mut settings.suspend_rate, "suspend_rate", rate)?;
    given.set(&mut settings.resume_rate, "resume_rate", rate)?;
    given.set(&mut settings.state_per_core, "state_per_core", |text| {
        section::bytes(text).map(Bytes::new)
    })?;
    given.set(&mut settings.file_system, "file_system", |text| {
        choose(text, "file system", &[("local", FileSystem::Local), ("shared", FileSystem::Shared)])
    })?;
    given.set(&mut settings.backfill, "backfill", |text| {
        let kinds = [
            ("none", Backfill::None),
            ("easy", Backfill::Easy),
            ("conservative", Backfill::Conservative),
        ];
        choose(text, "kind of backfilling", &kinds)
    })?;
    given.set(&mut settings.migrate, "migrate", section::flag)?;
    given.set(&mut settings.max_migrations, "max_migrations", number(0))?;
    given.set(&mut settings.depth, "depth", number(1))?;
    Ok(settings)
}

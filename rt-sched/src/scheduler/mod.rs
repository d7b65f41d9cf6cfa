//! The batch, lease and rank schedulers, by name.

#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;

use crate::batch::{Easy, Fcfs};
use crate::engine::{Fault, Strategy, Summary, simulate};
use crate::lease::{Backfill, Leases, Preemption, Rank, Ranked, Settings};
use crate::model::{Host, Job, Start};

/// A scheduler that queues jobs and gives each all that it asks for.
///
/// None counts a resource that no host lists, and each refuses a job that the hosts can never hold.
///
/// ```
/// use rt_sched::model::{Host, Job, Resources, Span, Time};
/// use rt_sched::{Scheduler, lease::Settings};
///
/// let job = |cores| Job::new(Time::ZERO, Span::secs(60), Resources::cores(cores));
/// let (hosts, jobs) = ([Host::new(Resources::cores(4))], [job(3), job(4), job(1)]);
/// let wait = |name: &str| {
///     let scheduler: Scheduler = name.parse().unwrap();
///     scheduler.replay(&hosts, &jobs, &Settings::default()).unwrap().mean_wait_s
/// };
/// assert_eq!((wait("fcfs"), wait("easy")), (60.0, 20.0));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scheduler {
    /// First come, first served.
    Fcfs,
    /// Backfilling that does not delay the first waiting job.
    Easy,
    /// Backfilling that delays no waiting job.
    Conservative,
    /// Leases, where a job in the way is saved and resumed.
    LeaseSuspend,
    /// Leases, where a job in the way is killed and starts again.
    LeaseCancel,
    /// Leases, where no running job is stopped.
    LeaseDrain,
    /// A job starts at once or is refused.
    Immediate,
    /// A task goes to the host with most tasks.
    RankPack,
    /// A task goes to the host with fewest tasks.
    RankSpread,
    /// A task goes to the host with most free CPU.
    RankLoad,
}

impl Scheduler {
    /// All of them.
    pub const ALL: &[Self] = &[
        Self::Fcfs,
        Self::Easy,
        Self::Conservative,
        Self::LeaseSuspend,
        Self::LeaseCancel,
        Self::LeaseDrain,
        Self::Immediate,
        Self::RankPack,
        Self::RankSpread,
        Self::RankLoad,
    ];

    /// What users call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fcfs => "fcfs",
            Self::Easy => "easy",
            Self::Conservative => "conservative",
            Self::LeaseSuspend => "lease-suspend",
            Self::LeaseCancel => "lease-cancel",
            Self::LeaseDrain => "lease-drain",
            Self::Immediate => "immediate",
            Self::RankPack => "rank-pack",
            Self::RankSpread => "rank-spread",
            Self::RankLoad => "rank-load",
        }
    }

    /// Its strategy, for one simulation of `jobs` on `hosts`.
    ///
    /// A batch scheduler drains hosts for reservations, and knows nothing of images.
    pub fn strategy(self, hosts: &[Host], jobs: &[Job], settings: &Settings) -> Box<dyn Strategy> {
        let is_plain = || jobs.iter().all(|job| job.terms().start == Start::BestEffort);
        let leases = |preemption| Box::new(Leases::new(hosts, settings.clone(), preemption));
        let ranked = |rank| Box::new(Ranked::new(hosts, settings.clone(), rank));
        let batch = |backfill| {
            let settings = Settings { backfill, images: Vec::new(), ..settings.clone() };
            Box::new(Leases::new(hosts, settings, Preemption::Drain))
        };
        match self {
            Self::Fcfs if is_plain() => Box::new(Fcfs::new(hosts)),
            Self::Easy if is_plain() => Box::new(Easy::new(hosts)),
            Self::Fcfs => batch(Backfill::None),
            Self::Easy => batch(Backfill::Easy),
            Self::Conservative => batch(Backfill::Conservative),
            Self::LeaseSuspend => leases(Preemption::Suspend),
            Self::LeaseCancel => leases(Preemption::Cancel),
            Self::LeaseDrain => leases(Preemption::Drain),
            Self::Immediate => ranked(Rank::Immediate),
            Self::RankPack => ranked(Rank::Pack),
            Self::RankSpread => ranked(Rank::Spread),
            Self::RankLoad => ranked(Rank::Load),
        }
    }

    /// Its results for `jobs` on `hosts`.
    ///
    /// # Errors
    /// As [`simulate`].
    pub fn replay(
        self,
        hosts: &[Host],
        jobs: &[Job],
        settings: &Settings,
    ) -> Result<Summary, Fault> {
        let outcome = simulate(hosts, jobs, &mut *self.strategy(hosts, jobs, settings))?;
        Ok(outcome.summary(self.name(), jobs))
    }
}

impl fmt::Display for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Ignores case, and takes `_` for `-`. The error lists the names.
impl FromStr for Scheduler {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_lowercase().replace('_', "-");
        Self::ALL.iter().copied().find(|it| it.name() == name).ok_or_else(|| {
            let names = Vec::from_iter(Self::ALL.iter().map(|it| it.name()));
            format!("no scheduler has this name; choose from {}", names.join(", "))
        })
    }
}

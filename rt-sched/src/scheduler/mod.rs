//! The batch, lease and rank schedulers, by name.

#[cfg(test)]
mod tests;

use std::fmt;

use crate::batch::{Easy, Fcfs};
use crate::engine::Strategy;
use crate::lease::{Backfill, Leases, Preemption, Rank, Ranked, Settings};
use crate::model::{Host, Job, Start};

/// A scheduler that queues jobs and gives each all that it asks for.
///
/// None counts a resource that no host lists, and each refuses a job that the hosts can never hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    pub(crate) fn strategy(
        self,
        hosts: &[Host],
        jobs: &[Job],
        settings: &Settings,
    ) -> Box<dyn Strategy> {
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
}

impl fmt::Display for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

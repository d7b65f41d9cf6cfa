//! Puts a policy's limits into force, and notices when one is crossed: [`Crossing`].

use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use rt_checkpoint::{Alarm, Config, Every, Mode, Reason};
use rt_core::operator::{self, Overrun, Terms};
use rt_core::{Bytes, HistoryMean, OnLimit, Rate, Resource, Unit};
use rt_policy::{CheckpointMode, CheckpointPolicy, Policy};

use crate::heap::Reprieve;
use crate::{grace, slurm};

/// Makes the policy's terms the operator's, in the place of any earlier ones.
pub(crate) fn enforce(policy: &Policy) {
    let all = policy.resources.iter().chain(&policy.domains);
    operator::replace_terms(all.map(|(path, terms)| (path, operator_terms(path, terms))));
}

fn operator_terms(path: &str, terms: &rt_policy::Terms) -> Terms {
    let rate = terms
        .rate
        .map(|rate| Rate::new(rate.amount, rate.per).burst(terms.burst.unwrap_or(rate.amount)));
    let history = terms.mean.map(|mean| HistoryMean::new(mean.samples, mean.limit));
    // It is the default for memory, which may be named only for the sake of its children.
    let is_idle = terms.on_limit == Some(OnLimit::Stop) && terms.limit.is_none() && is_memory(path);
    Terms { limit: terms.limit, rate, history, on_limit: terms.on_limit.filter(|_| !is_idle) }
}

fn is_memory(path: &str) -> bool {
    path.split('/').next() == Some(Resource::Memory.name())
}

pub(crate) fn checkpoint_config(policy: &CheckpointPolicy) -> Config {
    Config {
        every: match policy.every {
            rt_policy::Every::Time(interval) => Every::Time(interval),
            rt_policy::Every::Work(share) => Every::Work(share),
            rt_policy::Every::Auto => Every::Auto(policy.mean_time_between_failures),
            rt_policy::Every::Never => Every::Never,
        },
        mode: match policy.mode {
            CheckpointMode::Auto => Mode::Auto,
            CheckpointMode::Fork => Mode::Fork,
            CheckpointMode::Copy => Mode::Copy,
            CheckpointMode::Serial => Mode::Serial,
        },
        keep: NonZeroUsize::new(policy.keep).unwrap_or(Config::default().keep),
        compress: policy.compress,
        wait_for_threads: policy.wait_for_threads,
        stuck_after: policy.stuck_after,
    }
}

/// The first limit that use which cannot be refused has crossed. That stops the job.
pub(crate) struct Crossing(Arc<OnceLock<Overrun>>);

impl Crossing {
    pub(crate) fn watch(alarm: &Alarm, reprieve: Arc<Reprieve>) -> Self {
        let first: Arc<OnceLock<Overrun>> = Arc::default();
        let (seen, alarm) = (Self(Arc::clone(&first)), alarm.clone());
        // This runs inside the allocator, and none of the calls allocates.
        operator::set_overrun_hook(move |overrun| {
            if !grace::covers(overrun) && !reprieve.holds_back(overrun) {
                seen.stop(*overrun, &alarm);
            }
        });
        Self(first)
    }

    /// Stops the job for `overrun`.
    pub(crate) fn stop(&self, overrun: Overrun, alarm: &Alarm) {
        self.0.get_or_init(|| overrun);
        alarm.stop(Reason::Limit);
    }

    pub(crate) fn is_of_memory(&self) -> bool {
        self.0.get().is_some_and(|overrun| is_memory(overrun.domain.name()))
    }

    /// As in "memory is at 2.1 GiB, over its limit of 2 GiB".
    pub(crate) fn describe(&self) -> Option<String> {
        let Overrun { domain, limit, used } = *self.0.get()?;
        let show = |amount: u64| match domain.attributes().unit {
            Unit::Bytes => Bytes::new(amount).to_string(),
            Unit::Microseconds => format!("{:.1?}", Duration::from_micros(amount)),
            Unit::Count => amount.to_string(),
        };
        let name = domain.name();
        let origin = slurm::describe_memory_limit(limit).filter(|_| is_memory(name));
        let (is_at, used) = (show(used) == show(limit), show(used));
        let limit = show(limit) + &origin.unwrap_or_default();
        Some(match is_at {
            true => format!("{name} reached its limit of {limit}, with {used} in use"),
            false => format!("{name} is at {used}, over its limit of {limit}"),
        })
    }
}

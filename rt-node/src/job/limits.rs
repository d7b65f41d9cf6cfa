//! Puts a policy's limits on a job's cgroup: [`Limits`].

use std::process::Command;
use std::time::Duration;

use rt_core::{Bytes, Cores};
use rt_host::MemoryKills;
use rt_host::cgroup::{self, Cgroup, Cgroups, Control, Meter, Obstacle, USUAL_WEIGHT};
use rt_policy::{Action, Policy};

use super::idle::MEMORY;

/// Each key of `policy` that a cgroup enforces, with the control that it needs.
pub(crate) fn needs(policy: &Policy) -> Vec<(&'static str, Control)> {
    let mut actions = policy.rules.iter().flat_map(|rule| rule.actions());
    let all = [
        ("resources.cpu.limit", Control::Cpu, policy.cpu.limit.is_some()),
        ("resources.cpu.weight", Control::Cpu, policy.cpu.weight.is_some()),
        ("resources.cpu.balloon", Control::Cpu, policy.cpu.balloon.is_some()),
        ("resources.cpu.cores", Control::Cores, policy.cpu.cores.is_some()),
        ("resources.memory.limit", Control::Memory, memory_limit(policy).is_some()),
        ("suspend", Control::Freeze, actions.any(|action| matches!(action, Action::Suspend(_)))),
    ];
    all.into_iter().filter(|(.., is_set)| *is_set).map(|(key, control, _)| (key, control)).collect()
}

pub(crate) fn memory_limit(policy: &Policy) -> Option<Bytes> {
    policy.terms(MEMORY)?.limit.map(Bytes::new)
}

/// Dropping it thaws the job, and removes its cgroup.
pub(crate) struct Limits {
    cgroup: Result<Cgroup, Obstacle>,
    pub(crate) meter: Meter,
    /// What the kernel had killed before, in the cgroup that the job inherits if it gets none.
    earlier_kills: Option<MemoryKills>,
    /// Whether all that is killed there is the job's.
    owns_inherited: bool,
    /// While the job is frozen: when it is to be thawed, from its start.
    pub(crate) thaw_at: Option<Duration>,
}

impl Limits {
    /// Has `command` start in a new cgroup, if one can be had.
    pub(crate) fn around(
        command: &mut Command,
        label: &str,
        cgroups: &Cgroups,
        in_batch: bool,
    ) -> Self {
        let cgroup = cgroups.create(label).and_then(|cgroup| {
            cgroup.enclose(command)?;
            command.env(cgroup::VARIABLE, cgroup.name());
            Ok(cgroup)
        });
        let meter = cgroup.as_ref().map(Cgroup::meter).unwrap_or_default();
        let earlier_kills = rt_host::memory_kills();
        let owns_inherited =
            earlier_kills.is_some_and(|it| it.is_alone || in_batch && it.is_of_slurm_job);
        Self {
            cgroup: cgroup.map_err(Obstacle::from),
            meter,
            earlier_kills,
            owns_inherited,
            thaw_at: None,
        }
    }

    pub(crate) fn cgroup(&self) -> Option<&Cgroup> {
        self.cgroup.as_ref().ok()
    }

    /// How many of the job's processes the kernel has killed for want of memory.
    pub(crate) fn kills(&self) -> u64 {
        let inherited = || self.inherited_kills().filter(|_| self.owns_inherited);
        self.own_kills().or_else(inherited).unwrap_or(0)
    }

    /// How many it has killed that may be the job's or another's.
    pub(crate) fn kills_nearby(&self) -> u64 {
        let is_unclear = !self.owns_inherited && self.own_kills().is_none();
        is_unclear.then(|| self.inherited_kills()).flatten().unwrap_or(0)
    }

    fn own_kills(&self) -> Option<u64> {
        self.cgroup()?.counters().oom_kills
    }

    fn inherited_kills(&self) -> Option<u64> {
        Some(rt_host::memory_kills()?.count.saturating_sub(self.earlier_kills?.count))
    }

    pub(crate) fn obstacle(&self, control: Control) -> Option<Obstacle> {
        self.cgroup.as_ref().map_or_else(|why| Some(why.clone()), |it| it.obstacle(control))
    }

    fn with(&self, control: Control) -> Option<&Cgroup> {
        self.cgroup().filter(|cgroup| cgroup.obstacle(control).is_none())
    }

    /// Puts `policy` into force with the CPU at `quota`, and says what of it has no effect.
    pub(crate) fn enforce(&self, policy: &Policy, quota: Option<Cores>) -> Vec<String> {
        let mut idle = Vec::from_iter(needs(policy).into_iter().filter_map(|(key, control)| {
            Some(format!("`{key}` has no effect without a cgroup: {}", self.obstacle(control)?))
        }));
        let mut check = |key: &str, outcome: Result<(), cgroup::Error>| {
            idle.extend(outcome.err().map(|why| format!("`resources.{key}` has no effect: {why}")));
        };
        check("cpu.limit", self.set_quota(quota));
        if let Some(cgroup) = self.with(Control::Cores) {
            check("cpu.cores", cgroup.set_cores(policy.cpu.cores.as_ref()));
        }
        if let Some(cgroup) = self.with(Control::Memory) {
            check("memory.limit", cgroup.set_memory_limit(memory_limit(policy)));
        }
        if let Some(cgroup) = self.with(Control::Cpu).filter(|cgroup| !cgroup.is_claimed()) {
            check("cpu.weight", cgroup.set_weight(policy.cpu.weight.unwrap_or(USUAL_WEIGHT)));
            if policy.cpu.weight.is_some() && !cgroup.has_rivals() {
                let why = "it counts among the cgroups in one parent, and there is no other";
                idle.push(format!("`resources.cpu.weight` has no effect: {why}"));
            }
        }
        idle
    }

    /// Leaves the quota alone while a linked program steers it.
    pub(crate) fn set_quota(&self, quota: Option<Cores>) -> Result<(), cgroup::Error> {
        let ours = self.with(Control::Cpu).filter(|cgroup| !cgroup.is_claimed());
        ours.map_or(Ok(()), |cgroup| cgroup.set_quota(quota))
    }

    /// Lifts what a linked program sees to itself. At its memory limit it saves and stops, where the
    /// kernel would kill it. The quota stays, for it to take over.
    pub(crate) fn hand_over(&self, policy: &Policy) -> Result<(), cgroup::Error> {
        self.with(Control::Memory).map_or(Ok(()), |cgroup| cgroup.set_memory_limit(None))?;
        self.with(Control::Cores).map_or(Ok(()), |cgroup| cgroup.set_cores(None))?;
        self.set_quota(policy.cpu.most())
    }

    /// The CPU that the job would have with no quota of its own, if it can be given one.
    pub(crate) fn available(&self, policy: &Policy) -> Option<Cores> {
        let above = self.with(Control::Cpu)?.quota_above();
        let cores = policy.cpu.cores.clone().or_else(rt_host::allowed_cores)?;
        let cores = Cores::new(cores.len() as f64)?;
        Some(above.filter(|quota| *quota < cores).unwrap_or(cores))
    }

    /// Freezes the job at least `until` that time from its start.
    pub(crate) fn freeze(&mut self, until: Duration) -> Result<(), cgroup::Error> {
        self.thaw_at = self.thaw_at.max(Some(until));
        self.freezer().map_or(Ok(()), Cgroup::freeze)
    }

    pub(crate) fn thaw(&mut self) -> Result<(), cgroup::Error> {
        let was_frozen = self.thaw_at.take().is_some();
        self.freezer().filter(|_| was_frozen).map_or(Ok(()), |cgroup| cgroup.thaw())
    }

    /// Without one nothing is frozen, of which [`Self::enforce`] has told.
    fn freezer(&mut self) -> Option<&mut Cgroup> {
        self.cgroup.as_mut().ok().filter(|it| it.obstacle(Control::Freeze).is_none())
    }

    pub(crate) fn remove(&mut self) -> Result<(), cgroup::Error> {
        std::mem::replace(&mut self.cgroup, Err(Obstacle::NotRequested))
            .map_or(Ok(()), Cgroup::remove)
    }
}

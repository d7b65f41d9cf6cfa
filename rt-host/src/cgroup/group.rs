//! One job's cgroup, in every hierarchy that it needs: [`Cgroup`].

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use rt_core::{Bytes, Cores};

use super::freezer::Watchdog;
use super::site::Site;
use super::{Control, Counters, Error, Meter, Obstacle, VARIABLE, Version};
use super::{cpu, cpuset, enclose, file, freezer, memory, names, survey, unified};

/// A cgroup that [`Cgroups::create`](super::Cgroups::create) made, or one that is
/// [inherited](Self::inherited).
///
/// Dropping one that this process made thaws it, moves what still runs in it back to where this
/// process started, and removes it. Every method that needs a [`Control`] fails with
/// [`Error::Unavailable`] without it, and with [`Error::File`] if the kernel refuses.
#[derive(Debug)]
pub struct Cgroup {
    site: Arc<Site>,
    name: String,
    /// Whether it is this value's to remove.
    owned: bool,
    watchdog: Option<Watchdog>,
    claim: Option<File>,
}

impl Cgroup {
    pub(super) fn create(site: Arc<Site>, label: &str) -> Result<Self, Error> {
        let name = names::fresh(label, &Vec::from_iter(site.hierarchies().into_keys()));
        let cgroup = Self { site, name, owned: true, watchdog: None, claim: None };
        for (parent, version) in cgroup.site.hierarchies() {
            let dir = parent.join(&cgroup.name);
            fs::create_dir(&dir).map_err(file::failure("create", &dir))?;
            if version == Version::V1 {
                cpuset::inherit(parent, &dir)?;
            }
        }
        Ok(cgroup)
    }

    /// The cgroup that [`VARIABLE`] names, with [`Control::Cpu`] alone. Dropping it changes nothing.
    ///
    /// `None` if the variable is not set, or if this process is not in such a cgroup, as when the
    /// variable has travelled to another machine or the supervisor could not get the controller.
    pub fn inherited() -> Option<Self> {
        let name = std::env::var(VARIABLE).ok()?;
        let mut place = survey::find(Path::new("/"), "cpu").ok()?;
        let weight = if place.version == Version::V1 { "cpu.shares" } else { "cpu.weight" };
        if place.dir.file_name()? != name.as_str()
            || !names::is_ours(&place.dir)
            || !place.dir.join(weight).exists()
        {
            return None;
        }
        place.dir.pop();
        let cpuacct = survey::find(Path::new("/"), "cpuacct").ok().and_then(|mut place| {
            (place.version == Version::V1 && place.dir.ends_with(&name) && place.dir.pop())
                .then_some(place)
        });
        let places = BTreeMap::from([(Control::Cpu, Ok(place))]);
        let site = Arc::new(Site { places, cpuacct, cores: BTreeSet::new(), own_leaf: None });
        Some(Self { site, name, owned: false, watchdog: None, claim: None })
    }

    /// The name of its directory in each hierarchy.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Why it lacks `control`, or `None` if it has it.
    pub fn obstacle(&self, control: Control) -> Option<Obstacle> {
        self.site.place(control).err().map(Obstacle::from)
    }

    fn dir(&self, control: Control) -> Result<(Version, PathBuf), Error> {
        self.site.place(control).map(|place| (place.version, place.dir.join(&self.name)))
    }

    fn dirs(&self) -> impl Iterator<Item = PathBuf> {
        self.site.hierarchies().into_keys().map(|parent| parent.join(&self.name))
    }

    /// Moves this process in, with all its threads. Children that it starts from now on are in it too.
    pub fn enter(&self) -> Result<(), Error> {
        self.dirs().try_for_each(|dir| file::write(&dir, file::PROCS, "0"))
    }

    /// Has `command` join before its first instruction, so that no child of it can be missed. If
    /// joining fails, so does spawning it. Do not spawn it while the cgroup is frozen.
    pub fn enclose(&self, command: &mut Command) -> Result<(), Error> {
        let open =
            |dir: PathBuf| file::open(&dir.join(file::PROCS)).map_err(file::failure("join", &dir));
        enclose::before_exec(command, self.dirs().map(open).collect::<Result<_, _>>()?);
        Ok(())
    }

    /// Limits the CPU that its processes use together, to no less than 0.1%. `None` lifts the limit.
    ///
    /// A quota that is in force already is not written again, since each write refills it: allow
    /// for up to a tenth of a second's quota more with each change.
    pub fn set_quota(&self, quota: Option<Cores>) -> Result<(), Error> {
        let (version, dir) = self.dir(Control::Cpu)?;
        // v1 refuses more than an ancestor has, where v2 lets the lower one hold.
        let above = (version == Version::V1).then(|| self.quota_above()).flatten();
        let quota = quota.map(|quota| above.filter(|above| *above < quota).unwrap_or(quota));
        cpu::set_quota(version, &dir, quota)
    }

    /// The quota that is set on it, if any.
    pub fn quota(&self) -> Option<Cores> {
        self.dir(Control::Cpu).ok().and_then(|(version, dir)| cpu::quota(version, &dir))
    }

    /// The least quota of the cgroups above it, if any has one.
    pub fn quota_above(&self) -> Option<Cores> {
        cpu::tightest_quota(self.site.place(Control::Cpu).ok()?)
    }

    /// Sets its share of busy cores against its siblings: from 1 to 10,000, where 100 is usual.
    /// A weight outside that range is taken as the nearest in it.
    pub fn set_weight(&self, weight: u16) -> Result<(), Error> {
        let (version, dir) = self.dir(Control::Cpu)?;
        cpu::set_weight(version, &dir, weight)
    }

    /// Whether anything can be beside it for a weight to count against. On v2, below the root, only
    /// other cgroups of the same supervisor are.
    pub fn has_rivals(&self) -> bool {
        self.site.place(Control::Cpu).is_ok_and(|parent| {
            // Two of the children are this cgroup and the supervisor's leaf.
            parent.version == Version::V1
                || unified::is_root(&parent.dir)
                || file::children(&parent.dir).len() > 2
        })
    }

    /// Confines it to these cores. `None` gives it all that this process had at the start.
    ///
    /// # Errors
    /// Also [`Error::Cores`], for an empty set or a core that this process could not use.
    pub fn set_cores(&self, cores: Option<&BTreeSet<usize>>) -> Result<(), Error> {
        cpuset::set(
            &self.dir(Control::Cores)?.1,
            cores.unwrap_or(&self.site.cores),
            &self.site.cores,
        )
    }

    /// Sets the memory at which the kernel swaps or, failing that, kills one of its processes.
    ///
    /// # Errors
    /// Also [`Error::MemoryInUse`], for a limit under what it holds now.
    pub fn set_memory_limit(&self, limit: Option<Bytes>) -> Result<(), Error> {
        let (version, dir) = self.dir(Control::Memory)?;
        memory::set_limit(version, &dir, limit)
    }

    /// Begins to stop its processes; [`Self::is_frozen`] says when all have. Never freeze a cgroup
    /// that this process has entered. On v1, even SIGKILL waits for the thaw.
    ///
    /// The first call starts a small child process, which thaws the cgroup if this process is killed.
    pub fn freeze(&mut self) -> Result<(), Error> {
        let (version, dir) = self.dir(Control::Freeze)?;
        if !self.watchdog.as_mut().is_some_and(Watchdog::is_alive) {
            self.watchdog = Some(Watchdog::start(version, &dir)?);
        }
        freezer::set(version, &dir, true)
    }

    /// Lets its processes go on.
    pub fn thaw(&self) -> Result<(), Error> {
        let (version, dir) = self.dir(Control::Freeze)?;
        freezer::set(version, &dir, false)
    }

    /// Whether every process in it has stopped.
    pub fn is_frozen(&self) -> Result<bool, Error> {
        let (version, dir) = self.dir(Control::Freeze)?;
        freezer::is_frozen(version, &dir)
    }

    /// Reads its counters.
    pub fn counters(&self) -> Counters {
        let mut counters = Counters::default();
        if let Ok((version, dir)) = self.dir(Control::Cpu) {
            cpu::count(version, &dir, &mut counters);
            counters.cpu_time = cpu::time(version, &self.cpuacct().unwrap_or(dir));
        }
        if let Ok((version, dir)) = self.dir(Control::Memory) {
            memory::count(version, &dir, &mut counters);
        }
        counters
    }

    /// Opens the counters that a supervisor reads all the time.
    pub fn meter(&self) -> Meter {
        let cpu = self.dir(Control::Cpu).ok();
        let cpu = cpu.map(|(version, dir)| (version, self.cpuacct().unwrap_or(dir)));
        Meter::open(cpu, self.dir(Control::Memory).ok())
    }

    fn cpuacct(&self) -> Option<PathBuf> {
        self.site.cpuacct.as_ref().map(|place| place.dir.join(&self.name))
    }

    /// The ids of the processes in it and beneath it.
    pub fn processes(&self) -> Result<BTreeSet<u32>, Error> {
        let mut all = BTreeSet::new();
        if let Some(dir) = self.dirs().next() {
            all.extend(file::processes(&dir)?);
            // One beneath it may be removed meanwhile.
            let beneath = file::children(&dir).into_iter().flat_map(|child| file::subtree(&child));
            all.extend(beneath.flat_map(|dir| file::processes(&dir).unwrap_or_default()));
        }
        // To `kill`, the 0 that stands for a process of another namespace means our own group.
        all.remove(&0);
        Ok(all)
    }

    /// Tries to become the one process that steers its CPU, until this value is dropped or the
    /// process ends. `false` means that another is, or looked just now: try again later.
    pub fn claim(&mut self) -> bool {
        if self.claim.is_none() {
            self.claim = self.lock_file().filter(|file| file.try_lock().is_ok());
        }
        self.claim.is_some()
    }

    /// Whether some process holds the [claim](Self::claim).
    pub fn is_claimed(&self) -> bool {
        self.lock_file()
            .is_some_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    fn lock_file(&self) -> Option<File> {
        File::open(self.dir(Control::Cpu).ok()?.1.join(file::PROCS)).ok()
    }

    /// Does what dropping it does, and says if something had to be left.
    pub fn remove(mut self) -> Result<(), Error> {
        self.dissolve()
    }

    fn dissolve(&mut self) -> Result<(), Error> {
        if !std::mem::take(&mut self.owned) {
            return Ok(());
        }
        // Moving a process out thaws it too, and a throttled one would be slow to exit.
        _ = self.thaw();
        _ = self.set_quota(None);
        let dissolve = |(parent, version): (&Path, Version)| {
            let own_leaf = self.site.own_leaf.as_ref().filter(|_| version == Version::V2);
            file::dissolve(
                &parent.join(&self.name),
                own_leaf.map_or(parent, |own_leaf| &own_leaf.leaf),
            )
        };
        Vec::from_iter(self.site.hierarchies().into_iter().map(dissolve)).into_iter().collect()
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        _ = self.dissolve();
    }
}

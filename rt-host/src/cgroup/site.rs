//! The place beneath which this process makes cgroups: [`Cgroups`].

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use super::survey::{self, survey};
use super::unified::OwnLeaf;
use super::{Cgroup, Control, Error, Obstacle, Version, names};
use crate::membership;

/// The cgroups that this process was in, by what they control.
#[derive(Debug)]
pub(super) struct Site {
    pub(super) places: BTreeMap<Control, Result<membership::Cgroup, Obstacle>>,
    /// v1 counts CPU time in a controller of its own.
    pub(super) cpuacct: Option<membership::Cgroup>,
    pub(super) cores: BTreeSet<usize>,
    pub(super) own_leaf: Option<OwnLeaf>,
}

impl Site {
    pub(super) fn place(&self, control: Control) -> Result<&membership::Cgroup, Error> {
        let place = self.places.get(&control).unwrap_or(&Err(Obstacle::NotRequested));
        place
            .as_ref()
            .map_err(|obstacle| Error::Unavailable { control, obstacle: obstacle.clone() })
    }

    /// One for each hierarchy, though several controllers may share one.
    pub(super) fn hierarchies(&self) -> BTreeMap<&Path, Version> {
        let places = self.places.values().flatten().chain(&self.cpuacct);
        places.map(|place| (place.dir.as_path(), place.version)).collect()
    }
}

/// Makes cgroups beneath the one that this process is in.
///
/// On v2 the process moves to a leaf of its own meanwhile, since its cgroup could not otherwise give
/// controllers to children. It moves back when this and every [`Cgroup`] of it are dropped. So open
/// one for the whole process, and before starting any child.
#[derive(Clone, Debug)]
pub struct Cgroups(Arc<Site>);

impl Cgroups {
    /// Gets those of `controls` that can be had; [`Self::obstacle`] says why any cannot. In a Slurm
    /// job that is none. Empty cgroups that a killed process of ours left here are removed.
    pub fn open(controls: &[Control]) -> Self {
        let (root, slurm) = (Path::new("/"), crate::slurm::job_id().is_some());
        let mut site = Site {
            places: controls
                .iter()
                .map(|&control| (control, survey(root, control, slurm)))
                .collect(),
            cpuacct: None,
            cores: crate::allowed_cores().unwrap_or_default(),
            own_leaf: None,
        };
        if site.place(Control::Cpu).is_ok_and(|place| place.version == Version::V1) {
            site.cpuacct = survey::find(root, "cpuacct").ok().filter(|place| {
                place.version == Version::V1 && survey::writable(&place.dir, &place.dir).is_ok()
            });
        }
        for (dir, version) in site.hierarchies() {
            names::sweep(version, dir);
        }
        for (&control, entry) in &mut site.places {
            if let Ok(place) = entry
                && place.version == Version::V2
                && control != Control::Freeze
                && let Err(obstacle) = enable(&mut site.own_leaf, &place.dir, control)
            {
                *entry = Err(obstacle);
            }
        }
        Self(Arc::new(site))
    }

    /// Why the cgroups will lack `control`, or `None` if they will have it.
    pub fn obstacle(&self, control: Control) -> Option<Obstacle> {
        self.0.place(control).err().map(Obstacle::from)
    }

    /// Makes an empty cgroup with no limits. `label` is for people, and becomes the end of its name.
    ///
    /// # Errors
    /// If none of the controls could be had, or the kernel refuses.
    pub fn create(&self, label: &str) -> Result<Cgroup, Error> {
        if self.0.hierarchies().is_empty() {
            self.0.place(self.0.places.keys().next().copied().unwrap_or(Control::Cpu))?;
        }
        Cgroup::create(Arc::clone(&self.0), label)
    }
}

fn enable(own_leaf: &mut Option<OwnLeaf>, dir: &Path, control: Control) -> Result<(), Obstacle> {
    match own_leaf {
        Some(own_leaf) => own_leaf.enable(control),
        None => own_leaf.insert(OwnLeaf::make(dir)?).enable(control),
    }
}

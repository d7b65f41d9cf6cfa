//! Lets a restore of regions be their only reading, and so their check: [`Check`].
//!
//! A generation is usually checked before the program runs, since damage means that an older one is used. Regions
//! have no memory to go to by then, and are read twice. But if the older generations could each stand in for the
//! newest without the program's noticing, the check can wait for the restore, and so can the choice.

use std::path::Path;

use crate::inspect::Summary;
use crate::part::{Kind, Label};
use crate::ranks::Place;
use crate::regions::{Layouts, Outline};
use crate::store::{self, Share};
use crate::{CheckpointEvent, Checkpointer, Error, Notes};

/// When the large arrays of regions are checked.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub enum Check {
    /// Before the program runs.
    Early,
    /// As they are restored, if generations differ only in their values, their files' lengths and these notes. The
    /// caller has one state, restores it by `restore_together`, and answers damage by [`Checkpointer::fall_back`].
    Late(&'static [&'static str]),
}

/// All that a program can learn of a rank's share before it restores its regions.
#[derive(PartialEq)]
struct Likeness {
    ranks: u32,
    notes: Notes,
    parts: Vec<(Label, Option<Layouts>)>,
}

impl Likeness {
    fn of(run: &Path, rank: u32, generation: u64, free: &[&str]) -> Option<Self> {
        let Share { manifest, packs } = Share::open(run, rank, generation).ok()?;
        let describe = |part: &store::manifest::Part| {
            let layouts = match part.label.kind {
                Kind::State => Some(Outline::of(&packs, part).ok()?.layouts),
                Kind::File => None,
                Kind::Channel => return None,
            };
            Some((part.label.clone(), layouts))
        };
        let parts = manifest.parts.iter().map(describe).collect::<Option<_>>()?;
        let (ranks, mut notes) = (Place::of(&manifest.notes).count, manifest.notes);
        notes.retain(|key, _| key != Place::KEY && !free.contains(&key.as_str()));
        Some(Self { ranks, notes, parts })
    }
}

impl Check {
    /// Whether the check of a rank's share can wait.
    pub(crate) fn can_wait(self, run: &Path, rank: u32, generation: u64) -> bool {
        let Self::Late(free) = self else { return false };
        let Some((newest, all)) =
            Likeness::of(run, rank, generation, free).zip(Share::generations(run, rank).ok())
        else {
            return false;
        };
        let mut older = all.into_iter().filter(|&older| older < generation);
        older.all(|older| Likeness::of(run, rank, older, free).as_ref() == Some(&newest))
    }
}

impl Checkpointer {
    /// After [`Error::DamagedLate`]: puts the newest whole generation before `damaged` in its place. It is collective.
    ///
    /// # Errors
    /// [`Error::Damaged`] if there is none.
    #[doc(hidden)]
    pub fn fall_back(&self, damaged: u64, cause: String) -> Result<Summary, Error> {
        let coordinator = &self.coordinator;
        let (loaded, warnings) = coordinator
            .snapshots
            .with_store(|store| self.folder.load_before(store, damaged, cause))?;
        warnings.into_iter().for_each(|it| coordinator.host.report(&CheckpointEvent::Fallback(it)));
        let summary = Summary::of(&loaded.manifest);
        self.folder.ranks.agree(coordinator.registry.lock().go_back_to(loaded)).map(|()| summary)
    }
}

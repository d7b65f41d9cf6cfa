//! Finds and loads the newest generation that is whole on every rank: [`Restored`].
//!
//! Each step is collective, and a single process is one rank that agrees with itself.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use crate::inspect::Summary;
use crate::ranks::Place;
use crate::regroup::Regrouping;
use crate::store::disk::RealDisk;
use crate::store::{self, Loaded, Store, Unusable};
use crate::{Check, CheckpointEvent, Error, Folder, Notes, Ranks};

/// A locked folder with its newest whole checkpoint in memory, ready for
/// [`Checkpointer::start`](crate::Checkpointer::start).
pub struct Restored {
    pub(crate) folder: Folder,
    pub(crate) store: Store,
    pub(crate) loaded: Option<Loaded>,
    pub(crate) warnings: Vec<CheckpointEvent>,
    /// Whether newer generations were passed over. They stay until there is a new one.
    pub(crate) passed_over: bool,
    adopted: Vec<Notes>,
    is_unchecked: bool,
}

impl Restored {
    /// The checkpoint that the program will resume from, or `None` if it starts afresh.
    pub fn checkpoint(&self) -> Option<Summary> {
        self.loaded.as_ref().map(|loaded| Summary::of(&loaded.manifest))
    }

    /// If more ranks have saved it than there are now: the notes of some of those that are gone. Each
    /// goes to one rank.
    pub fn adopted(&self) -> &[Notes] {
        &self.adopted
    }

    /// Whether an older checkpoint may yet take its place.
    #[doc(hidden)]
    pub fn is_unchecked(&self) -> bool {
        self.is_unchecked
    }
}

/// Why a generation is passed over.
pub(crate) enum Flaw {
    Damaged(String),
    /// This rank has no part of it.
    Incomplete(u32),
}

/// The generations that are newer than the one to use.
#[derive(Default)]
struct Passed {
    damaged: Vec<(u64, String)>,
    /// The newest that some rank lacks, and one such rank.
    incomplete: Option<(u64, u32)>,
}

impl Passed {
    fn causes(&self) -> Vec<String> {
        self.damaged.iter().map(|(generation, why)| format!("{generation}: {why}")).collect()
    }

    fn warnings(&self) -> impl Iterator<Item = String> {
        let damaged = self.damaged.iter().map(|(generation, cause)| {
            format!("checkpoint {generation} is damaged, so an older one is used: {cause}")
        });
        damaged.chain(self.incomplete.map(|(generation, rank)| {
            format!(
                "checkpoint {generation} is not used, because rank {rank} has not saved its part"
            )
        }))
    }
}

/// The generation to use.
struct Found {
    loaded: Loaded,
    adopted: Vec<Notes>,
    is_unchecked: bool,
}

impl Folder {
    /// Loads the newest generation that is whole, if the folder has any generation at all. After
    /// [`Self::share`] it is collective, and gives each rank its part of the same generation.
    ///
    /// # Errors
    /// [`Error::Damaged`] if none is whole, [`Error::NewerFormat`] if a later release wrote one, and
    /// [`Error::RankCount`] if another number of ranks did, and it cannot be divided anew.
    pub fn restore(self) -> Result<Restored, Error> {
        self.restore_with(Check::Early)
    }

    /// Like [`Self::restore`], with the check of regions at this time.
    #[doc(hidden)]
    pub fn restore_with(mut self, check: Check) -> Result<Restored, Error> {
        let (ranks, path) = (self.ranks.clone(), self.store_path());
        let opened = self.start_pulse().and_then(|()| self.open_own_store());
        let (mut store, generations) =
            ranks.agree(opened.and_then(|store| Ok((store, self.generations()?))))?;
        if ranks.count() > 1 {
            // No number may stand for one cut on this rank and for another on the next.
            let latest = ranks.gather(store.latest()).into_iter().max().unwrap_or(0);
            let run = ranks.gather(u64::from(RandomState::new().hash_one(()) as u32))[0] as u32;
            store.skip_to(latest);
            store.place =
                Some(Place { rank: ranks.rank(), count: ranks.count(), run, follows: false });
        }

        let mut passed = Passed::default();
        let found = self.load_newest(&mut store, &generations, check, &mut passed)?;
        let mut causes = passed.causes();
        if let (None, Some((generation, rank))) = (&found, passed.incomplete) {
            // A kill during the very first save leaves the same, and then nothing is lost.
            let follows = generations.iter().any(|&n| self.place_of(n).is_none_or(|it| it.follows));
            if ranks.gather(follows.into()).contains(&1) {
                causes.push(format!("{generation}: rank {rank} has no part of it"));
            }
        }
        if found.is_none() && !causes.is_empty() {
            return Err(Error::Damaged { dir: path, causes: causes.join("; ") });
        }

        let unfenced = (!self.fence().reaches(&path)).then(|| {
            format!(
                "{path:?} is on a full disk, or another mount than its run's folder, so it is not safe from \
                 this run if that is presumed dead and goes on"
            )
        });
        let warnings = passed.warnings().chain(unfenced).filter(|_| ranks.rank() == 0);
        let is_unchecked = found.as_ref().is_some_and(|found| found.is_unchecked);
        let (loaded, adopted) = found.map(|found| (found.loaded, found.adopted)).unzip();
        Ok(Restored {
            warnings: warnings.map(CheckpointEvent::Fallback).collect(),
            passed_over: !passed.damaged.is_empty() || passed.incomplete.is_some(),
            adopted: adopted.unwrap_or_default(),
            is_unchecked,
            folder: self,
            store,
            loaded,
        })
    }

    /// Loads the newest whole generation before one that is `damaged`, and gives the warnings. It is collective.
    pub(crate) fn load_before(
        &self,
        store: &mut Store,
        damaged: u64,
        cause: String,
    ) -> Result<(Loaded, Vec<String>), Error> {
        let mut older = self.ranks.agree(self.generations())?;
        older.retain(|&generation| generation < damaged);
        let mut passed = Passed { damaged: vec![(damaged, cause)], incomplete: None };
        let Some(found) = self.load_newest(store, &older, Check::Early, &mut passed)? else {
            return Err(Error::Damaged {
                dir: self.store_path(),
                causes: passed.causes().join("; "),
            });
        };
        Ok((found.loaded, passed.warnings().filter(|_| self.ranks.rank() == 0).collect()))
    }

    /// This rank's, oldest first.
    fn generations(&self) -> Result<Vec<u64>, Error> {
        let disk = RealDisk::for_reading(self.store_path());
        store::generations(&disk).map_err(Error::io("list", &disk.dir))
    }

    fn place_of(&self, generation: u64) -> Option<Place> {
        let manifest = store::read_manifest(&RealDisk::for_reading(self.store_path()), generation);
        manifest.ok().map(|manifest| Place::of(&manifest.notes))
    }

    /// `own` are this rank's generations, oldest first.
    fn load_newest(
        &self,
        store: &mut Store,
        mut own: &[u64],
        check: Check,
        passed: &mut Passed,
    ) -> Result<Option<Found>, Error> {
        let (ranks, run) = (&self.ranks, self.run_path());
        loop {
            let newest = ranks.gather(own.last().copied().unwrap_or(0));
            let generation = newest.iter().copied().max().unwrap_or(0);
            if generation == 0 {
                return Ok(None);
            }
            own = &own[..own.partition_point(|&older| older < generation)];
            // Rank 0 has a part in every generation that is complete, however many ranks saved it.
            let place = (ranks.rank() == 0).then(|| self.place_of(generation)).flatten();
            let saved = ranks.gather(place.map_or(ranks.count(), |it| it.count).into())[0] as u32;
            let regrouping = Regrouping { ranks, run, generation, saved };
            let can_wait =
                regrouping.own_ranks().all(|old| check.can_wait(run, old as u32, generation));
            let is_unchecked = !ranks.gather(can_wait.into()).contains(&0);
            let loaded = if saved != ranks.count() {
                regrouping.load(store, is_unchecked)?
            } else if let Some(rank) = newest.iter().position(|&theirs| theirs != generation) {
                Err(Flaw::Incomplete(rank as u32))
            } else {
                let restore = if is_unchecked { Store::restore_unchecked } else { Store::restore };
                let loaded = restore(store, generation);
                agree_on(ranks, loaded, generation, &self.store_path())?.map(|it| (it, Vec::new()))
            };
            match loaded {
                Ok((loaded, adopted)) => return Ok(Some(Found { loaded, adopted, is_unchecked })),
                Err(Flaw::Damaged(cause)) => passed.damaged.push((generation, cause)),
                Err(Flaw::Incomplete(rank)) => {
                    passed.incomplete.get_or_insert((generation, rank));
                }
            }
        }
    }
}

/// Finds out whether each rank has loaded its own part of one generation.
fn agree_on(
    ranks: &Ranks,
    loaded: Result<Loaded, Unusable>,
    generation: u64,
    path: &Path,
) -> Result<Result<Loaded, Flaw>, Error> {
    let loaded = ranks.agree(loaded.map(Ok).or_else(|it| it.damage(path, generation).map(Err)))?;
    let place = loaded.as_ref().ok().map(|loaded| Place::of(&loaded.manifest.notes));
    // Zero stands for a part that cannot be read.
    let runs = ranks.gather(place.map_or(0, |place| u64::from(place.run) + 1));
    let is_foreign = place.is_some_and(|place| {
        (place.rank, place.count) != (ranks.rank(), ranks.count())
            || ![0, u64::from(place.run) + 1].contains(&runs[0])
    });
    let damage = loaded.as_ref().err().map(String::as_str);
    Ok(match ranks.first_text(damage.or(is_foreign.then_some("it is of another rank or run"))) {
        Some(first) => Err(Flaw::Damaged(ranks.blame(first))),
        None => loaded.map_err(Flaw::Damaged),
    })
}

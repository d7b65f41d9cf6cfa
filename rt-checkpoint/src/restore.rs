//! Finds and loads the newest generation that is whole on every rank: [`Restored`].
//!
//! Each step is collective, and a single process is one rank that agrees with itself.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use crate::inspect::Summary;
use crate::ranks::Place;
use crate::regroup::Regrouping;
use crate::store::disk::RealDisk;
use crate::store::{self, Loaded, Store};
use crate::{CheckpointEvent, Error, Folder, Notes, Ranks};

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

impl Folder {
    /// Loads the newest generation that is whole, if the folder has any generation at all. After
    /// [`Self::share`] it is collective, and gives each rank its part of the same generation.
    ///
    /// # Errors
    /// [`Error::Damaged`] if none is whole, [`Error::NewerFormat`] if a later release wrote one, and
    /// [`Error::RankCount`] if another number of ranks did, and it cannot be divided anew.
    pub fn restore(mut self) -> Result<Restored, Error> {
        let (ranks, path) = (self.ranks.clone(), self.store_path());
        let disk = RealDisk::for_reading(path.clone());
        let place_of = |generation: u64| {
            store::read_manifest(&disk, generation).ok().map(|manifest| Place::of(&manifest.notes))
        };
        let opened = self.start_pulse().and_then(|()| self.open_own_store()).and_then(|store| {
            Ok((store, store::generations(&disk).map_err(Error::io("list", &path))?))
        });
        let (mut store, generations) = ranks.agree(opened)?;
        if ranks.count() > 1 {
            // No number may stand for one cut on this rank and for another on the next.
            let latest = ranks.gather(store.latest()).into_iter().max().unwrap_or(0);
            let run = ranks.gather(u64::from(RandomState::new().hash_one(()) as u32))[0] as u32;
            store.skip_to(latest);
            store.place =
                Some(Place { rank: ranks.rank(), count: ranks.count(), run, follows: false });
        }

        let (loaded, passed) = self.load_newest(&mut store, &generations, place_of)?;
        let (loaded, adopted) = loaded.unzip();
        let mut causes =
            Vec::from_iter(passed.damaged.iter().map(|(n, why)| format!("{n}: {why}")));
        if let (None, Some((generation, rank))) = (&loaded, passed.incomplete) {
            // A kill during the very first save leaves the same, and then nothing is lost.
            let follows =
                generations.iter().any(|&n| place_of(n).is_none_or(|place| place.follows));
            if ranks.gather(follows.into()).contains(&1) {
                causes.push(format!("{generation}: rank {rank} has no part of it"));
            }
        }
        if loaded.is_none() && !causes.is_empty() {
            return Err(Error::Damaged { dir: path, causes: causes.join("; ") });
        }

        let damaged = passed.damaged.iter().map(|(generation, cause)| {
            format!("checkpoint {generation} is damaged, so an older one is used: {cause}")
        });
        let incomplete = passed.incomplete.map(|(generation, rank)| {
            format!(
                "checkpoint {generation} is not used, because rank {rank} has not saved its part"
            )
        });
        let unfenced = (!self.fence().reaches(&path)).then(|| {
            format!(
                "{path:?} is on a full disk, or another mount than its run's folder, so it is not safe from \
                 this run if that is presumed dead and goes on"
            )
        });
        let warnings = damaged.chain(incomplete).chain(unfenced).filter(|_| ranks.rank() == 0);
        Ok(Restored {
            warnings: warnings.map(CheckpointEvent::Fallback).collect(),
            passed_over: !passed.damaged.is_empty() || passed.incomplete.is_some(),
            adopted: adopted.unwrap_or_default(),
            folder: self,
            store,
            loaded,
        })
    }

    /// `own` are this rank's generations, oldest first. Gives the notes that it adopts too.
    fn load_newest(
        &self,
        store: &mut Store,
        mut own: &[u64],
        place_of: impl Fn(u64) -> Option<Place>,
    ) -> Result<(Option<Found>, Passed), Error> {
        let (ranks, mut passed) = (&self.ranks, Passed::default());
        loop {
            let newest = ranks.gather(own.last().copied().unwrap_or(0));
            let generation = newest.iter().copied().max().unwrap_or(0);
            if generation == 0 {
                return Ok((None, passed));
            }
            own = &own[..own.partition_point(|&older| older < generation)];
            // Rank 0 has a part in every generation that is complete, however many ranks saved it.
            let place = (ranks.rank() == 0).then(|| place_of(generation)).flatten();
            let saved = ranks.gather(place.map_or(0, |place| place.count.into()))[0] as u32;
            let loaded = if ![0, ranks.count()].contains(&saved) {
                Regrouping { ranks, run: self.run_path(), generation, saved }.load(store)?
            } else if let Some(rank) = newest.iter().position(|&theirs| theirs != generation) {
                Err(Flaw::Incomplete(rank as u32))
            } else {
                load(ranks, store, generation, &self.store_path())?.map(|it| (it, Vec::new()))
            };
            match loaded {
                Ok(found) => return Ok((Some(found), passed)),
                Err(Flaw::Damaged(cause)) => passed.damaged.push((generation, cause)),
                Err(Flaw::Incomplete(rank)) => {
                    _ = passed.incomplete.get_or_insert((generation, rank))
                }
            }
        }
    }
}

type Found = (Loaded, Vec<Notes>);

/// Has each rank load its own part of a generation.
fn load(
    ranks: &Ranks,
    store: &mut Store,
    generation: u64,
    path: &Path,
) -> Result<Result<Loaded, Flaw>, Error> {
    let loaded = store.restore(generation).map(Ok);
    let loaded = ranks.agree(loaded.or_else(|it| it.damage(path, generation).map(Err)))?;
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

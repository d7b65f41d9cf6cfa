//! Loads a generation that another number of ranks has saved: [`Regrouping`].
//!
//! The ranks share out the work of checking the old shares, and tell each other what those hold. Each later
//! reads only what lies under its own regions. `docs/ranks.md` says what can be divided.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::part::{Kind, Label};
use crate::ranks::Place;
use crate::regions::{Division, Outline, Source};
use crate::restore::Flaw;
use crate::store::read::Prepared;
use crate::store::{Loaded, Share, Store, Unusable};
use crate::{Error, Notes, Ranks};

/// What the rank that looks after an old share has found in it.
#[derive(Serialize, Deserialize)]
enum Finding {
    /// The number that its run has drawn, and its states by name.
    States(u32, BTreeMap<String, Outline>),
    Indivisible(String),
    Damaged(String),
    Absent,
}

pub(crate) struct Regrouping<'a> {
    pub(crate) ranks: &'a Ranks,
    /// The run's folder.
    pub(crate) run: &'a Path,
    pub(crate) generation: u64,
    /// How many ranks have saved it.
    pub(crate) saved: u32,
}

impl Regrouping<'_> {
    /// Gives this rank's part, and the notes of the ranks that are gone and that it has looked after. It
    /// is collective.
    pub(crate) fn load(
        &self,
        store: &mut Store,
        is_unchecked: bool,
    ) -> Result<Result<(Loaded, Vec<Notes>), Flaw>, Error> {
        let (ranks, mut adopted) = (self.ranks, Vec::new());
        let findings = self.own_ranks().map(|old| self.examine(old as u32, &mut adopted));
        let findings: Vec<Finding> = ranks.agree(findings.collect())?;
        let findings = ranks.gather_values(&findings).into_iter().flatten();
        let mut divisions = match self.divide(findings.collect())? {
            Ok(divisions) => divisions,
            Err(flaw) => return Ok(Err(flaw)),
        };
        let checked = if is_unchecked { Ok(()) } else { self.verify() };
        let loaded = checked.and_then(|()| {
            // A rank that is new has the notes of rank 0, and none of its files.
            let old = if ranks.rank() < self.saved { ranks.rank() } else { 0 };
            let Share { manifest, packs } = Share::open(self.run, old, self.generation)?;
            for part in manifest.parts.iter().filter(|it| it.label.kind == Kind::File) {
                if ranks.rank() == 0 {
                    divisions.insert(part.label.clone(), packs.prepare(part, false)?);
                }
            }
            store.keep_until(self.generation)?;
            Ok(Loaded { manifest: Arc::new(manifest), packs, parts: divisions })
        });
        let loaded = ranks.agree(self.judge(loaded.map_err(Unusable::from)))?;
        Ok(match ranks.first_text(loaded.as_ref().err().map(String::as_str)) {
            Some((_, cause)) => Err(Flaw::Damaged(cause)),
            None => loaded.map(|loaded| (loaded, adopted)).map_err(Flaw::Damaged),
        })
    }

    /// This rank's stretch of all old shares in a row, each of which is as long as there are ranks now.
    fn stretch(&self) -> Range<usize> {
        let (rank, saved) = (self.ranks.rank() as usize, self.saved as usize);
        rank * saved..(rank + 1) * saved
    }

    /// The old ranks whose shares start within that stretch.
    pub(crate) fn own_ranks(&self) -> Range<usize> {
        let (Range { start, end }, now) = (self.stretch(), self.ranks.count() as usize);
        start.div_ceil(now)..end.div_ceil(now)
    }

    /// Checks the chunks of large arrays that lie in this rank's stretch.
    fn verify(&self) -> io::Result<()> {
        let (Range { start, end }, now) = (self.stretch(), self.ranks.count() as usize);
        for old in start / now..end.div_ceil(now) {
            let Share { manifest, packs } = Share::open(self.run, old as u32, self.generation)?;
            let (from, to) = (start.saturating_sub(old * now), (end - old * now).min(now));
            let blobs = manifest.parts.iter().flat_map(|part| &part.arrays);
            packs.verify_blobs(blobs.map(|it| &it[it.len() * from / now..it.len() * to / now]))?;
        }
        Ok(())
    }

    fn examine(&self, old: u32, adopted: &mut Vec<Notes>) -> Result<Finding, Error> {
        if !Share::exists(self.run, old, self.generation) {
            return Ok(Finding::Absent);
        }
        let mut examine = || {
            let Share { manifest, packs } = Share::try_open(self.run, old, self.generation)?;
            let (place, mut states) = (Place::of(&manifest.notes), BTreeMap::new());
            if (place.rank, place.count) != (old, self.saved) {
                return Ok(Finding::Damaged("it is of another rank or run".to_owned()));
            }
            for part in &manifest.parts {
                let name = &part.label.name;
                let obstacle = match part.label.kind {
                    Kind::State if packs.holds_regions(part)? => {
                        states.insert(name.clone(), Outline::of(&packs, part)?);
                        continue;
                    }
                    Kind::File if old == 0 => continue,
                    Kind::State => format!("the state {name:?} is not made of regions"),
                    Kind::Channel => format!("rank {old} has the channel {name:?}"),
                    Kind::File => format!("rank {old} has the file {name:?}, as only rank 0 may"),
                };
                return Ok(Finding::Indivisible(obstacle));
            }
            adopted.extend((old >= self.ranks.count()).then_some(manifest.notes));
            Ok(Finding::States(place.run, states))
        };
        Ok(self.judge(examine())?.unwrap_or_else(Finding::Damaged))
    }

    /// Tells damage, after which an older generation is tried, from what ends the run.
    fn judge<T>(&self, result: Result<T, Unusable>) -> Result<Result<T, String>, Error> {
        result.map(Ok).or_else(|unusable| unusable.damage(self.run, self.generation).map(Err))
    }

    /// `findings` are those of all old ranks, and the same on all ranks. It is collective.
    fn divide(
        &self,
        findings: Vec<Finding>,
    ) -> Result<Result<BTreeMap<Label, Prepared>, Flaw>, Error> {
        let (mut states, mut run, mut obstacle) = (BTreeMap::<_, Vec<_>>::new(), None, None);
        for (rank, finding) in (0..).zip(findings) {
            let damaged = |cause| Ok(Err(Flaw::Damaged(format!("rank {rank}: {cause}"))));
            match finding {
                Finding::Absent => return Ok(Err(Flaw::Incomplete(rank))),
                Finding::Damaged(cause) => return damaged(cause.as_str()),
                Finding::Indivisible(cause) => _ = obstacle.get_or_insert(cause),
                Finding::States(drawn, _) if *run.get_or_insert(drawn) != drawn => {
                    return damaged("it is of another rank or run");
                }
                Finding::States(_, outlines) => {
                    outlines
                        .into_iter()
                        .for_each(|(name, it)| states.entry(name).or_default().push(it));
                }
            }
        }
        let divide = |(name, outlines): (String, Vec<Outline>)| {
            if outlines.len() < self.saved as usize {
                return Err(format!("only some ranks have the state {name:?}"));
            }
            let label = Label::new(Kind::State, name);
            let (run, generation) = (self.run.to_owned(), self.generation);
            let source = Source { run, generation, label: label.clone() };
            let division = Division::of_outlines(source, outlines, self.own_ranks())?;
            Ok((label, Prepared::Divided(Arc::new(division))))
        };
        let divisions: Result<_, String> =
            obstacle.map_or_else(|| states.into_iter().map(divide).collect(), Err);
        let first = self.ranks.first_text(divisions.as_ref().err().map(String::as_str));
        first.map_or(divisions, |(_, cause)| Err(cause)).map(Ok).map_err(|cause| Error::RankCount {
            dir: self.run.to_owned(),
            saved: self.saved,
            now: self.ranks.count(),
            cause,
        })
    }
}

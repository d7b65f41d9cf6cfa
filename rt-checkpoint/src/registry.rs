//! Everything in a checkpoint besides the states of live savers: [`Registry`].

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use crate::codec::Source;
use crate::copy::Copier;
use crate::error::Failure;
use crate::mapping::Mapping;
use crate::part::{Captured, Kind, Label, Rehearsal};
use crate::regions::{self, Division};
use crate::stage::{Bookmark, Course, Known, Note, Position, Positions};
use crate::store::manifest::{Manifest, Part};
use crate::store::read::{Packs, Prepared};
use crate::store::write::PackWriter;
use crate::store::{Loaded, ahead};
use crate::{Error, codec};

/// Something that threads share, and that is saved with every cut: a channel or a file.
pub(crate) trait Companion: Send + Sync {
    /// Called while every saver is stopped.
    fn capture(&self, label: &Label, copier: &Copier) -> Result<Captured, Failure>;

    /// How to check that what was captured comes back, if it is of a type that the program chose.
    fn rehearsal(&self) -> Option<Rehearsal> {
        None
    }

    /// Makes durable whatever the captured part refers to. Called before the commit.
    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    /// How far it has been read, for a thread that has this bookmark. Only an input has a position, and
    /// none once it has been closed before any safe point.
    fn position(&self, _bookmark: Option<&Bookmark>) -> Option<Position> {
        None
    }

    /// Takes up what an older checkpoint has of it, before the program has come back to the newer one.
    fn go_back(&self, _older: &mut Claim) -> io::Result<()> {
        Err(io::Error::other("it cannot go back to an older checkpoint"))
    }

    /// The program has ended. Makes all that it has written durable, or says what is lost.
    fn complete(&self) -> io::Result<()> {
        Ok(())
    }
}

/// The parts of one cut that are not in any thread's hands.
#[derive(Default)]
pub(crate) struct Extras {
    parts: Vec<Arc<Captured>>,
    companions: Vec<(Label, Arc<dyn Companion>)>,
    pub(crate) rehearsals: Vec<(Label, Rehearsal)>,
    pub(crate) stages: Note,
}

impl Extras {
    pub(crate) fn add_to(&self, pack: &mut PackWriter) -> Result<(), Failure> {
        self.parts.iter().try_for_each(|part| pack.add(&part.label, &**part))
    }

    pub(crate) fn sync(&self) -> Result<(), Failure> {
        self.companions.iter().try_for_each(|(label, companion)| {
            let failure =
                |error| Failure::Final(format!("{:?} cannot be synced: {error}", label.name));
            companion.sync().map_err(failure)
        })
    }
}

/// The generation that this run resumed from, for reading a part a second time.
struct Origin {
    manifest: Arc<Manifest>,
    packs: Packs,
}

impl Origin {
    fn part(&self, label: &Label) -> &Part {
        let stored = self.manifest.parts.binary_search_by(|part| part.label.cmp(label));
        &self.manifest.parts[stored.expect("the part was restored from this manifest")]
    }
}

/// A restored part that one caller may decode, as often as it needs.
pub(crate) struct Claim {
    label: Label,
    prepared: Prepared,
    origin: Arc<Origin>,
}

impl Claim {
    pub(crate) fn decode<T: DeserializeOwned>(&mut self) -> Result<T, codec::Error> {
        self.read(codec::decode)
    }

    /// Reading uses up what is in memory, so from the second time on all comes from the disk.
    pub(crate) fn read<R>(&mut self, read: impl FnOnce(&mut dyn Source) -> R) -> R {
        let arrays = match std::mem::replace(&mut self.prepared, Prepared::Arrays(Vec::new())) {
            Prepared::Arrays(arrays) => arrays,
            divided @ Prepared::Divided(_) => {
                self.prepared = divided;
                return read(&mut Undivided(&self.label));
            }
            Prepared::Whole(part) => match Arc::into_inner(part) {
                Some(part) => return read(&mut part.into_source()),
                None => Vec::new(),
            },
        };
        ahead::decode(&self.origin.packs, self.origin.part(&self.label), arrays, read)
    }

    pub(crate) fn source(&self, run: PathBuf) -> regions::Source {
        regions::Source {
            run,
            generation: self.origin.manifest.generation,
            label: self.label.clone(),
        }
    }

    /// Where its regions are, if another number of ranks has saved it. It can then be had in no other way.
    pub(crate) fn division(&self) -> Option<Arc<Division>> {
        match &self.prepared {
            Prepared::Divided(division) => Some(Arc::clone(division)),
            Prepared::Whole(_) | Prepared::Arrays(_) => None,
        }
    }

    /// Fills each target with one of the large arrays, in order.
    pub(crate) fn read_arrays_into(&self, targets: Vec<&mut [u8]>) -> io::Result<()> {
        self.origin.packs.read_arrays_into(self.origin.part(&self.label), targets)
    }

    /// All of it in memory, for a checkpoint that carries it on.
    fn whole(&mut self) -> io::Result<Arc<Captured>> {
        match &self.prepared {
            Prepared::Whole(part) => return Ok(Arc::clone(part)),
            Prepared::Divided(_) => return Err(Undivided(&self.label).error()),
            Prepared::Arrays(_) => {}
        }
        self.prepared = Prepared::Arrays(Vec::new());
        let part = Arc::new(self.origin.packs.load(self.origin.part(&self.label))?);
        self.prepared = Prepared::Whole(Arc::clone(&part));
        Ok(part)
    }
}

/// Stands for a state that another number of ranks has saved, and that no rank has in one piece.
struct Undivided<'a>(&'a Label);

impl Undivided<'_> {
    fn error(&self) -> io::Error {
        let name = &self.0.name;
        io::Error::other(format!(
            "another number of ranks has saved {name:?}, so the program must restore its regions first"
        ))
    }
}

impl Source for Undivided<'_> {
    fn body(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(self.error())
    }

    fn array(&mut self, _: usize) -> io::Result<Mapping> {
        Err(self.error())
    }
}

#[derive(Default)]
pub(crate) struct Registry {
    /// The channels and files that this run has registered.
    taken: BTreeSet<Label>,
    /// Restored parts that the program has not asked for yet. Each checkpoint carries them on.
    unclaimed: BTreeMap<Label, Claim>,
    companions: Vec<(Label, Arc<dyn Companion>)>,
    /// The inputs among those, of which there are few beside the outputs.
    inputs: Vec<(Label, Arc<dyn Companion>)>,
    has_channels: bool,
}

impl Registry {
    pub(crate) fn new(loaded: Option<Loaded>) -> Self {
        let Some(Loaded { manifest, packs, parts }) = loaded else { return Self::default() };
        let origin = Arc::new(Origin { manifest, packs });
        let claim = |label: &Label, prepared| Claim {
            label: label.clone(),
            prepared,
            origin: Arc::clone(&origin),
        };
        let unclaimed =
            parts.into_iter().map(|(label, prepared)| (label.clone(), claim(&label, prepared)));
        Self { unclaimed: unclaimed.collect(), ..Self::default() }
    }

    /// Replaces the restored parts by those of an older generation, which has the same labels.
    pub(crate) fn go_back_to(&mut self, older: Loaded) -> Result<(), Error> {
        self.unclaimed = Self::new(Some(older)).unclaimed;
        self.companions.iter().try_for_each(|(label, companion)| {
            let Some(mut claim) = self.unclaimed.remove(label) else { return Ok(()) };
            companion.go_back(&mut claim).map_err(Error::io("cut back", label.name.as_ref()))
        })
    }

    /// Takes the label of a channel or file for this run.
    pub(crate) fn reserve(&mut self, label: &Label) -> Result<(), Error> {
        match self.taken.insert(label.clone()) {
            true => Ok(()),
            false => Err(Error::OpenedTwice { name: label.name.clone() }),
        }
    }

    /// Whether there is a restored part of this label that the program has not asked for.
    pub(crate) fn has_saved(&self, label: &Label) -> bool {
        self.unclaimed.contains_key(label)
    }

    /// From now on no checkpoint holds the part, so the caller must keep cuts from happening until
    /// it has a saver or a companion in its place, or has called [`Self::give_back`].
    pub(crate) fn claim(&mut self, label: &Label) -> Option<Claim> {
        self.unclaimed.remove(label)
    }

    /// Undoes a reservation and its claim, so that a part which did not fit is not lost.
    pub(crate) fn give_back(&mut self, label: &Label, claim: Option<Claim>) {
        self.unclaimed.extend(claim.map(|claim| (label.clone(), claim)));
        self.taken.remove(label);
    }

    pub(crate) fn unclaimed(&self) -> impl Iterator<Item = &Label> {
        self.unclaimed.keys()
    }

    pub(crate) fn add(&mut self, label: Label, companion: Arc<dyn Companion>) {
        self.has_channels |= label.kind == Kind::Channel;
        if companion.position(None).is_some() {
            self.inputs.push((label.clone(), Arc::clone(&companion)));
        }
        self.companions.push((label, companion));
    }

    pub(crate) fn has_companions(&self) -> bool {
        !self.companions.is_empty()
    }

    pub(crate) fn has_channels(&self) -> bool {
        self.has_channels
    }

    /// How far the calling thread has come in each input.
    pub(crate) fn positions(&mut self, course: &Course) -> Positions {
        self.inputs.retain(|(_, input)| input.position(None).is_some());
        let bookmark = course.bookmark();
        let mut positions = match &bookmark {
            Some(Bookmark::Earlier(positions)) => Positions::clone(positions),
            _ => Positions::new(),
        };
        for (label, input) in &self.inputs {
            positions.extend(
                input.position(bookmark.as_ref()).map(|position| (label.name.clone(), position)),
            );
        }
        positions
    }

    /// Completes every file, and gives the first failure.
    pub(crate) fn complete(&self) -> Result<(), Error> {
        let complete = |(label, companion): &(Label, Arc<dyn Companion>)| {
            companion.complete().map_err(Error::io("write", label.name.as_ref()))
        };
        self.companions.iter().map(complete).fold(Ok(()), Result::and)
    }

    /// `copier` is only called for if there is a companion.
    pub(crate) fn capture(
        &mut self,
        stages: Note,
        carried: Vec<Known>,
        copier: impl FnOnce() -> Copier,
    ) -> Result<Extras, Failure> {
        let mut extras = Extras {
            parts: self.unclaimed.values_mut().map(Claim::whole).collect::<io::Result<_>>()?,
            companions: self.companions.clone(),
            rehearsals: Vec::new(),
            stages,
        };
        for known in carried {
            if let Known::Copy(part, rehearsal) = known {
                extras.rehearsals.extend(rehearsal.map(|check| (part.label.clone(), check)));
                extras.parts.push(part);
            }
        }
        let copier = std::cell::LazyCell::new(copier);
        for (label, companion) in &self.companions {
            let part = companion.capture(label, &copier);
            extras
                .parts
                .push(Arc::new(part.map_err(|failure| Failure::Final(failure.into_cause()))?));
            extras.rehearsals.extend(companion.rehearsal().map(|check| (label.clone(), check)));
        }
        Ok(extras)
    }
}

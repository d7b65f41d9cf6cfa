//! Everything in a checkpoint besides the states of live savers: [`Registry`].

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use crate::Error;
use crate::error::Failure;
use crate::files::Position;
use crate::part::{Captured, Kind, Label, Rehearsal};
use crate::snapshot::copy::Copier;
use crate::stage::{Bookmark, Course, Known, Note, Positions};
use crate::store::Loaded;
use crate::store::manifest::Manifest;
use crate::store::read::Packs;
use crate::store::write::PackWriter;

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

/// A restored part that one caller may decode, as often as it needs.
pub(crate) struct Claim {
    label: Label,
    loaded: Option<Arc<Captured>>,
    origin: Arc<Origin>,
}

impl Claim {
    /// Decoding uses a part up, so from the second time on it comes from the disk.
    pub(crate) fn next_copy(&mut self) -> io::Result<Captured> {
        if let Some(part) = self.loaded.take().and_then(Arc::into_inner) {
            return Ok(part);
        }
        let stored = self.origin.manifest.parts.iter().find(|part| part.label == self.label);
        self.origin.packs.load(stored.expect("the part was restored from this manifest"))
    }
}

#[derive(Default)]
pub(crate) struct Registry {
    /// The channels and files that this run has registered.
    taken: BTreeSet<Label>,
    /// Restored parts that the program has not asked for yet. Each checkpoint carries them on.
    unclaimed: BTreeMap<Label, (Arc<Captured>, Arc<Origin>)>,
    companions: Vec<(Label, Arc<dyn Companion>)>,
    /// The inputs among those, of which there are few beside the outputs.
    inputs: Vec<(Label, Arc<dyn Companion>)>,
    has_channels: bool,
}

impl Registry {
    pub(crate) fn new(loaded: Option<Loaded>) -> Self {
        let Some(Loaded { manifest, packs, parts }) = loaded else { return Self::default() };
        let origin = Arc::new(Origin { manifest, packs });
        let unclaimed = parts.into_iter().map(|(label, part)| (label, (part, Arc::clone(&origin))));
        Self { unclaimed: unclaimed.collect(), ..Self::default() }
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
        let (part, origin) = self.unclaimed.remove(label)?;
        Some(Claim { label: label.clone(), loaded: Some(part), origin })
    }

    /// Undoes a reservation and its claim, so that a part which did not fit is not lost.
    pub(crate) fn give_back(&mut self, label: &Label, claim: Option<Claim>) -> io::Result<()> {
        if let Some(mut claim) = claim {
            self.unclaimed.insert(label.clone(), (Arc::new(claim.next_copy()?), claim.origin));
        }
        self.taken.remove(label);
        Ok(())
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
        &self,
        stages: Note,
        carried: Vec<Known>,
        copier: impl FnOnce() -> Copier,
    ) -> Result<Extras, Failure> {
        let mut extras = Extras {
            parts: self.unclaimed.values().map(|(part, _)| Arc::clone(part)).collect(),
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

//! The generations on disk, and the protocol that adds one: [`Store`].
//!
//! `docs/checkpoint-format.md` argues why a crash at any step leaves a whole generation.

pub(crate) mod ahead;
mod behind;
mod body;
pub(crate) mod disk;
pub(crate) mod manifest;
pub(crate) mod names;
pub(crate) mod read;
mod reuse;
pub(crate) mod scratch;
mod share;
#[cfg(test)]
mod tests;
pub(crate) mod write;

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use rt_core::Bytes;

use self::disk::{Access, Disk};
use self::manifest::{Manifest, PackId, Part, Unreadable};
use self::names::Name;
use self::read::{Packs, Prepared};
use self::reuse::Known;
pub(crate) use self::share::Share;
use self::write::{Draft, Written};
use crate::error::Failure;
use crate::part::{Kind, Label};
use crate::ranks::Place;
use crate::{Error, Mode, Notes, Reason};

/// What a manifest says about the occasion of its checkpoint.
pub(crate) struct Occasion {
    pub(crate) created: SystemTime,
    pub(crate) mode: Mode,
    pub(crate) reason: Reason,
    pub(crate) notes: Notes,
}

/// A generation whose every chunk has been checked, unless that [can wait](crate::fallback).
pub(crate) struct Loaded {
    pub(crate) manifest: Arc<Manifest>,
    pub(crate) packs: Packs,
    pub(crate) parts: BTreeMap<Label, Prepared>,
}

/// Why a generation cannot be used.
#[derive(Debug)]
pub(crate) enum Unusable {
    /// Its files are at fault, so an older generation should be tried.
    Damaged(String),
    Newer(u32),
    /// This process is at fault (no memory, no permission), and the generation may well be whole.
    Io(io::Error),
}

impl Unusable {
    pub(crate) fn is_damage(error: &io::Error) -> bool {
        use io::ErrorKind::{InvalidData, IsADirectory, NotFound, UnexpectedEof};
        matches!(error.kind(), InvalidData | IsADirectory | NotFound | UnexpectedEof)
            || matches!(error.raw_os_error(), Some(libc::EIO | libc::EBADMSG | libc::EUCLEAN))
    }

    /// The damage to a generation in `dir`, or else the error that ends the run.
    pub(crate) fn damage(self, dir: &Path, generation: u64) -> Result<String, Error> {
        match self {
            Self::Damaged(cause) => Ok(cause),
            Self::Io(error) => Err(Error::io("read a checkpoint in", dir)(error)),
            Self::Newer(version) => {
                let path = dir.join(Name::Manifest(generation).to_string());
                Err(Error::NewerFormat { path, version })
            }
        }
    }
}

impl From<io::Error> for Unusable {
    fn from(error: io::Error) -> Self {
        if Self::is_damage(&error) { Self::Damaged(error.to_string()) } else { Self::Io(error) }
    }
}

/// The numbers of the committed generations, oldest first.
pub(crate) fn generations(disk: &dyn Disk) -> io::Result<Vec<u64>> {
    let manifests = names(disk)?.into_iter().filter(|name| matches!(name, Name::Manifest(_)));
    let mut numbers: Vec<u64> = manifests.map(Name::generation).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

fn names(disk: &dyn Disk) -> io::Result<Vec<Name>> {
    Ok(disk.list()?.iter().filter_map(|name| Name::parse(name)).collect())
}

pub(crate) fn read_manifest(disk: &dyn Disk, generation: u64) -> Result<Manifest, Unusable> {
    let file = disk.open(&Name::Manifest(generation).to_string(), Access::Buffered)?;
    let len = file.len()?;
    if len > manifest::LONGEST {
        return Err(Unusable::Damaged(format!("its manifest has {len} bytes")));
    }
    let mut bytes = vec![0; len as usize];
    file.read_at(&mut bytes, 0)?;
    match Manifest::from_bytes(&bytes) {
        Ok(manifest) if manifest.generation == generation => Ok(manifest),
        Ok(other) => {
            Err(Unusable::Damaged(format!("its manifest is that of {}", other.generation)))
        }
        Err(Unreadable::Damaged(cause)) => Err(Unusable::Damaged(cause.to_owned())),
        Err(Unreadable::Newer(version)) => Err(Unusable::Newer(version)),
    }
}

struct Kept {
    manifest: Arc<Manifest>,
    /// Whether this process wrote or checked its chunks. Only then may they be reused.
    trusted: bool,
    /// Whether every rank is known to have it.
    complete: bool,
}

pub(crate) struct Store {
    disk: Arc<dyn Disk>,
    /// The generations that a sweep spares, oldest first.
    kept: Vec<Kept>,
    /// The highest number that any file has had.
    latest: u64,
    token: u32,
    /// Its place among the stores of several ranks.
    pub(crate) place: Option<Place>,
    /// Worked out after a commit, so that the next pause does not pay for it.
    reusable: Arc<Known>,
    /// The stores of the ranks that an earlier run had, and this one has not. Rank 0 sweeps them.
    vacant: Vec<Arc<dyn Disk>>,
}

impl Store {
    /// Opens the store. Call [`Self::restore`] before the first commit, or all in it is swept away.
    pub(crate) fn open(disk: Arc<dyn Disk>) -> io::Result<Self> {
        let latest = names(&*disk)?.into_iter().map(Name::generation).max().unwrap_or(0);
        let token = RandomState::new().hash_one(std::process::id()) as u32;
        let (kept, reusable, vacant) = Default::default();
        Ok(Self { disk, kept, latest, token, place: None, reusable, vacant })
    }

    /// Takes over the store of a rank that this run does not have.
    pub(crate) fn adopt(&mut self, vacant: Self) {
        self.skip_to(vacant.latest);
        self.vacant.push(vacant.disk);
    }

    pub(crate) fn latest(&self) -> u64 {
        self.latest
    }

    /// Leaves the numbers up to `latest` unused.
    pub(crate) fn skip_to(&mut self, latest: u64) {
        self.latest = self.latest.max(latest);
    }

    /// Loads `generation`, and from then on keeps it and the older ones.
    pub(crate) fn restore(&mut self, generation: u64) -> Result<Loaded, Unusable> {
        self.load(generation, |packs, part, is_dense| packs.prepare(part, is_dense))
    }

    /// Like [`Self::restore`], for states of regions that are checked only as they are read.
    pub(crate) fn restore_unchecked(&mut self, generation: u64) -> Result<Loaded, Unusable> {
        self.load(generation, |packs, part, is_dense| match part.label.kind {
            Kind::State => Ok(Prepared::Arrays(Vec::new())),
            Kind::Channel | Kind::File => packs.prepare(part, is_dense),
        })
    }

    fn load(
        &mut self,
        generation: u64,
        prepare: fn(&Packs, &Part, bool) -> io::Result<Prepared>,
    ) -> Result<Loaded, Unusable> {
        let manifest = Arc::new(read_manifest(&*self.disk, generation)?);
        let packs = Packs::open(&*self.disk, &manifest)?;
        let dense = manifest.dense();
        let parts = (manifest.parts.iter().enumerate())
            .map(|(at, part)| Ok((part.label.clone(), prepare(&packs, part, dense.contains(&at))?)))
            .collect::<io::Result<_>>()?;
        self.keep_until(generation.saturating_sub(1))?;
        self.kept.push(Kept { manifest: Arc::clone(&manifest), trusted: true, complete: true });
        Ok(Loaded { manifest, packs, parts })
    }

    /// From now on keeps the generations up to `newest`, without relying on their chunks.
    pub(crate) fn keep_until(&mut self, newest: u64) -> io::Result<()> {
        self.kept = generations(&*self.disk)?
            .into_iter()
            .filter(|&generation| generation <= newest)
            .filter_map(|generation| read_manifest(&*self.disk, generation).ok())
            .map(|manifest| Kept { manifest: Arc::new(manifest), trusted: false, complete: true })
            .collect();
        Ok(())
    }

    /// `None` also if another number of ranks has saved it, so that this store has no whole state of it.
    pub(crate) fn newest(&self) -> io::Result<Option<(Arc<Manifest>, Packs)>> {
        let count = self.place.map_or(1, |place| place.count);
        let open =
            |kept: &Kept| Ok((kept.manifest.clone(), Packs::open(&*self.disk, &kept.manifest)?));
        let newest = self.kept.last().filter(|it| Place::of(&it.manifest.notes).count == count);
        newest.map(open).transpose()
    }

    pub(crate) fn draft(&mut self, compress: bool) -> Draft {
        self.disk.mend();
        self.distrust_if_purged();
        self.latest = self.latest.saturating_add(1);
        Draft {
            disk: Arc::clone(&self.disk),
            pack: PackId { generation: self.latest, token: self.token },
            reusable: Arc::clone(&self.reusable),
            compress,
            scratch: None,
        }
    }

    /// A save that relied on a pack that is gone would have to be done again, and a stop is not.
    fn distrust_if_purged(&mut self) {
        if self.reusable.is_empty() {
            return;
        }
        let present = names(&*self.disk).unwrap_or_default();
        let trusted = self.kept.iter().filter(|kept| kept.trusted);
        let mut packs = trusted.flat_map(|kept| kept.manifest.packs.keys());
        if packs.any(|&id| !present.contains(&Name::Pack(id))) {
            self.distrust();
        }
    }

    fn distrust(&mut self) {
        self.kept.iter_mut().for_each(|kept| kept.trusted = false);
        self.reusable = Arc::default();
    }

    /// Describes a written generation, and opens its packs to be sure that they are all still there.
    pub(crate) fn describe(
        &mut self,
        draft: &Draft,
        written: Written,
        occasion: Occasion,
    ) -> Result<(Manifest, Packs), Failure> {
        let since_1970 =
            occasion.created.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let mut manifest = Manifest {
            generation: draft.pack.generation,
            created: since_1970.as_millis() as u64,
            mode: occasion.mode.to_string(),
            reason: occasion.reason.to_string(),
            notes: occasion.notes,
            packs: BTreeMap::new(),
            parts: written.parts,
        };
        manifest.note_dense(&written.dense);
        if let Some(place) = self.place {
            let follows = self.kept.iter().any(|kept| kept.complete);
            Place { follows, ..place }.add_to(&mut manifest.notes);
        }
        let mut lens: BTreeMap<PackId, u64> =
            self.kept.iter().flat_map(|kept| kept.manifest.packs.clone()).collect();
        lens.insert(draft.pack, written.pack_len);
        manifest.packs = manifest.chunks().map(|chunk| (chunk.pack, lens[&chunk.pack])).collect();
        match Packs::open(&*self.disk, &manifest) {
            Ok(packs) => Ok((manifest, packs)),
            Err(error) => {
                self.distrust();
                Err(Failure::Redo(format!("stored chunks are gone: {error}")))
            }
        }
    }

    /// How much of the arrays of `next` is in chunks that the newest generation does not have.
    pub(crate) fn changed_arrays(&self, next: &Manifest) -> Option<Bytes> {
        let old: HashSet<u128> =
            self.kept.last()?.manifest.chunks().map(|chunk| chunk.hash).collect();
        let chunks = next.parts.iter().flat_map(|part| &part.arrays).flatten();
        Some(
            chunks
                .filter(|chunk| !old.contains(&chunk.hash))
                .map(|chunk| Bytes::new(chunk.len.into()))
                .sum(),
        )
    }

    /// Makes a generation the newest. Follow it with [`Self::sweep`], whether or not it succeeds.
    ///
    /// One of several ranks has only a part of it, and keeps the older ones until [`Self::confirm`].
    pub(crate) fn commit(
        &mut self,
        draft: &Draft,
        manifest: Manifest,
        keep: NonZeroUsize,
    ) -> io::Result<()> {
        let temporary = Name::Draft(draft.pack).to_string();
        let file = self.disk.create(&temporary, Access::Buffered)?;
        file.write_at(&manifest.to_bytes(), 0)?;
        file.sync()?;
        // BeeGFS moves no open file to another folder, as the way through the gate does.
        drop(file);
        // The pack's name must be durable before a manifest can lead to it.
        self.disk.sync_names()?;
        self.disk.rename(&temporary, &Name::Manifest(manifest.generation).to_string())?;
        // Until this sync, a power cut can undo the rename.
        self.disk.sync_names()?;

        self.kept.push(Kept { manifest: Arc::new(manifest), trusted: true, complete: false });
        if self.place.is_none() {
            self.confirm(keep);
        }
        Ok(())
    }

    /// Gives up a generation that some rank has failed to save.
    pub(crate) fn abandon(&mut self, generation: u64) {
        self.kept.retain(|kept| kept.manifest.generation != generation);
    }

    /// Takes the newest generation to be complete, so that older ones can go.
    pub(crate) fn confirm(&mut self, keep: NonZeroUsize) {
        self.kept.last_mut().into_iter().for_each(|newest| newest.complete = true);
        self.kept.retain(|kept| kept.complete);
        self.kept.drain(..self.kept.len().saturating_sub(keep.get()));
        self.reusable = Arc::new(match self.kept.as_slice() {
            [only] if keep.get() == 1 => reuse::reusable(&only.manifest, None, self.latest),
            [.., base, newest] if base.trusted => {
                reuse::reusable(&base.manifest, Some(&newest.manifest), self.latest)
            }
            _ => Known::new(),
        });
    }

    /// Removes old and damaged generations, what failed saves left, and packs that nothing uses.
    ///
    /// A file that cannot pass the gate while it is open, as on BeeGFS, is left to a later sweep.
    pub(crate) fn sweep(&self) -> io::Result<()> {
        let is_kept = |name: &Name| {
            self.kept.iter().any(|Kept { manifest, .. }| match name {
                Name::Manifest(generation) => manifest.generation == *generation,
                Name::Pack(id) => manifest.packs.contains_key(id),
                Name::Draft(_) => false,
            })
        };
        remove_unless(&*self.disk, is_kept)?;
        // What rank 0 keeps says which generations there are. A chunk may serve several of them.
        let is_needed = |generation: &u64| is_kept(&Name::Manifest(*generation));
        for disk in &self.vacant {
            match generations(&**disk) {
                Ok(all) if !all.iter().any(is_needed) => remove_unless(&**disk, |_| false)?,
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}

fn remove_unless(disk: &dyn Disk, is_kept: impl Fn(&Name) -> bool) -> io::Result<()> {
    let (manifests, others): (Vec<Name>, Vec<Name>) = names(disk)?
        .into_iter()
        .filter(|name| !is_kept(name))
        .partition(|name| matches!(name, Name::Manifest(_)));
    let remove_all = |names: &[Name]| {
        names.iter().try_fold(true, |are_gone, name| match disk.remove(&name.to_string()) {
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => Ok(false),
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(are_gone),
        })
    };
    if remove_all(&manifests)? && !others.is_empty() {
        // No crash may bring back a manifest whose packs are gone.
        disk.sync_names()?;
        remove_all(&others)?;
    }
    Ok(())
}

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
#[cfg(test)]
mod tests;
pub(crate) mod write;

use std::collections::{BTreeMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::SystemTime;

use rt_core::Bytes;

use self::disk::{Access, Disk};
use self::manifest::{Manifest, PackId, Unreadable};
use self::names::Name;
use self::read::{Packs, Prepared};
use self::reuse::Known;
use self::write::{Draft, Written};
use crate::error::Failure;
use crate::part::Label;
use crate::ranks::Place;
use crate::{Mode, Notes, Reason};

/// What a manifest says about the occasion of its checkpoint.
pub(crate) struct Occasion {
    pub(crate) created: SystemTime,
    pub(crate) mode: Mode,
    pub(crate) reason: Reason,
    pub(crate) notes: Notes,
}

/// A generation whose every chunk has been checked.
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

impl From<io::Error> for Unusable {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{InvalidData, IsADirectory, NotFound, UnexpectedEof};
        if matches!(error.kind(), InvalidData | IsADirectory | NotFound | UnexpectedEof)
            || matches!(error.raw_os_error(), Some(libc::EIO | libc::EBADMSG | libc::EUCLEAN))
        {
            Self::Damaged(error.to_string())
        } else {
            Self::Io(error)
        }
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
}

impl Store {
    /// Opens the store. Call [`Self::restore`] before the first commit, or all in it is swept away.
    pub(crate) fn open(disk: Arc<dyn Disk>) -> io::Result<Self> {
        let latest = names(&*disk)?.into_iter().map(Name::generation).max().unwrap_or(0);
        let token = RandomState::new().hash_one(std::process::id()) as u32;
        Ok(Self { disk, kept: Vec::new(), latest, token, place: None, reusable: Arc::default() })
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
        let manifest = Arc::new(read_manifest(&*self.disk, generation)?);
        let packs = Packs::open(&*self.disk, &manifest)?;
        let dense = manifest.dense();
        let parts = (manifest.parts.iter().enumerate())
            .map(|(at, part)| Ok((part.label.clone(), packs.prepare(part, dense.contains(&at))?)))
            .collect::<io::Result<_>>()?;
        self.kept = generations(&*self.disk)?
            .into_iter()
            .filter(|&older| older < generation)
            .filter_map(|older| read_manifest(&*self.disk, older).ok())
            .map(|older| Kept { manifest: Arc::new(older), trusted: false, complete: true })
            .chain([Kept { manifest: Arc::clone(&manifest), trusted: true, complete: true }])
            .collect();
        Ok(Loaded { manifest, packs, parts })
    }

    pub(crate) fn newest(&self) -> io::Result<Option<(Arc<Manifest>, Packs)>> {
        let open =
            |kept: &Kept| Ok((kept.manifest.clone(), Packs::open(&*self.disk, &kept.manifest)?));
        self.kept.last().map(open).transpose()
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
        let (manifests, others): (Vec<Name>, Vec<Name>) = names(&*self.disk)?
            .into_iter()
            .filter(|name| !is_kept(name))
            .partition(|name| matches!(name, Name::Manifest(_)));
        let remove_all = |names: &[Name]| {
            names.iter().try_fold(true, |are_gone, name| {
                match self.disk.remove(&name.to_string()) {
                    Err(error) if error.kind() == io::ErrorKind::ResourceBusy => Ok(false),
                    Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
                    _ => Ok(are_gone),
                }
            })
        };
        if remove_all(&manifests)? && !others.is_empty() {
            // No crash may bring back a manifest whose packs are gone.
            self.disk.sync_names()?;
            remove_all(&others)?;
        }
        Ok(())
    }
}

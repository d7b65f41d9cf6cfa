//! Looks into checkpoints without the program's types, and without locking their folder.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rt_core::Bytes;
use serde::de::DeserializeOwned;
use serde_json::json;

pub use crate::codec::ArrayView;
use crate::folder::{CHECKPOINTS, rank_dir};
pub use crate::part::Kind;
use crate::ranks::Place;
use crate::regions::Stored;
use crate::store::disk::RealDisk;
use crate::store::manifest::Manifest;
use crate::store::names::Name;
use crate::store::read::Packs;
use crate::store::{self, Unusable};
use crate::{Error, Notes, codec};

const RETRIES: usize = 3;

/// What a checkpoint says about itself.
#[derive(Clone, Debug)]
pub struct Summary {
    /// Its number.
    pub generation: u64,
    /// When the cut was made.
    pub created: SystemTime,
    /// How it was taken: `fork`, `copy` or `serial`.
    pub mode: String,
    /// What asked for it, as [`Reason`](crate::Reason) prints.
    pub reason: String,
    /// What the host stored with it.
    pub notes: Notes,
    /// The size of all that it holds.
    pub size: Bytes,
    /// What it added to the folder.
    pub written: Bytes,
    /// How many ranks saved it: 1 for a single process.
    pub ranks: u32,
    /// Its states, channels and files.
    pub parts: Vec<Part>,
}

/// One state, channel or file in a checkpoint.
#[derive(Clone, Debug)]
pub struct Part {
    /// Which of the three it is.
    pub kind: Kind,
    /// The name or path that the program gave.
    pub name: String,
    /// The rank that saved it.
    pub rank: u32,
    /// Its encoded size.
    pub size: Bytes,
}

impl Summary {
    pub(crate) fn of(manifest: &Manifest) -> Self {
        let place = Place::of(&manifest.notes);
        let part = |part: &store::manifest::Part| Part {
            rank: place.rank,
            kind: part.label.kind,
            name: part.label.name.clone(),
            size: part.size(),
        };
        Self {
            generation: manifest.generation,
            created: SystemTime::UNIX_EPOCH + Duration::from_millis(manifest.created),
            mode: manifest.mode.clone(),
            reason: manifest.reason.clone(),
            notes: manifest.notes.clone(),
            size: manifest.size(),
            written: manifest.written(),
            ranks: place.count,
            parts: manifest.parts.iter().map(part).collect(),
        }
    }

    fn add(&mut self, other: Self) {
        (self.size, self.written) = (self.size + other.size, self.written + other.written);
        self.parts.extend(other.parts);
    }
}

/// One generation in a folder.
#[derive(Debug)]
pub struct Generation {
    /// Its number.
    pub number: u64,
    /// What it says about itself, unless that part of it is damaged.
    pub summary: Option<Summary>,
    /// What is wrong with it. `None` means that every chunk matched its checksum.
    pub damage: Option<String>,
    /// The ranks that have not committed their parts. No run resumes from it unless there is none.
    pub lacking: Vec<u32>,
}

/// Reads and checks every generation in a run's folder, or in a folder of checkpoints that was set
/// aside or copied. The newest comes last. The run may be going on meanwhile.
///
/// The parts of several ranks are taken together.
pub fn verify(dir: &Path) -> Result<Vec<Generation>, Error> {
    let disk = store_in(dir);
    let look = || again_if_stale(|| verify_ranks(dir));
    let mut all = look()?;
    // A running job may have removed a generation between the looks at one rank and at the next.
    for _ in 0..RETRIES {
        let now = store::generations(&disk).unwrap_or_default();
        if all.iter().all(|it| it.lacking.is_empty() || now.contains(&it.number)) {
            break;
        }
        all = look()?;
    }
    Ok(all)
}

/// Whether a run's folder holds a checkpoint, whole or not.
pub fn has_checkpoints(dir: &Path) -> bool {
    store::generations(&store_in(dir)).is_ok_and(|all| !all.is_empty())
}

/// On NFS, an open file is lost when a job on another machine removes it.
fn again_if_stale<T>(mut look: impl FnMut() -> Result<T, Error>) -> Result<T, Error> {
    let is_final = |result: &Result<T, Error>| {
        let stale = io::ErrorKind::StaleNetworkFileHandle;
        !matches!(result, Err(Error::Io { source, .. }) if source.kind() == stale)
    };
    std::iter::repeat_with(&mut look).take(RETRIES).find(is_final).unwrap_or_else(look)
}

fn verify_ranks(dir: &Path) -> Result<Vec<Generation>, Error> {
    let mut all = verify_store(dir)?;
    let ranks =
        |it: &Generation| it.summary.as_ref().filter(|it| leads(it)).map_or(1, |it| it.ranks);
    let count = all.iter().map(ranks).max().unwrap_or(1);
    let has = |it: &Generation, rank| it.summary.is_none() || rank < ranks(it);
    for damage in all.iter_mut().filter(|_| count > 1).filter_map(|it| it.damage.as_mut()) {
        damage.insert_str(0, "rank 0: ");
    }
    for rank in 1..count {
        let dir = rank_dir(dir, rank);
        let mut theirs = if dir.exists() { verify_store(&dir)? } else { Vec::new() };
        for generation in all.iter_mut().filter(|it| has(it, rank)) {
            let Some(part) = theirs.iter_mut().find(|it| it.number == generation.number) else {
                generation.lacking.push(rank);
                continue;
            };
            let damage = part.damage.take().map(|cause| format!("rank {rank}: {cause}"));
            generation.damage = generation.damage.take().or(damage);
            if let Some((whole, part)) = generation.summary.as_mut().zip(part.summary.take()) {
                whole.add(part);
            }
        }
    }
    Ok(all)
}

/// Whether it is rank 0's. The folder of another rank is looked at by itself.
fn leads(summary: &Summary) -> bool {
    Place::of(&summary.notes).rank == 0
}

fn verify_store(dir: &Path) -> Result<Vec<Generation>, Error> {
    let disk = store_in(dir);
    let list = || store::generations(&disk).map_err(Error::io("list", &disk.dir));
    // All are opened first, so that a job on this machine cannot remove them while they are read.
    let (numbers, opened) = loop {
        let numbers = list()?;
        let open = |&number: &u64| {
            store::read_manifest(&disk, number)
                .map(|manifest| (Packs::open(&disk, &manifest), manifest))
        };
        let opened: Vec<_> = numbers.iter().map(open).collect();
        if opened.iter().all(|result| matches!(result, Ok((Ok(_), _)))) || numbers == list()? {
            break (numbers, opened);
        }
    };
    let check = |(number, opened): (u64, Result<(io::Result<Packs>, Manifest), Unusable>)| {
        let summary = opened.as_ref().ok().map(|(_, manifest)| Summary::of(manifest));
        let checked = opened.and_then(|(packs, manifest)| {
            let packs = packs?;
            Ok(manifest.parts.iter().try_for_each(|part| packs.verify(part))?)
        });
        let damage = match checked {
            Ok(()) => None,
            Err(Unusable::Damaged(cause)) => Some(cause),
            Err(other) => return Err(unusable(&disk.dir, number, other)),
        };
        Ok(Generation { number, summary, damage, lacking: Vec::new() })
    };
    numbers.into_iter().zip(opened).map(check).collect()
}

/// One open generation, whose parts can be exported.
pub struct Image {
    dir: PathBuf,
    manifest: Manifest,
    packs: Packs,
}

impl Image {
    /// Opens a generation of the folder that [`verify`] takes.
    pub fn open(dir: &Path, generation: u64) -> Result<Self, Error> {
        let disk = store_in(dir);
        let (packs, manifest) = store::read_manifest(&disk, generation)
            .and_then(|manifest| Ok((Packs::open(&disk, &manifest)?, manifest)))
            .map_err(|cause| unusable(&disk.dir, generation, cause))?;
        Ok(Self { dir: disk.dir, manifest, packs })
    }

    /// The other ranks' shares of the generation, one at a time. `dir` is as for [`Self::open`].
    pub fn of_other_ranks(&self, dir: &Path) -> impl Iterator<Item = Result<Self, Error>> {
        let summary = self.summary();
        let count = if leads(&summary) { summary.ranks } else { 1 };
        (1..count).map(move |rank| Self::open(&rank_dir(dir, rank), summary.generation))
    }

    /// What it says about itself.
    pub fn summary(&self) -> Summary {
        Summary::of(&self.manifest)
    }

    /// Writes a part as JSON. Each [`Array`](crate::Array) goes to `array`, and the JSON holds the
    /// text that this returns, such as the name of a file.
    pub fn write_json(
        &self,
        part: &Part,
        out: &mut dyn Write,
        array: &mut dyn FnMut(ArrayView<'_>) -> io::Result<String>,
    ) -> Result<(), Error> {
        self.stored(part)
            .and_then(|stored| match self.packs.holds_regions(stored)? {
                true => self.write_regions(stored, out, array),
                false => codec::to_json(&mut self.packs.stream(stored), out, array)
                    .map_err(io::Error::other),
            })
            .map_err(Error::io("export a checkpoint of", &self.dir))
    }

    /// Writes an object with an entry for each region.
    fn write_regions(
        &self,
        part: &store::manifest::Part,
        out: &mut dyn Write,
        array: &mut dyn FnMut(ArrayView<'_>) -> io::Result<String>,
    ) -> io::Result<()> {
        let mut entries = serde_json::Map::new();
        for region in Stored::all(&self.packs, part)? {
            let mut entry = region.view(&self.packs, |view| {
                let ArrayView { dtype, shape, is_column_major, .. } = view;
                let order = if is_column_major { "F" } else { "C" };
                Ok(json!({ "array": array(view)?, "dtype": dtype, "shape": shape, "order": order }))
            })?;
            if let Some(placement) = region.placement() {
                entry["part"] = json!(placement);
            }
            entries.insert(region.name, entry);
        }
        Ok(serde_json::to_writer(out, &entries)?)
    }

    /// Decodes a part as the program that saved it would.
    ///
    /// # Errors
    /// [`Error::StateChanged`] if it is no `T`.
    pub fn read<T: DeserializeOwned>(&self, part: &Part) -> Result<T, Error> {
        let stored = self.stored(part).map_err(Error::io("read a checkpoint of", &self.dir))?;
        codec::decode(&mut self.packs.stream(stored))
            .map_err(|error| Error::of_restore(&part.name, error))
    }

    fn stored(&self, part: &Part) -> io::Result<&store::manifest::Part> {
        let mut parts = self.manifest.parts.iter();
        parts
            .find(|stored| stored.label.kind == part.kind && stored.label.name == part.name)
            .ok_or_else(|| io::Error::other(format!("it has no part {:?}", part.name)))
    }
}

fn store_in(dir: &Path) -> RealDisk {
    let nested = dir.join(CHECKPOINTS);
    RealDisk::for_reading(if nested.is_dir() { nested } else { dir.to_owned() })
}

fn unusable(dir: &Path, generation: u64, cause: Unusable) -> Error {
    let path = dir.join(Name::Manifest(generation).to_string());
    match cause {
        Unusable::Newer(version) => Error::NewerFormat { path, version },
        Unusable::Io(error) => Error::io("read", &path)(error),
        Unusable::Damaged(cause) => Error::io("read", &path)(io::Error::other(cause)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_stale_file_is_looked_at_again_and_not_for_ever() {
        let looks_until_the_end = |errno, failures| {
            let mut looks = 0;
            let result = again_if_stale(|| {
                looks += 1;
                let cause = Unusable::from(io::Error::from_raw_os_error(errno));
                if looks > failures { Ok(()) } else { Err(unusable(Path::new(""), 1, cause)) }
            });
            (result.is_ok(), looks)
        };
        assert_eq!(looks_until_the_end(libc::ESTALE, 1), (true, 2));
        assert_eq!(looks_until_the_end(libc::ESTALE, 99), (false, RETRIES + 1));
        assert_eq!(looks_until_the_end(libc::EACCES, 1), (false, 1));
    }
}

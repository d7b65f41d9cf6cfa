//! Any rank's part of a generation, opened to be read: [`Share`].

use std::io;
use std::path::Path;

use super::disk::RealDisk;
use super::manifest::Manifest;
use super::names::Name;
use super::read::{Packs, damage};
use super::{Unusable, read_manifest};
use crate::folder::{CHECKPOINTS, rank_dir};

pub(crate) struct Share {
    pub(crate) manifest: Manifest,
    pub(crate) packs: Packs,
}

impl Share {
    /// Whether the rank may have committed it. `run` is the run's folder.
    pub(crate) fn exists(run: &Path, rank: u32, generation: u64) -> bool {
        let manifest = disk(run, rank).dir.join(Name::Manifest(generation).to_string());
        manifest.try_exists().unwrap_or(true)
    }

    pub(crate) fn generations(run: &Path, rank: u32) -> io::Result<Vec<u64>> {
        super::generations(&disk(run, rank))
    }

    pub(crate) fn try_open(run: &Path, rank: u32, generation: u64) -> Result<Self, Unusable> {
        let disk = disk(run, rank);
        let manifest = read_manifest(&disk, generation)?;
        Ok(Self { packs: Packs::open(&disk, &manifest)?, manifest })
    }

    /// Like [`Self::try_open`], where it is all one why that fails.
    pub(crate) fn open(run: &Path, rank: u32, generation: u64) -> io::Result<Self> {
        Self::try_open(run, rank, generation).map_err(|unusable| match unusable {
            Unusable::Io(error) => error,
            Unusable::Damaged(cause) => damage(cause),
            Unusable::Newer(version) => damage(format!("it has format version {version}")),
        })
    }
}

fn disk(run: &Path, rank: u32) -> RealDisk {
    RealDisk::for_reading(rank_dir(run, rank).join(CHECKPOINTS))
}

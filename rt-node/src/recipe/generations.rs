//! Checksummed copies of a program's whole saves, and what is known of its last try: [`Store`].
//!
//! A generation is a numbered folder. It counts once it has its manifest, which is written last.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rt_control::Time;
use rt_policy::recipe::LastTry;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3;

use super::files::{Listing, Stamp};
use crate::Error;
use crate::stored::{self, Durability};

/// So many generations are kept.
const KEPT: usize = 2;
const MANIFEST: &str = "manifest.json";

/// What one try leaves for the next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct State {
    pub(crate) last: LastTry,
    /// A digest of the input from which the saves were made.
    pub(crate) input: Option<u64>,
    /// The save that a stop has left.
    pub(crate) left: Listing,
    /// How long the last stop took.
    pub(crate) stop_s: Option<f64>,
    /// The host, the id and the start of the first process, until it is seen to end.
    pub(crate) process: Option<(Option<String>, u32, u64)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Generation {
    pub(crate) number: u64,
    pub(crate) time: Time,
    /// Each has its place in this list as the name of its copy.
    files: Vec<Kept>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Kept {
    path: PathBuf,
    stamp: Stamp,
    checksum: u64,
}

impl Generation {
    /// The save as it was when it was copied.
    pub(crate) fn listing(&self) -> Listing {
        self.files.iter().map(|file| (file.path.clone(), file.stamp)).collect()
    }

    /// Whether the files of `listing` hold just what it does.
    pub(super) fn equals(&self, listing: &Listing) -> bool {
        let is_equal = |file: &Kept| {
            listing.get(&file.path).is_some_and(|now| now.len == file.stamp.len)
                && checksum(&file.path).is_ok_and(|now| now == file.checksum)
        };
        listing.len() == self.files.len() && self.files.iter().all(is_equal)
    }

    pub(crate) fn holds_the_same_as(&self, other: &Self) -> bool {
        let content = |file: &Kept| (file.path.clone(), file.checksum);
        self.files.iter().map(content).eq(other.files.iter().map(content))
    }
}

/// Gives the checksum of what it has passed on.
fn pass_on(path: &Path, mut sink: impl Write) -> io::Result<u64> {
    let (mut source, mut hasher, mut buffer) = (File::open(path)?, Xxh3::new(), vec![0; 1 << 18]);
    while let count @ 1.. = source.read(&mut buffer)? {
        hasher.update(&buffer[..count]);
        sink.write_all(&buffer[..count])?;
    }
    Ok(hasher.digest())
}

pub(super) fn checksum(path: &Path) -> io::Result<u64> {
    pass_on(path, io::sink())
}

/// Other users must not read here what the folder of the saves may hide from them.
fn make_private(dir: &Path) -> io::Result<()> {
    dir.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

/// Moves the files of `listing` into the new folder `to`.
pub(super) fn set_aside(listing: &Listing, to: &Path) -> io::Result<()> {
    make_private(to)?;
    for path in listing.keys() {
        let names = path.components().filter(|it| matches!(it, std::path::Component::Normal(_)));
        let place = to.join(PathBuf::from_iter(names));
        place.parent().map_or(Ok(()), fs::create_dir_all)?;
        match rt_host::move_file(path, &place) {
            Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
                fs::copy(path, &place).and_then(|_| fs::remove_file(path))?;
            }
            moved => moved?,
        }
    }
    Ok(())
}

/// The folder `recipe-saves` of a run.
#[derive(Clone, Debug)]
pub(crate) struct Store(PathBuf);

impl Store {
    pub(crate) fn of(run: &Path) -> Self {
        Self(run.join("recipe-saves"))
    }

    /// Whether a try in this folder has had a recipe.
    pub(crate) fn exists(&self) -> bool {
        self.0.exists()
    }

    pub(super) fn state(&self) -> Result<State, Error> {
        stored::read(&self.0.join("state.json")).map(Option::unwrap_or_default)
    }

    pub(crate) fn store(&self, state: &State) -> Result<(), Error> {
        make_private(&self.0).map_err(Error::of(format!("make {:?}", self.0)))?;
        stored::write(&self.0.join("state.json"), state, Durability::Synced)
    }

    /// The numbers of its folders, the highest first.
    fn numbers(&self) -> Vec<u64> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let mut all =
            Vec::from_iter(entries.filter_map(|it| it.file_name().to_str()?.parse().ok()));
        all.sort_unstable_by(|a: &u64, b| b.cmp(a));
        all
    }

    fn folder(&self, number: u64) -> PathBuf {
        self.0.join(number.to_string())
    }

    /// The newest comes first.
    pub(crate) fn generations(&self) -> impl Iterator<Item = Generation> {
        let read = |number| stored::read(&self.folder(number).join(MANIFEST)).ok().flatten();
        self.numbers().into_iter().filter_map(read)
    }

    pub(super) fn is_intact(&self, generation: &Generation) -> bool {
        let dir = self.folder(generation.number);
        let mut files = generation.files.iter().enumerate();
        files.all(|(at, file)| {
            checksum(&dir.join(at.to_string())).is_ok_and(|it| it == file.checksum)
        })
    }

    /// Copies the files of `listing`. It gives no generation unless that `is_unchanged` afterwards.
    pub(crate) fn keep(
        &self,
        listing: &Listing,
        is_unchanged: impl Fn() -> bool,
    ) -> Result<Option<Generation>, Error> {
        let number = self.numbers().first().map_or(1, |highest| highest + 1);
        let dir = self.folder(number);
        let copy = |(at, (path, &stamp)): (usize, (&PathBuf, &Stamp))| {
            let target = File::create(dir.join(at.to_string()))?;
            let checksum = pass_on(path, &target)?;
            target.sync_data().map(|()| Kept { path: path.clone(), stamp, checksum })
        };
        let made = make_private(&self.0).and_then(|()| fs::create_dir(&dir));
        let files = made.and_then(|()| listing.iter().enumerate().map(copy).collect());
        let kept = match files {
            _ if !is_unchanged() => Ok(None),
            Err(error) => Err(Error::of(format!("keep a copy of the save in {dir:?}"))(error)),
            Ok(files) => {
                let generation = Generation { number, time: Time::now(), files };
                stored::write(&dir.join(MANIFEST), &generation, Durability::Synced)
                    .map(|()| Some(generation))
            }
        };
        self.retain(&Vec::from_iter(self.generations().take(KEPT).map(|it| it.number)));
        kept
    }

    /// Removes all generations but these.
    pub(crate) fn retain(&self, kept: &[u64]) {
        for number in self.numbers().into_iter().filter(|number| !kept.contains(number)) {
            _ = fs::remove_dir_all(self.folder(number));
        }
    }

    /// Puts `generation` in the place of the files of `torn`, and gives the folder to which those have moved.
    pub(super) fn restore(&self, generation: &Generation, torn: &Listing) -> io::Result<PathBuf> {
        let aside = self.0.join("torn");
        _ = fs::remove_dir_all(&aside);
        set_aside(torn, &aside)?;
        for (at, file) in generation.files.iter().enumerate() {
            file.path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::copy(self.folder(generation.number).join(at.to_string()), &file.path)?;
        }
        Ok(aside)
    }
}

#[test]
fn a_folder_of_version_1_is_read() {
    let store = Store::of(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples/recipe-v1").as_ref());
    let (state, generation) = (store.state().unwrap(), store.generations().next().unwrap());
    assert_eq!((state.last, &state.left), (LastTry::Stopped, &generation.listing()));
    assert!(store.is_intact(&generation) && state.input.is_some());
}

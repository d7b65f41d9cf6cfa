//! The JSON that a supervisor or an attendant leaves for a later one, inside an envelope with its version.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rt_core::text::printable;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::Error;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    content: T,
}

/// Whether a file must survive a power cut.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Durability {
    Synced,
    Cached,
}

pub(crate) fn encode(content: &impl Serialize) -> io::Result<Vec<u8>> {
    encode_as(VERSION, content)
}

/// For a format that has had several versions.
pub(crate) fn encode_as(version: u32, content: &impl Serialize) -> io::Result<Vec<u8>> {
    Ok(serde_json::to_vec(&Stored { version, content })?)
}

/// The error is of the kind [`ErrorKind::Unsupported`] for another version.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    decode_up_to(VERSION, bytes)
}

pub(crate) fn decode_up_to<T: DeserializeOwned>(newest: u32, bytes: &[u8]) -> io::Result<T> {
    match parse::<IgnoredAny>(bytes)?.version {
        version if (1..=newest).contains(&version) => Ok(parse(bytes)?.content),
        other => {
            let cause = format!("it has format version {other}; upgrade qoe");
            Err(io::Error::new(ErrorKind::Unsupported, cause))
        }
    }
}

/// serde quotes an unknown name as it is, with any control characters.
fn parse<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<Stored<T>> {
    serde_json::from_slice(bytes)
        .map_err(|error| io::Error::new(ErrorKind::InvalidData, printable(error)))
}

/// A hash that is the same in every build, and so can be stored.
pub(crate) fn digest(value: &impl Serialize) -> u64 {
    xxh3_64(&serde_json::to_vec(value).unwrap_or_default())
}

/// `None` if there is no such file.
pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Error> {
    read_up_to(VERSION, path)
}

pub(crate) fn read_up_to<T: DeserializeOwned>(
    newest: u32,
    path: &Path,
) -> Result<Option<T>, Error> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => bytes
            .and_then(|bytes| decode_up_to(newest, &bytes))
            .map(Some)
            .map_err(Error::of(format!("read {path:?}"))),
    }
}

/// Whether that is why [`read`] has failed.
pub(crate) fn is_of_another_version(error: &Error) -> bool {
    matches!(error, Error::System { source, .. } if source.kind() == ErrorKind::Unsupported)
}

/// Replaces the file atomically. Only its owner may read it, since an environment holds secrets.
pub(crate) fn write(path: &Path, content: &impl Serialize, need: Durability) -> Result<(), Error> {
    write_bytes(path, &encode(content).map_err(Error::of(format!("write {path:?}")))?, need)
}

pub(crate) fn write_bytes(path: &Path, bytes: &[u8], need: Durability) -> Result<(), Error> {
    let replace = || -> io::Result<()> {
        let temporary = path.with_added_extension("new");
        let mut options = File::options();
        let mut file =
            options.write(true).create(true).truncate(true).mode(0o600).open(&temporary)?;
        file.write_all(bytes)?;
        if need == Durability::Cached {
            return fs::rename(temporary, path);
        }
        file.sync_data()?;
        fs::rename(temporary, path)?;
        sync_folder(path.parent().unwrap_or(path))
    };
    replace().map_err(Error::of(format!("write {path:?}")))
}

/// A file system that has no such call, as some of CIFS and FUSE, says EINVAL.
fn sync_folder(dir: &Path) -> io::Result<()> {
    match File::open(dir)?.sync_all() {
        Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(()),
        synced => synced,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_that_cannot_be_synced_needs_no_sync() {
        assert!(File::open("/proc").unwrap().sync_all().is_err());
        sync_folder("/proc".as_ref()).unwrap();
    }
}

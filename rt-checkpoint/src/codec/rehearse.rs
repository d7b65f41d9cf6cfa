//! Proves that a saved state comes back, while the program can still be told that it does not.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::digest::Digest;
use super::error::{Error, Kind};
use super::reader::Reader;
use super::tally::{Place, Tally};
use super::{Source, decode, handover, ser};

/// Decodes what `open` gives as a `T`, and checks that this would be saved as the same again.
///
/// Maps and sequences may change their order. Large arrays are compared by type and length only,
/// so the source may give zeroed mappings. Needs memory for the decoded `T`, and little else;
/// its large arrays are not charged to the program.
pub(crate) fn rehearse<'s, T: Serialize + DeserializeOwned>(
    open: &dyn Fn() -> Box<dyn Source + 's>,
) -> Result<(), Error> {
    let _rehearsal = handover::Rehearsal::begin();
    compare::<T>(open).map_err(|error| match error {
        Error::Value { path, message, kind } => {
            Error::Value { path, kind, message: format!("would not come back as it is: {message}") }
        }
        Error::Io(_) => error,
    })
}

fn compare<'s, T: Serialize + DeserializeOwned>(
    open: &dyn Fn() -> Box<dyn Source + 's>,
) -> Result<(), Error> {
    let restored: T = decode(&mut *open())?;
    if digest_of_saved(&mut *open(), None)? == digest_of(&restored, None)? {
        return Ok(());
    }
    let mut tally = Tally::new();
    digest_of_saved(&mut *open(), Some(&mut tally))?;
    tally.turn_to_restored();
    digest_of(&restored, Some(&mut tally))?;
    Err(tally.difference(Place::ROOT).of(Kind::Changed).into())
}

fn digest_of_saved(source: &mut dyn Source, tally: Option<&mut Tally>) -> Result<u64, Error> {
    let mut digest = Digest::new(tally);
    Reader::read_whole(source, |reader, tag| digest.read(reader, tag))?;
    Ok(digest.finish())
}

fn digest_of<T: Serialize>(value: &T, tally: Option<&mut Tally>) -> Result<u64, Error> {
    let (digest, outcome) = ser::serialize(value, Digest::new(tally));
    outcome?;
    Ok(digest.finish())
}

//! The encoding of states, for a value that passes between two processes of one build.
//!
//! Every value comes back bit for bit. The bytes are not for storing: another release may refuse them.
//!
//! ```
//! use rt_checkpoint::value;
//!
//! let sent: Option<Option<f64>> = Some(None);
//! let bytes = value::to_bytes(&sent, rt_core::Bytes::mib(1))?.expect("it is small");
//! assert_eq!(value::from_bytes::<Option<Option<f64>>>(&bytes)?, sent);
//! # Ok::<(), value::Error>(())
//! ```

use std::io::{self, Read};

use rt_core::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::codec::{self, Sink, Source, no_such_array};
use crate::mapping::Mapping;

/// Why a value could not be encoded or decoded. The message names the field.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(codec::Error);

/// Encodes `value`, or gives `None` as soon as that takes more than `limit`.
///
/// # Errors
/// If its `Serialize` fails, or it nests too deeply.
pub fn to_bytes<T: Serialize + ?Sized>(value: &T, limit: Bytes) -> Result<Option<Vec<u8>>, Error> {
    let limit = usize::try_from(limit.get()).unwrap_or(usize::MAX);
    let mut sink = Gathered { body: Vec::new(), arrays: Vec::new(), lengths: Vec::new(), limit };
    match codec::encode(value, &mut sink) {
        Ok(_) => {}
        Err(codec::Error::Io(_)) => return Ok(None),
        Err(error) => return Err(Error(error)),
    }
    // The body, each large array, the length of each of those, and their number.
    let Gathered { mut body, arrays, lengths, .. } = sink;
    body.extend(arrays);
    body.extend(lengths.iter().chain([&lengths.len()]).flat_map(|&n| (n as u64).to_le_bytes()));
    Ok(Some(body).filter(|bytes| bytes.len() <= limit))
}

/// Decodes what [`to_bytes`] gave.
///
/// # Errors
/// If the bytes are malformed, or those of another type.
pub fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    let cut_short = || Error(codec::Error::Io(io::Error::other("the value is cut short")));
    codec::decode(&mut Lying::new(bytes).ok_or_else(cut_short)?).map_err(Error)
}

/// A hash of all of `value` but the order of its maps, with the names of its types and fields. It can be
/// stored: every release gives the same.
///
/// # Errors
/// As for [`to_bytes`].
pub fn fingerprint<T: Serialize + ?Sized>(value: &T) -> Result<u64, Error> {
    codec::fingerprint(value).map_err(Error)
}

struct Gathered {
    body: Vec<u8>,
    arrays: Vec<u8>,
    lengths: Vec<usize>,
    limit: usize,
}

impl Gathered {
    fn admit(&self, bytes: &[u8]) -> io::Result<()> {
        let fits = self.body.len() + self.arrays.len() + bytes.len() <= self.limit;
        if fits { Ok(()) } else { Err(io::ErrorKind::FileTooLarge.into()) }
    }
}

impl Sink for Gathered {
    fn body(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.admit(bytes).map(|()| self.body.extend_from_slice(bytes))
    }

    fn array(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.lengths.push(bytes.len());
        self.admit(bytes).map(|()| self.arrays.extend_from_slice(bytes))
    }
}

struct Lying<'a> {
    body: &'a [u8],
    arrays: Vec<&'a [u8]>,
}

impl<'a> Lying<'a> {
    fn new(mut body: &'a [u8]) -> Option<Self> {
        let mut last_number = || {
            let (rest, number) = body.split_last_chunk()?;
            body = rest;
            usize::try_from(u64::from_le_bytes(*number)).ok()
        };
        let lengths: Vec<usize> =
            (0..last_number()?).map(|_| last_number()).collect::<Option<_>>()?;
        let last_array = |len| body.split_off(body.len().checked_sub(len)?..);
        let mut arrays: Vec<_> = lengths.into_iter().map(last_array).collect::<Option<_>>()?;
        arrays.reverse();
        Some(Self { body, arrays })
    }
}

impl Source for Lying<'_> {
    fn body(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.body.read(buffer)
    }

    fn array(&mut self, index: usize) -> io::Result<Mapping> {
        let bytes = self.arrays.get(index).ok_or_else(|| no_such_array(index))?;
        let mut mapping = Mapping::zeroed(bytes.len())?;
        mapping.copy_from_slice(bytes);
        Ok(mapping)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::Array;

    fn arrays(last: u8) -> Vec<Array<u8>> {
        [vec![1; 1 << 20], vec![2; 3], vec![last; 3 << 19]].map(Array::from).into()
    }

    #[test]
    fn large_arrays_come_back_and_count_against_the_limit() {
        let bytes = to_bytes(&arrays(3), Bytes::mib(3)).unwrap().unwrap();
        let back: Vec<Array<u8>> = from_bytes(&bytes).unwrap();
        assert!(back.iter().map(|array| &array[..]).eq(arrays(3).iter().map(|array| &array[..])));
        assert_eq!(to_bytes(&arrays(3), Bytes::mib(2)).unwrap(), None);
        assert!(from_bytes::<Vec<Array<u8>>>(&bytes[..bytes.len() - 1]).is_err());
    }

    #[test]
    fn a_fingerprint_ignores_the_order_of_maps_and_nothing_else() {
        let map = || HashMap::<u8, u8>::from_iter((0..50).zip(1..));
        assert_eq!(hash(map()), hash(map()));
        assert_ne!(hash(vec![1, 2]), hash(vec![2, 1]));
        assert_ne!(hash(arrays(3)), hash(arrays(4)));
    }

    #[test]
    fn a_fingerprint_stays_what_it_was_when_it_was_stored() {
        #[derive(Serialize)]
        enum Case {
            Plate { name: &'static str, load: Option<f64>, holes: HashMap<u8, (i128, char)> },
        }
        let holes = HashMap::from([(1, (-1, 'a')), (2, (7, 'b'))]);
        let case = Case::Plate { name: "top", load: Some(0.5), holes };
        assert_eq!(hash((case, arrays(3))), 12_365_621_077_787_228_068);
    }

    fn hash(value: impl Serialize) -> u64 {
        fingerprint(&value).unwrap()
    }
}

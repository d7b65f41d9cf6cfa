//! The encoding of states, for a value that passes between two processes of one build.
//!
//! The bytes are the body, each large array, the length of each of those, and their number. They are
//! not stored, so they have no version of their own. An error is a message that names the field.

use std::io::{self, Read};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::codec::{self, Sink, Source};
use crate::part::no_such_array;
use crate::region::Region;

/// Encodes `value`, or gives `None` as soon as that takes more than `limit` bytes.
pub fn to_bytes<T: Serialize + ?Sized>(value: &T, limit: usize) -> Result<Option<Vec<u8>>, String> {
    let mut sink = Gathered { body: Vec::new(), arrays: Vec::new(), lengths: Vec::new(), limit };
    match codec::encode(value, &mut sink) {
        Ok(_) => {}
        Err(codec::Error::Io(_)) => return Ok(None),
        Err(error) => return Err(error.to_string()),
    }
    let Gathered { mut body, arrays, lengths, .. } = sink;
    body.extend(arrays);
    body.extend(lengths.iter().chain([&lengths.len()]).flat_map(|&n| (n as u64).to_le_bytes()));
    Ok(Some(body).filter(|bytes| bytes.len() <= limit))
}

/// Decodes what [`to_bytes`] gave.
pub fn from_bytes<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let mut source = Lying::new(bytes).ok_or("the value is cut short")?;
    codec::decode(&mut source).map_err(|error| error.to_string())
}

/// A hash of all of `value` but the order of its maps. It is stored, and so must stay as it is.
pub fn fingerprint<T: Serialize + ?Sized>(value: &T) -> Result<u64, String> {
    codec::fingerprint(value).map_err(|error| error.to_string())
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

    fn array(&mut self, index: usize) -> io::Result<Region> {
        let bytes = self.arrays.get(index).ok_or_else(|| no_such_array(index))?;
        let mut region = Region::zeroed(bytes.len())?;
        region.copy_from_slice(bytes);
        Ok(region)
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
        let bytes = to_bytes(&arrays(3), 3 << 20).unwrap().unwrap();
        let back: Vec<Array<u8>> = from_bytes(&bytes).unwrap();
        assert!(back.iter().map(|array| &array[..]).eq(arrays(3).iter().map(|array| &array[..])));
        assert_eq!(to_bytes(&arrays(3), 2 << 20), Ok(None));
        assert!(from_bytes::<Vec<Array<u8>>>(&bytes[..bytes.len() - 1]).is_err());
    }

    #[test]
    fn a_fingerprint_ignores_the_order_of_maps_and_nothing_else() {
        let map = || HashMap::<u8, u8>::from_iter((0..50).zip(1..));
        assert_eq!(fingerprint(&map()), fingerprint(&map()));
        assert_ne!(fingerprint(&vec![1, 2]), fingerprint(&vec![2, 1]));
        assert_ne!(fingerprint(&arrays(3)), fingerprint(&arrays(4)));
    }
}

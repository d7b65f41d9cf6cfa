//! Tests of the codec, over a store in memory.

mod damage;
mod evolution;
mod format;
mod json;
mod model;
mod rehearsal;
mod round_trips;

use std::fmt::Debug;
use std::io;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Error, Sink, Source, decode, encode, rehearse, to_json};
use crate::mapping::Mapping;

#[derive(Clone, Default)]
struct Saved {
    body: Vec<u8>,
    arrays: Vec<Vec<u8>>,
    body_calls: Vec<usize>,
}

impl Sink for Saved {
    fn body(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.body_calls.push(bytes.len());
        self.body.extend_from_slice(bytes);
        Ok(())
    }

    fn numbers(&mut self, pieces: &[&[u8]]) -> io::Result<()> {
        self.body(&pieces.concat())
    }

    fn array(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.arrays.push(bytes.to_vec());
        Ok(())
    }
}

struct Replay<'a> {
    body: &'a [u8],
    arrays: &'a [Vec<u8>],
    most_per_read: usize,
    zeroes_arrays: bool,
    /// The address of each mapping given out.
    mappings: Vec<usize>,
}

impl Source for Replay<'_> {
    fn body(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = buffer.len().min(self.most_per_read);
        io::Read::read(&mut self.body, &mut buffer[..len])
    }

    fn array(&mut self, index: usize) -> io::Result<Mapping> {
        assert_eq!(index, self.mappings.len());
        let bytes = self.arrays.get(index).ok_or(io::ErrorKind::NotFound)?;
        let mut mapping = Mapping::zeroed(bytes.len())?;
        if !self.zeroes_arrays {
            mapping.copy_from_slice(bytes);
        }
        self.mappings.push(mapping.as_ptr().addr());
        Ok(mapping)
    }
}

impl Saved {
    fn of<T: Serialize + ?Sized>(value: &T) -> Self {
        let mut saved = Self::default();
        encode(value, &mut saved).unwrap();
        saved
    }

    fn replay(&self) -> Replay<'_> {
        Replay {
            body: &self.body,
            arrays: &self.arrays,
            most_per_read: usize::MAX,
            zeroes_arrays: false,
            mappings: Vec::new(),
        }
    }

    fn restore<T: DeserializeOwned>(&self) -> Result<T, Error> {
        decode(&mut self.replay())
    }

    fn rehearse<T: Serialize + DeserializeOwned>(&self) -> Result<(), Error> {
        rehearse::<T>(&|| Box::new(Replay { zeroes_arrays: true, ..self.replay() }))
    }
}

#[track_caller]
fn assert_comes_back<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: &T) {
    let saved = Saved::of(value);
    assert_eq!(&saved.restore::<T>().unwrap(), value);
    saved.rehearse::<T>().unwrap();
}

#[derive(Serialize, Deserialize, PartialEq, Debug)]
struct Field<T> {
    value: T,
}

#[derive(Serialize, Deserialize, PartialEq, Debug)]
struct Flattened<T> {
    step: u64,
    #[serde(flatten)]
    inner: T,
}

#[derive(Serialize, Deserialize, PartialEq, Debug)]
#[serde(untagged)]
enum Untagged<A, B> {
    First(A),
    Second(B),
}

#[derive(Serialize, Deserialize, PartialEq, Debug)]
#[serde(tag = "kind")]
enum Internal<T> {
    Empty,
    Holding { value: T },
}

#[derive(Serialize, Deserialize, PartialEq, Debug)]
#[serde(tag = "kind", content = "content")]
enum Adjacent<T> {
    Empty,
    One(T),
    Two(u8, T),
    Holding { value: T },
}

/// Checks a value alone, and within each form that serde reads through its buffer.
#[track_caller]
fn assert_comes_back_in_every_form<T>(value: &T)
where
    T: Serialize + DeserializeOwned + PartialEq + Debug + Clone,
{
    let field = || Field { value: value.clone() };
    assert_comes_back(value);
    assert_comes_back(&Flattened { step: 7, inner: field() });
    assert_comes_back(&Untagged::<String, _>::Second(field()));
    assert_comes_back(&[Internal::Empty, Internal::Holding { value: value.clone() }]);
    assert_comes_back(&[
        Adjacent::Empty,
        Adjacent::One(value.clone()),
        Adjacent::Two(1, value.clone()),
        Adjacent::Holding { value: value.clone() },
    ]);
}

/// Checks that an error has exactly this path, and a message with these words in it.
#[track_caller]
fn assert_refused<T>(outcome: Result<T, Error>, expected_path: &str, words: &str) {
    match outcome {
        Err(Error::Value { path, message, .. }) => {
            assert_eq!(path, expected_path, "{message}");
            assert!(message.contains(words), "{message}");
        }
        Err(Error::Io(error)) => panic!("failed with {error}"),
        Ok(_) => panic!("was accepted"),
    }
}

impl Saved {
    /// The JSON, in which each array is named by its path.
    fn json(&self) -> Result<String, Error> {
        let mut json = Vec::new();
        to_json(&mut self.replay(), &mut json, &mut |array| Ok(array.path.to_owned()))?;
        Ok(String::from_utf8(json).unwrap())
    }
}

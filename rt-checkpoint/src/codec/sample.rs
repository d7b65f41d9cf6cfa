//! A state with its long sequences and maps cut short: [`Sample`]. Restoring it on trial takes no time and no
//! memory to speak of, and shows the mistakes of every type that is in it.

use std::collections::BTreeSet;
use std::io::{self, Read};

use serde::{Deserialize, Serialize};

use super::error::Error;
use super::sharing::Care;
use super::writer::Writer;
use super::{Shape, Sink, Source, no_such_array, ser};
use crate::mapping::Mapping;

/// Past this, as with one long string, there is no sample.
const LARGEST: usize = 4 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Sample {
    body: Vec<u8>,
    /// The lengths of the large arrays, which come back as zeros.
    arrays: Vec<usize>,
    /// If it is that of the whole state, the sample has each of its fields, variants and types.
    pub(crate) shape: Shape,
    is_cut: bool,
}

/// What [`survey`] has found.
pub(crate) struct Survey {
    /// There is none if the state has a lock.
    pub(crate) sample: Option<Sample>,
    pub(crate) has_locks: bool,
    /// The addresses of the mutable values to which something outside has a pointer too.
    pub(crate) shared: BTreeSet<usize>,
}

/// Takes a sample, and waits for no lock: the thread may be holding it.
pub(crate) fn survey<T: Serialize + ?Sized>(value: &T) -> Result<Survey, Error> {
    take(value, Care::AvoidLocks)
}

pub(crate) fn sample<T: Serialize + ?Sized>(value: &T) -> Result<Option<Sample>, Error> {
    take(value, Care::RefuseSharing).map(|survey| survey.sample)
}

fn take<T: Serialize + ?Sized>(value: &T, care: Care) -> Result<Survey, Error> {
    let mut sample =
        Sample { body: Vec::new(), arrays: Vec::new(), shape: Shape(0), is_cut: false };
    let (writer, sharing, outcome) =
        ser::serialize_with(value, Writer::<true>::new(&mut sample), care);
    let (is_cut, (has_locks, shared)) = (writer.has_cut(), sharing.into_findings());
    let sample = match writer.finish(outcome) {
        Ok(shape) => Some(Sample { shape, is_cut, ..sample }).filter(|_| !has_locks),
        Err(Error::Io(_)) => None,
        Err(error) => return Err(error),
    };
    Ok(Survey { sample, has_locks, shared })
}

impl Sample {
    /// Whether it is all of the state. Otherwise a type that checks its contents may refuse the sample alone.
    pub(crate) fn is_whole(&self) -> bool {
        !self.is_cut && self.arrays.is_empty()
    }

    pub(crate) fn open(&self) -> Box<dyn Source + '_> {
        Box::new(Hollow { body: &self.body, arrays: &self.arrays })
    }
}

impl Sink for Sample {
    fn body(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.body.len() + bytes.len() > LARGEST {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.body.extend_from_slice(bytes);
        Ok(())
    }

    fn array(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.arrays.push(bytes.len());
        Ok(())
    }
}

struct Hollow<'a> {
    body: &'a [u8],
    arrays: &'a [usize],
}

impl Source for Hollow<'_> {
    fn body(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.body.read(buffer)
    }

    fn array(&mut self, index: usize) -> io::Result<Mapping> {
        Mapping::zeroed(*self.arrays.get(index).ok_or_else(|| no_such_array(index))?)
    }
}

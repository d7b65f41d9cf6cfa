//! The processes of one program, which save and resume as one: [`Ranks`].
//!
//! All that they tell each other goes through one collective operation that the program lends, so
//! nothing here knows of MPI, opens a port or polls the file system. `docs/ranks.md` has the protocol.

pub(crate) mod pace;
mod place;
pub(crate) mod report;

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use self::place::Place;
use crate::Error;

/// Few enough that no sum of ours overflows.
const MOST: u32 = 1 << 20;

type Sum = dyn Fn(&mut [u64]) + Send + Sync;

/// One process's part in a program of several.
///
/// A method that is called *collective* must be called by all of them, in the same order.
#[derive(Clone)]
pub struct Ranks {
    rank: u32,
    count: u32,
    sum: Arc<Sum>,
}

impl Ranks {
    /// This process is number `rank`, from 0, of `count`. `sum` replaces each number by its sum over all
    /// ranks, as `MPI_Allreduce` does, and is called only on the thread that opens the folder.
    pub fn new(rank: u32, count: u32, sum: impl Fn(&mut [u64]) + Send + Sync + 'static) -> Self {
        Self { rank, count, sum: Arc::new(sum) }
    }

    /// This process's number.
    pub fn rank(&self) -> u32 {
        self.rank
    }

    /// How many there are.
    pub fn count(&self) -> u32 {
        self.count
    }

    /// Tries the sum out. It is collective.
    ///
    /// # Errors
    /// [`Error::BadRanks`] unless each rank is there once, and the sum adds.
    pub fn check(&self) -> Result<(), Error> {
        let (rank, count) = (self.rank, u64::from(self.count));
        let mut words = [1, count, u64::from(rank >= self.count || self.count > MOST)];
        self.sum(&mut words);
        if words == [count, count * count, 0] && self.gather(1).iter().all(|&times| times == 1) {
            return Ok(());
        }
        Err(Error::BadRanks { rank, count: self.count })
    }

    /// The message of the lowest rank that has one, with that rank. It is collective.
    pub fn first(&self, message: Option<&[u8]>) -> Option<(u32, Vec<u8>)> {
        let mut senders = [u64::from(message.is_some())];
        self.sum(&mut senders);
        if senders == [0] {
            return None;
        }
        let lens = self.gather(message.map_or(0, |bytes| bytes.len() as u64 + 1));
        let (sender, len) = (0..).zip(lens).find(|&(_, len)| len > 0)?;
        let len = len as usize - 1;
        let mut words = vec![0; len / 8 + 1];
        if let Some(bytes) = message.filter(|_| sender == self.rank) {
            bytemuck::cast_slice_mut(&mut words)[..len].copy_from_slice(bytes);
        }
        self.sum(&mut words);
        Some((sender, bytemuck::cast_slice(&words)[..len].to_vec()))
    }

    pub(crate) fn first_text(&self, text: Option<&str>) -> Option<(u32, String)> {
        let (rank, bytes) = self.first(text.map(str::as_bytes))?;
        Some((rank, String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// Fails on every rank if it has failed on any.
    pub(crate) fn agree<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        let first = self.first_text(result.as_ref().err().map(Error::to_string).as_deref());
        let value = result?;
        first.map_or(Ok(value), |(rank, cause)| Err(Error::OfRank { rank, cause }))
    }

    /// Each rank's number, in their order.
    pub(crate) fn gather(&self, own: u64) -> Vec<u64> {
        let mut all = vec![0; self.count as usize];
        all[self.rank as usize] = own;
        self.sum(&mut all);
        all
    }

    /// Each rank's value, in their order.
    pub(crate) fn gather_values<T: Serialize + DeserializeOwned>(&self, own: &T) -> Vec<T> {
        let own = serde_json::to_vec(own).expect("its keys are strings");
        let lens = self.gather(own.len() as u64);
        let start: u64 = lens[..self.rank as usize].iter().sum();
        let mut words = vec![0; lens.iter().sum::<u64>().div_ceil(8) as usize];
        // The ranks' bytes do not overlap, so a sum of the words carries nothing over.
        bytemuck::cast_slice_mut(&mut words)[start as usize..][..own.len()].copy_from_slice(&own);
        self.sum(&mut words);
        let mut rest: &[u8] = bytemuck::cast_slice(&words);
        let value = |len: u64| {
            let bytes = rest.split_off(..len as usize).expect("the words have room for all");
            serde_json::from_slice(bytes).expect("all ranks run one program")
        };
        lens.into_iter().map(value).collect()
    }

    pub(crate) fn sum(&self, words: &mut [u64]) {
        (self.sum)(words);
    }

    /// As in "rank 3: " before a cause, where there is more than one.
    pub(crate) fn blame(&self, (rank, cause): (u32, String)) -> String {
        if self.count > 1 { format!("rank {rank}: {cause}") } else { cause }
    }
}

/// A program of one process.
impl Default for Ranks {
    fn default() -> Self {
        Self::new(0, 1, |_| {})
    }
}

impl fmt::Debug for Ranks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} of {}", self.rank, self.count)
    }
}

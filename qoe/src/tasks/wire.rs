//! What a master and its workers say to each other, and how it crosses `srun`.
//!
//! Both ends are one build, which the greeting proves, so the messages have no version.

use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::time::Duration;

use rt_checkpoint::value;
use rt_core::{Bytes, Fraction};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// The most that a context, one input or one result may take.
pub(super) const MAX_VALUE: usize = 1 << 30;
const MAX_HEADING: usize = 1 << 20;

/// Starts what a worker writes. A prolog, or the program before it serves, may have printed already.
pub(super) const GREETING: &[u8] = b"\n\xffqoe tasks\n";
const MAX_BEFORE_GREETING: u64 = 16 << 20;

/// From the master. Maps are numbered, so that what is left of an earlier one is known.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Order {
    Tune(Tuning),
    /// With the context.
    Begin {
        map: u64,
        task: String,
    },
    /// With the inputs, of which the first has this index.
    Run {
        first: usize,
    },
    /// Every batch is to come back as soon as its present task is over.
    Recall,
    /// For a status, at once.
    Ask,
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Tuning {
    pub(super) threads: usize,
    pub(super) status_every: Duration,
}

/// To the master.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Reply {
    Hello {
        build: Option<String>,
        cores: usize,
    },
    Begun {
        map: u64,
        failure: Option<String>,
    },
    /// With the results of the first `count` tasks of a batch. The rest were not run.
    Done {
        map: u64,
        first: usize,
        count: usize,
        work: Duration,
        failure: Option<String>,
    },
    Status {
        map: u64,
        is_asked: bool,
        status: Status,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Status {
    pub(super) load: Option<Load>,
    /// How long that took to read.
    pub(super) measuring: Duration,
    /// The CPU that this process has been using.
    pub(super) cores_in_use: f64,
    /// The task that has been running for longest, and for how long.
    pub(super) oldest: Option<(usize, Duration)>,
}

/// What a worker reports of its machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Load {
    /// How busy its cores are.
    pub(super) cpu: Fraction,
    /// The one-minute load average.
    pub(super) average: f64,
    /// The threads that are running, or waiting for a core.
    pub(super) run_queue: f64,
}

/// Encodes one value, within [`MAX_VALUE`].
pub(super) fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>, String> {
    value::to_bytes(value, MAX_VALUE.into()).map_err(|error| error.to_string())?.ok_or_else(|| {
        format!(
            "it takes over {}; put the data in a file, and pass its path",
            Bytes::from(MAX_VALUE)
        )
    })
}

/// Encodes the first of `values`, and as many more as fit `room` by halving. Gives their number.
pub(super) fn encode_some<T: Serialize>(
    values: &[T],
    room: usize,
) -> Result<(usize, Vec<u8>), String> {
    let mut count = values.len();
    while count > 1 {
        // Halving also finds the very value that cannot be encoded.
        if let Ok(Some(bytes)) = value::to_bytes(&values[..count], room.into()) {
            return Ok((count, bytes));
        }
        count /= 2;
    }
    Ok((count, encode(&values[..count])?))
}

/// Writes two lengths, a checksum, the message, its payload and a newline. Without that last byte
/// Slurm, which forwards output by lines, would hold the message back.
pub(super) fn write(
    to: &mut impl Write,
    message: &impl Serialize,
    payload: &[u8],
) -> io::Result<()> {
    let heading = postcard::to_stdvec(message).map_err(io::Error::other)?;
    for len in [heading.len(), payload.len()] {
        to.write_all(&(len as u32).to_le_bytes())?;
    }
    for part in [&checksum(&heading, payload), &heading[..], payload, b"\n"] {
        to.write_all(part)?;
    }
    to.flush()
}

/// Reads what [`write`] wrote. Memory is taken only for bytes that have arrived.
pub(super) fn read<M: DeserializeOwned>(from: &mut impl Read) -> io::Result<(M, Vec<u8>)> {
    let damaged = || io::Error::new(ErrorKind::InvalidData, "a message is damaged");
    let (mut lengths, mut sum) = ([[0; 4]; 2], [0; 8]);
    from.read_exact(lengths.as_flattened_mut())?;
    from.read_exact(&mut sum)?;
    let mut part = |len: usize, most: usize| {
        let mut bytes = Vec::new();
        if len > most {
            return Err(damaged());
        }
        let is_whole = from.by_ref().take(len as u64).read_to_end(&mut bytes)? == len;
        if is_whole { Ok(bytes) } else { Err(ErrorKind::UnexpectedEof.into()) }
    };
    let [heading, payload] = lengths.map(|len| u32::from_le_bytes(len) as usize);
    let (heading, payload) = (part(heading, MAX_HEADING)?, part(payload, MAX_VALUE)?);
    if part(1, 1)? != b"\n" || checksum(&heading, &payload) != sum {
        return Err(damaged());
    }
    Ok((postcard::from_bytes(&heading).map_err(|_| damaged())?, payload))
}

fn checksum(heading: &[u8], payload: &[u8]) -> [u8; 8] {
    xxh3_64_with_seed(payload, xxh3_64(heading)).to_le_bytes()
}

/// Reads up to the end of the [`GREETING`], and passes on each line before it.
pub(super) fn await_greeting(
    from: &mut impl BufRead,
    mut stray: impl FnMut(&[u8]),
) -> io::Result<()> {
    let (mut from, mut line) = (from.take(MAX_BEFORE_GREETING), Vec::new());
    while from.read_until(b'\n', &mut line)? > 0 {
        match &line[..] {
            line if line == &GREETING[1..] => return Ok(()),
            b"\n" => {}
            line => stray(line),
        }
        line.clear();
    }
    match from.limit() {
        0 => Err(io::Error::other(
            "it prints and does not serve; call `tasks::serve` first in `main`",
        )),
        _ => Err(ErrorKind::UnexpectedEof.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_with_any_byte_changed_or_missing_is_refused() {
        let mut sent = Vec::new();
        write(&mut sent, &Order::Run { first: 7 }, b"\0\n\xff").unwrap();
        assert_eq!(
            read(&mut &sent[..]).ok(),
            Some((Order::Run { first: 7 }, b"\0\n\xff".to_vec()))
        );
        for at in 0..sent.len() {
            let mut changed = sent.clone();
            changed[at] ^= 0x80;
            assert!(
                read::<Order>(&mut &changed[..]).is_err()
                    && read::<Order>(&mut &sent[..at]).is_err()
            );
        }
    }

    #[test]
    fn an_endless_stream_of_text_is_refused_at_once() {
        assert_eq!(
            read::<Order>(&mut io::repeat(b'y')).unwrap_err().kind(),
            ErrorKind::InvalidData
        );
        let error = await_greeting(&mut io::BufReader::new(io::repeat(b'y')), |_| {}).unwrap_err();
        assert!(error.to_string().contains("`tasks::serve` first"));
    }

    #[test]
    fn a_batch_is_halved_until_it_fits_but_never_emptied() {
        let count = |room| encode_some(&[7_u64; 1000], room).unwrap().0;
        assert_eq!([9000, 3000, 1].map(count), [1000, 250, 1]);
    }
}

//! The frames between a master and its workers. The checksum is computed after the mutation.

use std::io;
use std::time::Duration;

use qoe::tasks::fuzzing::{await_greeting, echo_order, echo_reply};
use serde::Serialize;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::checks::accepted;

type Echo = fn(&mut &[u8]) -> io::Result<Vec<u8>>;

fn frame(heading: &[u8], payload: &[u8]) -> Vec<u8> {
    let lengths = [heading, payload].map(|part| (part.len() as u32).to_le_bytes());
    let checksum = xxh3_64_with_seed(payload, xxh3_64(heading)).to_le_bytes();
    [lengths.as_flattened(), &checksum, heading, payload, b"\n"].concat()
}

/// The bytes are a stream as it is, and then both the heading and the payload of a whole frame.
pub(crate) fn frames(bytes: &[u8]) -> bool {
    accepted(await_greeting(&mut &bytes[..]));
    let whole = frame(bytes, bytes);
    let echoes: [Echo; 2] = [|from| echo_order(from), |from| echo_reply(from)];
    let is_accepted = |echo: Echo| {
        accepted(echo(&mut &bytes[..]));
        let Some(written) = accepted(echo(&mut &whole[..])) else { return false };
        assert!(written.ends_with(&[bytes, b"\n"].concat()), "the payload has changed");
        assert_eq!(echo(&mut &written[..]).unwrap(), written);
        true
    };
    echoes.map(is_accepted).contains(&true)
}

/// Each is the number of a variant, and its fields.
pub(crate) fn headings() -> Vec<Vec<u8>> {
    fn heading(message: impl Serialize) -> Vec<u8> {
        postcard::to_stdvec(&message).unwrap()
    }
    let time = Duration::from_millis(1500);
    let status = (Some((0.5, 1.5, 2.0)), time, 1.0, Some((7_u64, time)));
    vec![
        heading((0_u8, 4_u64, time)),
        heading((1_u8, 1_u64, "square")),
        heading((2_u8, 300_u64)),
        heading((0_u8, Some("a build"), 64_u64)),
        heading((2_u8, 1_u64, 300_u64, 20_u64, time, Some("it has panicked"))),
        heading((3_u8, 1_u64, true, status)),
    ]
}

//! Damaged bytes, failing stores, and values that cannot be saved.

use std::collections::BTreeMap;
use std::sync::Mutex;

use fastrand::Rng;
use serde::ser::SerializeSeq;

use super::super::format::{MAX_DEPTH, Tag, VERSION};
use super::model::Any;
use super::*;
use crate::Array;

fn body(parts: &[&[u8]]) -> Saved {
    Saved { body: [&[VERSION][..], &parts.concat()].concat(), ..Saved::default() }
}

fn sample(rng: &mut Rng) -> Saved {
    Saved::of(&Field { value: Any::random(rng, 3, false) })
}

#[test]
fn mutated_bytes_never_panic() {
    let mut refused = 0;
    for seed in 0..3000 {
        let rng = &mut Rng::with_seed(seed);
        let mut saved = sample(rng);
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..saved.body.len());
            match rng.u8(..5) {
                0 => saved.body[at] ^= 1 << rng.u8(..8),
                1 => saved.body[at] = rng.u8(..=Tag::COUNT as u8),
                2 => drop(saved.body.remove(at)),
                3 => saved.body.insert(at, rng.u8(..)),
                _ => drop(saved.body.splice(at..at, vec![0xff; rng.usize(1..12)])),
            }
        }
        let is_typed = saved.rehearse::<Field<Any>>().is_ok();
        let _ = saved.restore::<Untagged<u8, Field<Any>>>();
        match saved.json() {
            Ok(json) => drop(serde_json::from_str::<serde::de::IgnoredAny>(&json).unwrap()),
            Err(error) => {
                assert!(!is_typed, "seed {seed}: {error}");
                refused += 1;
            }
        }
    }
    assert!((1000..3000).contains(&refused), "{refused} refused");
}

#[test]
fn a_body_that_is_cut_or_extended_is_refused() {
    let whole = Saved::of(&Vec::from_iter(
        (0..8).map(|seed| Any::random(&mut Rng::with_seed(seed), 2, true)),
    ));
    let cut = (0..whole.body.len()).map(|len| whole.body[..len].to_vec());
    for body in cut.chain([[&whole.body[..], &[0]].concat()]) {
        let saved = Saved { body, ..Saved::default() };
        for error in [saved.restore::<Vec<Any>>().unwrap_err(), saved.json().unwrap_err()] {
            assert!(error.to_string().contains("damaged"), "{error}");
        }
    }
}

/// Reserving any of these sizes would abort the test.
#[test]
fn a_size_is_not_believed_before_the_bytes_arrive() {
    let huge: &[u8] = b"\x80\x80\x80\x80\x80\x80\x80\x80\x40";
    assert_refused(body(&[&[Tag::Str as u8], huge]).restore::<String>(), "", "ends too early");
    assert_refused(body(&[&[Tag::UnitStruct as u8, 1], huge]).json(), "", "ends too early");
    let list = body(&[&[Tag::Seq as u8], huge, &[0]]);
    assert_refused(list.restore::<Vec<u64>>(), "", "length is wrong");
    let mut array = body(&[&[Tag::Array as u8, Tag::U8 as u8, 0, 0, 0, 0], huge]);
    array.arrays.push(vec![0; 10]);
    assert_refused(array.restore::<Array<u8>>(), "", "has 10 bytes instead of");
}

#[derive(Serialize, Deserialize, PartialEq, Debug, Clone)]
enum Chain {
    End,
    Link { next: Box<Chain> },
}

fn chain(depth: usize) -> Chain {
    (1..depth).fold(Chain::End, |next, _| Chain::Link { next: next.into() })
}

/// A test's thread has Rust's default stack of 2 MiB.
#[test]
fn whatever_depth_is_saved_comes_back() {
    assert_comes_back(&chain(MAX_DEPTH));
    assert_comes_back(&Untagged::<u8, _>::Second(chain(MAX_DEPTH)));
    Saved::of(&chain(MAX_DEPTH)).json().unwrap();
    let error = encode(&chain(MAX_DEPTH + 1), &mut Saved::default()).unwrap_err().to_string();
    assert!(error.contains("more than 512 levels") && error.len() < 600, "{error}");
}

#[test]
fn endless_nesting_is_refused() {
    for level in [&[Tag::Some as u8][..], &[Tag::Seq as u8, 0], &[Tag::Map as u8, 0]] {
        let saved = body(&[&level.repeat(100_000)]);
        let errors = [saved.restore::<Untagged<u8, u8>>().unwrap_err(), saved.json().unwrap_err()];
        assert!(errors.iter().all(|error| error.to_string().contains("512 levels")), "{errors:?}");
    }
}

#[test]
fn a_value_that_refuses_to_be_saved_is_named() {
    let poisoned = Mutex::new(1);
    let _ = std::panic::catch_unwind(|| {
        let _guard = poisoned.lock();
        std::panic::resume_unwind(Box::new(()));
    });
    let state = Field { value: BTreeMap::from([(17, vec![Ok(1), Err(&poisoned)])]) };
    assert_refused(encode(&state, &mut Saved::default()), "value[17][1].Err", "poison");
}

#[test]
fn a_wrongly_announced_length_is_refused_when_saving() {
    struct Short;
    impl Serialize for Short {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.serialize_seq(Some(2))?.end()
        }
    }
    assert_refused(encode(&Short, &mut Saved::default()), "", "announced 2 items, but wrote 0");
}

/// Passes `calls` calls on, and fails the next.
struct Failing<T> {
    inner: T,
    calls: usize,
}

impl<T> Failing<T> {
    fn inner(&mut self) -> io::Result<&mut T> {
        self.calls = self.calls.checked_sub(1).ok_or(io::Error::from_raw_os_error(libc::ENOSPC))?;
        Ok(&mut self.inner)
    }
}

impl Sink for Failing<Saved> {
    fn body(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.inner()?.body(bytes)
    }

    fn array(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.inner()?.array(bytes)
    }
}

impl Source for Failing<Replay<'_>> {
    fn body(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner()?.body(buffer)
    }

    fn array(&mut self, index: usize) -> io::Result<Mapping> {
        self.inner()?.array(index)
    }
}

#[test]
fn each_failure_of_the_store_comes_back_unchanged() {
    type State = (Vec<u64>, Array<u8>, String);
    let state: State = (vec![1; 20_000], Array::zeroed(1 << 20), "x".repeat(200_000));
    let saved = Saved::of(&state);
    let is_full = |error| matches!(error, Error::Io(e) if e.raw_os_error() == Some(libc::ENOSPC));
    for calls in 0..=saved.body_calls.len() {
        let sink = &mut Failing { inner: Saved::default(), calls };
        assert!(is_full(encode(&state, sink).unwrap_err()));
        let source = &mut Failing { inner: saved.replay(), calls };
        assert!(decode::<State>(source).is_err_and(is_full));
    }
}

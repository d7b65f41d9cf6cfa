//! Random values that use all of serde's data model.

use std::collections::BTreeMap;
use std::ffi::CString;

use fastrand::Rng;
use serde::{Deserialize, Serialize, Serializer};

use crate::Array;

#[derive(Serialize, Deserialize, Clone, PartialEq, Debug)]
pub(super) enum Any {
    Nothing,
    Unit(()),
    Bool(bool),
    Signed(i8, i16, i32, i64),
    Unsigned(u8, u16, u32, u64),
    Wide(i128, u128),
    Floats(Floats),
    Char(char),
    Text(String),
    Bytes(CString),
    Options(Option<Option<Option<()>>>),
    Structs(UnitStruct, Box<Newtype>, Box<Pair>),
    Tuple((u8, [i16; 3], Box<Any>)),
    Record { left: Box<Any>, right: Option<Box<Any>> },
    Numbers(Vec<u8>, Vec<i64>, Vec<bool>, Vec<Mixed>),
    List(Vec<Any>),
    Map(BTreeMap<(u8, String), Any>),
    UncountedList(#[serde(serialize_with = "uncounted_list")] Vec<Any>),
    UncountedMap(#[serde(serialize_with = "uncounted_map")] BTreeMap<i32, Any>),
    Arrays(Array<u16>, Array<[i8; 3]>),
}

#[derive(Serialize, Deserialize, Clone, Debug)]
pub(super) struct Floats {
    single: f32,
    double: f64,
}

impl PartialEq for Floats {
    fn eq(&self, other: &Self) -> bool {
        self.single.to_bits() == other.single.to_bits()
            && self.double.to_bits() == other.double.to_bits()
    }
}

#[derive(Serialize, Deserialize, Clone, PartialEq, Debug)]
pub(super) struct UnitStruct;

#[derive(Serialize, Deserialize, Clone, PartialEq, Debug)]
pub(super) struct Newtype(Any);

#[derive(Serialize, Deserialize, Clone, PartialEq, Debug)]
pub(super) struct Pair(Any, char);

/// In a sequence, these start, change and break runs.
#[derive(Serialize, Deserialize, Clone, PartialEq, Debug)]
#[serde(untagged)]
pub(super) enum Mixed {
    Flag(bool),
    Number(u32),
    List(Vec<u32>),
    Unit(()),
}

fn uncounted_list<S: Serializer>(items: &[Any], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(items.iter().filter(|_| true))
}

fn uncounted_map<S: Serializer>(map: &BTreeMap<i32, Any>, to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(map.iter().filter(|_| true))
}

fn several<T, C: FromIterator<T>>(rng: &mut Rng, mut make: impl FnMut(&mut Rng) -> T) -> C {
    (0..rng.usize(..6)).map(|_| make(rng)).collect()
}

fn text(rng: &mut Rng) -> String {
    several(rng, |rng| if rng.bool() { rng.char(..) } else { rng.char('\0'..='z') })
}

impl Any {
    /// Serde's buffer has no 128-bit numbers, so they come only with `wide`.
    pub(super) fn random(rng: &mut Rng, depth: u32, wide: bool) -> Self {
        let inner = |rng: &mut Rng| Self::random(rng, depth - 1, wide);
        match if depth > 0 && rng.u8(..4) > 0 { rng.u8(13..20) } else { rng.u8(..13) } {
            0 => Self::Nothing,
            1 => Self::Unit(()),
            2 => Self::Bool(rng.bool()),
            3 => Self::Signed(rng.i8(..), rng.i16(..), rng.i32(..), rng.i64(..)),
            4 => Self::Unsigned(rng.u8(..), rng.u16(..), rng.u32(..), rng.u64(..)),
            5 if wide => Self::Wide(rng.i128(..), rng.u128(..)),
            5 | 6 => {
                // Half are NaNs, quiet and signalling, with payloads.
                let exponent: u32 = if rng.bool() { 0x7ff << 20 } else { 0 };
                let double = f64::from_bits(rng.u64(..) | u64::from(exponent) << 32);
                Self::Floats(Floats {
                    single: f32::from_bits(rng.u32(..) | exponent >> 23 << 23),
                    double,
                })
            }
            7 => Self::Char(rng.char(..)),
            8 => Self::Text(text(rng)),
            9 => Self::Bytes(CString::new(several::<_, Vec<_>>(rng, |rng| rng.u8(1..))).unwrap()),
            10 => Self::Options(
                [None, Some(None), Some(Some(None)), Some(Some(Some(())))][rng.usize(..4)],
            ),
            11 => Self::Numbers(
                several(rng, |rng| rng.u8(..)),
                several(rng, |rng| rng.i64(..)),
                several(rng, Rng::bool),
                several(rng, |rng| match rng.u8(..5) {
                    0 => Mixed::Flag(rng.bool()),
                    1 => Mixed::List(several(rng, |rng| rng.u32(..))),
                    2 => Mixed::Unit(()),
                    _ => Mixed::Number(rng.u32(..)),
                }),
            ),
            12 => Self::Arrays(
                several(rng, |rng| rng.u16(..)),
                several(rng, |rng| [rng.i8(..), 1, -1]),
            ),
            13 => {
                Self::Structs(UnitStruct, Newtype(inner(rng)).into(), Pair(inner(rng), 'é').into())
            }
            14 => Self::Tuple((rng.u8(..), [rng.i16(..), 0, 1], inner(rng).into())),
            15 => Self::Record {
                left: inner(rng).into(),
                right: rng.bool().then(|| inner(rng).into()),
            },
            16 => Self::List(several(rng, inner)),
            17 => Self::Map(several(rng, |rng| ((rng.u8(..), text(rng)), inner(rng)))),
            18 => Self::UncountedList(several(rng, inner)),
            _ => Self::UncountedMap(several(rng, |rng| (rng.i32(..), inner(rng)))),
        }
    }
}

use std::collections::{BTreeMap, BinaryHeap, HashMap, HashSet, VecDeque};
use std::ffi::OsString;
use std::net::{IpAddr, SocketAddr};
use std::num::{NonZeroU32, Wrapping};
use std::ops::Bound;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use serde::ser::SerializeStruct;

use super::model::Any;
use super::*;
use crate::Array;

#[test]
fn random_values_come_back_bit_for_bit() {
    for seed in 0..400 {
        assert_comes_back(&Any::random(&mut Rng::with_seed(seed), 4, true));
    }
}

#[test]
fn random_values_come_back_through_serdes_buffer() {
    for seed in 0..150 {
        assert_comes_back_in_every_form(&Any::random(&mut Rng::with_seed(seed), 3, false));
    }
}

#[test]
fn values_cross_the_edge_of_the_buffer_at_every_offset() {
    let mut rng = Rng::with_seed(1);
    let tail: Vec<Any> = (0..20).map(|_| Any::random(&mut rng, 2, true)).collect();
    for padding in (1 << 16) - 150..(1 << 16) + 4 {
        let value = ("x".repeat(padding), vec![1.5_f64; 3], vec![7_u8; 20], tail.clone());
        assert!(Saved::of(&value).restore().ok() == Some(value), "padding {padding}");
    }
}

#[test]
fn a_source_may_give_a_few_bytes_at_a_time() {
    let mut rng = Rng::with_seed(2);
    let value: Vec<Any> = (0..20).map(|_| Any::random(&mut rng, 2, true)).collect();
    let saved = Saved::of(&value);
    for most_per_read in [1, 7, 100] {
        let restored: Vec<Any> = decode(&mut Replay { most_per_read, ..saved.replay() }).unwrap();
        assert_eq!(restored, value);
    }
}

#[test]
fn long_values_come_back_and_reach_the_sink_in_large_pieces() {
    let value = (
        (0..200_000).map(|index| index as u8).collect::<Vec<_>>(),
        "é".repeat(200_000),
        (0..30_000).map(f64::from).collect::<Vec<_>>(),
    );
    assert_comes_back(&value);
    let saved = Saved::of(&value);
    assert!(saved.body.len() < 840_100, "{} bytes for 840,000", saved.body.len());
    assert!(saved.body_calls.len() <= 840_000 / 65_000 + 1, "{:?}", saved.body_calls);
}

#[test]
fn names_are_written_once() {
    let body = Saved::of(&Vec::from_iter((0..1000_u16).map(|value| Field { value }))).body;
    assert_eq!(body.windows(5).filter(|window| window == b"value").count(), 1);
}

#[test]
fn names_that_share_a_slot_or_an_address_stay_apart() {
    struct Wide(Vec<&'static str>);
    impl Serialize for Wide {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            let mut fields = serializer.serialize_struct("Wide", self.0.len())?;
            self.0.iter().try_for_each(|name| fields.serialize_field(name, name))?;
            fields.end()
        }
    }
    let text: &str = (0..1000).map(|index| format!("{index:03}")).collect::<String>().leak();
    let names = (0..2990).flat_map(|start| [&text[start..start + 5], &text[start..start + 6]]);
    let wide = Wide(names.collect());
    let restored: [serde_json::Value; 2] = Saved::of(&[&wide, &wide]).restore().unwrap();
    let expected = serde_json::Value::from_iter(wide.0.iter().map(|&name| (name, name)));
    assert!(restored == [expected.clone(), expected]);
}

#[test]
fn types_of_the_standard_library_come_back() {
    assert_comes_back_in_every_form(&(
        Duration::new(5, 999_999_999),
        SystemTime::UNIX_EPOCH + Duration::from_nanos(1_700_000_000_123_456_789),
        PathBuf::from("/data/run 1/é.mtx"),
        OsString::from("name"),
        ["127.0.0.1", "::1"].map(|text| text.parse::<IpAddr>().unwrap()),
        "[::1]:80".parse::<SocketAddr>().unwrap(),
        (1..5_usize, 1.0..=2.0_f32, Bound::Excluded(3), Bound::<u8>::Unbounded),
        (NonZeroU32::MIN, Wrapping(-3_isize), Ok::<u8, String>(1), [0_u8; 0]),
        VecDeque::from([1, 2, 3]),
        BTreeMap::from([(vec![1, 2], ())]),
    ));
}

#[test]
fn hashed_collections_pass_a_rehearsal_in_any_order() {
    let sets = (0..200_u64).map(|key| (key, HashSet::<u64>::from_iter(0..key % 20)));
    assert_comes_back_in_every_form(&HashMap::<_, _>::from_iter(sets));
    let heap = BinaryHeap::from_iter(0..100);
    Saved::of(&heap).rehearse::<BinaryHeap<i32>>().unwrap();
}

#[test]
fn types_of_other_crates_come_back() {
    let grid = ndarray::Array3::from_shape_fn((3, 4, 5), |(i, j, k)| (i * 20 + j * 5 + k) as f64);
    assert_comes_back_in_every_form(&grid.reversed_axes());
    assert_comes_back(&rand_pcg::Pcg64::new(u128::MAX / 3, u128::MAX / 7));
    assert_comes_back_in_every_form(&serde_json::json!({
        "list": [1, -2, 2.5, null, true, "text", [], {}],
        "largest": u64::MAX,
    }));
}

#[test]
fn a_large_array_is_handed_over_whole_and_restored_in_place() {
    let large = |scale| Array::from_fn(1 << 17, |index| index as f64 * scale);
    let value = (large(1.0), Array::<u8>::zeroed((1 << 20) - 1), Some(large(2.0)));
    let saved = Saved::of(&value);
    assert!(saved.arrays == [&large(1.0), &large(2.0)].map(|a| bytemuck::cast_slice::<_, u8>(a)));
    assert!(saved.body.len() < (1 << 20) + 50);

    let mut replay = saved.replay();
    let restored: (Array<f64>, Array<u8>, Option<Array<f64>>) = decode(&mut replay).unwrap();
    assert!(restored == value);
    let addresses = [restored.0.as_ptr().addr(), restored.2.unwrap().as_ptr().addr()];
    assert_eq!(replay.mappings, addresses);
}

#[test]
fn arrays_come_back_in_every_form() {
    for len in [0, 5, 50_000] {
        assert_comes_back_in_every_form(&Array::from_fn(len, |index| [index as f64, 0.5, -1.0]));
        let wide = Array::from_fn(len, |index| [[u128::MAX - index as u128; 2]; 1]);
        assert_comes_back(&Flattened { step: 1, inner: Field { value: wide } });
    }
}

#[test]
fn an_untagged_enum_tells_arrays_apart() {
    for len in [0, 4, 1 << 18] {
        let array = Array::from_fn(len, |index| index as f32);
        assert_comes_back(&Untagged::<Array<u32>, _>::Second(array.clone()));
        assert_comes_back(&Untagged::<Vec<f32>, _>::Second(array.clone()));
        assert_comes_back(&Untagged::<String, _>::Second(array));
    }
}

#[test]
fn an_array_comes_back_from_a_variant_that_serde_buffers_while_saving() {
    #[derive(Serialize, Deserialize, PartialEq, Debug)]
    enum Solver {
        Dense { grid: Array<f64> },
    }
    let inner = Solver::Dense { grid: Array::from_fn(10, |index| index as f64) };
    assert_comes_back(&Flattened { step: 1, inner });
}

#[test]
fn an_array_is_a_sequence_to_a_format_that_runs_within_ours() {
    #[derive(Serialize, Deserialize, Clone, PartialEq, Debug)]
    #[serde(into = "String", from = "String")]
    struct AsJson(Array<u8>);
    impl From<AsJson> for String {
        fn from(value: AsJson) -> Self {
            serde_json::to_string(&value.0).unwrap()
        }
    }
    impl From<String> for AsJson {
        fn from(json: String) -> Self {
            Self(serde_json::from_str(&json).unwrap())
        }
    }
    let value = AsJson(vec![1, 2].into());
    assert_eq!(Saved::of(&value).restore::<String>().unwrap(), "[1,2]");
    assert_comes_back(&value);
}

#[test]
fn rows_come_back_whatever_their_lengths_and_however_many_there_are() {
    let row = |len: usize| Vec::from_iter((0..len).map(|index| (index ^ len) as u16));
    let lens =
        [3000, 0, 65_535, 65_536, 1, 140_000].into_iter().chain((0..30_000).map(|it| it % 3));
    let rows = Vec::from_iter(lens.map(row));
    assert_comes_back(&(7_u8, rows.clone(), rows));
}

#[test]
fn long_collections_come_back_with_no_room_to_spare() {
    use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
    let keys = || 0..100_000_u32;
    let pairs = Vec::from_iter(keys().map(|key| (key, key as f32)));
    let back: Option<Vec<(u32, f32)>> = Saved::of(&Some(&pairs)).restore().unwrap();
    assert!(back.is_some_and(|back| back == pairs && back.capacity() == pairs.len()));
    assert_comes_back(&HashMap::<u32, f32>::from_iter(pairs.clone()));
    assert_comes_back(&HashMap::<String, u32>::from_iter(keys().map(|key| (key.to_string(), key))));
    assert_comes_back(&HashMap::<(u32, u32), ()>::from_iter(keys().map(|key| ((key, 1), ()))));
    assert_comes_back(&(BTreeMap::from_iter(pairs.clone()), VecDeque::from(pairs)));
    assert_comes_back(&HashSet::<u32>::from_iter(keys()));
}

//! States that serde writes, but that would not come back.

use std::collections::HashMap;

use super::*;
use crate::Array;

fn rehearsed<T: Serialize + DeserializeOwned>(value: T) -> Result<(), Error> {
    Saved::of(&Field { value }).rehearse::<Field<T>>()
}

#[test]
fn an_untagged_enum_that_changes_its_variant_is_caught() {
    #[derive(Serialize, Deserialize)]
    struct Meters(f64);
    #[derive(Serialize, Deserialize)]
    struct Feet(f64);

    let numbers = vec![Untagged::<u8, u64>::Second(1000), Untagged::Second(5)];
    assert_refused(rehearsed(numbers), "value[*]", "saved as u64, but restored as u8");
    let nested = HashMap::<_, _>::from_iter(
        (0..50_u8).map(|key| (key, (key, Field { value: Untagged::<f32, f64>::Second(0.1) }))),
    );
    assert_refused(rehearsed(nested), "value[*][1].value", "saved as f64, but restored as f32");
    assert_refused(rehearsed(Untagged::<Meters, _>::Second(Feet(1.0))), "value", "another value");
}

#[test]
fn a_wide_number_under_flatten_is_caught() {
    let state = Flattened { step: 1, inner: HashMap::from([("seed".to_owned(), 1_i128 << 100)]) };
    assert_refused(rehearsed(state), "value.seed", "i128");
}

#[test]
fn a_field_that_is_written_but_not_read_is_caught() {
    #[derive(Serialize, Deserialize)]
    struct State {
        #[serde(skip_deserializing)]
        total: u32,
    }
    assert_refused(rehearsed(State { total: 3 }), "value.total", "would not come back");
    let inner = State { total: 3 };
    assert_refused(rehearsed(Flattened { step: 1, inner }), "value.total", "another value");
    let tagged = Internal::Holding { value: State { total: 3 } };
    assert_refused(rehearsed(tagged), "value.value.total", "another value");
}

#[test]
fn a_field_that_is_left_out_without_a_default_is_caught() {
    #[derive(Serialize, Deserialize)]
    struct State {
        #[serde(skip_serializing_if = "Vec::is_empty")]
        queue: Vec<u8>,
    }
    let states = vec![State { queue: vec![1] }, State { queue: vec![] }];
    assert_refused(rehearsed(states), "value[1].queue", "#[serde(default)]");
}

#[test]
fn small_arrays_are_compared_by_value_and_large_ones_by_length() {
    fn shortened<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Array<u8>, D::Error> {
        Array::deserialize(from).map(|array| array[1..].into())
    }
    fn cleared<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Array<u8>, D::Error> {
        Array::<u8>::deserialize(from).map(|array| Array::zeroed(array.len()))
    }
    #[derive(Serialize, Deserialize)]
    struct Shortened(#[serde(deserialize_with = "shortened")] Array<u8>);
    #[derive(Serialize, Deserialize)]
    struct Cleared(#[serde(deserialize_with = "cleared")] Array<u8>);

    assert_refused(rehearsed(Cleared(vec![1; 10].into())), "value", "another value");
    rehearsed(Cleared(vec![1; 2 << 20].into())).unwrap();
    assert_refused(rehearsed(Shortened(vec![1; 2 << 20].into())), "value", "another value");
}

#[test]
fn values_that_change_places_in_a_map_are_caught() {
    fn swapped<'de, D: serde::Deserializer<'de>>(from: D) -> Result<HashMap<u8, u8>, D::Error> {
        let map = HashMap::<u8, u8>::deserialize(from)?;
        Ok(map.into_iter().map(|(key, value)| (1 - key, value)).collect())
    }
    #[derive(Serialize, Deserialize)]
    struct Swapped(#[serde(deserialize_with = "swapped")] HashMap<u8, u8>);
    assert_refused(rehearsed(Swapped([(0, 0), (1, 1)].into())), "value", "another value");
}

#[test]
fn a_large_map_does_not_hide_a_later_field() {
    let names = HashMap::<_, _>::from_iter((0..2000).map(|index| (format!("n{index}"), index)));
    assert_refused(rehearsed((names, Untagged::<u8, u64>::Second(5))), "value[1]", "as u8");
}

#[test]
fn large_arrays_are_charged_while_they_live_but_not_in_a_rehearsal() {
    fn used() -> u64 {
        rt_core::Resource::Memory.current().used()
    }
    fn uncharged<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Array<u8>, D::Error> {
        Array::deserialize(from).inspect(|_| assert_eq!(used(), 0))
    }
    #[derive(Serialize, Deserialize)]
    struct Watched(#[serde(deserialize_with = "uncharged")] Array<u8>);

    #[derive(Deserialize)]
    struct Newtype(Array<u8>);

    rt_core::Resource::Memory.root().child("arrays").build().scope(|| {
        let array = Watched(Array::zeroed(1 << 20));
        assert_eq!(used(), 1 << 20);
        let saved = Saved::of(&array);
        drop(array);
        saved.rehearse::<Watched>().unwrap();
        let Newtype(_restored) = saved.restore().unwrap();
        assert_eq!(used(), 1 << 20);
    });
}

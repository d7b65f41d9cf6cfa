//! Which changes of a state's type restore, and what the others say.

use std::collections::BTreeMap;

use super::*;
use crate::Array;

/// Declares types with the derives that every case needs.
macro_rules! types {
    ($($item:item)*) => { $(#[derive(Serialize, Deserialize, PartialEq, Debug)] $item)* };
}

types! {
    struct World<P> { particles: Vec<P> }
    struct Particle { id: u32, mass: f32 }
    enum Phase { Start, Sweep(u32), Mix(u8, u8), Done { norm: f32 } }
}

fn world() -> Saved {
    Saved::of(&World { particles: vec![Particle { id: 7, mass: 1.5 }] })
}

fn particle<P: DeserializeOwned>() -> Result<P, Error> {
    world().restore::<World<P>>().map(|mut world| world.particles.remove(0))
}

fn change<T: DeserializeOwned>(value: impl Serialize) -> Result<T, Error> {
    Saved::of(&Field { value }).restore::<Field<T>>().map(|field| field.value)
}

#[test]
fn added_reordered_and_aliased_fields_restore_in_a_renamed_struct() {
    types! {
        struct Body {
            #[serde(default)] spin: i8,
            #[serde(alias = "mass")] weight: f32,
            label: Option<String>,
            id: u32,
        }
    }
    assert_eq!(particle::<Body>().unwrap(), Body { spin: 0, weight: 1.5, label: None, id: 7 });
}

#[test]
fn an_added_flattened_field_with_defaults_restores() {
    types! {
        struct Body { id: u32, mass: f32, #[serde(flatten)] extra: Field<Option<u8>> }
    }
    assert_eq!(
        particle::<Body>().unwrap(),
        Body { id: 7, mass: 1.5, extra: Field { value: None } }
    );
}

#[test]
fn added_reordered_and_aliased_variants_restore() {
    types! {
        enum Stage { New, Done { norm: f32 }, Mix(u8, u8), #[serde(alias = "Sweep")] Pass(u32), Start }
    }
    let saved = [Phase::Start, Phase::Sweep(3), Phase::Mix(1, 2), Phase::Done { norm: 0.5 }];
    let expected = [Stage::Start, Stage::Pass(3), Stage::Mix(1, 2), Stage::Done { norm: 0.5 }];
    assert_eq!(change::<[Stage; 4]>(saved).unwrap(), expected);
}

#[test]
fn a_missing_removed_or_renamed_field_is_named() {
    types! {
        struct Added { id: u32, mass: f32, spin: i8 }
        struct Removed { id: u32 }
        #[serde(deny_unknown_fields)] struct Strict { id: u32 }
        struct Renamed { id: u32, weight: Option<f32> }
    }
    assert_refused(particle::<Added>(), "particles[0].spin", "#[serde(default)]");
    assert_refused(particle::<Removed>(), "particles[0].mass", "saved as f32, but");
    assert_refused(particle::<Strict>(), "particles[0].mass", "no such field");
    assert_refused(particle::<Renamed>(), "particles[0].mass", "#[serde(alias)]");
}

#[test]
fn the_error_reads_as_one_line() {
    types! { struct Heavy { id: u32, mass: f64 } }
    assert_eq!(
        particle::<Heavy>().unwrap_err().to_string(),
        "`particles[0].mass`: saved as f32, but the program expects f64"
    );
}

#[test]
fn any_other_type_is_refused() {
    types! { struct Meters(f64); }
    macro_rules! refused {
        ($($value:expr => $type:ty, $saved:literal, $expected:literal;)*) => {$(
            let words = concat!("saved as ", $saved, ", but the program expects ", $expected);
            assert_refused(change::<$type>($value), "value", words);
        )*};
    }
    refused! {
        1_u32 => u64, "u32", "u64";
        1_u64 => u32, "u64", "u32";
        1_u64 => i64, "u64", "i64";
        1.0_f64 => f32, "f64", "f32";
        1_u8 => bool, "u8", "bool";
        'a' => String, "char", "a string";
        1_u8 => Option<u8>, "u8", "an Option";
        Some(1_u8) => u8, "Some", "u8";
        None::<u8> => (), "None", "()";
        1.0 => Meters, "f64", "a newtype struct";
        Meters(1.0) => f64, "a newtype struct", "f64";
        vec![1, 2] => [i32; 2], "a sequence", "a tuple";
        "Start" => Phase, "a string", "an enum";
        Field { value: 1 } => BTreeMap<String, i32>, "a struct", "a map";
        BTreeMap::from([("value", 1)]) => Field<i32>, "a map", "a struct";
        vec![1.0] => Array<f64>, "a sequence", "an Array";
        Array::<f64>::zeroed(1) => Vec<f64>, "an Array", "a sequence";
        Array::<f32>::zeroed(2) => Array<f64>, "Array<f32>", "Array<f64>";
        Array::<u64>::zeroed(0) => Array<f64>, "Array<u64>", "Array<f64>";
        Array::<u8>::zeroed(1 << 20) => Array<i8>, "Array<u8>", "Array<i8>";
        Array::<[[u8; 2]; 3]>::zeroed(1) => Array<[[u8; 3]; 2]>, "Array<[[u8; 2]; 3]>", "Array<[[u8; 3]; 2]>";
    }
    assert_refused(change::<[u8; 2]>([1_u8; 3]), "value", "more than the 2 items");
    assert_refused(change::<[u8; 3]>([1_u8; 2]), "value", "saved with 2 items");
}

#[test]
fn a_missing_or_changed_variant_is_named() {
    types! { enum Stage { Sweep, Mix(u8, u16), Done { norm: f64 } } }
    assert_refused(
        change::<Stage>(Phase::Start),
        "value",
        "variant `Start`, but the program expects one of `Sweep`, `Mix`",
    );
    assert_refused(change::<Stage>(Phase::Sweep(1)), "value.Sweep", "expects a unit variant");
    assert_refused(change::<Stage>(Phase::Mix(1, 2)), "value.Mix[1]", "expects u16");
    assert_refused(change::<Stage>(Phase::Done { norm: 1.0 }), "value.Done.norm", "expects f64");
}

#[test]
fn a_path_names_indices_and_keys() {
    fn under_key<K: Serialize + DeserializeOwned + Ord>(key: K) -> Result<BTreeMap<K, u16>, Error> {
        change(BTreeMap::from([(key, 1_u8)]))
    }
    assert_refused(
        change::<Vec<Option<u16>>>(vec![None, None, None, Some(1_u8)]),
        "value[3]",
        "u8",
    );
    assert_refused(under_key(-17_i64), "value[-17]", "u8");
    assert_refused(under_key("oxygen".to_owned()), "value.oxygen", "u8");
    assert_refused(under_key("a b\u{1b}\u{9b}".to_owned()), r#"value["a b\u001b\u{9b}"]"#, "u8");
    assert_refused(under_key("long".repeat(50)), "value[#0]", "u8");
    assert_refused(under_key((1, 2)), "value[#0]", "u8");
}

#[test]
fn a_mismatch_that_the_program_swallows_still_fails() {
    fn or_default<'de, D: serde::Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
        Ok(u64::deserialize(from).unwrap_or_default())
    }
    types! { struct Lenient { #[serde(deserialize_with = "or_default")] value: u64 } }
    assert_refused(Saved::of(&Field { value: () }).restore::<Lenient>(), "", "saved as ()");
}

/// The limit that the documentation states.
#[test]
fn serdes_buffer_converts_numbers_and_drops_removed_fields() {
    types! { struct Narrow { id: u64 } }
    let saved = Saved::of(&Flattened { step: 1, inner: Particle { id: 7, mass: 1.5 } });
    assert_eq!(saved.restore::<Flattened<Narrow>>().unwrap().inner, Narrow { id: 7 });
}

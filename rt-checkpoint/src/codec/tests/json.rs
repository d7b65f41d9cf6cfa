use std::collections::BTreeMap;

use fastrand::Rng;

use super::model::Any;
use super::*;
use crate::Array;

fn json(value: impl Serialize) -> String {
    Saved::of(&value).json().unwrap()
}

#[test]
fn ordinary_values_look_as_they_do_in_serde_json() {
    let value = (
        (true, i8::MIN, i64::MIN, u64::MAX, 0.1_f32, -1e300, 'é', "a\"\n", (), Some(1)),
        [Adjacent::Empty, Adjacent::Two(1, vec![2, 3])],
        (Ok::<_, ()>(Field { value: None::<u8> }), BTreeMap::from([(-1, c"ab"), (2, c"")])),
    );
    assert_eq!(json(&value), serde_json::to_string(&value).unwrap());
}

#[test]
fn what_json_lacks_becomes_a_string() {
    assert_eq!(
        json((f64::NAN, f32::INFINITY, -f64::INFINITY)),
        r#"["NaN","Infinity","-Infinity"]"#
    );
    assert_eq!(json((-1_i128, u128::MAX)), r#"["-1","340282366920938463463374607431768211455"]"#);
    assert_eq!(json(BTreeMap::from([((1, "a"), 2)])), r#"{"[1,\"a\"]":2}"#);
    assert_eq!(json(BTreeMap::from([(BTreeMap::from([(1, 2), (3, 4)]), 5)])), r#"{"[1,2,3,4]":5}"#);
}

#[test]
fn every_value_gives_valid_json() {
    for seed in 0..200 {
        let json = json(Any::random(&mut Rng::with_seed(seed), 3, true));
        serde_json::from_str::<serde_json::Value>(&json).unwrap();
    }
}

#[test]
fn arrays_go_to_the_caller_with_their_paths() {
    let large = Array::from_fn(1 << 16, |index| [index as f64; 3]);
    let saved = Saved::of(&(Field { value: vec![Array::from(vec![1_i16, -1])] }, &large));
    let (mut json, mut seen) = (Vec::new(), Vec::new());
    to_json(&mut saved.replay(), &mut json, &mut |array| {
        seen.push((array.path.to_owned(), array.bytes.to_vec()));
        Ok(format!("{}.npy", seen.len()))
    })
    .unwrap();
    assert_eq!(
        String::from_utf8(json).unwrap(),
        r#"[{"value":[{"array":"1.npy","dtype":"<i2","shape":[2]}]},{"array":"2.npy","dtype":"<f8","shape":[65536,3]}]"#
    );
    assert_eq!(seen[0], ("[0].value[0]".to_owned(), vec![1, 0, 255, 255]));
    assert!(seen[1] == ("[1]".to_owned(), bytemuck::cast_slice(&large).to_vec()));
}

#[test]
fn errors_of_the_output_and_of_the_caller_come_back_unchanged() {
    let kind = |outcome| match outcome {
        Err(Error::Io(error)) => error.kind(),
        other => panic!("{other:?}"),
    };
    let refuse = &mut |_: super::super::ArrayView<'_>| Err(io::ErrorKind::StorageFull.into());
    for len in [10, 100_000] {
        let saved = Saved::of(&"x".repeat(len));
        let outcome = to_json(&mut saved.replay(), &mut &mut [0; 4][..], refuse);
        assert_eq!(kind(outcome), io::ErrorKind::WriteZero);
    }
    let saved = Saved::of(&Array::<u8>::zeroed(1));
    let outcome = to_json(&mut saved.replay(), &mut io::sink(), refuse);
    assert_eq!(kind(outcome), io::ErrorKind::StorageFull);
}

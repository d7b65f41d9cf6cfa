//! The bytes of version 1, which every later release must read, and the fingerprint of a shape.

use std::collections::BTreeMap;
use std::ffi::CString;

use super::super::Shape;
use super::*;
use crate::Array;

#[derive(Serialize, Deserialize, PartialEq, Debug)]
enum E {
    A,
    B(()),
    C(u8, u8),
    D { x: bool },
}
#[derive(Serialize, Deserialize, PartialEq, Debug)]
struct U;
#[derive(Serialize, Deserialize, PartialEq, Debug)]
struct N(u8);
#[derive(Serialize, Deserialize, PartialEq, Debug)]
struct T(u8, u8);

#[track_caller]
fn assert_pinned<V: Serialize + DeserializeOwned + PartialEq + Debug>(value: V, bytes: &[u8]) {
    let saved = Saved::of(&value);
    assert_eq!(saved.body, [&[1], bytes].concat());
    assert!(saved.restore::<V>().unwrap() == value);
}

#[test]
fn the_bytes_of_scalars_are_pinned() {
    assert_pinned(true, b"\x01\x01");
    assert_pinned(-2_i8, b"\x02\xfe");
    assert_pinned(-2_i16, b"\x03\xfe\xff");
    assert_pinned(-2_i32, b"\x04\xfe\xff\xff\xff");
    assert_pinned(2_i64, b"\x05\x02\0\0\0\0\0\0\0");
    assert_pinned(2_i128, b"\x06\x02\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0");
    assert_pinned(2_u8, b"\x07\x02");
    assert_pinned(2_u16, b"\x08\x02\0");
    assert_pinned(2_u32, b"\x09\x02\0\0\0");
    assert_pinned(2_u64, b"\x0a\x02\0\0\0\0\0\0\0");
    assert_pinned(2_u128, b"\x0b\x02\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0");
    assert_pinned(1.0_f32, b"\x0c\0\0\x80\x3f");
    assert_pinned(1.0_f64, b"\x0d\0\0\0\0\0\0\xf0\x3f");
    assert_pinned('é', b"\x0e\xe9\0\0\0");
    assert_pinned("é".to_owned(), b"\x0f\x02\xc3\xa9");
    assert_pinned(CString::from(c"ab"), b"\x10\x02ab");
}

#[test]
fn the_bytes_of_containers_are_pinned() {
    assert_pinned((Some(None::<u8>), ()), b"\x15\x13\x12\x11\0");
    assert_pinned(vec![1_u16, 2], b"\x14\x03\x20\x08\x02\0\x01\0\x02\0\0");
    assert_pinned(BTreeMap::from([(1_u8, ())]), b"\x16\x02\x07\x01\x11\0");
    assert_pinned(U, b"\x17\x01\x01U");
    assert_pinned(N(5), b"\x18\x01\x01N\x07\x05");
    assert_pinned(T(5, 6), b"\x19\x01\x01T\x07\x05\x07\x06\0");
    assert_pinned(
        Field { value: Field { value: () } },
        b"\x1a\x01\x05Field\x01\x05value\x1a\x02\x03\x11\0\0",
    );
    assert_pinned(Flattened { step: 1, inner: () }, b"\x16\0\x0f\x04step\x0a\x01\0\0\0\0\0\0\0\0");
    assert_pinned(E::A, b"\x1b\x01\x01E\x01\x01A");
    assert_pinned(E::B(()), b"\x1c\x01\x01E\x01\x01B\x11");
    assert_pinned(E::C(5, 6), b"\x1d\x01\x01E\x01\x01C\x07\x05\x07\x06\0");
    assert_pinned(E::D { x: false }, b"\x1e\x01\x01E\x01\x01D\x01\x01x\x01\0\0");
    assert_pinned(Array::from(vec![[1_u8, 2], [3, 4]]), b"\x1f\x07\x02\0\0\0\x04\x01\x02\x03\x04");
    assert_pinned(Array::<f64>::zeroed(1 << 17), b"\x1f\x0d\0\0\0\0\x80\x80\x40");
}

#[test]
fn another_version_is_refused() {
    let saved = Saved { body: vec![2, 0x11], ..Saved::default() };
    assert_refused(saved.restore::<()>(), "", "version 2");
}

fn shape(value: impl Serialize) -> Shape {
    encode(&value, &mut Saved::default()).unwrap()
}

#[test]
fn a_shape_ignores_values_counts_and_order() {
    let d = |x| E::D { x };
    assert_eq!(shape(vec![E::A, d(true)]), shape(vec![d(false), d(false), E::A]));
    assert_eq!(shape(Array::<f64>::zeroed(1)), shape(Array::<f64>::zeroed(1 << 18)));
}

#[test]
fn a_shape_notices_new_names_and_types() {
    #[derive(Serialize)]
    struct Sparse {
        #[serde(skip_serializing_if = "Option::is_none")]
        x: Option<u8>,
    }
    assert_ne!(shape(Ok::<u8, u8>(1)), shape(Err::<u8, u8>(1)));
    assert_ne!(shape(vec![1_u8]), shape(vec![1_u16]));
    assert_ne!(shape(None::<u8>), shape(Some(1_u8)));
    assert_ne!(shape(Array::<f32>::zeroed(1)), shape(Array::<f64>::zeroed(1)));
    let sparse = |x| [Sparse { x: Some(1) }, Sparse { x }];
    assert_ne!(shape(sparse(Some(1))), shape(sparse(None)));
}

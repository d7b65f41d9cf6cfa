//! Reads a tuple struct of one value and then any number of arrays, without making the arrays.

use serde::de::DeserializeOwned;

use super::Source;
use super::de::Value;
use super::error::{Error, Fault};
use super::format::{NEW_NAME, Tag, VERSION};
use super::reader::Reader;

/// Where the elements of an array are.
pub(crate) enum Elements<'a> {
    Here(&'a [u8]),
    /// It is the next of the large arrays, which lie outside the body.
    Apart,
}

/// Whether a body starts with a tuple struct of this name, which is shorter than 128 bytes.
pub(crate) fn starts_with_tuple_struct(body: &[u8], name: &str) -> bool {
    let heading = [VERSION, Tag::TupleStruct as u8, NEW_NAME as u8, name.len() as u8];
    body.strip_prefix(&heading).is_some_and(|rest| rest.starts_with(name.as_bytes()))
}

/// Gives the first field of the tuple struct `name`, and shows each of the others to `visit`.
pub(crate) fn decode_before_arrays<T: DeserializeOwned>(
    source: &mut dyn Source,
    name: &str,
    mut visit: impl FnMut(Elements<'_>) -> Result<(), &'static str>,
) -> Result<T, Error> {
    Reader::read_whole(source, |reader, tag| {
        let mut cursor = reader.open(tag)?;
        if tag != Tag::TupleStruct || reader.name(cursor.name) != name {
            return Err(reader.mismatch(tag, format_args!("the program expects {name}")));
        }
        let first = T::deserialize(Value::next(reader)?)?;
        while let Some(tag) = reader.next_item(&mut cursor)? {
            if tag != Tag::Array {
                return Err(reader.misplaced(tag));
            }
            let heading = reader.array_heading()?;
            let elements = match heading.is_large() {
                true => Elements::Apart,
                false => Elements::Here(reader.bytes(heading.size)?),
            };
            visit(elements).map_err(Fault::damaged)?;
        }
        reader.close(&cursor).map(|()| first)
    })
}

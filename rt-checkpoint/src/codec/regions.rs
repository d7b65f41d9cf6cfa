//! Reads a state of regions, which is their layouts and then an array for each, without making the arrays.

use serde::de::DeserializeOwned;

use super::Source;
use super::de::Value;
use super::error::{Error, Fault};
use super::format::{ElementType, NEW_NAME, Tag, VERSION};
use super::reader::Reader;

/// The name of the tuple struct that holds them.
pub(crate) const REGIONS: &str = "qoe::Regions";

/// Where the elements of an array are.
pub(crate) enum Elements<'a> {
    Here(&'a [u8]),
    /// It is the next of the large arrays, which lie outside the body.
    Apart,
}

/// Whether a body that starts so is of regions. Their arrays stay on the disk until the program has said where they go.
pub(crate) fn is_start_of_regions(body: &[u8]) -> bool {
    let heading = [VERSION, Tag::TupleStruct as u8, NEW_NAME as u8, REGIONS.len() as u8];
    body.strip_prefix(&heading).is_some_and(|rest| rest.starts_with(REGIONS.as_bytes()))
}

/// Gives the layouts, and shows each array to `visit`.
pub(crate) fn decode_regions<T: DeserializeOwned>(
    source: &mut dyn Source,
    mut visit: impl FnMut(ElementType, Elements<'_>) -> Result<(), &'static str>,
) -> Result<T, Error> {
    Reader::read_whole(source, |reader, tag| {
        let mut cursor = reader.open(tag)?;
        if tag != Tag::TupleStruct || reader.name(cursor.name) != REGIONS {
            return Err(reader.mismatch(tag, "the program expects regions"));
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
            visit(heading.element, elements).map_err(Fault::damaged)?;
        }
        reader.close(&cursor).map(|()| first)
    })
}

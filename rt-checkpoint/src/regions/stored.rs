//! Regions as an encoded state: a tuple struct named [`REGIONS`], of their [`Layouts`] and then of one array for
//! each, in the order of their names.

use std::collections::BTreeMap;

use serde::ser::{Error as _, SerializeTupleStruct};
use serde::{Deserialize, Serialize, Serializer};

use super::Region;
use crate::codec::handover::Memory;
use crate::codec::{self, Elements, Kind, REGIONS, Source};
use crate::registry::Claim;
use crate::snapshot::Snapshots;

pub(super) type Layouts = BTreeMap<String, Layout>;

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Layout {
    /// As Rust writes the type.
    element: String,
    pub(super) shape: Vec<usize>,
    is_column_major: bool,
}

impl Layout {
    fn of(region: &Region<'_>) -> Self {
        let Region { element, shape, is_column_major, .. } = region;
        Self {
            element: element.to_string(),
            shape: shape.clone(),
            is_column_major: *is_column_major,
        }
    }
}

impl std::fmt::Display for Layout {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let order = if self.is_column_major { ", by columns" } else { "" };
        write!(f, "{} in the shape {:?}{order}", self.element, self.shape)
    }
}

pub(super) fn sorted<'a>(regions: impl IntoIterator<Item = Region<'a>>) -> Vec<Region<'a>> {
    let mut regions = Vec::from_iter(regions);
    regions.sort_by_key(|region| region.name);
    regions
}

/// The layouts of sorted regions, or what is wrong with one.
fn layouts_of(regions: &[Region<'_>]) -> Result<Layouts, String> {
    let mut layouts = Layouts::new();
    for region in regions {
        let (name, shape) = (region.name, &region.shape);
        let len = region.memory.len() / region.element.size();
        if shape.iter().try_fold(1, |all: usize, &one| all.checked_mul(one)) != Some(len) {
            return Err(format!(
                "the region {name:?} has {len} elements, which is not the shape {shape:?}"
            ));
        }
        if layouts.insert(name.to_owned(), Layout::of(region)).is_some() {
            return Err(format!("two regions have the name {name:?}; give each its own"));
        }
    }
    Ok(layouts)
}

/// The regions as a value to save.
pub(super) fn lend<'a>(
    regions: impl IntoIterator<Item = Region<'a>>,
    snapshots: &Snapshots,
) -> impl Serialize {
    let regions = sorted(regions);
    if rt_host::is_any_shared(regions.iter().map(|region| &*region.memory)) {
        snapshots.mind_shared_memory();
    }
    Encodable(regions)
}

struct Encodable<'a>(Vec<Region<'a>>);

impl Serialize for Encodable<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let layouts = layouts_of(&self.0).map_err(S::Error::custom)?;
        let mut fields = serializer.serialize_tuple_struct(REGIONS, 1 + self.0.len())?;
        fields.serialize_field(&layouts)?;
        for region in &self.0 {
            fields.serialize_field(&Memory { element: region.element, bytes: region.memory })?;
        }
        fields.end()
    }
}

/// No code of the program's has a part in their encoding, so there is nothing to try.
pub(super) fn rehearse<'a>(_: &dyn Fn() -> Box<dyn Source + 'a>) -> Result<(), codec::Error> {
    Ok(())
}

pub(super) fn read_layouts(claim: &mut Claim) -> Result<Layouts, codec::Error> {
    claim.read(|source| codec::decode_regions(source, |_| Ok(())))
}

/// Fills sorted regions, which were `saved` with these layouts.
pub(super) fn restore(
    claim: &mut Claim,
    saved: &Layouts,
    regions: &mut [Region<'_>],
) -> Result<(), codec::Error> {
    let refusal = |message| codec::Error::Value { path: String::new(), message, kind: Kind::Other };
    layouts_of(regions).and_then(|now| compare(saved, &now)).map_err(refusal)?;
    let (mut targets, mut large) = (regions.iter_mut().map(|it| &mut *it.memory), Vec::new());
    let fill = |elements: Elements<'_>| {
        match (elements, targets.next()) {
            (Elements::Here(bytes), Some(target)) if bytes.len() == target.len() => {
                target.copy_from_slice(bytes);
            }
            (Elements::Apart, Some(target)) => large.push(target),
            _ => return Err("an array does not fit its layout"),
        }
        Ok(())
    };
    claim.read(|source| codec::decode_regions::<Layouts>(source, fill))?;
    if targets.next().is_some() {
        return Err(refusal("the saved state is damaged: a region has no array".to_owned()));
    }
    claim.read_arrays_into(large).map_err(codec::Error::Io)
}

fn compare(saved: &Layouts, now: &Layouts) -> Result<(), String> {
    for (name, layout) in now {
        match saved.get(name) {
            None => return Err(format!("the region {name:?} is not in the checkpoint")),
            Some(was) if was != layout => {
                return Err(format!("the region {name:?} was saved as {was}, and is now {layout}"));
            }
            Some(_) => {}
        }
    }
    match saved.keys().find(|name| !now.contains_key(*name)) {
        Some(name) => Err(format!("the region {name:?} was saved, but the program has none")),
        None => Ok(()),
    }
}

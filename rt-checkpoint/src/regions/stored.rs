//! Regions as an encoded state: a tuple struct named [`REGIONS`], of their [`Layouts`] and then of one array for
//! each, in the order of their names.

use std::borrow::Cow;
use std::io;

use serde::ser::{Error as _, SerializeTupleStruct};
use serde::{Serialize, Serializer};

use super::Region;
use super::layout::{Layout, Layouts, layouts_of, volume};
use crate::codec::handover::Memory;
use crate::codec::{self, ElementType, Elements, REGIONS, Source};
use crate::mapping::Mapping;
use crate::registry::Claim;
use crate::snapshot::Snapshots;
use crate::store::manifest::{Chunk, Part, blob_len};
use crate::store::read::{Packs, damage};

const MISFIT: &str = "an array does not fit its layout";

pub(super) fn sorted<'a>(regions: impl IntoIterator<Item = Region<'a>>) -> Vec<Region<'a>> {
    let mut regions = Vec::from_iter(regions);
    regions.sort_by_key(|region| region.name);
    regions
}

/// The regions as a value to save. With a cause in their place, the save fails.
pub(super) fn lend<'a>(
    regions: Result<impl IntoIterator<Item = Region<'a>>, String>,
    snapshots: &Snapshots,
) -> impl Serialize {
    let regions = regions.map(sorted);
    if rt_host::is_any_shared(regions.iter().flatten().map(|region| &*region.memory)) {
        snapshots.mind_shared_memory();
    }
    Encodable(regions)
}

struct Encodable<'a>(Result<Vec<Region<'a>>, String>);

impl Serialize for Encodable<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let regions = self.0.as_ref().map_err(S::Error::custom)?;
        let layouts = layouts_of(regions).map_err(S::Error::custom)?;
        let mut fields = serializer.serialize_tuple_struct(REGIONS, 1 + regions.len())?;
        fields.serialize_field(&layouts)?;
        for region in regions {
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
    claim.read(|source| codec::decode_regions(source, |_, _| Ok(())))
}

/// Fills sorted regions, which fit those that were saved.
pub(super) fn restore(claim: &mut Claim, regions: &mut [Region<'_>]) -> Result<(), codec::Error> {
    let (mut targets, mut large) = (regions.iter_mut().map(|it| &mut *it.memory), Vec::new());
    let fill = |_, elements: Elements<'_>| {
        match (elements, targets.next()) {
            (Elements::Here(bytes), Some(target)) if bytes.len() == target.len() => {
                target.copy_from_slice(bytes);
            }
            (Elements::Apart, Some(target)) => large.push(target),
            _ => return Err(MISFIT),
        }
        Ok(())
    };
    claim.read(|source| codec::decode_regions::<Layouts>(source, fill))?;
    if targets.next().is_some() {
        return Err(codec::Error::Io(damage("a region has no array".to_owned())));
    }
    claim.read_arrays_into(large).map_err(codec::Error::Io)
}

/// A region in a generation.
pub(crate) struct Stored<'a> {
    pub(crate) name: String,
    pub(super) layout: Layout,
    pub(super) element: ElementType,
    pub(super) contents: Contents<'a>,
}

pub(super) enum Contents<'a> {
    Bytes(Vec<u8>),
    Chunks(&'a [Chunk]),
}

impl<'a> Stored<'a> {
    /// The regions that a part is made of, in the order of their names.
    pub(crate) fn all(packs: &Packs, part: &'a Part) -> io::Result<Vec<Self>> {
        let (mut arrays, mut large) = (Vec::new(), part.arrays.iter());
        let take = |element, elements: Elements<'_>| {
            let contents = match elements {
                Elements::Here(bytes) => Contents::Bytes(bytes.to_vec()),
                Elements::Apart => Contents::Chunks(large.next().ok_or(MISFIT)?),
            };
            arrays.push((element, contents));
            Ok(())
        };
        let layouts: Layouts =
            codec::decode_regions(&mut packs.stream(part), take).map_err(|error| match error {
                codec::Error::Io(error) => error,
                unfit => damage(unfit.to_string()),
            })?;
        let is_complete = layouts.len() == arrays.len();
        let stored =
            |((name, layout), (element, contents))| Self { name, layout, element, contents };
        let all = Vec::from_iter(layouts.into_iter().zip(arrays).map(stored));
        match is_complete && all.iter().all(Self::is_sound) {
            true => Ok(all),
            false => Err(damage(MISFIT.to_owned())),
        }
    }

    fn is_sound(&self) -> bool {
        let len = match &self.contents {
            Contents::Bytes(bytes) => bytes.len(),
            Contents::Chunks(blob) => blob_len(blob),
        };
        let size = volume(&self.layout.shape).and_then(|it| it.checked_mul(self.element.size()));
        size == Some(len) && self.layout.check_placement().is_ok()
    }

    /// Shows it as NumPy would hold it.
    pub(crate) fn view<R>(
        &self,
        packs: &Packs,
        look: impl FnOnce(codec::ArrayView<'_>) -> io::Result<R>,
    ) -> io::Result<R> {
        let Layout { shape, is_column_major, is_complex, .. } = &self.layout;
        let (dtype, within) = match (self.element.dtype(), is_complex) {
            ("<f4", true) => ("<c8", Vec::new()),
            ("<f8", true) => ("<c16", Vec::new()),
            (dtype, _) => (dtype, self.element.lengths().collect()),
        };
        // The numbers within an element vary fastest.
        let shape: Cow<'_, [usize]> = match (within.is_empty(), is_column_major) {
            (true, _) => shape.into(),
            (false, true) => within.iter().rev().chain(shape).copied().collect(),
            (false, false) => shape.iter().chain(&within).copied().collect(),
        };
        let loaded: Mapping;
        let bytes: &[u8] = match &self.contents {
            Contents::Bytes(bytes) => bytes,
            Contents::Chunks(blob) => {
                loaded = packs.load_array(blob)?;
                &loaded
            }
        };
        let (path, shape, is_column_major) = (&self.name, &shape, *is_column_major);
        look(codec::ArrayView { path, dtype, shape, is_column_major, bytes })
    }

    /// The shape of the array that it is a part of, its offset in that, and its halo.
    pub(crate) fn placement(&self) -> Option<impl Serialize> {
        self.layout.placement()
    }
}

//! What a checkpoint says of a region beside its bytes: [`Layout`]. Pure.

use std::collections::BTreeMap;
use std::fmt;

use rt_core::text::printable;
use serde::{Deserialize, Serialize};

use super::Region;

pub(crate) type Layouts = BTreeMap<String, Layout>;

/// The names of the fields are part of the format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Layout {
    /// As Rust writes the type.
    pub(super) element: String,
    pub(super) shape: Vec<usize>,
    pub(super) is_column_major: bool,
    /// Whether an element that is two floats is a complex number.
    #[serde(default)]
    pub(super) is_complex: bool,
    #[serde(default)]
    pub(super) spread: Spread,
}

/// How a region stands to those of its name on the other ranks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Spread {
    #[default]
    Own,
    Same,
    Part(Placement),
}

/// Where a region lies in an array that the ranks share out. Each field has a number for each dimension.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Placement {
    pub(super) whole: Vec<usize>,
    /// That of its first element that is no ghost.
    pub(super) offset: Vec<usize>,
    /// How many ghost elements it has at either end.
    pub(super) halo: Vec<usize>,
}

pub(super) fn volume(shape: &[usize]) -> Option<usize> {
    shape.iter().try_fold(1, |all: usize, &one| all.checked_mul(one))
}

impl Layout {
    pub(super) fn placement(&self) -> Option<&Placement> {
        match &self.spread {
            Spread::Part(placement) => Some(placement),
            Spread::Own | Spread::Same => None,
        }
    }

    /// Whether the two can be one value on two ranks, or two parts of one array.
    pub(super) fn goes_with(&self, other: &Self) -> bool {
        let is_spread_alike = match (&self.spread, &other.spread) {
            (Spread::Same, Spread::Same) => self.shape == other.shape,
            (Spread::Part(one), Spread::Part(other)) => {
                (&one.whole, &one.halo) == (&other.whole, &other.halo)
            }
            _ => false,
        };
        is_spread_alike && self.has_the_elements_of(other)
    }

    /// Whether the bytes that were saved with one layout fit the other as they are. A program may
    /// begin or cease to say how its regions are spread.
    pub(super) fn fits(&self, other: &Self) -> bool {
        let places = self.placement().zip(other.placement());
        self.shape == other.shape
            && self.has_the_elements_of(other)
            && places.is_none_or(|(one, other)| one == other)
    }

    fn has_the_elements_of(&self, other: &Self) -> bool {
        (&self.element, self.is_column_major, self.is_complex)
            == (&other.element, other.is_column_major, other.is_complex)
    }

    /// What is wrong with its placement, to follow the region's name.
    pub(super) fn check_placement(&self) -> Result<(), String> {
        let Some(Placement { whole, offset, halo }) = self.placement() else { return Ok(()) };
        if [whole, offset, halo].iter().any(|it| it.len() != self.shape.len()) {
            return Err(format!(
                "has the shape {:?}, so the whole {whole:?}, the offset {offset:?} and the halo \
                 {halo:?} each need {} number(s)",
                self.shape,
                self.shape.len()
            ));
        }
        let is_within = |axis: usize| {
            let extent = self.shape[axis].checked_sub(halo[axis].checked_mul(2)?)?;
            let is_sound = whole[axis].checked_add(2 * halo[axis]).is_some();
            Some(is_sound && offset[axis].checked_add(extent)? <= whole[axis])
        };
        if volume(whole).is_none() || !(0..whole.len()).all(|axis| is_within(axis) == Some(true)) {
            return Err(format!("is {self}, and so does not lie within that whole"));
        }
        Ok(())
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.is_complex { "complex " } else { "" };
        let order = if self.is_column_major { ", by columns" } else { "" };
        write!(f, "{kind}{} in the shape {:?}{order}", printable(&self.element), self.shape)?;
        match &self.spread {
            Spread::Own => Ok(()),
            Spread::Same => write!(f, ", the same on all ranks"),
            Spread::Part(Placement { whole, offset, halo }) => {
                if halo.iter().any(|&width| width > 0) {
                    write!(f, " with a halo of {halo:?}")?;
                }
                write!(f, ", at the offset {offset:?} of {whole:?}")
            }
        }
    }
}

/// The layouts of the regions, or what is wrong with one.
pub(super) fn layouts_of(regions: &[Region<'_>]) -> Result<Layouts, String> {
    let mut layouts = Layouts::new();
    for Region { name, element, layout, memory } in regions {
        let (len, shape) = (memory.len() / element.size(), &layout.shape);
        if volume(shape) != Some(len) || !memory.len().is_multiple_of(element.size()) {
            return Err(format!(
                "the region {name:?} has {len} elements, which is not the shape {shape:?}"
            ));
        }
        layout.check_placement().map_err(|fault| format!("the region {name:?} {fault}"))?;
        if layouts.insert((*name).to_owned(), layout.clone()).is_some() {
            return Err(format!("two regions have the name {name:?}; give each its own"));
        }
    }
    Ok(layouts)
}

/// Fails unless both have the same names, and each layout `matches` the saved one.
pub(super) fn compare(
    saved: &Layouts,
    now: &Layouts,
    matches: fn(&Layout, &Layout) -> bool,
) -> Result<(), String> {
    for (name, layout) in now {
        match saved.get(name) {
            None => return Err(format!("the region {name:?} is not in the checkpoint")),
            Some(was) if !matches(was, layout) => {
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

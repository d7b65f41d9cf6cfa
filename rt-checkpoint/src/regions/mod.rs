//! A state that is memory of the program's own, saved as arrays are and restored in place: [`Region`].

mod stored;

use serde::de::IgnoredAny;

use self::stored::Layouts;
use crate::codec::ElementType;
use crate::resumption::Resumption;
use crate::{Checkpointer, Element, Error, Saver, Stopped};

/// A named stretch of the program's memory, with a type and a shape.
///
/// It borrows the memory for one call only, so the program may move or resize it between safe points.
#[derive(Debug)]
pub struct Region<'a> {
    name: &'a str,
    element: ElementType,
    shape: Vec<usize>,
    is_column_major: bool,
    memory: &'a mut [u8],
}

impl<'a> Region<'a> {
    /// A region with one dimension.
    pub fn new<T: Element>(name: &'a str, elements: &'a mut [T]) -> Self {
        let shape = vec![elements.len()];
        let memory = bytemuck::cast_slice_mut(elements);
        Self { name, element: T::TYPE, shape, is_column_major: false, memory }
    }

    /// Gives it these dimensions, of which the last varies fastest, as in C.
    #[must_use]
    pub fn row_major(self, shape: &[usize]) -> Self {
        Self { shape: shape.to_vec(), is_column_major: false, ..self }
    }

    /// Gives it these dimensions, of which the first varies fastest, as in Fortran.
    #[must_use]
    pub fn column_major(self, shape: &[usize]) -> Self {
        Self { shape: shape.to_vec(), is_column_major: shape.len() > 1, ..self }
    }
}

/// The regions that the last checkpoint has under one name, before they are restored.
pub struct SavedRegions {
    resumption: Resumption<IgnoredAny>,
    layouts: Option<Layouts>,
}

impl Checkpointer {
    /// Like [`Self::resume`], for a state that is made of [`Region`]s.
    ///
    /// # Errors
    /// As for [`Self::resume`].
    pub fn resume_regions(&self, name: &str) -> Result<SavedRegions, Error> {
        let mut resumption = self.begin_resumption(name, stored::rehearse)?;
        let layouts = resumption.claim().map(stored::read_layouts).transpose();
        Ok(SavedRegions {
            layouts: layouts.map_err(|error| Error::of_restore(name, error))?,
            resumption,
        })
    }
}

impl SavedRegions {
    /// Whether there is a checkpoint of them. If not, the job starts afresh.
    pub fn exist(&self) -> bool {
        self.layouts.is_some()
    }

    /// The shape that a region was saved with, for a program that must allocate it first.
    pub fn shape(&self, region: &str) -> Option<&[usize]> {
        Some(&self.layouts.as_ref()?.get(region)?.shape)
    }

    /// Fills `regions` from the checkpoint if there is one, and gives the saver for them.
    ///
    /// # Errors
    /// [`Error::StateChanged`], before anything is overwritten, if a region is missing or has another
    /// type or shape. After [`Error::Io`], the regions may be partly filled.
    pub fn restore<'a>(
        mut self,
        regions: impl IntoIterator<Item = Region<'a>>,
    ) -> Result<RegionSaver, Error> {
        let name = self.resumption.name().to_owned();
        let mut regions = stored::sorted(regions);
        if let Some((claim, layouts)) = self.resumption.claim().zip(self.layouts.as_ref()) {
            stored::restore(claim, layouts, &mut regions)
                .map_err(|error| Error::of_restore(&name, error))?;
        }
        Ok(RegionSaver(self.resumption.begin()))
    }
}

impl std::fmt::Debug for SavedRegions {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("SavedRegions").field(&self.layouts).finish()
    }
}

/// The [`Saver`] of a state that is made of [`Region`]s.
#[derive(Debug)]
pub struct RegionSaver(Saver<IgnoredAny>);

impl RegionSaver {
    /// Like [`Saver::safepoint_with`]: `regions` runs on this thread, and only when they are needed.
    ///
    /// # Errors
    /// [`Stopped`] if the job must stop.
    #[inline(always)]
    pub fn safepoint<'a, R: IntoIterator<Item = Region<'a>>>(
        &mut self,
        regions: impl FnOnce() -> R,
    ) -> Result<(), Stopped> {
        if self.0.is_idle() {
            return Ok(());
        }
        let coordinator = self.0.coordinator();
        self.0.safepoint_with(|| stored::lend(regions(), &coordinator.snapshots))
    }

    /// Like [`Saver::checkpoint`].
    ///
    /// # Errors
    /// [`Error::NotSaved`] with the cause, or [`Error::Stopped`].
    pub fn checkpoint<'a>(
        &mut self,
        regions: impl IntoIterator<Item = Region<'a>>,
    ) -> Result<u64, Error> {
        let coordinator = self.0.coordinator();
        self.0.checkpoint_of(&stored::lend(regions, &coordinator.snapshots))
    }

    /// Like [`Saver::finish`].
    pub fn finish<'a>(self, regions: impl IntoIterator<Item = Region<'a>>) {
        let coordinator = self.0.coordinator();
        self.0.finish_with(&stored::lend(regions, &coordinator.snapshots));
    }

    /// Like [`Saver::discard`].
    pub fn discard(self) {
        self.0.discard();
    }
}

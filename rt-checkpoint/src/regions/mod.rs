//! A state that is memory of the program's own, saved as arrays are and restored in place: [`Region`].

mod division;
mod layout;
mod stored;
mod tiling;

use std::path::PathBuf;
use std::sync::Arc;

use serde::de::IgnoredAny;

pub(crate) use self::division::{Division, Outline, Source};
pub(crate) use self::layout::Layouts;
use self::layout::{Layout, Placement, Spread, compare, layouts_of};
pub(crate) use self::stored::Stored;
use crate::codec::{self, ElementType};
use crate::resumption::Resumption;
use crate::store::Unusable;
use crate::{Alarm, Checkpointer, Element, Error, Ranks, Saver, Stopped};

/// A named stretch of the program's memory, with a type and a shape.
///
/// It borrows the memory for one call only, so the program may move or resize it between safe points.
#[derive(Debug)]
pub struct Region<'a> {
    name: &'a str,
    element: ElementType,
    layout: Layout,
    memory: &'a mut [u8],
}

impl<'a> Region<'a> {
    /// A region with one dimension.
    pub fn new<T: Element>(name: &'a str, elements: &'a mut [T]) -> Self {
        Self::of_bytes::<T>(name, bytemuck::cast_slice_mut(elements))
    }

    /// Like [`Self::new`], for elements that need not be aligned.
    pub fn of_bytes<T: Element>(name: &'a str, memory: &'a mut [u8]) -> Self {
        let layout = Layout {
            element: T::TYPE.to_string(),
            shape: vec![memory.len() / size_of::<T>()],
            is_column_major: false,
            is_complex: false,
            spread: Spread::Own,
        };
        Self { name, element: T::TYPE, layout, memory }
    }

    /// Gives it these dimensions, of which the last varies fastest, as in C.
    #[must_use]
    pub fn row_major(mut self, shape: &[usize]) -> Self {
        (self.layout.shape, self.layout.is_column_major) = (shape.to_vec(), false);
        self
    }

    /// Gives it these dimensions, of which the first varies fastest, as in Fortran.
    #[must_use]
    pub fn column_major(mut self, shape: &[usize]) -> Self {
        (self.layout.shape, self.layout.is_column_major) = (shape.to_vec(), shape.len() > 1);
        self
    }

    /// Says that its elements, which are `[f32; 2]` or `[f64; 2]`, are complex numbers, to be exported as such.
    #[must_use]
    pub fn complex(mut self) -> Self {
        self.layout.is_complex = self.element.lengths().eq([2]);
        self
    }

    /// Says that every rank has the same values in it, so that any number of ranks can resume from it.
    #[must_use]
    pub fn same_on_all_ranks(mut self) -> Self {
        self.layout.spread = Spread::Same;
        self
    }

    /// Says that it is this rank's block of an array of the shape `whole`, and starts at `offset` in that.
    /// Any number of ranks can then resume from it, with any blocks.
    #[must_use]
    pub fn part_of(self, whole: &[usize], offset: &[usize]) -> Self {
        self.part_with_halo(whole, offset, &vec![0; whole.len()])
    }

    /// Like [`Self::part_of`], for a block with `halo` ghost elements at either end of each dimension.
    /// They count in the region's shape, but not in `whole` or `offset`.
    ///
    /// If the blocks have changed, a ghost gets the value that the element's owner has saved.
    #[must_use]
    pub fn part_with_halo(mut self, whole: &[usize], offset: &[usize], halo: &[usize]) -> Self {
        let [whole, offset, halo] = [whole, offset, halo].map(<[usize]>::to_vec);
        self.layout.spread = Spread::Part(Placement { whole, offset, halo });
        self
    }
}

/// The regions that the last checkpoint has under one name, before they are restored.
pub struct SavedRegions {
    resumption: Resumption<IgnoredAny>,
    layouts: Option<Layouts>,
    ranks: Ranks,
    /// The run's folder.
    run: PathBuf,
}

impl Checkpointer {
    /// Like [`Self::resume`], for a state that is made of [`Region`]s.
    ///
    /// # Errors
    /// As for [`Self::resume`].
    pub fn resume_regions(&self, name: &str) -> Result<SavedRegions, Error> {
        let mut resumption = self.begin_resumption(name, stored::rehearse)?;
        let layouts = resumption.claim().map(|claim| match claim.division() {
            Some(division) => Ok(division.layouts(self.folder.ranks.rank()).clone()),
            None => stored::read_layouts(claim),
        });
        Ok(SavedRegions {
            layouts: layouts.transpose().map_err(|error| Error::of_restore(name, error))?,
            ranks: self.folder.ranks.clone(),
            run: self.folder.run_path().to_owned(),
            resumption,
        })
    }
}

impl SavedRegions {
    /// Whether there is a checkpoint of them. If not, the job starts afresh.
    pub fn exist(&self) -> bool {
        self.layouts.is_some()
    }

    /// Their names, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.layouts.iter().flat_map(Layouts::keys).map(String::as_str)
    }

    /// The shape that a region was saved with, for a program that must allocate it first. For a
    /// [part](Region::part_of) of an array it is the shape of the whole, which any ranks may share out anew.
    pub fn shape(&self, region: &str) -> Option<&[usize]> {
        let layout = self.layouts.as_ref()?.get(region)?;
        Some(layout.placement().map_or(&layout.shape, |placement| &placement.whole))
    }

    /// Fills `regions` from the checkpoint if there is one, and gives the saver for them.
    ///
    /// If one of them is a [part](Region::part_of) of an array, it is [`Self::restore_together`].
    ///
    /// # Errors
    /// [`Error::StateChanged`], before anything is overwritten, if a region is missing or has another
    /// type or shape. After [`Error::Io`], the regions may be partly filled.
    pub fn restore<'a>(
        mut self,
        regions: impl IntoIterator<Item = Region<'a>>,
    ) -> Result<RegionSaver, Error> {
        let regions = stored::sorted(regions);
        if regions.iter().any(|region| region.layout.placement().is_some()) {
            return self.restore_together(regions);
        }
        let division = self.resumption.claim().and_then(|claim| claim.division());
        self.fill(regions, division).map(|()| RegionSaver(self.resumption.begin()))
    }

    /// Like [`Self::restore`], where all ranks call it at the same point, on the threads that started them.
    ///
    /// # Errors
    /// Also, on all ranks, [`Error::Refused`] if the parts of an array overlap or leave a gap, and
    /// [`Error::DamagedLate`].
    pub fn restore_together<'a>(
        mut self,
        regions: impl IntoIterator<Item = Region<'a>>,
    ) -> Result<RegionSaver, Error> {
        let (regions, rank) = (stored::sorted(regions), self.ranks.rank() as usize);
        let shared = regions.iter().filter(|region| region.layout.spread != Spread::Own);
        let own = Layouts::from_iter(shared.map(|it| (it.name.to_owned(), it.layout.clone())));
        let fault = division::check_spread(&self.ranks.gather_values(&own), rank..rank + 1).err();
        if let Some((_, cause)) = self.ranks.first_text(fault.as_deref()) {
            return Err(Error::Refused { cause });
        }
        let division = self.division(&own)?;
        let filled = self.fill(regions, division);
        let damage = match &filled {
            Err(Error::Io { source, .. }) if Unusable::is_damage(source) => {
                Some(source.to_string())
            }
            _ => None,
        };
        match self.ranks.first_text(damage.as_deref()) {
            Some(first) => Err(Error::DamagedLate { cause: self.ranks.blame(first) }),
            None => filled.map(|()| RegionSaver(self.resumption.begin())),
        }
    }

    /// Where the regions are, unless each rank has just the parts that it has saved. It is collective.
    fn division(&mut self, now: &Layouts) -> Result<Option<Arc<Division>>, Error> {
        let (saved, rank) = (self.layouts.clone().unwrap_or_default(), self.ranks.rank() as usize);
        let claim = self.resumption.claim();
        if let Some(division) = claim.as_ref().and_then(|claim| claim.division()) {
            return Ok(Some(division));
        }
        let has_moved = now.iter().any(|(name, now)| {
            saved.get(name).is_some_and(|it| it.goes_with(now) && !it.fits(now))
        });
        if !self.ranks.gather(has_moved.into()).contains(&1) {
            return Ok(None);
        }
        let all = self.ranks.gather_values(&saved);
        let division =
            claim.map(|it| Division::new(it.source(self.run.clone()), all, rank..rank + 1));
        let division = division.transpose();
        match self.ranks.first_text(division.as_ref().err().map(String::as_str)) {
            Some((_, cause)) => {
                Err(Error::Refused { cause: format!("in the checkpoint, {cause}") })
            }
            None => Ok(division.ok().flatten().map(Arc::new)),
        }
    }

    fn fill(
        &mut self,
        mut regions: Vec<Region<'_>>,
        division: Option<Arc<Division>>,
    ) -> Result<(), Error> {
        let name = self.resumption.name().to_owned();
        let Some((claim, saved)) = self.resumption.claim().zip(self.layouts.as_ref()) else {
            return Ok(());
        };
        let matches = match (&division, claim.division()) {
            (None, _) => Layout::fits,
            (Some(_), None) => |was: &Layout, now: &Layout| was.fits(now) || was.goes_with(now),
            (Some(_), Some(_)) => Layout::goes_with,
        };
        let compared = layouts_of(&regions).and_then(|now| compare(saved, &now, matches));
        compared.map_err(|cause| Error::of_regions(&name, cause))?;
        let filled = match division {
            Some(it) => it.restore(self.ranks.rank(), &mut regions).map_err(codec::Error::Io),
            None => stored::restore(claim, &mut regions),
        };
        filled.map_err(|error| Error::of_restore(&name, error))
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
        self.0.safepoint_with(|| stored::lend(Ok(regions()), &coordinator.snapshots))
    }

    /// The first half of a safe point, for a program that must prepare its state by itself. If it gives
    /// `true`, a checkpoint waits for [`Self::take_part`]. No other stage may run within this saver's.
    #[doc(hidden)]
    pub fn is_due(&mut self) -> Result<bool, Stopped> {
        self.0.is_due()
    }

    /// The second half. With a cause in the place of the regions, the checkpoint fails.
    #[doc(hidden)]
    pub fn take_part(&mut self, regions: Result<Vec<Region<'_>>, String>) -> Result<(), Stopped> {
        let coordinator = self.0.coordinator();
        self.0.take_part(&stored::lend(regions, &coordinator.snapshots))
    }

    /// For a binding that cannot reach the saver without a lock: its next safe points have nothing to
    /// do as long as [`Alarm::is_idle_since`] this number.
    #[doc(hidden)]
    pub fn idle_mark(&self) -> (&Alarm, u64) {
        self.0.idle_mark()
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
        self.0.checkpoint_of(&stored::lend(Ok(regions), &coordinator.snapshots))
    }

    /// Like [`Saver::finish`].
    pub fn finish<'a>(self, regions: impl IntoIterator<Item = Region<'a>>) {
        let coordinator = self.0.coordinator();
        self.0.finish_with(&stored::lend(Ok(regions), &coordinator.snapshots));
    }

    /// Like [`Saver::discard`].
    pub fn discard(self) {
        self.0.discard();
    }
}

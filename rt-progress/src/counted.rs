//! [`Counted`]: a value whose writes are progress.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use crate::{Meter, meter};

/// A type that stands for a meter, so that a [`Counted`] field knows its meter without storing
/// it. `#[progress]` on a unit struct implements this.
#[diagnostic::on_unimplemented(note = "declare the tag as `#[progress] struct {Self};`")]
pub trait Tag {
    /// The meter that counts the writes.
    fn meter() -> &'static Meter;
}

/// The default [`Tag`]: a meter named `writes`, with relevance 1.
#[derive(Debug)]
pub struct Writes;

impl Tag for Writes {
    #[inline]
    fn meter() -> &'static Meter {
        meter!("writes")
    }
}

/// A value that ticks a meter each time that it is written, which is to say borrowed mutably.
///
/// Creating, reading, cloning and restoring it are not writes. It has the size of `T` and, with
/// the feature `serde`, is saved exactly as `T` is.
///
/// ```
/// use rt_progress::{Counted, Totals, progress};
///
/// #[progress(name = "improvements")]
/// struct Improvements;
///
/// struct Search {
///     best: Counted<f64, Improvements>,
/// }
///
/// let mut search = Search { best: Counted::new(f64::MAX) };
/// for cost in [9.0, 12.0, 4.0] {
///     if cost < *search.best {
///         *search.best = cost;
///     }
/// }
/// assert_eq!(Totals::now().count("improvements"), 2);
/// ```
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize), serde(transparent))]
#[repr(transparent)]
pub struct Counted<T, M: Tag = Writes> {
    value: T,
    #[cfg_attr(feature = "serde", serde(skip))]
    tag: PhantomData<fn() -> M>,
}

impl<T, M: Tag> Counted<T, M> {
    /// Wraps a value.
    pub const fn new(value: T) -> Self {
        Self { value, tag: PhantomData }
    }

    /// Unwraps the value. It is not a method, so that it hides none of `T`.
    pub fn into_inner(this: Self) -> T {
        this.value
    }
}

impl<T, M: Tag> Deref for Counted<T, M> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T, M: Tag> DerefMut for Counted<T, M> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        M::meter().tick();
        &mut self.value
    }
}

impl<T, M: Tag> From<T> for Counted<T, M> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

// Derived, the following would demand the same traits of the tag.

impl<T: Default, M: Tag> Default for Counted<T, M> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: Clone, M: Tag> Clone for Counted<T, M> {
    fn clone(&self) -> Self {
        Self::new(self.value.clone())
    }
}

impl<T: Copy, M: Tag> Copy for Counted<T, M> {}

impl<T: PartialEq, M: Tag> PartialEq for Counted<T, M> {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl<T: Eq, M: Tag> Eq for Counted<T, M> {}

impl<T: fmt::Debug, M: Tag> fmt::Debug for Counted<T, M> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(formatter)
    }
}

impl<T: fmt::Display, M: Tag> fmt::Display for Counted<T, M> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(formatter)
    }
}

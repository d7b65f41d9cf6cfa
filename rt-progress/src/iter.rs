//! Iterators that tick a meter for each item.

use std::iter::FusedIterator;

use crate::Meter;

/// Adds [`metered`](Self::metered) to every iterator.
pub trait MeteredIterator: Iterator + Sized {
    /// Ticks `meter` as each item is handed on. In a `for` loop, the count then agrees with the
    /// state at a safe point that ends the body. In a chain, put it after the costly step.
    ///
    /// ```
    /// use rt_progress::{MeteredIterator, Totals, meter};
    ///
    /// let sum: u64 = (1..=10).map(|n| n * n).metered(meter!("squares")).sum();
    /// assert_eq!((sum, Totals::now().count("squares")), (385, 10));
    /// ```
    fn metered(self, meter: &'static Meter) -> Metered<Self> {
        Metered { items: self, meter }
    }
}

impl<I: Iterator> MeteredIterator for I {}

/// The iterator that [`MeteredIterator::metered`] returns.
#[derive(Clone, Debug)]
#[must_use = "iterators are lazy, and count nothing unless consumed"]
pub struct Metered<I> {
    items: I,
    meter: &'static Meter,
}

impl<I: Iterator> Iterator for Metered<I> {
    type Item = I::Item;

    #[inline]
    fn next(&mut self) -> Option<I::Item> {
        self.items.next().inspect(|_| self.meter.tick())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.items.size_hint()
    }

    // Chained and flattened iterators fold much faster than they step.
    #[inline]
    fn fold<B, F: FnMut(B, I::Item) -> B>(self, initial: B, combine: F) -> B {
        self.items.inspect(|_| self.meter.tick()).fold(initial, combine)
    }
}

impl<I: DoubleEndedIterator> DoubleEndedIterator for Metered<I> {
    #[inline]
    fn next_back(&mut self) -> Option<I::Item> {
        self.items.next_back().inspect(|_| self.meter.tick())
    }
}

impl<I: ExactSizeIterator> ExactSizeIterator for Metered<I> {}

impl<I: FusedIterator> FusedIterator for Metered<I> {}

/// Adds [`metered`](Self::metered) to every parallel iterator of rayon.
#[cfg(feature = "rayon")]
pub trait MeteredParallelIterator: rayon::iter::ParallelIterator {
    /// Ticks `meter` as each item is handed on. An indexed iterator stays indexed.
    ///
    /// ```
    /// use rayon::prelude::*;
    /// use rt_progress::{MeteredParallelIterator, Totals, meter};
    ///
    /// let sum: u64 = (1..=10u64).into_par_iter().map(|n| n * n).metered(meter!("squares")).sum();
    /// assert_eq!((sum, Totals::now().count("squares")), (385, 10));
    /// ```
    fn metered(
        self,
        meter: &'static Meter,
    ) -> rayon::iter::Inspect<Self, impl Fn(&Self::Item) + Send + Sync> {
        self.inspect(move |_| meter.tick())
    }
}

#[cfg(feature = "rayon")]
impl<I: rayon::iter::ParallelIterator> MeteredParallelIterator for I {}

//! [`Array`], a home for bulk numbers that a checkpoint saves and restores as raw memory.

mod element;
mod serde_impls;
mod storage;

use std::ops::{Deref, DerefMut};
use std::{fmt, slice};

pub use element::Element;
pub use serde_impls::ArrayRef;
use storage::Storage;

/// A fixed number of numbers, which checkpoints save and restore without per-element work.
///
/// It derefs to a slice. From 1 MiB up it lives in a mapping of its own, in huge pages where the
/// kernel has them, and counts towards the program's memory. To every other serde format it is an
/// ordinary sequence.
///
/// ```
/// use rt_checkpoint::Array;
///
/// let mut positions: Array<[f64; 3]> = Array::zeroed(1000);
/// positions[7] = [1.0, 2.0, 3.0];
/// let heights: Array<f64> = positions.iter().map(|position| position[2]).collect();
/// assert_eq!(heights.iter().sum::<f64>(), 3.0);
/// ```
///
/// Like a `Vec`, making one panics if its size overflows, and aborts if memory runs out.
pub struct Array<T: Element>(Storage<T>);

impl<T: Element> Array<T> {
    /// An array of `len` zeros. A large one takes memory only as it is written.
    pub fn zeroed(len: usize) -> Self {
        // Naming the type refuses one that cannot be stored when the program is compiled.
        let _ = const { T::TYPE };
        Self(Storage::zeroed(len))
    }

    /// An array whose element at each index is `element(index)`.
    ///
    /// ```
    /// let squares = rt_checkpoint::Array::from_fn(4, |index| index * index);
    /// assert_eq!(squares[..], [0, 1, 4, 9]);
    /// ```
    pub fn from_fn(len: usize, mut element: impl FnMut(usize) -> T) -> Self {
        let mut array = Self::zeroed(len);
        for (index, slot) in array.iter_mut().enumerate() {
            *slot = element(index);
        }
        array
    }
}

#[cfg(feature = "ndarray")]
impl<T: Element> Array<T> {
    /// The elements as an ndarray view of the given shape, in row-major order unless it says
    /// otherwise.
    ///
    /// ```
    /// let mut grid = rt_checkpoint::Array::<f64>::zeroed(6);
    /// grid.view_mut((2, 3))?[[1, 0]] = 5.0;
    /// assert_eq!(grid[3], 5.0);
    /// assert_eq!(grid.view((2, 3))?.row(1).sum(), 5.0);
    /// assert!(grid.view((2, 2)).is_err());
    /// # Ok::<(), ndarray::ShapeError>(())
    /// ```
    ///
    /// # Errors
    /// If the shape has more or fewer elements than the array.
    pub fn view<S: ndarray::ShapeArg>(
        &self,
        shape: S,
    ) -> Result<ndarray::ArrayView<'_, T, S::Dim>, ndarray::ShapeError> {
        ndarray::ArrayView1::from(&**self).into_shape_with_order(shape)
    }

    /// Like [`view`](Self::view), for writing.
    ///
    /// # Errors
    /// If the shape has more or fewer elements than the array.
    pub fn view_mut<S: ndarray::ShapeArg>(
        &mut self,
        shape: S,
    ) -> Result<ndarray::ArrayViewMut<'_, T, S::Dim>, ndarray::ShapeError> {
        ndarray::ArrayViewMut1::from(&mut **self).into_shape_with_order(shape)
    }
}

impl<T: Element> Deref for Array<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        self.0.as_slice()
    }
}

impl<T: Element> DerefMut for Array<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        self.0.as_mut_slice()
    }
}

impl<T: Element> AsRef<[T]> for Array<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T: Element> AsMut<[T]> for Array<T> {
    fn as_mut(&mut self) -> &mut [T] {
        self
    }
}

impl<T: Element> From<Vec<T>> for Array<T> {
    /// Copies the elements if they take 1 MiB or more.
    fn from(elements: Vec<T>) -> Self {
        Self(Storage::from_vec(elements))
    }
}

impl<T: Element> From<&[T]> for Array<T> {
    fn from(elements: &[T]) -> Self {
        let mut array = Self::zeroed(elements.len());
        array.copy_from_slice(elements);
        array
    }
}

impl<T: Element> FromIterator<T> for Array<T> {
    /// Fills the array in place if the iterator knows its length, and through a `Vec` otherwise.
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        let mut elements = elements.into_iter();
        let (len, at_most) = elements.size_hint();
        if at_most != Some(len) {
            return Vec::from_iter(elements).into();
        }
        let mut array = Self::zeroed(len);
        let filled = array.iter_mut().zip(&mut elements).map(|(slot, value)| *slot = value).count();
        // A size hint may be wrong.
        if filled < len {
            return array[..filled].into();
        }
        match elements.next() {
            None => array,
            Some(next) => {
                Vec::from_iter(array.iter().copied().chain([next]).chain(elements)).into()
            }
        }
    }
}

impl<'a, T: Element> IntoIterator for &'a Array<T> {
    type Item = &'a T;
    type IntoIter = slice::Iter<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, T: Element> IntoIterator for &'a mut Array<T> {
    type Item = &'a mut T;
    type IntoIter = slice::IterMut<'a, T>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}

impl<T: Element> Clone for Array<T> {
    fn clone(&self) -> Self {
        Self::from(&**self)
    }

    fn clone_from(&mut self, source: &Self) {
        if self.len() == source.len() {
            self.copy_from_slice(source);
        } else {
            *self = source.clone();
        }
    }
}

impl<T: Element> Default for Array<T> {
    fn default() -> Self {
        Self::zeroed(0)
    }
}

impl<T: Element> PartialEq for Array<T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: Element + Eq> Eq for Array<T> {}

impl<T: Element> fmt::Debug for Array<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_to_make_an_array_gives_the_same_elements() {
        for len in [0, 3, (1 << 16) - 1, 1 << 16] {
            let expected = Vec::from_iter(0..len as u128);
            let mut overwritten = Array::zeroed(3);
            overwritten.clone_from(&expected.as_slice().into());
            let arrays = [
                Array::from_fn(len, |index| index as u128),
                expected.clone().into(),
                expected.iter().copied().collect(),
                expected.iter().copied().filter(|_| true).collect(),
                overwritten.clone(),
                overwritten,
            ];
            assert!(arrays.iter().all(|array| **array == expected));
        }
    }

    #[test]
    fn a_wrong_size_hint_loses_nothing() {
        struct ClaimsThree(std::ops::Range<u8>);
        impl Iterator for ClaimsThree {
            type Item = u8;
            fn next(&mut self) -> Option<u8> {
                self.0.next()
            }
            fn size_hint(&self) -> (usize, Option<usize>) {
                (3, Some(3))
            }
        }
        for len in 0..6 {
            assert_eq!(*Array::from_iter(ClaimsThree(0..len)), Vec::from_iter(0..len));
        }
    }

    #[test]
    fn a_large_array_starts_on_a_huge_page() {
        assert!(Array::from(vec![1.0_f64; 1 << 18]).as_ptr().addr().is_multiple_of(2 << 20));
    }

    #[test]
    fn other_formats_see_a_sequence() {
        let elements = vec![[1.5, 2.0], [3.0, -4.0]];
        let array = Array::from(elements.clone());
        assert_eq!(serde_json::to_string(&array).unwrap(), "[[1.5,2.0],[3.0,-4.0]]");
        let back: Array<[f64; 2]> = serde_json::from_str("[[1.5, 2], [3, -4]]").unwrap();
        assert_eq!(format!("{back:?}"), format!("{elements:?}"));
    }
}

//! The lines or records of an input, one by one: [`Items`].

use std::{fmt, io, iter};

use super::Input;

type ReadOne<T, E> = Box<dyn FnMut(&mut Input) -> Option<Result<T, E>> + Send>;

/// The lines or records of an [`Input`] that have not been taken yet.
///
/// Its own [`skip`](Self::skip), [`take`](Self::take) and [`enumerate`](Self::enumerate) count from the
/// start of the file, so that they mean the same in a resumed run.
pub struct Items<T, E = io::Error> {
    input: Input,
    read_one: ReadOne<T, E>,
    /// The numbers of the first item to give, and of the first not to.
    start: u64,
    end: u64,
}

impl<T, E: From<io::Error>> Items<T, E> {
    pub(super) fn new(input: Input, read_one: ReadOne<T, E>) -> Self {
        Self { input, read_one, start: 0, end: u64::MAX }
    }

    /// Leaves out the first `count`.
    #[must_use]
    pub fn skip(self, count: usize) -> Self {
        Self { start: self.start.saturating_add(count as u64), ..self }
    }

    /// Ends after the first `count`.
    #[must_use]
    pub fn take(self, count: usize) -> Self {
        Self { end: self.end.min(self.start.saturating_add(count as u64)), ..self }
    }

    /// Gives each with its number, from 0.
    pub fn enumerate(mut self) -> impl Iterator<Item = (usize, Result<T, E>)> {
        iter::from_fn(move || {
            let item = Iterator::next(&mut self)?;
            Some((self.input.taken().items.saturating_sub(self.start + 1) as usize, item))
        })
    }

    /// The next one. Those that are taken in this way before a `for` loop over the rest are a header,
    /// and a resumed run gets them again.
    #[expect(
        clippy::should_implement_trait,
        reason = "it does, and this tells a call by name from a loop's"
    )]
    pub fn next(&mut self) -> Option<Result<T, E>> {
        self.input.note_single_read();
        self.read()
    }

    fn read(&mut self) -> Option<Result<T, E>> {
        loop {
            let number = match self.input.catch_up() {
                Ok(taken) => taken.items,
                Err(error) => return Some(Err(error.into())),
            };
            if number >= self.end {
                return None;
            }
            let item = (self.read_one)(&mut self.input)?;
            if number >= self.start || self.input.taken().items == number {
                return Some(item);
            }
        }
    }
}

impl<T, E: From<io::Error>> Iterator for Items<T, E> {
    type Item = Result<T, E>;

    fn next(&mut self) -> Option<Self::Item> {
        self.input.note_loop();
        self.read()
    }
}

impl<T, E> fmt::Debug for Items<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Items").field(&self.input).finish()
    }
}

//! Runs contenders in turn, so that a slow spell of the machine falls on all of them.

use std::ops::Index;

use crate::Figure;
use crate::statistics::Quartiles;

/// Contenders that each do the same work, and return what they measured of it.
pub struct Contest<'a, T> {
    contenders: Vec<Contender<'a, T>>,
}

struct Contender<'a, T> {
    run: Box<dyn FnMut() -> T + 'a>,
    series: Series<T>,
}

impl<T> Default for Contest<'_, T> {
    fn default() -> Self {
        Self { contenders: Vec::new() }
    }
}

impl<'a, T> Contest<'a, T> {
    /// A contest with no contenders yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a contender. Panics if its name is taken.
    pub fn enter(mut self, name: impl Into<String>, run: impl FnMut() -> T + 'a) -> Self {
        let series = Series::new(name, []);
        let taken = self.contenders.iter().any(|other| other.series.name == series.name);
        assert!(!taken, "two contenders are named `{}`", series.name);
        self.contenders.push(Contender { run: Box::new(run), series });
        self
    }

    /// Runs each contender entered so far once, and discards the result.
    pub fn warm_up(mut self) -> Self {
        for contender in &mut self.contenders {
            (contender.run)();
        }
        self
    }

    /// Runs each contender once a round. Each round starts one contender further on.
    pub fn run(mut self, rounds: usize) -> Results<T> {
        let count = self.contenders.len();
        for round in 0..rounds {
            for turn in 0..count {
                let contender = &mut self.contenders[(round + turn) % count];
                contender.series.values.push((contender.run)());
            }
        }
        Results(self.contenders.into_iter().map(|contender| contender.series).collect())
    }
}

/// The [`Series`] of each contender, indexed by its name. An unknown name panics.
#[derive(Clone, Debug)]
pub struct Results<T>(Vec<Series<T>>);

impl<T> Results<T> {
    /// Picks one figure from every run of every contender.
    pub fn map<U>(&self, pick: impl Fn(&T) -> U) -> Results<U> {
        Results(self.0.iter().map(|series| series.map(&pick)).collect())
    }
}

impl<T> Index<&str> for Results<T> {
    type Output = Series<T>;

    fn index(&self, name: &str) -> &Series<T> {
        let found = self.0.iter().find(|series| series.name == name);
        found.unwrap_or_else(|| panic!("no contender is named `{name}`"))
    }
}

/// What one contender measured, round by round.
#[derive(Clone, Debug)]
pub struct Series<T> {
    pub(crate) name: String,
    values: Vec<T>,
}

impl<T> Series<T> {
    /// A series measured outside a [`Contest`]. An exact figure, such as a size, needs one value.
    pub fn new(name: impl Into<String>, values: impl IntoIterator<Item = T>) -> Self {
        Self { name: name.into(), values: values.into_iter().collect() }
    }

    /// The value of each round.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// Picks one figure from every run.
    pub fn map<U>(&self, pick: impl Fn(&T) -> U) -> Series<U> {
        Series::new(&self.name, self.values.iter().map(pick))
    }

    /// Derives a series from two, round by round. Panics if their numbers of rounds differ.
    pub fn combine<U>(&self, other: &Self, name: &str, join: impl Fn(&T, &T) -> U) -> Series<U> {
        let (ours, theirs) = (&self.values, &other.values);
        assert_eq!(ours.len(), theirs.len(), "rounds of `{}` and `{}`", self.name, other.name);
        Series::new(name, ours.iter().zip(theirs).map(|(a, b)| join(a, b)))
    }
}

impl<T: Figure> Series<T> {
    /// The median [`Figure::value`]: times are in seconds.
    ///
    /// Panics if there are no values, or one is not finite.
    pub fn median(&self) -> f64 {
        let quartiles = self.quartiles();
        quartiles.unwrap_or_else(|| panic!("`{}` is empty or not finite", self.name)).median
    }

    pub(crate) fn quartiles(&self) -> Option<Quartiles> {
        Quartiles::of(self.values.iter().map(|figure| figure.value()))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn the_order_rotates_and_the_warm_up_is_discarded() {
        let calls = Cell::new(0);
        let next = || calls.replace(calls.get() + 1);
        let turns = Contest::new().enter("a", next).enter("b", next).enter("c", next);
        let turns = turns.warm_up().run(3);
        assert_eq!(turns["a"].values(), [3, 8, 10]);
        assert_eq!(turns["b"].values(), [4, 6, 11]);
        assert_eq!(turns["c"].values(), [5, 7, 9]);
    }
}

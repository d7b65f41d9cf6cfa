//! One result, and whether it meets its target.

use serde::{Deserialize, Serialize};

use crate::statistics::Quartiles;
use crate::{Figure, Series, Unit};

/// One line of a table of results.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub(crate) case: String,
    pub(crate) unit: Unit,
    pub(crate) ours: f64,
    pub(crate) peer: Option<Peer>,
    pub(crate) target: Option<Target>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Peer {
    pub(crate) name: String,
    pub(crate) figure: f64,
    /// `None` if the peer's figure was zero in some round.
    pub(crate) ratio: Option<Quartiles>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Target {
    pub(crate) bound: Bound,
    pub(crate) met: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Bound {
    AtMost(f64),
    AtLeast(f64),
}

impl Row {
    /// Our figure beside a peer's, with the median of ours over theirs in each round.
    ///
    /// Panics if a series is empty or not finite, or their numbers of rounds differ.
    pub fn ratio<T: Figure>(case: impl Into<String>, ours: &Series<T>, peer: &Series<T>) -> Self {
        let ratio = ours.combine(peer, "ratio", |a, b| a.value() / b.value()).quartiles();
        let peer = Peer { name: peer.name.clone(), figure: peer.median(), ratio };
        Self { peer: Some(peer), ..Self::median(case, ours) }
    }

    /// The median of a series that has no peer. Panics if it is empty or not finite.
    pub fn median<T: Figure>(case: impl Into<String>, ours: &Series<T>) -> Self {
        Self { case: case.into(), unit: T::UNIT, ours: ours.median(), peer: None, target: None }
    }

    /// A figure that has no peer. Panics if it is not finite.
    pub fn figure(case: impl Into<String>, ours: impl Figure) -> Self {
        let case = case.into();
        Self::median(&case, &Series::new(&case, [ours]))
    }

    /// Sets the target: for the ratio or, without a peer, for our [`Figure::value`].
    pub fn at_most(self, bound: f64) -> Self {
        let met = self.judged().is_some_and(|value| value <= bound);
        Self { target: Some(Target { bound: Bound::AtMost(bound), met }), ..self }
    }

    /// Like [`Row::at_most`], where more is better.
    pub fn at_least(self, bound: f64) -> Self {
        let met = self.judged().is_some_and(|value| value >= bound);
        Self { target: Some(Target { bound: Bound::AtLeast(bound), met }), ..self }
    }

    fn judged(&self) -> Option<f64> {
        self.peer.as_ref().map_or(Some(self.ours), |peer| peer.ratio.map(|ratio| ratio.median))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ratios_are_paired_by_round() {
        // The machine slows tenfold in the middle of the second round.
        let ours = Series::new("ours", [1.0, 10.0, 10.0]);
        let peer = Series::new("peer", [2.0, 2.0, 20.0]);
        assert_eq!(Row::ratio("case", &ours, &peer).judged(), Some(0.5));
    }
}

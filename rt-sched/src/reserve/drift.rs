//! DynReserve: a reserved share that follows the mix of the work that arrives.

/// The share moves only when the mix is further than this from the first share.
const MARGIN: f64 = 0.01;
/// How fast it moves. The dissertation does not give its value.
const RATE: f64 = 0.1;

#[derive(Clone, Copy, Debug)]
pub(super) struct Drift {
    pub(super) share: f64,
    first: f64,
    /// The work that has arrived, in machine-hours summed over resources.
    pub(super) favoured: f64,
    pub(super) other: f64,
}

impl Drift {
    pub(super) fn new(share: f64) -> Self {
        Self { share, first: share, favoured: 0.0, other: 0.0 }
    }

    pub(super) fn see(&mut self, work: f64, is_favoured: bool) {
        *(if is_favoured { &mut self.favoured } else { &mut self.other }) += work;
        // As printed it is favoured over other, which cannot be compared with a share.
        let excess = self.favoured / (self.favoured + self.other) - self.first;
        if self.other > 0.0 && excess.abs() > MARGIN {
            self.share = (self.share + excess.signum() * RATE * work / self.other).clamp(0.0, 1.0);
        }
    }
}

//! What a curve says of smaller heaps: [`HeapSize`]. Pure.

use rt_core::Bytes;
use rt_policy::CostCurve;
use serde::Serialize;

/// The slowdowns for which a profile gives the size.
const SLOWDOWNS: [f64; 5] = [0.01, 0.03, 0.1, 0.3, 1.0];

/// A size of all heaps together, beside their peak in the baseline.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct HeapSize {
    /// The size.
    pub heap_bytes: u64,
    /// The share of the peak that it saves.
    pub savings: f64,
    /// The share by which the program takes longer with it.
    pub degradation: f64,
}

impl HeapSize {
    /// The least size that keeps within `slowdown`.
    pub(super) fn within(curve: &CostCurve, peak: Bytes, slowdown: f64) -> Self {
        Self::of(curve, peak, curve.size_for(curve.time(peak) * (1.0 + slowdown)).min(peak))
    }

    fn of(curve: &CostCurve, peak: Bytes, size: Bytes) -> Self {
        Self {
            heap_bytes: size.get(),
            savings: 1.0 - size.get() as f64 / peak.get().max(1) as f64,
            degradation: curve.time(size) / curve.time(peak) - 1.0,
        }
    }

    /// The peak, and then ever smaller sizes.
    pub(super) fn ladder(curve: &CostCurve, peak: Bytes) -> Vec<Self> {
        let smaller = SLOWDOWNS.map(|slowdown| Self::within(curve, peak, slowdown));
        let mut sizes = Vec::from_iter([Self::of(curve, peak, peak)].into_iter().chain(smaller));
        sizes.dedup_by_key(|size| size.heap_bytes);
        sizes
    }
}

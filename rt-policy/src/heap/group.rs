//! Decides for all the heaps of a program together: [`HeapGroup`].

use std::time::Duration;

use rt_core::Bytes;

use super::division::{Claim, cheapest, divide};
use super::{CostCurve, HeapRule, Outlook, Resizer};

/// More heaps than this share evenly, since to divide by their curves would take too long.
const MOST_DIVIDED: usize = 32;

/// The slowdown is divided in so many parts.
const PARTS: u64 = 128;

/// Divides the slowdown that `auto` may cause, and the memory that a ceiling leaves.
#[derive(Clone, Debug, Default)]
pub struct HeapGroup {
    /// Each heap's part of the ceiling, if they were divided by curves.
    parts: Vec<Bytes>,
}

impl HeapGroup {
    /// Gives each heap the part of `max_slowdown` with which they take the least memory together.
    pub fn share_slowdown(heaps: &mut [&mut Resizer]) {
        let even = 1.0 / heaps.len() as f64;
        heaps.iter_mut().for_each(|heap| heap.part_of_bound = even);
        let (2..=MOST_DIVIDED, Some(&HeapRule::Auto { max_slowdown })) =
            (heaps.len(), heaps.first().map(|heap| &heap.rule))
        else {
            return;
        };
        let curves = Vec::from_iter(heaps.iter().map(|heap| heap.history.recent.curve()));
        let size = |at: usize, parts: u64| {
            let slowdown = max_slowdown.get() * parts as f64 / PARTS as f64;
            let size = curves[at].size_for(curves[at].time(heaps[at].max) + slowdown);
            size.max(heaps[at].min).get() as f64
        };
        let parts = cheapest(&vec![2..=PARTS; heaps.len()], PARTS, size);
        let spare = PARTS.saturating_sub(parts.iter().sum()) as f64 * even;
        for (heap, parts) in heaps.iter_mut().zip(parts) {
            heap.part_of_bound = (parts as f64 + spare) / PARTS as f64;
        }
    }

    /// Each heap's part of `room`.
    pub fn share_room(&mut self, heaps: &[&Resizer], room: Bytes) -> Vec<Bytes> {
        let floors: Bytes = heaps.iter().map(|heap| heap.least()).sum();
        let is_divided = heaps.len() > 1 && floors <= room;
        let Some(outlooks) = is_divided.then(|| outlooks(heaps)).flatten() else {
            self.parts.clear();
            let total = heaps.iter().map(|heap| heap.usage.size).sum();
            return heaps.iter().map(|it| part(room, it.usage.size, total, heaps.len())).collect();
        };
        if heaps.iter().map(|heap| heap.wanted).sum::<Bytes>() <= room {
            self.parts.clear();
            let total = heaps.iter().map(|heap| heap.wanted).sum();
            return heaps.iter().map(|heap| part(room, heap.wanted, total, heaps.len())).collect();
        }
        // The room moves with every page of the rest, which is no reason to divide it anew.
        let fit = room.get() as f64 / self.parts.iter().map(|it| it.get() as f64).sum::<f64>();
        if self.parts.len() != heaps.len() || (fit - 1.0).abs() > 0.02 {
            self.parts = vec![room; heaps.len()];
        } else if fit < 1.0 {
            self.parts.iter_mut().for_each(|part| *part = part.scale(0.999 * fit));
        }
        let claims =
            heaps.iter().zip(&outlooks).zip(&self.parts).map(|((heap, outlook), part)| Claim {
                outlook,
                weight: 1.0,
                bounds: heap.least()..=heap.wanted.max(heap.least()),
                limit: *part,
                held: heap.usage.size,
            });
        let youngest = heaps.iter().map(|heap| heap.history.whole.seconds).fold(f64::MAX, f64::min);
        let age = Duration::from_secs_f64(youngest);
        if let Some(parts) = divide(&Vec::from_iter(claims), room, age, |time| time) {
            self.parts = parts;
        }
        self.parts.clone()
    }

    /// What the heaps would do with another total, if each gives a curve.
    pub fn outlook(heaps: &[&Resizer]) -> Option<Outlook> {
        outlooks(heaps)?.into_iter().reduce(Outlook::with)
    }

    /// What each total would have cost the run so far, if each heap gives a curve.
    pub fn curve_so_far(heaps: &[&Resizer]) -> Option<CostCurve> {
        let has_all = heaps.len() <= MOST_DIVIDED && heaps.iter().all(|it| it.history.has_curve());
        let curves = has_all.then_some(heaps)?.iter().map(|heap| heap.history.whole.curve());
        curves.reduce(|a, b| a.with(&b))
    }
}

/// Those of all `heaps`, in the same unit of time.
fn outlooks(heaps: &[&Resizer]) -> Option<Vec<Outlook>> {
    let shares = heaps.iter().map(|it| it.history.recent.steady_base() / it.history.recent.seconds);
    let steady = shares.reduce(f64::min).filter(|_| heaps.len() <= MOST_DIVIDED)?;
    heaps.iter().map(|heap| heap.history.outlook(steady)).collect()
}

/// A heap keeps its `size` and gets an equal part of what is spare, or else all shrink alike.
fn part(room: Bytes, size: Bytes, total: Bytes, heaps: usize) -> Bytes {
    if total <= room {
        size + room.saturating_sub(total).scale(1.0 / heaps as f64)
    } else {
        size.scale(room.get() as f64 / total.get() as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_add_up_to_the_room() {
        let parts =
            |room| [10, 30].map(|size| part(Bytes::mib(room), Bytes::mib(size), Bytes::mib(40), 2));
        assert_eq!(parts(100), [40, 60].map(Bytes::mib));
        assert_eq!(parts(20), [5, 15].map(Bytes::mib));
        assert_eq!(parts(0), [Bytes::ZERO; 2]);
    }
}

//! A moving mean in bounded memory.

use std::collections::VecDeque;
use std::time::Duration;

use super::condition::Window;

/// A window of more samples than this merges neighbours. Only the oldest bucket is then
/// approximate, so the mean errs by less than this part of the range of the values.
const BUCKETS: u128 = 256;

/// The mean over a window. A sample weighs 1 in a window of samples, and its nanoseconds in a
/// window of time.
#[derive(Clone, Debug)]
pub(super) struct Average {
    window: Window,
    /// Oldest first.
    buckets: VecDeque<Bucket>,
    weight: u128,
}

#[derive(Clone, Copy, Debug, Default)]
struct Bucket {
    mean: f64,
    weight: u128,
}

impl Bucket {
    /// Unlike a sum divided at the end, this keeps a constant value exact, so that use which
    /// sits on a threshold is not rounded across it.
    fn merge(&mut self, other: Self) {
        self.weight += other.weight;
        self.mean += (other.mean - self.mean) * (other.weight as f64 / self.weight as f64);
    }
}

impl Average {
    pub(super) fn new(window: Window) -> Self {
        Self { window, buckets: VecDeque::new(), weight: 0 }
    }

    /// Adds a `value` that held for `lasted`, and gives the mean once the window is full.
    pub(super) fn add(&mut self, value: f64, lasted: Duration) -> Option<f64> {
        let (weight, span) = match self.window {
            Window::Time(time) => (lasted.as_nanos(), time.as_nanos()),
            Window::Samples(count) => (1, count.into()),
        };
        let sample = Bucket { mean: value, weight };
        match self.buckets.back_mut() {
            _ if weight == 0 => {}
            Some(newest) if newest.weight * BUCKETS < span => newest.merge(sample),
            _ => self.buckets.push_back(sample),
        }
        self.weight += weight;
        while let Some(oldest) = self.buckets.pop_front_if(|old| self.weight - old.weight >= span) {
            self.weight -= oldest.weight;
        }

        let excess = self.weight.checked_sub(span)?;
        let mut buckets = self.buckets.iter();
        let oldest = buckets.next()?;
        let mut total = Bucket { weight: oldest.weight - excess, ..*oldest };
        buckets.for_each(|bucket| total.merge(*bucket));
        Some(total.mean)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TICK: Duration = Duration::from_millis(100);

    #[test]
    fn a_long_window_stays_small_and_close_to_the_exact_mean() {
        for window in [Window::Samples(3000), Window::Time(TICK * 3000)] {
            let mut average = Average::new(window);
            let values: Vec<f64> = (0..9000).map(|i| f64::from(i * 7919 % 1000)).collect();
            for (index, value) in values.iter().enumerate() {
                let mean = average.add(*value, TICK);
                assert!(average.buckets.len() as u128 <= BUCKETS + 2);
                assert_eq!(mean.is_some(), index >= 2999);
                if let Some(mean) = mean.filter(|_| index % 97 == 0) {
                    let exact = values[index - 2999..=index].iter().sum::<f64>() / 3000.0;
                    assert!((mean - exact).abs() < 1000.0 / BUCKETS as f64, "{mean} for {exact}");
                }
            }
        }
    }

    #[test]
    fn a_window_of_time_weighs_a_sample_by_how_long_it_held() {
        let mut average = Average::new(Window::Time(TICK * 10));
        assert_eq!(average.add(100.0, TICK * 8), None);
        assert_eq!(average.add(0.0, TICK * 5), Some(50.0));
        assert_eq!(average.add(7.0, Duration::MAX), Some(7.0));
    }
}

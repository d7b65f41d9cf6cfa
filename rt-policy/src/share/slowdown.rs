//! How a program's speed falls with its CPU and its memory: [`Slowdown`].

/// The speeds that a program was measured at. Shares and speeds are relative to an unlimited run.
///
/// Between two measurements the speed is interpolated. CPU under the least that was measured counts
/// in proportion, and memory under the least that was measured is not on offer. The default is a
/// program that slows in proportion to its CPU and needs all its memory.
///
/// ```
/// let slowdown = rt_policy::share::Slowdown::measured([(0.5, 0.8)], [(0.4, 0.7)]);
/// assert_eq!((slowdown.with_cpu(0.75), slowdown.with_cpu(0.25)), (0.9, 0.4));
/// assert_eq!(slowdown.with_memory(0.4), 0.7);
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Slowdown {
    cpu: Vec<(f64, f64)>,
    memory: Vec<(f64, f64)>,
}

impl Default for Slowdown {
    fn default() -> Self {
        Self::measured([], [])
    }
}

impl Slowdown {
    /// From pairs of a share and the speed with it. A program that has more can run as it did with
    /// less, so no speed counts as lower than that at a smaller share, or as higher than 1.
    pub fn measured(
        cpu: impl IntoIterator<Item = (f64, f64)>,
        memory: impl IntoIterator<Item = (f64, f64)>,
    ) -> Self {
        let mut cpu = rising(cpu);
        cpu.insert(0, (0.0, 0.0));
        Self { cpu, memory: rising(memory) }
    }

    /// The speed with `share` of its CPU.
    pub fn with_cpu(&self, share: f64) -> f64 {
        interpolate(&self.cpu, share)
    }

    /// The speed with `share` of its memory, or with the least that it has run in.
    pub fn with_memory(&self, share: f64) -> f64 {
        interpolate(&self.memory, share)
    }

    /// The shares of memory that it has run in, each with its speed. They rise, to 1.
    pub fn memory_levels(&self) -> &[(f64, f64)] {
        &self.memory
    }
}

fn rising(points: impl IntoIterator<Item = (f64, f64)>) -> Vec<(f64, f64)> {
    let is_usable = |(share, speed): &(f64, f64)| *share > 0.0 && *share < 1.0 && *speed > 0.0;
    let mut points: Vec<_> = points.into_iter().filter(is_usable).chain([(1.0, 1.0)]).collect();
    points.sort_by(|a, b| a.0.total_cmp(&b.0).then(b.1.total_cmp(&a.1)));
    points.dedup_by_key(|point| point.0);
    let mut best = 0.0;
    for (_, speed) in &mut points {
        best = speed.clamp(best, 1.0);
        *speed = best;
    }
    points
}

fn interpolate(points: &[(f64, f64)], share: f64) -> f64 {
    match points.iter().position(|point| point.0 >= share) {
        None => 1.0,
        Some(0) => points[0].1,
        Some(above) => {
            let (low, high) = (points[above - 1], points[above]);
            high.1 - (high.1 - low.1) * (high.0 - share) / (high.0 - low.0)
        }
    }
}

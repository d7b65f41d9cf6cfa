//! The random draw of [`Placement::Hybrid`](rt_policy::Placement::Hybrid). The weights are our reading of
//! the paper.

/// The chance that each worker is drawn, in proportion to `1 / (1 + tasks)`.
fn chances(tasks: &[u32]) -> Vec<f64> {
    let weights = tasks.iter().map(|&tasks| 1.0 / (1.0 + f64::from(tasks)));
    let sum: f64 = weights.clone().sum();
    weights.map(|weight| weight / sum).collect()
}

pub(super) fn draw(tasks: &[u32], random: &mut fastrand::Rng) -> Option<usize> {
    let mut left = random.f64();
    let drawn = chances(tasks).into_iter().position(|chance| {
        left -= chance;
        left < 0.0
    });
    // Rounding can leave the sum of the chances just under 1.
    drawn.or(tasks.len().checked_sub(1))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_worker_with_fewer_tasks_is_likelier() {
        assert_eq!(super::chances(&[0, 1, 3]), [4.0 / 7.0, 2.0 / 7.0, 1.0 / 7.0]);
    }
}

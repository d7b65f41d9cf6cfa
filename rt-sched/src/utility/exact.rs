//! The placement of a few requests that no other beats.

use super::appraiser::Appraiser;
use super::site::Site;
use super::vm::Vm;

/// The work grows with the hosts times 3 to the power of the requests.
pub(super) const MOST_EXACT: usize = 12;

/// The host of each of `batch`, at most [`MOST_EXACT`], for the highest sum of the hosts' revenue and
/// of the `bonus` of each VM that is admitted.
///
/// After each host it knows the most that every subset of the batch can earn on the hosts so far.
pub(super) fn place(
    sites: &[Site],
    batch: &[Vm],
    bonus: &[f64],
    appraiser: &mut Appraiser,
) -> Vec<Option<usize>> {
    let members = |set: usize| (0..batch.len()).filter(move |index| set >> index & 1 == 1);
    let sets = 1_usize << batch.len();
    let own = Vec::from_iter(batch.iter().map(Vm::signature));
    let signatures = (0..sets).map(|set| members(set).map(|at| own[at]).fold(0, u64::wrapping_add));
    let signatures = Vec::from_iter(signatures);

    // Whoever is on no host is refused, and earns nothing.
    let mut best = vec![0.0; sets];
    let mut taken_by_host = Vec::new();
    for site in sites {
        let gains = Vec::from_iter((1..sets).map(|set| {
            let gain = appraiser.gain(site, members(set).map(|at| &batch[at]), signatures[set])?;
            Some(gain + members(set).map(|at| bonus[at]).sum::<f64>())
        }));
        let mut taken = vec![0_u16; sets];
        // Downwards, so that the smaller sets still hold what the hosts before this one earn.
        for set in (1..sets).rev() {
            let mut here = set;
            while here > 0 {
                if let Some(total) = gains[here - 1].map(|gain| gain + best[set ^ here])
                    && total > best[set]
                {
                    (best[set], taken[set]) = (total, here as u16);
                }
                here = (here - 1) & set;
            }
        }
        taken_by_host.push(taken);
    }

    let (mut hosts, mut left) = (vec![None; batch.len()], sets - 1);
    for (host, taken) in taken_by_host.iter().enumerate().rev() {
        let here = usize::from(taken[left]);
        members(here).for_each(|at| hosts[at] = Some(host));
        left ^= here;
    }
    hosts
}

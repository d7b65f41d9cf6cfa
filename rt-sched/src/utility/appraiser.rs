//! What a host would earn with more VMs: [`Appraiser`].

use std::collections::HashMap;

use rt_core::Fraction;

use super::site::{Shape, Site, revenue};
use super::vm::{Grant, Vm};
use super::{divide, steps};

/// About 50 MiB. The answers are then forgotten, and found again as they are needed.
const MOST_KEPT: usize = 900_000;

/// The branches that the division of one host may take.
const QUICK_EFFORT: u32 = 100;
const EXACT_EFFORT: u32 = 1_000_000;

/// How a host's power is divided.
#[derive(Clone, Copy, Debug)]
pub(super) enum Division {
    /// Every VM is at a step.
    Steps,
    /// At any degradation, as well as a short search can.
    Quick,
    /// At any degradation, and proven best.
    Exact,
}

/// Hosts and VMs are of few kinds, so it keeps each answer by their signatures.
#[derive(Debug)]
pub(super) struct Appraiser {
    division: Division,
    bound: Fraction,
    known: HashMap<u64, Option<f64>>,
    /// A division that must be the best was too large to prove. No answer counts from then on.
    pub(super) has_given_up: bool,
}

impl Appraiser {
    pub(super) fn new(division: Division, bound: Fraction) -> Self {
        Self { division, bound, known: HashMap::new(), has_given_up: false }
    }

    fn divide(&mut self, shape: Shape, vms: &[&Vm], bound: Fraction) -> Option<Vec<Grant>> {
        let (grants, is_proven) = match self.division {
            _ if self.has_given_up => return None,
            Division::Quick => return divide::best(shape, vms, bound, QUICK_EFFORT).0,
            Division::Steps => steps::best(shape, vms, bound),
            Division::Exact => divide::best(shape, vms, bound, EXACT_EFFORT),
        };
        self.has_given_up = !is_proven;
        grants
    }

    /// The best grants on `site` with `newcomers`. The bound only decides who may come.
    pub(super) fn grants(&mut self, site: &Site, newcomers: &[&Vm]) -> Option<Vec<Grant>> {
        let bound = if newcomers.is_empty() { Fraction::clamped(1.0) } else { self.bound };
        self.divide(site.shape, &site.with(newcomers.iter().copied()), bound)
    }

    /// How much more `site` would earn an hour with `newcomers`, whose signatures sum to `signature`.
    /// `None` if they cannot be there.
    pub(super) fn gain<'a>(
        &mut self,
        site: &'a Site,
        newcomers: impl IntoIterator<Item = &'a Vm>,
        signature: u64,
    ) -> Option<f64> {
        let key = site.sums().signature.wrapping_add(signature);
        let earned = self.known.get(&key).copied().unwrap_or_else(|| {
            let vms = site.with(newcomers);
            let earned = self.divide(site.shape, &vms, self.bound).map(|it| revenue(&vms, &it));
            if self.known.len() >= MOST_KEPT {
                self.known.clear();
            }
            self.known.insert(key, earned);
            earned
        });
        Some(earned? - site.sums().revenue)
    }

    /// The first host that gains most from `vm`.
    pub(super) fn best_host(&mut self, sites: &[Site], vm: &Vm) -> Option<usize> {
        let signature = vm.signature();
        let gains = sites.iter().enumerate().filter_map(|(host, site)| {
            site.could_take(vm, self.bound)
                .then(|| Some((host, self.gain(site, [vm], signature)?)))?
        });
        gains.reduce(|best, next| if next.1 > best.1 + 1e-9 { next } else { best }).map(|it| it.0)
    }
}

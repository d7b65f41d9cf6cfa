//! Our own search: where the requests of one instant add most to the revenue.
//!
//! Each goes to the host that gains most from it. Then simulated annealing (Kirkpatrick, Gelatt and
//! Vecchi, 1983) moves and exchanges them between the hosts and the refused. VMs that run already may
//! be shrunk, but stay where they are.

use fastrand::Rng;

use super::appraiser::Appraiser;
use super::site::{ROUNDING, Site};
use super::vm::Vm;

/// The changes that are tried for each request.
const TRIES: usize = 1000;
/// A try costs more the more VMs a host has, so with more than these for each host there are fewer.
const CROWD: usize = 8;
const MOST_TRIES: usize = 20_000_000;
/// A few requests are annealed several times over, since one of them is much of the revenue.
const FEW: usize = 16;
const ROUNDS_FOR_FEW: usize = 8;
/// The first and the last temperature, in mean prices.
const HOT: f64 = 0.3;
const HOT_FOR_MANY: f64 = 0.03;
const COLD: f64 = 0.001;

/// The newcomers of one host, or the refused.
#[derive(Clone, Default)]
struct Bin {
    members: Vec<usize>,
    signature: u64,
    /// The MIPS that they could use.
    wanted: u64,
    /// What they add to the host's revenue, with their bonuses.
    gain: f64,
}

/// A placement of `batch` that is being worked on. The bin after the last host's holds the refused.
pub(super) struct Draft<'a> {
    sites: &'a [Site],
    batch: &'a [Vm],
    bonus: &'a [f64],
    signatures: Vec<u64>,
    bins: Vec<Bin>,
    bin_of: Vec<usize>,
    /// Where each request is among its bin's members.
    seats: Vec<usize>,
}

impl<'a> Draft<'a> {
    /// Places the dearest first, each where it gains most. `bonus` is what admitting it is worth besides.
    pub(super) fn greedy(
        sites: &'a [Site],
        batch: &'a [Vm],
        bonus: &'a [f64],
        appraiser: &mut Appraiser,
    ) -> Self {
        let mut bins = vec![Bin::default(); sites.len() + 1];
        bins[sites.len()].members.extend(0..batch.len());
        let signatures = batch.iter().map(Vm::signature).collect();
        let (bin_of, seats) = (vec![sites.len(); batch.len()], Vec::from_iter(0..batch.len()));
        let mut draft = Self { sites, batch, bonus, signatures, bins, bin_of, seats };

        let mut order = Vec::from_iter(0..batch.len());
        order.sort_by(|a, b| batch[*b].price.total_cmp(&batch[*a].price));
        for request in order {
            if let Some(host) = draft.best_host(request, appraiser) {
                draft.shift(request, host);
                draft.bins[host].gain = draft.appraise(host, appraiser).unwrap_or_default();
            }
        }
        draft
    }

    /// Of the hosts that gain alike it takes the slowest, which keeps fast cores for those who need
    /// them, and then the emptiest.
    fn best_host(&self, request: usize, appraiser: &mut Appraiser) -> Option<usize> {
        let vm = &self.batch[request];
        let wanted = |host: usize| {
            let site = &self.sites[host];
            site.sums().wanted + self.bins[host].wanted + site.shape.usable(vm)
        };
        let rank = |host: &usize| {
            let shape = self.sites[*host].shape;
            (shape.power, (wanted(*host) as f64 / shape.capacity() as f64).to_bits())
        };
        let mut gain_on = |host: usize| {
            let bin = &self.bins[host];
            let newcomers = bin.members.iter().chain([&request]);
            let signature = bin.signature.wrapping_add(self.signatures[request]);
            let vms = newcomers.clone().map(|at| &self.batch[*at]);
            let gain = appraiser.gain(&self.sites[host], vms, signature)?;
            Some(gain + newcomers.map(|at| self.bonus[*at]).sum::<f64>() - bin.gain)
        };

        let is_roomy = |host: &usize| {
            let shape = self.sites[*host].shape;
            vm.power <= shape.power && vm.cores <= shape.cores && wanted(*host) <= shape.capacity()
        };
        let tolerance = ROUNDING * vm.price;
        if let Some(host) = (0..self.sites.len()).filter(is_roomy).min_by_key(rank)
            && gain_on(host).is_some_and(|gain| gain >= vm.price + self.bonus[request] - tolerance)
        {
            return Some(host);
        }
        let gains = (0..self.sites.len()).filter_map(|host| Some((host, gain_on(host)?)));
        let best = gains.filter(|(_, gain)| *gain >= 0.0).reduce(|best, next| {
            let is_tie = (next.1 - best.1).abs() <= tolerance;
            let wins = if is_tie { rank(&next.0) < rank(&best.0) } else { next.1 > best.1 };
            if wins { next } else { best }
        });
        best.map(|(host, _)| host)
    }

    fn shift(&mut self, request: usize, to: usize) {
        let from = std::mem::replace(&mut self.bin_of[request], to);
        let usable =
            |bin: usize| self.sites.get(bin).map_or(0, |it| it.shape.usable(&self.batch[request]));
        let (bin, seat) = (&mut self.bins[from], self.seats[request]);
        bin.members.swap_remove(seat);
        if let Some(moved) = bin.members.get(seat) {
            self.seats[*moved] = seat;
        }
        bin.signature = bin.signature.wrapping_sub(self.signatures[request]);
        bin.wanted -= usable(from);

        let bin = &mut self.bins[to];
        self.seats[request] = bin.members.len();
        bin.members.push(request);
        bin.signature = bin.signature.wrapping_add(self.signatures[request]);
        bin.wanted += usable(to);
    }

    fn appraise(&self, bin: usize, appraiser: &mut Appraiser) -> Option<f64> {
        let Bin { members, signature, .. } = &self.bins[bin];
        let Some(site) = self.sites.get(bin).filter(|_| !members.is_empty()) else {
            return Some(0.0);
        };
        let gain = appraiser.gain(site, members.iter().map(|at| &self.batch[*at]), *signature)?;
        Some(gain + members.iter().map(|at| self.bonus[*at]).sum::<f64>())
    }

    /// Whether every request pays its whole price, which nothing can beat.
    pub(super) fn is_perfect(&self) -> bool {
        let gain: f64 = self.bins.iter().map(|bin| bin.gain).sum();
        let whole: f64 =
            self.batch.iter().zip(self.bonus).map(|(vm, bonus)| vm.price + bonus).sum();
        gain >= whole * (1.0 - ROUNDING) && self.bins[self.sites.len()].members.is_empty()
    }

    /// Searches, and ends at the best placement that it has seen.
    pub(super) fn improve(&mut self, rng: &mut Rng, appraiser: &mut Appraiser) {
        let count = self.batch.len();
        let price = self.batch.iter().map(|vm| vm.price).sum::<f64>() / count as f64;
        let (rounds, hot) = if count <= FEW { (ROUNDS_FOR_FEW, HOT) } else { (1, HOT_FOR_MANY) };
        let tries = (TRIES * count.min(FEW.max(CROWD * self.sites.len()))).min(MOST_TRIES) / rounds;
        let cooling = (COLD / hot).powf(1.0 / tries as f64);
        // The moves since the best placement, and what they have gained.
        let (mut since, mut gained) = (Vec::new(), 0.0);
        for _ in 0..rounds {
            let mut temperature = hot * price;
            for _ in 0..tries {
                let least = temperature * (1.0 - rng.f64()).ln();
                gained += self.try_change(least, &mut since, rng, appraiser);
                if gained > ROUNDING * price {
                    gained = 0.0;
                    since.clear();
                }
                temperature *= cooling;
            }
        }
        since.into_iter().rev().for_each(|(request, bin)| self.shift(request, bin));
    }

    /// Moves a random request to another bin, in exchange for up to two of those there. It keeps the
    /// change, and adds it to `moves`, if that gains at least `least`. Gives the gain.
    fn try_change(
        &mut self,
        least: f64,
        moves: &mut Vec<(usize, usize)>,
        rng: &mut Rng,
        appraiser: &mut Appraiser,
    ) -> f64 {
        let (request, refused) = (rng.usize(..self.batch.len()), self.sites.len());
        let from = self.bin_of[request];
        let to = match rng.u8(..8) {
            0 => refused,
            1..4 => rng.usize(..refused),
            _ => self.bin_of[rng.usize(..self.batch.len())],
        };
        if to == from {
            return 0.0;
        }
        let before = moves.len();
        for _ in 0..[0, 1, 1, 2][rng.usize(..4)] {
            if let Some(other) = rng.choice(&self.bins[to].members).copied() {
                moves.push((other, to));
                self.shift(other, from);
            }
        }
        moves.push((request, from));
        self.shift(request, to);

        if let Some(new_to) = self.appraise(to, appraiser)
            && let Some(new_from) = self.appraise(from, appraiser)
            && let gain = new_to + new_from - self.bins[to].gain - self.bins[from].gain
            && gain >= least
        {
            (self.bins[to].gain, self.bins[from].gain) = (new_to, new_from);
            return gain;
        }
        while moves.len() > before
            && let Some((request, bin)) = moves.pop()
        {
            self.shift(request, bin);
        }
        0.0
    }

    /// The host of each request.
    pub(super) fn hosts(&self) -> Vec<Option<usize>> {
        self.bin_of.iter().map(|bin| (*bin < self.sites.len()).then_some(*bin)).collect()
    }
}

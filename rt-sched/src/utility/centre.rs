//! A data centre under one algorithm: [`Centre`]. It knows nothing of time.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::appraiser::{Appraiser, Division};
use super::exact::{self, MOST_EXACT};
use super::margin::Draft;
use super::site::{ROUNDING, Shape, Site};
use super::thesis::{self, Offer, Order};
use super::vm::Vm;
use super::{Algorithm, Settings};

/// The host of each request, or `None` if it is refused.
type Hosts = Vec<Option<usize>>;

#[derive(Debug)]
pub(super) struct Centre {
    sites: Vec<Site>,
    algorithm: Algorithm,
    settings: Settings,
    rng: Rng,
    appraiser: Appraiser,
}

impl Centre {
    pub(super) fn new(
        shapes: impl IntoIterator<Item = Shape>,
        algorithm: Algorithm,
        settings: &Settings,
    ) -> Self {
        let division = match algorithm {
            Algorithm::Optimal => Division::Steps,
            Algorithm::Exact => Division::Exact,
            _ => Division::Quick,
        };
        let mut settings = settings.clone();
        if let Algorithm::Base { fit, core_sharing } = algorithm {
            (settings.fit, settings.core_sharing) = (fit, core_sharing);
        }
        Self {
            sites: shapes.into_iter().map(Site::new).collect(),
            algorithm,
            rng: Rng::with_seed(settings.seed),
            appraiser: Appraiser::new(division, settings.max_degradation),
            settings,
        }
    }

    pub(super) fn sites(&self) -> &[Site] {
        &self.sites
    }

    /// Whether `optimal` or `exact` has met a case too large for it. What it does is then void.
    pub(super) fn has_given_up(&self) -> bool {
        self.appraiser.has_given_up
    }

    /// Places or refuses the requests of one instant.
    pub(super) fn place(&mut self, batch: &[Vm]) -> Hosts {
        match self.algorithm {
            _ if batch.is_empty() => Vec::new(),
            Algorithm::Margin | Algorithm::MarginAll => self.by_margin(batch),
            Algorithm::Exact if batch.len() > MOST_EXACT => {
                self.appraiser.has_given_up = true;
                vec![None; batch.len()]
            }
            Algorithm::Exact => {
                let hosts =
                    exact::place(&self.sites, batch, &self.bonus(batch), &mut self.appraiser);
                self.admit(batch, hosts)
            }
            _ => {
                let place = |vm| {
                    let offer = self.offer(vm);
                    accept(&mut self.sites, vm, offer)
                };
                batch.iter().map(place).collect()
            }
        }
    }

    fn offer(&mut self, vm: &Vm) -> Option<Offer> {
        let Self { sites, settings, .. } = &*self;
        match self.algorithm {
            Algorithm::Base { .. } => thesis::base(sites, vm, settings),
            Algorithm::Oversubscription => thesis::oversubscribe(sites, vm),
            Algorithm::Random => thesis::random(&self.sites, vm, &mut self.rng, &self.settings),
            Algorithm::Optimal => thesis::base(sites, vm, settings).or_else(|| {
                let host = self.appraiser.best_host(&self.sites, vm)?;
                Some((host, self.appraiser.grants(&self.sites[host], &[vm])?))
            }),
            _ => thesis::heuristic(sites, vm, self.order(), settings),
        }
    }

    fn order(&self) -> Order {
        match self.algorithm {
            Algorithm::Max => Order::MAX,
            Algorithm::MinClass => Order::MIN_CLASS,
            Algorithm::MaxClass => Order::MAX_CLASS,
            _ => Order::MIN,
        }
    }

    /// What it is worth to admit each of `batch`, besides its pay.
    ///
    /// A job that is slowed pays less an hour but for more hours, so it is never worth refusing
    /// another for its sake. A VM with a term is refused if the host earns more without it.
    fn bonus(&self, batch: &[Vm]) -> Vec<f64> {
        let prices: f64 = batch.iter().map(|vm| vm.price).sum();
        let best_host = self.sites.iter().map(|site| site.sums().revenue).fold(0.0, f64::max);
        let above_any_loss = 1.0 + prices + best_host;
        let bonus = |vm: &Vm| match self.algorithm {
            Algorithm::Margin | Algorithm::Exact if vm.has_term => ROUNDING * above_any_loss,
            _ => above_any_loss,
        };
        batch.iter().map(bonus).collect()
    }

    /// Searches, and takes a heuristic's placement instead if that is better still.
    fn by_margin(&mut self, batch: &[Vm]) -> Hosts {
        let bonus = self.bonus(batch);
        let mut draft = Draft::greedy(&self.sites, batch, &bonus, &mut self.appraiser);
        if batch.len() == 1 || draft.is_perfect() {
            let hosts = draft.hosts();
            return self.admit(batch, hosts);
        }
        draft.improve(&mut self.rng, &mut self.appraiser);
        let (hosts, before) = (draft.hosts(), self.sites.clone());
        let mut hosts = self.admit(batch, hosts);

        let worth = |sites: &[Site], hosts: &Hosts| {
            let admitted = hosts.iter().zip(&bonus).filter(|(host, _)| host.is_some());
            sites
                .iter()
                .map(|site| site.sums().revenue)
                .chain(admitted.map(|it| *it.1))
                .sum::<f64>()
        };
        for order in Order::ALL {
            let mut sites = before.clone();
            let theirs = Vec::from_iter(batch.iter().map(|vm| {
                let offer = thesis::heuristic(&sites, vm, order, &self.settings);
                accept(&mut sites, vm, offer)
            }));
            if worth(&sites, &theirs) > worth(&self.sites, &hosts) {
                (self.sites, hosts) = (sites, theirs);
            }
        }
        hosts
    }

    /// Puts `batch` on `hosts`, and divides each of those anew.
    fn admit(&mut self, batch: &[Vm], mut hosts: Hosts) -> Hosts {
        let mut by_host = BTreeMap::<usize, Vec<usize>>::new();
        for (request, host) in hosts.iter().enumerate() {
            host.inspect(|host| by_host.entry(*host).or_default().push(request));
        }
        for (host, requests) in by_host {
            let newcomers = Vec::from_iter(requests.iter().map(|at| &batch[*at]));
            match self.appraiser.grants(&self.sites[host], &newcomers) {
                Some(grants) => self.sites[host].admit(&newcomers, &grants),
                // The same VMs in another order can break a tie over memory the other way.
                None => requests.into_iter().for_each(|request| hosts[request] = None),
            }
        }
        hosts
    }

    /// Removes the VM `id` from `host`, and gives what it had to the others.
    pub(super) fn release(&mut self, host: usize, id: usize) {
        self.sites[host].release(id);
        let site = &self.sites[host];
        let grants = match self.algorithm {
            Algorithm::Base { .. } => None,
            Algorithm::Oversubscription => thesis::alike(site.shape, &site.with([])),
            Algorithm::Optimal | Algorithm::Margin | Algorithm::MarginAll | Algorithm::Exact => {
                self.appraiser.grants(site, &[])
            }
            _ => thesis::restore(site, self.order()),
        };
        self.sites[host].admit(&[], &grants.unwrap_or_default());
    }
}

fn accept(sites: &mut [Site], vm: &Vm, offer: Option<Offer>) -> Option<usize> {
    let (host, grants) = offer?;
    sites[host].admit(&[vm], &grants);
    Some(host)
}

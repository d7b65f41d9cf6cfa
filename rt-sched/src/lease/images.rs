//! Which images are on which hosts, or on their way.
//!
//! A host keeps images in whatever disk its jobs leave, and drops the least recently used first. An
//! image that a running or planned job needs is pinned.

use std::collections::BTreeMap;

use super::Settings;
use super::calendar::{Calendar, Offer};
use super::settings::duration;
use super::transfers::Transfers;
use crate::model::{HostId, Job, Resources, Slot, Span, Time};

/// While so many transfers wait, best-effort jobs stay in the queue, where they cost nothing.
const LONGEST_BACKLOG: usize = 100;

struct Held {
    /// When it is whole, or `None` while its transfer has not begun.
    ready: Option<Time>,
    pins: u32,
    used: Time,
}

pub(super) struct Images {
    /// The bytes of each image, and the time to send it.
    sizes: Vec<(u64, Span)>,
    /// Whether the hosts list disks. If not, a cache has no limit.
    is_bounded: bool,
    caches: Vec<BTreeMap<u32, Held>>,
    transfers: Transfers,
    pub(super) sent: u64,
}

impl Images {
    pub(super) fn new(settings: &Settings, hosts: usize, has_disks: bool) -> Self {
        let sizes =
            settings.images.iter().map(|it| (it.get(), duration(it.get(), settings.bandwidth)));
        Self {
            sizes: sizes.collect(),
            is_bounded: has_disks && !settings.images.is_empty(),
            caches: Vec::from_iter((0..hosts).map(|_| BTreeMap::new())),
            transfers: Transfers::default(),
            sent: 0,
        }
    }

    /// The image of `job`, if images are modelled.
    pub(super) fn of(&self, job: &Job) -> Option<u32> {
        job.terms().image.filter(|&image| self.sizes.get(image as usize).is_some_and(|it| it.0 > 0))
    }

    /// The disk that `image` takes.
    pub(super) fn disk(&self, image: Option<u32>) -> Resources {
        let disk = image.filter(|_| self.is_bounded).map_or(0, |it| self.sizes[it as usize].0);
        Resources { disk, ..Resources::ZERO }
    }

    pub(super) fn is_swamped(&self) -> bool {
        self.transfers.backlog() >= LONGEST_BACKLOG
    }

    pub(super) fn advance(&mut self, now: Time) {
        self.transfers.advance(now, |image, hosts, end| {
            self.sent += 1;
            for &host in hosts {
                self.caches[host].entry(image).and_modify(|held| held.ready = Some(end));
            }
        });
    }

    /// When `image` can be on a host that lacks it. A reservation's transfer `is_urgent`.
    pub(super) fn arrival(&self, image: Option<u32>, is_urgent: bool) -> Time {
        image.map_or(Time::ZERO, |image| match self.sizes[image as usize].1 {
            length if is_urgent => self.transfers.soonest(image, length),
            length => self.transfers.arrival(image, length),
        })
    }

    /// When `image` is on `host`, if its transfer has begun.
    pub(super) fn ready(&self, image: Option<u32>, host: HostId) -> Option<Time> {
        image.map_or(Some(Time::ZERO), |image| self.caches[host].get(&image)?.ready)
    }

    /// When `image` is on the last of `slots`, if a transfer brings it at `arrival`.
    pub(super) fn ready_in(&self, image: Option<u32>, slots: &[Slot], arrival: Time) -> Time {
        let each = slots.iter().map(|slot| self.ready(image, slot.host).unwrap_or(arrival));
        each.max().unwrap_or_default()
    }

    /// The terms of `host` for a job with `image`, or `None` if its disk has no room for that.
    pub(super) fn offer(
        &self,
        calendar: &Calendar,
        image: Option<u32>,
        arrival: Time,
        host: HostId,
    ) -> Option<Offer> {
        let from = self.ready(image, host).unwrap_or(arrival);
        if !self.is_bounded {
            return Some(Offer { from, aside: Resources::ZERO });
        }
        let pinned =
            self.caches[host].iter().filter(|(it, held)| held.pins > 0 && Some(**it) != image);
        let aside =
            pinned.map(|(&it, _)| self.disk(Some(it))).sum::<Resources>() + self.disk(image);
        aside.fits(calendar.always_free(host)).then_some(Offer { from, aside })
    }

    /// Has `image` in `slots` by `deadline`, and keeps it there.
    pub(super) fn pin(&mut self, image: Option<u32>, slots: &[Slot], deadline: Time) {
        let Some(image) = image else { return };
        for &Slot { host, .. } in slots {
            let is_new = !self.caches[host].contains_key(&image);
            let held = Held { ready: None, pins: 0, used: Time::ZERO };
            let held = self.caches[host].entry(image).or_insert(held);
            held.pins += 1;
            if held.ready.is_none() {
                let length = self.sizes[image as usize].1;
                self.transfers.send(image, length, is_new.then_some(host), deadline);
            }
        }
    }

    pub(super) fn unpin(&mut self, image: Option<u32>, slots: &[Slot], now: Time) {
        let Some(image) = image else { return };
        for &Slot { host, .. } in slots {
            let Some(held) = self.caches[host].get_mut(&image) else { continue };
            (held.pins, held.used) = (held.pins - 1, now);
            if held.pins == 0 && held.ready.is_none() {
                self.caches[host].remove(&image);
                self.transfers.withdraw(image, host);
            }
        }
    }

    /// Drops images from the hosts of `slots` until those hold no more than their jobs leave.
    pub(super) fn evict(&mut self, calendar: &Calendar, slots: &[Slot]) {
        for &Slot { host, .. } in slots.iter().filter(|_| self.is_bounded) {
            let (cache, room) = (&mut self.caches[host], calendar.always_free(host).disk);
            while cache.keys().fold(0, |sum, &it| self.sizes[it as usize].0.saturating_add(sum))
                > room
            {
                let unpinned = cache.iter().filter(|(_, held)| held.pins == 0);
                let Some((&oldest, _)) = unpinned.min_by_key(|(_, held)| held.used) else { break };
                cache.remove(&oldest);
            }
        }
    }
}

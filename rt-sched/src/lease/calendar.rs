//! The slot table: what every host has free from now on, and the searches in it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::model::{Future, HostId, Resources, Slot, Span, Time};
use crate::queue::Size;

/// The terms on which a host can take a job.
#[derive(Clone, Copy)]
pub(super) struct Offer {
    /// When the job's image and memory can be there.
    pub(super) from: Time,
    /// What must stay free beside the job.
    pub(super) aside: Resources,
}

/// What is searched for.
pub(super) struct Ask<'a> {
    pub(super) size: Size,
    pub(super) offer: &'a dyn Fn(HostId) -> Option<Offer>,
    /// The only hosts that can have room, if that is known.
    pub(super) among: Option<&'a [HostId]>,
}

impl<'a> Ask<'a> {
    pub(super) fn new(size: Size, offer: &'a dyn Fn(HostId) -> Option<Offer>) -> Self {
        Self { size, offer, among: None }
    }
}

pub(super) struct Calendar {
    pub(super) now: Time,
    futures: Vec<Future>,
}

impl Calendar {
    pub(super) fn new(capacities: impl Iterator<Item = Resources>) -> Self {
        Self { now: Time::ZERO, futures: capacities.map(Future::new).collect() }
    }

    pub(super) fn hosts(&self) -> usize {
        self.futures.len()
    }

    fn candidates(&self, ask: &Ask) -> impl Iterator<Item = HostId> {
        let all = 0..if ask.among.is_none() { self.hosts() } else { 0 };
        all.chain(ask.among.into_iter().flatten().copied())
    }

    /// The least that `host` has free at any time to come.
    pub(super) fn always_free(&self, host: HostId) -> Resources {
        self.futures[host].least(self.now, Time::NEVER)
    }

    pub(super) fn take(&mut self, slots: &[Slot], demand: Resources, window: (Time, Time)) {
        for slot in slots {
            let amount = demand * slot.tasks;
            self.futures[slot.host].change(self.now, window, |free| free - amount);
        }
    }

    pub(super) fn give(&mut self, slots: &[Slot], demand: Resources, window: (Time, Time)) {
        for slot in slots {
            let amount = demand * slot.tasks;
            self.futures[slot.host].change(self.now, window, |free| free + amount);
        }
    }

    /// How many tasks `host` can take from `from` until `to`.
    pub(super) fn room(&self, ask: &Ask, host: HostId, (from, to): (Time, Time)) -> u32 {
        let Some(offer) = (ask.offer)(host).filter(|offer| offer.from <= from) else { return 0 };
        let future = &self.futures[host];
        if !ask.size.demand().fits(future.steps(from)[0].1) {
            return 0;
        }
        let free = future.least(from, to) - offer.aside;
        ask.size.demand().times_in(free).min(ask.size.tasks.into()) as u32
    }

    /// The first start within `from..=latest` at which any hosts have room for `length`.
    pub(super) fn earliest(
        &self,
        ask: &Ask,
        (from, latest): (Time, Time),
        length: Span,
    ) -> Option<Time> {
        if self.hosts() == 1 {
            let all = Slot { host: 0, tasks: ask.size.tasks };
            return self.earliest_in(ask, &[all], (from, latest), length);
        }
        let opening =
            |host, from| self.opening(ask, Slot { host, tasks: 1 }, (from, latest), length);
        // A host is looked at again only when its room may have grown. Meanwhile the room may
        // shrink, so the sum is an upper bound, and is checked before it is believed.
        let mut due = BinaryHeap::from_iter(
            self.candidates(ask).filter_map(|host| Some(Reverse((opening(host, from)?, host)))),
        );
        let (mut rooms, mut open, mut sum) = (vec![0; self.hosts()], Vec::new(), 0);
        let wanted = u64::from(ask.size.tasks);
        while let Some(Reverse((start, host))) = due.pop() {
            let window = (start, start + length);
            let room = self.room(ask, host, window);
            if rooms[host] == 0 && room > 0 {
                open.push(host);
            }
            sum = sum + u64::from(room) - u64::from(std::mem::replace(&mut rooms[host], room));
            if sum >= wanted {
                open.sort_unstable();
                open.dedup();
                open.iter().for_each(|&host| rooms[host] = self.room(ask, host, window));
                open.retain(|&host| rooms[host] > 0);
                sum = open.iter().map(|&host| u64::from(rooms[host])).sum();
                if sum >= wanted {
                    return Some(start);
                }
            }
            let next = self.futures[host].steps(start).get(1);
            due.extend(next.and_then(|&(at, _)| Some(Reverse((opening(host, at)?, host)))));
        }
        None
    }

    fn opening(
        &self,
        ask: &Ask,
        slot: Slot,
        (from, latest): (Time, Time),
        length: Span,
    ) -> Option<Time> {
        let offer = (ask.offer)(slot.host)?;
        let need = ask.size.demand() * slot.tasks + offer.aside;
        self.futures[slot.host].earliest(need, (from.max(offer.from), latest), length)
    }

    /// As [`Calendar::earliest`], in exactly `slots`.
    pub(super) fn earliest_in(
        &self,
        ask: &Ask,
        slots: &[Slot],
        (mut start, latest): (Time, Time),
        length: Span,
    ) -> Option<Time> {
        let mut agreeing = 0;
        for &slot in slots.iter().cycle() {
            let opening = self.opening(ask, slot, (start, latest), length)?;
            agreeing = if opening == start { agreeing + 1 } else { 1 };
            start = opening;
            if agreeing == slots.len() {
                break;
            }
        }
        Some(start)
    }

    /// How far towards `cap` any hosts have room from `start` on: `start` if they have none.
    pub(super) fn reach(&self, ask: &Ask, start: Time, cap: Time) -> Time {
        if self.hosts() == 1 {
            return self.reach_in(ask, &[Slot { host: 0, tasks: ask.size.tasks }], start, cap);
        }
        let (demand, wanted) = (ask.size.demand(), u64::from(ask.size.tasks));
        let (mut sum, mut losses) = (0, Vec::new());
        for host in self.candidates(ask) {
            let (future, mut room) = (&self.futures[host], self.room(ask, host, (start, start)));
            let Some(offer) = (ask.offer)(host).filter(|_| room > 0) else { continue };
            sum += u64::from(room);
            for &(at, free) in future.steps(start)[1..].iter().take_while(|(at, _)| *at < cap) {
                if !(demand * room).fits(free - offer.aside) {
                    let left = demand.times_in(free - offer.aside) as u32;
                    losses.push((at, room - left));
                    room = left;
                }
            }
        }
        if sum < wanted {
            return start;
        }
        losses.sort_unstable();
        let short = losses.into_iter().find(|&(_, lost)| {
            sum -= u64::from(lost);
            sum < wanted
        });
        short.map_or(cap, |(at, _)| at)
    }

    /// As [`Calendar::reach`], in exactly `slots`.
    pub(super) fn reach_in(&self, ask: &Ask, slots: &[Slot], start: Time, cap: Time) -> Time {
        slots.iter().fold(cap, |cap, slot| {
            let Some(offer) = (ask.offer)(slot.host) else { return start };
            let need = ask.size.demand() * slot.tasks + offer.aside;
            let mut steps = self.futures[slot.host].steps(start).iter().take_while(|it| it.0 < cap);
            steps.find(|(_, free)| !need.fits(*free)).map_or(cap, |&(at, _)| at.max(start))
        })
    }

    /// Fills hosts for `window`, one before the next, by `order` of a host and its room.
    pub(super) fn choose<K: Ord>(
        &self,
        ask: &Ask,
        window: (Time, Time),
        order: impl Fn(HostId, u32) -> K,
    ) -> Option<Vec<Slot>> {
        let rooms =
            self.candidates(ask).map(|host| Slot { host, tasks: self.room(ask, host, window) });
        let mut slots = Vec::from_iter(rooms.filter(|slot| slot.tasks > 0));
        slots.sort_by_key(|slot| order(slot.host, slot.tasks));
        let mut left = ask.size.tasks;
        slots.retain_mut(|slot| {
            slot.tasks = slot.tasks.min(left);
            left -= slot.tasks;
            slot.tasks > 0
        });
        slots.shrink_to_fit();
        (left == 0).then_some(slots)
    }
}

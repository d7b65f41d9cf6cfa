//! The repository, which sends one image at a time, by earliest deadline first.

use crate::model::{HostId, Span, Time};

/// One image on its way to any number of hosts.
struct Transfer {
    image: u32,
    length: Span,
    /// `Time::NEVER` if only best-effort jobs wait for it.
    deadline: Time,
    hosts: Vec<HostId>,
}

/// The transfers that have not begun, end to end. An image has at most one, which its jobs share.
#[derive(Default)]
pub(super) struct Transfers {
    /// When the first of them begins: now, or when the one in progress ends.
    begin: Time,
    pending: Vec<Transfer>,
}

impl Transfers {
    /// Fixes the transfers that began before `now`, and tells `sent` each image, hosts and end.
    pub(super) fn advance(&mut self, now: Time, mut sent: impl FnMut(u32, &[HostId], Time)) {
        while self.begin < now && !self.pending.is_empty() {
            let transfer = self.pending.remove(0);
            self.begin = self.begin + transfer.length;
            sent(transfer.image, &transfer.hosts, self.begin);
        }
        self.begin = self.begin.max(now);
    }

    pub(super) fn backlog(&self) -> usize {
        self.pending.len()
    }

    /// When `image` arrives if it jumps no queue.
    pub(super) fn arrival(&self, image: u32, length: Span) -> Time {
        let before = self.pending.iter().take_while(|transfer| transfer.image != image);
        self.begin + before.map(|transfer| transfer.length).sum() + length
    }

    /// The earliest deadline that `image` can be given without another being missed.
    pub(super) fn soonest(&self, image: u32, length: Span) -> Time {
        let (mut end, mut soonest) = (self.begin, self.begin + length);
        for other in self.pending.iter().filter(|transfer| transfer.image != image) {
            end = end + other.length;
            if end + length > other.deadline {
                soonest = end + length;
            }
        }
        soonest
    }

    /// Sends `image` to `host` by `deadline`, which is no earlier than [`Transfers::soonest`].
    pub(super) fn send(&mut self, image: u32, length: Span, host: Option<HostId>, deadline: Time) {
        let index = self.pending.iter().position(|it| it.image == image).unwrap_or_else(|| {
            self.pending.push(Transfer { image, length, deadline, hosts: Vec::new() });
            self.pending.len() - 1
        });
        let transfer = &mut self.pending[index];
        transfer.deadline = transfer.deadline.min(deadline);
        transfer.hosts.extend(host);
        self.pending.sort_by_key(|transfer| transfer.deadline);
    }

    /// `host` no longer needs `image`.
    pub(super) fn withdraw(&mut self, image: u32, host: HostId) {
        self.pending.retain_mut(|transfer| {
            transfer.hosts.retain(|&other| (transfer.image, other) != (image, host));
            !transfer.hosts.is_empty()
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_earliest_deadline_goes_first_and_none_may_be_missed() {
        let mut transfers = Transfers::default();
        transfers.send(0, Span::secs(60), Some(0), Time::secs(100));
        assert_eq!(transfers.soonest(1, Span::secs(30)), Time::secs(30));
        transfers.send(1, Span::secs(30), Some(0), Time::secs(50));
        // A third of 20 s cannot be there by 80 s: the first would end at 110 s.
        assert_eq!(transfers.soonest(2, Span::secs(20)), Time::secs(110));
        let mut ends = Vec::new();
        transfers.advance(Time::secs(100), |image, _, end| ends.push((image, end)));
        assert_eq!(ends, [(1, Time::secs(30)), (0, Time::secs(90))]);
    }

    #[test]
    fn a_transfer_in_progress_is_finished_first() {
        let mut transfers = Transfers::default();
        transfers.send(0, Span::secs(60), Some(0), Time::NEVER);
        assert_eq!(transfers.soonest(1, Span::secs(30)), Time::secs(30));
        transfers.advance(Time::secs(1), |_, _, _| {});
        assert_eq!(transfers.soonest(1, Span::secs(30)), Time::secs(90));
    }
}

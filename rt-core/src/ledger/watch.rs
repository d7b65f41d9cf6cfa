//! Noticing changes and crossings, and keeping the notices in order until they are delivered.

use std::collections::VecDeque;

use super::Ledger;
use crate::Domain;
use crate::notify::{Event, Notice};
use crate::tree::Node;

/// The notices kept for a callback that is busy. Past this, the newest are merged.
const BACKLOG: usize = 1024;

pub(crate) type Callback = Box<dyn FnMut(Notice) + Send>;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Trigger {
    Change,
    /// Fires when the use goes above `level`, and again when it is back at or under `clear`.
    Threshold {
        level: u64,
        clear: u64,
    },
}

pub(super) struct Watcher {
    id: u64,
    trigger: Trigger,
    once: bool,
    above: bool,
    /// The use in the last notice, or at the start.
    last: u64,
    backlog: VecDeque<Notice>,
    /// Absent while a thread runs it, which keeps the calls apart and in order.
    callback: Option<Callback>,
}

impl Watcher {
    /// The level whose crossing comes next, or `None` if every change counts.
    pub(super) fn mark(&self) -> Option<u64> {
        match self.trigger {
            Trigger::Change => None,
            Trigger::Threshold { level, clear } => Some(if self.above { clear } else { level }),
        }
    }

    fn post(&mut self, domain: Domain, event: Event, used: u64) {
        let before = std::mem::replace(&mut self.last, used);
        let full = self.backlog.len() >= BACKLOG;
        match self.backlog.back_mut() {
            Some(newest) if full && event == Event::Changed => newest.used = used,
            // This crossing undoes the one before it.
            Some(newest) if full => {
                self.last = newest.before;
                self.backlog.pop_back();
            }
            _ => self.backlog.push_back(Notice { domain, event, before, used }),
        }
    }
}

/// A notice and the callback for it, which is to be handed back to [`Ledger::delivered`].
pub(crate) struct Delivery {
    pub(crate) notice: Notice,
    pub(crate) callback: Callback,
    id: u64,
}

impl Ledger {
    /// Adds a watcher and returns its number. A threshold that is passed already fires at once.
    pub(crate) fn watch(
        &mut self,
        node: &'static Node,
        trigger: Trigger,
        once: bool,
        callback: Callback,
    ) -> u64 {
        self.recall(node.index);
        self.serial += 1;
        let account = &mut self.accounts[node.index];
        if account.watchers.is_empty() {
            self.watched.push(node.index);
        }
        account.watchers.push(Watcher {
            id: self.serial,
            trigger,
            once,
            above: false,
            last: account.drawn,
            backlog: VecDeque::new(),
            callback: Some(callback),
        });
        self.review(node);
        self.serial
    }

    /// Removes a watcher. Returns its callback, which is to be dropped unlocked.
    pub(crate) fn unwatch(&mut self, node: &Node, id: u64) -> Option<Callback> {
        let watchers = &mut self.accounts[node.index].watchers;
        let watcher = watchers.remove(watchers.iter().position(|watcher| watcher.id == id)?);
        if watchers.is_empty() {
            self.watched.retain(|&index| index != node.index);
        }
        watcher.callback
    }

    /// Posts the notices that an account's use calls for. Returns whether a threshold flipped.
    pub(super) fn tell_watchers(&mut self, index: usize) -> bool {
        // What a callback does itself is looked at when it returns, or it could feed on itself.
        if self.accounts[index].watchers.is_empty() || self.delivering.contains(&self.holder) {
            return false;
        }
        let (mut flipped, mut used) = (false, None);
        for place in 0..self.accounts[index].watchers.len() {
            let account = &self.accounts[index];
            let watcher = &account.watchers[place];
            let event = match watcher.mark() {
                None => Event::Changed,
                Some(mark)
                    if account.straddles(mark) || (account.drawn > mark) == watcher.above =>
                {
                    continue;
                }
                Some(_) if watcher.above => Event::Cleared,
                Some(_) => Event::Above,
            };
            let used = *used.get_or_insert_with(|| self.used(index));
            if event == Event::Changed && used == watcher.last {
                continue;
            }
            let domain = Domain(account.node);
            let watcher = &mut self.accounts[index].watchers[place];
            watcher.above = event == Event::Above;
            watcher.post(domain, event, used);
            flipped |= event != Event::Changed;
            self.effects().notices = true;
        }
        flipped
    }

    /// The next notice whose callback no thread is running.
    pub(crate) fn next_delivery(&mut self) -> Option<Delivery> {
        if self.delivering.contains(&self.holder) {
            return None;
        }
        let ready =
            |watcher: &&mut Watcher| watcher.callback.is_some() && !watcher.backlog.is_empty();
        for &index in &self.watched {
            if let Some(watcher) = self.accounts[index].watchers.iter_mut().find(ready) {
                self.delivering.push(self.holder);
                let (notice, callback) = (watcher.backlog.pop_front()?, watcher.callback.take()?);
                return Some(Delivery { notice, callback, id: watcher.id });
            }
        }
        None
    }

    /// Takes a callback back. Returns it, to be dropped unlocked, if its watcher is finished.
    pub(crate) fn delivered(&mut self, delivery: Delivery, keep: bool) -> Option<Callback> {
        let Delivery { notice, callback, id } = delivery;
        let node = notice.domain.0;
        self.delivering.retain(|&thread| thread != self.holder);
        let mut finished = Some(callback);
        match self.accounts[node.index].watchers.iter_mut().find(|watcher| watcher.id == id) {
            Some(watcher) if keep && !watcher.once => watcher.callback = finished.take(),
            _ => drop(self.unwatch(node, id)),
        }
        for place in 0..self.watched.len() {
            let index = self.watched[place];
            let used = self.used(index);
            for watcher in &mut self.accounts[index].watchers {
                if watcher.mark().is_none() {
                    watcher.last = used;
                }
            }
            self.review_account(index);
        }
        finished
    }
}

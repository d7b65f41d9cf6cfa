//! The accounts of one tree of domains. All of this runs under the tree's lock, and calls no
//! foreign code: what must follow from a change is left in [`Effects`].
//!
//! An account's `drawn` is never below its true use, and never more than `slack` above it: the
//! difference is credit that threads hold idle. Whenever that leaves open on which side of a limit
//! or a threshold the true use lies, the credit is called in.

mod admit;
mod book;
mod credit;
mod lend;
mod queue;
mod scarce;
mod unasked;
mod waits;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;

pub(crate) use admit::{Ask, Block, Purpose};
pub(crate) use credit::Kind;
pub(crate) use queue::Place;
pub(crate) use scarce::TURNS_AFTER_REFUSAL;
pub(crate) use waits::Wait;
pub(crate) use watch::{Callback, Trigger};

use crate::closures::Closures;
use crate::constraint::{Bucket, Rules, Terms};
use crate::overrun::Overrun;
use crate::tree::Node;
use crate::{Attributes, Moment, OnLimit, Resource};

/// The limit of a domain that has none. It leaves room for use that cannot be refused.
pub(crate) const MOST: u64 = i64::MAX as u64;

/// What is to be done once the lock is released.
#[derive(Default)]
pub(crate) struct Effects {
    pub(crate) wakers: Vec<Waker>,
    /// Dropping a waker may drop its task, and with that a guard.
    pub(crate) discarded: Vec<Waker>,
    pub(crate) overruns: Vec<Overrun>,
    pub(crate) notices: bool,
}

struct Account {
    node: &'static Node,
    parent: Option<usize>,
    children: Vec<usize>,
    /// Own use, idle credit, `outside`, and for each child the larger of its `drawn` and `reserved`.
    drawn: u64,
    reserved: u64,
    /// Use that was sampled and not counted.
    outside: u64,
    /// The sum of the caps of the open slots, here and below.
    slack: u64,
    /// How many slots are open for requests, here and below.
    open_to_requests: usize,
    /// Whether a slot here is open on the understanding that nobody else changes `drawn`.
    sole: bool,
    /// While the tally is open, the `drawn` that it may rise to. Nothing else is lent at or below.
    tally_top: Option<u64>,
    /// The number of changes still to be made under the lock before credit is given again.
    cooling: u32,
    lines: Vec<credit::Line>,
    free_lines: Vec<usize>,
    code: Rules,
    operator: Rules,
    closures: Option<Arc<Closures>>,
    watchers: Vec<watch::Watcher>,
    /// The requests that this account holds up, by ticket. A waker is taken when it is woken.
    queue: BTreeMap<u64, Option<Waker>>,
    ended: bool,
    /// How often the domain has been ended, which cancels its reservations.
    epoch: u64,
}

impl Account {
    fn limit(&self) -> Option<u64> {
        self.code.limit.into_iter().chain(self.operator.limit).min()
    }

    fn ceiling(&self) -> u64 {
        self.code.limit.unwrap_or(MOST).min(self.operator.limit.unwrap_or(MOST)).min(MOST)
    }

    fn has_rates(&self) -> bool {
        !self.code.buckets.is_empty() || !self.operator.buckets.is_empty()
    }

    /// The program's rates, and then the operator's.
    fn buckets(&mut self) -> impl Iterator<Item = &mut Bucket> {
        self.code.buckets.iter_mut().chain(&mut self.operator.buckets)
    }

    /// What the parent counts for this account.
    fn claim(&self) -> u64 {
        self.drawn.max(self.reserved)
    }

    /// The reserved units that are not in use.
    fn spare(&self) -> u64 {
        self.reserved.saturating_sub(self.drawn)
    }
}

pub(crate) struct Ledger {
    accounts: Vec<Account>,
    attributes: Attributes,
    resource: Option<Resource>,
    /// The accounts that have watchers.
    watched: Vec<usize>,
    /// The threads that are running a watcher's callback.
    delivering: Vec<u64>,
    /// Numbers tickets, watchers and the openings of tallies.
    serial: u64,
    interrupted: bool,
    /// The requests in all queues, by ticket, and so the oldest first.
    pub(crate) waits: BTreeMap<u64, Wait>,
    /// The thread that holds the lock.
    pub(crate) holder: u64,
    pub(crate) effects: Option<Box<Effects>>,
}

/// Visits the index of an account and then those of its ancestors, without borrowing the ledger.
fn lineage(node: &'static Node) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(node), |node| node.parent).map(|node| node.index)
}

impl Ledger {
    pub(crate) fn new(attributes: Attributes, resource: Option<Resource>) -> Self {
        Self {
            accounts: Vec::new(),
            attributes,
            resource,
            watched: Vec::new(),
            delivering: Vec::new(),
            serial: 0,
            interrupted: false,
            waits: BTreeMap::new(),
            holder: 0,
            effects: None,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.accounts.len()
    }

    pub(crate) fn add(&mut self, node: &'static Node) {
        let parent = node.parent.map(|parent| parent.index);
        if let Some(parent) = parent {
            self.accounts[parent].children.push(node.index);
        }
        self.accounts.push(Account {
            node,
            parent,
            children: Vec::new(),
            drawn: 0,
            reserved: 0,
            outside: 0,
            slack: 0,
            open_to_requests: 0,
            sole: false,
            tally_top: None,
            cooling: 0,
            lines: Vec::new(),
            free_lines: Vec::new(),
            code: Rules::default(),
            operator: Rules::default(),
            closures: None,
            watchers: Vec::new(),
            queue: BTreeMap::new(),
            ended: false,
            epoch: 0,
        });
    }

    fn effects(&mut self) -> &mut Effects {
        self.effects.get_or_insert_default()
    }

    /// Changes an account, and carries the change in its claim up the tree.
    #[inline]
    fn adjust(&mut self, index: usize, change: impl FnOnce(&mut Account)) {
        let mut account = &mut self.accounts[index];
        let mut before = account.claim();
        change(account);
        while let Some(parent) = account.parent {
            let difference = account.claim().wrapping_sub(before);
            account = &mut self.accounts[parent];
            before = account.claim();
            account.drawn = account.drawn.wrapping_add(difference);
        }
    }

    fn raise(&mut self, index: usize, amount: u64) {
        self.adjust(index, |account| account.drawn = account.drawn.saturating_add(amount));
    }

    fn lower(&mut self, index: usize, amount: u64) {
        self.adjust(index, |account| account.drawn = account.drawn.saturating_sub(amount));
    }

    /// The use without idle credit. It is exact unless other threads are changing it just now.
    pub(crate) fn used(&self, index: usize) -> u64 {
        let account = &self.accounts[index];
        if account.slack == 0 {
            return account.drawn;
        }
        if account.tally_top.is_some() {
            return account.node.tally.used();
        }
        let own = account.lines.iter().map(credit::Line::idle);
        let below = account.children.iter().map(|&child| {
            self.accounts[child].claim() - self.used(child).max(self.accounts[child].reserved)
        });
        account.drawn.saturating_sub(own.chain(below).fold(0, u64::saturating_add))
    }

    pub(crate) fn outside(&self, index: usize) -> u64 {
        self.accounts[index].outside
    }

    /// The lowest limit on the domain or on any above it.
    pub(crate) fn limit(&self, node: &'static Node) -> Option<u64> {
        lineage(node).filter_map(|index| self.accounts[index].limit()).min()
    }

    pub(crate) fn has_ended(&self, node: &'static Node) -> bool {
        lineage(node).any(|index| self.accounts[index].ended)
    }

    /// The operator's choice for the domain, which is the nearest one at or above it.
    fn operators_choice(&self, index: usize) -> Option<OnLimit> {
        lineage(self.accounts[index].node).find_map(|above| self.accounts[above].operator.on_limit)
    }

    /// Opens the domain, if it had ended, and adds the program's constraints to it.
    pub(crate) fn declare(&mut self, node: &'static Node, terms: &[Terms], closures: Closures) {
        self.recall(node.index);
        lineage(node).for_each(|index| self.accounts[index].ended = false);
        let account = &mut self.accounts[node.index];
        terms.iter().for_each(|&terms| account.code.tighten(terms));
        account.closures = closures.after(account.closures.take());
        self.reconsider(node);
    }

    pub(crate) fn impose(&mut self, node: &'static Node, terms: Terms, now: Moment) {
        self.recall(node.index);
        self.accounts[node.index].operator.replace(terms, now);
        self.reconsider(node);
    }

    /// Follows a change of terms, before which all credit was called in: the waiters ask again.
    fn reconsider(&mut self, node: &'static Node) {
        self.review(node);
        for index in self.subtree(node.index).into_iter().chain(lineage(node)) {
            self.wake_all(index);
        }
    }

    fn subtree(&self, index: usize) -> Vec<usize> {
        let mut found = vec![index];
        let mut next = 0;
        while let Some(&index) = found.get(next) {
            found.extend(&self.accounts[index].children);
            next += 1;
        }
        found
    }

    /// Ends the domain and all below it. Returns the program's closures, to be dropped unlocked.
    pub(crate) fn end(&mut self, node: &'static Node) -> impl Sized + use<> {
        self.disturb(node);
        self.recall(node.index);
        let mut closures = Vec::new();
        for index in self.subtree(node.index) {
            self.adjust(index, |account| account.reserved = 0);
            let account = &mut self.accounts[index];
            account.ended = true;
            account.epoch += 1;
            account.code = Rules::default();
            closures.push((account.closures.take(), std::mem::take(&mut account.watchers)));
        }
        self.watched.retain(|&index| !self.accounts[index].watchers.is_empty());
        self.reconsider(node);
        closures
    }

    pub(crate) fn epoch(&self, index: usize) -> u64 {
        self.accounts[index].epoch
    }

    pub(crate) fn unreserve(&mut self, node: &'static Node, amount: u64, epoch: u64) {
        if self.epoch(node.index) == epoch {
            self.disturb(node);
            self.adjust(node.index, |account| account.reserved -= amount);
            self.review(node);
            self.wake_heads(node);
        }
    }
}

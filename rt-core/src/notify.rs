//! Notifications: being told after the use of a domain has changed.

use std::io;
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver};

use crate::ledger::{Callback, Trigger};
use crate::sync::Signal;
use crate::tree::Tree;
use crate::{Domain, Resource, local, thread};

/// What a [`Notice`] tells of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// The use has changed.
    Changed,
    /// The use has gone above the threshold.
    Above,
    /// The use has fallen back to the level that clears the threshold.
    Cleared,
}

/// One notification.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Notice {
    /// The domain that is watched.
    pub domain: Domain,
    /// What happened.
    pub event: Event,
    /// The use before the change; for a threshold, that in the notice before.
    pub before: u64,
    /// The use after it.
    pub used: u64,
}

/// A notification that is being set up, from [`Domain::on_change`] or [`Domain::on_above`].
///
/// ```
/// use rt_core::{Domain, Event};
///
/// let queue = Domain::builder("queue").build();
/// let (_subscription, notices) = queue.on_above(90).clear_at(50).channel()?;
/// drop(queue.consume(95)?);
/// let events: Vec<Event> = notices.try_iter().map(|notice| notice.event).collect();
/// assert_eq!(events, [Event::Above, Event::Cleared]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use = "nothing is watched until `call` or `channel`"]
pub struct Watch {
    domain: Domain,
    trigger: Trigger,
    once: bool,
}

impl Watch {
    pub(crate) fn new(domain: Domain, trigger: Trigger) -> Self {
        Self { domain, trigger, once: false }
    }

    /// Adds hysteresis to a threshold: after firing, it is silent until the use is down to `clear`.
    /// A level above the threshold counts as the threshold, and a watch of every change has none.
    pub fn clear_at(mut self, clear: u64) -> Self {
        if let Trigger::Threshold { level, .. } = self.trigger {
            self.trigger = Trigger::Threshold { level, clear: clear.min(level) };
        }
        self
    }

    /// Ends the subscription after the first notice.
    pub fn once(self) -> Self {
        Self { once: true, ..self }
    }

    /// Has `callback` called with each notice, in order and one at a time.
    ///
    /// It runs inline, on the thread that made the change or on one that is already running it. For
    /// memory it runs on the thread `qoe-notify`, never inside the allocator. It may allocate and
    /// consume, but its requests never wait. If it panics, the subscription ends.
    ///
    /// # Errors
    /// Only for memory, if the system refuses to start that thread.
    pub fn call(self, callback: impl FnMut(Notice) + Send + 'static) -> io::Result<Subscription> {
        let node = self.domain.0;
        if node.tree.resource == Some(Resource::Memory) {
            start_notifier(node.tree)?;
        }
        let callback: Callback = Box::new(callback);
        let id = node.tree.lock().watch(node, self.trigger, self.once, callback);
        Ok(Subscription { domain: self.domain, id })
    }

    /// Sends each notice to an unbounded channel, which closes when the subscription ends.
    ///
    /// # Errors
    /// As for [`Self::call`].
    pub fn channel(self) -> io::Result<(Subscription, Receiver<Notice>)> {
        let (sender, receiver) = mpsc::channel();
        // A receiver that is gone has lost interest.
        Ok((self.call(move |notice| _ = sender.send(notice))?, receiver))
    }
}

/// Keeps a notification going, until it is dropped or the domain ends.
#[derive(Debug)]
#[must_use = "the notification ends as soon as the subscription is dropped"]
pub struct Subscription {
    domain: Domain,
    id: u64,
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let node = self.domain.0;
        let _dropped_unlocked = node.tree.lock().unwatch(node, self.id);
    }
}

fn start_notifier(tree: &'static Tree) -> io::Result<()> {
    static STARTING: Mutex<()> = Mutex::new(());
    let _alone = STARTING.lock();
    if tree.notifier.get().is_none() {
        let signal: &'static Signal = Box::leak(Box::new(Signal::new()));
        thread::spawn_helper("qoe-notify", move || {
            loop {
                signal.wait(None);
                deliver(tree);
            }
        })?;
        tree.notifier.get_or_init(|| signal);
    }
    Ok(())
}

/// Runs the callbacks of all the notices that are waiting.
pub(crate) fn deliver(tree: &'static Tree) {
    loop {
        let Some(mut delivery) = tree.lock_quietly().next_delivery() else { return };
        let notice = delivery.notice;
        let returned = local::call_back(|| (delivery.callback)(notice));
        let finished = tree.lock_quietly().delivered(delivery, returned);
        local::call_back(|| drop(finished));
    }
}

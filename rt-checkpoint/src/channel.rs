//! A channel whose messages in flight are saved: [`Sender`], [`Receiver`].
//!
//! Messages move only while their thread is running, and so never during a cut. A thread that has to
//! wait does so with no message in its hands.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::{Condvar, Mutex};
use rt_host::Origin;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::copy::Copier;
use crate::cut::Wait;
use crate::error::Failure;
use crate::part::{Captured, Kind, Label, Rehearsal, rehearsal};
use crate::registry::Companion;
use crate::{Checkpointer, Error, Saver, Stopped};

impl Checkpointer {
    /// Makes a channel for any number of senders and receivers, with the messages that were in it at
    /// the checkpoint. A sender waits while more than `capacity` messages are in it.
    ///
    /// # Errors
    /// As for [`Self::resume`].
    pub fn channel<M>(&self, name: &str, capacity: usize) -> Result<(Sender<M>, Receiver<M>), Error>
    where
        M: Serialize + DeserializeOwned + Send + 'static,
    {
        let channel =
            self.attach(Label::new(Kind::Channel, name), |saved: Option<VecDeque<M>>| {
                let messages = saved.unwrap_or_default();
                Ok(Channel {
                    name: name.to_owned(),
                    process: self.coordinator.process,
                    capacity,
                    queue: Mutex::new(Queue {
                        messages,
                        senders: 1,
                        receivers: 1,
                        interrupted: false,
                    }),
                    filled: Condvar::new(),
                    drained: Condvar::new(),
                })
            })?;
        self.coordinator.course.note_channel();
        self.coordinator.wake_on_stop(Arc::downgrade(&channel) as _);
        Ok((Sender(Arc::clone(&channel)), Receiver(channel)))
    }
}

struct Channel<M> {
    name: String,
    process: Origin,
    capacity: usize,
    queue: Mutex<Queue<M>>,
    filled: Condvar,
    drained: Condvar,
}

struct Queue<M> {
    messages: VecDeque<M>,
    senders: usize,
    receivers: usize,
    interrupted: bool,
}

impl<M> Channel<M> {
    fn change_ends(&self, change: impl FnOnce(&mut Queue<M>)) {
        if self.process.is_inherited() {
            return;
        }
        change(&mut self.queue.lock());
        self.filled.notify_all();
        self.drained.notify_all();
    }
}

impl<M: Serialize + DeserializeOwned + Send> Companion for Channel<M> {
    fn capture(&self, label: &Label, copier: &Copier) -> Result<Captured, Failure> {
        copier.copy(label, &self.queue.lock().messages)
    }

    fn rehearsal(&self) -> Option<Rehearsal> {
        Some(rehearsal::<VecDeque<M>>())
    }
}

impl<M: Send> Wait for Channel<M> {
    fn interrupt(&self) {
        self.change_ends(|queue| queue.interrupted = true);
    }
}

/// The sending end of [`Checkpointer::channel`]. Clone it for more senders.
pub struct Sender<M>(Arc<Channel<M>>);

impl<M> Sender<M> {
    /// Puts `message` into the channel, and then is a safe point, at which it waits for room.
    ///
    /// So `state` must already say that the message has been sent.
    ///
    /// # Errors
    /// [`Error::Stopped`], or [`Error::Disconnected`] if there is no receiver.
    pub fn send<T: Serialize + Sync>(
        &self,
        message: M,
        saver: &mut Saver<T>,
        state: &T,
    ) -> Result<(), Error> {
        let channel = &*self.0;
        let must_wait = |queue: &mut Queue<M>| {
            queue.messages.len() > channel.capacity && queue.receivers > 0 && !queue.interrupted
        };
        let mut queue = channel.queue.lock();
        if queue.receivers == 0 {
            drop(queue);
            // The state counts a message that went nowhere, so it must not be saved.
            return Err(match saver.is_stopped() {
                true => Stopped.into(),
                false => Error::Disconnected { name: channel.name.clone() },
            });
        }
        queue.messages.push_back(message);
        let full = must_wait(&mut queue);
        drop(queue);
        channel.filled.notify_one();
        if full {
            saver.blocking(state, || {
                channel.drained.wait_while(&mut channel.queue.lock(), must_wait)
            })?;
        }
        Ok(saver.local_safepoint(state)?)
    }
}

impl<M> Clone for Sender<M> {
    fn clone(&self) -> Self {
        self.0.queue.lock().senders += 1;
        Self(Arc::clone(&self.0))
    }
}

impl<M> Drop for Sender<M> {
    fn drop(&mut self) {
        self.0.change_ends(|queue| queue.senders -= 1);
    }
}

/// The receiving end of [`Checkpointer::channel`]. Clone it for more receivers; each message goes to one.
pub struct Receiver<M>(Arc<Channel<M>>);

impl<M> Receiver<M> {
    /// Is a safe point, at which it waits for a message, and then takes it. Gives `None` when the
    /// channel is empty and every sender has been dropped.
    ///
    /// So `state` must account for every message that this thread has taken before.
    ///
    /// # Errors
    /// [`Stopped`] if the job must stop.
    pub fn recv<T: Serialize + Sync>(
        &self,
        saver: &mut Saver<T>,
        state: &T,
    ) -> Result<Option<M>, Stopped> {
        let channel = &*self.0;
        saver.local_safepoint(state)?;
        loop {
            let mut queue = channel.queue.lock();
            let (message, open) = (queue.messages.pop_front(), queue.senders > 0);
            let has_room = queue.messages.len() <= channel.capacity;
            drop(queue);
            match message {
                Some(_) => {
                    if has_room {
                        channel.drained.notify_all();
                    }
                    return Ok(message);
                }
                // Senders that unwind after a stop must not pass for the end of the input.
                None if !open => return if saver.is_stopped() { Err(Stopped) } else { Ok(None) },
                None => saver.blocking(state, || {
                    channel.filled.wait_while(&mut channel.queue.lock(), |queue| {
                        queue.messages.is_empty() && queue.senders > 0 && !queue.interrupted
                    });
                })?,
            }
        }
    }
}

impl<M> Clone for Receiver<M> {
    fn clone(&self) -> Self {
        self.0.queue.lock().receivers += 1;
        Self(Arc::clone(&self.0))
    }
}

impl<M> Drop for Receiver<M> {
    fn drop(&mut self) {
        self.0.change_ends(|queue| queue.receivers -= 1);
    }
}

impl<M> std::fmt::Debug for Sender<M> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Sender").field(&self.0.name).finish()
    }
}

impl<M> std::fmt::Debug for Receiver<M> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Receiver").field(&self.0.name).finish()
    }
}

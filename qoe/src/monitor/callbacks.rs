//! The callbacks that rules can name: [`Callbacks`].
//!
//! They run on a thread of their own, so that one which is slow or panics stops no rule.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};
use std::{io, thread};

use crossbeam_channel::{self as channel, Sender};
use parking_lot::Mutex;

use crate::journal::Journal;

/// How many calls may wait for the one that is running.
const BACKLOG: usize = 64;

type Callback = Arc<dyn Fn(&str) + Send + Sync>;

struct Call {
    name: String,
    callback: Callback,
    reason: String,
}

pub(crate) struct Callbacks {
    journal: Arc<Journal>,
    registered: Mutex<HashMap<String, Callback>>,
    /// The thread starts with the first call, and ends when this is dropped.
    queue: OnceLock<io::Result<Sender<Call>>>,
}

impl Callbacks {
    pub(crate) fn new(journal: Arc<Journal>) -> Self {
        Self { journal, registered: Mutex::default(), queue: OnceLock::new() }
    }

    pub(crate) fn register(&self, name: &str, callback: Callback) {
        self.registered.lock().insert(name.to_owned(), callback);
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.registered.lock().contains_key(name)
    }

    pub(super) fn call(&self, name: &str, reason: String) {
        if let Err(cause) = self.enqueue(name, reason) {
            self.journal.warn(format_args!("the callback {name:?} was not called: {cause}"));
        }
    }

    fn enqueue(&self, name: &str, reason: String) -> Result<(), String> {
        let callback =
            self.registered.lock().get(name).cloned().ok_or("the program has not registered it")?;
        let queue =
            self.queue.get_or_init(|| self.start()).as_ref().map_err(ToString::to_string)?;
        let call = Call { name: name.to_owned(), callback, reason };
        queue.try_send(call).map_err(|_| "an earlier call has not returned".to_owned())
    }

    fn start(&self) -> io::Result<Sender<Call>> {
        let (queue, calls) = channel::bounded(BACKLOG);
        let journal = Arc::clone(&self.journal);
        thread::Builder::new().name("qoe-callbacks".to_owned()).spawn(move || {
            for Call { name, callback, reason } in calls {
                if catch_unwind(AssertUnwindSafe(|| callback(&reason))).is_err() {
                    journal.warn(format_args!("the callback {name:?} panicked"));
                }
            }
        })?;
        Ok(queue)
    }
}

//! What the binding of an interpreter needs beyond the manual. None of it is promised to other crates.

use std::fmt::Display;
use std::sync::atomic::Ordering;

use rt_checkpoint::Error;
pub use rt_checkpoint::{ArrayRef, MemoryCheck, PendingSaver, inspect};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Runtime;
pub use crate::observe::reported::*;

#[doc(hidden)]
impl Runtime {
    /// Like [`Self::resume`], for a caller that knows where the program's loop begins.
    ///
    /// # Errors
    /// As for [`Self::resume`].
    pub fn resume_pending<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
    ) -> Result<(Option<T>, PendingSaver<T>), Error> {
        self.services.is_used.store(true, Ordering::Relaxed);
        self.services.checkpointer.resume_pending(name)
    }

    /// For the hooks of savers that lend memory which they have not allocated.
    pub fn memory_check(&self) -> MemoryCheck {
        self.services.checkpointer.memory_check()
    }

    /// Measures the memory now, so that a state which is over the limit by itself is noticed before its first safe point.
    pub fn sample_memory(&self) {
        if let Some(services) = self.own_services() {
            services.sampler.lock().sample_memory(&services.checkpointer);
        }
    }

    /// Sets the total from the work that is `left`, unless the program has set one.
    pub fn expect_work(&self, left: Option<u64>) {
        self.own_services().inspect(|services| services.context.expect(left));
    }

    /// Shows a warning, and records it.
    pub fn warn(&self, message: impl Display) {
        self.own_services().inspect(|services| services.context.journal.warn(message));
    }

    /// Refuses the checkpoint as one of another problem, unless the run is forced.
    ///
    /// # Errors
    /// [`Error::Refused`], with which the run will end.
    pub fn judge(&self, difference: String) -> Result<(), Error> {
        self.services.context.judge(&[difference]).map_err(|cause| Error::Refused { cause })
    }
}

//! A state that the program has been given some time before it is back at the checkpoint: [`PendingSaver`].

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::cut::Coordinator;
use crate::part::rehearsal;
use crate::resumption::Resumption;
use crate::stage::Place;
use crate::{Checkpointer, Error, Migrations, Saver};

/// A saver whose stage has not begun. If the state was restored, outputs leave out what this thread writes meanwhile.
pub struct PendingSaver<T>(Resumption<T>);

impl Checkpointer {
    /// Like [`Self::resume`], for a caller that knows where the program's loop begins.
    ///
    /// # Errors
    /// As for [`Self::resume`].
    pub fn resume_pending<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
    ) -> Result<(Option<T>, PendingSaver<T>), Error> {
        let mut resumption = self.begin_resumption(name, rehearsal::<T>())?;
        let decode = |claim| Migrations::new().decode(name, claim);
        let state = resumption.claim().map(decode).transpose()?;
        if state.is_some() {
            self.coordinator.course.move_to(Place::Past);
        }
        Ok((state, PendingSaver(resumption)))
    }

    /// For the hooks of savers that lend memory which they have not allocated.
    pub fn memory_check(&self) -> MemoryCheck {
        MemoryCheck(Arc::clone(&self.coordinator))
    }
}

impl<T> PendingSaver<T> {
    /// Says that the program is back where it was saved, or starts afresh here.
    pub fn begin(self) -> Saver<T> {
        self.0.begin()
    }
}

/// Keeps saves from forking once they hold shared memory, which a fork would not copy.
#[derive(Clone)]
pub struct MemoryCheck(Arc<Coordinator>);

impl MemoryCheck {
    /// Looks at memory that is about to be saved.
    pub fn look_at(&self, memory: &[&[u8]]) {
        if !memory.is_empty() && rt_host::is_any_shared(memory.iter().copied()) {
            self.0.snapshots.mind_shared_memory();
        }
    }
}

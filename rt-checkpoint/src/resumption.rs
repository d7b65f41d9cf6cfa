//! A state on its way from the last checkpoint to its saver: [`Resumption`].

use std::sync::Arc;

use crate::cut::Coordinator;
use crate::part::{Kind, Label, Rehearsal};
use crate::registry::Claim;
use crate::stage::Use;
use crate::{Checkpointer, Error, Saver};

/// If it is dropped before [`Self::begin`], the saved state is as if it had not been asked for.
pub(crate) struct Resumption<T> {
    coordinator: Arc<Coordinator>,
    name: String,
    label: Label,
    rehearsal: Rehearsal,
    source: Option<Source<T>>,
}

enum Source<T> {
    /// Making the first state may take long, and until that is done there is no saver for a cut to wait for.
    Fresh(Use),
    /// The saver keeps cuts from being made without the part.
    Saved(Box<Saver<T>>, Claim),
}

impl Checkpointer {
    pub(crate) fn begin_resumption<T>(
        &self,
        name: &str,
        rehearsal: Rehearsal,
    ) -> Result<Resumption<T>, Error> {
        let (coordinator, which) = (Arc::clone(&self.coordinator), self.coordinator.reserve(name)?);
        let label = Label::new(Kind::State, which.part());
        let is_saved = coordinator.registry.lock().has_saved(&label);
        let source = if is_saved {
            let saver = Saver::join(&coordinator, which, name, rehearsal);
            let claim =
                coordinator.registry.lock().claim(&label).expect("only this caller has the name");
            Source::Saved(Box::new(saver), claim)
        } else {
            Source::Fresh(which)
        };
        Ok(Resumption {
            coordinator,
            name: name.to_owned(),
            label,
            rehearsal,
            source: Some(source),
        })
    }
}

impl<T> Resumption<T> {
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The saved state, if there is one.
    pub(crate) fn claim(&mut self) -> Option<&mut Claim> {
        match &mut self.source {
            Some(Source::Saved(_, claim)) => Some(claim),
            _ => None,
        }
    }

    /// The program has its state.
    pub(crate) fn begin(mut self) -> Saver<T> {
        match self.source.take().expect("it has not begun") {
            Source::Fresh(which) => {
                Saver::join(&self.coordinator, which, &self.name, self.rehearsal).begin()
            }
            Source::Saved(saver, _) => saver.begin(),
        }
    }
}

impl<T> Drop for Resumption<T> {
    fn drop(&mut self) {
        if let Some(Source::Saved(saver, claim)) = self.source.take() {
            self.coordinator.registry.lock().give_back(&self.label, Some(claim));
            saver.give_back();
        }
    }
}

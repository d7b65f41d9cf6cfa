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
    origin: Option<Origin<T>>,
}

enum Origin<T> {
    /// Making the first state may take long, and until that is done there is no saver for a cut to wait for.
    Fresh(Use),
    /// The saver keeps cuts from being made without the part.
    Saved(Saver<T>, Claim),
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
        let origin = if is_saved {
            let saver = Saver::join(&coordinator, which, name, rehearsal);
            let claim =
                coordinator.registry.lock().claim(&label).expect("only this caller has the name");
            Origin::Saved(saver, claim)
        } else {
            Origin::Fresh(which)
        };
        Ok(Resumption {
            coordinator,
            name: name.to_owned(),
            label,
            rehearsal,
            origin: Some(origin),
        })
    }
}

impl<T> Resumption<T> {
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// The saved state, if there is one.
    pub(crate) fn claim(&mut self) -> Option<&mut Claim> {
        match &mut self.origin {
            Some(Origin::Saved(_, claim)) => Some(claim),
            _ => None,
        }
    }

    /// The program has its state.
    pub(crate) fn begin(mut self) -> Saver<T> {
        match self.origin.take().expect("it has not begun") {
            Origin::Fresh(which) => {
                Saver::join(&self.coordinator, which, &self.name, self.rehearsal).begin()
            }
            Origin::Saved(saver, _) => saver.begin(),
        }
    }
}

impl<T> Drop for Resumption<T> {
    fn drop(&mut self) {
        if let Some(Origin::Saved(saver, claim)) = self.origin.take() {
            self.coordinator.registry.lock().give_back(&self.label, Some(claim));
            saver.give_back();
        }
    }
}

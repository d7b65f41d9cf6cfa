//! A solver and its state as one value to save: [`Solve`].

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// What a checkpoint holds. argmin lends the two apart, so they are saved as a `Parts` of references.
#[derive(Serialize, Deserialize)]
pub(super) struct Parts<S, I> {
    pub(super) solver: S,
    pub(super) state: I,
}

/// The parts that were restored, if there was a checkpoint. It is stored as they are.
pub(super) struct Solve<S, I>(pub(super) Option<Parts<S, I>>);

impl<S: Serialize, I: Serialize> Serialize for Solve<S, I> {
    fn serialize<W: Serializer>(&self, serializer: W) -> Result<W::Ok, W::Error> {
        let parts = self.0.as_ref();
        parts
            .ok_or_else(|| serde::ser::Error::custom("the solve has not begun"))?
            .serialize(serializer)
    }
}

impl<'de, S: Deserialize<'de>, I: Deserialize<'de>> Deserialize<'de> for Solve<S, I> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Parts::deserialize(deserializer).map(|parts| Self(Some(parts)))
    }
}

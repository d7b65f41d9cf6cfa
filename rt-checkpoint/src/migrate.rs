//! Reads a state that an earlier build saved with another type: [`Migrations`].

use serde::de::DeserializeOwned;

use crate::registry::Claim;
use crate::{Error, codec};

type Step<'a, T> = Box<dyn FnOnce(&mut Claim) -> Result<T, codec::Error> + 'a>;

/// The earlier types of a state `T`, each with its conversion.
///
/// A saved state is first read as `T`, and then as each earlier type in turn.
///
/// ```
/// # use serde::Deserialize;
/// #[derive(Deserialize)]
/// struct Before { step: u32 }
/// #[derive(Deserialize)]
/// struct State { step: u64 }
///
/// let migrations =
///     rt_checkpoint::Migrations::new().from(|old: Before| State { step: old.step.into() });
/// ```
#[must_use]
pub struct Migrations<'a, T>(Vec<Step<'a, T>>);

impl<'a, T: DeserializeOwned> Migrations<'a, T> {
    /// No earlier types yet.
    pub fn new() -> Self {
        Self(Vec::new())
    }

    /// Adds an earlier type.
    pub fn from<Old: DeserializeOwned>(mut self, convert: impl FnOnce(Old) -> T + 'a) -> Self {
        self.0.push(Box::new(|claim| claim.decode().map(convert)));
        self
    }

    pub(crate) fn decode(self, name: &str, claim: &mut Claim) -> Result<T, Error> {
        let read = |outcome| match outcome {
            Err(error @ codec::Error::Io(_)) => Err(Error::of_restore(name, error)),
            outcome => Ok(outcome),
        };
        let mut cause = match read(claim.decode())? {
            Ok(state) => return Ok(state),
            Err(error) => error.to_string(),
        };
        for (number, step) in (1..).zip(self.0) {
            match read(step(claim))? {
                Ok(state) => return Ok(state),
                Err(error) => cause += &format!("; nor does it fit migration {number}: {error}"),
            }
        }
        Err(Error::of_type(name, cause))
    }
}

impl<T: DeserializeOwned> Default for Migrations<'_, T> {
    fn default() -> Self {
        Self::new()
    }
}

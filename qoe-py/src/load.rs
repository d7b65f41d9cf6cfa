//! Reads the newest checkpoint of a folder, without a run.

use std::path::{Path, PathBuf};

use pyo3::prelude::*;
use qoe::Array;
use qoe::checkpoint::Error;
use qoe::interpreter::inspect::{self, ArrayView, Image, Kind, Part};

use crate::errors;
use crate::memory::Block;
use crate::pickled::{Pickled, Saved};

enum State {
    Python(Pickled),
    /// The JSON of an export, in which each array is named by its position.
    Other(Vec<u8>, Vec<Array<u8>>),
}

#[derive(IntoPyObject)]
pub(crate) enum Loaded {
    Python(Saved),
    Other(Vec<u8>, Vec<Block>),
}

#[pyfunction]
pub(crate) fn load(
    py: Python<'_>,
    folder: PathBuf,
    rank: usize,
) -> PyResult<Vec<(String, Loaded)>> {
    let states = py.detach(|| {
        let image = newest(&folder, rank)?;
        let parts = image.summary().parts.into_iter().filter(|part| part.kind != Kind::File);
        let states = parts.map(|part| read(&image, &part).map(|state| (part.name, state)));
        states.collect::<Result<Vec<_>, _>>().map_err(errors::of_checkpoint)
    })?;
    let loaded = |state| match state {
        State::Python(pickled) => Saved::new(py, pickled).map(Loaded::Python),
        State::Other(json, arrays) => {
            Ok(Loaded::Other(json, arrays.into_iter().map(Block::from).collect()))
        }
    };
    states.into_iter().map(|(name, state)| Ok((name, loaded(state)?))).collect()
}

fn newest(folder: &Path, rank: usize) -> PyResult<Image> {
    let generations = inspect::verify(folder).map_err(errors::of_checkpoint)?;
    let whole = generations.iter().rfind(|it| it.damage.is_none() && it.lacking.is_empty());
    let whole = whole.ok_or_else(|| {
        errors::Error::new_err(format!(
            "{folder:?} has no whole checkpoint; name the folder of a run, such as one in `.qoe`, \
             and see what `qoe inspect` says of it"
        ))
    })?;
    let first = Image::open(folder, whole.number).map_err(errors::of_checkpoint)?;
    let Some(other) = rank.checked_sub(1) else { return Ok(first) };
    let image = first.of_other_ranks(folder).nth(other).ok_or_else(|| {
        let count = first.summary().ranks;
        errors::Error::new_err(format!(
            "{folder:?} was saved by {count} rank(s), and has no rank {rank}"
        ))
    })?;
    image.map_err(errors::of_checkpoint)
}

fn read(image: &Image, part: &Part) -> Result<State, Error> {
    match image.read(part) {
        Err(Error::StateChanged { .. }) => {}
        pickled => return pickled.map(State::Python),
    }
    let (mut json, mut arrays) = (Vec::new(), Vec::new());
    image.write_json(part, &mut json, &mut |array: ArrayView<'_>| {
        arrays.push(Array::from(array.bytes));
        Ok(format!("qoe array {}", arrays.len() - 1))
    })?;
    Ok(State::Other(json, arrays))
}

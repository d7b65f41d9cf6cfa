//! A Python state in a checkpoint: [`Pickled`] as it is stored, [`Lent`] on its way there, and [`Saved`] on its way back.

use pyo3::prelude::*;
use qoe::Array;
use qoe::heap::Bytes;
use qoe::interpreter::{ArrayRef, MemoryCheck};
use serde::ser::Error as _;
use serde::{Deserialize, Serialize, Serializer};

use crate::errors::StateError;
use crate::memory::{Block, Loan};

/// The names of the fields are part of the format.
#[derive(Serialize, Deserialize)]
#[serde(rename = "qoe::Pickled")]
pub(crate) struct Pickled<Memory = Array<u8>> {
    /// Pickles that share one memo. They name each array by its position in `places`.
    pickles: Memory,
    /// For each array: its block, and where in that its lowest byte is.
    places: Array<[u64; 2]>,
    blocks: Vec<Memory>,
}

/// What the package has pickled, or why it could not.
pub(crate) struct Lent(Result<Loans, String>);

struct Loans {
    pickles: Loan,
    arrays: Loan,
}

/// The pickles, the arrays, and the positions of those whose memory may be shared with another process.
type Dump<'py> = (Bound<'py, PyAny>, Vec<Bound<'py, PyAny>>, Vec<usize>);

impl Loans {
    fn size(&self) -> usize {
        self.pickles.blocks().chain(self.arrays.blocks()).map(<[u8]>::len).sum()
    }
}

impl Lent {
    pub(crate) fn size(&self) -> Bytes {
        self.0.as_ref().map_or(0, Loans::size).into()
    }

    pub(crate) fn of(dump: &Bound<'_, PyAny>, check: &MemoryCheck) -> Self {
        let lend = || {
            let (pickles, arrays, foreign): Dump<'_> = dump.call0()?.extract()?;
            let (pickles, arrays) = (Loan::of(&[pickles])?, Loan::of(&arrays)?);
            check.look_at(&Vec::from_iter(foreign.into_iter().map(|index| arrays.span(index))));
            PyResult::Ok(Loans { pickles, arrays })
        };
        Self(lend().map_err(|error| match error.is_instance_of::<StateError>(dump.py()) {
            true => error.value(dump.py()).to_string(),
            false => error.to_string(),
        }))
    }
}

impl Serialize for Lent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Loans { pickles, arrays } = self.0.as_ref().map_err(S::Error::custom)?;
        let (places, blocks) = (arrays.places().into(), arrays.blocks().map(ArrayRef).collect());
        Pickled { pickles: ArrayRef(pickles.span(0)), places, blocks }.serialize(serializer)
    }
}

#[pyclass(frozen, get_all, module = "qoe._native")]
pub(crate) struct Saved {
    pickles: Py<Block>,
    places: Vec<[u64; 2]>,
    blocks: Vec<Py<Block>>,
}

impl Saved {
    pub(crate) fn new(py: Python<'_>, state: Pickled) -> PyResult<Self> {
        let block = |bytes| Py::new(py, Block::from(bytes));
        Ok(Self {
            pickles: block(state.pickles)?,
            places: state.places.to_vec(),
            blocks: state.blocks.into_iter().map(block).collect::<PyResult<_>>()?,
        })
    }
}

#[pymethods]
impl Saved {
    #[staticmethod]
    fn copy_of(
        pickles: Bound<'_, PyAny>,
        arrays: Vec<Bound<'_, PyAny>>,
        most: usize,
    ) -> PyResult<Option<Self>> {
        let py = pickles.py();
        let loans = Loans { pickles: Loan::of(&[pickles])?, arrays: Loan::of(&arrays)? };
        if loans.size() > most {
            return Ok(None);
        }
        let Loans { pickles, arrays } = loans;
        let (places, blocks) = (arrays.places().into(), arrays.blocks().map(Array::from).collect());
        Self::new(py, Pickled { pickles: pickles.span(0).into(), places, blocks }).map(Some)
    }
}

//! The states that are saved: [`Subject`]. No two of their chunks are alike.

use std::collections::HashMap;

use rt_checkpoint::Array;
use rt_core::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(crate) trait Subject: Serialize + DeserializeOwned + Default {
    const NAME: &str;
    const IS_ARRAY: bool = false;
    /// What a program without qoe would have.
    type Plain: Serialize + DeserializeOwned;

    fn new(size: Bytes) -> Self;
    fn plain(&self) -> Self::Plain;
    fn change_every_chunk(&mut self);

    fn bytes(&self) -> &[u8] {
        unreachable!("only an array is written raw")
    }
}

fn floats(size: Bytes) -> impl ExactSizeIterator<Item = f64> {
    (0..size.get() as usize / 8).map(|index| (index as f64).sqrt())
}

fn change_floats(floats: &mut [f64]) {
    floats.iter_mut().step_by(1 << 15).for_each(|x| *x += 1.0);
}

impl Subject for Array<f64> {
    const NAME: &str = "Array";
    const IS_ARRAY: bool = true;
    type Plain = Vec<f64>;

    fn new(size: Bytes) -> Self {
        let mut array = Self::zeroed(floats(size).len());
        array.iter_mut().zip(floats(size)).for_each(|(x, value)| *x = value);
        array
    }

    fn plain(&self) -> Vec<f64> {
        self.to_vec()
    }

    fn change_every_chunk(&mut self) {
        change_floats(self);
    }

    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }
}

impl Subject for Vec<f64> {
    const NAME: &str = "Vec";
    type Plain = Self;

    fn new(size: Bytes) -> Self {
        floats(size).collect()
    }

    fn plain(&self) -> Self {
        self.clone()
    }

    fn change_every_chunk(&mut self) {
        change_floats(self);
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Cell {
    position: [f64; 3],
    velocity: [f64; 3],
    visits: u64,
}

pub(crate) type Map = HashMap<u64, Cell>;

impl Subject for Map {
    const NAME: &str = "HashMap";
    type Plain = Self;

    /// As many entries as a table of that size holds.
    fn new(size: Bytes) -> Self {
        let slots = size.get() / size_of::<(u64, Cell)>() as u64;
        let cell = |key: u64| Cell { position: [key as f64; 3], velocity: [0.5; 3], visits: 0 };
        (0..slots / 8 * 7).map(|key| (key, cell(key))).collect()
    }

    fn plain(&self) -> Self {
        self.clone()
    }

    fn change_every_chunk(&mut self) {
        self.values_mut().step_by(1000).for_each(|cell| cell.visits += 1);
    }
}

//! States of regions: the body of one process, and the blocks of several ranks.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use rt_checkpoint::{Array, Checkpointer, Config, Region, value};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::checkpoint::{self, body_of, empty_run};
use crate::checks::accepted;
use crate::seeds::lines;

/// Beyond these, an input only makes this harness slow.
const MOST_ELEMENTS: usize = 4096;
const MOST_RANKS: usize = 8;
/// No element of an array has this value.
const GHOST: u64 = u64::MAX;

#[derive(Serialize)]
#[serde(rename = "qoe::Regions")]
struct Regions<'a>(BTreeMap<&'a str, &'a Layout>, Array<u64>);

#[derive(Serialize, Deserialize)]
struct Layout {
    element: String,
    shape: Vec<usize>,
    is_column_major: bool,
    spread: Spread,
}

#[derive(Serialize, Deserialize)]
enum Spread {
    Own,
    Same,
    Part(Placement),
}

#[derive(Serialize, Deserialize)]
struct Placement {
    whole: Vec<usize>,
    offset: Vec<usize>,
    halo: Vec<usize>,
}

/// `None` if it is too large.
fn volume(shape: &[usize]) -> Option<usize> {
    let volume = shape.iter().try_fold(1_usize, |all, &one| all.checked_mul(one));
    volume.filter(|&it| it <= MOST_ELEMENTS)
}

impl Layout {
    /// Its elements, each of which has its own index in the whole array as its value.
    fn elements(&self) -> Vec<u64> {
        let indices = 0..volume(&self.shape).unwrap_or(0);
        indices.map(|at| self.index_in_whole(at).map_or(GHOST, |it| it as u64)).collect()
    }

    fn index_in_whole(&self, mut at: usize) -> Option<usize> {
        let Spread::Part(Placement { whole, offset, halo }) = &self.spread else { return Some(at) };
        let mut axes = Vec::from_iter(0..self.shape.len());
        if !self.is_column_major {
            axes.reverse();
        }
        let (mut index, mut stride) = (0_usize, 1_usize);
        for axis in axes {
            let (len, halo) = (self.shape[axis], *halo.get(axis)?);
            let place = (at % len).checked_sub(halo).filter(|_| len - at % len > halo)?;
            let place = place.checked_add(*offset.get(axis)?)?;
            index = index.checked_add(place.checked_mul(stride)?)?;
            stride = stride.checked_mul(*whole.get(axis)?)?;
            at /= len;
        }
        Some(index)
    }

    fn body(&self) -> Vec<u8> {
        let regions = Regions([("grid", self)].into(), self.elements().into());
        body_of(value::to_bytes(&regions, usize::MAX.into()).unwrap().unwrap(), 0)
    }

    /// That of a lone process which takes over from this rank and the others.
    fn of_one_process(&self) -> Option<Self> {
        let (shape, spread) = match &self.spread {
            Spread::Own => (self.shape.clone(), Spread::Own),
            Spread::Same => (self.shape.clone(), Spread::Same),
            Spread::Part(Placement { whole, halo, .. }) => {
                let side = |(len, halo): (&usize, &usize)| len.checked_add(halo.checked_mul(2)?);
                let shape = whole.iter().zip(halo).map(side).collect::<Option<_>>()?;
                let (whole, offset, halo) = (whole.clone(), vec![0; whole.len()], halo.clone());
                (shape, Spread::Part(Placement { whole, offset, halo }))
            }
        };
        Some(Self { element: "u64".to_owned(), shape, spread, ..*self })
    }

    fn region<'a>(&self, elements: &'a mut [u64]) -> Region<'a> {
        let region = match self.is_column_major {
            true => Region::new("grid", elements).column_major(&self.shape),
            false => Region::new("grid", elements).row_major(&self.shape),
        };
        match &self.spread {
            Spread::Own => region,
            Spread::Same => region.same_on_all_ranks(),
            Spread::Part(Placement { whole, offset, halo }) => {
                region.part_with_halo(whole, offset, halo)
            }
        }
    }

    /// What a lone process with this layout gets from the checkpoint in `run`.
    fn restore(&self, run: &Path) -> Option<Vec<u64>> {
        let checkpointer = accepted(Checkpointer::open(run, Config::default()))?;
        let saved = accepted(checkpointer.resume_regions("main"))?;
        assert!(saved.exist(), "the run would start afresh");
        let mut elements = vec![GHOST; volume(&self.shape)?];
        accepted(saved.restore([self.region(&mut elements)])).map(|_| elements)
    }
}

/// The bytes are the layouts of the ranks, in JSON. If one process can resume from them, each
/// element must arrive in its place.
pub(crate) fn blocks(bytes: &[u8]) -> bool {
    let layouts: Vec<Layout> = serde_json::from_slice(bytes).unwrap_or_default();
    let (count, run) = (layouts.len(), empty_run());
    let now = layouts.first().and_then(Layout::of_one_process);
    let Some(now) = now.filter(|_| count <= MOST_RANKS) else { return false };
    for (rank, layout) in layouts.iter().enumerate() {
        let dir = run.path().join(if rank == 0 { String::new() } else { format!("ranks/{rank}") });
        fs::create_dir_all(dir.join("checkpoints")).unwrap();
        let place = json!({ "rank": rank, "count": count, "run": 5, "follows": true });
        checkpoint::store_state(&layout.body(), [("ranks".into(), place.to_string())].into(), &dir);
    }
    let Some(restored) = now.restore(run.path()) else { return false };
    for (restored, right) in restored.into_iter().zip(now.elements()) {
        assert!(right == GHOST || restored == right, "{restored} is in the place of {right}");
    }
    true
}

/// The bytes are the body of a state, which is exported, and restored into the first seed's layout.
pub(crate) fn body(body: &[u8]) -> bool {
    let run = empty_run();
    checkpoint::store_state(body, BTreeMap::new(), run.path());
    let is_exported = checkpoint::is_exported(run.path(), 1);
    lone_layouts()[0].restore(run.path());
    is_exported
}

fn lone_layouts() -> Vec<Layout> {
    let first = |line: &Vec<u8>| serde_json::from_slice::<Vec<Layout>>(line).unwrap().remove(0);
    lines("blocks.jsonl").iter().filter_map(|line| first(line).of_one_process()).collect()
}

pub(crate) fn bodies() -> Vec<Vec<u8>> {
    lone_layouts().iter().map(Layout::body).collect()
}

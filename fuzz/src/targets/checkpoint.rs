//! Manifests and packs. Checksums are computed after the mutation, which they would otherwise catch.
//!
//! The types here follow `rt-checkpoint/docs/checkpoint-format.md`, and share no code with the reader.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use rt_checkpoint::inspect::{self, Image};
use rt_checkpoint::{Checkpointer, Config};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_128;

use super::state::{self, State};
use crate::checks::{accepted, assert_plain};

const CHUNK: usize = 1 << 20;
const PACK: Pack = (1, 7);

/// Beyond these, an input only makes this harness slow.
const MOST_PACKS: usize = 4;
const MOST_CHUNKS: usize = 16;
const LONGEST_PACK: usize = 3 * CHUNK;

/// Its generation and token.
type Pack = (u64, u32);

#[derive(Default, Serialize, Deserialize)]
struct Manifest {
    generation: u64,
    created: u64,
    mode: String,
    reason: String,
    notes: BTreeMap<String, String>,
    packs: BTreeMap<Pack, u64>,
    parts: Vec<Part>,
}

#[derive(Default, Serialize, Deserialize)]
struct Part {
    kind: u32,
    name: String,
    shape: u64,
    body: Vec<Chunk>,
    arrays: Vec<Vec<Chunk>>,
}

#[derive(Serialize, Deserialize)]
struct Chunk {
    /// Zero stands for the right one.
    hash: u128,
    pack: Pack,
    offset: u64,
    len: u32,
    stored: u32,
}

impl Chunk {
    fn new(offset: usize, len: usize, stored: usize) -> Self {
        Self { hash: 0, pack: PACK, offset: offset as u64, len: len as u32, stored: stored as u32 }
    }

    /// The hash of what a reader will find, with zeros where a frame is short.
    fn right_hash(&self, pack: &[u8]) -> Option<u128> {
        let stored = pack.get(self.offset as usize..)?.get(..self.stored as usize)?;
        if self.stored >= self.len {
            return Some(xxh3_128(stored));
        }
        let mut plain = vec![0; CHUNK.min(self.len as usize)];
        zstd::bulk::decompress_to_buffer(stored, &mut plain).ok().map(|_| xxh3_128(&plain))
    }
}

impl Manifest {
    /// Of the one state `main`.
    fn new(pack_len: usize, body: Chunk, arrays: Vec<Vec<Chunk>>) -> Self {
        let part = Part { name: "main".into(), body: vec![body], arrays, ..Part::default() };
        let packs = [(PACK, pack_len as u64)].into();
        Self { generation: 1, mode: "fork".into(), packs, parts: vec![part], ..Self::default() }
    }

    /// Writes the generation. Each pack holds `content`, cut or padded with zeros.
    fn store(mut self, content: &[u8], run: &Path) {
        let mut packs = BTreeMap::new();
        for (&id @ (generation, token), &len) in self.packs.iter().take(MOST_PACKS) {
            let mut pack = vec![0; LONGEST_PACK.min(len as usize)];
            let filled = (&mut pack[..]).write(content).unwrap();
            let name = format!("checkpoints/{generation:08}-{token:08x}.pack");
            let mut file = File::create(run.join(name)).unwrap();
            file.write_all(&pack[..filled]).and_then(|()| file.set_len(pack.len() as u64)).unwrap();
            packs.insert(id, pack);
        }
        let blobs = self.parts.iter_mut().flat_map(|it| it.arrays.iter_mut().chain([&mut it.body]));
        for chunk in blobs.flatten().filter(|chunk| chunk.hash == 0).take(MOST_CHUNKS) {
            chunk.hash = packs.get(&chunk.pack).and_then(|it| chunk.right_hash(it)).unwrap_or(0);
        }
        seal(self.generation, &postcard::to_stdvec(&self).unwrap(), run);
    }
}

fn seal(generation: u64, fields: &[u8], run: &Path) {
    let mut bytes = [b"QOE-CKPT\x02\0\0\0", fields].concat();
    bytes.extend(xxh3_128(&bytes).to_le_bytes());
    fs::write(run.join(format!("checkpoints/{generation:08}.manifest")), bytes).unwrap();
}

pub(super) fn empty_run() -> TempDir {
    let run = TempDir::new().unwrap();
    fs::create_dir(run.path().join("checkpoints")).unwrap();
    run
}

/// The bytes are a manifest's fields, and then what its packs begin with. They are inspected, and
/// resumed from, and the two must agree on whether they are damaged.
pub(crate) fn generation(bytes: &[u8]) -> bool {
    let dir = empty_run();
    let run = dir.path();
    match postcard::take_from_bytes::<Manifest>(bytes) {
        Ok((manifest, content)) => manifest.store(content, run),
        Err(_) => seal(1, bytes, run),
    }
    let Some(found) = accepted(inspect::verify(run)) else { return false };
    let [found] = &found[..] else { panic!("one generation was written: {found:?}") };
    found.damage.iter().for_each(assert_plain);
    let is_exported = is_exported(run, found.number);

    let Some(checkpointer) = accepted(Checkpointer::open(run, Config::default())) else {
        return false;
    };
    assert_eq!(found.damage, None, "a run has started from a damaged checkpoint");
    accepted(checkpointer.resume("main", || State::Unit)).is_some() && is_exported
}

/// The bytes are the body of a state in a whole checkpoint, which is exported without its type.
pub(crate) fn export(body: &[u8]) -> bool {
    let run = empty_run();
    store_state(body, BTreeMap::new(), run.path());
    is_exported(run.path(), 1)
}

/// Writes generation 1, whose state `main` has this `body`.
pub(super) fn store_state(body: &[u8], notes: BTreeMap<String, String>, run: &Path) {
    let len = body.len();
    let manifest = Manifest::new(len.next_multiple_of(4096), Chunk::new(0, len, len), Vec::new());
    Manifest { notes, ..manifest }.store(body, run);
}

pub(super) fn is_exported(run: &Path, generation: u64) -> bool {
    let Some(image) = accepted(Image::open(run, generation)) else { return false };
    image.summary().parts.iter().all(|part| {
        let mut json = Vec::new();
        let written = image.write_json(part, &mut json, &mut |array| {
            let width: usize = array.dtype[2..].parse().unwrap();
            assert_eq!(array.shape.iter().product::<usize>() * width, array.bytes.len());
            Ok(array.path.to_owned())
        });
        accepted(written).map(|()| serde_json::from_slice::<IgnoredAny>(&json).unwrap()).is_some()
    })
}

/// A value with `arrays` large ones of a chunk each, without those and the lengths that follow.
pub(super) fn body_of(mut value: Vec<u8>, arrays: usize) -> Vec<u8> {
    value.truncate(value.len() - arrays * (CHUNK + 8) - 8);
    value
}

pub(crate) fn bodies() -> Vec<Vec<u8>> {
    state::seeds().into_iter().map(|value| body_of(value, 0)).collect()
}

pub(crate) fn generations() -> Vec<Vec<u8>> {
    let whole = |body: &[u8]| Chunk::new(0, body.len(), body.len());
    let small = bodies().swap_remove(0);
    let large = State::Arrays(vec![0; CHUNK].into(), Vec::new().into());
    let large = body_of(state::encode(&large), 1);
    let frame = zstd::bulk::compress(&vec![0; CHUNK], 1).unwrap();

    let mut noted = Manifest::new(4096, whole(&small), Vec::new());
    noted.notes.insert("ranks".into(), r#"{"rank":0,"count":1,"run":5,"follows":true}"#.into());
    let stages = r#"{"stages":{"main":{"role":"live","inner":{"a":1},"read":{"in":{"bytes":8,"items":2}}}}}"#;
    noted.notes.extend([("stages".into(), stages.into()), ("dense".into(), "[0]".into())]);
    let body = vec![whole(&small)];
    noted.parts.push(Part { kind: 1, name: "channel".into(), body, ..Part::default() });
    let plain = vec![vec![Chunk::new(4096, CHUNK, CHUNK)]];
    let packed = vec![vec![Chunk::new(large.len(), CHUNK, frame.len())]];
    let generations = [
        (noted, small),
        (Manifest::new(4096 + CHUNK, whole(&large), plain), large.clone()),
        (Manifest::new(4096, whole(&large), packed), [large, frame].concat()),
    ];
    generations.map(|(it, content)| [postcard::to_stdvec(&it).unwrap(), content].concat()).into()
}

//! The store under crashes and damage, on a simulated disk.

mod simulated;

use std::collections::BTreeSet;

use xxhash_rust::xxh3::xxh3_128;

use self::simulated::Simulated;
use super::manifest::CHUNK;
use super::write::{Overseer, PackWriter, Step};
use super::*;
use crate::Array;
use crate::part::Kind;

const TWO: NonZeroUsize = NonZeroUsize::new(2).unwrap();

type State = (u64, Array<u8>);

struct Unwatched;

impl Overseer for Unwatched {
    fn step(&mut self, _: Step) -> io::Result<()> {
        Ok(())
    }

    fn allows_threads(&self) -> bool {
        true
    }
}

/// Three chunks and a short one. Only the second changes from step to step.
fn state(step: u64) -> State {
    let mut array = Array::<u8>::zeroed(3 * CHUNK + 100);
    for (chunk, bytes) in (1..).zip(array.chunks_mut(CHUNK)) {
        bytes[0] = chunk;
    }
    array[CHUNK + 1] = step as u8;
    (step, array)
}

fn open(disk: &Simulated) -> Store {
    Store::open(Arc::new(disk.clone())).unwrap()
}

fn save_as(
    store: &mut Store,
    state: &State,
    keep: NonZeroUsize,
    compress: bool,
) -> Result<Manifest, Failure> {
    let draft = store.draft(compress);
    complete(store, draft, state, keep)
}

fn complete(
    store: &mut Store,
    draft: Draft,
    state: &State,
    keep: NonZeroUsize,
) -> Result<Manifest, Failure> {
    let mut attempt = || {
        let mut pack = PackWriter::create(&draft, Box::new(Unwatched))?;
        pack.add(&Label::new(Kind::State, "main"), state)?;
        let occasion = Occasion {
            created: SystemTime::now(),
            mode: Mode::Serial,
            reason: Reason::Call,
            notes: Notes::new(),
        };
        let (manifest, _) = store.describe(&draft, pack.finish()?, occasion)?;
        store.commit(&draft, manifest.clone(), keep)?;
        Ok(manifest)
    };
    let result = attempt();
    let _ = store.sweep();
    result
}

fn save(store: &mut Store, step: u64) -> Result<Manifest, Failure> {
    save_as(store, &state(step), TWO, false)
}

fn load(disk: &Simulated, generation: u64) -> Result<State, Unusable> {
    let Loaded { manifest, packs, .. } = open(disk).restore(generation)?;
    let part = packs.load(&manifest.parts[0]).unwrap();
    Ok(crate::codec::decode(&mut part.into_source()).unwrap())
}

/// The step of a generation, which must be as it was saved if it loads at all.
fn restore(disk: &Simulated, generation: u64) -> Result<u64, Unusable> {
    let loaded = load(disk, generation)?;
    assert!(loaded == state(loaded.0));
    Ok(loaded.0)
}

fn with_steps(steps: u64, compress: bool) -> Simulated {
    let disk = Simulated::default();
    let mut store = open(&disk);
    for step in 1..=steps {
        save_as(&mut store, &state(step), TWO, compress).unwrap();
    }
    disk
}

#[test]
fn a_failure_of_any_operation_and_a_power_cut_leave_the_old_state_or_the_new() {
    const STEPS: u64 = 4;
    let operations = with_steps(STEPS, false).operations();
    assert!(operations > 40);
    // The machine dies at the operation, or that one fails and the program goes on.
    for failing in (0..=operations).flat_map(|first| [first..usize::MAX, first..first + 1]) {
        let disk = Simulated::failing(failing.clone());
        let (mut store, mut acknowledged, mut failures) = (open(&disk), 0, 0);
        for step in 1..=STEPS {
            match save(&mut store, step) {
                Ok(_) => acknowledged = step,
                Err(_) => failures += 1,
            }
            if disk.operations() <= failing.start {
                continue;
            }
            for after in disk.after_power_cuts() {
                let whole =
                    |generation| restore(&after, generation).expect("no generation is torn");
                let newest = generations(&after).unwrap().into_iter().map(whole).max().unwrap_or(0);
                assert!(
                    [acknowledged, step].contains(&newest),
                    "{failing:?}: {newest} after {step}"
                );
            }
            if failing.len() > 1 || acknowledged == step {
                break;
            }
        }
        assert!(failures <= 1, "{failing:?}: the save after a failed one succeeds");
    }
}

#[test]
fn damage_to_any_file_is_noticed_and_leaves_one_of_the_two_newest_whole() {
    let mut random = fastrand::Rng::with_seed(7);
    for compress in [false, true] {
        let disk = with_steps(4, compress);
        let manifests = [3, 4].map(|generation| read_manifest(&disk, generation).unwrap());
        for (own, other) in [(&manifests[0], &manifests[1]), (&manifests[1], &manifests[0])] {
            let manifest = Name::Manifest(own.generation).to_string();
            let mut places: Vec<(String, usize)> =
                (0..disk.len(&manifest)).map(|at| (manifest.clone(), at)).collect();
            for chunk in own.chunks() {
                let (start, end) =
                    (chunk.offset as usize, chunk.offset as usize + chunk.stored as usize);
                places.extend(
                    [start, random.usize(start..end)]
                        .map(|at| (Name::Pack(chunk.pack).to_string(), at)),
                );
            }
            for (index, (name, at)) in places.iter().enumerate() {
                let flipped = disk.with_damage(name, |bytes| bytes[*at] ^= 0xff);
                for damaged in [flipped, disk.with_damage(name, |bytes| bytes.truncate(*at))] {
                    let result = restore(&damaged, own.generation);
                    assert!(
                        matches!(result, Err(Unusable::Damaged(_))),
                        "{name} at {at}: {result:?}"
                    );
                    if index == 0 || *name != manifest {
                        assert_eq!(restore(&damaged, other.generation).unwrap(), other.generation);
                    }
                }
            }
        }
    }
}

/// Changes a manifest, and makes its checksum right again.
fn forge(disk: &Simulated, generation: u64, change: impl FnOnce(&mut [u8])) -> Simulated {
    disk.with_damage(&Name::Manifest(generation).to_string(), |bytes| {
        let (checked, sum) = bytes.split_last_chunk_mut().unwrap();
        change(checked);
        *sum = xxh3_128(checked).to_le_bytes();
    })
}

#[test]
fn a_wrong_manifest_with_a_right_checksum_gives_no_panic_and_a_later_version_is_named() {
    let (disk, mut random) = (with_steps(1, false), fastrand::Rng::with_seed(11));
    let mut refused = 0;
    for _ in 0..300 {
        let forged = forge(&disk, 1, |bytes| bytes[random.usize(12..bytes.len())] = random.u8(..));
        refused += usize::from(matches!(open(&forged).restore(1), Err(Unusable::Damaged(_))));
    }
    assert!(refused > 150, "{refused}");
    assert!(matches!(restore(&forge(&disk, 1, |bytes| bytes[8] = 3), 1), Err(Unusable::Newer(3))));
}

#[test]
fn increments_hold_what_changed_and_the_two_newest_share_no_pack() {
    let disk = Simulated::default();
    let mut store = open(&disk);
    let manifests: Vec<Manifest> = (1..=70).map(|step| save(&mut store, step).unwrap()).collect();
    for pair in manifests.windows(2) {
        assert!(pair[0].packs.keys().all(|pack| !pair[1].packs.contains_key(pack)));
    }
    let full: Vec<u64> = manifests
        .iter()
        .filter(|m| m.written().get() > 2 * CHUNK as u64)
        .map(|m| m.generation)
        .collect();
    assert_eq!(full, [1, 2, 67, 68], "the chains start, and are renewed with age");

    let used = manifests[68..].iter().flat_map(|manifest| {
        manifest.packs.keys().map(|&id| Name::Pack(id)).chain([Name::Manifest(manifest.generation)])
    });
    let used: BTreeSet<String> = used.map(|name| name.to_string()).collect();
    assert_eq!(disk.list().unwrap().into_iter().collect::<BTreeSet<String>>(), used);
}

#[test]
fn whatever_changes_the_folder_stays_within_a_few_times_the_state() {
    for keep in [NonZeroUsize::MIN, TWO] {
        let (disk, mut random) = (Simulated::default(), fastrand::Rng::with_seed(3));
        let (mut store, mut state) = (open(&disk), (0, Array::<u8>::zeroed(10 * CHUNK + 5)));
        for step in 1..=24 {
            // A front moves through the array, which would leave one live chunk in every pack.
            for chunk in state.1.chunks_mut(CHUNK).skip(step as usize / 2) {
                if random.u8(..5) > 0 {
                    random.fill(&mut chunk[..4]);
                }
            }
            state.0 = step;
            save_as(&mut store, &state, keep, step % 7 == 0).unwrap();
            let stored: usize = disk.list().unwrap().iter().map(|name| disk.len(name)).sum();
            assert!(stored <= 3 * keep.get() * state.1.len(), "{stored} bytes at step {step}");
            assert!(load(&disk, step).unwrap() == state);
        }
    }
}

#[test]
fn after_a_restore_only_checked_chunks_are_reused() {
    let disk = with_steps(4, false);
    let oldest = read_manifest(&disk, 3).unwrap().packs.into_keys().next().unwrap();
    let disk = disk.with_damage(&Name::Pack(oldest).to_string(), |bytes| bytes[0] ^= 1);
    let mut store = open(&disk);
    store.restore(4).unwrap();
    for step in 5..=7 {
        save(&mut store, step).unwrap();
        assert_eq!(restore(&disk, step).unwrap(), step);
    }
}

#[test]
fn a_pack_that_someone_removed_is_written_again() {
    let disk = Simulated::default();
    let mut store = open(&disk);
    let first = save(&mut store, 1).unwrap();
    save(&mut store, 2).unwrap();
    disk.remove(&Name::Pack(*first.packs.keys().next().unwrap()).to_string()).unwrap();
    let generation = save(&mut store, 3).unwrap().generation;
    assert_eq!(restore(&disk, generation).unwrap(), 3);
}

#[test]
fn a_save_whose_reused_pack_goes_meanwhile_is_to_be_done_again() {
    let disk = Simulated::default();
    let mut store = open(&disk);
    let first = save(&mut store, 1).unwrap();
    save(&mut store, 2).unwrap();
    let draft = store.draft(false);
    disk.remove(&Name::Pack(*first.packs.keys().next().unwrap()).to_string()).unwrap();
    assert!(matches!(complete(&mut store, draft, &state(3), TWO), Err(Failure::Redo(_))));
    let generation = save(&mut store, 3).unwrap().generation;
    assert_eq!(restore(&disk, generation).unwrap(), 3);
}

#[test]
fn a_fork_copies_no_memory_that_is_being_read_into_and_all_that_has_been() {
    use crate::mapping::tests::is_excluded_from_fork;

    let disk = with_steps(1, false);
    disk.on_direct_read(|buffer| assert!(is_excluded_from_fork(buffer)));
    let Loaded { manifest, packs, .. } = open(&disk).restore(1).unwrap();
    packs.verify(&manifest.parts[0]).unwrap();
    let part = packs.load(&manifest.parts[0]).unwrap();
    assert!(
        !is_excluded_from_fork(&part.body[0].mapping) && !is_excluded_from_fork(&part.arrays[0])
    );
}

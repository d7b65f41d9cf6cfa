use std::hint::black_box;

use rt_core::Bytes;
use rt_host::{RewriteProbe, usage};

use crate::{ALONE, MIB, assert_near, resident};

fn rewritten_by(work: impl FnOnce()) -> Bytes {
    let probe = RewriteProbe::start(1).unwrap();
    work();
    probe.finish().unwrap()
}

/// Changes one byte in every `stride` pages.
fn touch(memory: &mut [u8], stride: usize) {
    for byte in memory.iter_mut().step_by(stride * procfs::page_size() as usize) {
        *byte += 1;
    }
    black_box(memory);
}

// The addresses, and so the sample, vary from run to run: the margins are six standard errors.
#[test]
fn idle_sparse_strided_and_dense_writes_are_told_apart() {
    let _alone = ALONE.lock();
    let mut grid = resident(128);
    assert_near(rewritten_by(|| ()), 0, 3);
    assert_near(rewritten_by(|| touch(&mut grid[..12 * MIB], 1)), 12, 3);
    assert_near(rewritten_by(|| touch(&mut grid, 4)), 32, 16);
    assert_near(rewritten_by(|| touch(&mut grid, 1)), 128, 4);
}

#[test]
fn reservations_neither_drown_the_estimate_nor_become_resident() {
    let _alone = ALONE.lock();
    let mut grid = resident(64);
    let reserve = |_| Vec::<u8>::with_capacity(256 * MIB);
    let _reserved: Vec<_> = black_box((0..64).map(reserve).collect());
    let before = usage().unwrap().memory;
    assert_near(rewritten_by(|| touch(&mut grid[..32 * MIB], 1)), 32, 3);
    assert_near(usage().unwrap().memory.saturating_sub(before), 0, 4);
}

#[test]
fn a_mapping_that_vanishes_is_left_out() {
    let _alone = ALONE.lock();
    let (mut kept, dropped) = (resident(64), resident(64));
    let rewritten = rewritten_by(|| {
        drop(dropped);
        touch(&mut kept, 1);
    });
    assert_near(rewritten, 64, 4);
}

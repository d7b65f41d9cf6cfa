//! Ranks that resume from what another number of them has saved.

use std::fs;
use std::path::PathBuf;

use rt_checkpoint::{Error, Mode, Region, inspect};
use tempfile::{TempDir, tempdir};

use crate::ranks::{Rank, copy_tree, refusal, try_ranks};

/// An array of which each rank has a block. Each element, ghosts too, holds its place and the step.
#[derive(Clone, Debug)]
struct Field {
    whole: Vec<usize>,
    halo: Vec<usize>,
    is_column_major: bool,
}

struct Block {
    field: Field,
    shape: Vec<usize>,
    offset: Vec<usize>,
    cells: Vec<u64>,
    step: [u64; 1],
}

impl Field {
    /// So large that each of a few ranks has several chunks.
    fn large() -> Self {
        Self { whole: vec![1201, 1003], halo: vec![1, 1], is_column_major: false }
    }

    /// `grid` says into how many pieces each dimension is cut.
    fn block(&self, grid: &[usize], mut rank: usize) -> Block {
        let (mut shape, mut offset) = (Vec::new(), Vec::new());
        for ((whole, halo), pieces) in self.whole.iter().zip(&self.halo).zip(grid) {
            let [start, end] = [0, 1].map(|next| (rank % pieces + next) * whole / pieces);
            rank /= pieces;
            shape.push(end - start + 2 * halo);
            offset.push(start);
        }
        let cells = vec![0; shape.iter().product()];
        Block { field: self.clone(), shape, offset, cells, step: [0] }
    }
}

impl Block {
    fn at_step(&self, step: u64) -> Vec<u64> {
        let mut axes = Vec::from_iter(0..self.shape.len());
        if self.field.is_column_major {
            axes.reverse();
        }
        axes.into_iter().fold(vec![step], |outer, axis| {
            let places = self.offset[axis] as u64..(self.offset[axis] + self.shape[axis]) as u64;
            outer.iter().flat_map(|it| places.clone().map(move |at| it * 10_000 + at)).collect()
        })
    }

    fn regions(&mut self) -> Vec<Region<'_>> {
        let Self { field, shape, offset, cells, step } = self;
        let order = if field.is_column_major { Region::column_major } else { Region::row_major };
        let cells = order(Region::new("cells", cells), shape);
        vec![
            cells.part_with_halo(&field.whole, offset, &field.halo),
            Region::new("step", step).same_on_all_ranks(),
        ]
    }
}

fn on_ranks<R: Send>(
    dir: &TempDir,
    count: usize,
    program: impl Fn(&Rank<'_>) -> R + Sync,
) -> Vec<R> {
    let all = try_ranks(dir, (count as u32, Mode::Serial, 2), program);
    all.into_iter().map(Result::unwrap).collect()
}

/// Checks what is restored, saves so many more steps, and gives the step that it has resumed from.
fn advance(dir: &TempDir, field: &Field, grid: &[usize], steps: u64) -> u64 {
    let resumed = on_ranks(dir, grid.iter().product(), |rank| {
        let mut block = field.block(grid, rank.number as usize);
        let saved = rank.run.resume_regions("main").unwrap();
        assert!(!saved.exist() || saved.shape("cells") == Some(&field.whole[..]));
        let mut saver = saved.restore(block.regions()).unwrap();
        let [resumed] = block.step;
        assert!(resumed == 0 || block.cells == block.at_step(resumed), "{field:?} as {grid:?}");
        for step in resumed + 1..=resumed + steps {
            (block.step, block.cells) = ([step], block.at_step(step));
            saver.checkpoint(block.regions()).unwrap();
        }
        resumed
    });
    assert!(resumed.iter().all(|step| *step == resumed[0]));
    resumed[0]
}

fn files(dir: &TempDir, rank: u32, extension: &str) -> Vec<PathBuf> {
    let all = fs::read_dir(dir.path().join(format!("ranks/{rank}/checkpoints"))).unwrap();
    let mut all = Vec::from_iter(all.map(|entry| entry.unwrap().path()));
    all.retain(|path| path.extension().is_some_and(|it| it == extension));
    all.sort();
    all
}

#[test]
fn any_ranks_in_any_grid_get_their_blocks_and_ghosts() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..12 {
        let dimensions = random.usize(1..=3);
        let mut sizes = |range: std::ops::Range<usize>| {
            Vec::from_iter((0..dimensions).map(|_| random.usize(range.clone())))
        };
        // Some blocks are empty, and some halos wider than a block.
        let (whole, halo) = (sizes(1..8), sizes(0..3));
        let grids = Vec::from_iter((0..4).map(|_| sizes(1..6 - dimensions)));
        let (dir, field) =
            (tempdir().unwrap(), Field { whole, halo, is_column_major: random.bool() });
        for (step, grid) in (0..).zip(grids) {
            assert_eq!(advance(&dir, &field, &grid, 1), step);
        }
    }
}

#[test]
fn large_blocks_are_divided_anew_and_the_stores_of_ranks_that_are_gone_are_swept() {
    let (dir, field) = (tempdir().unwrap(), Field::large());
    advance(&dir, &field, &[2, 2], 2);
    assert_eq!(advance(&dir, &field, &[3, 1], 1), 2);
    let found = inspect::verify(dir.path()).unwrap();
    assert!(found.iter().all(|it| it.damage.is_none() && it.lacking.is_empty()), "{found:?}");
    assert_eq!(Vec::from_iter(found.iter().map(|it| it.summary.as_ref().unwrap().ranks)), [4, 3]);
    assert_eq!(advance(&dir, &field, &[1, 1], 1), 3);
    assert!(files(&dir, 3, "pack").is_empty() && !files(&dir, 2, "pack").is_empty());
    assert_eq!(advance(&dir, &field, &[1, 5], 1), 4);
    assert_eq!(advance(&dir, &field, &[5, 1], 0), 5);
}

#[test]
fn a_share_that_is_damaged_or_lacking_leads_to_the_generation_before() {
    for rank in 1..4 {
        let (dir, field) = (tempdir().unwrap(), Field::large());
        advance(&dir, &field, &[4, 1], 3);
        if rank == 2 {
            fs::remove_file(files(&dir, rank, "manifest").pop().unwrap()).unwrap();
        } else {
            let pack = files(&dir, rank, "pack").pop().unwrap();
            let mut bytes = fs::read(&pack).unwrap();
            bytes[(rank as usize / 2) << 20] ^= 1;
            fs::write(pack, bytes).unwrap();
        }
        assert_eq!(advance(&dir, &field, &[1, 3], 1), 2);
        assert_eq!(advance(&dir, &field, &[4, 1], 0), 3);
    }
}

#[test]
fn a_rank_reads_only_the_chunks_under_its_own_block() {
    let (dir, field) = (tempdir().unwrap(), Field::large());
    advance(&dir, &field, &[2, 1], 1);
    let pack = files(&dir, 1, "pack").pop().unwrap();
    let (whole, barrier) = (fs::read(&pack).unwrap(), std::sync::Barrier::new(5));
    let is_filled = on_ranks(&dir, 5, |rank| {
        // All of it has been checked by now. Its second MiB is under the fourth of five blocks alone.
        if barrier.wait().is_leader() {
            let mut bytes = whole.clone();
            bytes[3 << 19] ^= 1;
            fs::write(&pack, bytes).unwrap();
        }
        barrier.wait();
        let mut block = field.block(&[5, 1], rank.number as usize);
        let restored = rank.run.resume_regions("main").unwrap().restore(block.regions());
        assert!(matches!(restored, Err(Error::DamagedLate { .. })), "{restored:?}");
        block.cells == block.at_step(1)
    });
    assert_eq!(is_filled, [true, true, true, false, true]);
}

#[test]
fn what_cannot_be_divided_is_refused_by_name_and_still_resumes_on_the_same_ranks() {
    fn save(rank: &Rank<'_>, region: fn(Region<'_>) -> Region<'_>) {
        let mut value = [rank.number];
        let mut saver = rank
            .run
            .resume_regions("main")
            .unwrap()
            .restore([region(Region::new("x", &mut value))])
            .unwrap();
        saver.checkpoint([region(Region::new("x", &mut value))]).unwrap();
    }
    type Program = fn(&Rank<'_>, &TempDir);
    let cases: [(Program, &str); 4] = [
        (|rank, _| save(rank, |it| it), "\"x\" was declared neither as a part"),
        (|rank, _| save(rank, |it| it.same_on_all_ranks()), "differs between rank 0 and rank 1"),
        (
            |rank, _| _ = rank.run.resume("step", || 0).unwrap().1.checkpoint(&1).unwrap(),
            "the state \"step\" is not made of regions",
        ),
        (
            |rank, dir| {
                let _rows =
                    rank.run.output(dir.path().join(format!("rows-{}", rank.number))).unwrap();
                save(rank, |it| it.same_on_all_ranks());
            },
            "rank 1 has the file",
        ),
    ];
    for (program, cause) in cases {
        let dir = tempdir().unwrap();
        on_ranks(&dir, 2, |rank| program(rank, &dir));
        for told in [refusal(&dir, 1), refusal(&dir, 3)] {
            assert!(told.contains(cause) && told.contains("start it with 2"), "{told}");
        }
        on_ranks(&dir, 2, |rank| program(rank, &dir));
    }
}

#[test]
fn parts_that_do_not_make_up_their_whole_are_refused_on_all_ranks_from_the_first_run() {
    for (whole, offsets, cause) in [
        ([9, 9], [0, 5], "leave a gap: they hold 8 of the 9 elements"),
        ([8, 8], [0, 3], "overlap"),
        ([8, 8], [1, 5], "does not lie within that whole"),
        ([8, 9], [0, 4], "of [8] on rank 0, but"),
    ] {
        let told = on_ranks(&tempdir().unwrap(), 2, |rank| {
            let (mut cells, at) = ([0_u8; 4], rank.number as usize);
            let region = Region::new("cells", &mut cells).part_of(&[whole[at]], &[offsets[at]]);
            rank.run.resume_regions("main").unwrap().restore([region]).unwrap_err().to_string()
        });
        assert!(told.iter().all(|it| it.contains(cause)), "{told:?}");
    }
}

#[test]
fn another_whole_is_refused_and_a_divided_state_is_not_saved_unread() {
    let (dir, field) =
        (tempdir().unwrap(), Field { whole: vec![6], halo: vec![0], is_column_major: false });
    advance(&dir, &field, &[2], 1);
    on_ranks(&dir, 3, |rank| {
        let mut block = Field { whole: vec![9], ..field.clone() }.block(&[3], rank.number as usize);
        let error = rank.run.resume_regions("main").unwrap().restore(block.regions()).unwrap_err();
        assert!(error.to_string().contains("of [6], and is now") && block.step == [0], "{error}");
        let error = rank.run.resume("other", || 0).unwrap().1.checkpoint(&1).unwrap_err();
        assert!(error.to_string().contains("must restore its regions first"), "{error}");
    });
    assert_eq!(advance(&dir, &field, &[3], 0), 1);
}

#[test]
fn the_sample_of_two_blocks_is_divided_among_three() {
    let field = Field { whole: vec![4, 5], halo: vec![0, 1], is_column_major: true };
    let dir = tempdir().unwrap();
    copy_tree("tests/samples/v2-blocks".as_ref(), dir.path(), "");
    assert_eq!(advance(&dir, &field, &[3, 1], 0), 1);
}

//! The counting allocator, beside the allocator that it wraps and `cap`.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering};

use benches::pinned::{finish, on_core};
use benches::{Contest, Nanos, Row, Series, Suite, per_operation};
use cap::Cap;
use rt_core::operator::{self, Terms};
use rt_core::{Allocator, Bytes};

const LIMIT: usize = 1 << 40;

fn main() {
    let mut suite = Suite::from_args();
    operator::set_terms("memory", Terms { limit: Some(LIMIT as u64), ..Terms::default() });
    for (threads, label) in [(1, "1 thread"), (2, "2 threads")] {
        let case = format!("allocate and free, {label}");
        if !suite.wants(&case) {
            continue;
        }
        let (ours, cap) = (Allocator::system(), Cap::new(System, LIMIT));
        let times = Contest::new()
            .enter("qoe", || cost(&ours, threads))
            .enter("system", || cost(&System, threads))
            .enter("cap", || cost(&cap, threads))
            .warm_up()
            .run(21);
        suite.report(Row::ratio(&case, &times["qoe"], &times["system"]).at_most(1.5));
        let row = Row::ratio(&case, &times["qoe"], &times["cap"]);
        suite.report(if threads == 2 { row.at_most(0.5) } else { row });
    }
    if suite.wants("added to each block") {
        suite.report(Row::figure("added to each block", added()));
    }
    for work in ["json", "words", "trees"] {
        let case = format!("whole program: {work}");
        if suite.wants(&case) {
            suite.report(whole_program(case, work).at_most(1.03));
        }
    }
    suite.finish();
}

fn allocate_and_free(allocator: &impl GlobalAlloc, layout: Layout) {
    // SAFETY: the layout is not empty, and the block goes back with it.
    unsafe {
        let block = black_box(allocator.alloc(layout));
        assert!(!block.is_null());
        allocator.dealloc(block, layout);
    }
}

fn cost(allocator: &(impl GlobalAlloc + Sync), threads: usize) -> Nanos {
    per_operation(threads, 1_000_000, || || allocate_and_free(allocator, Layout::new::<[u64; 8]>()))
}

/// How much more the inner allocator is asked for.
fn added() -> Bytes {
    static ASKED: AtomicUsize = AtomicUsize::new(0);
    struct Recorder;
    // SAFETY: every call goes to the system's allocator unchanged.
    unsafe impl GlobalAlloc for Recorder {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            ASKED.store(layout.size(), Ordering::Relaxed);
            // SAFETY: as the caller promises.
            unsafe { System.alloc(layout) }
        }

        unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
            // SAFETY: as the caller promises.
            unsafe { System.dealloc(block, layout) }
        }
    }
    let layout = Layout::new::<[u64; 8]>();
    allocate_and_free(&Allocator::new(Recorder), layout);
    Bytes::from(ASKED.load(Ordering::Relaxed) - layout.size())
}

/// A process has one global allocator, so there are two programs, which take turns to start first.
fn whole_program(case: String, work: &str) -> Row {
    let programs =
        ["allocating_counted", "allocating_plain"].map(|name| benches::build(&["--example", name]));
    let cores = rt_host::allowed_cores().expect("the affinity can be read");
    let core = cores.into_iter().next().expect("there is a core");
    let round = |round: usize| {
        let start = |turn: usize| on_core(core, &programs[(round + turn) % 2]).arg(work).spawn();
        let mut times = [0, 1].map(start).map(|child| finish(child.expect("it starts")).1.time);
        times.rotate_left(round % 2);
        times
    };
    let rounds = Vec::from_iter((0..21).map(round));
    let of = |name, index: usize| Series::new(name, rounds.iter().map(|times| times[index]));
    Row::ratio(case, &of("qoe", 0), &of("system", 1))
}

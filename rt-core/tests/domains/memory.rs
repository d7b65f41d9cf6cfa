#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use rt_core::operator::{self, charge_memory, unaccounted};
use rt_core::{Allocator, Bytes, Domain};

use crate::{PATIENCE, alone, limit, record_overruns};

#[test]
fn a_block_goes_back_to_its_domain_from_any_thread() {
    let [a, b] = ["memory/owners/a", "memory/owners/b"].map(|name| Domain::builder(name).build());
    let held = a.scope(|| (vec![1_u8; 3000], charge_memory(Bytes::mib(4))));
    assert_eq!(a.parent().unwrap().used(), 3000 + (4 << 20));
    thread::spawn(move || b.scope(|| drop(held))).join().unwrap();
    assert_eq!((a.used(), b.used()), (0, 0));
}

#[test]
fn a_resized_block_keeps_its_bytes_and_follows_the_thread() {
    let [a, b] = ["memory/resize-a", "memory/resize-b"].map(|name| Domain::builder(name).build());
    let mut block = a.scope(|| vec![7_u8; 100]);
    a.scope(|| block.reserve_exact(900));
    assert_eq!(a.used(), 1000);
    b.scope(|| block.shrink_to(200));
    assert_eq!((a.used(), b.used(), &block[..]), (0, 200, &[7; 100][..]));
    b.scope(|| block.shrink_to_fit());
    assert_eq!(b.used(), 100);
}

#[test]
fn alignment_is_kept_and_failure_charges_nothing() {
    let domain = Domain::builder("memory/layouts").build();
    let allocator = Allocator::new(System);
    let layout = |size, align| Layout::from_size_align(size, align).unwrap();
    // SAFETY: no layout is empty, and each block is used within its size and freed with its layout.
    domain.scope(|| unsafe {
        for (size, align) in [(1, 1), (3, 2), (24, 8), (100, 64), (4096, 4096)] {
            let block = allocator.alloc_zeroed(layout(size, align));
            assert_eq!((block.addr() % align, *block.add(size - 1)), (0, 0));
            block.write_bytes(0xff, size);
            assert!(black_box(allocator.realloc(block, layout(size, align), 1 << 62)).is_null());
            assert_eq!(domain.used(), size as u64);
            allocator.dealloc(block, layout(size, align));
        }
        for size in [1 << 62, isize::MAX as usize] {
            assert!(black_box(allocator.alloc(layout(size, 1))).is_null());
        }
    });
    assert_eq!(domain.used(), 0);
}

#[test]
fn unaccounted_blocks_cost_nothing_and_charged_ones_are_freed_there() {
    let domain = Domain::builder("memory/unaccounted").build();
    let charged = domain.scope(|| vec![0_u8; 500]);
    let free = domain.scope(|| unaccounted(|| (vec![0_u8; 900], charge_memory(Bytes::mib(1)))));
    domain.scope(|| drop(free));
    assert_eq!(domain.used(), 500);
    unaccounted(|| drop(charged));
    assert_eq!(domain.used(), 0);
    assert!(operator::allocator_installed());
}

#[test]
fn a_wait_for_memory_ends_when_a_block_is_freed() {
    let domain = Domain::builder("memory/awaited").limit(1000).build();
    let block = domain.scope(|| vec![0_u8; 900]);
    let waiter = thread::spawn(move || domain.request(500).wait_for(PATIENCE).consume());
    crate::until(|| domain.try_consume(1).is_none());
    drop(block);
    assert!(waiter.join().unwrap().is_ok());
}

#[test]
fn the_hook_fires_on_the_first_byte_over_and_not_for_idle_credit() {
    alone(|| {
        let overruns = record_overruns();
        operator::set_terms("memory/tight", limit(100_000));
        let domain = Domain::builder("memory/tight").build();
        drop(domain.scope(|| black_box(vec![0_u8; 90_000])));
        let fill = move || domain.scope(|| vec![0_u8; 100_000]);
        let _full = thread::spawn(fill).join().unwrap();
        assert_eq!(overruns(), []);
        let _over = domain.scope(|| black_box(Box::new(0_u8)));
        assert_eq!(overruns(), [("memory/tight", 100_000, 100_001)]);
    });
}

#[test]
fn a_forked_child_can_allocate_while_other_threads_use_the_ledger() {
    alone(|| {
        static DONE: AtomicBool = AtomicBool::new(false);
        let busy = thread::spawn(|| {
            while !DONE.load(SeqCst) {
                black_box(operator::domains());
            }
        });
        for round in 0..100 {
            let inherited = vec![1_u8; 4 << 20];
            let work = || drop((inherited, black_box(vec![0_u8; 4 << 20])));
            let mut status = 0;
            // SAFETY: the child only allocates and frees, which glibc allows, and never returns.
            unsafe {
                let child = libc::fork();
                if child == 0 {
                    libc::alarm(PATIENCE.as_secs() as u32);
                    if round % 2 == 0 {
                        unaccounted(work)
                    } else {
                        work()
                    }
                    libc::_exit(0);
                }
                assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
            }
        }
        DONE.store(true, SeqCst);
        busy.join().unwrap();
    });
}

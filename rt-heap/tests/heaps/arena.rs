use std::sync::Arc;
use std::time::Duration;

use gc_arena::barrier::unlock;
use gc_arena::{Collect, Gc, RefLock, Rootable};
use rt_heap::{Arena, Bytes, Object, Weigh};

use crate::{alone, resident};

type Buffers<'gc> = Vec<Gc<'gc, Object<Vec<u8>>>>;
type Buffered = Arena<Rootable![Buffers<'_>]>;

/// A buffer of 1000 bytes, its vector, and the headers.
const OBJECT: u64 = 1000 + 24 + 32;

fn keeping(buffers: usize, limit: Bytes) -> Buffered {
    Arena::new(limit, |mc| (0..buffers).map(|_| Object::new(mc, vec![1; 1000])).collect())
}

fn litter(arena: &mut Buffered, buffers: usize) {
    for _ in 0..buffers {
        arena.mutate(|mc, _| _ = Object::new(mc, vec![1_u8; 1000]));
    }
}

#[test]
fn it_collects_at_its_limit_and_counts_the_survivors_in_bytes() {
    let _turn = alone();
    let mut arena = keeping(1000, Bytes::new(3000 * OBJECT));
    litter(&mut arena, 10_000);
    let usage = arena.heap().usage();
    assert_eq!(usage.collections, 5);
    assert_eq!(usage.size.get(), 3000 * OBJECT);
    assert_eq!((usage.live.get(), usage.waiting.get()), (1000 * OBJECT, OBJECT));
    assert_eq!(usage.allocated.get(), 11_000 * OBJECT);
    assert!(Duration::ZERO < usage.unavoidable && usage.unavoidable < usage.collecting);
}

#[test]
fn a_limit_under_the_live_bytes_loses_nothing_and_does_not_collect_at_every_step() {
    let _turn = alone();
    let mut arena = keeping(1600, Bytes::ZERO);
    litter(&mut arena, 1001);
    assert_eq!(arena.heap().usage().collections, 11);
    assert!(arena.mutate(|_, kept| kept.iter().all(|buffer| buffer[999] == 1)));
}

#[test]
fn the_listener_sets_the_limit_for_the_next_cycle() {
    let _turn = alone();
    let mut arena = keeping(0, Bytes::new(10 * OBJECT));
    let heap = Arc::downgrade(&arena.heap());
    arena.heap().on_collection(Box::new(move || heap.upgrade().unwrap().resize(Bytes::mib(9))));
    litter(&mut arena, 1000);
    assert_eq!(arena.heap().usage().collections, 1);
}

#[test]
fn an_object_that_grows_is_weighed_again() {
    #[derive(Collect)]
    #[collect(no_drop)]
    struct Log {
        text: RefLock<String>,
    }
    impl Weigh for Log {
        fn owned(&self) -> Bytes {
            self.text.borrow().owned()
        }
    }
    let _turn = alone();
    let mut arena = Arena::<Rootable![Gc<'_, Object<Log>>]>::new(Bytes::mib(9), |mc| {
        Object::new(mc, Log { text: RefLock::default() })
    });
    arena.mutate(|mc, log| {
        *unlock!(Gc::write(mc, *log).as_deref(), Log, text).borrow_mut() = "x".repeat(1 << 20);
    });
    arena.collect();
    assert_eq!(arena.heap().usage().live.get() >> 10, 1024);
}

#[test]
fn a_limit_that_the_listener_lowers_is_resident_size_by_the_next_collection() {
    let _turn = alone();
    let mut arena = keeping(0, Bytes::new(80_001 * OBJECT));
    let heap = Arc::downgrade(&arena.heap());
    arena.heap().on_collection(Box::new(move || heap.upgrade().unwrap().resize(Bytes::mib(9))));
    litter(&mut arena, 80_000);
    let before = resident();
    arena.mutate(|mc, kept| kept.push(Object::new(mc, vec![1; 1000])));
    litter(&mut arena, 10_000);
    assert!(before.saturating_sub(resident()) > Bytes::mib(60), "{before} to {}", resident());
    assert!(arena.heap().usage().size <= Bytes::mib(9));
}

#[test]
fn shrinking_lowers_the_resident_size() {
    let _turn = alone();
    let mut arena = keeping(0, Bytes::mib(100));
    litter(&mut arena, 80_000);
    // A survivor above the garbage keeps the allocator from returning it unasked.
    arena.mutate(|mc, kept| kept.push(Object::new(mc, vec![1; 1000])));
    let before = resident();
    arena.heap().resize(Bytes::mib(10));
    litter(&mut arena, 1);
    assert!(before.saturating_sub(resident()) > Bytes::mib(65), "{before} to {}", resident());
    assert!(arena.heap().usage().size < Bytes::mib(1));
}

use std::cell::Cell;
use std::panic::catch_unwind;
use std::thread;

use rt_progress::{Counted, Meter, MeteredIterator, Totals, meter, progress};

use crate::{count, work};

#[test]
fn no_tick_is_lost_among_threads_and_totals_never_fall() {
    thread::scope(|scope| {
        let tick = || (0..50_000).for_each(|_| meter!("raced").tick());
        let workers: Vec<_> = (0..8).map(|_| scope.spawn(tick)).collect();
        let mut seen = 0;
        while !workers.iter().all(|worker| worker.is_finished()) {
            let now = count("raced");
            assert!(now >= seen);
            seen = now;
        }
    });
    assert_eq!(count("raced"), 400_000);
}

#[test]
fn ticks_count_while_a_thread_is_torn_down() {
    struct Farewell;
    impl Drop for Farewell {
        fn drop(&mut self) {
            meter!("farewell").tick();
        }
    }
    thread_local! {
        static BEFORE: Farewell = const { Farewell };
        static AFTER: Farewell = const { Farewell };
    }
    let life = || {
        BEFORE.with(|_| ());
        meter!("farewell").tick();
        AFTER.with(|_| ());
    };
    thread::spawn(life).join().unwrap();
    assert_eq!(count("farewell"), 3);
}

#[test]
fn meters_of_one_name_keep_their_own_relevance() {
    meter!("shared", relevance = 10).add(2);
    meter!("shared").add(3);
    assert_eq!((count("shared"), work("shared")), (5, 23.0));
}

#[test]
fn bad_names_and_relevances_are_refused() {
    for name in ["", "a\nb", "\x1b[2J", "\u{7f}", "\u{9b}2J"] {
        assert!(catch_unwind(|| Meter::new(name)).is_err(), "{name:?}");
    }
    for relevance in [-1.0, f64::NAN, f64::INFINITY] {
        assert!(catch_unwind(|| Meter::new("a").with_relevance(relevance)).is_err());
    }
    meter!("µ-Schritte à 5°").tick();
    assert_eq!(count("µ-Schritte à 5°"), 1);
}

#[test]
fn an_iterator_counts_the_items_that_it_hands_on() {
    let mut items = (1..=10u8).metered(meter!("items"));
    assert_eq!((items.next(), items.next_back(), items.len()), (Some(1), Some(10), 8));
    assert_eq!(count("items"), 2);
    assert_eq!(items.sum::<u8>(), 44);
    assert_eq!(count("items"), 10);

    for turn in (1..=3).metered(meter!("turns")) {
        assert_eq!(count("turns"), turn);
    }
    assert_eq!(count("turns"), 3);
}

#[cfg(feature = "rayon")]
#[test]
fn a_parallel_iterator_counts_every_item_and_stays_indexed() {
    use rayon::prelude::*;
    use rt_progress::MeteredParallelIterator;

    let mut cells = vec![0; 10_000];
    cells.par_iter_mut().metered(meter!("cells")).enumerate().for_each(|(i, cell)| *cell = i);
    assert!(cells.into_iter().eq(0..10_000));
    assert_eq!(count("cells"), 10_000);
}

#[test]
fn only_writes_to_a_counted_value_count() {
    #[progress(relevance = 2)]
    struct Pushes;

    let mut list: Counted<Vec<u8>, Pushes> = Counted::default();
    list.push(1);
    *list = vec![2, 3];
    assert_eq!((list.len(), format!("{:?}", list.clone())), (2, "[2, 3]".into()));
    assert_eq!(size_of_val(&list), size_of::<Vec<u8>>());
    assert_eq!(Counted::into_inner(list), [2, 3]);
    assert_eq!((count("Pushes"), work("Pushes")), (2, 4.0));
}

#[test]
fn repeated_set_up_and_repeated_restores_do_not_count_twice() {
    let saved = Totals::default().with("load", 1, 1.0).with("solve", 40, 2.0);
    meter!("load").tick();
    saved.restore();
    assert_eq!((count("load"), count("solve")), (1, 40));

    meter!("solve", relevance = 2).tick();
    saved.restore();
    assert_eq!((count("solve"), work("solve")), (41, 82.0));

    Totals::default().with("solve", 50, 2.0).restore();
    assert_eq!((count("solve"), work("solve")), (50, 100.0));
}

/// The only test that pauses, since a request is for the whole process.
#[test]
fn a_pause_reaches_every_tick_until_it_is_withdrawn() {
    thread_local!(static PAUSES: Cell<u32> = const { Cell::new(0) });
    static OLD: Meter = Meter::new("paused");
    fn hook() {
        PAUSES.set(PAUSES.get() + 1);
        meter!("within the hook").tick();
    }

    OLD.tick();
    rt_progress::request_pause(hook);
    OLD.tick();
    for _ in 0..2 {
        meter!("paused").tick(); // First seen during the pause.
    }
    let other_thread = thread::spawn(|| {
        OLD.tick();
        PAUSES.get()
    });
    assert_eq!((other_thread.join().unwrap(), PAUSES.get()), (1, 3));

    rt_progress::withdraw_pause();
    OLD.tick();
    assert_eq!((PAUSES.get(), count("paused")), (3, 6));
}

//! Every interleaving of two or three threads, with and without `membarrier`.
//!
//! ```text
//! RUSTFLAGS="--cfg loom" cargo test -p rt-core --lib --release
//! ```

use loom::cell::Cell;
use loom::thread::{JoinHandle, spawn};

use super::*;
use crate::sync::MODEL_MEMBARRIER;
use crate::{Cause, Guard, operator};

fn check(preemptions: usize, model: fn()) {
    for membarrier in [true, false] {
        MODEL_MEMBARRIER.set(membarrier);
        let mut checker = loom::model::Builder::new();
        checker.preemption_bound = Some(preemptions);
        checker.max_branches = 10_000;
        // In a thread of its own, whose slots are handed back while the model still runs.
        checker.check(move || spawn(model).join().unwrap());
    }
}

fn limited(limit: u64) -> Domain {
    let domain = root(None);
    impose(domain, Some(limit));
    domain
}

/// Leaves the calling thread with `amount` of idle credit.
fn warm(domain: Domain, amount: u64) {
    let guard = domain.consume(amount).unwrap();
    let slot = guard.slot;
    drop(guard);
    assert!(slot.credit() >= amount, "the model would not reach the fast path");
}

fn take_elsewhere(domain: Domain, amount: u64) -> JoinHandle<Option<Guard>> {
    spawn(move || domain.consume(amount).ok())
}

/// Exactly one of two requests for the last unit is granted, and afterwards nothing is held.
fn race_for_the_last_unit(mine: Domain, theirs: Domain, top: Domain) {
    warm(mine, 1);
    let other = take_elsewhere(theirs, 1);
    let guards = [mine.consume(1).ok(), other.join().unwrap()];
    assert_eq!(guards.iter().flatten().count(), 1);
    assert_eq!(top.used(), 1);
    drop(guards);
    assert_eq!(top.used(), 0);
}

#[test]
fn a_take_from_credit_races_with_its_recall() {
    check(5, || {
        let domain = limited(1);
        race_for_the_last_unit(domain, domain, domain);
    });
}

#[test]
fn siblings_race_for_their_parents_last_unit() {
    check(4, || {
        let parent = limited(1);
        race_for_the_last_unit(child(parent), child(parent), parent);
    });
}

#[test]
fn a_closure_sees_the_true_use_while_its_sole_credit_is_recalled() {
    check(4, || {
        let domain = root(None);
        constrain(domain, Box::new(|_, proposed| proposed.min(1)));
        race_for_the_last_unit(domain, domain, domain);
    });
}

#[test]
fn a_tally_is_exact_while_it_is_closed_and_opened() {
    check(3, || {
        let domain = root(Some(Resource::Threads));
        constrain(domain, Box::new(|_, proposed| proposed.min(2)));
        let handed_over = domain.consume(1).unwrap();
        assert_eq!(domain.0.tally.used(), 1);
        let other = spawn(move || {
            drop(handed_over);
            let first = domain.consume(1).unwrap();
            (first, domain.try_consume(1))
        });
        let mine = domain.try_consume(1);
        let theirs = other.join().unwrap();
        assert_ne!(mine.is_some(), theirs.1.is_some());
        drop((mine, theirs));
        assert_eq!(domain.used(), 0);
    });
}

/// Has a request refused, so that the calling thread takes from the tally.
fn make_scarce(domain: Domain) {
    assert!(domain.try_consume(9).is_none());
    assert!(domain.0.tally.is_at_limit(), "the model would not reach the tally");
}

#[test]
fn the_last_unit_goes_to_one_thread_while_credit_gives_way_to_the_tally() {
    check(3, || {
        let domain = limited(1);
        warm(domain, 1);
        let other = spawn(move || {
            make_scarce(domain);
            domain.try_consume(1)
        });
        let guards = [domain.try_consume(1), other.join().unwrap()];
        assert_eq!((guards.iter().flatten().count(), domain.used()), (1, 1));
        drop(guards);
        assert_eq!(domain.used(), 0);
    });
}

#[test]
fn nothing_is_refused_or_lost_while_the_tally_gives_way_to_credit() {
    check(2, || {
        let domain = limited(2);
        let take_turns = move || {
            make_scarce(domain);
            (0..2).for_each(|_| drop(domain.try_consume(1).unwrap()));
            domain.try_consume(1).unwrap()
        };
        let other = spawn(take_turns);
        let guards = [take_turns(), other.join().unwrap()];
        assert!(domain.try_consume(1).is_none());
        drop(guards);
        assert_eq!(domain.used(), 0);
    });
}

#[test]
fn a_refusal_never_joins_an_old_use_with_a_new_limit() {
    check(3, || {
        let domain = limited(2);
        let held = domain.consume(1).unwrap();
        make_scarce(domain);
        let other = spawn(move || {
            drop(held);
            // The tally opens again, with a limit that the old use would have filled.
            impose(domain, Some(1));
            make_scarce(domain);
        });
        assert!(domain.try_consume(1).is_some());
        other.join().unwrap();
    });
}

#[test]
fn a_return_to_the_tally_wakes_a_waiter() {
    check(4, || {
        let domain = limited(1);
        make_scarce(domain);
        let held = domain.try_consume(1).unwrap();
        let waiter = spawn(move || drop(domain.request(1).wait().consume().unwrap()));
        drop(held);
        waiter.join().unwrap();
        assert_eq!(domain.used(), 0);
    });
}

#[test]
fn a_take_in_flight_never_causes_a_refusal() {
    check(5, || {
        let domain = limited(2);
        warm(domain, 2);
        let other = take_elsewhere(domain, 1);
        drop(domain.consume(1).unwrap());
        let mine = domain.consume(1).unwrap();
        drop((mine, other.join().unwrap().unwrap()));
        assert_eq!(domain.used(), 0);
    });
}

#[test]
fn three_threads_get_exactly_the_limit() {
    check(3, || {
        let domain = limited(2);
        warm(domain, 2);
        let (a, b) = (take_elsewhere(domain, 1), take_elsewhere(domain, 1));
        let guards = [domain.consume(1).ok(), a.join().unwrap(), b.join().unwrap()];
        assert_eq!(guards.iter().flatten().count(), 2);
    });
}

/// Loom reports a waiter that is never woken as a deadlock, and an unordered access to the cell.
#[test]
fn a_return_to_credit_wakes_a_waiter_and_happens_before_its_grant() {
    struct Shared(Cell<u32>);
    #[allow(unsafe_code)]
    // SAFETY: loom checks every access, and panics instead of racing.
    unsafe impl Sync for Shared {}

    check(5, || {
        let (domain, cell) = (limited(1), Arc::new(Shared(Cell::new(0))));
        let held = domain.consume(1).unwrap();
        let theirs = cell.clone();
        let waiter = spawn(move || {
            let _turn = domain.request(1).wait().consume().unwrap();
            assert_eq!(theirs.0.get(), 1);
        });
        cell.0.set(1);
        drop(held);
        waiter.join().unwrap();
        assert_eq!(domain.used(), 0);
    });
}

#[test]
fn two_waiters_both_get_their_turn() {
    check(2, || {
        let domain = limited(1);
        let held = domain.consume(1).unwrap();
        let wait = move || drop(domain.request(1).wait().consume().unwrap());
        let (a, b) = (spawn(wait), spawn(wait));
        drop(held);
        a.join().unwrap();
        b.join().unwrap();
        assert_eq!(domain.used(), 0);
    });
}

#[test]
fn no_waiter_sleeps_through_an_interruption() {
    check(5, || {
        let domain = limited(1);
        let _held = domain.consume(1).unwrap();
        let waiter = spawn(move || domain.request(1).wait().consume().unwrap_err().cause());
        domain.0.tree.lock().set_interrupted(true);
        assert_eq!(waiter.join().unwrap(), Cause::Interrupted);
    });
}

#[test]
fn a_lowered_limit_voids_credit() {
    check(5, || {
        let domain = limited(1);
        warm(domain, 1);
        let lowering = spawn(move || {
            impose(domain, Some(0));
            domain.used()
        });
        let guard = domain.consume(1).ok();
        assert_eq!(lowering.join().unwrap(), u64::from(guard.is_some()));
        drop(guard);
        assert!(domain.consume(1).is_err());
    });
}

#[test]
fn a_reservation_races_with_a_siblings_credit() {
    check(4, || {
        let parent = limited(1);
        let (mine, theirs) = (child(parent), child(parent));
        warm(mine, 1);
        let other = spawn(move || theirs.reserve(1).ok().map(|r| (r, theirs.consume(1).unwrap())));
        let guard = mine.consume(1).ok();
        assert_ne!(guard.is_some(), other.join().unwrap().is_some());
    });
}

#[test]
fn a_threshold_is_crossed_once_each_way_and_in_order() {
    check(3, || {
        let domain = root(None);
        let log = watch(domain, 1, 0);
        warm(domain, 1);
        let other = take_elsewhere(domain, 1);
        let mine = domain.consume(1).unwrap();
        let theirs = other.join().unwrap();
        let other = spawn(move || drop(theirs));
        drop(mine);
        other.join().unwrap();
        assert_eq!(*log.lock().unwrap(), [Event::Above, Event::Cleared]);
    });
}

#[test]
fn blocks_are_counted_once_whoever_frees_them() {
    check(4, || {
        let domain = root(Some(Resource::Memory));
        impose(domain, Some(8));
        let (first, second) = (allocate(domain, 2), allocate(domain, 1));
        let other = spawn(move || {
            operator::unaccounted(|| drop(first));
            domain.consume(5).unwrap()
        });
        let third = allocate(domain, 1);
        drop(second);
        let granted = other.join().unwrap();
        assert_eq!(domain.used(), 6);
        drop((third, granted));
        assert_eq!(domain.used(), 0);
    });
}

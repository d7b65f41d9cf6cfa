use std::sync::{Arc, Mutex};

use rt_core::{Domain, Event};

use crate::PATIENCE;

#[test]
fn every_change_below_a_domain_is_told_in_order() {
    let child = Domain::builder("changes/child").build();
    let (subscription, notices) = child.parent().unwrap().on_change().channel().unwrap();
    drop((child.consume(2).unwrap(), child.consume(3).unwrap()));
    drop(subscription);
    drop(child.consume(1).unwrap());
    let seen: Vec<_> = notices.iter().map(|notice| (notice.before, notice.used)).collect();
    assert_eq!(seen, [(0, 2), (2, 5), (5, 3), (3, 0)]);
}

#[test]
fn a_threshold_is_silent_within_its_hysteresis_and_once_means_once() {
    let domain = Domain::builder("hysteresis").build();
    let (_lasting, all) = domain.on_above(8).clear_at(3).channel().unwrap();
    let (_once, first) = domain.on_above(8).once().channel().unwrap();
    let mut held = Vec::new();
    for level in [8, 9, 4, 9, 3, 9] {
        held.resize_with(level, || domain.consume(1).unwrap());
    }
    let seen: Vec<_> = all.try_iter().map(|notice| (notice.event, notice.used)).collect();
    assert_eq!(seen, [(Event::Above, 9), (Event::Cleared, 3), (Event::Above, 9)]);
    assert_eq!(first.iter().count(), 1);
}

#[test]
fn a_callback_may_consume_from_its_own_domain_and_never_waits() {
    let domain = Domain::builder("feeding").limit(2).build();
    let log = Arc::new(Mutex::new(Vec::new()));
    let writer = log.clone();
    let callback = move |_| {
        let granted = domain.request(1).wait().consume().is_ok();
        writer.lock().unwrap().push(granted);
    };
    let _subscription = domain.on_change().call(callback).unwrap();
    drop(domain.consume(2).unwrap());
    assert_eq!((&log.lock().unwrap()[..], domain.used()), (&[false, true][..], 0));
}

#[test]
fn a_callback_that_frees_units_clears_its_threshold() {
    let domain = Domain::builder("evicting").build();
    let mut cache = Some(domain.consume(5).unwrap());
    let (_told, notices) = domain.on_above(5).channel().unwrap();
    let _evicts = domain.on_above(5).call(move |_| drop(cache.take())).unwrap();
    let _held = domain.consume(1).unwrap();
    assert_eq!(Vec::from_iter(notices.try_iter().map(|notice| notice.used)), [6, 1]);
}

#[test]
fn a_panic_ends_one_subscription_and_nothing_else() {
    let domain = Domain::builder("panicking").build();
    let _broken = domain.on_change().call(|_| panic!("a broken callback")).unwrap();
    let (_sound, notices) = domain.on_change().channel().unwrap();
    drop(domain.consume(1).unwrap());
    assert_eq!((notices.try_iter().count(), domain.used()), (2, 0));
}

#[test]
fn a_slow_callback_gets_merged_notices_that_still_add_up() {
    let domain = Domain::builder("backlog").build();
    let (sender, notices) = std::sync::mpsc::channel();
    let mut held = None;
    let callback = move |notice: rt_core::Notice| {
        let flood = move || Vec::from_iter((0..5000).map(|_| domain.consume(1).unwrap()));
        held.get_or_insert_with(|| std::thread::spawn(flood).join().unwrap());
        sender.send(notice).unwrap();
    };
    let _subscription = domain.on_change().call(callback).unwrap();
    let _first = domain.consume(1).unwrap();
    let seen = Vec::from_iter(notices.try_iter());
    assert!(seen.len() < 2000 && seen.windows(2).all(|pair| pair[0].used == pair[1].before));
    assert_eq!(seen.last().unwrap().used, 5001);
}

#[test]
fn allocations_are_told_outside_the_allocator() {
    let domain = Domain::builder("memory/watched").build();
    let (sender, notices) = std::sync::mpsc::channel();
    let callback = move |notice: rt_core::Notice| {
        sender.send(format!("{:?} {:?}", notice.event, std::thread::current().name())).unwrap();
    };
    let _subscription = domain.on_above(1000).call(callback).unwrap();
    let blocks = domain.scope(|| (vec![0_u8; 1000], vec![0_u8; 1]));
    assert_eq!(notices.recv_timeout(PATIENCE).unwrap(), r#"Above Some("qoe-notify")"#);
    drop(blocks);
    assert_eq!(notices.recv_timeout(PATIENCE).unwrap(), r#"Cleared Some("qoe-notify")"#);
}

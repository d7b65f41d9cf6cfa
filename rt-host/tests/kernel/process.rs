use std::fs::{self, File};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use nix::time::ClockId;
use nix::unistd::gettid;
use rt_host::{descriptors, threads, usage};

use crate::{ALONE, assert_near, resident};

#[test]
fn memory_counts_what_is_touched() {
    let _alone = ALONE.lock();
    let before = usage().unwrap().memory;
    let _held = (resident(64), std::hint::black_box(Vec::<u8>::with_capacity(256 << 20)));
    assert_near(usage().unwrap().memory.saturating_sub(before), 64, 8);
}

#[test]
fn cpu_time_includes_a_thread_that_has_exited() {
    let _alone = ALONE.lock();
    let spent = Duration::from_millis(3);
    let before = usage().unwrap().cpu_time;
    let spin = move || while spent > ClockId::CLOCK_THREAD_CPUTIME_ID.now().unwrap().into() {};
    thread::spawn(spin).join().unwrap();
    assert!(usage().unwrap().cpu_time - before >= spent);
}

#[test]
fn a_name_cut_within_a_character_spoils_no_reading() {
    let _alone = ALONE.lock();
    let name = fs::read("/proc/self/comm").unwrap();
    fs::write("/proc/self/comm", "προσομοίωση").unwrap();
    let cut = String::from_utf8(fs::read("/proc/self/comm").unwrap());
    let readings = (usage(), threads());
    fs::write("/proc/self/comm", name.trim_ascii_end()).unwrap();
    assert!(cut.is_err());
    assert!(matches!(readings, (Some(_), Some(_))));
}

#[test]
fn descriptors_are_counted_exactly() {
    let _alone = ALONE.lock();
    let before = descriptors().unwrap();
    let _open = (File::open("/dev/null").unwrap(), std::io::pipe().unwrap());
    let _sockets = UnixStream::pair().unwrap();
    let after = descriptors().unwrap();
    assert_eq!((after.files - before.files, after.sockets - before.sockets), (3, 2));
    let open = (0..1024).filter(|fd| fs::read_link(format!("/proc/self/fd/{fd}")).is_ok());
    assert_eq!(after.files + after.sockets, open.count() as u64);
}

#[test]
fn threads_have_their_names_and_states() {
    let _alone = ALONE.lock();
    let (release, released) = mpsc::channel::<()>();
    let name = "odd) R (name";
    let sleeper = thread::Builder::new().name(name.into()).spawn(move || released.recv()).unwrap();
    let asleep = || threads().unwrap().iter().any(|thread| thread.name == name && !thread.running);
    assert!((0..30_000).any(|_| {
        thread::sleep(Duration::from_millis(1));
        asleep()
    }));
    assert!(threads().unwrap().iter().any(|own| own.id == gettid().as_raw() && own.running));
    assert!(usage().unwrap().threads >= 2);
    drop(release);
    sleeper.join().unwrap().unwrap_err();
}

#[test]
fn threads_that_exit_meanwhile_spoil_no_listing() {
    let _alone = ALONE.lock();
    let (done, own) = (AtomicBool::new(false), gettid().as_raw());
    let complete = thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                thread::scope(|brief| (0..8).for_each(|_| drop(brief.spawn(|| ()))));
            }
        });
        let complete =
            (0..500).all(|_| threads().is_some_and(|all| all.iter().any(|one| one.id == own)));
        done.store(true, Ordering::Relaxed);
        complete
    });
    assert!(complete);
}

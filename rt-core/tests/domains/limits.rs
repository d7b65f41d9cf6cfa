use std::panic::catch_unwind;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use rt_core::{Attributes, BuildError, Cause, Domain, Guard, HistoryMean, Rate};

const YEAR: Duration = Duration::from_secs(365 * 86_400);

/// Eight threads fight over a domain that allows three, and none may ever see a fourth.
fn stress(domain: Domain) {
    let (held, granted) = (AtomicU64::new(0), AtomicU64::new(0));
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                for _guard in (0..10_000).filter_map(|_| domain.try_consume(1)) {
                    assert!(held.fetch_add(1, SeqCst) < 3);
                    if granted.fetch_add(1, SeqCst) % 2000 == 0 {
                        thread::yield_now();
                    }
                    held.fetch_sub(1, SeqCst);
                }
            });
        }
    });
    assert!(granted.into_inner() >= 3);
    assert_eq!(domain.used(), 0);
    assert_eq!(domain.request(9).at_least(1).consume().unwrap().amount(), 3);
}

#[test]
fn limits_and_closures_are_exact_under_contention() {
    stress(Domain::builder("stress-limit").limit(3).build());
    stress(Domain::builder("stress-closure").constraint(|_, proposed| proposed.min(3)).build());
}

/// Makes `membarrier` fail for the calling thread and for those that it starts.
#[allow(unsafe_code)]
fn forbid_membarrier() {
    use libc::*;
    let step = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, 1, SYS_membarrier as u32),
        step(BPF_RET, 0, SECCOMP_RET_ERRNO | ENOSYS as u32),
        step(BPF_RET, 0, SECCOMP_RET_ALLOW),
    ];
    let filter = sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    // SAFETY: `filter` and its steps outlive the call, which copies them.
    unsafe {
        assert_eq!(prctl(PR_SET_NO_NEW_PRIVS, 1_u64, 0_u64, 0_u64, 0_u64), 0);
        assert_eq!(prctl(PR_SET_SECCOMP, c_ulong::from(SECCOMP_MODE_FILTER), &raw const filter), 0);
    }
}

#[test]
fn limits_stay_exact_when_membarrier_is_taken_away() {
    crate::alone(|| {
        let domain = Domain::builder("sandboxed").limit(3).build();
        drop(domain.consume(3).unwrap());
        forbid_membarrier();
        stress(domain);
        assert!(!rt_core::operator::has_membarrier());
    });
}

#[test]
fn one_name_is_one_domain_however_it_is_typed() {
    let first = Domain::builder("twice/built").limit(5).build();
    let second = Domain::builder(" twice // built/").limit(9).build();
    assert_eq!((first, second.limit()), (second, Some(5)));
    let _held = first.consume(5).unwrap();
    assert!(second.consume(1).is_err());
}

#[test]
fn bad_names_and_conflicting_attributes_are_errors() {
    for name in ["".into(), " / ".into(), "x".repeat(4097), "x/".repeat(65)] {
        assert_eq!(Domain::builder(name).try_build(), Err(BuildError::BadName));
    }
    let error = Domain::builder("memory/odd").attributes(Attributes::default()).try_build();
    assert_eq!(error, Err(BuildError::OtherAttributes("memory/odd".into())));
}

#[test]
fn enormous_requests_are_refused_without_wrapping() {
    let domain = Domain::builder("enormous").limit(u64::MAX).build();
    let _some = domain.consume(1 << 62).unwrap();
    assert!(domain.consume(u64::MAX).is_err() && domain.consume(1 << 62).is_err());
    assert!(domain.reserve(u64::MAX).is_err());
    assert_eq!(domain.used(), 1 << 62);
}

#[test]
fn a_refusal_names_the_asker_the_constraint_and_the_largest_consumers() {
    let solver = Domain::builder("solver").limit(10).build();
    let [mesh, scratch] = ["mesh\x1b[0m", "scratch"].map(|name| solver.child(name).build());
    let on_thread = |name: &str, domain: Domain, amount| {
        let builder = thread::Builder::new().name(name.into());
        builder.spawn(move || domain.consume(amount)).unwrap().join().unwrap()
    };
    let _held = (mesh.consume(3).unwrap(), on_thread("loader", solver, 6).unwrap());
    let refusal = on_thread("worker", scratch, 2).unwrap_err();
    assert_eq!((refusal.domain(), refusal.refused_by(), refusal.amount()), (scratch, solver, 2));
    assert_eq!(
        refusal.to_string(),
        "thread `worker` was refused 2 of `solver/scratch`: `solver` holds 9 of the program's limit \
         of 10; give some back or raise the limit (largest consumers: thread `loader` 6, \
         `solver/mesh\\u{1b}[0m` 3)"
    );
}

#[test]
fn requests_are_rounded_to_the_granularity() {
    let mut pages = Attributes::default();
    (pages.granularity, pages.reservable) = (4, false);
    let domain = Domain::builder("pages").attributes(pages).limit(10).build();
    let first = domain.consume(1).unwrap();
    let rest = domain.request(100).at_least(1).consume().unwrap();
    assert_eq!((first.amount(), rest.amount()), (4, 4));
    assert_eq!(domain.reserve(1).unwrap_err().cause(), Cause::NotReservable);
}

#[test]
fn a_reservation_survives_siblings_closures_and_a_lowered_limit() {
    let parent = Domain::builder("promised").limit(10).build();
    let [safe, greedy] = ["safe", "greedy"].map(|name| parent.child(name).build());
    let reservation = safe.reserve(4).unwrap();
    let hoard = greedy.request(10).at_least(1).consume().unwrap();
    assert_eq!(hoard.amount(), 6);
    rt_core::operator::set_terms("promised", crate::limit(1));
    Domain::builder("promised").constraint(|_, _| 0).build();
    assert!(safe.consume(4).is_ok() && safe.consume(5).is_err());
    drop(reservation);
    assert!(safe.consume(1).is_err());
    assert_eq!(parent.used(), 6);
}

#[test]
fn ending_refuses_and_releases_but_keeps_what_is_held() {
    let parent = Domain::builder("phase").build();
    let step = parent.child("step").limit(5).build();
    let (held, reservation) = (step.consume(2).unwrap(), step.reserve(3).unwrap());
    parent.end();
    assert_eq!((step.consume(1).unwrap_err().cause(), parent.used()), (Cause::Ended, 2));
    let again = parent.child("step").limit(8).build();
    let _new = again.reserve(1).unwrap();
    drop((reservation, held));
    assert_eq!((again.limit(), parent.used()), (Some(8), 3));
}

#[test]
fn a_rate_is_not_refunded_by_giving_back() {
    let domain = Domain::builder("yearly").rate(Rate::new(3, YEAR)).build();
    (0..3).for_each(|_| drop(domain.consume(1).unwrap()));
    let retry = |amount| match domain.consume(amount).unwrap_err().cause() {
        Cause::Rate { retry_after, .. } => retry_after,
        other => panic!("{other:?}"),
    };
    assert!((YEAR / 4..=YEAR / 3).contains(&retry(1).unwrap()));
    assert_eq!(retry(4), None);
}

#[test]
fn tokens_that_threads_hold_neither_exceed_a_rate_nor_go_missing() {
    const BURST: u64 = 20_000;
    let start = Instant::now();
    let domain = Domain::builder("tokens").rate(Rate::per_second(100_000).burst(BURST)).build();
    let drain = || (0..100_000).take_while(|_| domain.try_consume(1).is_some()).count() as u64;
    drop(domain.consume(1).unwrap());
    let granted =
        1 + thread::scope(|s| [s.spawn(drain), s.spawn(drain)].map(|t| t.join().unwrap()))
            .iter()
            .sum::<u64>();
    assert!(granted >= BURST);
    assert!(granted <= BURST + start.elapsed().as_micros() as u64 / 10);
    crate::until(|| domain.try_consume(BURST).is_some());
}

#[test]
fn a_history_mean_gives_the_thesis_example() {
    let domain = Domain::builder("mean").history_mean(HistoryMean::new(3, 75)).build();
    let allowed = [90, 90, 90, 10, 10].map(|amount| domain.consume(amount).is_ok());
    assert_eq!(allowed, [true, true, true, false, true]);
}

#[test]
fn a_closure_may_consume_and_panic() {
    static ITSELF: OnceLock<Domain> = OnceLock::new();
    let other = Domain::builder("closure-other").build();
    let domain = Domain::builder("closure-wild").constraint(move |_, proposed| {
        drop(other.consume(1).unwrap());
        assert_eq!(ITSELF.get().unwrap().consume(1).unwrap_err().cause(), Cause::Reentrant);
        assert!(proposed < 5, "too much");
        proposed
    });
    let domain = *ITSELF.get_or_init(|| domain.build());
    let held = [domain.consume(1).unwrap(), domain.consume(1).unwrap()];
    assert!(catch_unwind(|| domain.consume(3)).is_err());
    assert!(domain.consume(2).is_ok());
    drop(held);
    assert_eq!((domain.used(), other.used()), (0, 0));
}

/// A C library's destructors run after all of Rust's, when the thread has no slots any more.
#[test]
#[allow(unsafe_code)]
fn units_can_be_taken_and_given_back_while_a_thread_ends() {
    static HELD: Mutex<Option<Guard>> = Mutex::new(None);
    static ANSWERS: OnceLock<Vec<bool>> = OnceLock::new();
    extern "C" fn at_the_very_end(_: *mut libc::c_void) {
        let held = HELD.lock().unwrap().take().unwrap();
        ANSWERS.get_or_init(|| {
            vec![held.domain().consume(1).is_ok(), held.domain().consume(2).is_ok()]
        });
    }
    let domain = Domain::builder("late").limit(2).build();
    let work = move || {
        *HELD.lock().unwrap() = domain.try_consume(1);
        let mut key = 0;
        // SAFETY: `key` is valid for writes, and the destructor ignores the value.
        unsafe {
            assert_eq!(libc::pthread_key_create(&mut key, Some(at_the_very_end)), 0);
            assert_eq!(libc::pthread_setspecific(key, std::ptr::dangling()), 0);
        }
    };
    thread::spawn(work).join().unwrap();
    assert_eq!((&ANSWERS.get().unwrap()[..], domain.used()), (&[true, false][..], 0));
}

//! [`Meter`], and the path that a tick takes.
//!
//! A tick adds to one counter in a [`Shard`] that only its thread writes. Everything unusual (a
//! meter's first tick, a thread's first tick, a pause) shows as a position outside that shard, so
//! one bounds check covers it all.

use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::registry::{REGISTRY, Shard};

/// A position outside every shard, which sends ticks through the registry.
pub(crate) const SLOW_PATH: usize = usize::MAX;

thread_local! {
    // Apart from `LEASE`, because a thread-local with a destructor is checked on every access.
    static SHARD: Cell<Shard> = const { Cell::new(&[]) };
    static LEASE: Lease = const { Lease };
    static PAUSING: Cell<bool> = const { Cell::new(false) };
}

/// Hands the thread's shard back when the thread ends.
struct Lease;

impl Drop for Lease {
    fn drop(&mut self) {
        REGISTRY.lock().release(SHARD.take());
    }
}

/// A named counter of progress, which any number of threads tick without contention.
///
/// A meter is a `static`, or comes from [`meter!`](crate::meter!). Meters of the same name are
/// reported as one, each unit weighed by the relevance of the meter that counted it.
///
/// ```
/// use rt_progress::{Meter, Totals};
///
/// static ROWS: Meter = Meter::new("rows").with_relevance(0.25);
///
/// for _row in 0..8 {
///     ROWS.tick();
/// }
/// assert_eq!(Totals::now().count("rows"), 8);
/// assert_eq!(Totals::now().work(), 2.0);
/// ```
#[derive(Debug)]
// Every thread reads a meter at every tick, so no busy neighbour may share its cache line.
#[repr(align(128))]
pub struct Meter {
    /// The position of its counter in every shard, or `SLOW_PATH`.
    pub(crate) position: AtomicUsize,
    pub(crate) name: &'static str,
    pub(crate) relevance: f64,
}

impl Meter {
    /// A meter with relevance 1.
    ///
    /// # Panics
    ///
    /// If the name is empty or holds a control character. In a `static`, that is a compile error.
    pub const fn new(name: &'static str) -> Self {
        assert!(is_name(name), "a meter's name cannot be empty or hold control characters");
        Self { position: AtomicUsize::new(SLOW_PATH), name, relevance: 1.0 }
    }

    /// Sets the work that one unit stands for. With zero, the meter has a rate of its own and
    /// shows that the program is alive, but adds nothing to the work done.
    ///
    /// # Panics
    ///
    /// If it is negative or not finite. In a `static`, that is a compile error.
    #[must_use]
    pub const fn with_relevance(mut self, relevance: f64) -> Self {
        assert!(
            relevance.is_finite() && relevance >= 0.0,
            "relevance must be zero or more, and finite"
        );
        self.relevance = relevance;
        self
    }

    /// Counts one unit.
    #[inline]
    pub fn tick(&'static self) {
        self.add(1);
    }

    /// Counts several units, at the cost of one tick.
    #[inline]
    pub fn add(&'static self, units: u64) {
        // `SHARD.get()` leaves a function call in a crate that has several codegen units, which
        // doubles the cost of a tick. `try_with` is inlined whole.
        let shard = SHARD.try_with(Cell::get).unwrap_or_default();
        match shard.get(self.position.load(Relaxed)) {
            Some(counter) => counter.add(units),
            None => self.add_slowly(units),
        }
    }

    #[cold]
    #[inline(never)]
    fn add_slowly(&'static self, units: u64) {
        let can_keep_shard = LEASE.try_with(|_| ()).is_ok();
        let mut registry = REGISTRY.lock();
        let position = registry.enrol(self);
        let shard = registry.lease(SHARD.take(), position);
        shard[position].add(units);
        if can_keep_shard {
            SHARD.set(shard);
        } else {
            // The tick comes from the destructor of another thread-local, after that of `LEASE`.
            registry.release(shard);
        }
        let hook = registry.pause_hook();
        drop(registry);
        if let Some(hook) = hook {
            pause(hook);
        }
    }
}

/// Whether there is text, and none of it is in Unicode's C0 and C1 control ranges.
const fn is_name(name: &str) -> bool {
    let mut rest = name.as_bytes();
    while let [_, tail @ ..] = rest {
        if matches!(rest, [0..0x20 | 0x7f, ..] | [0xc2, 0x80..0xa0, ..]) {
            return false;
        }
        rest = tail;
    }
    !name.is_empty()
}

/// Declares a [`Meter`] in place, and gives a reference to it. Name and relevance are constants.
///
/// ```
/// use rt_progress::{Totals, meter};
///
/// for chunk in [[0u8; 512]; 4] {
///     meter!("bytes", relevance = 1.0 / 1024.0).add(chunk.len() as u64);
/// }
/// assert_eq!(Totals::now().work(), 2.0);
/// ```
#[macro_export]
macro_rules! meter {
    ($name:expr $(, relevance = $relevance:expr)? $(,)?) => {{
        static __PROGRESS_METER: $crate::Meter =
            $crate::Meter::new($name)$(.with_relevance($relevance as ::core::primitive::f64))?;
        &__PROGRESS_METER
    }};
}

/// Makes every tick, on any thread, call `hook` until [`withdraw_pause`]. It replaces the hook of
/// an earlier request.
///
/// The hook runs after the tick is counted and may sleep: no lock of this crate is held, though
/// the program's own may be. Ticks within the hook do not call it again. Ticks take a lock while
/// a request stands, and pay nothing for this facility otherwise.
///
/// ```
/// use std::{thread, time::Duration};
///
/// rt_progress::request_pause(|| thread::sleep(Duration::from_millis(1)));
/// rt_progress::meter!("steps").tick(); // Sleeps.
/// rt_progress::withdraw_pause();
/// ```
pub fn request_pause(hook: fn()) {
    REGISTRY.lock().set_pause_hook(Some(hook));
}

/// Ends the effect of [`request_pause`]. It does not wake threads that have already reached the
/// hook: the hook decides when it returns.
pub fn withdraw_pause() {
    REGISTRY.lock().set_pause_hook(None);
}

fn pause(hook: fn()) {
    struct Resume;
    impl Drop for Resume {
        fn drop(&mut self) {
            PAUSING.set(false);
        }
    }

    if !PAUSING.replace(true) {
        let _resume = Resume;
        hook();
    }
}

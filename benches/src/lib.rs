//! The harness that measures qoe beside its peers.
//!
//! ```text
//! cargo run --release -p benches -- [SUITE…] [--json]             # the machine, then each suite
//! cargo run --release -p benches --bin SUITE -- [CASE…] [--json]  # cases that contain a CASE
//! ```
//!
//! Absolute times on a shared machine wander by a factor of several. So a [`Contest`] runs its
//! contenders round by round, in rotating order, and a [`Row`] reports the median of the rounds'
//! ratios, with their quartiles as the spread.
//!
//! # Adding a suite
//!
//! Write `benches/src/bin/<suite>.rs`, or `<suite>/main.rs`; `compare` finds it there. Each suite
//! is a program of its own, so it may have its own `#[global_allocator]`. Its standard output is
//! for the results: anything else, also from its children, goes to standard error.
//!
//! ```no_run
//! use std::sync::Mutex;
//! use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
//!
//! use benches::{Contest, Row, Suite, per_operation};
//!
//! let mut suite = Suite::from_args();
//! for threads in [1, 2, 64] {
//!     let case = format!("count, {threads} threads");
//!     if !suite.wants(&case) {
//!         continue;
//!     }
//!     let (atomic, mutex) = (AtomicU64::new(0), Mutex::new(0_u64));
//!     let times = Contest::new()
//!         .enter("atomic", || per_operation(threads, 100_000, || || atomic.fetch_add(1, Relaxed)))
//!         .enter("mutex", || per_operation(threads, 100_000, || || *mutex.lock().unwrap() += 1))
//!         .warm_up()
//!         .run(21);
//!     suite.report(Row::ratio(case, &times["atomic"], &times["mutex"]).at_most(0.5));
//! }
//! suite.finish();
//! ```
//!
//! A contender returns any type. One with several figures per run returns a struct, and
//! [`Series::map`] picks each [`Figure`] from it. [`Series::combine`] derives a peer such as the
//! better of two, [`Row::figure`] reports a figure that has no peer, and [`Plot`] draws curves.
//!
//! # Adding a Criterion benchmark
//!
//! Write `benches/benches/<name>.rs`, with `criterion` among the dev-dependencies, and declare it
//! in `benches/Cargo.toml`. Then `cargo bench` runs it, and `cargo test` does not.
//!
//! ```toml
//! [[bench]]
//! name = "<name>"
//! harness = false
//! test = false
//! ```

mod cargo;
mod contest;
mod figure;
pub mod pinned;
mod plot;
mod row;
mod statistics;
mod suite;
mod table;
mod timing;
mod trace;

pub use cargo::{build, build_programs};
pub use contest::{Contest, Results, Series};
pub use figure::{Figure, Nanos, Percent, Unit};
pub use plot::Plot;
pub use row::Row;
pub use suite::Suite;
pub use table::table;
pub use timing::{per_operation, time};
pub use trace::trace;

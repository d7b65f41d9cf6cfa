//! CPU time by domain, in microseconds.
//!
//! A thread's time is charged when it enters or leaves a child of `cpu_time`, when it ends while
//! bound to one, and whenever it calls [`pace`].

use std::cell::Cell;

use crate::sync::per_thread;
use crate::{Domain, Refusal, Resource, local, sys};

struct Meter {
    /// The thread's CPU time that has been charged.
    charged: Cell<u64>,
    bound: Cell<Option<Domain>>,
}

impl Meter {
    fn charge(&self, domain: Option<Domain>) {
        let total = sys::thread_cpu_time().as_micros() as u64;
        let amount = total.saturating_sub(self.charged.get());
        self.charged.set(self.charged.get() + amount);
        if amount > 0 && !local::with(|local| local.unaccounted.get()) {
            let node = domain.unwrap_or_else(|| Resource::CpuTime.root()).0;
            node.tree.lock().use_up(node, amount);
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.charge(self.bound.get());
    }
}

per_thread!(METER: Meter = Meter { charged: Cell::new(0), bound: Cell::new(None) });

/// Charges the time so far to `from`, as the thread is now bound to `to`. `None` is the root.
pub(crate) fn switch(from: Option<Domain>, to: Option<Domain>) {
    // A thread that is ending has been charged already.
    _ = METER.try_with(|meter| {
        meter.bound.set(to);
        meter.charge(from);
    });
}

/// Charges the calling thread's CPU time to its domain, and waits while that is ahead of its rate.
///
/// ```
/// use rt_core::{Domain, Rate, cpu};
///
/// // Half a core, and a minute in all.
/// let search = Domain::builder("cpu_time/search")
///     .rate(Rate::per_second(500_000))
///     .limit(60_000_000)
///     .build();
/// search.scope(|| (0..100).try_for_each(|_step| cpu::pace()))?;
/// assert!(search.used() > 0);
/// # Ok::<(), rt_core::Refusal>(())
/// ```
///
/// # Errors
/// A [`Refusal`] once the domain's quota is used up, or if it may not wait for its rate.
pub fn pace() -> Result<(), Refusal> {
    let Some(domain) = Resource::CpuTime.payer() else { return Ok(()) };
    _ = METER.try_with(|meter| meter.charge(Some(domain)));
    // Ask for the next microsecond, which is then paid for.
    drop(domain.consume(1)?);
    _ = METER.try_with(|meter| meter.charged.set(meter.charged.get() + 1));
    Ok(())
}

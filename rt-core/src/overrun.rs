//! The hook that is told when use which is not refused takes a domain over its limit.

use std::sync::{PoisonError, RwLock};

use crate::Domain;
use crate::local::{self, Unaccounted};

/// A domain is over its limit, through use that was not refused. Idle credit is not counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Overrun {
    /// The domain. Its [`name`](Domain::name) is a `&'static str`, and costs no lock.
    pub domain: Domain,
    /// The limit. For a rate it is the burst, and for a history mean the highest mean allowed.
    pub limit: u64,
    /// The use: what is held, what has been taken of the burst, or the mean.
    pub used: u64,
}

type Hook = &'static (dyn Fn(&Overrun) + Send + Sync);

static HOOK: RwLock<Option<Hook>> = RwLock::new(None);

/// Registers the process's overrun hook, in the place of any earlier one.
///
/// The hook runs at once on the thread that crossed the limit, often inside the allocator, so it
/// should only store atomics. It is called again as use grows further past the limit, and on each
/// [`observe`](crate::operator::observe) above it.
pub fn set_overrun_hook(hook: impl Fn(&Overrun) + Send + Sync + 'static) {
    let hook: Hook = Box::leak(Box::new(hook));
    *HOOK.write().unwrap_or_else(PoisonError::into_inner) = Some(hook);
}

pub(crate) fn hook() -> Option<Hook> {
    *HOOK.read().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn report(overrun: &Overrun) {
    if let Some(hook) = hook() {
        let _pause = Unaccounted::begin();
        local::call_back(|| hook(overrun));
    }
}

//! What a job has used, and what that costs.

use std::time::Duration;

use rt_core::Bytes;
use serde::{Deserialize, Serialize};

use super::utility::{Tenant, Utility};

/// A job's use over all its attempts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Account {
    /// The CPU time that it has used.
    pub core_hours: f64,
    /// Its resident memory over time.
    pub gib_hours: f64,
    /// Its cost by [partial utility](Utility::cost). A core of the high class costs 1 an hour.
    pub cost: f64,
}

impl Account {
    /// Adds a `period` as `tenant`, whose power is in cores.
    pub(super) fn charge(&mut self, period: Duration, used: Duration, held: Bytes, tenant: Tenant) {
        let hours = period.as_secs_f64() / 3600.0;
        let price = tenant.power * tenant.class.price() * hours;
        self.core_hours += used.as_secs_f64() / 3600.0;
        self.gib_hours += held.get() as f64 / f64::from(1 << 30) * hours;
        self.cost += Utility::of(tenant.class).cost(price, tenant.degradation);
    }
}

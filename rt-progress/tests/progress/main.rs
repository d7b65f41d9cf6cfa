//! The crate as a program uses it. Meters belong to the process, so each test has its own names.

mod attribute;
mod meters;
mod misuse;
#[cfg(feature = "serde")]
mod saving;
mod tracker;

fn count(name: &str) -> u64 {
    rt_progress::Totals::now().count(name)
}

/// The work of one meter.
fn work(name: &str) -> f64 {
    let totals = rt_progress::Totals::now();
    let report = rt_progress::Tracker::new().sample(std::time::Duration::ZERO, &totals);
    report.meters.iter().find(|meter| meter.name == name).map_or(0.0, |meter| meter.work)
}

//! Checks for any scheduler. They read only the trace, and share no arithmetic with the engine.

use std::collections::BTreeMap;

use super::{Change, Outcome, Status, Strategy, simulate_traced};
use crate::model::{Host, Job, Start};

/// Runs two strategies from `make`, checks that they agree and keep every rule, and gives the outcome.
pub(crate) fn audited<S: Strategy>(hosts: &[Host], jobs: &[Job], make: impl Fn() -> S) -> Outcome {
    let outcome = simulate_traced(hosts, jobs, &mut make()).unwrap();
    assert!(outcome == simulate_traced(hosts, jobs, &mut make()).unwrap(), "two runs differ");
    audit(hosts, jobs, &outcome);
    outcome
}

/// Panics if a host was over capacity, a job was lost or cut short, or a reservation was late.
///
/// `hosts` includes those that the strategy added.
pub(crate) fn audit(hosts: &[Host], jobs: &[Job], outcome: &Outcome) {
    let mut holding: BTreeMap<usize, &Change> = BTreeMap::new();
    let mut worked = vec![0.0; jobs.len()];
    let mut first = vec![None; jobs.len()];
    for change in &outcome.trace {
        assert!(change.at >= jobs[change.job].submit, "job {} ran before it came", change.job);
        if let Some(before) = holding.remove(&change.job) {
            worked[change.job] += before.speed * (change.at.as_secs() - before.at.as_secs());
        }
        if change.slots.is_empty() {
            continue;
        }
        first[change.job].get_or_insert(change.at);
        holding.insert(change.job, change);
        assert_eq!(change.slots.iter().map(|slot| slot.tasks).sum::<u32>(), jobs[change.job].tasks);
        for host in change.slots.iter().map(|slot| slot.host) {
            for (resource, limit) in hosts[host].capacity.to_array().into_iter().enumerate() {
                let on_host = |held: &&Change| -> u128 {
                    let here = held.slots.iter().filter(|slot| slot.host == host);
                    let tasks: u128 = here.map(|slot| u128::from(slot.tasks)).sum();
                    tasks * u128::from(held.grant.to_array()[resource])
                };
                let used: u128 = holding.values().map(on_host).sum();
                assert!(used <= limit.into(), "host {host} is over capacity at {:?}", change.at);
            }
        }
    }
    assert!(holding.is_empty(), "jobs still run at the end: {:?}", holding.keys());
    assert_eq!(outcome.records.len(), jobs.len());
    for (id, (job, record)) in jobs.iter().zip(&outcome.records).enumerate() {
        assert_eq!(record.start(), first[id]);
        match record.status {
            Status::Finished => assert!(worked[id] + 1e-3 >= job.work.as_secs(), "{id} cut short"),
            Status::Refused => {}
            status => panic!("job {id} is left {status:?}"),
        }
        if let (Start::Reserved { earliest, latest }, Some(start)) = (job.terms().start, first[id])
        {
            assert!((earliest..=latest).contains(&start), "reservation {id} started at {start:?}");
            assert_eq!(record.status, Status::Finished, "reservation {id} was broken");
        }
    }
}

//! What `qoe plan` reads: logs of jobs, tables, traces and scenarios.

use std::fs;
use std::path::Path;
use std::time::Duration;

use rt_core::{Bytes, Cores};
use rt_policy::share::Slowdown;
use rt_sched::colocate::Tracks;
use rt_sched::log;
use rt_sched::offload::Listed;
use rt_sched::pack::Demands;
use rt_sched::rent::{Order, Size};
use rt_sched::scenario::Scenario;

use super::folder_with;
use crate::checks::{accepted, assert_plain};
use crate::seeds::files;

/// The Standard Workload Format, `sacct`, Slurm's completion file, or CSV.
pub(crate) fn job_log(bytes: &[u8]) -> bool {
    jobs_at(&folder_with(&["log"], bytes).path().join("log"))
}

pub(crate) fn job_logs() -> Vec<Vec<u8>> {
    files(&["rt-sched/src/log/samples", "fuzz/seeds/job-log"])
}

/// What `sacct --json` prints. Among the other logs it would get little of the time.
pub(crate) fn json_logs() -> Vec<Vec<u8>> {
    job_logs().into_iter().filter(|log| log.starts_with(b"{")).collect()
}

/// Where there is no bad row, skipping bad rows must change nothing.
pub(super) fn jobs_at(path: &Path) -> bool {
    let lenient = accepted(log::read_skipping_bad_rows(path));
    if let Some(log) = &lenient {
        assert!(log.jobs() > 0);
        log.notes().iter().for_each(assert_plain);
    }
    accepted(log::read(path)).map(|log| assert_eq!(Some(log), lenient)).is_some()
}

/// One file, as a catalogue, as stages, as jobs to pack, and as a trace of use.
pub(crate) fn table(bytes: &[u8]) -> bool {
    let dir = folder_with(&["table"], bytes);
    let path = &dir.path().join("table");
    let everything = Size { disk: Some(Bytes::new(1)), gpus: Some(1), ..Size::default() };
    let machine = [("cores", "32"), ("memory", "64GiB")].map(|(a, b)| (a.into(), b.into()));
    let outcomes = [
        accepted(Order::read(path, Size::default(), Size::default())).is_some(),
        accepted(Order::read(path, everything, Size::default())).is_some(),
        accepted(Listed::read(path, Some(Bytes::new(1)), Duration::ZERO)).is_some(),
        accepted(Demands::read(path, &[])).is_some(),
        accepted(Demands::read(path, &machine)).is_some(),
        accepted(Tracks::read(path, Cores::new(1.0).unwrap(), Bytes::mib(1))).is_some(),
    ];
    outcomes.contains(&true)
}

pub(crate) fn tables() -> Vec<Vec<u8>> {
    files(&["examples/plans", "fuzz/seeds/table"])
}

pub(crate) fn scenario(bytes: &[u8]) -> bool {
    if may_name_other_files(bytes) {
        return false;
    }
    // One level down, so that `..` is ours too.
    let outer = folder_with(&[], &[]);
    let dir = outer.path().join("scenarios");
    fs::create_dir(&dir).unwrap();
    let log = b"submit,runtime,cores\n0s,1h,2\n5min,2h,1\n";
    for (name, content) in [("scenario.yaml", bytes), ("log.csv", log), ("trace", b"10 20\n")] {
        fs::write(dir.join(name), content).unwrap();
    }
    let profiles = |_: &Path| Ok(Slowdown::default());
    let scenario = accepted(Scenario::read(&dir.join("scenario.yaml"), bytes, &profiles));
    scenario.map(|it| it.points().iter().for_each(|point| _ = point.outline())).is_some()
}

/// A scenario opens the files that it names. So it gets no slash but that of a rate, and none of
/// YAML's other ways to spell one: escapes, tags and UTF-16.
fn may_name_other_files(bytes: &[u8]) -> bool {
    String::from_utf8_lossy(bytes).replace("B/s", "").contains(['/', '\\', '!', '\0'])
}

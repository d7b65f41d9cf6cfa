//! Each control does to a real process what it says.

use std::collections::BTreeSet;
use std::fs;
use std::hint::black_box;
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use rt_core::{Bytes, Cores};
use rt_host::cgroup::{Cgroups, Control, Error, Obstacle};

use crate::{Job, actor, is_actor, say_and_wait, turn, wait_until};

const SPIN: &str = "while :; do :; done";

#[test]
fn a_quota_holds_however_often_it_is_set() {
    let Some(_turn) = turn(&[Control::Cpu]) else { return };
    let cgroup = Cgroups::open(&[Control::Cpu]).create("quota").unwrap();
    cgroup.set_quota(Cores::new(0.1)).unwrap();
    let start = Instant::now();
    let _job = Job::shell(SPIN, &cgroup);
    wait_until("ten periods are throttled", || {
        cgroup.set_quota(Cores::new(0.1)).unwrap();
        cgroup.counters().throttled_periods.unwrap() >= 10
    });
    let (counters, elapsed) = (cgroup.counters(), start.elapsed());
    let used = counters.cpu_time.unwrap();
    assert!(used > Duration::from_millis(50), "{used:?}");
    assert!(used < elapsed / 10 + Duration::from_millis(60), "{used:?} in {elapsed:?}");
    assert!(counters.throttled_time.unwrap() > Duration::ZERO);
    assert!(counters.periods >= counters.throttled_periods);
}

#[test]
fn the_kernel_takes_every_quota_and_the_process_sees_it() {
    let Some(_turn) = turn(&[Control::Cpu]) else { return };
    let before = rt_host::available_cpu();
    let cgroup = Cgroups::open(&[Control::Cpu]).create("self").unwrap();
    for quota in [Cores::new(0.001), Cores::new(0.5), Cores::new(0.005), None, Cores::new(0.75)] {
        cgroup.set_quota(quota).unwrap();
        assert_eq!(cgroup.quota(), quota);
    }
    cgroup.enter().unwrap();
    assert_eq!(rt_host::available_cpu(), Cores::new(0.75));

    let inner = Cgroups::open(&[Control::Cpu]).create("inner").unwrap();
    inner.set_quota(Cores::new(2.0)).unwrap();
    inner.enter().unwrap();
    assert_eq!(
        (inner.quota_above(), rt_host::available_cpu()),
        (Cores::new(0.75), Cores::new(0.75))
    );
    drop((inner, cgroup));
    assert_eq!(rt_host::available_cpu(), before);
}

#[test]
fn weights_divide_one_core() {
    let controls = [Control::Cpu, Control::Cores];
    let Some(_turn) = turn(&controls) else { return };
    let core = BTreeSet::from_iter(rt_host::allowed_cores().unwrap().pop_last());
    let cgroups = Cgroups::open(&controls);
    let [light, heavy] = [100, 900].map(|weight| {
        let cgroup = cgroups.create("weight").unwrap();
        cgroup.set_cores(Some(&core)).unwrap();
        cgroup.set_weight(weight).unwrap();
        (Job::shell(SPIN, &cgroup), cgroup)
    });
    assert!(light.1.has_rivals());
    let status = fs::read_to_string(format!("/proc/{}/status", light.0.0.id())).unwrap();
    assert!(
        status.contains(&format!("Cpus_allowed_list:\t{}\n", core.first().unwrap())),
        "{status}"
    );

    let used = || [&light.1, &heavy.1].map(|cgroup| cgroup.counters().cpu_time.unwrap());
    let before = used();
    wait_until("the heavy one has run", || used()[1] > before[1] + Duration::from_millis(500));
    let ratio = (used()[1] - before[1]).div_duration_f64(used()[0] - before[0]);
    assert!(ratio > 3.0, "{ratio}");
    assert!(matches!(light.1.set_cores(Some(&[5000].into())), Err(Error::Cores { .. })));
    light.1.set_cores(None).unwrap();
}

#[test]
fn a_frozen_process_stands_still_until_the_thaw() {
    let controls = [Control::Cpu, Control::Freeze];
    let Some(_turn) = turn(&controls) else { return };
    let mut cgroup = Cgroups::open(&controls).create("freeze").unwrap();
    let _job = Job::shell(SPIN, &cgroup);
    cgroup.freeze().unwrap();
    wait_until("it is frozen", || cgroup.is_frozen().unwrap());
    let frozen = cgroup.counters().cpu_time.unwrap();
    std::thread::sleep(Duration::from_millis(200));
    let later = cgroup.counters().cpu_time.unwrap();
    cgroup.thaw().unwrap();
    // The last slice may be charged just after the process counts as frozen.
    assert!(later - frozen < Duration::from_millis(20), "{frozen:?}, then {later:?}");
    wait_until("it runs", || {
        cgroup.counters().cpu_time.unwrap() > later + Duration::from_millis(20)
    });
}

#[test]
fn memory_is_counted_and_limited_but_never_to_less_than_is_held() {
    if is_actor() {
        let held = black_box(vec![1_u8; 32 << 20]);
        say_and_wait("holding");
        black_box((held, vec![1_u8; 128 << 20]));
        return;
    }
    let Some(_turn) = turn(&[Control::Memory]) else { return };
    let cgroup = Cgroups::open(&[Control::Memory]).create("memory").unwrap();
    let test = "controls::memory_is_counted_and_limited_but_never_to_less_than_is_held";
    let mut job = Job::start(actor(test), Some(&cgroup));
    job.hear();
    wait_until("it is counted", || cgroup.counters().memory.unwrap() >= Bytes::mib(31));
    assert!(matches!(
        cgroup.set_memory_limit(Some(Bytes::mib(16))),
        Err(Error::MemoryInUse { .. })
    ));
    cgroup.set_memory_limit(Some(Bytes::mib(64))).unwrap();

    let status = job.0.wait().unwrap();
    let counters = cgroup.counters();
    assert!(counters.peak_memory.unwrap() <= Bytes::mib(65), "{counters:?}");
    // With swap, the process lives.
    assert_eq!(counters.oom_kills.unwrap() > 0, status.signal() == Some(9), "{status}");
    cgroup.set_memory_limit(None).unwrap();
    assert_eq!(cgroup.obstacle(Control::Cpu), Some(Obstacle::NotRequested));
}

use std::process::{self, Command};
use std::{env, hint};

use super::*;
use crate::files::tree;

const ON_V1: [(&str, &str); 2] = [
    ("proc/self/cgroup", "4:memory:/job/step\n0::/\n"),
    ("proc/self/mountinfo", "30 1 0:26 / /cg rw - cgroup cgroup rw,memory\n"),
];
const ON_V2: [(&str, &str); 2] = [
    ("proc/self/cgroup", "0::/job/step\n"),
    ("proc/self/mountinfo", "30 1 0:26 / /cg rw - cgroup2 cgroup2 rw\n"),
];

/// The free bytes where the machine has 10,000. Later files replace earlier ones.
fn free(files: &[&[(&str, &str)]]) -> Option<u64> {
    let root = tree(&files.concat());
    let cgroup = Cgroup::find(root.path(), "memory").unwrap().unwrap();
    free_in(&cgroup, Bytes::new(10_000)).map(Bytes::get)
}

#[test]
fn v2_gives_the_tightest_limit_with_cache_but_not_tmpfs_as_free() {
    let job = [
        ("cg/job/memory.max", "5000\n"),
        ("cg/job/memory.high", "max\n"),
        ("cg/job/memory.current", "4000\n"),
        ("cg/job/memory.stat", "file 900\nshmem 600\ninactive_file 200\nactive_file 100\n"),
        ("cg/job/step/memory.max", "max\n"),
        ("cg/job/step/memory.current", "1000\n"),
        ("cg/job/step/memory.stat", "inactive_file 20\nactive_file 10\n"),
    ];
    let with = |file, text| free(&[&ON_V2, &job, &[(file, text)]]);
    assert_eq!(free(&[&ON_V2, &job]), Some(1300));
    assert_eq!(with("cg/job/step/memory.high", "1500\n"), Some(530));
    assert_eq!(with("cg/job/step/memory.high", "900\n"), Some(0));
    assert_eq!(with("cg/job/memory.max", "50000\n"), Some(10_000));
    assert_eq!(with("cg/job/memory.current", ""), None);
    assert_eq!(with("cg/job/memory.stat", "anon 1\n"), None);
}

#[test]
fn v1_counts_the_cache_of_descendants_and_the_limit_with_swap() {
    let job = [
        ("cg/job/memory.limit_in_bytes", "5000\n"),
        ("cg/job/memory.usage_in_bytes", "4000\n"),
        ("cg/job/memory.stat", "active_file 1\ntotal_inactive_file 200\ntotal_active_file 100\n"),
        ("cg/job/step/memory.limit_in_bytes", "9223372036854771712\n"),
        ("cg/job/step/memory.usage_in_bytes", "1000\n"),
    ];
    let swap = [
        ("cg/job/memory.memsw.limit_in_bytes", "6000\n"),
        ("cg/job/memory.memsw.usage_in_bytes", "5900\n"),
    ];
    assert_eq!(free(&[&ON_V1, &job]), Some(1300));
    assert_eq!(free(&[&ON_V1, &job, &swap]), Some(400));
}

#[test]
fn without_the_controller_the_machine_is_the_limit() {
    assert_eq!(free(&[&ON_V2, &[("cg/job/step/cgroup.procs", "")]]), Some(10_000));
}

/// Runs itself again in a new cgroup of 256 MiB, beneath the one that it started in.
#[test]
fn a_real_limit_is_seen() {
    const INSIDE: &str = "RT_HOST_TEST_CGROUP";
    if let Some(dir) = env::var_os(INSIDE) {
        return fill(Path::new(&dir));
    }
    let limited = Cgroup::find(Path::new("/"), "memory").unwrap().and_then(|own| {
        let dir = tempfile::Builder::new().prefix("rt-host-test").tempdir_in(own.dir).ok()?.keep();
        let file = dir.join(if own.version == Version::V1 { V1 } else { V2 }.limits[0].0);
        if fs::write(file, "256M").is_err() {
            fs::remove_dir(dir).unwrap();
            return None;
        }
        Some(dir)
    });
    let Some(dir) = limited else {
        assert!(env::var_os("CI").is_none(), "CI needs to create a memory cgroup");
        return eprintln!("skipped: cannot create a memory cgroup");
    };
    let mut inside = Command::new(env::current_exe().unwrap());
    let output = inside.arg("a_real_limit_is_seen").env(INSIDE, &dir).output();
    fs::remove_dir(dir).unwrap();
    let report = String::from_utf8(output.unwrap().stdout).unwrap();
    assert!(report.contains("ok. 1 passed"), "{report}");
}

fn fill(dir: &Path) {
    let expect = |mib: u64| {
        let free = free_memory().unwrap();
        assert!((Bytes::mib(mib - 16)..=Bytes::mib(mib + 4)).contains(&free), "{free}, not {mib}");
    };
    assert!(free_memory().unwrap() > Bytes::mib(260));
    fs::write(dir.join("cgroup.procs"), process::id().to_string()).unwrap();
    std::thread::sleep(PATHS_LAST);
    expect(256);
    let _held = hint::black_box(vec![1_u8; 64 << 20]);
    expect(192);
}

#[test]
fn a_cgroup_that_is_killed_as_a_whole_is_noticed_from_within_it() {
    let is_grouped = |setting| {
        let root = crate::files::tree(&[
            ("proc/self/cgroup", "0::/pod/job\n"),
            ("proc/self/mountinfo", "30 1 0:26 / /cg rw - cgroup2 cgroup2 rw\n"),
            ("cg/pod/memory.oom.group", setting),
            ("cg/pod/job/memory.oom.group", "0\n"),
        ]);
        super::is_grouped(root.path())
    };
    assert_eq!(["0\n", "1\n"].map(is_grouped), [false, true]);
}

#[test]
fn kills_for_memory_are_counted_in_a_slurm_job_or_else_in_the_nearest_cgroup() {
    let counts = [
        ("cg/job_7/memory.events", "oom 3\noom_kill 2\n"),
        ("cg/job_7/step/memory.oom_control", "oom_kill_disable 0\noom_kill 1\n"),
        ("cg/job/memory.events.local", "oom_kill 5\n"),
        ("cg/job/step/cgroup.procs", "1\n"),
    ];
    let within = |mounts: &[(&str, &str)], cgroup| {
        let root = tree(&[mounts, &counts, &[("proc/self/cgroup", cgroup)]].concat());
        kills(root.path()).map(|kills| (kills.count, kills.is_of_slurm_job))
    };
    assert_eq!(within(&ON_V2, "0::/job_7/step\n"), Some((2, true)));
    assert_eq!(within(&ON_V1, "4:memory:/job_7/step\n"), Some((1, true)));
    assert_eq!(within(&ON_V2, "0::/job/step\n"), Some((5, false)));
}

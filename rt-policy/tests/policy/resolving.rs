use std::time::Duration;

use rt_core::Fraction;
use rt_core::{OnLimit, Unit};
use rt_policy::{Action, CheckpointMode, Every, Policy};

use crate::{THESIS, policy};

#[test]
fn an_empty_file_gives_the_defaults() {
    for text in ["", "\n\n", "# Nothing yet.\n", "---\n", "\u{feff}", "{}", "rules:\ncheckpoint:\n"]
    {
        assert_eq!(policy(text), Policy::default(), "{text:?}");
    }
    let expected = "\
checkpoint:
  mode: auto
  keep: 2
  compress: false
  wait_for_threads: 10s
  stuck_after: 10s
progress:
  window: 5s
  stall_after: 10min
";
    assert_eq!(Policy::default().to_string(), expected);
    let auto = policy("checkpoint: { every: auto }").checkpoint;
    assert_eq!(auto.mean_time_between_failures, Duration::from_hours(24));
}

#[test]
fn trees_become_paths_in_base_units() {
    let policy = policy(
        "
resources:
  cpu_time: { limit: 2h }
  memory:
    limit: 2GiB
    domains:
      cache: { limit: 1G, on_limit: wait, timeout: 3s, domains: { tiles: { limit: 1M } } }
  disk_write: { rate: 50MiB/s }
  net_read: { limit: 1GB, rate: 1MB/s, burst: 4MB }
  files: { limit: 100 }
domains:
  solver:
    domains:
      scratch: { limit: 1KiB }
  load: { mean: { limit: 75, samples: 3 } }
",
    );
    let all = policy.resources.iter().chain(&policy.domains);
    let found: Vec<_> = all.map(|(path, t)| (path.as_str(), t.unit, t.limit, t.on_limit)).collect();
    let (bytes, count) = (Some(Unit::Bytes), Some(Unit::Count));
    assert_eq!(
        found,
        [
            ("memory", bytes, Some(1 << 31), Some(OnLimit::Stop)),
            (
                "memory/cache",
                bytes,
                Some(1 << 30),
                Some(OnLimit::Wait(Some(Duration::from_secs(3))))
            ),
            ("memory/cache/tiles", bytes, Some(1 << 20), Some(OnLimit::Stop)),
            ("files", count, Some(100), None),
            ("disk_write", bytes, None, Some(OnLimit::Wait(None))),
            ("net_read", bytes, Some(1_000_000_000), None),
            ("cpu_time", Some(Unit::Microseconds), Some(7_200_000_000), Some(OnLimit::Stop)),
            ("solver", None, None, None),
            ("solver/scratch", bytes, Some(1024), None),
            ("load", count, None, None),
        ]
    );
    assert_eq!(policy.terms("net_read").unwrap().burst, Some(4_000_000));
    let mean = policy.terms("load").unwrap().mean.unwrap();
    assert_eq!((mean.limit, mean.samples), (75, 3));
}

#[test]
fn checkpoint_and_progress() {
    let Policy { checkpoint, progress, .. } = policy(
        "checkpoint: { every: 20%, mode: FORK, keep: 5, compress: Yes, wait_for_threads: 1s, \
         stuck_after: 2s }\nprogress: { window: 3s, stall_after: Never }",
    );
    assert_eq!(checkpoint.every, Every::Work(Fraction::new(0.2).unwrap()));
    assert_eq!((checkpoint.mode, checkpoint.keep), (CheckpointMode::Fork, 5));
    assert!(checkpoint.compress);
    let times = [checkpoint.wait_for_threads, checkpoint.stuck_after, progress.window];
    assert_eq!(times, [1, 2, 3].map(Duration::from_secs));
    assert_eq!(progress.stall_after, None);
    assert_eq!(
        policy("checkpoint: { scratch: /tmp/$USER }").checkpoint.scratch.unwrap(),
        "/tmp/$USER"
    );
    for (bad, word) in [
        (&["tmp", "true", "~/tmp"][..], "absolute path"),
        (&["/tmp/$", "'${TMPDIR'", "$(mktemp)", "${TMPDIR:-/tmp}", "/tmp/$1"], "`${NAME}`"),
        (&["/tmp/gr\u{fffd}e"], "UTF-8"),
        (&["/tmp\u{200b}", r#""/tmp/\0""#], "invisible"),
    ] {
        for bad in bad {
            crate::refusal(&format!("checkpoint:\n  scratch: {bad}"), &[word]);
        }
    }
    assert_eq!(policy("checkpoint: { every: NEVER }").checkpoint.every, Every::Never);
}

#[test]
fn anchors_share_terms() {
    let many: String = (0..200).map(|index| format!("  d{index}: *terms\n")).collect();
    let text = format!("domains:\n  a: &terms {{ limit: 4 }}\n  b: {{ <<: *terms }}\n{many}");
    let domains = policy(&text).domains;
    assert_eq!(domains.iter().filter(|(_, terms)| terms.limit == Some(4)).count(), 202);
}

#[test]
fn the_thesis_policy_says_what_the_thesis_does() {
    let policy = policy(THESIS);
    let threads = policy.terms("threads").unwrap();
    assert_eq!((threads.limit, threads.on_limit), (Some(15), Some(OnLimit::Deny)));
    let [offload, throttle] = &policy.rules[..] else { panic!("expected two rules") };
    assert_eq!(offload.to_string(), "threads above 3");
    assert_eq!(offload.actions(), [Action::Call("spawn_on_cluster".into())]);
    assert_eq!(throttle.to_string(), "cpu above 75% on average over 5 samples");
    assert_eq!(throttle.actions(), [Action::Suspend(Duration::from_millis(500))]);
}

#[test]
fn a_file_as_editors_save_it_reads_the_same() {
    let utf16 = format!("\u{feff}{THESIS}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin1 = THESIS.chars().map(|c| c as u8).collect();
    let texts = [
        THESIS.replace('\n', "\r\n"),
        THESIS.replace('\n', "\r"),
        THESIS.replace('\n', " \t\n\n"),
        THESIS.replace(": ", ":\t"),
        THESIS.replace("deny", "Deny").replace("cpu", "CPU").replace("samples", "SAMPLES"),
        format!("\u{feff}{THESIS}"),
        format!("---\n{THESIS}...\n"),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16, latin1]) {
        assert_eq!(Policy::read("saved", &bytes[..]), Ok(policy(THESIS)));
    }
}

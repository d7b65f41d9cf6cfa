//! Heaps under a policy, and under a memory limit.

use std::process::ExitCode;
use std::sync::Arc;

use parking_lot::Mutex;
use qoe::heap::{Bytes, Heap, Usage, release_free_memory};

use crate::rig::subject::{work, worker};
use crate::rig::{Lab, Run, cases};

/// A program's own heap of blocks of 1 MiB, and its limit.
#[derive(Default)]
struct Blocks(Mutex<(Vec<Vec<u8>>, usize)>);

impl Heap for Blocks {
    fn usage(&self) -> Usage {
        let mut usage = Usage::default();
        usage.size = Bytes::mib(self.0.lock().0.len() as u64);
        usage
    }

    fn resize(&self, limit: Bytes) {
        assert_ne!(limit, Bytes::mib(13), "an unlucky limit");
        let (blocks, most) = &mut *self.0.lock();
        *most = (limit.get() >> 20) as usize;
        blocks.truncate(*most);
        release_free_memory();
    }
}

/// Fills its heap when told to, and answers with the blocks that it holds.
fn keeper() -> ExitCode {
    qoe::run(|rt| {
        let mut heap = Arc::new(Blocks::default());
        rt.add_heap("blocks", Arc::clone(&heap) as _);
        work(rt, |order, _, _| {
            if order == "drop" {
                heap = Arc::default();
            }
            let (blocks, most) = &mut *heap.0.lock();
            if order == "fill" {
                blocks.resize_with(*most, || vec![1; 1 << 20]);
            }
            Ok(blocks.len().to_string())
        })
    })
}

fn fill(run: &mut Run<'_>) -> u64 {
    run.ask("fill").parse().unwrap()
}

fn held(run: &mut Run<'_>) -> u64 {
    run.ask("held").parse().unwrap()
}

const FIXED: &str = "heap: { resize: fixed, max: 80MiB }\n";

fn a_reload_resizes_a_heap_and_samples_keep_its_peak() {
    let lab = Lab::with_policy(FIXED);
    let mut run = lab.subject(keeper).working();
    assert_eq!(fill(&mut run), 80);
    lab.set_policy("heap: { resize: m1, max: 20MiB }");
    let event = run.event("heap", 1);
    assert_eq!(
        (&event["from_bytes"], &event["to_bytes"]),
        (&(80 << 20).into(), &(20 << 20).into())
    );
    assert_eq!((&event["name"], &event["rule"]), (&"blocks".into(), &"m1".into()));
    assert_eq!(held(&mut run), 20);
    run.finish().exited(0).never_said("warning");
    let last = lab.log("samples.jsonl").pop().unwrap();
    assert_eq!(last["heap_bytes"], 20 << 20);
    assert_eq!(last["heap_peak_bytes"], 80 << 20);
}

fn a_heap_follows_its_maximum_and_the_memory_limit_down_and_up() {
    let lab = Lab::with_policy(FIXED);
    let mut run = lab.subject(keeper).working();
    assert_eq!(fill(&mut run), 80);
    let limited = |limit: &str| format!("{FIXED}resources: {{ memory: {{ limit: {limit} }} }}");
    let edits = [
        (limited("40MiB"), 20..35),
        (limited("200MiB"), 80..81),
        ("heap: { resize: fixed, max: 100MiB }".to_owned(), 100..101),
    ];
    for (count, (policy, blocks)) in (1..).zip(edits) {
        lab.set_policy(&policy);
        run.event("heap", count);
        assert!(blocks.contains(&fill(&mut run)), "{policy}");
    }
    run.finish().exited(0).never_said("warning");
}

fn a_heap_shrinks_before_the_job_is_stopped() {
    for is_counted in [false, true] {
        let lab = Lab::with_policy(&format!("{FIXED}resources: {{ memory: {{ limit: 90MiB }} }}"));
        let launch = lab.subject(keeper);
        let mut run = if is_counted { launch.counted() } else { launch }.working();
        assert!((60..80).contains(&fill(&mut run)));
        run.ask("array 50");
        assert!(run.samples(2)["resident_bytes"].as_u64().unwrap() < 90 << 20);
        assert!((1..35).contains(&held(&mut run)));
        run.tell("array 100");
        run.wait().exited(75).said("over its limit of 90 MiB");
        assert_eq!(lab.log("samples.jsonl").pop().unwrap()["heap_bytes"], 0);
    }
}

fn a_rule_halves_a_heap() {
    let rule = "rules: [{ when: { resource: memory, above: 70MiB }, do: shrink_heap }]";
    let lab = Lab::with_policy(&format!("{FIXED}{rule}"));
    let mut run = lab.subject(keeper).working();
    fill(&mut run);
    assert_eq!(run.event("heap", 1)["to_bytes"], 40 << 20);
    assert_eq!(fill(&mut run), 40);
}

fn a_heap_that_is_dropped_or_panics_is_let_go() {
    let lab = Lab::with_policy(FIXED);
    let mut run = lab.subject(keeper).working();
    fill(&mut run);
    run.ask("drop");
    assert_eq!(run.samples(2)["heap_bytes"], 0);
    run.finish().exited(0);
    lab.set_policy("heap: { max: 13MiB }");
    lab.subject(keeper).finish().exited(0).said("\"blocks\" panicked");
}

fn settings_for_heaps_in_a_program_without_any_get_a_warning() {
    let rule = "rules: [{ when: { resource: memory, above: 1GiB }, do: shrink_heap }]";
    let lab = Lab::with_policy(&format!("{FIXED}{rule}"));
    let ended = lab.subject(worker).finish().exited(0);
    ended.said("`heap` section, but the program has made no heap").said("`shrink_heap`, but");
    assert!(lab.log("samples.jsonl").pop().unwrap()["heap_peak_bytes"].is_null());
}

cases! {
    subjects: [keeper],
    tests: [
        a_reload_resizes_a_heap_and_samples_keep_its_peak,
        a_heap_follows_its_maximum_and_the_memory_limit_down_and_up,
        a_heap_shrinks_before_the_job_is_stopped,
        a_rule_halves_a_heap,
        a_heap_that_is_dropped_or_panics_is_let_go,
        settings_for_heaps_in_a_program_without_any_get_a_warning,
    ],
}

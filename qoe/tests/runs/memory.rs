//! The memory limit, with the allocator and without.
#![allow(unsafe_code)]

use std::process::ExitCode;

use qoe::Domain;

use crate::rig::subject::work;
use crate::rig::{Lab, Launch, cases};

const LIMIT: &str = "resources: { memory: { limit: 48MiB } }";
const CROSSED: &str = "MiB, over its limit of 48";

/// Takes MiB in the way that an order names.
fn hoarder() -> ExitCode {
    qoe::run(|rt| {
        let cache = Domain::builder("memory/cache").build();
        let own = Domain::builder("memory/own").limit(1 << 20).build();
        work(rt, |order, mib, state| {
            let bytes = (mib << 20) as usize;
            match order {
                "list" => state.list = vec![7; bytes / 8],
                "untouched" => std::mem::forget(std::hint::black_box(vec![0_u8; bytes])),
                "cache" => cache.scope(|| state.list = vec![7; bytes / 8]),
                "ask" => return Ok(cache.consume(mib << 20).is_ok().to_string()),
                "own" => return Ok(own.consume(mib << 20).is_ok().to_string()),
                _ => map(bytes),
            }
            Ok(state.step.to_string())
        })
    })
}

/// Takes memory as a C library might.
fn map(bytes: usize) {
    let (access, kind) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new mapping at an address of the kernel's choice touches nothing else.
    let start = unsafe {
        libc::mmap(std::ptr::null_mut(), bytes, access, kind | libc::MAP_POPULATE, -1, 0)
    };
    assert_ne!(start, libc::MAP_FAILED);
}

fn launch(lab: &Lab, is_counted: bool) -> Launch<'_> {
    if is_counted { lab.subject(hoarder).counted() } else { lab.subject(hoarder) }
}

fn a_counted_allocation_stops_the_job_at_the_very_next_safe_point() {
    let lab = Lab::with_policy(LIMIT);
    let mut run = launch(&lab, true).working();
    // The kernel does not see pages that were never written to.
    let step: u64 = run.ask("untouched 64").parse().unwrap();
    run.wait().exited(75).said("memory is at 64").said(CROSSED);
    assert_eq!(lab.events("ended")[0]["out_of_memory"], true);
    assert_eq!(launch(&lab, true).finish().exited(0).first_step(), step + 1);
}

fn memory_that_is_not_counted_is_sampled() {
    for (order, is_counted) in [("map 64", true), ("map 64", false)] {
        let lab = Lab::with_policy(LIMIT);
        let mut run = launch(&lab, is_counted).working();
        run.ask(order);
        run.wait().exited(75).said("memory is at ").said(CROSSED);
        // The next run gets further, so it is worth running again too.
        let mut run = launch(&lab, is_counted).working();
        run.ask(order);
        run.wait().exited(75);
    }
}

fn a_state_over_the_limit_exits_75_once_and_then_1_until_the_limit_is_raised() {
    for (order, is_counted) in
        [("array 20", true), ("array 20", false), ("list 20", true), ("list 20", false)]
    {
        let lab = Lab::with_policy("resources: { memory: { limit: 16MiB } }");
        let mut run = launch(&lab, is_counted).working();
        run.ask(order);
        run.wait().exited(75).said("MiB, over its limit of 16");
        launch(&lab, is_counted)
            .start()
            .wait()
            .exited(1)
            .said("over its limit of 16")
            .said("no progress");
        lab.set_policy("resources: { memory: { limit: 1GiB } }");
        assert!(launch(&lab, is_counted).finish().exited(0).first_step() > 0);
    }
}

fn the_buffers_of_a_checkpoint_are_not_the_programs() {
    // The first has no room for a copy, and the second has just enough.
    for (mode, limit) in [("auto", 32), ("fork", 32), ("serial", 32), ("copy", 32), ("copy", 60)] {
        let lab = Lab::with_policy(&format!(
            "resources: {{ memory: {{ limit: {limit}MiB }} }}\ncheckpoint: {{ mode: {mode}, every: 10ms }}"
        ));
        for is_counted in [true, false] {
            let mut run = launch(&lab, is_counted).working();
            run.ask("array 24");
            let before = lab.events("checkpoint").len();
            run.event("checkpoint", before + 5);
            run.finish().exited(0).never_said("its limit");
        }
    }
}

fn a_child_domain_has_its_own_limit() {
    let lab = Lab::with_policy(
        "resources: { memory: { domains: { cache: { limit: 2MiB, on_limit: deny } } } }",
    );
    let mut run = launch(&lab, true).working();
    assert_eq!([run.ask("ask 2"), run.ask("ask 3"), run.ask("own 2")], ["true", "false", "false"]);
    run.ask("list 3");
    run.ask("save");
    run.ask("cache 3");
    run.wait().exited(75).said("memory/cache is at 3");
    launch(&lab, false).finish().exited(0).said("without `qoe::Allocator`");
}

fn a_program_with_no_safe_point_is_told_of_the_limit_and_goes_on() {
    let lab = Lab::with_policy(LIMIT);
    lab.subject(saverless).counted().finish().exited(0).said(CROSSED).said("warning: ");
}

fn saverless() -> ExitCode {
    qoe::run(|_| {
        std::hint::black_box(vec![0_u8; 64 << 20]);
        Ok(())
    })
}

cases! {
    subjects: [hoarder, saverless],
    tests: [
        a_counted_allocation_stops_the_job_at_the_very_next_safe_point,
        memory_that_is_not_counted_is_sampled,
        a_state_over_the_limit_exits_75_once_and_then_1_until_the_limit_is_raised,
        the_buffers_of_a_checkpoint_are_not_the_programs,
        a_child_domain_has_its_own_limit,
        a_program_with_no_safe_point_is_told_of_the_limit_and_goes_on,
    ],
}

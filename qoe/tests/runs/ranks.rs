//! Two ranks that sum over a socket. The examples' tests use real MPI.

use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::ExitCode;

use qoe::tasks::{self, Task};

use crate::rig::{Lab, cases, eventually};

/// The rank that its variable names, of two.
fn job() -> qoe::Job {
    let rank = std::env::var("RANK").unwrap().parse().unwrap();
    let other = match rank {
        0 => UnixListener::bind("ranks").unwrap().accept().unwrap().0,
        _ => eventually(|| UnixStream::connect("ranks").ok()).unwrap(),
    };
    qoe::Job::new().ranks(rank, 2, move |numbers| {
        for number in numbers {
            let mut theirs = [0; 8];
            (&other).write_all(&number.to_le_bytes()).unwrap();
            (&other).read_exact(&mut theirs).unwrap();
            *number = number.wrapping_add(u64::from_le_bytes(theirs));
        }
    })
}

/// Tries both kinds of map, prints what they say, and goes on to a checkpoint.
fn mapper() -> ExitCode {
    let task = Task::new("double", |(): &(), input: u64| 2 * input);
    tasks::serve(&[&task]);
    job().run(|rt| {
        println!("{}", rt.map(&task, &(), &[1]).unwrap_err());
        let (step, mut saver) = rt.resume("main", || 0_u8)?;
        println!("{}", rt.map_within(&mut saver, &step, &task, &(), &[1]).unwrap_err());
        saver.checkpoint(&step)?;
        Ok(())
    })
}

fn a_map_is_refused_and_leaves_the_ranks_in_step() {
    let lab = Lab::new();
    let mut ranks = ["0", "1"].map(|rank| lab.subject(mapper).env("RANK", rank).start());
    for rank in &mut ranks {
        for refusal in [rank.line(), rank.line()] {
            assert!(refusal.contains("use `Job::ranks` or tasks, and not both"), "{refusal}");
        }
    }
    for rank in ranks {
        rank.finish().exited(0);
    }
    assert_eq!(lab.events("checkpoint").len(), 1);
}

fn counter() -> ExitCode {
    job().run(|rt| {
        println!("{}", rt.workers(64).count());
        Ok(())
    })
}

fn a_rank_that_was_given_no_policy_follows_that_of_rank_0() {
    let lab = Lab::with_policy("resources: { threads: { limit: 1 } }");
    let first = lab.subject(counter).env("RANK", "0").start();
    let second = lab.subject(counter).env("RANK", "1").env("QOE_POLICY", "").start();
    assert_eq!([second, first].map(|rank| rank.finish().exited(0).stdout), ["1\n", "1\n"]);
}

cases! {
    subjects: [mapper, counter],
    tests: [
        a_map_is_refused_and_leaves_the_ranks_in_step,
        a_rank_that_was_given_no_policy_follows_that_of_rank_0,
    ]
}

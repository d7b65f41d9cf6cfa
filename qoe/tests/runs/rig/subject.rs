//! The subjects' side: a program that makes steps for as long as its test wants. See [`work`].

use std::error::Error;
use std::io;
use std::os::fd::AsFd;
use std::process::ExitCode;

use nix::poll::{PollFd, PollFlags, poll};
use qoe::{Array, Runtime};
use serde::{Deserialize, Serialize};

pub(crate) type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

#[derive(Serialize, Deserialize)]
pub(crate) struct State {
    pub(crate) step: u64,
    pub(crate) array: Array<u64>,
    pub(crate) list: Vec<u64>,
}

/// A subject that only [works](work).
pub(crate) fn worker() -> ExitCode {
    qoe::run(plain_work)
}

pub(crate) fn plain_work(rt: &Runtime) -> Outcome {
    work(rt, |order, _, _| panic!("nobody knows the order {order:?}"))
}

/// Prints `from STEP`, and then makes a step with a safe point every few milliseconds, until its
/// standard input ends. Each line there is an order, a word and perhaps a number, which gets one line
/// in answer. The orders that are not below go to `obey`.
///
/// | order | does | answer |
/// |---|---|---|
/// | `step` | nothing | the step |
/// | `save` | takes a checkpoint, and waits for it | the step, or the error |
/// | `array N` | makes the state's array N MiB of data that differs from any before | the step |
/// | `hang` | answers, and makes no step until the next line | the step |
pub(crate) fn work(
    rt: &Runtime,
    mut obey: impl FnMut(&str, u64, &mut State) -> Outcome<String>,
) -> Outcome {
    let fresh = || State { step: 0, array: Array::zeroed(0), list: Vec::new() };
    let (mut state, mut saver) = rt.resume("main", fresh)?;
    println!("from {}", state.step);
    loop {
        step(&mut state);
        saver.safepoint(&state)?;
        if !has_order() {
            continue;
        }
        let Some(line) = next_order() else { return Ok(()) };
        let (order, number) = line.split_once(' ').unwrap_or((&line, "0"));
        let number: u64 = number.parse()?;
        let answer = match order {
            "step" | "hang" => None,
            "save" => saver.checkpoint(&state).err().map(|error| error.to_string()),
            "array" => {
                state.array = Array::zeroed((number << 17) as usize);
                state
                    .array
                    .chunks_mut(512)
                    .zip(state.step << 32..)
                    .for_each(|(page, n)| page[0] = n);
                None
            }
            _ => Some(obey(order, number, &mut state)?),
        };
        println!("{}", answer.unwrap_or_else(|| state.step.to_string()));
        if order == "hang" {
            next_order();
        }
    }
}

#[qoe::progress]
fn step(state: &mut State) {
    state.step += 1;
}

/// Waits a few milliseconds for an order, or for the end of them.
pub(crate) fn has_order() -> bool {
    poll(&mut [PollFd::new(io::stdin().as_fd(), PollFlags::POLLIN)], 4_u8) == Ok(1)
}

/// Waits for a line. Nothing is read ahead, which [`has_order`] would miss.
pub(crate) fn next_order() -> Option<String> {
    let (mut line, mut byte) = (String::new(), [0]);
    while nix::unistd::read(io::stdin(), &mut byte).ok()? == 1 {
        match byte {
            [b'\n'] => return Some(line),
            [byte] => line.push(byte.into()),
        }
    }
    None
}

super::cases! { subjects: [worker], tests: [] }

//! A producer, consumers and an output file, checkpointed together: however often the program is
//! killed, each number is counted once and written once.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use examples::Outcome;
use qoe::Runtime;
use qoe::checkpoint::{Input, Output, Receiver, Sender};

#[global_allocator]
static ALLOCATOR: qoe::Allocator = qoe::Allocator::system();

/// Counts the steps that each number's Collatz sequence takes to reach 1.
#[derive(Parser)]
struct Args {
    /// The file to write: a line with each number and its steps, in any order
    output: PathBuf,
    /// Take the numbers from 1 to this
    #[arg(long, value_name = "N", default_value_t = 3_000_000)]
    count: u32,
    /// Take the numbers in this file instead, one on each line
    #[arg(long, value_name = "FILE", conflicts_with = "count")]
    input: Option<PathBuf>,
    /// Each has a state of its own, so a run resumes with the same number
    #[arg(long, value_name = "C", default_value_t = 2, value_parser = clap::value_parser!(u16).range(1..=4096))]
    consumers: u16,
}

fn main() -> ExitCode {
    let args = Args::parse();
    qoe::run(|rt| {
        let input = args.input.as_ref().map(|path| rt.input(path)).transpose()?;
        let output = rt.output(&args.output)?;
        let (sender, receiver) = rt.channel("numbers", 1000)?;
        let total = std::thread::scope(|scope| -> Outcome<u64> {
            let start = |index: u16| {
                let (receiver, output) = (receiver.clone(), &output);
                qoe::thread::Builder::new()
                    .spawn_scoped(scope, move || consume(rt, index, &receiver, output))
            };
            let consumers: Vec<_> = (0..args.consumers).map(start).collect::<Result<_, _>>()?;
            // A sender learns of it when the last receiver has gone, so keep no spare one.
            drop(receiver);
            let produced = match input {
                Some(input) => read_numbers(rt, input, sender),
                None => make_numbers(rt, args.count, sender),
            };
            let totals =
                consumers.into_iter().map(|consumer| consumer.join().expect("a consumer panicked"));
            // A consumer's error comes first, since it may be why the producer failed.
            totals.sum::<Outcome<u64>>().and_then(|total| produced.map(|()| total))
        })?;
        println!("total: {total}");
        Ok(())
    })
}

fn make_numbers(rt: &Runtime, count: u32, sender: Sender<NonZeroU32>) -> Outcome {
    let (mut sent, mut saver) = rt.resume("producer", || 0_u32)?;
    rt.set_total(count.into());
    while sent < count {
        // Sending is a safe point, so the state must already count the message.
        sent += 1;
        sender.send(sent.try_into()?, &mut saver, &sent)?;
    }
    // The consumers go on, and their checkpoints must show that the producer is done.
    saver.finish(&sent);
    Ok(())
}

fn read_numbers(rt: &Runtime, input: Input, sender: Sender<NonZeroU32>) -> Outcome {
    // The input keeps its own place in the file. The count of lines is for error messages.
    let (mut lines, mut saver) = rt.resume("producer", || 0_u64)?;
    for line in input.lines() {
        lines += 1;
        let line =
            line.map_err(|error| format!("cannot read line {lines} of the input: {error}"))?;
        let text = line.trim_start_matches('\u{feff}').trim();
        if !text.is_empty() {
            let fault =
                |_| format!("line {lines} is {text:?}; give a whole number from 1 to {}", u32::MAX);
            sender.send(text.parse().map_err(fault)?, &mut saver, &lines)?;
        }
    }
    saver.finish(&lines);
    Ok(())
}

fn consume(
    rt: &Runtime,
    index: u16,
    numbers: &Receiver<NonZeroU32>,
    output: &Output,
) -> Outcome<u64> {
    let (mut total, mut saver) = rt.resume(&format!("consumer {index}"), || 0_u64)?;
    // Receiving is the safe point, so a number is either in the channel, or in the total and the file.
    while let Some(number) = numbers.recv(&mut saver, &total)? {
        let steps = collatz(number);
        total += steps;
        writeln!(output, "{number} {steps}")
            .map_err(|error| format!("cannot write the output: {error}"))?;
    }
    saver.finish(&total);
    Ok(total)
}

#[qoe::progress]
fn collatz(start: NonZeroU32) -> u64 {
    // No sequence that starts within 32 bits leaves 64.
    let (mut value, mut steps) = (u64::from(start.get()), 0);
    while value != 1 {
        value = if value.is_multiple_of(2) { value / 2 } else { 3 * value + 1 };
        steps += 1;
    }
    steps
}

//! Tests of whole runs. This binary starts itself again as the *subject* of each test, so that
//! `qoe::run` has a real main thread, real arguments and real signals.
//!
//! To add tests, write a module that ends in [`cases!`](rig::cases), and name it below.

mod rig;

mod control;
mod cpu;
mod disks;
mod exits;
mod fences;
mod folders;
mod forks;
mod heaps;
mod inputs;
mod limits;
mod memory;
mod outputs;
mod owned;
mod progress;
mod ranks;
mod rules;
mod saving;
mod signals;
mod sites;
mod streams;
mod tasks;
mod waits;

const MODULES: &[fn() -> rig::Cases] = &[
    exits::cases,
    streams::cases,
    limits::cases,
    memory::cases,
    progress::cases,
    ranks::cases,
    rules::cases,
    control::cases,
    cpu::cases,
    disks::cases,
    fences::cases,
    folders::cases,
    forks::cases,
    heaps::cases,
    inputs::cases,
    outputs::cases,
    owned::cases,
    saving::cases,
    signals::cases,
    sites::cases,
    tasks::cases,
    waits::cases,
    rig::subject::cases,
];

fn main() -> std::process::ExitCode {
    rig::main(MODULES)
}

//! The jobs that share two cores.

use std::path::{Path, PathBuf};

use crate::cached::{Cached, Keys};
use crate::subject::{Phase, Subject};

/// The length of a phase under `qoe share`, in seconds. Fixed limits have nothing to learn, and are
/// measured over whole cycles of shorter phases.
const PHASE: f64 = 15.0;
const SHORT_PHASE: f64 = 2.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shortage {
    Memory,
    /// The jobs are short of memory, and all the same.
    MemoryAlike,
    Cpu,
    Phases,
    /// The jobs are short of CPU, and all the same.
    Alike,
}

#[derive(Clone)]
pub(crate) enum Program {
    /// One of the examples, with its arguments.
    Example(PathBuf, &'static str),
    /// It goes through these phases in turn.
    Own(Vec<Phase>),
    Cached(Cached),
}

impl Program {
    /// Its words, with phases of the length for `qoe share` or for fixed limits.
    pub(crate) fn command(&self, is_shared: bool) -> Vec<String> {
        match self {
            Self::Example(path, arguments) => {
                let program = std::iter::once(path.to_str().expect("a path in UTF-8"));
                program.chain(arguments.split(' ')).map(String::from).collect()
            }
            Self::Own(phases) => {
                let length = if is_shared { PHASE } else { SHORT_PHASE };
                Subject { phases: phases.clone(), length }.command()
            }
            Self::Cached(cached) => cached.command(),
        }
    }

    /// One program for each of its phases.
    pub(crate) fn steady(&self) -> Vec<Self> {
        match self {
            Self::Example(..) | Self::Cached(_) => vec![self.clone()],
            Self::Own(phases) => phases.iter().map(|phase| Self::Own(vec![*phase])).collect(),
        }
    }
}

pub(crate) struct Mix {
    pub(crate) name: &'static str,
    pub(crate) shortage: Shortage,
    pub(crate) jobs: Vec<Program>,
    pub(crate) qoe: PathBuf,
    /// The budget, in MiB.
    pub(crate) memory: u64,
    /// The seconds that the arbiter has before it is measured, and those for which it is.
    pub(crate) learning: f64,
    pub(crate) measured: f64,
}

impl Mix {
    pub(crate) fn is_of_memory(&self) -> bool {
        matches!(self.shortage, Shortage::Memory | Shortage::MemoryAlike)
    }

    /// The real traces are unpacked into `traces`. Jobs that are short of memory run for so many `seconds`.
    pub(crate) fn all(programs: &Path, traces: &Path, seconds: f64) -> [Self; 9] {
        let example = |name, arguments| Program::Example(programs.join(name), arguments);
        let sor = example("sor", "--size 300 --sweeps 999999999");
        let mix = |name, shortage, jobs, learning, measured| Self {
            name,
            shortage,
            jobs,
            qoe: programs.join("qoe"),
            memory: 2048,
            learning,
            measured,
        };
        let heaps = vec![
            example("tiles", "--side 144 --views 999999999"),
            example("tiles", "--side 48 --views 999999999"),
            example("trees", "--depth 17 --trees 999999999"),
        ];
        let (polling, sleeping) =
            (Program::Own(vec![Phase::Poll]), Program::Own(vec![Phase::Sleep]));
        let phases = [[Phase::Poll, Phase::Compute], [Phase::Compute, Phase::Poll]];
        let phases = phases.map(|phases| Program::Own(phases.into())).into();
        let [orm, web] = ["orm-busy", "web07"].map(|name| {
            let bytes = Vec::from_iter(benches::trace(name).into_iter().flat_map(u32::to_le_bytes));
            std::fs::write(traces.join(name), bytes).expect("room for a trace");
            Keys::Trace(traces.join(name))
        });
        let cached =
            |keys: &Keys, kib, cost| Program::Cached(Cached { keys: keys.clone(), kib, cost });
        let turns = |counts: [u32; 2]| cached(&Keys::Phases(counts.into(), seconds / 2.0), 16, 20);
        let of_memory =
            |name, memory, jobs| Self { memory, ..mix(name, Shortage::Memory, jobs, 0.0, seconds) };
        [
            of_memory("memory, examples", 360, heaps),
            of_memory("memory, traces", 256, vec![cached(&orm, 4, 20), cached(&web, 16, 20)]),
            of_memory(
                "memory, costly traces",
                256,
                vec![cached(&orm, 16, 10), cached(&web, 8, 60)],
            ),
            of_memory(
                "memory, cliff",
                300,
                vec![cached(&Keys::Loop(14_000), 16, 20), cached(&web, 16, 20)],
            ),
            of_memory("memory, phases", 256, vec![turns([12_500, 2000]), turns([2000, 12_500])]),
            Self {
                shortage: Shortage::MemoryAlike,
                ..of_memory("memory, alike", 256, vec![cached(&web, 16, 20); 2])
            },
            mix(
                "cpu, waiting",
                Shortage::Cpu,
                vec![polling, sleeping, sor.clone(), sor.clone()],
                20.0,
                8.0,
            ),
            mix("cpu, phases", Shortage::Phases, phases, 0.0, 2.0 * PHASE),
            mix("cpu, alike", Shortage::Alike, vec![sor; 4], 20.0, 10.0),
        ]
    }
}

//! Which jobs can share a machine safely, given how their use varies.
//!
//! A [`Track`] is what a job used over time. [`Colocation`] puts jobs on machines by a [`Method`],
//! and checks the method on use that it has not seen.
//!
//! ```
//! use rt_core::{Bytes, Cores};
//! use rt_sched::colocate::{Colocation, Machine, Method, Tracks};
//!
//! let traces = tempfile::tempdir()?;
//! for job in ["a", "b"] {
//!     std::fs::write(traces.path().join(job), "25\n75\n25\n75\n")?;
//! }
//! let cores = Cores::new(4.0).unwrap();
//! let jobs = Tracks::read(traces.path(), cores, Bytes::ZERO)?.jobs;
//! let colocation = Colocation::new(&jobs, Machine::new(cores, None))?;
//! assert_eq!(colocation.place(Method::Means), [0, 0]);
//! assert_eq!(colocation.check(Method::Means).cpu_overload, 0.5);
//! assert_eq!(colocation.place(Method::Balance(2.0)), [0, 1]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod broker;
mod file;
mod load;
mod normal;
mod risk;
mod stretch;
#[cfg(test)]
mod tests;
mod track;

use rt_core::{Bytes, Cores, Fraction};
use serde::Serialize;

pub use self::broker::{Bill, Market};
pub use self::file::Tracks;
use self::load::{Demand, Load};
use self::stretch::Stretch;
pub use self::track::Track;
use crate::input::{Error, quoted};

/// The most jobs. Each is tried on every machine.
const MOST_JOBS: usize = 20_000;

/// A way to decide which jobs share a machine. Jobs are placed one by one, and never moved.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    /// SRSV: a machine for each job.
    Alone,
    /// MRSV: the first machine on which the means fit.
    Means,
    /// VBS: of the machines on which the means fit with so many deviations added, the one whose CPU
    /// and memory are then most evenly used (Joo and others, 2015).
    Balance(f64),
    /// The same test, and the fullest machine that passes it.
    BestFit(f64),
    /// The first machine on which the jobs' samples, summed, are short of each resource for no more
    /// than this share of the time, with a margin that is learnt from the samples. At zero, every job
    /// has its peak. In a [`Market`], jobs are taken to be independent, and their sum to be normal.
    Risk(Fraction),
}

impl Method {
    /// The share of the time for which it allows a shortage, if it states one.
    fn promised_risk(self) -> Option<f64> {
        match self {
            Self::Risk(risk) if risk.get() > 0.0 => Some(risk.get()),
            _ => None,
        }
    }
}

/// The size of a machine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Machine {
    /// Cores, and bytes or infinity.
    size: [f64; 2],
    idle_memory: f64,
}

impl Machine {
    /// A machine with `cores`, whose `memory` counts if it is given.
    pub fn new(cores: Cores, memory: Option<Bytes>) -> Self {
        Self {
            size: [cores.get(), memory.map_or(f64::INFINITY, |it| it.get() as f64)],
            idle_memory: 0.0,
        }
    }

    /// The same, where so much `memory` is in use with no job.
    pub fn with_idle_memory(self, memory: Bytes) -> Self {
        Self { idle_memory: memory.get() as f64, ..self }
    }

    /// What its jobs may use.
    fn room(self) -> [f64; 2] {
        [self.size[0], self.size[1] - self.idle_memory]
    }
}

/// How a method that knew the first half of each track did on the second.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Check {
    /// The machines that it used.
    pub machines: usize,
    /// The share of the time in which a machine's jobs wanted more CPU than it has, on average.
    pub cpu_overload: f64,
    /// The same for memory.
    pub memory_overload: f64,
    /// The greatest such share, of any machine and resource.
    pub worst_overload: f64,
    /// For a method that promises a risk: whether it kept that, and the promises of single jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub promise_kept: Option<bool>,
}

/// Jobs that are to run at the same time, on machines of one size.
#[derive(Clone, Copy, Debug)]
pub struct Colocation<'a> {
    tracks: &'a [Track],
    machine: Machine,
}

impl<'a> Colocation<'a> {
    /// Fails if a track is too short to halve, or if a job's mean use is more than a machine has.
    pub fn new(tracks: &'a [Track], machine: Machine) -> Result<Self, Error> {
        track::check(tracks)?;
        for track in tracks {
            let demand = Demand::of(track, track.all());
            if !Load::idle(machine).admits(&demand, Method::Means) {
                let [cores, bytes] = demand.spreads.map(|it| it.mean);
                let (name, bytes) = (quoted(&track.name), Bytes::new(bytes as u64));
                let cause = format!(
                    "{name} fits no machine: on average it uses {cores:.2} cores and {bytes}"
                );
                return Err(Error::new(cause, "give a larger machine, or leave the job out"));
            }
        }
        Ok(Self { tracks, machine })
    }

    /// The machine of each job, from 0, by all that is known of it. A job that fails the method's
    /// test even alone has a machine to itself.
    pub fn place(&self, method: Method) -> Vec<usize> {
        self.place_by(method, Track::all)
    }

    fn place_by(&self, method: Method, known: fn(&Track) -> std::ops::Range<usize>) -> Vec<usize> {
        if let Some(risk) = method.promised_risk() {
            return risk::place(self.tracks, self.machine, risk, known);
        }
        let mut loads: Vec<Load> = Vec::new();
        let place = |track: &Track| {
            let demand = Demand::of(track, known(track));
            let candidates = loads.iter().enumerate().map(|(at, load)| (at, load, &demand));
            let machine = load::choose(candidates, method).unwrap_or_else(|| {
                loads.push(Load::idle(self.machine));
                loads.len() - 1
            });
            loads[machine].add(&demand);
            machine
        };
        self.tracks.iter().map(place).collect()
    }

    /// Places the jobs by the first half of each track, and then plays the second halves together.
    /// On a machine, the shorter ones repeat until the longest has ended.
    pub fn check(&self, method: Method) -> Check {
        let places = self.place_by(method, Track::first_half);
        let mut machines = vec![Vec::new(); places.iter().max().map_or(0, |last| last + 1)];
        places.iter().zip(self.tracks).for_each(|(at, track)| machines[*at].push(track));
        let overloads: Vec<[f64; 2]> = machines.iter().map(|it| self.overload(it)).collect();
        let mean =
            |at: usize| overloads.iter().map(|it| it[at]).sum::<f64>() / machines.len() as f64;
        let is_kept = |risk: f64| {
            // A job whose peak is set aside has it, whatever the others lack.
            let is_served = |track: &&Track, short: &[f64; 2]| {
                let own = 1.0 - track.promise.get();
                own == 0.0 || own > risk || short[0].max(short[1]) <= own + 1e-9
            };
            let mut all = machines.iter().zip(&overloads);
            mean(0).max(mean(1)) <= risk
                && all.all(|(tracks, short)| tracks.iter().all(|it| is_served(it, short)))
        };
        Check {
            promise_kept: method.promised_risk().map(is_kept),
            machines: machines.len(),
            cpu_overload: mean(0),
            memory_overload: mean(1),
            worst_overload: overloads.iter().flatten().copied().fold(0.0, f64::max),
        }
    }

    fn overload(&self, tracks: &[&Track]) -> [f64; 2] {
        let stretch = Stretch::new(tracks.iter().copied(), &Track::second_half);
        [0, 1].map(|resource| {
            let loads = stretch.load(tracks.iter().copied(), resource);
            let room = self.machine.room()[resource] + self.machine.size[resource] * 1e-9;
            loads.iter().filter(|load| **load > room).count() as f64 / loads.len() as f64
        })
    }
}

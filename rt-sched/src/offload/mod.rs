//! Which stages of a program should run on another machine, and on how many cores (after Zhang,
//! 2015, chapter 6).

mod choices;
mod exact;
mod file;
mod recursion;
#[cfg(test)]
mod tests;
mod tree;

use std::time::Duration;

use self::choices::{Fastest, Frontier};
pub use self::file::Listed;
use self::tree::Tree;
use crate::input::Error;

/// The most stages in a program.
const MOST_STAGES: usize = 1_000_000;
/// The partial plans that a search within a budget may weigh, before it thins them hard.
const MOST_WORK: usize = 30_000_000;
/// What rounding may add to a time or a price that is just within its limit.
const SLACK: f64 = 1.0 + 1e-12;

/// One step of a program. It runs, and then the stages that it calls run, in their order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stage {
    /// The index of the stage that calls it, or `None` if the workstation starts it.
    pub caller: Option<usize>,
    /// Its own time on the workstation.
    pub local: Duration,
    /// Its own time on one remote core, or `None` if it cannot leave.
    pub remote: Option<Duration>,
    /// The most cores that it can use.
    pub most_cores: u32,
    /// The time to send its input.
    pub input: Duration,
    /// The time to send its output.
    pub output: Duration,
}

impl Stage {
    /// A stage that uses any number of cores, and has no data to send.
    pub fn new(caller: Option<usize>, local: Duration, remote: Option<Duration>) -> Self {
        let (input, output) = (Duration::ZERO, Duration::ZERO);
        Self { caller, local, remote, most_cores: u32::MAX, input, output }
    }

    /// The same, with the times to send its `input` and its `output`.
    pub fn transfers(self, input: Duration, output: Duration) -> Self {
        Self { input, output, ..self }
    }

    /// Its seconds on `cores` remote cores.
    fn remote_on(&self, cores: u32) -> Option<f64> {
        Some(self.remote?.as_secs_f64() / self.speed_on(cores))
    }

    fn speed_on(&self, cores: u32) -> f64 {
        f64::from(cores.min(self.most_cores).max(1))
    }
}

/// What may leave, and who pays for a transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Any stage may leave, and each call that crosses sends its own input and output.
    Exact,
    /// A stage leaves with all that it calls, and of one caller's stages only one unbroken run
    /// does. The run sends the input of its first stage and the output of its last.
    MinOffload,
}

/// Where each stage runs.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// Whether each stage leaves, in the program's order.
    pub remote: Vec<bool>,
    /// The remote cores.
    pub cores: u32,
    /// The whole run.
    pub time: Duration,
    /// The remote cores, times the time for which stages run on them.
    pub core_time: Duration,
    /// Whether no plan of this method is better. If not, the search was thinned.
    pub proved: bool,
}

impl Plan {
    fn new(remote: Vec<bool>, cores: u32, seconds: f64, core_seconds: f64) -> Self {
        let time = |seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        Self { remote, cores, time: time(seconds), core_time: time(core_seconds), proved: true }
    }
}

/// Stages in a tree of calls.
#[derive(Clone, Debug)]
pub struct Program {
    stages: Vec<Stage>,
    /// The stages, each after its caller.
    order: Vec<usize>,
}

impl Program {
    /// A program in which stages of one caller run in the order of `stages`.
    ///
    /// # Errors
    /// If there are no stages or over a million, or if nothing starts one of them.
    pub fn new(stages: Vec<Stage>) -> Result<Self, Error> {
        Self::checked(stages, |index| {
            let cause = format!("nothing starts stage {index}, or the stages that call it");
            Error::new(cause, "give one of them no caller")
        })
    }

    /// As [`Program::new`]. `never_called` makes the error for a stage that nothing starts.
    fn checked(
        stages: Vec<Stage>,
        never_called: impl FnOnce(usize) -> Error,
    ) -> Result<Self, Error> {
        let count = match stages.len() {
            0 => return Err(Error::new("there are no stages", "list at least one")),
            count if count > MOST_STAGES => {
                let cause = format!("there are over {MOST_STAGES} stages");
                return Err(Error::new(cause, "merge the shortest"));
            }
            count => count,
        };
        let is_in_order = stages.iter().enumerate().all(|(index, it)| it.caller < Some(index));
        let mut order = if is_in_order { (0..count).collect() } else { Tree::of(&stages).order };
        if order.len() < count {
            order.sort_unstable();
            let lost = (0..count).find(|&index| order.get(index) != Some(&index));
            return Err(never_called(lost.unwrap_or(0)));
        }
        Ok(Self { stages, order })
    }

    /// The time with every stage on the workstation.
    pub fn local_time(&self) -> Duration {
        self.stages.iter().map(|stage| stage.local).fold(Duration::ZERO, Duration::saturating_add)
    }

    /// The fastest plan on `cores`. Ties go to fewer remote stages, and then to the earlier run.
    pub fn partition(&self, method: Method, cores: u32) -> Plan {
        if method == Method::Exact {
            return exact::fastest(self, cores.max(1));
        }
        let mut fastest = Fastest::with_room_for(self.stages.len());
        let best = recursion::solve(self, method, cores.max(1), &mut fastest);
        fastest.trail.plan(self, best, cores.max(1))
    }

    /// SlowStart: the plan with the fewest cores, up to `most_cores`, that meets `deadline`, if any does.
    pub fn within_deadline(
        &self,
        method: Method,
        deadline: Duration,
        most_cores: u32,
    ) -> Option<Plan> {
        let time = |cores| self.partition(method, cores).time.as_secs_f64();
        let cores = slow_start(most_cores, |cores| time(cores) <= deadline.as_secs_f64() * SLACK)?;
        Some(self.partition(method, cores))
    }

    /// The fastest plan, on up to `most_cores`, whose `core_time` is within `budget`.
    pub fn within_budget(&self, method: Method, budget: Duration, most_cores: u32) -> Plan {
        let budget = budget.as_secs_f64() * SLACK;
        let useful = self.stages.iter().filter(|it| it.remote.is_some()).map(|it| it.most_cores);
        let most_cores = useful.clone().max().unwrap_or(1).min(most_cores).max(1);
        // Up to here every stage uses every core, so more cores are faster at the same cost.
        let all_busy = useful.min().unwrap_or(1).clamp(1, most_cores);

        let (mut best, mut proved, mut work) = (None::<Plan>, true, MOST_WORK);
        let mut cores = most_cores;
        while cores >= all_busy {
            let mut plan = self.partition(method, cores);
            if best.as_ref().is_some_and(|best| plan.time > best.time) {
                break;
            }
            work = work.saturating_sub(self.stages.len());
            if plan.core_time.as_secs_f64() > budget {
                let mut frontier = Frontier::new(budget, work / 4, self.stages.len());
                let plans = recursion::solve(self, method, cores, &mut frontier);
                let fastest = *plans.last().expect("keeping every stage costs nothing");
                plan = frontier.trail.plan(self, fastest, cores);
                proved &= !frontier.is_thinned;
                work = work.saturating_sub(frontier.work);
            }
            best = Some(best.filter(|best| best.time < plan.time).unwrap_or(plan));
            // Once the work is mostly spent, try only every halving.
            let step = if work < MOST_WORK / 10 { (cores - all_busy).div_ceil(2) } else { 1 };
            proved &= step <= 1;
            cores -= step.max(1);
        }
        Plan { proved, ..best.expect("the most cores are tried") }
    }
}

/// Doubles from 1 until `passes`, and then bisects: the least that passes, up to `most`.
fn slow_start(most: u32, mut passes: impl FnMut(u32) -> bool) -> Option<u32> {
    let (mut failing, mut passing) = (0, 1);
    while !passes(passing) {
        if passing >= most {
            return None;
        }
        (failing, passing) = (passing, passing.saturating_mul(2).min(most));
    }
    while passing - failing > 1 {
        let middle = failing.midpoint(passing);
        *if passes(middle) { &mut passing } else { &mut failing } = middle;
    }
    Some(passing)
}

//! Partial plans, and the two ways to choose among them.

use super::{Plan, Program};

/// The most partial plans that are kept for one part of a program.
const WIDEST: usize = 2_000;

/// A plan for a part of the program.
#[derive(Clone, Copy, Debug)]
pub(super) struct Partial {
    seconds: f64,
    core_seconds: f64,
    remote_stages: u32,
    /// Its remote stages, as an index into the [`Trail`].
    mark: u32,
}

impl Partial {
    const fn waiting(seconds: f64) -> Self {
        Self { seconds, core_seconds: 0.0, remote_stages: 0, mark: 0 }
    }

    fn beats(&self, other: &Self) -> bool {
        (self.seconds, self.remote_stages) < (other.seconds, other.remote_stages)
    }

    /// Both, with no mark yet.
    fn plus(&self, other: &Self) -> Self {
        Self {
            seconds: self.seconds + other.seconds,
            core_seconds: self.core_seconds + other.core_seconds,
            remote_stages: self.remote_stages + other.remote_stages,
            mark: 0,
        }
    }
}

#[derive(Clone, Copy)]
enum Mark {
    Nothing,
    Stage(u32),
    Both(u32, u32),
}

/// Sets of remote stages that share their parts, so that joining two takes one step.
pub(super) struct Trail(Vec<Mark>);

impl Trail {
    fn with_room_for(marks: usize) -> Self {
        let mut all = Vec::with_capacity(marks + 1);
        all.push(Mark::Nothing);
        Self(all)
    }

    fn push(&mut self, mark: Mark) -> u32 {
        self.0.push(mark);
        (self.0.len() - 1) as u32
    }

    fn stage(&mut self, index: usize, seconds: f64, core_seconds: f64) -> Partial {
        let mark = self.push(Mark::Stage(index as u32));
        Partial { seconds, core_seconds, remote_stages: 1, mark }
    }

    fn join(&mut self, a: u32, b: u32) -> u32 {
        if a == 0 || b == 0 { a + b } else { self.push(Mark::Both(a, b)) }
    }

    pub(super) fn plan(&self, program: &Program, whole: Partial, cores: u32) -> Plan {
        let (mut remote, mut open) = (vec![false; program.stages.len()], vec![whole.mark]);
        while let Some(mark) = open.pop() {
            match self.0[mark as usize] {
                Mark::Nothing => {}
                Mark::Stage(index) => remote[index as usize] = true,
                Mark::Both(a, b) => open.extend([a, b]),
            }
        }
        Plan::new(remote, cores, whole.seconds, whole.core_seconds)
    }
}

/// What is kept of the alternatives for a part of the program.
pub(super) trait Choices {
    type Plans;

    /// No way at all.
    fn none() -> Self::Plans;
    /// Time that is spent with nothing remote.
    fn wait(seconds: f64) -> Self::Plans;
    fn delayed(plans: &Self::Plans, seconds: f64) -> Self::Plans;
    /// One stage, running remotely.
    fn remote(&mut self, index: usize, seconds: f64, core_seconds: f64) -> Self::Plans;
    fn then(&mut self, first: &Self::Plans, second: &Self::Plans) -> Self::Plans;
    /// A tie goes to `first`.
    fn either(&mut self, first: &Self::Plans, second: &Self::Plans) -> Self::Plans;
}

/// Keeps the fastest, whatever it costs.
pub(super) struct Fastest {
    pub(super) trail: Trail,
}

impl Fastest {
    pub(super) fn with_room_for(stages: usize) -> Self {
        Self { trail: Trail::with_room_for(5 * stages) }
    }
}

impl Choices for Fastest {
    type Plans = Partial;

    fn none() -> Partial {
        Partial::waiting(f64::INFINITY)
    }

    fn wait(seconds: f64) -> Partial {
        Partial::waiting(seconds)
    }

    fn delayed(plan: &Partial, seconds: f64) -> Partial {
        Partial { seconds: plan.seconds + seconds, ..*plan }
    }

    fn remote(&mut self, index: usize, seconds: f64, core_seconds: f64) -> Partial {
        self.trail.stage(index, seconds, core_seconds)
    }

    fn then(&mut self, first: &Partial, second: &Partial) -> Partial {
        Partial { mark: self.trail.join(first.mark, second.mark), ..first.plus(second) }
    }

    fn either(&mut self, first: &Partial, second: &Partial) -> Partial {
        if second.beats(first) { *second } else { *first }
    }
}

/// Keeps each plan within the budget that is faster than all cheaper ones, the cheapest first.
///
/// That is a knapsack, so their number can double with each stage. Past what the allowed work
/// bears, plans that are evenly spaced are kept, with the cheapest and the fastest.
pub(super) struct Frontier {
    pub(super) trail: Trail,
    pub(super) is_thinned: bool,
    /// The partial plans that have been weighed.
    pub(super) work: usize,
    budget: f64,
    /// The work that one step may take.
    each: usize,
}

impl Frontier {
    pub(super) fn new(budget: f64, work: usize, stages: usize) -> Self {
        let each = (work / (4 * stages)).max(4);
        Self { trail: Trail::with_room_for(stages), is_thinned: false, work: 0, budget, each }
    }

    fn thinned<T: Copy>(&mut self, plans: &[T], most: usize) -> Vec<T> {
        let most = most.clamp(2, WIDEST);
        if plans.len() <= most {
            return plans.to_vec();
        }
        self.is_thinned = true;
        (0..most).map(|n| plans[n * (plans.len() - 1) / (most - 1)]).collect()
    }

    fn worthwhile<T: Copy>(&mut self, mut plans: Vec<(Partial, T)>) -> Vec<(Partial, T)> {
        self.work += plans.len();
        plans.retain(|(it, _)| it.core_seconds <= self.budget);
        plans.sort_by(|(a, _), (b, _)| {
            let by_time = || a.seconds.total_cmp(&b.seconds);
            a.core_seconds.total_cmp(&b.core_seconds).then_with(by_time)
        });
        plans.dedup_by(|(dearer, _), (cheaper, _)| dearer.seconds >= cheaper.seconds);
        self.thinned(&plans, self.each)
    }
}

impl Choices for Frontier {
    type Plans = Vec<Partial>;

    fn none() -> Vec<Partial> {
        Vec::new()
    }

    fn wait(seconds: f64) -> Vec<Partial> {
        vec![Partial::waiting(seconds)]
    }

    fn delayed(plans: &Vec<Partial>, seconds: f64) -> Vec<Partial> {
        plans.iter().map(|plan| Fastest::delayed(plan, seconds)).collect()
    }

    fn remote(&mut self, index: usize, seconds: f64, core_seconds: f64) -> Vec<Partial> {
        vec![self.trail.stage(index, seconds, core_seconds)]
    }

    fn then(&mut self, first: &Vec<Partial>, second: &Vec<Partial>) -> Vec<Partial> {
        let (few, many) =
            if first.len() < second.len() { (first, second) } else { (second, first) };
        let few = self.thinned(few, self.each.isqrt());
        let many = self.thinned(many, self.each / few.len().max(1));
        let pairs =
            few.iter().flat_map(|a| many.iter().map(move |b| (a.plus(b), (a.mark, b.mark))));
        let kept = self.worthwhile(pairs.collect()).into_iter();
        kept.map(|(plan, (a, b))| Partial { mark: self.trail.join(a, b), ..plan }).collect()
    }

    fn either(&mut self, first: &Vec<Partial>, second: &Vec<Partial>) -> Vec<Partial> {
        let all = first.iter().chain(second).map(|&plan| (plan, ())).collect();
        self.worthwhile(all).into_iter().map(|(plan, ())| plan).collect()
    }
}

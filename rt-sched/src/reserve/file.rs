//! The jobs of a log, with what a log leaves unsaid filled in.

use rt_core::Fraction;

use super::{Profile, Request, count_pieces};
use crate::input::InputError;
use crate::model::{Job, Resources, Span, Start, Time};

/// The profiles, by the `kind` that a log gives a job. Kind 0 has none of its own.
const PROFILES: [Profile; 3] = [Profile::Constant, Profile::Falling, Profile::Rising];

/// How the jobs of a log become [`Request`]s.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Defaults {
    machine: Resources,
    machines: u32,
    /// The share of its length for which a job with no deadline may wait.
    pub slack: f64,
    /// The profile of a job that has none.
    pub profile: Profile,
    /// A share of the jobs that is taken to be urgent, at random but the same each time. With
    /// none, those are that the log marks.
    pub urgent: Option<Fraction>,
    /// Whether a task may be larger than a machine, since [`Request::choose_vms`] will divide it.
    pub may_exceed_machine: bool,
}

impl Defaults {
    /// For so many `machines` of one size. A resource that they have none of does not count.
    pub fn new(machine: Resources, machines: u32) -> Self {
        let profile = Profile::Constant;
        Self { machine, machines, slack: 0.1, profile, urgent: None, may_exceed_machine: false }
    }

    /// The requests of those `jobs` that the machines can hold. What a reader of the results should
    /// know is added to `notes`.
    pub fn requests(
        &self,
        jobs: &[Job],
        notes: &mut Vec<String>,
    ) -> Result<Vec<Request>, InputError> {
        let has_prices = jobs.iter().any(|job| job.terms().price > 0.0);
        let (mut rng, mut requests, mut count) = (fastrand::Rng::with_seed(1), Vec::new(), 0);
        let (mut misfits, mut hopeless, mut divided) = (Vec::new(), Vec::new(), Vec::new());
        for (index, job) in jobs.iter().enumerate() {
            let (terms, luck) = (job.terms(), rng.f64());
            let Some(pieces) = self.pieces(job) else {
                misfits.push(index);
                continue;
            };
            count_pieces(&mut count, pieces.len())?;
            let mut request = Request::new(job.ready(), job.work, pieces.iter().copied().sum());
            let latest = match terms.start {
                Start::BestEffort if terms.deadline.is_some() => Time::NEVER,
                Start::BestEffort => {
                    job.submit + Span::from_secs_f64(self.slack * request.length.as_secs())
                }
                Start::Immediate => job.submit,
                Start::Reserved { latest, .. } => latest,
            };
            request.deadline = terms.deadline.unwrap_or(Time::NEVER).min(latest + request.length);
            request.price = if has_prices { terms.price } else { request.price };
            request.is_urgent = self.urgent.map_or(terms.class > 0, |share| luck < share.get());
            let own = terms.kind.checked_sub(1).and_then(|kind| PROFILES.get(kind as usize));
            request.profile = *own.unwrap_or(&self.profile);
            hopeless.extend((request.deadline < request.submit + request.length).then_some(index));
            divided.extend((pieces.len() > 1 && !self.may_exceed_machine).then_some(index));
            requests.push(Request { pieces, ..request });
        }
        if requests.is_empty() {
            let remedy = "give more or larger machines, and check the units of the file";
            return Err(InputError::new(
                "each job fits no machine, or needs more than all of them",
                remedy,
            ));
        }
        let findings = [
            (misfits, "Left out, as it fits no machine or needs more than all of them"),
            (hopeless, "Its deadline is impossible, even if it starts at once"),
            (divided, "Divided among several machines, as it is larger than one"),
        ];
        for (jobs, finding) in findings {
            notes.extend(match jobs[..] {
                [] => None,
                [job] => Some(format!("{finding}: job {}.", job + 1)),
                [job, ..] => {
                    Some(format!("{finding}: job {} and {} more.", job + 1, jobs.len() - 1))
                }
            });
        }
        Ok(requests)
    }

    /// The tasks of `job` in as few pieces as each fit a machine, if the machines can hold them.
    fn pieces(&self, job: &Job) -> Option<Vec<Resources>> {
        let task = job.demand.zip(self.machine, |need, has| if has > 0 { need } else { 0 });
        if self.may_exceed_machine {
            let total = task * job.tasks;
            return total.fits(self.machine * self.machines).then(|| vec![total]);
        }
        let each = u32::try_from(task.times_in(self.machine)).unwrap_or(u32::MAX);
        let (full, rest) = (job.tasks.checked_div(each)?, job.tasks % each);
        let counts = std::iter::repeat_n(each, full as usize).chain((rest > 0).then_some(rest));
        (job.tasks.div_ceil(each) <= self.machines)
            .then(|| counts.map(|tasks| task * tasks).collect())
    }
}

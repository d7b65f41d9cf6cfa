//! What a keeper tells its supervisor of the job: [`Readings`].

use std::time::{Duration, Instant};

use rt_control::{Checkpoints, Identity, Note, Request, State, Status, Usage};

use crate::Job;
use crate::share::link::{Reading, cut};

/// After so long without an answer, a program's last progress is taken to be its present one.
const SILENCE: Duration = Duration::from_secs(5);

/// The last answer of a linked program, and when that came.
struct Answer {
    process: u32,
    status: Status,
    time: Instant,
}

#[derive(Default)]
pub(super) struct Readings(Option<Answer>);

impl Readings {
    /// The program of a job that `is_frozen` is not asked.
    pub(super) fn take(&mut self, job: &mut Job, is_frozen: bool) -> Reading {
        let stop_s = job.stop_time().as_ref().map(Duration::as_secs_f64);
        let grace_s = Some(job.grace().as_secs_f64());
        let Some(process) = job.linked().programs.first() else {
            let status = essentials(&job.status_from_outside());
            return Reading { status, is_stale: false, stop_s, grace_s };
        };
        self.0.take_if(|last| last.process != process);
        let unheard = || Answer { process, status: Status::default(), time: Instant::now() };
        let last = self.0.get_or_insert_with(unheard);
        let answer = if is_frozen { None } else { job.linked().ask(&Request::Status) };
        let mut is_stale = true;
        if let Some(Ok(status)) = answer {
            *last = Answer { process, status: essentials(&status), time: Instant::now() };
            is_stale = false;
        }
        let mut status = last.status.clone();
        if last.time.elapsed() >= SILENCE {
            status.state = State::Silent;
            status.forget_pace();
            is_stale = false;
        }
        job.count_all_processes(&mut status);
        Reading { status, is_stale, stop_s, grace_s }
    }
}

/// What a supervisor needs of a status, in a bounded size.
fn essentials(all: &Status) -> Status {
    let identity = Identity {
        program: all.identity.program.as_deref().map(cut),
        process: all.identity.process,
        ..Identity::default()
    };
    Status {
        kind: all.kind,
        state: all.state,
        identity,
        elapsed_s: all.elapsed_s,
        progress: all.progress.clone(),
        usage: Usage { domains: Vec::new(), ..all.usage.clone() },
        checkpoints: Checkpoints { failure: None, ..all.checkpoints },
        settings: all.settings.iter().take(4).map(|setting| cut(setting)).collect(),
        warning: all.warning.as_ref().map(|note| Note::new(note.time, cut(&note.text))),
        ..Status::default()
    }
}

//! What a run's events add up to. A job and a reader of its log both add them up here, so they agree.

use super::{Checkpoint, Checkpoints, Identity, Note, SlurmJob, State, Status};
use crate::event::Started;
use crate::{Entry, Event};

impl Status {
    /// Brings the status up to date with `entry`.
    pub fn absorb(&mut self, Entry { time, event }: &Entry) {
        let newest = &mut self.checkpoints.newest;
        match event {
            Event::Started(started) => self.begin_run(started),
            Event::SetAside => *newest = None,
            &Event::Resumed { generation, done, saved } => {
                let known = newest.filter(|known| known.generation == generation);
                let bare = |time| Checkpoint { generation, time, ..Checkpoint::default() };
                *newest = known.or(saved.map(bare));
                self.progress.done = done;
            }
            Event::Checkpoint(saved) => {
                *newest = Some(Checkpoint {
                    generation: saved.generation,
                    time: *time,
                    bytes: saved.bytes,
                    pause_s: saved.pause_s,
                    durable_after_s: saved.durable_after_s,
                });
                self.checkpoints.failure = None;
            }
            Event::ProgressSource { source } => self.progress.unit = Some(*source),
            Event::PhaseChange { .. } => self.progress.phase_changes += 1,
            Event::Stall { .. } => self.stalled = true,
            Event::Recovery { .. } => self.stalled = false,
            Event::Warning { message, checkpoint_failed } => {
                self.warning = Some(Note::new(*time, message));
                if *checkpoint_failed {
                    self.checkpoints.failure = self.warning.clone();
                }
            }
            Event::Ended(ended) => {
                self.state = ended.outcome.state();
                self.exit_status = Some(ended.status);
                self.message = ended.message.clone();
                self.stalled = false;
            }
            other => {
                if let Some(text) = other.decision() {
                    self.decision = Some(Note::new(*time, text));
                }
            }
        }
    }

    /// Forgets all that was true only of the run before.
    fn begin_run(&mut self, started: &Started) {
        let before = std::mem::take(self);
        let ranks = started.ranks.filter(|&ranks| ranks > 1);
        // The checkpoints of a finished run are removed.
        let newest = before.checkpoints.newest.filter(|_| before.state != State::Finished);
        *self = Self {
            name: before.name,
            kind: started.kind,
            identity: Identity {
                program: started.program.clone(),
                host: started.host.clone(),
                process: started.process,
                rank: ranks.and(started.rank),
                ranks,
                ..before.identity
            },
            allocation: before.allocation,
            supervisor: before.supervisor,
            checkpoints: Checkpoints { newest, ..Checkpoints::default() },
            slurm: started.slurm_job.as_ref().map(SlurmJob::new),
            ..Self::default()
        };
        if let Some(dir) = self.identity.dir.clone().filter(|_| self.identity.rank > Some(0)) {
            self.place(dir.as_ref());
        }
    }
}

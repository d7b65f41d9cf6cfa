//! A keeper's connection to the linked program in its job: [`Program`].
//!
//! The program may hang, or send anything. That holds up only its own keeper, and only briefly.

use std::path::Path;
use std::time::{Duration, Instant};

use rt_control::{
    Allocation, Checkpoints, Client, Error, Identity, Note, Request, State, Status, Usage,
};

use crate::share::link::{Reading, cut};

/// A program under a quota stands still for a few of its periods at a time.
const PATIENCE: Duration = Duration::from_millis(400);
/// After so long without an answer, its last progress is taken to be its present one.
const SILENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Program {
    id: Option<u32>,
    client: Option<Client>,
    /// Its last answer, and when that came.
    heard: Option<(Status, Instant)>,
    allotment: Option<(Allocation, Option<String>)>,
}

impl Program {
    /// Connects to the process `id`, once that listens.
    pub(super) fn follow(&mut self, id: Option<u32>, dir: &Path) {
        if std::mem::replace(&mut self.id, id) != id {
            self.client = None;
            self.heard = id.map(|_| (Status::default(), Instant::now()));
        }
        if id.is_some() && self.client.is_none() {
            self.client = Client::of_folder(dir).ok().flatten();
            if let Some((allocation, supervisor)) = self.allotment.clone() {
                self.allot(allocation, supervisor, None);
            }
        }
    }

    pub(super) fn allot(
        &mut self,
        allocation: Allocation,
        supervisor: Option<String>,
        why: Option<String>,
    ) {
        self.allotment = Some((allocation, supervisor.clone()));
        let request = Request::Allot { allocation, supervisor, why };
        self.client.take_if(|client| client.send(&request).is_err());
    }

    pub(super) fn ask(&mut self, request: &Request) -> Option<Status> {
        match self.client.as_mut()?.ask(request, PATIENCE) {
            Ok(status) => return Some(status),
            Err(Error::Refused(_)) => {}
            Err(_) => self.client = None,
        }
        None
    }

    /// `None` if no linked program runs.
    pub(super) fn read(&mut self, is_frozen: bool) -> Option<Reading> {
        let answer = if is_frozen { None } else { self.ask(&Request::Status) };
        let (last, heard) = self.heard.as_mut()?;
        if let Some(status) = answer {
            (*last, *heard) = (essentials(&status), Instant::now());
            return Some(Reading { status: last.clone(), is_stale: false });
        }
        let (mut status, is_silent) = (last.clone(), heard.elapsed() >= SILENCE);
        if is_silent {
            status.state = State::Silent;
            status.forget_pace();
        }
        Some(Reading { status, is_stale: !is_silent })
    }
}

/// What a supervisor needs of a status, in a bounded size.
pub(super) fn essentials(all: &Status) -> Status {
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
        usage: Usage { domains: Vec::new(), ..all.usage },
        checkpoints: Checkpoints { failure: None, ..all.checkpoints },
        settings: all.settings.iter().take(4).map(|setting| cut(setting)).collect(),
        warning: all.warning.as_ref().map(|note| Note::new(note.time, cut(&note.text))),
        ..Status::default()
    }
}

//! Answers what comes through the job's mailbox.

use std::time::Duration;

use rt_control::{Client, Controlled, Error, Migration, Request, Status};

use super::placement;
use super::verdict::Cause;
use super::watch::Watch;

/// A program under a CPU limit stands still for a few of its periods at a time.
const PATIENCE: Duration = Duration::from_secs(1);

/// A rule that holds on every node would otherwise move the job round them for ever.
const SETTLING: Duration = Duration::from_mins(10);

impl Watch<'_> {
    pub(super) fn serve(&mut self) {
        self.mailbox.clone().serve(|request| self.answer(request));
    }

    fn answer(&mut self, request: Request) -> Result<Status, String> {
        if let Request::Stop { why, .. } = request {
            self.stop(Cause::Unwanted(why.unwrap_or_else(|| Request::ASKED_TO_STOP.to_owned())));
        } else if let Some(Migration { to, why }) = Migration::of(&request) {
            self.migrate(to.as_deref(), why.as_deref())?;
        } else {
            return self.ask_program(&request).unwrap_or_else(|| self.job.answer(request));
        }
        self.job.answer(Request::Status)
    }

    /// `None` if no linked program runs on this node.
    pub(super) fn ask_program(&mut self, request: &Request) -> Option<Result<Status, String>> {
        self.job.linked_program()?;
        let connect = || {
            let others = self.books.record.other_dirs.iter().rev().take(4);
            let mut dirs = [&self.books.dir].into_iter().chain(others);
            dirs.find_map(|dir| Client::of_folder(dir).transpose()).unwrap_or(Err(Error::Silent))
        };
        // The connection may be to an earlier program of a script.
        let process = self.program.as_ref().and_then(Client::process);
        self.program.take_if(|_| !process.is_some_and(|id| self.job.is_linked(id)));
        let mut ask = || {
            let mut client = self.program.take().map_or_else(connect, Ok)?;
            let reply = client.ask(request, PATIENCE);
            self.program = Some(client).filter(|_| matches!(reply, Ok(_) | Err(Error::Refused(_))));
            reply
        };
        Some(ask().map_err(|error| error.to_string()))
    }

    /// Stops the job, if it can go on `to` that node or on another. `rule` is the reason of one that asks.
    pub(super) fn migrate(&mut self, to: Option<&str>, rule: Option<&str>) -> Result<(), String> {
        let record = &self.books.record;
        let plan = if self.stopped.is_some() {
            Err("the job is stopping already".to_owned())
        } else if rule.is_some() && record.is_moved_by_rule && self.start.elapsed() < SETTLING {
            Err("a rule has moved it less than 10 minutes ago".to_owned())
        } else if rule.is_none() && !self.job.was_linked() && self.attendant.progress.is_none() {
            Err("the program does not link qoe, so it would start from its beginning\n  help: \
                 `scontrol requeue` does that"
                .to_owned())
        } else {
            placement::plan(&record.job, to, record.placement.as_ref())
        };
        let (original, destination) = plan.inspect_err(|why| {
            if rule.is_some() && self.stopped.is_none() {
                self.books.warn(format_args!("the job stays where it is: {why}"));
            }
        })?;
        (self.books.record.placement, self.destination) = (Some(original), Some(destination));
        self.books.record.is_moved_by_rule = rule.is_some();
        self.stop(Cause::Moved(match (rule, to) {
            (Some(reason), _) => format!("a rule moves it: {reason}"),
            (None, Some(to)) => format!("`qoe migrate` moves it to {to}"),
            (None, None) => "`qoe migrate` moves it".to_owned(),
        }));
        Ok(())
    }
}

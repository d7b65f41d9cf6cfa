//! Answers what comes through the job's mailbox.

use std::time::Duration;

use rt_control::{Controlled, Migration, Request, Status};

use super::decision::Cause;
use super::placement;
use super::running::RunningTry;

/// A rule that holds on every node would otherwise move the job round them for ever.
const SETTLING: Duration = Duration::from_mins(10);

impl RunningTry<'_> {
    pub(super) fn serve(&mut self) {
        self.mailbox.clone().serve(|request| self.answer(request));
    }

    fn answer(&mut self, request: Request) -> Result<Status, String> {
        if let Request::Stop { why, .. } = request {
            self.stop(Cause::Unwanted(why.unwrap_or_else(|| Request::ASKED_TO_STOP.to_owned())));
        } else if let Some(Migration { to, why }) = Migration::of(&request) {
            self.migrate(to.as_deref(), why.as_deref())?;
        } else {
            return self.job.forward(request);
        }
        Ok(self.job.status())
    }

    /// Stops the job, if it can go on `to` that node or on another. `rule` is the reason of one that asks.
    pub(super) fn migrate(&mut self, to: Option<&str>, rule: Option<&str>) -> Result<(), String> {
        let record = &self.log.record;
        let plan = if self.stopped.is_some() {
            Err("the job is stopping already".to_owned())
        } else if rule.is_some() && record.is_moved_by_rule && self.start.elapsed() < SETTLING {
            Err("a rule has moved it less than 10 minutes ago".to_owned())
        } else if !self.may_go_on() {
            Err("the program has no way to resume, so it would start from its beginning\n  help: submit \
                 it with --recipe, or with --tries if it may start over"
                .to_owned())
        } else {
            placement::plan(&record.job, to, record.placement.as_ref())
        };
        let (original, destination) = plan.inspect_err(|why| {
            if rule.is_some() && self.stopped.is_none() {
                self.log.warn(format_args!("the job stays where it is: {why}"));
            }
        })?;
        self.log.record.placement = Some(original);
        self.destination = Some(destination);
        self.log.record.is_moved_by_rule = rule.is_some();
        self.stop(Cause::Moved(match (rule, to) {
            (Some(reason), _) => format!("a rule moves it: {reason}"),
            (None, Some(to)) => format!("`qoe migrate` moves it to {to}"),
            (None, None) => "`qoe migrate` moves it".to_owned(),
        }));
        Ok(())
    }
}

//! Starts and ends the monitor: [`MonitorThread`].

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Sender, bounded};
use rt_control::{Closer, PolicyFile, Request, Server};
use rt_core::operator::unaccounted;
use rt_policy::Policy;

use super::Monitor;
use crate::exit::{Exit, Status};
use crate::services::Services;

/// Dropping it ends the monitor, and waits for that.
pub(crate) struct MonitorThread {
    /// In this order, so that the monitor is told of the end before it is woken.
    running: Option<(Sender<()>, Option<Closer>)>,
    thread: Option<JoinHandle<()>>,
}

impl MonitorThread {
    /// Returns once `policy` is in force, under a supervisor's first `allotment`.
    pub(crate) fn start(
        services: Arc<Services>,
        policy: Policy,
        file: Option<PolicyFile>,
        allotment: Option<Request>,
    ) -> Result<Self, Exit> {
        let ((running, ended), (is_ready, ready)) = (bounded(0), bounded(1));
        let watch = move || {
            let monitor = Monitor::new(&services, policy, file, allotment);
            let server = monitor.listen();
            _ = is_ready.send(server.as_ref().map(Server::closer));
            monitor.run(server, &ended);
        };
        let thread = thread::Builder::new()
            .name("qoe-monitor".to_owned())
            .spawn(|| unaccounted(watch))
            .map_err(|error| {
                Exit::new(Status::Failed, format!("cannot start a thread: {error}"))
            })?;
        let closer = ready
            .recv()
            .map_err(|_| Exit::new(Status::Failed, "the policy could not be put into force"))?;
        Ok(Self { running: Some((running, closer)), thread: Some(thread) })
    }
}

impl Drop for MonitorThread {
    fn drop(&mut self) {
        self.running = None;
        // A panic of the monitor has been reported.
        _ = self.thread.take().map(JoinHandle::join);
    }
}

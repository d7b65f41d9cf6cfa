//! Starts the keepers of a supervisor's jobs, and reaps them: [`Keepers`].

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use rt_host::cgroup::{self, Cgroup, Cgroups, Control, Version};

use super::folder::Folder;
use super::journal::Journal;
use super::keeper::{self, Assignment};
use super::link;
use crate::Error;

/// The hidden command of this same program that calls [`keep`](super::keep). The job's name follows.
const ARGUMENTS: [&str; 2] = ["keep", "--"];

pub(super) struct Keepers {
    children: Vec<Child>,
    /// On cgroup v2, a keeper can make cgroups only if it is alone in its own.
    scopes: Option<Cgroups>,
}

impl Keepers {
    /// Call it before this process starts any child. `capabilities` are those that it has until then.
    pub(super) fn new(capabilities: &[cgroup::Capability]) -> Self {
        let is_v2 = capabilities
            .iter()
            .any(|it| matches!(it.cgroup, Some((Version::V2, _))) && it.control == Control::Cpu);
        // Opening also sweeps up.
        let cgroups = Cgroups::open(Control::ALL);
        let has_any = Control::ALL.iter().any(|control| cgroups.obstacle(*control).is_none());
        Self { children: Vec::new(), scopes: (is_v2 && has_any).then_some(cgroups) }
    }

    /// Starts one, and gives the cgroup that it is in, if it needs one.
    pub(super) fn start(
        &mut self,
        assignment: &Assignment,
        journal: &mut Journal,
    ) -> Result<Option<Cgroup>, Error> {
        let (folder, name) = (Folder(assignment.folder.clone()), &assignment.name);
        let [stdout, stderr] = folder.open_output(name)?;
        // This path holds even after the file has been replaced by another version.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("qoe-keeper").args(ARGUMENTS).arg(name);
        command.stdout(stdout).stderr(stderr);
        let scope = self.scopes.as_ref().and_then(|scopes| {
            let scope = scopes.create(name).and_then(|it| it.enclose(&mut command).map(|()| it));
            scope.inspect_err(|error| journal.warn(error)).ok()
        });
        let mut spawn = || -> io::Result<_> {
            command.env(keeper::VARIABLE, serde_json::to_string(assignment)?);
            command.stdin(link::listen(assignment.id)?).spawn()
        };
        self.children.push(spawn().map_err(Error::of("start its keeper"))?);
        Ok(scope)
    }

    pub(super) fn reap(&mut self) {
        self.children.retain_mut(|keeper| matches!(keeper.try_wait(), Ok(None)));
    }
}

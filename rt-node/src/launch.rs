//! A job before it starts: [`Launch`].

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use rt_control::{PolicyFile, Screen};
use rt_host::cgroup::{self, Cgroups, Control, Obstacle};
use rt_policy::Policy;

use crate::output::Sink;
use crate::{Error, Job, Pattern, limits};

/// A command, and how it is to be supervised.
pub struct Launch {
    pub(crate) command: Command,
    pub(crate) policy: Policy,
    pub(crate) file: Option<PolicyFile>,
    pub(crate) dir: Option<PathBuf>,
    pub(crate) pattern: Option<(Pattern, Sink)>,
    pub(crate) total: Option<f64>,
}

impl Launch {
    /// A job with no limits, whose progress is its I/O or its CPU time.
    pub fn new(command: Command) -> Self {
        let policy = Policy::default();
        Self { command, policy, file: None, dir: None, pattern: None, total: None }
    }

    /// Puts it under the policy in this file, which is read again after each edit.
    ///
    /// # Errors
    /// [`Error::Invalid`], if it is no valid policy, or is a pipe, which a linked program could not
    /// read a second time.
    pub fn policy(mut self, path: &Path) -> Result<Self, Error> {
        if path.metadata().is_ok_and(|facts| !facts.is_file()) {
            return Err(Error::Invalid(format!(
                "cannot use the policy {path:?}: it is no regular file, and is read more than once\n  \
                 help: name a YAML file"
            )));
        }
        let (file, policy) = PolicyFile::open(path).map_err(Error::Invalid)?;
        self.command.env("QOE_POLICY", absolute(path)?);
        Ok(Self { policy, file: Some(file), ..self })
    }

    /// Names the run's folder. Without one, a linked program uses the same as when it runs alone.
    ///
    /// # Errors
    /// If the path is empty, or is relative and there is no working directory.
    pub fn dir(mut self, dir: &Path) -> Result<Self, Error> {
        self.command.env("QOE_DIR", absolute(dir)?);
        Ok(Self { dir: Some(dir.to_owned()), ..self })
    }

    /// Reads progress from the job's standard output and error, which then go to this process's.
    /// `total` is the work that there is in all, for a pattern that does not give it. The bar of
    /// `screen` gives way to that output.
    #[must_use]
    pub fn progress(self, pattern: Pattern, total: Option<f64>, screen: Arc<Screen>) -> Self {
        Self { pattern: Some((pattern, Sink::Ours(screen))), total, ..self }
    }

    /// Reads progress from the files that the job's output goes to.
    pub(crate) fn progress_in(self, pattern: Pattern, files: Vec<PathBuf>) -> Self {
        Self { pattern: Some((pattern, Sink::Files(files))), ..self }
    }

    /// The controls to open [`Cgroups`] with: all, since an edit or `qoe set` may need any.
    pub fn controls(&self) -> &'static [Control] {
        Control::ALL
    }

    /// What keeps this process from enforcing the policy, if a
    /// [delegated scope](cgroup::delegated_scope) could remove it.
    pub fn obstacle_worth_a_scope(&self) -> Option<Obstacle> {
        let needs = limits::needs(&self.policy);
        let is_needed = |control| needs.iter().any(|(_, needed)| *needed == control);
        let needed = cgroup::probe().into_iter().filter(|it| is_needed(it.control));
        needed.filter_map(|capability| capability.obstacle).find(Obstacle::is_worth_a_scope)
    }

    /// Starts the job, in a cgroup of its own if one can be had.
    ///
    /// # Errors
    /// If the program cannot be started, or the folder that was named cannot be used.
    pub fn start(self, cgroups: &Cgroups) -> Result<Job, Error> {
        Job::start(self, cgroups)
    }
}

/// A script may change its directory before it starts a linked program.
fn absolute(path: &Path) -> Result<PathBuf, Error> {
    std::path::absolute(path).map_err(Error::of(format!("resolve {path:?}")))
}

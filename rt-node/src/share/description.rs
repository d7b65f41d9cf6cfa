//! All that it takes to start a job, as it is stored for its keepers: [`Description`].

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::process::Command;

use rt_control::Mailbox;
use rt_policy::share::{Array, JobSpec};
use serde::{Deserialize, Serialize};

use super::folder::Folder;
use super::{keeper, tree};
use crate::sys::Traits;
use crate::{Error, stored};

/// They say what run a process is a part of, and so are untrue of a job that it queues.
const OF_A_RUN: [&str; 10] = [
    "QOE_DIR",
    "QOE_INDEX",
    "QOE_JOB_ID",
    "QOE_POLICY",
    "QOE_RESTART_COUNT",
    keeper::VARIABLE,
    rt_control::handover::VARIABLE,
    rt_host::cgroup::VARIABLE,
    tree::VARIABLE,
    Mailbox::VARIABLE,
];

/// Commands find a job beside its supervisor only if both have the same.
const GROUP: &str = "QOE_GROUP";

/// The name or the value of a variable, which may be any bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Text {
    Unicode(String),
    Bytes(Vec<u8>),
}

impl From<OsString> for Text {
    fn from(text: OsString) -> Self {
        text.into_string().map_or_else(|bytes| Self::Bytes(bytes.into_vec()), Self::Unicode)
    }
}

impl From<&Text> for OsString {
    fn from(text: &Text) -> Self {
        match text {
            Text::Unicode(text) => text.into(),
            Text::Bytes(bytes) => Self::from_vec(bytes.clone()),
        }
    }
}

/// What a job would inherit from the process that queues it: variables, the umask, priority and limits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Context {
    variables: Vec<(Text, Text)>,
    pub(super) traits: Traits,
}

impl Context {
    /// That of this process. Call it before the process starts any thread.
    pub fn here() -> Self {
        let variables = env::vars_os().filter(|(name, _)| name != GROUP);
        let variables = variables.map(|(name, value)| (name.into(), value.into())).collect();
        Self { variables, traits: Traits::here() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Description {
    #[serde(flatten)]
    pub(super) spec: JobSpec,
    /// Without one, the job inherits from its supervisor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) context: Option<Context>,
}

impl Description {
    pub(super) fn read(folder: &Folder, name: &str) -> Result<Self, Error> {
        let stored: Option<Self> = stored::read(&folder.spec(name))?;
        let usable = stored.filter(|description| !description.spec.command.is_empty());
        usable.ok_or(Error::invalid("the job's description has been removed"))
    }

    /// A command of these `words`, with the variables of the job `name`.
    pub(super) fn command(&self, name: &str, words: &[String]) -> Command {
        let mut command = Command::new(words.first().map_or("", String::as_str));
        command.args(words.iter().skip(1));
        if let Some(context) = &self.context {
            // One by one, since what makes a command from this one cannot see that all were cleared.
            for (name, _) in env::vars_os().filter(|(name, _)| name != GROUP) {
                command.env_remove(name);
            }
            for (name, value) in &context.variables {
                command.env(OsString::from(name), OsString::from(value));
            }
        }
        for name in OF_A_RUN {
            command.env_remove(name);
        }
        command.env("PWD", &self.spec.dir).envs(self.spec.env.iter().cloned());
        command.envs(Array::split(name).1.map(|index| ("QOE_INDEX", index)));
        command
    }
}

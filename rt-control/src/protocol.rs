//! What goes through the socket: a line of JSON for each [`Request`], and one for its reply.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Allocation, Error, Status};

/// Within a version, fields and requests are only added. A week-old job meets a newer command.
pub(crate) const VERSION: u32 = 1;

pub(crate) const LONGEST_REQUEST: usize = 1 << 20;
pub(crate) const LONGEST_REPLY: usize = 64 << 20;

/// What a client asks. Each is answered at once with the [`Status`], or refused.
///
/// `job` is for a supervisor, and names one of its jobs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "snake_case")]
#[allow(missing_docs)] // Each variant describes its fields.
pub enum Request {
    /// Nothing but the status.
    Status,
    /// A checkpoint at the next safe point. [`has_one_since`](crate::Checkpoints::has_one_since) says
    /// when it is saved.
    Checkpoint { job: Option<String> },
    /// A stop, with a checkpoint if the job can make one. `why` completes "stopped because".
    Stop { job: Option<String>, why: Option<String> },
    /// The user's values, such as `cpu=50%`, in the place of the policy's: all of them, or none.
    Set { job: Option<String>, settings: Vec<String> },
    /// A supervisor's ceilings, in the place of any earlier ones. `supervisor` is its folder. With
    /// a `why`, the job records this as a decision.
    Allot { allocation: Allocation, supervisor: Option<String>, why: Option<String> },
    /// Whatever else a supervisor does.
    Custom { name: String, body: Value },
}

#[derive(Serialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    body: T,
}

#[derive(Deserialize)]
struct Version {
    version: u32,
}

#[derive(Serialize, Deserialize)]
struct Reply {
    version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("all keys are strings");
    line.push(b'\n');
    line
}

/// A move of a Slurm job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Migration {
    /// The node to go to, or else any other.
    pub to: Option<String>,
    /// The reason of the rule that asks for it, if one does.
    pub why: Option<String>,
}

impl Migration {
    /// The name of its [custom](Request::Custom) request, and of the action of a rule that asks for one.
    pub const NAME: &str = "migrate";

    /// The request for it.
    pub fn request(&self) -> Request {
        let body = serde_json::to_value(self).expect("it holds only text");
        Request::Custom { name: Self::NAME.to_owned(), body }
    }

    /// The move that `request` asks for, if it asks for one.
    pub fn of(request: &Request) -> Option<Self> {
        match request {
            Request::Custom { name, body } if name == Self::NAME => {
                Some(Self::deserialize(body).unwrap_or_default())
            }
            _ => None,
        }
    }
}

impl Request {
    /// Why a job stops if the request gives no reason. It completes "stopped because".
    pub const ASKED_TO_STOP: &str = "`qoe stop` asked for it";

    pub(crate) fn encode(&self) -> Vec<u8> {
        line(&Versioned { version: VERSION, body: self })
    }

    pub(crate) fn decode(line: &[u8]) -> Result<Self, String> {
        let unknown = |error| format!("the job does not understand the request: {error}");
        match serde_json::from_slice(line).map_err(unknown)? {
            Version { version: VERSION } => serde_json::from_slice(line).map_err(unknown),
            Version { version } => Err(format!(
                "the job speaks version {VERSION} of the protocol, and not {version}; use the `qoe` \
                 that it was built with"
            )),
        }
    }
}

pub(crate) fn encode_reply(outcome: Result<Status, String>) -> Vec<u8> {
    let error = outcome.as_ref().err().cloned();
    line(&Reply { version: VERSION, status: outcome.ok(), error })
}

pub(crate) fn decode_reply(line: &[u8]) -> Result<Status, Error> {
    let cause = match serde_json::from_slice(line) {
        Ok(Reply { error: Some(cause), .. }) => return Err(Error::Refused(cause)),
        Ok(Reply { version: VERSION, status: Some(status), .. }) => return Ok(status),
        Ok(_) => "it holds no status".to_owned(),
        Err(error) => error.to_string(),
    };
    Err(Error::Garbled(match serde_json::from_slice(line) {
        Ok(Version { version }) if version > VERSION => {
            format!("it is of version {version}; upgrade qoe")
        }
        _ => cause,
    }))
}

//! Keeps the ranks of a program together through its start and its end.
//!
//! A rank that left alone would leave the others waiting for it, so each step that can fail is agreed on.

use std::ffi::OsString;
use std::path::PathBuf;

use rt_checkpoint::Ranks;

use crate::environment::{Environment, Resume};
use crate::exit::{Exit, Status};

/// Ends every rank as the lowest one that must end does. It is collective.
pub(crate) fn agree<T>(ranks: &Ranks, result: Result<T, Exit>) -> Result<T, Exit> {
    let encode = |exit: &Exit| {
        serde_json::to_vec(&(exit.status, &exit.message)).expect("it is a word and a text")
    };
    let Some((rank, bytes)) = ranks.first(result.as_ref().err().map(encode).as_deref()) else {
        return result;
    };
    let (status, message): (Status, Option<String>) =
        serde_json::from_slice(&bytes).unwrap_or((Status::Failed, None));
    let message = message.map(|text| if rank == 0 { text } else { format!("rank {rank}: {text}") });
    Err(Exit { status, message, is_common: true })
}

/// Gives a rank that has no policy, and every rank for `QOE_RESUME`, what rank 0 has been told. Open MPI
/// passes no variable of ours to other nodes. It is collective.
pub(crate) fn share_settings(ranks: &Ranks, env: &mut Environment) {
    let encode = || {
        let policy = env.policy.as_ref().and_then(|path| std::path::absolute(path).ok());
        let settings = (policy.map(PathBuf::into_os_string), env.resume);
        serde_json::to_vec(&settings).expect("it is bytes and a word")
    };
    let told = ranks.first((ranks.rank() == 0).then(encode).as_deref());
    let told = told.and_then(|(_, bytes)| serde_json::from_slice(&bytes).ok());
    if let Some::<(Option<OsString>, Resume)>((policy, resume)) = told {
        env.policy = env.policy.take().or(policy.map(PathBuf::from));
        env.resume = resume;
    }
}

/// Launchers kill all ranks when one exits with an error, so none returns until rank 0 has told how the
/// run ends.
pub(crate) fn leave(ranks: &Ranks, exit: &Exit) {
    if exit.is_common {
        ranks.first(None);
    }
}

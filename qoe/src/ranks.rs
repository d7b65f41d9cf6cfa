//! Keeps the ranks of a program together through its start and its end.
//!
//! A rank that left alone would leave the others waiting for it, so each step that can fail is agreed on.

use rt_checkpoint::Ranks;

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

/// Launchers kill all ranks when one exits with an error, so none returns until rank 0 has told how the
/// run ends.
pub(crate) fn leave(ranks: &Ranks, exit: &Exit) {
    if exit.is_common {
        ranks.first(None);
    }
}

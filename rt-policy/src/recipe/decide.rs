//! What a try starts from, and what its end means: [`Found`] and [`End`].

use serde::{Deserialize, Serialize};

/// What the user wants done with a save.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Wish {
    /// Whatever is right.
    #[default]
    Auto,
    /// It is set aside.
    Never,
    /// It is resumed as it is.
    Force,
}

/// How the last try in a folder has ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LastTry {
    /// There was none.
    #[default]
    None,
    /// It was killed or has crashed, perhaps in the middle of a save.
    Abrupt,
    /// It has left a whole save.
    Stopped,
    /// It has done the work.
    Finished,
}

/// What there is before a try.
#[derive(Clone, Copy, Debug, Default)]
pub struct Found {
    /// What the user wants.
    pub wish: Wish,
    /// How the last try has ended.
    pub last: LastTry,
    /// Whether a file of `saves` exists.
    pub has_saves: bool,
    /// Whether one of `companions` does.
    pub has_companions: bool,
    /// Whether they were made from another input.
    pub is_of_other_input: bool,
    /// Whether they are whole, if that is known.
    pub is_whole: Option<bool>,
    /// Whether an intact copy of an earlier save is kept.
    pub has_generation: bool,
}

/// What a try starts from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// From its beginning.
    Anew,
    /// The same, once the save is set aside.
    SetAside,
    /// From the save that is there.
    Resume,
    /// From the newest intact generation.
    FallBack,
    /// It does not start: the save is of another input.
    OtherInput,
    /// It does not start: the save is damaged, and it was not our try that tore it.
    Damaged,
}

impl Found {
    /// What the try starts from.
    pub fn start(&self) -> Start {
        let is_unfinished = matches!(self.last, LastTry::Abrupt | LastTry::Stopped);
        // A program may remove a save as it reads or replaces it. If all is gone, the user has cleared it away.
        let is_interrupted = is_unfinished
            && self.has_companions
            && !self.is_of_other_input
            && (self.has_generation || self.is_whole == Some(true));
        match (self.wish, self.is_whole) {
            _ if !self.has_saves && !is_interrupted => Start::Anew,
            (Wish::Never, _) => Start::SetAside,
            (Wish::Force, _) => Start::Resume,
            _ if self.is_of_other_input => Start::OtherInput,
            (_, Some(true)) => Start::Resume,
            _ if self.has_generation && is_unfinished => Start::FallBack,
            (_, None) => Start::Resume,
            (_, Some(false)) if self.last == LastTry::Abrupt => Start::SetAside,
            (_, Some(false)) => Start::Damaged,
        }
    }
}

/// What is known when a try's processes have ended.
#[derive(Clone, Copy, Debug, Default)]
pub struct End {
    /// The exit status, as a shell gives it.
    pub status: u8,
    /// Whether it was asked to stop.
    pub was_asked: bool,
    /// Whether a test of `stopped` holds.
    pub has_stopped: bool,
    /// Whether a test of `finished` holds, if there is any.
    pub has_finished: Option<bool>,
}

/// What a try has come to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The work is whole.
    Finished,
    /// It can go on.
    Stopped,
    /// It has failed.
    Failed,
}

impl End {
    /// Many programs exit 0 when they are stopped, so after a request only a test of `finished` is believed.
    pub fn verdict(&self) -> Verdict {
        match self.has_finished {
            _ if self.has_stopped => Verdict::Stopped,
            Some(true) => Verdict::Finished,
            _ if self.was_asked || self.status == 75 => Verdict::Stopped,
            None if self.status == 0 => Verdict::Finished,
            _ => Verdict::Failed,
        }
    }
}

//! Which run needs a file, and where a file goes that is in the way.
//!
//! A run with other arguments has another folder, and may write to the same file. So the run that writes
//! `DIR/NAME` names its folder in `DIR/.qoe/claims/NAME` until it has finished.
//!
//! A run that has begun a file and appends to it says so in `DIR/.qoe/appended/NAME`, with the length at which
//! it began. Any other run that appends to the file removes that mark, and then neither takes the file back.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};

use crate::record::Record;

const CLAIMS: &str = "claims";
const APPENDED: &str = "appended";

/// Where in the `.qoe` beside a file it is put.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shelf {
    /// The result of a finished run, in the place of the one before.
    Previous,
    /// The file of a run that was given up, beside those of others.
    Unfinished,
    /// A file that the program was about to empty before its run had started.
    Held,
    /// Rows that were appended after the checkpoint that a run has resumed from.
    Cut,
}

/// `file` has no symbolic links in it.
fn beside(file: &Path, folder: &str) -> PathBuf {
    file.with_file_name(".qoe").join(folder).join(file.file_name().unwrap_or_default())
}

impl Shelf {
    pub(super) fn place(self, file: &Path) -> PathBuf {
        match self {
            Self::Previous => beside(file, "previous"),
            Self::Held => beside(file, "held"),
            Self::Cut => beside(file, "cut"),
            Self::Unfinished => {
                let mut places =
                    (1_u64..).map(|number| beside(file, &format!("unfinished-{number}")));
                places.find(|place| !place.exists()).expect("the range has no end")
            }
        }
    }

    pub(super) fn put(self, file: &Path) -> io::Result<PathBuf> {
        let place = self.place(file);
        fs::create_dir_all(place.parent().unwrap_or(&place))?;
        rt_host::move_file(file, &place).map(|()| place)
    }
}

/// The way from the file's folder to the run's, so that both can move together.
fn way(file: &Path, run: &Path) -> PathBuf {
    let from = file.parent().unwrap_or(file);
    let common = from.components().zip(run.components()).take_while(|(a, b)| a == b).count();
    let up = from.components().skip(common).map(|_| Component::ParentDir);
    up.chain(run.components().skip(common)).collect()
}

fn write_mark(place: &Path, contents: &[u8]) -> io::Result<()> {
    let write = || {
        fs::create_dir_all(place.parent().unwrap_or(place))?;
        fs::write(place, contents)
    };
    // Another run may be tidying the folder away.
    rt_host::shielded(|| write().or_else(|_| write()))
}

pub(super) fn claim(file: &Path, run: &Path) -> io::Result<()> {
    write_mark(&beside(file, CLAIMS), way(file, run).as_os_str().as_encoded_bytes())
}

pub(super) fn mark_appended(file: &Path, owner: &Path, len: u64) -> io::Result<()> {
    let mark =
        [way(file, owner).as_os_str().as_encoded_bytes(), format!("\n{len}").as_bytes()].concat();
    write_mark(&beside(file, APPENDED), &mark)
}

/// The length at which `owner` began to append to the file, if no other run has done so since.
pub(super) fn appended_from(file: &Path, owner: &Path) -> Option<u64> {
    let mark = fs::read(beside(file, APPENDED)).ok()?;
    let len = mark.strip_prefix(way(file, owner).as_os_str().as_encoded_bytes())?;
    str::from_utf8(len).ok()?.strip_prefix('\n')?.parse().ok()
}

pub(super) fn unmark_appended(file: &Path, owner: &Path) {
    if appended_from(file, owner).is_some() {
        tidy(&beside(file, APPENDED));
    }
}

pub(super) fn disown_others(file: &Path, owner: &Path) {
    if beside(file, APPENDED).exists() && appended_from(file, owner).is_none() {
        tidy(&beside(file, APPENDED));
    }
}

/// The folder of the run that has last claimed the file.
fn claimant(file: &Path) -> Option<PathBuf> {
    let way = OsString::from_vec(fs::read(beside(file, CLAIMS)).ok()?);
    file.parent()?.join(way).canonicalize().ok()
}

/// The folder of a run that needs the file, because it can be resumed or is running. `own` is this
/// process's, whose lock it would lose by looking at it.
pub(super) fn needed_by(file: &Path, own: Option<&Path>) -> Option<PathBuf> {
    let run = claimant(file).filter(|run| Some(run.as_path()) != own)?;
    let is_running = || {
        File::open(run.join("lock"))
            .is_ok_and(|lock| rt_host::lock::is_held(&lock).unwrap_or(false))
    };
    let can_resume = rt_checkpoint::inspect::has_checkpoints(&run)
        && !Record::read(&run).is_ok_and(|(record, _)| record.spent);
    (can_resume || is_running()).then_some(run)
}

/// A claim that stays behind does no harm, since its run has finished.
pub(super) fn release(file: &Path, run: &Path) {
    if claimant(file).is_some_and(|claimant| claimant == run) {
        tidy(&beside(file, CLAIMS));
    }
}

/// Removes a file of ours if it is there, and the folders that this leaves empty.
pub(super) fn tidy(place: &Path) {
    _ = fs::remove_file(place);
    _ = place.ancestors().skip(1).take(2).try_for_each(fs::remove_dir);
}

//! What `squeue` prints, and a user's batch script.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rt_node::slurm::fuzzing;

use super::folder_with;
use crate::checks::{accepted, assert_plain};

/// The bytes are a row. They are also a folder's name, which must come back from a row.
pub(crate) fn row(bytes: &[u8]) -> bool {
    let dir = Path::new(OsStr::from_bytes(bytes));
    let tagged = format!("7_3|RUNNING|0|N/A|NONE|1:00|n1|None|{} a remark|", fuzzing::tag(dir));
    assert_eq!(fuzzing::row(&tagged), Some((Some(3), Some(dir.to_owned()))));
    fuzzing::row(&String::from_utf8_lossy(bytes)).is_some()
}

pub(crate) fn script(bytes: &[u8]) -> bool {
    let dir = folder_with(&["job.sh"], bytes);
    let read = accepted(fuzzing::script(&dir.path().join("job.sh")));
    read.map(|(_, messages)| messages.iter().for_each(assert_plain)).is_some()
}

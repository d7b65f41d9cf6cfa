//! The log that `replay`, `size` and `reserve` read.

use std::path::PathBuf;

use rt_sched::log::{self, Log};

use crate::failure::Failure;

#[derive(clap::Args)]
pub(super) struct Source {
    /// Standard Workload Format, the output of `sacct`, Slurm's job completion file, CSV, or a folder of runs
    pub(super) log: PathBuf,
    /// Count rows that cannot be read among the skipped ones, and go on
    #[arg(long)]
    skip_bad_rows: bool,
}

impl Source {
    pub(super) fn read(&self) -> Result<Log, Failure> {
        let read = if self.skip_bad_rows { log::read_skipping_bad_rows } else { log::read };
        read(&self.log).map_err(|error| match error.line() {
            Some(_) if error.remedy().starts_with("mend") => {
                Failure::usage(format!("{error}; or give --skip-bad-rows"))
            }
            _ => error.into(),
        })
    }

    pub(super) fn name(&self) -> String {
        self.log.file_name().unwrap_or(self.log.as_os_str()).to_string_lossy().into_owned()
    }
}

//! A batch script that the user has written: [`UserScript`].

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Options, directives};
use crate::Error;

/// Slurm's own limit, unless the site has raised it.
const LARGEST: u64 = 4 << 20;

const SHELLS: [&str; 7] = ["bash", "sh", "dash", "zsh", "ksh", "csh", "tcsh"];

#[derive(Clone, Debug)]
pub(super) struct UserScript {
    pub(super) path: PathBuf,
    pub(super) text: Vec<u8>,
}

/// Whether the file starts as a batch script does, or has the lines of one.
pub fn is_script(path: &Path) -> bool {
    read(path).is_ok_and(|text| text.starts_with(b"#!") || has_directives(&text))
}

fn has_directives(text: &[u8]) -> bool {
    text.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"#SBATCH"))
}

/// A program may be a pipe or a device by mistake, which must not be waited for.
fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    if path.metadata()?.is_file() {
        File::open(path)?.take(LARGEST + 1).read_to_end(&mut text)?;
    }
    Ok(text)
}

impl UserScript {
    /// The script at `path`, which must be one that `sbatch` would take.
    pub(super) fn open(path: &Path) -> Result<Self, Error> {
        let text = read(path).map_err(Error::of(format!("read {path:?}")))?;
        let fault = if text.len() as u64 > LARGEST {
            Some(("it is larger than 4 MiB", "keep its data in a file of their own"))
        } else if text.windows(2).any(|pair| pair == b"\r\n") {
            Some(("its lines end as on Windows", "convert it with `dos2unix`"))
        } else if !text.starts_with(b"#!") {
            Some((
                "it does not start with `#!`",
                "make its first line `#!/bin/bash`, with nothing before that",
            ))
        } else {
            None
        };
        match fault {
            Some((cause, remedy)) => Err(Error::Invalid(format!(
                "{path:?} is no batch script: {cause}\n  help: {remedy}"
            ))),
            None => Ok(Self { path: path.to_owned(), text }),
        }
    }

    /// The script with `#SBATCH` lines that `command` runs in `place`, by itself or through a shell, and the
    /// position of its name in the command.
    pub(super) fn run_by(command: &[OsString], place: &Path) -> Option<(usize, Self)> {
        let program = Path::new(command.first()?);
        let is_shell = SHELLS.iter().any(|shell| program.file_name() == Some(shell.as_ref()));
        let mut at = usize::from(is_shell);
        while let Some(option) = command.get(at)?.as_bytes().strip_prefix(b"-").filter(|_| is_shell)
        {
            match option {
                [b'-', ..] => at += 1,
                _ if option.contains(&b'c') => return None,
                // As in `-euo pipefail`.
                _ => at += 1 + usize::from(option.ends_with(b"o")),
            }
        }
        let path = place.join(&command[at]);
        let text = read(&path).ok().filter(|text| has_directives(text))?;
        (is_shell || text.starts_with(b"#!")).then_some((at, Self { path, text }))
    }

    /// What its first line names: a program, and at most one argument, as the kernel reads it.
    pub(super) fn interpreter(&self) -> Vec<OsString> {
        let line = self.text[2..].split(|&byte| byte == b'\n').next().unwrap_or_default();
        let words = line.trim_ascii().splitn(2, u8::is_ascii_whitespace);
        words.map(|word| OsStr::from_bytes(word.trim_ascii()).to_owned()).collect()
    }

    /// The options in its `#SBATCH` lines, and a warning for each line that cannot hold.
    pub(super) fn options(&self) -> Result<(Options, Vec<String>), Error> {
        let path = &self.path;
        let mut options = directives::options(&self.text)
            .map_err(|cause| Error::Invalid(format!("in {path:?}, {cause}")))?;
        let mut warnings = Vec::new();
        if options.has("signal") {
            options.remove("signal");
            warnings.push(format!(
                "--signal in {path:?} has no effect, since qoe stops the job in time itself; --margin says when"
            ));
        }
        if let Some(line) = directives::of_another_system(&self.text) {
            warnings.push(format!(
                "line {line} of {path:?} has no effect; write it as an #SBATCH line"
            ));
        }
        Ok((options, warnings))
    }
}

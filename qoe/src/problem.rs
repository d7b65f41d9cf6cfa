//! What a run is computing, so that it never resumes the checkpoint of something else: [`Problem`].

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

/// It is stored with each checkpoint, and its hashes name folders and finished runs. So its JSON
/// form, and what the hashes are taken of, must stay as they are.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Problem {
    /// Empty if there are parameters.
    pub(crate) arguments: Vec<String>,
    pub(crate) parameters: BTreeMap<String, String>,
    pub(crate) inputs: Vec<Input>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Input {
    pub(crate) path: String,
    /// `None` for a pipe or a device, which reading would use up.
    pub(crate) contents: Option<String>,
}

impl Input {
    pub(crate) fn read(path: &Path) -> io::Result<Self> {
        let contents = path.metadata()?.is_file().then(|| fingerprint(path)).transpose()?;
        Ok(Self { path: text(path.as_os_str()), contents })
    }
}

/// XXH3-128 of a file.
pub(crate) fn fingerprint(path: &Path) -> io::Result<String> {
    let mut hasher = Xxh3::new();
    io::copy(&mut io::BufReader::with_capacity(1 << 16, File::open(path)?), &mut hasher)?;
    Ok(format!("{:032x}", hasher.digest128()))
}

/// Text that differs wherever the bytes do.
fn text(argument: &OsStr) -> String {
    argument
        .to_str()
        .map_or_else(|| argument.as_encoded_bytes().escape_ascii().to_string(), str::to_owned)
}

/// Leaves out `flags`, and `options` with their values, as `--name value`, `--name=value` or `-nvalue`.
pub(crate) fn defining_arguments(
    all: &[OsString],
    flags: &[String],
    options: &[String],
) -> Vec<String> {
    let has_value = |argument: &str, option: &String| {
        let is_short = option.len() == 2 && option.starts_with('-');
        argument.strip_prefix(option.as_str()).is_some_and(|rest| is_short || rest.starts_with('='))
    };
    let (mut kept, mut all) = (Vec::new(), all.iter().map(|argument| text(argument)));
    while let Some(argument) = all.next() {
        if argument == "--" {
            kept.extend([argument].into_iter().chain(&mut all));
        } else if options.contains(&argument) {
            all.next();
        } else if !flags.contains(&argument)
            && !options.iter().any(|option| has_value(&argument, option))
        {
            kept.push(argument);
        }
    }
    kept
}

impl Problem {
    /// Names the default folder. An input counts by its path, so that a changed file meets the
    /// checkpoints of the old one and is refused, and does not start afresh unnoticed.
    pub(crate) fn folder_key(&self) -> u64 {
        let paths: Vec<&String> = self.inputs.iter().map(|input| &input.path).collect();
        hash(&(&self.arguments, &self.parameters, paths))
    }

    /// Equal for problems with no [`differences`](Self::differences).
    pub(crate) fn digest(&self) -> String {
        let contents: Vec<_> = self.inputs.iter().map(|input| &input.contents).collect();
        format!("{:016x}", hash(&(&self.arguments, &self.parameters, contents)))
    }

    /// How this differs from the `saved` problem, in words. An input may have moved.
    pub(crate) fn differences(&self, saved: &Self) -> Vec<String> {
        let mut found = Vec::new();
        if self.arguments != saved.arguments {
            let (was, now) = (saved.arguments.join(" "), self.arguments.join(" "));
            found.push(match was == now {
                true => format!(
                    "the arguments were {:?} and are now {:?}",
                    saved.arguments, self.arguments
                ),
                false => format!("the arguments were {was:?} and are now {now:?}"),
            });
        }
        for name in self.parameters.keys().chain(saved.parameters.keys()).collect::<BTreeSet<_>>() {
            let show = |problem: &Self| {
                problem.parameters.get(name).map_or("not set", String::as_str).to_owned()
            };
            if self.parameters.get(name) != saved.parameters.get(name) {
                found.push(format!("{name} was {} and is now {}", show(saved), show(self)));
            }
        }
        if self.inputs.len() != saved.inputs.len() {
            let (was, now) = (saved.inputs.len(), self.inputs.len());
            found.push(format!("there were {was} input files and are now {now}"));
        }
        for (now, was) in
            self.inputs.iter().zip(&saved.inputs).filter(|(now, was)| now.contents != was.contents)
        {
            found.push(match now.path == was.path {
                true => format!("the input file {:?} has changed", now.path),
                false => format!("the input file {:?} differs from {:?}", now.path, was.path),
            });
        }
        found
    }
}

fn hash(value: &impl Serialize) -> u64 {
    xxh3_64(&serde_json::to_vec(value).expect("all keys are strings"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(line: &str) -> String {
        let all: Vec<OsString> = line.split(' ').map(OsString::from).collect();
        defining_arguments(&all, &["-v".into()], &["--threads".into(), "-j".into()]).join(" ")
    }

    #[test]
    fn ignored_arguments_go_in_every_spelling_and_others_stay() {
        assert_eq!(kept("--threads 4 a --threads=2 -j 3 -j8 -v b"), "a b");
        assert_eq!(
            kept("--threads-per-rank 4 -vv -- --threads 2"),
            "--threads-per-rank 4 -vv -- --threads 2"
        );
    }

    #[test]
    fn a_moved_input_is_the_same_problem_and_a_changed_one_keeps_its_folder() {
        let with = |path: &str, contents: &str| Problem {
            inputs: vec![Input { path: path.into(), contents: Some(contents.into()) }],
            ..Problem::default()
        };
        let (saved, moved, changed) = (with("a", "1"), with("b", "1"), with("a", "2"));
        assert_eq!((moved.differences(&saved), moved.digest()), (vec![], saved.digest()));
        assert_eq!(changed.differences(&saved), [r#"the input file "a" has changed"#]);
        assert_eq!(changed.folder_key(), saved.folder_key());
        assert_ne!(changed.digest(), saved.digest());
    }

    #[test]
    fn the_folder_of_a_stored_run_keeps_its_name() {
        let problem =
            Problem { arguments: vec!["--size".into(), "8".into()], ..Problem::default() };
        assert_eq!(problem.folder_key(), xxh3_64(br#"[["--size","8"],{},[]]"#));
    }
}

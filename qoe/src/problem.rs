//! What a run is computing, so that it never resumes the checkpoint of something else: [`Problem`].

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::inputs::paths_in;
use crate::observe::name_of;

/// What the command line and the program say of it. What the program has read is [beside](crate::inputs) it.
///
/// It is stored with each checkpoint, and its hash names a folder. So its JSON form, and what the hash is
/// taken of, must stay as they are.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Problem {
    pub(crate) arguments: Vec<String>,
    pub(crate) parameters: BTreeMap<String, String>,
    pub(crate) inputs: Vec<Input>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Input {
    path: String,
    /// The [`fingerprint`], in format 1 alone.
    contents: Option<String>,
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
) -> Vec<OsString> {
    let has_value = |argument: &str, option: &String| {
        let is_short = option.len() == 2 && option.starts_with('-');
        argument.strip_prefix(option.as_str()).is_some_and(|rest| is_short || rest.starts_with('='))
    };
    let (mut kept, mut all) = (Vec::new(), all.iter().cloned());
    while let Some(argument) = all.next() {
        let word = text(&argument);
        if word == "--" {
            kept.extend([argument].into_iter().chain(&mut all));
        } else if options.contains(&word) {
            all.next();
        } else if !flags.contains(&word) && !options.iter().any(|option| has_value(&word, option)) {
            kept.push(argument);
        }
    }
    kept
}

/// How a problem differs from a saved one.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Changes {
    /// In words.
    pub(crate) differences: Vec<String>,
    /// The files that have other names now, which is no difference if their contents are the same.
    pub(crate) moves: BTreeMap<PathBuf, PathBuf>,
}

impl From<&Problem> for rt_control::event::Problem {
    fn from(Problem { arguments, parameters, inputs }: &Problem) -> Self {
        let inputs = inputs.iter().flat_map(serde_json::to_value).collect();
        Self { arguments: arguments.clone(), parameters: parameters.clone(), inputs }
    }
}

impl Problem {
    pub(crate) fn new(
        arguments: &[OsString],
        parameters: BTreeMap<String, String>,
        inputs: &[PathBuf],
    ) -> Self {
        let inputs =
            inputs.iter().map(|path| Input { path: text(path.as_os_str()), contents: None });
        let arguments = arguments.iter().map(|argument| text(argument)).collect();
        Self { arguments, parameters, inputs: inputs.collect() }
    }

    /// The same, with the paths into the folder `home` given from there, so that it can move.
    pub(crate) fn within(&self, home: &Path) -> Self {
        let Some(home) = home.to_str().filter(|home| home.len() > 1).map(|home| format!("{home}/"))
        else {
            return self.clone();
        };
        let shorten = |word: &String| match word.split_once(&home) {
            Some((before, path)) if before.is_empty() || before.ends_with('=') => {
                [before, path].concat()
            }
            _ => word.clone(),
        };
        let input =
            |input: &Input| Input { path: shorten(&input.path), contents: input.contents.clone() };
        Self {
            arguments: self.arguments.iter().map(shorten).collect(),
            parameters: self.parameters.clone(),
            inputs: self.inputs.iter().map(input).collect(),
        }
    }

    /// As format 1 has it: with each input read in full, and with no arguments beside parameters.
    pub(crate) fn in_format_1(&self) -> Self {
        let read = |Input { path, .. }: &Input| Input {
            path: path.clone(),
            contents: Some(Path::new(path))
                .filter(|path| path.is_file())
                .and_then(|it| fingerprint(it).ok()),
        };
        let (arguments, parameters) = (self.naming_arguments().to_vec(), self.parameters.clone());
        Self { arguments, parameters, inputs: self.inputs.iter().map(read).collect() }
    }

    /// What a record of version 1 has of a finished problem.
    pub(crate) fn digest_in_format_1(&self) -> String {
        let Self { arguments, parameters, inputs } = self.in_format_1();
        let contents: Vec<_> = inputs.iter().map(|input| &input.contents).collect();
        format!("{:016x}", hash(&(arguments, parameters, contents)))
    }

    /// Parameters name the folder in the place of the arguments.
    fn naming_arguments(&self) -> &[String] {
        if self.parameters.is_empty() { &self.arguments } else { &[] }
    }

    /// Names the default folder. An input counts by its path, so that a changed file meets the
    /// checkpoints of the old one and is refused, and does not start afresh unnoticed.
    pub(crate) fn folder_key(&self) -> u64 {
        let paths: Vec<&String> = self.inputs.iter().map(|input| &input.path).collect();
        hash(&(self.naming_arguments(), &self.parameters, paths))
    }

    /// `was_read` tells the files whose contents are known from the `saved` problem's time.
    pub(crate) fn changes(&self, saved: &Self, was_read: impl Fn(&Path) -> bool) -> Changes {
        let mut found = Changes::default();
        let moved = |(was, now): (&String, &String)| {
            let mut paths = paths_in(was.as_ref()).zip(paths_in(now.as_ref()));
            let before =
                |word: &str, path: &Path| word[..word.len() - path.as_os_str().len()].to_owned();
            let (from, to) = paths.find(|(from, to)| {
                before(was, from) == before(now, to) && was_read(&name_of(from))
            })?;
            Some((name_of(from), name_of(to)))
        };
        let pairs = saved.arguments.iter().zip(&self.arguments).filter(|(was, now)| was != now);
        match pairs.map(moved).collect::<Option<_>>() {
            Some(moves) if self.arguments.len() == saved.arguments.len() => found.moves = moves,
            _ => found.differences.push(self.other_arguments(saved)),
        }
        for name in self.parameters.keys().chain(saved.parameters.keys()).collect::<BTreeSet<_>>() {
            let show = |problem: &Self| {
                problem.parameters.get(name).map_or("not set", String::as_str).to_owned()
            };
            if self.parameters.get(name) != saved.parameters.get(name) {
                found.differences.push(format!(
                    "{name} was {} and is now {}",
                    show(saved),
                    show(self)
                ));
            }
        }
        if self.inputs.len() != saved.inputs.len() {
            let (was, now) = (saved.inputs.len(), self.inputs.len());
            found.differences.push(format!("there were {was} input files and are now {now}"));
        }
        for (now, was) in self.inputs.iter().zip(&saved.inputs) {
            if now.contents != was.contents {
                found.differences.push(format!("the input file {:?} has changed", now.path));
            } else if now.path != was.path {
                found.moves.insert(name_of(was.path.as_ref()), name_of(now.path.as_ref()));
            }
        }
        found
    }

    fn other_arguments(&self, saved: &Self) -> String {
        let (was, now) = (saved.arguments.join(" "), self.arguments.join(" "));
        match was == now {
            true => {
                format!("the arguments were {:?} and are now {:?}", saved.arguments, self.arguments)
            }
            false => format!("the arguments were {was:?} and are now {now:?}"),
        }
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
        defining_arguments(&all, &["-v".into()], &["--threads".into(), "-j".into()])
            .join(" ".as_ref())
            .into_string()
            .unwrap()
    }

    #[test]
    fn ignored_arguments_go_in_every_spelling_and_others_stay() {
        assert_eq!(kept("--threads 4 a --threads=2 -j 3 -j8 -v b"), "a b");
        assert_eq!(
            kept("--threads-per-rank 4 -vv -- --threads 2"),
            "--threads-per-rank 4 -vv -- --threads 2"
        );
    }

    fn of(line: &str) -> Problem {
        Problem::new(&Vec::from_iter(line.split(' ').map(OsString::from)), BTreeMap::new(), &[])
    }

    #[test]
    fn only_a_file_that_was_read_may_have_another_name() {
        let changes = |now| of(now).changes(&of("--mesh=a -ia out"), |name| name == "a");
        let moves = BTreeMap::from([("a".into(), "b".into())]);
        assert_eq!(changes("--mesh=b -ib out"), Changes { differences: vec![], moves });
        for other in ["--grid=a -ia out", "--mesh=a -ia other", "--mesh=a -ia out more"] {
            assert_eq!(changes(other).differences.len(), 1, "{other}");
        }
    }

    #[test]
    fn paths_into_the_working_folder_move_with_it() {
        assert_eq!(
            of("/a/b/x --y=/a/b/y /c/a/b/z /a/bb").within("/a/b".as_ref()),
            of("x --y=y /c/a/b/z /a/bb")
        );
    }

    #[test]
    fn the_folder_of_a_stored_run_keeps_its_name() {
        let problem =
            Problem { arguments: vec!["--size".into(), "8".into()], ..Problem::default() };
        assert_eq!(problem.folder_key(), xxh3_64(br#"[["--size","8"],{},[]]"#));
    }
}

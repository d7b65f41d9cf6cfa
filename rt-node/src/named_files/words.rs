//! The words of a command that say what it computes, each with the file that it may name: [`Word`].

use std::collections::HashSet;
use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use rt_policy::recipe::CommandLine;
use serde::{Deserialize, Serialize};

use super::shell;
use crate::{program, run_folder};

/// Programs whose first argument is a script. A version may follow the name.
const INTERPRETERS: [&str; 10] =
    ["sh", "bash", "dash", "zsh", "python", "perl", "ruby", "julia", "Rscript", "node"];

/// The value that a job will find in a variable.
pub(crate) type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Word {
    pub(crate) text: String,
    /// The `--mesh=` of `--mesh=wing.msh`, or the `<` of standard input.
    pub(crate) prefix: String,
    /// The rest, as a path. One within the working folder is relative, and so holds when that has moved.
    pub(crate) path: PathBuf,
    pub(crate) is_program: bool,
    /// Whether the job is not expected to write that file, as for its own program, script and standard input.
    pub(crate) is_only_read: bool,
}

/// The words of `command`, which runs in the working folder. Those of launchers are left out.
pub(crate) fn words_of(command: &CommandLine, variables: Variables<'_>) -> Vec<Word> {
    let mut reader = Reader { variables, folder: PathBuf::new(), words: Vec::new() };
    reader.add_command(&command.words, true);
    if let Some(stdin) = &command.stdin {
        let path = run_folder::relative(stdin.as_ref(), "".as_ref());
        reader.words.push(Word { path, ..reader.stdin(stdin, true) });
    }
    // As in `sort <rows >new && mv new rows`.
    let others = reader.words.iter().filter(|word| !word.is_only_read && !word.is_program);
    let others = HashSet::<PathBuf>::from_iter(others.map(|word| word.path.clone()));
    reader.words.iter_mut().for_each(|word| word.is_only_read &= !others.contains(&word.path));
    reader.words
}

struct Reader<'a> {
    variables: Variables<'a>,
    /// Where a line for the shell has gone by `cd`.
    folder: PathBuf,
    words: Vec<Word>,
}

impl Reader<'_> {
    /// Unless it `is_first` in its line, an earlier command may make any of its files.
    fn add_command(&mut self, words: &[String], is_first: bool) {
        let whole = CommandLine { words: words.to_vec(), ..CommandLine::default() };
        let words = &words[whole.launched(|word| self.locate(word).is_some())..];
        if let Some(line) = shell_line(words) {
            return self.add_line(line, is_first);
        }
        let Some((program, arguments)) = words.split_first() else { return };
        let path = self.locate(program).map(|path| within_project(&path)).unwrap_or_default();
        self.words.push(Word { path, is_program: true, ..self.word("", program, is_first) });

        let script = script_among(program, arguments).filter(|_| is_first);
        for (at, argument) in arguments.iter().enumerate() {
            let is_file = self.folder.join(argument).is_file();
            let value = argument.find('=').filter(|_| !is_file).map_or(0, |sign| sign + 1);
            let (prefix, value) = argument.split_at(value);
            self.words.push(self.word(prefix, value, script == Some(at)));
        }
    }

    fn add_line(&mut self, line: &str, mut is_first: bool) {
        let line = match (self.variables)("QOE_INDEX") {
            Some(index) => line.replace("${QOE_INDEX}", &index).replace("$QOE_INDEX", &index),
            None => line.to_owned(),
        };
        for command in shell::commands(&line) {
            if let [cd, folder] = &command.words[..]
                && cd == "cd"
            {
                self.folder.push(folder);
                continue;
            }
            self.add_command(&command.words, is_first);
            let stdin = command.stdin.map(|file| self.stdin(&file, is_first));
            self.words.extend(stdin);
            is_first = false;
        }
    }

    fn stdin(&self, file: &str, is_only_read: bool) -> Word {
        self.word("<", file, is_only_read)
    }

    fn word(&self, prefix: &str, value: &str, is_only_read: bool) -> Word {
        Word {
            text: format!("{prefix}{value}"),
            prefix: prefix.to_owned(),
            path: within_project(&self.folder.join(value)),
            is_program: false,
            is_only_read,
        }
    }

    fn locate(&self, program: &str) -> Option<PathBuf> {
        let path = (self.variables)("PATH");
        program::locate(program.as_ref(), &self.folder, path.as_deref().map(OsStr::new)).ok()
    }
}

/// The line of a command such as `sh -c LINE` or `bash -lc LINE`.
fn shell_line(words: &[String]) -> Option<&str> {
    let [shell, flags, line] = words else { return None };
    let is_shell = ["sh", "bash"].contains(&shell.rsplit('/').next()?);
    (is_shell && flags.starts_with('-') && flags.ends_with('c')).then_some(line)
}

/// The place of the script among the `arguments` of an interpreter.
fn script_among(program: &str, arguments: &[String]) -> Option<usize> {
    let name = program.rsplit('/').next()?.trim_end_matches(|c: char| c == '.' || c.is_numeric());
    let at = arguments.iter().position(|word| !word.starts_with('-'));
    at.filter(|_| INTERPRETERS.contains(&name))
}

fn within_project(path: &Path) -> PathBuf {
    let here = env::current_dir().unwrap_or_default();
    // What a shell puts for `$PWD` may lead through a link.
    let is_here =
        |above: &&Path| above.is_absolute() && above.canonicalize().is_ok_and(|real| real == here);
    let base = path.ancestors().find(is_here).unwrap_or(".".as_ref());
    path.strip_prefix(base).unwrap_or(path).to_owned()
}

#[test]
fn the_files_of_a_line_are_found_behind_launchers_and_in_other_folders() {
    let line = "cd a && nice -n 5 sh -e run.sh --in=case-$QOE_INDEX >log; sort <rows";
    let words = ["bash", "-lc", line].map(str::to_owned).into();
    let variables = |name: &str| (name == "QOE_INDEX").then(|| "7".to_owned());
    let words = words_of(&CommandLine { words, ..CommandLine::default() }, &variables);
    let arguments = words.iter().filter(|word| !word.is_program);
    assert_eq!(
        Vec::from_iter(arguments.map(|word| (word.path.to_str().unwrap(), word.is_only_read))),
        [("a/-e", false), ("a/run.sh", true), ("a/case-7", false), ("a/rows", false)]
    );
}

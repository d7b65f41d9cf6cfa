//! A user's command, and where its program and its options are: [`CommandLine`].

use std::sync::LazyLock;

use regex::Regex;

/// Programs that run another, which is among their arguments.
const LAUNCHERS: [&str; 13] = [
    "mpirun*", "mpiexec*", "orterun", "srun", "aprun", "ibrun", "env", "nice", "nohup", "numactl",
    "stdbuf", "taskset", "time",
];

/// Their options whose value is a name, and so may be that of a program.
const NAMING: [&str; 8] = ["-J", "--job-name", "-o", "--output", "-e", "--error", "-A", "-p"];

/// Their words by which the program runs in another folder, or beside other programs.
const DIVERTING: [&str; 7] = ["-C", "-D", "--chdir", "-wdir", "--wdir", "-wd", "--multi-prog"];

/// The words of a command. A simple line for the shell is taken apart, so that it counts as they do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CommandLine {
    /// The program, perhaps behind a launcher, and its arguments.
    pub words: Vec<String>,
    /// The file that is its standard input.
    pub stdin: Option<String>,
    /// Where the line sends its standard output.
    pub output: Option<Redirection>,
}

/// A `>` or `>>` in a line for the shell.
#[derive(Clone, Debug, PartialEq)]
pub struct Redirection {
    /// The file.
    pub file: String,
    /// Whether it is added to, also at a first start.
    pub appends: bool,
    /// Whether standard error goes there too.
    pub has_errors: bool,
}

fn is_named(word: &str, names: &[impl AsRef<str>]) -> bool {
    let word = word.rsplit('/').next().unwrap_or(word);
    names.iter().map(AsRef::as_ref).any(|name| match name.strip_suffix('*') {
        Some(start) => word.starts_with(start),
        None => word == name,
    })
}

/// `-1` is a value.
fn is_option(word: &str) -> bool {
    word.starts_with('-') && word.parse::<f64>().is_err()
}

impl CommandLine {
    /// The command of these `words`, whose standard input is the file `stdin`.
    pub fn new(words: Vec<String>, stdin: Option<String>) -> Self {
        let whole = Self { words, stdin, output: None };
        match whole.shell_line().and_then(Self::of_simple_line) {
            Some(parts) => Self { stdin: parts.stdin.or(whole.stdin), ..parts },
            None => whole,
        }
    }

    /// The line, if the command is one for a shell.
    pub(super) fn shell_line(&self) -> Option<&str> {
        match &self.words[..] {
            [shell, flag, line] if is_named(shell, &["sh", "bash"]) && flag == "-c" => Some(line),
            _ => None,
        }
    }

    /// A simple line is one command in which the shell would expand nothing.
    fn of_simple_line(line: &str) -> Option<Self> {
        static SIMPLE: LazyLock<Regex> = LazyLock::new(|| {
            let (words, file) = (r#"[-\w./=,:+@%'" \t]"#, r"[-\w./=,:+@%]");
            let (input, output) = (format!(r"\s+<\s*({file}+)"), format!(r"\s+(>>?)\s*({file}+)"));
            Regex::new(&format!(r"^(?:exec\s+)?({words}+?)(?:{input})?(?:{output}(\s+2>&1)?)?$"))
                .expect("it is constant")
        });
        let parts = SIMPLE.captures(line.trim())?;
        let mut words = shlex::split(&parts[1])?;
        if words.first()?.contains('=') {
            words.insert(0, "env".to_owned());
        }
        let output = parts.get(4).map(|file| Redirection {
            file: file.as_str().to_owned(),
            appends: &parts[3] == ">>",
            has_errors: parts.get(5).is_some(),
        });
        // What goes to a device could not be tested.
        let is_readable = output.as_ref().is_none_or(|it| !it.file.starts_with("/dev/"));
        let stdin = parts.get(2).map(|file| file.as_str().to_owned());
        is_readable.then_some(Self { words, stdin, output })
    }

    /// The place of the program that has one of these `names`: the first word, or one behind a launcher.
    pub(super) fn find(&self, names: &[String]) -> Option<usize> {
        let words = &self.words;
        let is_program = |&at: &usize| {
            let is_behind =
                || is_named(&words[0], &LAUNCHERS) && !NAMING.contains(&&*words[at - 1]);
            is_named(&words[at], names) && (at == 0 || !words[at].contains('=') && is_behind())
        };
        (0..words.len()).find(is_program)
    }

    /// The place of the program that the command is for: the first word behind its launchers that `is_program`.
    pub fn launched(&self, is_program: impl Fn(&str) -> bool) -> usize {
        let words = &self.words;
        let is_launched = |&at: &usize| {
            let is_name = || NAMING.contains(&&*words[at - 1]);
            !is_named(&words[at], &LAUNCHERS) && (at == 0 || !is_name() && is_program(&words[at]))
        };
        (0..words.len()).find(is_launched).unwrap_or(0)
    }

    /// The word of a launcher by which the program at `at` runs elsewhere, or beside others.
    pub(super) fn diversion(&self, at: usize) -> Option<&str> {
        let diverts = |word: &&String| DIVERTING.contains(&word.split('=').next().unwrap_or(word));
        let beside = self.words.iter().find(|word| at > 0 && *word == ":");
        self.words[..at].iter().find(diverts).or(beside).map(String::as_str)
    }

    /// The value of the last option of these `names` after the word `at`. A flag has an empty one.
    pub(super) fn option(&self, at: usize, names: &[String]) -> Option<&str> {
        (at + 1..self.words.len()).rev().find_map(|index| {
            let word = &self.words[index];
            match word.split_once('=') {
                Some((name, value)) => names.iter().any(|it| it == name).then_some(value),
                None => names.contains(word).then(|| self.value_after(index).unwrap_or_default()),
            }
        })
    }

    fn value_after(&self, index: usize) -> Option<&str> {
        self.words.get(index + 1).map(String::as_str).filter(|word| !is_option(word))
    }

    /// Adds `words`, which are filled by `fill`, after the word `at`. An option that needs an unknown value
    /// is left out. One that the command has already is left as it is, unless the new one `overrules` it.
    pub(super) fn add(
        &mut self,
        at: usize,
        words: &[String],
        overrules: bool,
        fill: impl Fn(&str) -> Option<String>,
    ) {
        let own = self.words.len();
        let mut replaced = Vec::new();
        for group in words.chunk_by(|_, next| !is_option(next)) {
            let Some(group) = group.iter().map(|word| fill(word)).collect::<Option<Vec<_>>>()
            else {
                continue;
            };
            match (at + 1..own).find(|&index| is_option(&group[0]) && self.words[index] == group[0])
            {
                Some(_) if !overrules || group.len() == 1 => continue,
                Some(index) => {
                    replaced.extend(index..=index + usize::from(self.value_after(index).is_some()));
                }
                None => {}
            }
            self.words.extend(group);
        }
        let kept = std::mem::take(&mut self.words).into_iter().enumerate();
        self.words =
            kept.filter(|(at, _)| *at >= own || !replaced.contains(at)).map(|it| it.1).collect();
    }
}

//! Reads a jobs file, with the folders, policies and patterns that it refers to, and tells the arbiter
//! the time and the size of this machine.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::{self, Path, PathBuf};
use std::time::SystemTime;

use regex_automata::nfa::thompson::NFA;
use rt_core::{Bytes, Cores, Moment};
use rt_policy::share::{Amounts, JobSpec, JobsFile, Refusal, Surroundings, TimeZone};
use rt_policy::{Policy, PolicyError};

use crate::recipe::{self, Choice};
use crate::{Pattern, run_folder, stored};

/// The most that the different patterns of a file may take once compiled, which bounds the time of that.
const ALL_PATTERNS: Bytes = Bytes::mib(48);

/// Reads the jobs file at `path`. Paths in it are from its folder, and come out absolute.
///
/// # Errors
/// If it cannot be read or is invalid, or if that holds for something that it refers to.
pub fn load(path: &Path) -> Result<JobsFile, PolicyError> {
    match File::open(path) {
        Ok(file) => read(path, file),
        Err(error) => read(path, Unreadable(error.to_string())),
    }
}

/// As [`load`], with the content from `source`.
///
/// # Errors
/// As for [`load`].
pub fn read(path: &Path, source: impl Read) -> Result<JobsFile, PolicyError> {
    // The folder of a pipe, such as `/dev/stdin`, is no place to run in.
    let is_stored = path.is_file() && !path.starts_with("/dev");
    let base = path.parent().filter(|_| is_stored).unwrap_or(Path::new(""));
    JobsFile::read(&path.to_string_lossy(), source, &Here::new(base))
}

/// A job from the options of a command, as for [`JobSpec::parse_flags`]. Paths are from the working folder.
///
/// # Errors
/// As for the same in a file.
pub fn job_from_flags(flags: &[(&str, &str)], command: &[String]) -> Result<JobSpec, PolicyError> {
    JobSpec::parse_flags(flags, command, &Here::new(Path::new("")))
}

/// Digests of what a job computes: with its paths as they are, and as seen from the `folder` that holds its
/// logs. The second stays the same when a project is moved with that folder.
pub(crate) fn work_digests(spec: &JobSpec, folder: &Path) -> [u64; 2] {
    let digest = |dir: PathBuf, stdin: Option<PathBuf>| match stdin {
        // As a release without `stdin` has stored it.
        None => stored::digest(&(&spec.command, dir, &spec.env)),
        Some(stdin) => stored::digest(&(&spec.command, dir, &spec.env, stdin)),
    };
    let moved = |path: &PathBuf| run_folder::relative(path, folder);
    [
        digest(spec.dir.clone(), spec.stdin.clone()),
        digest(moved(&spec.dir), spec.stdin.as_ref().map(moved)),
    ]
}

/// The wall time, as the arbiter counts it.
pub fn now() -> Moment {
    Moment::ORIGIN + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// The time zone of `TZ` or of this machine, or else UTC.
pub fn zone() -> TimeZone {
    TimeZone::system()
}

/// The budget where a file names none: all the CPU that this process may use, and 90% of the free
/// memory, within what Slurm has allocated. What cannot be read counts as one core and 1 GiB.
pub fn machine() -> Amounts {
    let allocated = rt_host::slurm_allocation();
    let cpu = rt_host::available_cpu().or(Cores::new(1.0)).unwrap_or_default();
    let memory = [rt_host::free_memory(), allocated.memory].into_iter().flatten().min();
    Amounts::new(
        allocated.cpu.filter(|allocated| *allocated < cpu).unwrap_or(cpu),
        memory.map_or(Bytes::mib(1024), |free| free.scale(0.9)),
    )
}

/// Lets a file that cannot be opened be reported as one that cannot be read.
struct Unreadable(String);

impl Read for Unreadable {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::Error::other(self.0.clone()))
    }
}

/// Thousands of jobs may name the same policy and pattern, which are checked once.
struct Here<'a> {
    base: &'a Path,
    policies: RefCell<HashMap<PathBuf, Policy>>,
    patterns: RefCell<HashSet<String>>,
    recipes: RefCell<HashMap<String, Choice>>,
    pattern_bytes: Cell<u64>,
}

impl<'a> Here<'a> {
    fn new(base: &'a Path) -> Self {
        Self {
            base,
            policies: RefCell::default(),
            patterns: RefCell::default(),
            recipes: RefCell::default(),
            pattern_bytes: Cell::new(0),
        }
    }

    /// Gives the absolute path of what is `written`, and what `open` makes of it.
    fn find<T>(
        &self,
        what: &str,
        written: &str,
        open: impl FnOnce(&Path) -> io::Result<T>,
    ) -> Result<(PathBuf, T), Refusal> {
        let path = self.base.join(written);
        let found = path::absolute(&path).and_then(|path| {
            let path: PathBuf = path.components().collect();
            open(&path).map(|opened| (path, opened))
        });
        found.map_err(|error| {
            let remedy = if written.starts_with(['~', '$']) {
                "write the path out: `~` and variables are not expanded"
            } else {
                "name one that exists; a relative path is from the folder of the jobs file"
            };
            Refusal::new(format!("cannot use the {what} {path:?}: {error}"), remedy)
        })
    }
}

impl Surroundings for Here<'_> {
    fn folder(&self, written: &str) -> Result<PathBuf, Refusal> {
        let enter = |path: &Path| path.join(".").metadata();
        Ok(self.find("folder", written, enter)?.0)
    }

    fn policy(&self, written: &str) -> Result<(PathBuf, Policy), Refusal> {
        let (path, file) = self.find("policy", written, |path| File::open(path))?;
        if let Some(policy) = self.policies.borrow().get(&path) {
            return Ok((path, policy.clone()));
        }
        let policy = Policy::read(written, file).map_err(|error| {
            let line = error.line().map_or(String::new(), |line| format!(", line {line}"));
            Refusal::new(format!("in {written}{line}: {}", error.cause()), error.remedy())
        })?;
        self.policies.borrow_mut().insert(path.clone(), policy.clone());
        Ok((path, policy))
    }

    fn recipe(&self, written: &str) -> Result<Choice, Refusal> {
        let mut known = self.recipes.borrow_mut();
        if !known.contains_key(written) {
            known.insert(written.to_owned(), recipe::choose(written, self.base)?);
        }
        Ok(known[written].clone())
    }

    fn input(&self, written: &str) -> Result<PathBuf, Refusal> {
        let check = |path: &Path| match path.metadata()?.is_file() {
            true => Ok(()),
            false => Err(io::Error::other("it is no regular file, which each try could read")),
        };
        Ok(self.find("standard input", written, check)?.0)
    }

    fn pattern(&self, written: &str) -> Result<(), Refusal> {
        if !self.patterns.borrow_mut().insert(written.to_owned()) {
            return Ok(());
        }
        written.parse::<Pattern>().map_err(|error| {
            // The lines before the last draw the pattern again.
            let error = error.to_string();
            let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
            let remedy =
                r"write a regular expression in single quotes, such as 'step (\d+) of (\d+)'";
            Refusal::new(format!("this is no pattern for progress: {cause}"), remedy)
        })?;
        let syntax = regex_automata::util::syntax::Config::new().utf8(false);
        let compiled = NFA::compiler().syntax(syntax).build(written);
        self.pattern_bytes.update(|sum| sum + compiled.map_or(0, |it| it.memory_usage() as u64));
        if self.pattern_bytes.get() > ALL_PATTERNS.get() {
            let cause =
                format!("the patterns up to here take more than {ALL_PATTERNS} once compiled");
            return Err(Refusal::new(
                cause,
                r"let jobs share a pattern, and write `\S+` for the likes of `\w{50}`",
            ));
        }
        Ok(())
    }
}

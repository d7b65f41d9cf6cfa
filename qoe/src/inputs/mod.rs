//! The problem is what the program has read: [`Inputs`].
//!
//! Each checkpoint has digests of the variables, files and streams that were [seen](crate::observe) to be
//! read. A resumed run compares variables and files before the program runs. It compares streams, and
//! files that have gone, at the first safe point, when the program has read what there is now.

mod ambient;
mod compare;
mod digest;
mod folders;
mod hashing;
mod listed;
mod readings;
mod seen;
mod stepwise;
mod stream;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, poll};
use parking_lot::Mutex;

pub(crate) use self::ambient::is_file as is_ambient_file;
pub(crate) use self::compare::describe;
use self::compare::{Comparison, stamp};
use self::digest::short_digest;
use self::hashing::Hasher;
use self::readings::{Contents, Kind};
pub(crate) use self::readings::{Name, Readings};
use self::seen::{IS_SETTING_UP, MOST_FILES, SEEN, STANDARD_INPUT};
pub(crate) use self::seen::{
    is_setting_up, may_be_stream, note_absent, note_changed, note_listed, note_maybe_read,
    note_opened, note_read,
};
pub(crate) use self::stepwise::Stepwise;
use self::stream::{Heard, Stream};
use crate::observe::{self, descriptor_facts, name_of, path_of};

/// How long a start waits for large files that have been touched to be read.
const AT_THE_START: Duration = Duration::from_millis(300);

/// How long a stop waits for digests. Without one, a file that is touched afterwards is refused.
const AT_A_STOP: Duration = Duration::from_secs(5);

/// What the program has said to be no part of its problem.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ignored {
    pub(crate) variables: Vec<String>,
    pub(crate) files: Vec<PathBuf>,
}

/// Which variables and files count.
struct Scope {
    /// The digests of the variables as the process was given them, before it may have set its own.
    environment: BTreeMap<String, String>,
    ignored: Ignored,
}

impl Scope {
    fn has_variable(&self, name: &str) -> bool {
        !ambient::is_variable(name) && !self.ignored.variables.iter().any(|ignored| ignored == name)
    }

    fn has_file(&self, name: &Path) -> bool {
        !self.ignored.files.iter().any(|ignored| name.starts_with(ignored))
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.environment.get(name).cloned()
    }

    fn environment(&self) -> BTreeMap<String, String> {
        let counted = self.environment.iter().filter(|(name, _)| self.has_variable(name));
        counted.map(|(name, digest)| (name.clone(), listed::shortened(digest))).collect()
    }
}

pub(crate) struct Inputs {
    scope: Scope,
    hasher: Arc<Hasher>,
    streams: Mutex<BTreeMap<PathBuf, Heard>>,
    /// What is left to compare at the first safe point, if the run has resumed.
    missing: Mutex<Option<Vec<(PathBuf, Contents)>>>,
}

impl Inputs {
    /// `named` are the arguments that define the problem, and `declared` the program's own list.
    pub(crate) fn new(named: &[OsString], declared: &[PathBuf], mut ignored: Ignored) -> Self {
        let environment = std::fs::read("/proc/self/environ").unwrap_or_default();
        let variable = |entry: &[u8]| {
            let (name, value) = entry.split_at(entry.iter().position(|&byte| byte == b'=')?);
            Some((String::from_utf8_lossy(name).into_owned(), short_digest(value)))
        };
        let environment = environment.split(|&byte| byte == 0).filter_map(variable).collect();
        // A backtrace reads the executable, and a rebuilt one may resume.
        ignored.files.extend(std::env::current_exe());
        ignored.files = ignored.files.iter().map(|path| name_of(path)).collect();

        IS_SETTING_UP.store(true, Ordering::Relaxed);
        let logs = [libc::STDOUT_FILENO, libc::STDERR_FILENO].map(descriptor_facts);
        let is_log = |name: &Path| {
            let file = path_of(name).metadata().ok().map(|facts| (facts.dev(), facts.ino()));
            logs.iter().flatten().any(|log| Some((log.dev(), log.ino())) == file)
        };
        let mut seen = SEEN.lock();
        for name in
            named.iter().flat_map(|argument| files_named_by(argument)).filter(|name| !is_log(name))
        {
            seen.read(&name, stamp(&name), Kind::Named);
        }
        for name in declared.iter().map(|path| name_of(path)) {
            seen.read(&name, stamp(&name), Kind::Declared);
        }
        let scope = Scope { environment, ignored };
        Self { scope, hasher: Arc::default(), streams: Mutex::default(), missing: Mutex::default() }
    }

    /// Says that what the run's own folder holds is no input.
    pub(crate) fn ignore_folder(&mut self, dir: &Path) {
        self.scope.ignored.files.push(name_of(dir));
    }

    /// Whether a finished run has read just what is there now. Large files that have been touched are
    /// read only if the answer must be `sure`.
    pub(crate) fn are_those_of(&self, finished: &Readings, must_be_sure: bool) -> bool {
        let found = Comparison::of(finished, &self.scope, |_| false);
        let is_sure = || {
            finished.can_be_checked()
                && found.doubtful.iter().all(|it| it.resolve(|| true).is_none())
        };
        found.differences.is_empty() && (!must_be_sure || is_sure())
    }

    /// Takes over the readings of a checkpoint, and gives the differences that show at once.
    /// `written` are the files that the job has written to.
    pub(crate) fn resume(&self, saved: &Readings, written: &BTreeSet<PathBuf>) -> Vec<String> {
        let mut seen = SEEN.lock();
        written.iter().for_each(|name| _ = seen.disown(name));
        let mut found = Comparison::of(saved, &self.scope, |name| seen.written.contains(name));
        for (name, reading) in found.same {
            if reading.contents.as_ref().is_some_and(|contents| contents.digest.is_none()) {
                seen.unhashed.push_back(name.clone());
            }
            seen.files.insert(name, reading);
        }
        found.changed.iter().for_each(|(name, kind)| seen.add(name, stamp(name), *kind));
        saved.folders.iter().for_each(|entries| seen.list(&entries.folder.path()));
        drop(seen);
        saved.variables.keys().for_each(|name| observe::note_variable(name.as_bytes()));
        *self.streams.lock() =
            saved.streams.iter().map(|(name, heard)| (name.path(), heard.clone())).collect();
        *self.missing.lock() = Some(found.missing);
        self.hasher.check(found.doubtful);
        if found.differences.is_empty() {
            found.differences = self.hasher.differences(AT_THE_START);
        }
        found.differences
    }

    /// Whether large files are still being compared, during which nothing is committed.
    pub(crate) fn has_doubts(&self) -> bool {
        self.hasher.has_doubts()
    }

    /// The differences that reading large files has shown, so far or in the end.
    pub(crate) fn late_differences(&self, waits: bool) -> Vec<String> {
        self.hasher.wake();
        self.hasher.differences(if waits { Duration::MAX } else { Duration::ZERO })
    }

    /// The program has set a stage up. Gives the differences that only this shows.
    pub(crate) fn end_set_up(&self) -> Vec<String> {
        let Some(missing) = self.missing.lock().take() else {
            seen::end_set_up();
            return Vec::new();
        };
        let standard = Path::new(STANDARD_INPUT);
        let was_read_whole = self.streams.lock().get(standard).is_some_and(Heard::has_ended);
        if was_read_whole && !SEEN.lock().streams.contains_key(standard) {
            // The program reads it only to make its first state.
            let stream = read_standard_input();
            SEEN.lock().streams.extend(stream.map(|stream| (standard.to_owned(), stream)));
        }
        seen::end_set_up();
        if !missing.is_empty() {
            self.hasher.await_digests(Duration::MAX);
        }
        let seen = SEEN.lock();
        let mut differences = Vec::new();
        for (name, was) in self.streams.lock().iter() {
            let is_a_file_now = seen.files.contains_key(name);
            if is_a_file_now
                || seen.streams.get(name).is_some_and(|now| now.heard.differs_from(was))
            {
                differences.push(format!("{} has changed", describe(name)));
            }
        }
        let present =
            || seen.files.iter().filter_map(|(name, it)| Some((name, it.contents.as_ref()?)));
        for (name, was) in missing.iter().filter(|(name, _)| !seen.written.contains(name)) {
            if present().any(|(_, now)| now.digest.is_some() && now.digest == was.digest) {
                continue;
            }
            // One from elsewhere may have been a library's, on another node.
            match present().find(|(other, _)| other.file_name() == name.file_name()) {
                Some((other, _)) => {
                    differences.push(format!("{} differs from {name:?}", describe(other)))
                }
                None if name == standard => {
                    differences.push("standard input was a file, and is not now".into())
                }
                None if name.is_relative() => {
                    differences.push(format!("{} is gone", describe(name)))
                }
                None => {}
            }
        }
        differences
    }

    pub(crate) fn begin_set_up(&self) {
        IS_SETTING_UP.store(true, Ordering::Relaxed);
    }

    /// The program reads this file through `Runtime::input`.
    pub(crate) fn stream(&self, path: &Path) {
        let name = name_of(path);
        SEEN.lock().read(&name, stamp(&name), Kind::Streamed);
    }

    /// How far a program in C or Fortran has read the inputs that it has open.
    pub(crate) fn offsets(&self) -> stepwise::Offsets {
        let open = SEEN.lock().open_files();
        let counted = open.into_iter().filter(|(name, _)| self.scope.has_file(name));
        counted.filter_map(|(name, it)| Some((name, observe::offset_in(it)?))).collect()
    }

    /// Whether there are more files than are followed.
    pub(crate) fn overflow(&self) -> Option<usize> {
        (SEEN.lock().files.len() >= MOST_FILES).then_some(MOST_FILES)
    }

    pub(crate) fn readings(&self, is_stopping: bool) -> Readings {
        if is_stopping {
            self.hasher.await_digests(AT_A_STOP);
        }
        let variables =
            observe::variables().into_iter().filter(|name| self.scope.has_variable(name));
        let mut streams = self.streams.lock().clone();
        let mut seen = SEEN.lock();
        streams
            .extend(seen.streams.iter().map(|(name, stream)| (name.clone(), stream.heard.clone())));
        // Something that we cannot see writes these, such as a child process.
        seen.files.retain(|name, reading| {
            reading.kind > Kind::Named
                || reading.contents.as_ref().map(|it| it.stamp) == stamp(name)
        });
        let files = seen.files.iter().filter(|(name, _)| self.scope.has_file(name));
        let streams = streams.into_iter().filter(|(name, _)| self.scope.has_file(name));
        let present = files.clone().filter(|(_, it)| it.contents.is_some()).map(|(name, _)| name);
        Readings {
            environment: Some(self.scope.environment()),
            folders: folders::entries(&seen.listings, present, &seen.written),
            variables: variables.map(|name| (name.clone(), self.scope.variable(&name))).collect(),
            files: files.map(|(name, reading)| (Name::of(name), reading.clone())).collect(),
            streams: streams.map(|(name, heard)| (Name::of(&name), heard)).collect(),
        }
    }
}

impl Drop for Inputs {
    fn drop(&mut self) {
        self.hasher.end();
    }
}

/// What may be a path in an argument: all of it, or the value in `--name=value`, `name=value` or `-nvalue`.
pub(crate) fn paths_in(argument: &OsStr) -> impl Iterator<Item = &Path> {
    let bytes = argument.as_bytes();
    let after_sign = bytes.iter().position(|&byte| byte == b'=').map(|sign| &bytes[sign + 1..]);
    let after_letter = bytes
        .strip_prefix(b"-")
        .and_then(|rest| rest.get(1..))
        .filter(|_| !bytes.starts_with(b"--"));
    let paths = [Some(bytes), after_sign, after_letter].into_iter().flatten();
    paths.filter(|path| !path.is_empty()).map(|path| Path::new(OsStr::from_bytes(path)))
}

fn files_named_by(argument: &OsStr) -> impl Iterator<Item = PathBuf> {
    paths_in(argument).map(name_of).filter(|name| stamp(name).is_some())
}

/// All of it, unless it would have to be waited for.
fn read_standard_input() -> Option<Stream> {
    let (input, mut stream, mut buffer) = (io::stdin(), Stream::default(), vec![0; 64 << 10]);
    while !stream.heard.has_ended() {
        let mut ready = [PollFd::new(input.as_fd(), PollFlags::POLLIN)];
        if input.is_terminal() || poll(&mut ready, 5000_u16) != Ok(1) {
            return None;
        }
        let count = nix::unistd::read(&input, &mut buffer).ok()?;
        stream.add(&buffer[..count]);
    }
    Some(stream)
}

//! Makes the user's command into one that works in the copy: [`command`].

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::mirror::Mirror;

/// These would make a run use the user's checkpoints, or take itself for a part of another job.
const REMOVED: [&str; 8] = [
    "QOE_DIR",
    "QOE_RESUME",
    "QOE_JOB_ID",
    "QOE_RESTART_COUNT",
    "QOE_MAILBOX",
    "QOE_TICKET",
    "QOE_KEEPER",
    "SLURM_RESTART_COUNT",
];

/// A path into these stays as it is.
const SYSTEM: [&str; 12] = [
    "/bin", "/dev", "/etc", "/lib", "/lib64", "/nix", "/opt", "/proc", "/run", "/sbin", "/sys",
    "/usr",
];

/// What ends a path in a line of shell or in a file of settings.
const SEPARATORS: &[u8] = b" \t\r\n\"'`=,:;|&<>()[]";

/// A text file of at most this size that the command names is taken for a script or for settings.
const LARGEST_SCRIPT: u64 = 64 << 10;

/// Brings what `words` name into the mirror, and gives the command to run there. `folder` is the user's
/// working directory, and `build` is where cargo may build.
pub(super) fn command(
    words: &[OsString],
    folder: &Path,
    build: &Path,
    mirror: &mut Mirror,
) -> io::Result<Command> {
    let mut paths = Paths { folder, mirror, named: Vec::new() };
    let led = words.iter().map(|word| paths.lead_argument(word.as_bytes()));
    let mut led =
        Vec::from_iter(led.collect::<io::Result<Vec<_>>>()?.into_iter().map(OsString::from_vec));
    if let Some(run) = cargo_run(words) {
        // Cargo reads the sources where they are, since a crate may need others anywhere on the disk.
        let given = (run..words.len()).take_while(|&at| words[at] != "--").find(|&at| {
            words[at] == "--manifest-path" || words[at].as_bytes().starts_with(b"--manifest-path=")
        });
        let mut manifests = folder.ancestors().map(|it| it.join("Cargo.toml"));
        let mut added = vec!["--locked".into(), "--target-dir".into(), build.into()];
        if let Some(manifest) = manifests.find(|it| given.is_none() && it.exists()) {
            added.extend(["--manifest-path".into(), manifest.into_os_string()]);
        }
        added.retain(|word| word != "--locked" || !words.contains(word));
        led.splice(run + 1..run + 1, added);
    }
    let mut command = Command::new(&led[0]);
    command.args(&led[1..]);
    for (name, value) in std::env::vars_os() {
        let is_setup =
            [&b"HOME"[..], b"PATH", b"PWD"].iter().any(|it| name.as_bytes().ends_with(it))
                || ["_", "TMPDIR", "QOE_POLICY", "QOE_GROUP"]
                    .iter()
                    .chain(&REMOVED)
                    .any(|it| name == *it);
        if !is_setup && Path::new(&value).starts_with(folder) && folder.parent().is_some() {
            command.env(name, OsString::from_vec(paths.lead_path(value.as_bytes())?));
        }
    }
    for file in std::mem::take(&mut paths.named) {
        paths.lead_contents(&file)?;
    }
    REMOVED.iter().for_each(|name| _ = command.env_remove(name));
    let copy = mirror.copy_of(folder);
    command.env("PWD", &copy).current_dir(copy);
    Ok(command)
}

/// The place of `run`, if the command is `cargo run`, perhaps behind `env` or the like.
pub(super) fn cargo_run(words: &[OsString]) -> Option<usize> {
    let cargo = words.iter().position(|word| Path::new(word).ends_with("cargo"))?;
    let is_option = |word: &OsString| matches!(word.as_bytes(), [b'+' | b'-', ..]);
    let verb = (cargo + 1..words.len()).find(|&at| !is_option(&words[at]))?;
    (words[verb] == "run" || words[verb] == "r").then_some(verb)
}

struct Paths<'a, 'b> {
    folder: &'a Path,
    mirror: &'a mut Mirror<'b>,
    /// The files that have been named.
    named: Vec<PathBuf>,
}

impl Paths<'_, '_> {
    /// An argument may be a path with spaces in it, `--option=PATH`, or a line of shell.
    fn lead_argument(&mut self, word: &[u8]) -> io::Result<Vec<u8>> {
        let value = word.iter().position(|&byte| byte == b'=').map_or(0, |at| at + 1);
        for (option, value) in [word.split_at(0), word.split_at(value)] {
            let path = self.folder.join(OsStr::from_bytes(value));
            if !value.is_empty() && path.exists() {
                return Ok([option, &self.lead_path(value)?].concat());
            }
        }
        self.lead_text(word)
    }

    fn lead_text(&mut self, text: &[u8]) -> io::Result<Vec<u8>> {
        let (mut led, mut rest) = (Vec::new(), text);
        let folder = self.folder.as_os_str().as_bytes();
        while !rest.is_empty() {
            // The folder's own name may have a separator in it.
            let known = if rest.starts_with(folder) { folder.len() } else { 0 };
            let more = rest[known..].iter().take_while(|byte| !SEPARATORS.contains(byte)).count();
            let (word, after) = rest.split_at(known + more);
            // As in `-o/data/out`, a short option may have its value attached.
            let (option, path) =
                word.split_at(if matches!(word, [b'-', _, b'/', ..]) { 2 } else { 0 });
            led.extend(option);
            // After a bracket, as in `$(pwd)/data`, a slash begins no path.
            let goes_on = led.ends_with(b")");
            led.extend(if goes_on { path.to_owned() } else { self.lead_path(path)? });
            led.extend(after.first());
            rest = after.get(1..).unwrap_or_default();
        }
        Ok(led)
    }

    /// Brings what `word` names, if anything, and gives the word that names its copy.
    fn lead_path(&mut self, word: &[u8]) -> io::Result<Vec<u8>> {
        let given = Path::new(OsStr::from_bytes(word));
        let path = self.folder.join(given);
        let is_a_path =
            if given.is_absolute() { self.is_the_users(given) } else { !word.is_empty() };
        if !is_a_path {
            return Ok(word.to_owned());
        }
        // A folder above the user's, such as `..` or `/tmp`, is named for what will be put in it.
        let real = path.canonicalize().ok();
        if !real.as_ref().is_some_and(|real| self.folder.starts_with(real)) {
            self.mirror.bring(&path, false)?;
        }
        self.named.extend(real.filter(|real| real.is_file()));
        let root = if given.is_absolute() { self.mirror.root() } else { Path::new("") };
        Ok([root.as_os_str().as_bytes(), word].concat())
    }

    /// Whether an absolute path is one that the program might write to.
    fn is_the_users(&self, path: &Path) -> bool {
        let top = PathBuf::from_iter(path.components().take(2));
        let is_system =
            SYSTEM.iter().any(|it| top == Path::new(it)) && !path.starts_with("/dev/shm");
        let is_inside =
            |path: &Path| path.starts_with(self.folder) && self.folder.parent().is_some();
        is_inside(path) || top.parent().is_some() && top.is_dir() && !is_system && !is_program(path)
    }

    fn lead_contents(&mut self, file: &Path) -> io::Result<()> {
        let is_small = file.metadata().is_ok_and(|facts| facts.len() <= LARGEST_SCRIPT);
        let text = is_small.then(|| fs::read(file).ok()).flatten();
        let Some(text) = text.filter(|text| !text.contains(&0)) else { return Ok(()) };
        let led = self.lead_text(&text)?;
        if led == text { Ok(()) } else { self.mirror.replace(file, led) }
    }
}

/// A program outside the user's folder runs where it is, beside whatever it needs.
fn is_program(path: &Path) -> bool {
    let mut start = [0; 4];
    path.metadata().is_ok_and(|facts| facts.is_file() && facts.permissions().mode() & 0o111 != 0)
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && (start == *b"\x7fELF" || start.starts_with(b"#!"))
}

//! What the controller says of a user's jobs: a [`Row`] for each, and the cached [`Queue`] of all.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use rt_control::Time;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::tools::{self, Invocation};
use crate::stored::{self, Durability};

/// All of a user's commands on one host share an answer for this long.
const FRESH: Duration = Duration::from_secs(10);

/// An empty width lets a field be as long as it is. The comment is last, since it may hold anything.
const FORMAT: &str = "--Format=JobArrayID:|,State:|,RestartCnt:|,PreemptTime:|,EndTime:|,TimeLeft:|,\
                      NodeList:|,Reason:|,Comment:|";
const QUERY: [&str; 4] = ["--noheader", "--array", "--states=all", FORMAT];

/// The states of a job that will not run again by itself.
const ENDED: [&str; 10] = [
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "REVOKED",
    "TIMEOUT",
];

/// One job, or one task of an array.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Row {
    pub(super) id: String,
    pub(super) state: String,
    pub(super) restarts: u32,
    /// When it was chosen for preemption, or ended by it, in seconds since 1970.
    pub(super) preempted: Option<u64>,
    pub(super) end: Option<u64>,
    /// `None` is no limit.
    pub(super) left: Option<Duration>,
    pub(super) nodes: String,
    pub(super) reason: String,
    /// The [`tag`] of its folder, if `qoe submit` has written its script.
    pub(super) tag: Option<String>,
}

impl Row {
    pub(super) fn parse(line: &str) -> Option<Self> {
        let mut fields = line.splitn(9, '|').map(str::trim);
        let mut next = || fields.next();
        Some(Self {
            id: next().filter(|id| id.starts_with(|c: char| c.is_ascii_digit()))?.to_owned(),
            state: next()?.to_owned(),
            restarts: next()?.parse().ok()?,
            preempted: next()?.parse().ok(),
            end: next()?.parse().ok(),
            left: time_left(next()?),
            nodes: next()?.to_owned(),
            reason: next()?.to_owned(),
            tag: next()?
                .split([' ', '|'])
                .next()
                .filter(|it| it.starts_with("qoe:"))
                .map(Into::into),
        })
    }

    /// Asks about one job, which costs the controller less than to list a user's.
    pub(super) fn ask(id: &str) -> Invocation {
        Invocation::start("squeue", &[&QUERY[..], &[&format!("--jobs={id}")]].concat())
    }

    pub(super) fn is_live(&self) -> bool {
        !ENDED.contains(&self.state.as_str())
    }

    /// Its index, if it is a task of an array.
    pub(super) fn index(&self) -> Option<u32> {
        self.id.split_once('_')?.1.parse().ok()
    }

    /// The folder that it was submitted with. A task has one within that.
    pub(super) fn dir(&self) -> Option<PathBuf> {
        let mut pieces = self.tag.as_ref()?.strip_prefix("qoe:")?.split('%');
        let mut bytes = Vec::from(pieces.next()?);
        for piece in pieces {
            let (code, rest) = piece.split_at_checked(2)?;
            bytes.push(u8::from_str_radix(code, 16).ok()?);
            bytes.extend(rest.bytes());
        }
        Some(OsString::from_vec(bytes).into())
    }
}

/// The word of a job's comment that names its folder. So `squeue` is the only list of jobs to keep.
pub(super) fn tag(dir: &Path) -> String {
    let written = dir.as_os_str().as_bytes().iter().map(|&byte| match byte {
        _ if byte.is_ascii_alphanumeric() || b"/._-".contains(&byte) => {
            char::from(byte).to_string()
        }
        _ => format!("%{byte:02x}"),
    });
    format!("qoe:{}", String::from_iter(written))
}

/// As in `1-02:03:04` or `0:59`. A job that is past its limit has `INVALID`.
fn time_left(text: &str) -> Option<Duration> {
    if text == "INVALID" {
        return Some(Duration::ZERO);
    }
    let parts = text.rsplit([':', '-']).zip([1, 60, 3600, 86_400]);
    let seconds = parts.map(|(part, unit)| Some(u64::from(part.parse::<u32>().ok()?) * unit));
    seconds.sum::<Option<u64>>().map(Duration::from_secs)
}

/// All of this user's jobs that the controller remembers.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Queue {
    /// When the last question was over, answered or not.
    asked: Time,
    /// What happened before this time is in the rows.
    pub(super) as_of: Time,
    pub(super) rows: HashMap<String, Row>,
    /// Why the rows are those of an earlier question.
    pub(super) failure: Option<String>,
    /// The name of the cluster that was asked.
    #[serde(default)]
    pub(super) cluster: Option<String>,
}

/// The name of the cluster that Slurm's commands reach from here. A process asks once.
pub(super) fn cluster() -> Option<String> {
    static NAME: OnceLock<Option<String>> = OnceLock::new();
    let ask = || {
        let config = tools::run("scontrol", &["show", "config"]).ok()?;
        let mut settings = config.lines().filter_map(|line| line.split_once('='));
        Some(settings.find(|(key, _)| key.trim() == "ClusterName")?.1.trim().to_owned())
    };
    NAME.get_or_init(ask).clone()
}

static KEPT: Mutex<Option<Arc<Queue>>> = Mutex::new(None);

impl Queue {
    /// Asks the controller, unless that was done a moment ago.
    pub(super) fn recent() -> Arc<Self> {
        let is_fresh = |queue: &Arc<Self>| {
            (Time::now().seconds() - queue.asked.seconds()).abs() < FRESH.as_secs_f64()
        };
        let kept = KEPT.lock().clone();
        let stored = || Some(Arc::new(stored::read::<Self>(&cache()?).ok()??));
        let known = kept.clone().filter(is_fresh).or_else(stored).or(kept);
        match known {
            Some(queue) if is_fresh(&queue) => KEPT.lock().insert(queue).clone(),
            _ => Self::ask(known.as_deref()),
        }
    }

    /// Asks the controller. If that fails, what was known `before` stays.
    pub(super) fn ask(before: Option<&Self>) -> Arc<Self> {
        let as_of = Time::now();
        let mut queue = match tools::run("squeue", &[&QUERY[..], &["--me", "--all"]].concat()) {
            Ok(text) => {
                let rows = text.lines().filter_map(Row::parse).map(|row| (row.id.clone(), row));
                let cluster = before.and_then(|it| it.cluster.clone()).or_else(cluster);
                Self { as_of, rows: rows.collect(), cluster, ..Self::default() }
            }
            Err(cause) => Self { failure: Some(cause), ..before.cloned().unwrap_or_default() },
        };
        queue.asked = Time::now();
        if let Some(path) = cache() {
            // Without it, each command asks once.
            _ = stored::write(&path, &queue, Durability::Cached);
        }
        KEPT.lock().insert(Arc::new(queue)).clone()
    }

    /// What takes its place for a job of `cluster`, if that is another one. Here, its id is another job's.
    pub(super) fn for_job_of(&self, cluster: Option<&str>) -> Option<Self> {
        let (there, here) = cluster.zip(self.cluster.as_deref()).filter(|(a, b)| a != b)?;
        let failure = format!("it is a job of the cluster {there}, and this is {here}");
        Some(Self { failure: Some(failure), ..Self::default() })
    }

    /// Has the next command ask again, since this one has changed the queue.
    pub(super) fn forget() {
        *KEPT.lock() = None;
        if let Some(path) = cache() {
            _ = fs::create_dir_all(path.parent().unwrap_or(&path));
            _ = fs::remove_file(path);
        }
    }

    /// Whether this user may have jobs on Slurm. On other machines nobody is asked.
    pub(super) fn is_worth_asking() -> bool {
        let has_submitted = cache().is_some_and(|path| path.parent().is_some_and(Path::exists));
        has_submitted || rt_host::slurm::config_file().is_some()
    }
}

/// Clusters may share a home folder, so each host has its own.
fn cache() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
    let caches = variable("XDG_CACHE_HOME").or(variable("HOME").map(|home| home.join(".cache")))?;
    let config = rt_host::slurm::config_file().filter(|it| it.is_absolute());
    let cluster = format!("{:?}", (rt_control::host(), config));
    Some(caches.join(format!("qoe/slurm/{:016x}.json", xxh3_64(cluster.as_bytes()))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_gives_back_any_folder_and_survives_any_comment() {
        let dir = PathBuf::from(OsString::from_vec(b"/a b/%41|\n\xff".into()));
        let line =
            format!("7_3|RUNNING|2|N/A|1798268869|1-02:03:04|n[1-2]|None|{} a|b|", tag(&dir));
        let row = Row::parse(&line).unwrap();
        assert_eq!((row.dir(), row.index(), row.restarts), (Some(dir), Some(3), 2));
        assert_eq!((row.preempted, row.end), (None, Some(1_798_268_869)));
        assert_eq!(row.left, Some(Duration::from_secs(93_784)));

        let other = Row::parse("8|COMPLETING|0|N/A|NONE|UNLIMITED|n1|None|(null)|").unwrap();
        assert_eq!((other.dir(), other.left, other.is_live()), (None, None, true));
        assert_eq!(Row::parse("the second line of a comment|"), None);
        assert_eq!(
            ["0:59", "INVALID"].map(time_left),
            [59, 0].map(|s| Some(Duration::from_secs(s)))
        );
    }
}

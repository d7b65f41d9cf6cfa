//! Requests for a job on another host, as files in a folder that both see: [`Mailbox`].
//!
//! A request is `NAME.request`, and the job turns it into `NAME.reply`. Each appears whole, by a
//! rename. Both ends list the folder and do not ask for a name, since NFS remembers that a name was
//! absent for up to a minute, but checks a folder whenever it is opened.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::address::nonce;
use crate::protocol::{LONGEST_REQUEST, decode_reply, encode_reply};
use crate::{Error, Request, Status, Time};

/// So many requests are answered at a time.
const AT_ONCE: usize = 16;

/// The way to one batch job. What was left there for another job is never taken for its own.
#[derive(Clone, Debug)]
pub struct Mailbox(PathBuf);

/// A request that has been posted. Dropping it withdraws the request, unless the job has taken it.
#[derive(Debug)]
pub struct PostedRequest(PathBuf);

impl Mailbox {
    /// The variable by which a job's programs know its mailbox.
    pub const VARIABLE: &str = "QOE_MAILBOX";

    /// Why a rule's action `migrate` has no effect in a job that has no mailbox.
    pub const CANNOT_MIGRATE: &str =
        "a rule asks for `migrate`, but only a job that `qoe submit` has started can move";

    /// That of the batch job `job`, whose run has the folder `dir`.
    pub fn of(dir: &Path, job: &str) -> Self {
        Self(dir.join("requests").join(job))
    }

    /// That of the batch job which this process is a part of, if `qoe submit` has started it.
    pub fn inherited() -> Option<Self> {
        std::env::var_os(Self::VARIABLE).filter(|it| !it.is_empty()).map(|it| Self(it.into()))
    }

    /// Its folder, which the job makes.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Leaves `request` for the job.
    ///
    /// # Errors
    /// If it cannot be written.
    pub fn post(&self, request: &Request) -> io::Result<PostedRequest> {
        // Names sort by time.
        let name = format!("{:.0}-{:x}", Time::now().seconds() * 1e3, nonce());
        let posted = PostedRequest(self.0.join(name));
        place(&posted.0, "request", &request.encode()).map(|()| posted)
    }

    /// Leaves `request` for the job, and expects no reply.
    ///
    /// # Errors
    /// As for [`Self::post`].
    pub fn send(&self, request: &Request) -> io::Result<()> {
        self.post(request).map(std::mem::forget)
    }

    /// Gives each request of this user or of root to `answer`, the oldest first.
    pub fn serve(&self, mut answer: impl FnMut(Request) -> Result<Status, String>) {
        let me = nix::unistd::geteuid().as_raw();
        let is_welcome = |path: &PathBuf| {
            path.extension() == Some(OsStr::new("request"))
                && path
                    .symlink_metadata()
                    .is_ok_and(|it| it.is_file() && [0, me].contains(&it.uid()))
        };
        let mut requests = Vec::from_iter(list(&self.0).filter(is_welcome));
        requests.sort();
        for path in requests.into_iter().take(AT_ONCE) {
            // Of this and the sender who withdraws it, only one can remove it.
            if let Ok(line) = read(&path)
                && fs::remove_file(&path).is_ok()
            {
                let reply = encode_reply(Request::decode(&line).and_then(&mut answer));
                // On a full disk the request still holds.
                _ = place(&path, "reply", &reply);
            }
        }
    }
}

impl PostedRequest {
    /// The job's answer, once there is one.
    ///
    /// # Errors
    /// [`Error::Refused`] with the job's reason, or [`Error::Garbled`].
    pub fn reply(&self) -> Result<Option<Status>, Error> {
        let path = self.0.with_extension("reply");
        let has_come = list(path.parent().unwrap_or(&path)).any(|found| found == path);
        has_come.then(|| decode_reply(&read(&path)?)).transpose()
    }
}

impl Drop for PostedRequest {
    fn drop(&mut self) {
        for extension in ["new", "request", "reply"] {
            _ = fs::remove_file(self.0.with_extension(extension));
        }
    }
}

fn list(dir: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    File::open(path)?.take(LONGEST_REQUEST as u64).read_to_end(&mut line).map(|_| line)
}

fn place(stem: &Path, extension: &str, line: &[u8]) -> io::Result<()> {
    let new = stem.with_extension("new");
    io::Write::write_all(&mut File::create_new(&new)?, line)?;
    fs::rename(new, stem.with_extension(extension))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_answered_once_unless_it_is_withdrawn_or_for_another_job() {
        let dir = tempfile::tempdir().unwrap();
        let [ours, other] = ["7", "8"].map(|job| Mailbox::of(dir.path(), job));
        [&ours, &other].iter().for_each(|it| fs::create_dir_all(it.path()).unwrap());
        let stop = Request::Stop { job: None, why: None };
        let (asked, refused) = (ours.post(&Request::Status).unwrap(), ours.post(&stop).unwrap());
        drop(ours.post(&Request::Checkpoint { job: None }));
        other.send(&stop).unwrap();
        assert!(matches!(asked.reply(), Ok(None)));

        let mut heard = 0;
        for _ in 0..2 {
            ours.serve(|request| {
                heard += 1;
                if request == stop { Err("no".to_owned()) } else { Ok(Status::default()) }
            });
        }
        assert_eq!(heard, 2);
        assert_eq!(asked.reply().unwrap(), Some(Status::default()));
        assert!(matches!(refused.reply(), Err(Error::Refused(why)) if why == "no"));
        drop((asked, refused));
        assert_eq!((list(ours.path()).count(), list(other.path()).count()), (0, 1));
    }
}

//! A subject that is running ([`Run`]), and what it left ([`Ended`]).

use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;
use serde_json::Value;

use super::{Lab, eventually};

/// All that a stream has given so far.
pub(crate) struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
}

impl Capture {
    pub(crate) fn new(stream: Option<impl Read + Send + 'static>) -> Self {
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let sink = Arc::clone(&bytes);
        let reader = stream.map(|mut stream| {
            thread::spawn(move || {
                let mut buffer = [0; 4096];
                while let Ok(count @ 1..) = stream.read(&mut buffer) {
                    sink.lock().extend(&buffer[..count]);
                }
            })
        });
        Self { bytes, reader }
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock()).into_owned()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.reader.as_ref().is_none_or(JoinHandle::is_finished)
    }
}

/// Dropping it kills the subject.
pub(crate) struct Run<'a> {
    lab: &'a Lab,
    child: Child,
    stdout: Capture,
    stderr: Capture,
    lines_read: usize,
}

impl<'a> Run<'a> {
    pub(super) fn new(lab: &'a Lab, mut child: Child) -> Self {
        let (stdout, stderr) =
            (Capture::new(child.stdout.take()), Capture::new(child.stderr.take()));
        Self { lab, child, stdout, stderr, lines_read: 0 }
    }

    pub(crate) fn id(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill(self.id(), signal).unwrap();
    }

    /// Waits until `probe` gives something. Fails if the subject ends first.
    #[track_caller]
    pub(crate) fn until<T>(&mut self, what: &str, mut probe: impl FnMut(&Self) -> Option<T>) -> T {
        let found = eventually(|| {
            let is_over = self.end().is_some();
            probe(self).map(Some).or(is_over.then_some(None))
        });
        let Some(found) = found.flatten() else {
            let (status, stdout, stderr) = (self.end(), self.stdout.text(), self.stderr.text());
            panic!(
                "waited in vain for {what}; status {status:?}\nstdout:\n{stdout}stderr:\n{stderr}"
            )
        };
        found
    }

    /// Waits for the next line of standard output.
    #[track_caller]
    pub(crate) fn line(&mut self) -> String {
        let line = self.until("a line of output", |run| {
            let text = run.stdout.text();
            Some(text.split_inclusive('\n').nth(run.lines_read)?.strip_suffix('\n')?.to_owned())
        });
        self.lines_read += 1;
        line
    }

    /// Writes a line to the subject's standard input.
    pub(crate) fn tell(&mut self, order: &str) {
        // If the subject has ended, the next wait says how.
        let _ = self.child.stdin.as_ref().unwrap().write_all(format!("{order}\n").as_bytes());
    }

    /// Gives an order, and waits for the answer.
    #[track_caller]
    pub(crate) fn ask(&mut self, order: &str) -> String {
        self.tell(order);
        self.line()
    }

    pub(crate) fn stderr(&self) -> String {
        self.stderr.text()
    }

    /// Waits until standard error has this text.
    #[track_caller]
    pub(crate) fn says(&mut self, text: &str) {
        self.until(&format!("{text:?}"), |run| run.stderr().contains(text).then_some(()));
    }

    /// Waits until the log has `count` events of a kind, and gives the last of those.
    #[track_caller]
    pub(crate) fn event(&mut self, kind: &str, count: usize) -> Value {
        let what = format!("{kind} event number {count}");
        self.until(&what, |run| run.lab.events(kind).into_iter().nth(count - 1))
    }

    /// Waits until a subject has written `more` further samples, so its monitor has looked many times.
    #[track_caller]
    pub(crate) fn samples(&mut self, more: usize) -> Value {
        let before = self.lab.log("samples.jsonl").len();
        self.until("samples", |run| run.lab.log("samples.jsonl").into_iter().nth(before + more - 1))
    }

    /// Sends a signal, and waits for the end.
    #[track_caller]
    pub(crate) fn end_with(self, signal: Signal) -> Ended {
        self.signal(signal);
        self.wait()
    }

    /// Closes the subject's standard input, which ends its work, and waits for the end.
    #[track_caller]
    pub(crate) fn finish(mut self) -> Ended {
        self.child.stdin = None;
        self.wait()
    }

    /// Waits for the subject to end by itself.
    #[track_caller]
    pub(crate) fn wait(mut self) -> Ended {
        let Some(status) = eventually(|| self.end()) else {
            panic!("the subject does not end; stderr:\n{}", self.stderr())
        };
        Ended { status, stdout: self.stdout.text(), stderr: self.stderr.text() }
    }

    fn end(&mut self) -> Option<ExitStatus> {
        // A subject whose streams are open is not reaped, so its id stays ours to signal.
        let is_closed = self.stdout.is_closed() && self.stderr.is_closed();
        is_closed.then(|| self.child.try_wait().unwrap()).flatten()
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Each check gives the value back, for the next.
#[derive(Debug)]
pub(crate) struct Ended {
    pub(crate) status: ExitStatus,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ended {
    #[track_caller]
    pub(crate) fn exited(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn died_of(self, signal: Signal) -> Self {
        assert_eq!(self.status.signal(), Some(signal as i32), "{self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn said(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "{text:?} is missing: {self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn never_said(self, text: &str) -> Self {
        assert!(!self.stderr.contains(text), "{text:?} is there: {self:#?}");
        self
    }

    /// The step that a [working](super::subject::work) subject began with.
    #[track_caller]
    pub(crate) fn first_step(&self) -> u64 {
        let step = self.stdout.lines().find_map(|line| line.strip_prefix("from ")?.parse().ok());
        step.unwrap_or_else(|| panic!("the subject did not begin its work: {self:#?}"))
    }
}

//! The master's end of one worker's streams: [`Link`]. Nothing that a worker does can block it.

use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Write};
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{self as channel, Sender};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;
use rt_core::operator::unaccounted;
use rt_host::shielded;

use super::wire::{self, Order, Reply};

/// How long a process gets to end, before the next and ruder request.
const GRACE: Duration = Duration::from_secs(2);

/// A reply with its payload, or at last why there will be no more.
pub(super) type Received = Result<(Reply, Vec<u8>), String>;

pub(super) struct Link {
    orders: Sender<(Order, Arc<Vec<u8>>)>,
    process: Process,
    /// Whether any byte has come since this was cleared. A large message takes a while.
    has_spoken: Arc<AtomicBool>,
}

impl Link {
    pub(super) fn open(
        mut command: Command,
        hear: impl Fn(Received) + Send + 'static,
    ) -> io::Result<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let streams = child.stdin.take().zip(child.stdout.take());
        let (stdin, stdout) = streams.expect("both are piped");
        let (orders, to_write) = channel::unbounded();
        let process = Process(Arc::new(Mutex::new(child)));
        let link = Self { orders, process: process.clone(), has_spoken: Arc::default() };
        let replies = WatchedOutput(stdout, Arc::clone(&link.has_spoken));
        let write = move || {
            shielded(|| {
                let mut stdin = BufWriter::new(stdin);
                // If it fails, the reader learns why.
                _ = to_write
                    .iter()
                    .try_for_each(|(order, payload)| wire::write(&mut stdin, &order, &payload));
            });
        };
        let read = move || {
            let Err(error) = read_replies(replies, &hear);
            hear(Err(match error.kind() {
                ErrorKind::UnexpectedEof => match process.wait_until(Instant::now() + GRACE) {
                    Some(status) => format!("it ended ({status})"),
                    None => "it closed its output".to_owned(),
                },
                _ => error.to_string(),
            }));
        };
        match spawn(write).and_then(|()| spawn(read)) {
            Ok(()) => Ok(link),
            Err(error) => {
                link.close().kill();
                Err(error)
            }
        }
    }

    /// The queue is as short as the number of batches that a worker may have.
    pub(super) fn send(&self, order: Order, payload: Arc<Vec<u8>>) {
        _ = self.orders.send((order, payload));
    }

    pub(super) fn take_sign_of_life(&self) -> bool {
        self.has_spoken.swap(false, Relaxed)
    }

    /// Ends the worker's input, and so a worker that is sound.
    pub(super) fn close(self) -> Closing {
        Closing { process: self.process, since: Instant::now(), is_told: false }
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name("qoe-link".to_owned()).spawn(|| unaccounted(work)).map(drop)
}

fn read_replies(
    replies: WatchedOutput,
    hear: &impl Fn(Received),
) -> io::Result<std::convert::Infallible> {
    let mut replies = BufReader::with_capacity(1 << 16, replies);
    wire::await_greeting(&mut replies, |stray| _ = shielded(|| io::stderr().write_all(stray)))?;
    loop {
        hear(Ok(wire::read(&mut replies)?));
    }
}

struct WatchedOutput(ChildStdout, Arc<AtomicBool>);

impl Read for WatchedOutput {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|_| self.1.store(true, Relaxed))
    }
}

#[derive(Clone)]
struct Process(Arc<Mutex<Child>>);

impl Process {
    fn wait_until(&self, deadline: Instant) -> Option<ExitStatus> {
        loop {
            let status = self.0.lock().try_wait().ok()?;
            if status.is_some() || Instant::now() >= deadline {
                return status;
            }
            thread::sleep(Duration::from_millis(2));
        }
    }

    /// Gives whether it was still there. Under the lock it is not reaped, so the id is still its own.
    fn signal(&self, signal: Option<Signal>) -> bool {
        let mut child = self.0.lock();
        matches!(child.try_wait(), Ok(None))
            && kill(Pid::from_raw(child.id() as i32), signal).is_ok()
    }
}

/// The `srun` of a worker whose link is closed.
pub(super) struct Closing {
    process: Process,
    since: Instant,
    is_told: bool,
}

impl Closing {
    /// On SIGTERM, `srun` has Slurm kill its step.
    pub(super) fn hurry(mut self) -> Self {
        self.since = Instant::now().checked_sub(GRACE).unwrap_or(self.since);
        self.is_still_there();
        self
    }

    /// Asks more firmly as time passes, and never waits.
    pub(super) fn is_still_there(&mut self) -> bool {
        let signal = match self.since.elapsed() {
            waited if waited >= 2 * GRACE => Some(Signal::SIGKILL),
            waited if waited >= GRACE && !std::mem::replace(&mut self.is_told, true) => {
                Some(Signal::SIGTERM)
            }
            _ => None,
        };
        self.process.signal(signal)
    }

    /// Whether even SIGKILL has had its time.
    pub(super) fn is_hopeless(&self) -> bool {
        self.since.elapsed() >= 3 * GRACE
    }

    fn kill(self) {
        self.process.signal(Some(Signal::SIGKILL));
        self.process.wait_until(Instant::now() + GRACE);
    }
}

//! Turns signals into checkpoints and stops: [`Handlers`].
//!
//! The handler is set with `sigaction` directly, because it must be taken away again, and must know
//! what the signal would have done without it.
#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicU64, Ordering};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, raise, sigaction};
use nix::unistd::{Pid, getpgid, getpgrp, getpid, getppid, gettid};
use rt_checkpoint::{Alarm, Reason};

const SIGNALS: [Signal; 4] = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGUSR1];

/// What the program that qoe lives in wants of it.
#[derive(Clone, Debug, Default)]
pub(crate) struct HostRules {
    /// The signals that are the program's alone.
    pub(crate) left_signals: Vec<c_int>,
    /// Whether an earlier handler gets only the signals that we cannot serve.
    pub(crate) replaces_handlers: bool,
    /// Whether we must not end the process.
    pub(crate) keeps_process: bool,
}

/// What the handler reads. It is never freed, since a handler may still be running on another thread.
struct Shared {
    process: Pid,
    /// What each of [`SIGNALS`] did before.
    previous: [libc::sigaction; 4],
    rules: HostRules,
    alarm: std::sync::OnceLock<Alarm>,
    /// The first signal that asked for a stop.
    stop_signal: AtomicI32,
    interrupted: AtomicBool,
    /// Whether a SIGINT has come that the shell which waits for this process has had too.
    is_ctrl_c: AtomicBool,
    dies_of_ctrl_c: AtomicBool,
    lingers: AtomicBool,
    /// Whether the stop has been handed back to an earlier handler.
    has_given_up: AtomicBool,
}

static SHARED: AtomicPtr<Shared> = AtomicPtr::new(ptr::null_mut());

/// Our handlers, which stay until this is dropped. Those that the program had set are still called.
pub(crate) struct Handlers(&'static Shared);

impl Handlers {
    /// Until [`Self::connect`], signals act as usual, except that SIGUSR1 does nothing.
    pub(crate) fn install(rules: HostRules) -> Self {
        let earlier = current();
        let without_us = |signal| match earlier.and_then(|earlier| earlier.previous(signal)) {
            Some(action) if is_ours(signal) => *action,
            _ => disposition(signal),
        };
        let shared: &'static Shared = Box::leak(Box::new(Shared {
            process: getpid(),
            previous: SIGNALS.map(without_us),
            rules,
            alarm: std::sync::OnceLock::new(),
            stop_signal: AtomicI32::new(0),
            interrupted: AtomicBool::new(false),
            is_ctrl_c: AtomicBool::new(false),
            dies_of_ctrl_c: AtomicBool::new(false),
            lingers: AtomicBool::new(false),
            has_given_up: AtomicBool::new(false),
        }));
        SHARED.store(ptr::from_ref(shared).cast_mut(), Ordering::Release);
        let ours =
            SigAction::new(SigHandler::SigAction(handle), SaFlags::SA_RESTART, SigSet::empty());
        for (signal, previous) in SIGNALS.into_iter().zip(&shared.previous) {
            let is_ignored = previous.sa_sigaction == libc::SIG_IGN && signal != Signal::SIGUSR1;
            if !is_ignored && !shared.rules.left_signals.contains(&(signal as c_int)) {
                // SAFETY: `handle` uses only atomics and async-signal-safe calls. The call cannot fail
                // for these signals.
                let _ = unsafe { sigaction(signal, &ours) };
            }
        }
        if crate::foreign::is_in_use() && disposition(Signal::SIGPIPE).sa_sigaction == libc::SIG_DFL
        {
            let handler = SigHandler::Handler(handle_broken_pipe);
            let ours = SigAction::new(handler, SaFlags::SA_RESTART, SigSet::empty());
            // SAFETY: the handler uses only atomics and async-signal-safe calls.
            let _ = unsafe { sigaction(Signal::SIGPIPE, &ours) };
        }
        Self(shared)
    }

    pub(crate) fn connect(&self, alarm: &Alarm) {
        self.0.alarm.get_or_init(|| alarm.clone());
    }

    pub(crate) fn stop_signal(&self) -> Option<Signal> {
        Signal::try_from(self.0.stop_signal.load(Ordering::Acquire)).ok()
    }

    /// The program has ended. If the job `has_stopped`, the handlers stay for good: it is about to say so
    /// by its status, which a repeated signal must not spoil.
    pub(crate) fn conclude(&self, has_stopped: bool) {
        if self.0.rules.keeps_process {
            return;
        }
        self.0.lingers.store(has_stopped, Ordering::Relaxed);
        let dies = self.0.is_ctrl_c.load(Ordering::Acquire) && self.0.would_end(Signal::SIGINT);
        self.0.dies_of_ctrl_c.store(dies, Ordering::Release);
    }

    /// Lets the signal that asked for a stop do what it would have done, as no safe point will come.
    pub(crate) fn give_up_stop(&self) {
        if let Some(signal) = self.stop_signal() {
            self.0.act_as_usual(signal);
            if self.0.rules.replaces_handlers && !self.0.has_given_up.swap(true, Ordering::AcqRel) {
                _ = raise(signal);
            }
        }
    }
}

impl Drop for Handlers {
    fn drop(&mut self) {
        if self.0.lingers.load(Ordering::Relaxed) {
            return;
        }
        for (signal, previous) in SIGNALS.into_iter().zip(&self.0.previous) {
            // A request for a checkpoint that comes just too late must not kill the job.
            let stays = signal == Signal::SIGUSR1 && previous.sa_sigaction == libc::SIG_DFL;
            if is_ours(signal) && !stays {
                // SAFETY: this puts back exactly what the kernel gave us.
                unsafe { libc::sigaction(signal as c_int, previous, ptr::null_mut()) };
            }
        }
    }
}

fn current() -> Option<&'static Shared> {
    // SAFETY: the pointer is null, or to a value that is never freed.
    unsafe { SHARED.load(Ordering::Acquire).as_ref() }
}

pub(crate) fn may_end_the_process() -> bool {
    current().is_none_or(|shared| !shared.rules.keeps_process)
}

/// A shell leaves its loop or its script after Ctrl-C only if the program has died of it.
pub(crate) fn is_to_die_of_ctrl_c() -> bool {
    current().is_some_and(|shared| shared.dies_of_ctrl_c.load(Ordering::Acquire))
}

/// Ends the process, if [`is_to_die_of_ctrl_c`].
pub(crate) fn die_of_ctrl_c() {
    if is_to_die_of_ctrl_c() {
        _ = SigSet::from(Signal::SIGINT).thread_unblock();
        act_by_default(Signal::SIGINT);
    }
}

/// Whether a signal has asked the job to stop, or does so in a moment: one that goes to a whole group
/// reaches its processes in turn.
pub(crate) fn is_stopping_soon() -> bool {
    static HAS_WAITED: AtomicBool = AtomicBool::new(false);
    let Some(shared) = current() else { return false };
    let is_stopping = || shared.stop_signal.load(Ordering::Acquire) != 0;
    if !is_stopping() && !HAS_WAITED.swap(true, Ordering::Relaxed) {
        std::thread::sleep(Duration::from_millis(100));
    }
    is_stopping()
}

/// Unlike Rust's, a program in C dies of a write that nobody reads. The signal that stops the job often ends
/// the reader of its output too, as in `./sim | tee log`, and a write of ours must never end it.
extern "C" fn handle_broken_pipe(_: c_int) {
    let errno = Errno::last_raw();
    if !rt_core::operator::is_unaccounted() && !is_stopping_soon() {
        act_by_default(Signal::SIGPIPE);
    }
    Errno::set_raw(errno);
}

/// Whether the terminal has sent it, or someone else to the group that our parent is in too. The kernel
/// does not tell the second, so any sender but the parent counts.
fn has_reached_the_parent(info: &libc::siginfo_t) -> bool {
    // SAFETY: a signal that a process has sent has the sender's id.
    let is_from_another =
        || info.si_code == libc::SI_USER && unsafe { info.si_pid() } != getppid().as_raw();
    // A parent outside our PID namespace has the id 0, which `getpgid` takes for the caller.
    let shares_our_group = || getppid().as_raw() != 0 && getpgid(Some(getppid())) == Ok(getpgrp());
    info.si_code == libc::SI_KERNEL || is_from_another() && shares_our_group()
}

/// Notes that a thread is within the handler for a signal. A thread-local would not do: in a library that
/// `dlopen` has loaded, its first use allocates.
struct Handling(Option<&'static AtomicU64>);

impl Handling {
    /// `None` if this thread is already handling this signal.
    fn begin(signal: c_int) -> Option<Self> {
        static SLOTS: [AtomicU64; 64] = [const { AtomicU64::new(0) }; _];
        let own =
            u64::from(gettid().as_raw().unsigned_abs()) << 32 | u64::from(signal.unsigned_abs());
        let claim = |slot: &&AtomicU64| {
            slot.compare_exchange(0, own, Ordering::Relaxed, Ordering::Relaxed).is_ok()
        };
        let is_new = SLOTS.iter().all(|slot| slot.load(Ordering::Relaxed) != own);
        is_new.then(|| Self(SLOTS.iter().find(claim)))
    }
}

impl Drop for Handling {
    fn drop(&mut self) {
        if let Some(slot) = self.0 {
            slot.store(0, Ordering::Relaxed);
        }
    }
}

extern "C" fn handle(number: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // In a process's second job, the earlier handler may be one that passes signals on to the first's.
    let Some(_handling) = Handling::begin(number) else { return };
    let errno = Errno::last_raw();
    // SAFETY: the pointer was set before the handler, to a value that is never freed or changed.
    let shared = unsafe { &*SHARED.load(Ordering::Acquire) };
    if let Ok(signal) = Signal::try_from(number) {
        // SAFETY: the kernel gives a handler that has asked for them the details, and so must one that
        // passes the signal on.
        if signal == Signal::SIGINT && unsafe { info.as_ref() }.is_some_and(has_reached_the_parent)
        {
            shared.is_ctrl_c.store(true, Ordering::Release);
        }
        let is_spent = shared.receive(signal) && shared.rules.replaces_handlers;
        match shared
            .previous(signal)
            .filter(|_| !is_spent)
            .map(|action| (action.sa_sigaction, action.sa_flags))
        {
            None | Some((libc::SIG_DFL | libc::SIG_IGN, _)) => {}
            // SAFETY: the kernel held this address as a handler, and the flag says of which kind.
            Some((handler, flags)) => unsafe {
                type WithInfo = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
                if flags & libc::SA_SIGINFO == 0 {
                    std::mem::transmute::<usize, extern "C" fn(c_int)>(handler)(number);
                } else {
                    std::mem::transmute::<usize, WithInfo>(handler)(number, info, context);
                }
            },
        }
    }
    Errno::set_raw(errno);
}

impl Shared {
    /// Says whether the signal has become a checkpoint or a stop.
    fn receive(&self, signal: Signal) -> bool {
        // A child that the program forked has the handler, but none of the runtime. An earlier job of
        // this process may have left the handler on a signal that this one does not take.
        let is_ours =
            getpid() == self.process && !self.rules.left_signals.contains(&(signal as c_int));
        let can_stop = |alarm: &Alarm| {
            alarm.can_stop()
                || alarm.stop_reason().is_some() && !self.has_given_up.load(Ordering::Acquire)
        };
        match (self.alarm.get(), signal) {
            (Some(alarm), Signal::SIGUSR1) if is_ours => {
                alarm.checkpoint(Reason::Signal);
                true
            }
            (None, Signal::SIGUSR1) if is_ours => false,
            (Some(alarm), _) if is_ours && can_stop(alarm) => self.stop(signal, alarm),
            _ => {
                self.act_as_usual(signal);
                false
            }
        }
    }

    /// A second Ctrl-C does not wait for the save.
    fn stop(&self, signal: Signal, alarm: &Alarm) -> bool {
        if signal == Signal::SIGINT && self.interrupted.swap(true, Ordering::AcqRel) {
            if self.rules.keeps_process {
                self.act_as_usual(signal)
            } else {
                act_by_default(signal)
            }
            return false;
        }
        _ = self.stop_signal.compare_exchange(
            0,
            signal as i32,
            Ordering::AcqRel,
            Ordering::Acquire,
        );
        alarm.stop(Reason::Signal);
        true
    }

    /// Does the default action, unless the program has a handler: one from before ours, or one from
    /// after that passes the signal on to us.
    fn act_as_usual(&self, signal: Signal) {
        if self.would_end(signal) {
            act_by_default(signal);
        }
    }

    fn would_end(&self, signal: Signal) -> bool {
        self.previous(signal).is_some_and(|action| action.sa_sigaction == libc::SIG_DFL)
            && is_ours(signal)
    }

    fn previous(&self, signal: Signal) -> Option<&libc::sigaction> {
        self.previous.get(SIGNALS.iter().position(|&known| known == signal)?)
    }
}

/// In a handler the signal is blocked, and so ends the process when the handler returns.
///
/// The kernel drops it for the first process of a PID namespace. That exits instead, with the status that
/// a shell would show for the signal.
fn act_by_default(signal: Signal) {
    if getpid().as_raw() == 1 {
        // SAFETY: `_exit` has no preconditions, and is async-signal-safe.
        unsafe { libc::_exit(128 + signal as c_int) }
    }
    let default = SigAction::new(SigHandler::SigDfl, SaFlags::empty(), SigSet::empty());
    // SAFETY: the default action runs no code of this process.
    let _ = unsafe { sigaction(signal, &default) };
    let _ = raise(signal);
}

fn own_handler() -> libc::sighandler_t {
    handle as *const () as libc::sighandler_t
}

fn is_ours(signal: Signal) -> bool {
    disposition(signal).sa_sigaction == own_handler()
}

fn disposition(signal: Signal) -> libc::sigaction {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills in the old.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as c_int, ptr::null(), &mut action);
        action
    }
}

//! What a binding needs for a program in C, C++ or Fortran. It is no part of the promised interface.
//!
//! Such a program reads and writes through buffers of its language's library, whose own calls the C library
//! keeps from us. And it passes no error up, so a failure has to be left with the run.
#![allow(unsafe_code)]

use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

use rt_core::operator::unaccounted;

use crate::ending::Ending;
use crate::exit::{Exit, Status};
use crate::observe::{self, Opener, descriptor_facts};
pub use crate::observe::{has_any_write_failed, has_failed_to_write};
use crate::services::Services;
use crate::{Runtime, inputs, outputs, ranks, startup};

static IS_IN_USE: AtomicBool = AtomicBool::new(false);

type FlushUnit = dyn Fn(&Path) + Send + Sync;

type FindUnit = dyn Fn(&Path) -> Option<i32> + Send + Sync;

static FLUSH_UNIT: OnceLock<Box<FlushUnit>> = OnceLock::new();
static FIND_UNIT: OnceLock<Box<FindUnit>> = OnceLock::new();

/// The buffer of C's standard input, if that is no file. One write of less than this reaches a pipe whole.
static INPUT: [AtomicU8; libc::PIPE_BUF] = [const { AtomicU8::new(0) }; _];

unsafe extern "C" {
    static stdin: *mut libc::FILE;
    fn __fbufsize(stream: *mut libc::FILE) -> usize;
}

/// Says that the process is such a program. Call it before `main`.
pub fn prepare() {
    IS_IN_USE.store(true, Relaxed);
    let is_a_file = descriptor_facts(libc::STDIN_FILENO).is_none_or(|facts| facts.is_file());
    // SAFETY: the stream is open and has no buffer yet. Ours is never freed, and may be written to.
    unsafe {
        if !is_a_file && libc::isatty(libc::STDIN_FILENO) == 0 && __fbufsize(stdin) == 0 {
            libc::setvbuf(stdin, INPUT.as_ptr().cast_mut().cast(), libc::_IOFBF, INPUT.len());
        }
    }
}

pub(crate) fn is_in_use() -> bool {
    IS_IN_USE.load(Relaxed)
}

/// Notes what C's library has read of standard input, or gives why that cannot be told.
pub(crate) fn note_standard_input() -> Result<(), &'static str> {
    let input = libc::STDIN_FILENO;
    if !is_in_use() || !inputs::may_be_stream(input) {
        return Ok(());
    }
    // SAFETY: these only ask about the descriptor and the stream, which is never freed.
    let (offset, is_typed) = unsafe {
        (libc::lseek(input, 0, libc::SEEK_CUR), libc::isatty(input) == 1 && __fbufsize(stdin) > 0)
    };
    let mut read = Vec::from_iter(INPUT.iter().map(|byte| byte.load(Relaxed)));
    read.truncate(read.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1));
    if is_typed || read.len() == INPUT.len() {
        return Err(
            "a resume cannot compare what the program has read from a terminal, or from a pipe \
                    beyond 4 KiB; redirect its standard input from a file",
        );
    }
    if offset > 0 || !read.is_empty() {
        inputs::note_read(input, &read);
    }
    Ok(())
}

/// The descriptors of this process that have the file open.
pub fn descriptors_of(file: &Path) -> Vec<i32> {
    unaccounted(|| observe::all_descriptors_of(file))
}

/// Takes the function that flushes the unit which has a file open, if one has.
pub fn flush_units_with(flush: impl Fn(&Path) + Send + Sync + 'static) {
    FLUSH_UNIT.get_or_init(|| Box::new(flush));
}

/// Takes the function that gives the unit which has a file open.
pub fn find_units_with(find: impl Fn(&Path) -> Option<i32> + Send + Sync + 'static) {
    FIND_UNIT.get_or_init(|| Box::new(find));
}

pub(crate) fn unit_of(file: &Path) -> Option<i32> {
    FIND_UNIT.get()?(file)
}

pub(crate) fn can_flush_units() -> bool {
    FLUSH_UNIT.get().is_some()
}

/// Whether all that is written to a `FILE` is in that, and not in a buffer in front of it, as LLVM's C++ library has.
pub(crate) fn can_flush_streams() -> bool {
    // SAFETY: the name is a C string, and the address is not used.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"_ZNSt3__14coutE".as_ptr()) }.is_null()
}

/// Shows whether the program has written to the files that it has opened by itself. Call it on the program's
/// thread: before the first safe point, before each save, and at the end.
pub fn flush_files() {
    if !observe::is_the_runs_process() {
        return;
    }
    let files = outputs::files_to_flush();
    // It waits for any thread that is reading a stream, so it is not done without need.
    if files.iter().any(|&(_, opener)| opener == Opener::Stream) {
        // SAFETY: a null pointer stands for all streams.
        unsafe { libc::fflush(std::ptr::null_mut()) };
    }
    let Some(flush) = FLUSH_UNIT.get() else { return };
    let descriptors = files.into_iter().map(|(descriptor, _)| descriptor).chain(observe::unused());
    let paths = descriptors.filter_map(|it| std::fs::read_link(format!("/proc/self/fd/{it}")).ok());
    paths.for_each(|path| flush(&path));
}

/// After a restore that has found damage: goes back to an older checkpoint, which is to be restored in the same
/// way. It is collective.
pub fn fall_back(rt: &Runtime, cause: String) -> Result<(), String> {
    let Services { checkpointer, context, .. } = &*rt.services;
    let Some(damaged) = context.unchecked.lock().take() else {
        return Err(format!("the checkpoint has been damaged since the run started: {cause}"));
    };
    let older = unaccounted(|| checkpointer.fall_back(damaged.generation, cause));
    *context.unchecked.lock() = Some(older.map_err(|error| startup::with_help(&error))?);
    Ok(())
}

/// The program has its state. `digest` gives one of that, unless a part of it is in the program's own files.
pub fn note_resumed(rt: &Runtime, digest: impl FnOnce() -> Option<u64>) {
    let Services { checkpointer, context, sampler, .. } = &*rt.services;
    unaccounted(|| context.stepwise.lock().begin(digest));
    if let Some(checkpoint) = context.unchecked.lock().take() {
        unaccounted(|| startup::resume(&checkpoint, rt.running.ranks.count(), &context.journal));
    }
    // A state that is over the limit by itself must be noticed before its first safe point.
    sampler.lock().sample_memory(checkpointer);
}

/// Whether [`follow_inputs`] must be called at the next safe point, even if that saves nothing.
pub fn is_watching_inputs(rt: &Runtime) -> bool {
    rt.own_services().is_some_and(|services| services.context.stepwise.lock().is_watching())
}

/// At a safe point: refuses to go on if the program reads an input from its start again. Gives why the state
/// must not be saved while that is in doubt. `digest` is as for [`note_resumed`].
pub fn follow_inputs(
    rt: &Runtime,
    digest: impl FnOnce() -> Option<u64>,
) -> Result<Option<String>, String> {
    let Some(Services { context, .. }) = rt.own_services() else { return Ok(None) };
    if !context.stepwise.lock().wants_offsets() {
        return Ok(None);
    }
    unaccounted(|| {
        let offsets = context.inputs.offsets();
        let mut stepwise = context.stepwise.lock();
        let repeated = stepwise.look(offsets, digest);
        if let Some(refusal) = repeated.and_then(|input| context.refuse_to_read_again(&input)) {
            return Err(refusal);
        }
        let doubt = stepwise.doubt().filter(|_| !context.is_forced()).map(inputs::describe);
        Ok(doubt.map(|input| format!("the program may have read {input} from its start again")))
    })
}

/// Shows a warning, and records it.
pub fn warn(rt: &Runtime, message: &str) {
    if let Some(services) = rt.own_services() {
        unaccounted(|| services.context.journal.warn(message));
    }
}

/// Ends the run at its next safe point, with status 1 and no further checkpoint. The first cause is told.
pub fn fail(rt: &Runtime, cause: String) {
    if let Some(services) = rt.own_services() {
        unaccounted(|| services.checkpointer.refuse(services.context.refusal.because(cause)));
    }
}

/// Fails on every rank if any has a `failure`, and gives the first. It is collective.
pub fn agree(rt: &Runtime, failure: Option<String>) -> Result<(), String> {
    let Some(services) = rt.own_services() else { return failure.map_or(Ok(()), Err) };
    let own = services.context.refusal.message().or(failure);
    let own = own.map_or(Ok(()), |cause| Err(Exit::new(Status::Refused, cause)));
    unaccounted(|| ranks::agree(&rt.running.ranks, own)).map_err(|exit| {
        let cause = exit.message.unwrap_or_default();
        services.context.refusal.share();
        fail(rt, cause.clone());
        cause
    })
}

/// Completes the outputs and waits for all ranks, ahead of [`Runtime::finish`], which then needs no sum. End the
/// savers first. If it gives `false`, the run has stopped or failed, and `finish` must be called at once.
pub fn meet_early(rt: &Runtime) -> bool {
    rt.own_services().is_none() || unaccounted(Ending::meet_early)
}

/// For a program that goes on although its run will not start: keeps it from emptying any file.
pub fn give_up() {
    unaccounted(outputs::put_back);
}

/// Whether all ranks are known to end so. If not, this one must end the others.
pub fn is_common(exit: &Exit) -> bool {
    exit.is_common
}

//! An [`Output`] as a stream of C's. The stream has no buffer, so no row can be where a checkpoint misses it.

use std::ffi::{c_char, c_int, c_void};
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use qoe::checkpoint::Output;
use qoe::foreign::has_failed_to_write;
use rt_core::operator::unaccounted;

use crate::boundary::{self, attempt};
use crate::run::with_runtime;

/// The streams that the program has not closed, each with its exposed address.
static OPEN: Mutex<Vec<(usize, Arc<Target>)>> = Mutex::new(Vec::new());

/// Where a stream's bytes go.
#[derive(Default)]
struct Target {
    /// It is taken when the run ends.
    output: RwLock<Option<Output>>,
    /// `None` if the file has not opened, so that the bytes go nowhere.
    path: Option<PathBuf>,
}

#[repr(C)]
struct CookieFunctions {
    read: *const c_void,
    write: unsafe extern "C" fn(*mut c_void, *const c_char, usize) -> isize,
    seek: *const c_void,
    close: unsafe extern "C" fn(*mut c_void) -> c_int,
}

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    fn fopencookie(
        cookie: *mut c_void,
        mode: *const c_char,
        calls: CookieFunctions,
    ) -> *mut libc::FILE;
}

impl Target {
    fn write(&self, bytes: &[u8]) -> io::Result<()> {
        match (&*self.output.read(), &self.path) {
            (Some(output), _) => output.write_all(bytes),
            // After a stop, the next run cuts this off again.
            (None, Some(path)) => {
                unaccounted(|| File::options().append(true).open(path)?.write_all(bytes))
            }
            (None, None) => Ok(()),
        }
    }
}

unsafe extern "C" fn write_stream(cookie: *mut c_void, bytes: *const c_char, len: usize) -> isize {
    // SAFETY: the cookie is a target that lives until `close`, and the C library gives so many bytes.
    let (target, bytes) =
        unsafe { (&*cookie.cast::<Target>(), std::slice::from_raw_parts(bytes.cast(), len)) };
    let path = target.path.as_deref().unwrap_or("".as_ref());
    let write = || target.write(bytes).map_err(|error| format!("cannot write {path:?}: {error}"));
    attempt("qoe_output", write).map_or(0, |()| len as isize)
}

unsafe extern "C" fn close_stream(cookie: *mut c_void) -> c_int {
    // SAFETY: the cookie came from `Arc::into_raw`, and the C library closes a stream once.
    let target = unsafe { Arc::from_raw(cookie.cast_const().cast::<Target>()) };
    OPEN.lock().retain(|(_, other)| !Arc::ptr_eq(other, &target));
    let close = || target.output.write().take().map_or(Ok(()), |output| output.flush());
    attempt("fclose", || close().map_err(|error| error.to_string())).map_or(libc::EOF, |()| 0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn qoe_output(path: *const c_char) -> *mut libc::FILE {
    let open = || {
        // SAFETY: it is null or a C string.
        let path = unsafe { boundary::path(path, "the path") }?;
        let output = with_runtime(|rt| rt.output(path).map_err(|error| error.to_string()))?;
        Ok(Target { output: Some(output).into(), path: std::path::absolute(path).ok() })
    };
    // A run that has failed must empty no file.
    let target = boundary::failure().is_none().then(|| attempt("qoe_output", open)).flatten();
    let target = Arc::new(target.unwrap_or_default());
    let calls = CookieFunctions {
        read: std::ptr::null(),
        write: write_stream,
        seek: std::ptr::null(),
        close: close_stream,
    };
    // SAFETY: the functions take this cookie, and the stream is new when its buffering is set.
    unsafe {
        let stream =
            fopencookie(Arc::into_raw(Arc::clone(&target)).cast_mut().cast(), c"w".as_ptr(), calls);
        if !stream.is_null() {
            libc::setvbuf(stream, std::ptr::null_mut(), libc::_IONBF, 0);
            OPEN.lock().push((stream.expose_provenance(), target));
        }
        stream
    }
}

/// Empties the buffers that the program may have given the streams, and that of standard output.
pub(crate) fn flush() {
    let streams = Vec::from_iter(OPEN.lock().iter().map(|(stream, _)| *stream));
    let streams = streams.into_iter().map(std::ptr::with_exposed_provenance_mut);
    // SAFETY: they are open, and the header has no other thread use them during this call.
    unsafe { streams.chain([stdout]).for_each(|stream| _ = libc::fflush(stream)) };
}

/// Whether standard output is a file that lacks some of what was printed, which `printf` and `print` tell nobody. A pipe
/// may lose its reader, as to `head`, and that is no loss.
pub(crate) fn has_lost_printed_text() -> bool {
    // SAFETY: these only ask about the stream and its descriptor, and glibc never frees `stdout`.
    unsafe {
        let has_failed = libc::ferror(stdout) != 0 || has_failed_to_write(libc::STDOUT_FILENO);
        has_failed && libc::lseek(libc::STDOUT_FILENO, 0, libc::SEEK_CUR) >= 0
    }
}

/// Completes the outputs. What the program writes from now on is appended.
pub(crate) fn close() {
    flush();
    OPEN.lock().iter().for_each(|(_, target)| drop(target.output.write().take()));
}

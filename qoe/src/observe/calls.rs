//! The functions of the C library that the executable has its own of. Each passes the call on to the next
//! definition, so that a preloaded library still sees it.
//!
//! Those for files also serve the shared libraries, such as HDF5 and Fortran's, and from a shared library of ours
//! they serve the executable. `getenv` is hidden: MPI and its like read hundreds of variables that say nothing of the problem.
//!
//! `open` is variadic in C. On Linux its optional argument is passed just as a declared one is.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_long, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};

use libc::{AT_FDCWD, mode_t};
use nix::errno::Errno;

use super::{
    Opener, adopt, after_asking_in_vain, after_open, before_change, before_open, observe,
    undecided, variables,
};
use crate::outputs::{self, Creation};
use crate::{inputs, signals};

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64", target_arch = "riscv64"))]
std::arch::global_asm!(".hidden getenv, statx");

#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = {
    extern "C" fn start() {
        // `dlsym` may allocate, and an allocator may open files. So it is not left to the first call.
        [&OPENAT, &OPEN64, &READ, &WRITE, &WRITEV, &RENAME, &UNLINK, &STATX]
            .into_iter()
            .for_each(Next::find);
        adopt();
    }
    start
};

/// The definition that ours stands in front of. A static executable has none.
struct Next(&'static CStr, AtomicPtr<c_void>);

impl Next {
    const fn new(name: &'static CStr) -> Self {
        Self(name, AtomicPtr::new(ptr::null_mut()))
    }

    /// For a function that is not looked for at the start.
    #[cfg(not(target_feature = "crt-static"))]
    fn address(&self) -> *mut c_void {
        if self.1.load(Ordering::Relaxed).is_null() {
            quietly(|| self.find());
        }
        self.1.load(Ordering::Relaxed)
    }

    fn find(&self) {
        if cfg!(not(target_feature = "crt-static")) {
            // SAFETY: the name is a C string.
            self.1
                .store(unsafe { libc::dlsym(libc::RTLD_NEXT, self.0.as_ptr()) }, Ordering::Relaxed);
        }
    }
}

/// Calls the next definition, or else the kernel. The arguments must be valid for the function.
macro_rules! pass_on {
    ($next:ident($($value:ident: $kind:ty),*) -> $result:ty, or $($system:expr),*) => {{
        let next = $next.1.load(Ordering::Relaxed);
        if next.is_null() {
            libc::syscall($($system as c_long),*) as $result
        } else {
            type Function = unsafe extern "C-unwind" fn($($kind),*) -> $result;
            std::mem::transmute::<*mut c_void, Function>(next)($($value),*)
        }
    }};
}

static OPENAT: Next = Next::new(c"openat64");
static OPEN64: Next = Next::new(c"open64");
static READ: Next = Next::new(c"read");
static WRITE: Next = Next::new(c"write");
static WRITEV: Next = Next::new(c"writev");
static RENAME: Next = Next::new(c"rename");
static UNLINK: Next = Next::new(c"unlink");
static STATX: Next = Next::new(c"statx");

/// No file has this name. Opening it shows whether calls come by us.
static PROBE: &CStr = c"/proc/self/qoe";
static IS_REACHED: AtomicBool = AtomicBool::new(false);

/// Whether we are what the loader gives those who ask for `open`, or behind what it gives.
pub(super) fn is_reached_by_name() -> bool {
    type Function = unsafe extern "C-unwind" fn(*const c_char, c_int, mode_t) -> c_int;
    // SAFETY: both names are C strings, and what has the first is such a function.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, c"open".as_ptr());
        let found = std::mem::transmute::<*mut c_void, Option<Function>>(address);
        found.unwrap_or(open)(PROBE.as_ptr(), libc::O_RDONLY, 0);
    }
    IS_REACHED.load(Ordering::Relaxed)
}

/// Runs `work` and leaves `errno` as it was.
fn quietly<R>(work: impl FnOnce() -> R) -> R {
    let errno = Errno::last_raw();
    let result = work();
    Errno::set_raw(errno);
    result
}

/// The path, if it is one to look at. It is found without allocating, as an allocator may be the caller.
///
/// # Safety
/// `path` is null or a C string that outlives the result.
unsafe fn notable<'a>(path: *const c_char) -> Option<&'a Path> {
    // SAFETY: as the caller promises.
    let bytes = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) }.to_bytes())?;
    let is_the_kernels = bytes.starts_with(b"/sys/")
        || bytes.starts_with(b"/proc/") && !bytes.starts_with(b"/proc/self/fd/");
    (!is_the_kernels && !bytes.is_empty()).then(|| Path::new(OsStr::from_bytes(bytes)))
}

/// Opens a file through `open`, which takes a path and flags, and gives a descriptor or -1.
///
/// # Safety
/// `path` is null or a C string.
unsafe fn opening(
    path: *const c_char,
    flags: c_int,
    opener: Opener,
    mut open: impl FnMut(*const c_char, c_int) -> c_int,
) -> c_int {
    if path == PROBE.as_ptr() {
        IS_REACHED.store(true, Ordering::Relaxed);
    }
    // SAFETY: as the caller promises.
    let name = unsafe { notable(path) }.filter(|_| flags & (libc::O_DIRECTORY | libc::O_PATH) == 0);
    let Some(name) = name else { return open(path, flags) };
    let descriptor = match before_open(name, flags, opener) {
        Creation::AsAsked => open(path, flags),
        Creation::Continued => open(path, flags & !libc::O_TRUNC),
        Creation::Elsewhere(stand_in) => {
            let stand_in =
                CString::new(stand_in.into_os_string().into_encoded_bytes()).unwrap_or_default();
            let descriptor = open(stand_in.as_ptr(), flags);
            // SAFETY: the path is a C string.
            quietly(|| unsafe { libc::unlinkat(AT_FDCWD, stand_in.as_ptr(), 0) });
            return descriptor;
        }
        Creation::Refused => {
            Errno::EBUSY.set();
            return -1;
        }
    };
    if descriptor >= 0 || Errno::last() == Errno::ENOENT {
        quietly(|| after_open(name, flags, opener, Some(descriptor).filter(|&it| it >= 0)));
    }
    descriptor
}

/// It is the one that Rust's library calls.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn open64(path: *const c_char, flags: c_int, mode: mode_t) -> c_int {
    // SAFETY: the arguments are the caller's, but for a path or flags that are as valid.
    unsafe {
        opening(path, flags, Opener::Rust, |path, flags| {
            pass_on!(OPEN64(path: *const c_char, flags: c_int, mode: mode_t) -> c_int,
                or libc::SYS_openat, AT_FDCWD, path, flags | libc::O_LARGEFILE, mode)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn openat64(
    dir: c_int,
    path: *const c_char,
    flags: c_int,
    mode: mode_t,
) -> c_int {
    // SAFETY: as for `open64`.
    unsafe {
        let open = |path, flags| {
            pass_on!(OPENAT(dir: c_int, path: *const c_char, flags: c_int, mode: mode_t) -> c_int,
                or libc::SYS_openat, dir, path, flags | libc::O_LARGEFILE, mode)
        };
        if dir == AT_FDCWD { opening(path, flags, Opener::Other, open) } else { open(path, flags) }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn openat(
    dir: c_int,
    path: *const c_char,
    flags: c_int,
    mode: mode_t,
) -> c_int {
    // SAFETY: the arguments are the caller's.
    unsafe { openat64(dir, path, flags, mode) }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn open(path: *const c_char, flags: c_int, mode: mode_t) -> c_int {
    let opener = if cfg!(target_env = "musl") { Opener::Rust } else { Opener::Fortran };
    // SAFETY: the arguments are the caller's.
    unsafe {
        opening(path, flags, opener, |path, flags| {
            pass_on!(OPEN64(path: *const c_char, flags: c_int, mode: mode_t) -> c_int,
                or libc::SYS_openat, AT_FDCWD, path, flags | libc::O_LARGEFILE, mode)
        })
    }
}

/// Opens a stream through `open`, which takes a path and a mode.
///
/// # Safety
/// `path` is null or a C string, `mode` is a C string, and a stream that `open` gives is open.
#[cfg(not(target_feature = "crt-static"))]
unsafe fn opening_stream(
    (path, mode): (*const c_char, *const c_char),
    opener: Opener,
    open: impl Fn(*const c_char, *const c_char) -> *mut libc::FILE,
) -> *mut libc::FILE {
    let mut stream = ptr::null_mut();
    // SAFETY: as the caller promises.
    unsafe {
        let asked = match CStr::from_ptr(mode).to_bytes() {
            [b'w', rest @ ..] if !rest.contains(&b'x') => {
                libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC
            }
            [b'r', rest @ ..] if !rest.contains(&b'+') => libc::O_RDONLY,
            [b'a', ..] => libc::O_WRONLY | libc::O_CREAT | libc::O_APPEND,
            _ => libc::O_RDWR,
        };
        opening(path, asked, opener, |path, flags| {
            stream = open(path, if flags == asked { mode } else { c"a+".as_ptr() });
            if stream.is_null() { -1 } else { libc::fileno(stream) }
        });
    }
    stream
}

/// # Safety
/// As for `fopen`.
#[cfg(not(target_feature = "crt-static"))]
unsafe fn open_stream(path: *const c_char, mode: *const c_char, opener: Opener) -> *mut libc::FILE {
    type Function = unsafe extern "C-unwind" fn(*const c_char, *const c_char) -> *mut libc::FILE;
    static FOPEN: Next = Next::new(c"fopen64");
    // SAFETY: the C library has this function, and the arguments are the caller's or as valid.
    unsafe {
        let next = std::mem::transmute::<*mut c_void, Function>(FOPEN.address());
        opening_stream((path, mode), opener, |path, mode| next(path, mode))
    }
}

/// It is the one that GNU's C++ library calls, which then has a buffer of its own.
#[cfg(not(target_feature = "crt-static"))]
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn fopen64(path: *const c_char, mode: *const c_char) -> *mut libc::FILE {
    // SAFETY: the arguments are the caller's.
    unsafe { open_stream(path, mode, Opener::Other) }
}

#[cfg(not(target_feature = "crt-static"))]
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn fopen(path: *const c_char, mode: *const c_char) -> *mut libc::FILE {
    // SAFETY: the arguments are the caller's.
    unsafe { open_stream(path, mode, Opener::Stream) }
}

#[cfg(not(target_feature = "crt-static"))]
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn freopen64(
    path: *const c_char,
    mode: *const c_char,
    stream: *mut libc::FILE,
) -> *mut libc::FILE {
    type Function = unsafe extern "C-unwind" fn(
        *const c_char,
        *const c_char,
        *mut libc::FILE,
    ) -> *mut libc::FILE;
    static FREOPEN: Next = Next::new(c"freopen64");
    // SAFETY: the C library has this function, and the arguments are the caller's or as valid.
    unsafe {
        let next = std::mem::transmute::<*mut c_void, Function>(FREOPEN.address());
        opening_stream((path, mode), Opener::Stream, |path, mode| next(path, mode, stream))
    }
}

#[cfg(not(target_feature = "crt-static"))]
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn freopen(
    path: *const c_char,
    mode: *const c_char,
    stream: *mut libc::FILE,
) -> *mut libc::FILE {
    // SAFETY: the arguments are the caller's.
    unsafe { freopen64(path, mode, stream) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rename(from: *const c_char, to: *const c_char) -> c_int {
    // SAFETY: the arguments are the caller's, and so C strings.
    unsafe {
        [from, to].into_iter().filter_map(|path| notable(path)).for_each(before_change);
        pass_on!(RENAME(from: *const c_char, to: *const c_char) -> c_int,
            or libc::SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn unlink(path: *const c_char) -> c_int {
    // SAFETY: the argument is the caller's, and so a C string.
    unsafe {
        notable(path).into_iter().for_each(before_change);
        pass_on!(UNLINK(path: *const c_char) -> c_int, or libc::SYS_unlinkat, AT_FDCWD, path, 0)
    }
}

/// The C library's own does not go through `unlink`.
#[cfg(not(target_feature = "crt-static"))]
#[unsafe(no_mangle)]
unsafe extern "C" fn remove(path: *const c_char) -> c_int {
    type Function = unsafe extern "C" fn(*const c_char) -> c_int;
    static REMOVE: Next = Next::new(c"remove");
    // SAFETY: the C library has this function, and the argument is the caller's, and so a C string.
    unsafe {
        notable(path).into_iter().for_each(before_change);
        std::mem::transmute::<*mut c_void, Function>(REMOVE.address())(path)
    }
}

/// It is behind `Path::exists` and `metadata`.
#[unsafe(no_mangle)]
unsafe extern "C" fn statx(
    dir: c_int,
    path: *const c_char,
    flags: c_int,
    mask: u32,
    facts: *mut c_void,
) -> c_int {
    // SAFETY: the arguments are the caller's, and so the path is null or a C string.
    unsafe {
        let result = pass_on!(STATX(dir: c_int, path: *const c_char, flags: c_int, mask: u32, facts: *mut c_void) -> c_int,
            or libc::SYS_statx, dir, path, flags, mask, facts);
        if result < 0 && dir == AT_FDCWD && Errno::last() == Errno::ENOENT {
            quietly(|| notable(path).into_iter().for_each(after_asking_in_vain));
        }
        result
    }
}

#[unsafe(no_mangle)]
#[cfg(not(target_feature = "crt-static"))]
unsafe extern "C-unwind" fn opendir(path: *const c_char) -> *mut libc::DIR {
    type Function = unsafe extern "C-unwind" fn(*const c_char) -> *mut libc::DIR;
    static OPENDIR: Next = Next::new(c"opendir");
    // SAFETY: the C library has this function, and the path is a C string.
    unsafe {
        notable(path).into_iter().for_each(super::before_listing);
        std::mem::transmute::<*mut c_void, Function>(OPENDIR.address())(path)
    }
}

/// Leaves out the `.qoe` that stands beside a program's outputs, which it would take for one of them.
#[unsafe(no_mangle)]
#[cfg(not(target_feature = "crt-static"))]
unsafe extern "C-unwind" fn readdir64(dir: *mut libc::DIR) -> *mut libc::dirent64 {
    type Function = unsafe extern "C-unwind" fn(*mut libc::DIR) -> *mut libc::dirent64;
    static READDIR: Next = Next::new(c"readdir64");
    // SAFETY: the C library has this function, the stream is open, and an entry's name is a C string.
    unsafe {
        let next = std::mem::transmute::<*mut c_void, Function>(READDIR.address());
        let entry = next(dir);
        let is_ours =
            !entry.is_null() && CStr::from_ptr((&raw const (*entry).d_name).cast()) == c".qoe";
        // `remove_dir_all` opens a folder so, and must see all of it.
        let is_being_removed =
            || libc::fcntl(libc::dirfd(dir), libc::F_GETFL) & libc::O_NOFOLLOW != 0;
        let is_hidden =
            is_ours && quietly(|| !is_being_removed() && observe(outputs::has_run) == Some(true));
        if is_hidden { next(dir) } else { entry }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getenv(name: *const c_char) -> *mut c_char {
    unsafe extern "C" {
        static environ: *const *mut c_char;
    }
    // SAFETY: the name is a C string. `environ` is null, or a list of C strings that ends in null, and
    // whoever calls `getenv` sees to it that no thread changes it meanwhile.
    unsafe {
        let name = CStr::from_ptr(name).to_bytes();
        observe(|| variables::note(name));
        let mut entry = environ;
        while !entry.is_null() && !(*entry).is_null() && !name.is_empty() {
            if libc::strncmp(*entry, name.as_ptr().cast(), name.len()) == 0
                && *(*entry).add(name.len()) as u8 == b'='
            {
                return (*entry).add(name.len() + 1);
            }
            entry = entry.add(1);
        }
    }
    ptr::null_mut()
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn read(descriptor: c_int, buffer: *mut c_void, len: usize) -> isize {
    // SAFETY: the arguments are the caller's, and a read that succeeds has filled so much of the buffer.
    unsafe {
        let count = pass_on!(READ(descriptor: c_int, buffer: *mut c_void, len: usize) -> isize,
            or libc::SYS_read, descriptor, buffer, len);
        if undecided::may_be_unread(descriptor) {
            quietly(|| observe(|| undecided::after_read(descriptor)));
        }
        if inputs::may_be_stream(descriptor) && count >= 0 && len > 0 {
            let bytes = std::slice::from_raw_parts(buffer.cast(), count as usize);
            observe(|| inputs::note_read(descriptor, bytes));
        }
        count
    }
}

/// Writes through `write`, which is given `len()` bytes.
fn writing(descriptor: c_int, len: impl FnOnce() -> usize, write: impl Fn() -> isize) -> isize {
    if undecided::may_be_unwritten(descriptor) {
        quietly(|| observe(|| undecided::before_write(descriptor)));
    }
    let mut count = None;
    if outputs::may_be_continued(descriptor) {
        let is_accepted = observe(|| {
            outputs::around_write(descriptor, || count = Some((write(), Errno::last())))
        });
        if is_accepted == Some(false) {
            count = Some((-1, Errno::EBUSY));
        }
    }
    let count = count.map_or_else(write, |(count, errno)| {
        errno.set();
        count
    });
    if count < 0
        && matches!(Errno::last(), Errno::ENOSPC | Errno::EDQUOT | Errno::EFBIG | Errno::EIO)
    {
        undecided::note_failed_write(descriptor);
    }
    // The signal that stops the job often ends the reader of its output too, as in `./sim | tee log`.
    // `println!` would then panic before the next safe point.
    let has_no_reader = count < 0
        && matches!(descriptor, libc::STDOUT_FILENO | libc::STDERR_FILENO)
        && matches!(Errno::last(), Errno::EPIPE | Errno::EIO);
    if has_no_reader && quietly(|| observe(signals::is_stopping_soon)) == Some(true) {
        return len() as isize;
    }
    count
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn write(descriptor: c_int, buffer: *const c_void, len: usize) -> isize {
    // SAFETY: the arguments are the caller's.
    let write = || unsafe {
        pass_on!(WRITE(descriptor: c_int, buffer: *const c_void, len: usize) -> isize,
            or libc::SYS_write, descriptor, buffer, len)
    };
    writing(descriptor, || len, write)
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn writev(
    descriptor: c_int,
    pieces: *const libc::iovec,
    count: c_int,
) -> isize {
    // SAFETY: the arguments are the caller's.
    let write = || unsafe {
        pass_on!(WRITEV(descriptor: c_int, pieces: *const libc::iovec, count: c_int) -> isize,
            or libc::SYS_writev, descriptor, pieces, count)
    };
    // SAFETY: the kernel has accepted the list, or it would have failed in another way.
    let len = || (0..count as usize).map(|index| unsafe { (*pieces.add(index)).iov_len }).sum();
    writing(descriptor, len, write)
}

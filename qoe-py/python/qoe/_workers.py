"""Keeps the program's threads and worker processes from spoiling a stop.

Ctrl-C and Slurm signal every process of a job. A pool whose worker has died waits for ever, and a
`DataLoader` raises, so neither would come to the safe point. While a run is under way, its workers
therefore leave those signals to it. They see that from the size of a file without a name.
"""

import contextlib
import functools
import os
import signal
import sys
import threading
from typing import Any

from qoe import _native
from qoe._errors import Stopped

# It tells a worker that is a new interpreter where that file is.
_VARIABLE = "QOE_PYTHON_MARK"

_mark = ""


def begin() -> None:
    """Runs at the import."""
    global _mark
    is_worker = any("from multiprocessing." in word for word in sys.orig_argv)
    if is_worker and _VARIABLE in os.environ:
        _mark = os.environ[_VARIABLE]
        _shield()
        # A fork server sets the handlers of its children anew.
        util: Any = sys.modules.get("multiprocessing.util")
        if util:
            util.register_after_fork(sys.modules[__name__], lambda _: _shield())
    else:
        _mark = os.environ[_VARIABLE] = f"/proc/{os.getpid()}/fd/{_nameless_file()}"
    os.register_at_fork(after_in_child=_shield_after_fork)


def _nameless_file() -> int:
    """Its descriptor, or -1."""
    # Some builds of Python lack the first call.
    with contextlib.suppress(AttributeError, OSError):
        return os.memfd_create("qoe")
    for folder in ("/dev/shm", "/tmp"):
        with contextlib.suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o600)
    return -1


def _job() -> int:
    return int(_mark.split("/")[2])


def _shield_after_fork() -> None:
    """The job's handler would end the child only if none is above it, as the shield's is."""
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        # Python does not know of that handler, and so tells what was there before.
        if signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        _shield()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


def _shield() -> None:
    _native.shield_worker(_job(), os.fsencode(_mark))
    loader: Any = sys.modules.get("torch.utils.data._utils.signal_handling")
    if set_handlers := getattr(loader, "_set_worker_signal_handlers", None):

        def set_handlers_and_shield() -> None:
            set_handlers()
            _native.shield_worker(_job(), os.fsencode(_mark))

        loader._set_worker_signal_handlers = set_handlers_and_shield


def mark_run(is_under_way: bool) -> bool:
    """Tells the workers, and says whether it could."""
    if _job() != os.getpid():
        return True
    with contextlib.suppress(OSError):
        # A program may have closed all its descriptors, and used this one again.
        if (facts := os.stat(_mark)).st_nlink == 0 and facts.st_size <= 1:
            os.truncate(_mark, is_under_way)
            return True
    return False


def prepare() -> None:
    """Runs at the start of a run."""
    _silence_stopped_threads()
    if "multiprocessing" in sys.modules:
        from multiprocessing import forkserver

        # Its workers are lost with it, so it must be shielded too.
        preloaded = getattr(getattr(forkserver, "_forkserver", None), "_preload_modules", ["qoe"])
        if "qoe" not in preloaded:
            forkserver.set_forkserver_preload([*preloaded, "qoe"])


@functools.cache
def _silence_stopped_threads() -> None:
    """A thread ends quietly by `SystemExit`, but not by a subclass of it."""
    report = threading.excepthook

    def report_unless_stopped(failure: threading.ExceptHookArgs) -> None:
        if not issubclass(failure.exc_type, Stopped):
            report(failure)

    threading.excepthook = report_unless_stopped

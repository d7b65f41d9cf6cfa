"""Tells the runtime which files and variables the program reads, and which files it writes."""

import atexit
import contextlib
import errno
import fcntl
import functools
import io
import os
import stat
import sys
from collections.abc import Callable, Collection, Iterator
from types import FrameType
from typing import Any

from qoe import _native, _program, _rewriting
from qoe._errors import StateError

# Code that reads modules, which may change between runs, and is no input.
_READERS_OF_CODE = ("<frozen importlib", "<frozen zipimport", os.path.dirname(__file__) + "/")
_READERS_OF_SOURCE = ("/tokenize.py", "/linecache.py")

_OF_THE_SYSTEM = ("/proc/", "/sys/", "/dev/null", "/dev/std", "/dev/tty", os.path.expanduser("~/."))

# Libraries that read variables on the program's behalf.
_READERS_OF_SETTINGS = ("/click/", "/environs/", "/decouple.py", "/omegaconf/")

_WAYS_TO_ASK = ("get", "getenv", "setdefault", "pop", "__contains__", "__iter__")

# The files that Python has opened for writing without emptying them.
_updated: set[str] = set()

# Where all variables were last listed. To copy them is not to ask for each.
_listed_at: tuple[int, int] | None = None


def begin() -> None:
    """Watches the rest of this process."""
    _native.begin_reports()
    listeners = dict(_LISTENERS)

    # It is called to the very end of the process, when the globals of this module are gone.
    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event in listeners:
            listeners[event](*arguments)

    sys.addaudithook(hear)
    atexit.register(listeners.clear)
    atexit.register(setattr, os.environ, "__class__", type(os.environ))
    os.environ.__class__ = _Environment
    _watch_standard_input()


def _path_of(argument: object) -> str | None:
    """The path that a call names, if it is one of the program's. Only a listener calls this."""
    if not isinstance(argument, str | bytes | os.PathLike):
        return None
    try:
        caller, path = sys._getframe(3).f_code.co_filename, os.fsdecode(argument)
        absolute = os.path.abspath(path)
    except (ValueError, OSError):
        return None
    if caller.startswith(_READERS_OF_CODE) or caller.endswith(_READERS_OF_SOURCE) or "\0" in path:
        return None
    is_ambient = (
        absolute.startswith(_OF_THE_SYSTEM) and os.path.isabs(path) and path != "/dev/stdin"
    )
    return None if is_ambient or _program.is_library(absolute + "/") else path


def _on_open(file: object, _mode: str | None, flags: int) -> None:
    if not (path := _path_of(file)) or flags & os.O_DIRECTORY:
        return
    if flags & os.O_ACCMODE != os.O_RDONLY and not flags & (os.O_TRUNC | os.O_APPEND):
        _updated.add(os.path.realpath(path))
    if flags & os.O_TRUNC:
        _rewriting.before_replacing(path)
    elif flags & os.O_ACCMODE == os.O_RDONLY:
        _rewriting.before_reading(path)
    elif flags & (os.O_ACCMODE | os.O_APPEND) == os.O_RDWR:
        _rewriting.before_updating(path)
    if not _native.before_open(path, flags):
        raise OSError(
            errno.EBUSY, "qoe keeps this file as it is, and says why when the run ends", path
        )


def _on_rename(source: object, target: object, source_folder: int, target_folder: int) -> None:
    for file, folder in ((source, source_folder), (target, target_folder)):
        if folder == -1 and (path := _path_of(file)):
            if file is target:
                _rewriting.before_replacing(path)
            _native.before_change(path)


def _on_remove(file: object, folder: int) -> None:
    if folder == -1 and (path := _path_of(file)):
        _native.before_change(path)


def _on_listing(folder: object) -> None:
    if path := _path_of("." if folder is None else folder):
        _native.before_listing(path)


def _on_connect(database: object) -> None:
    if path := _path_of(database):
        _rewriting.before_connecting(path)


_LISTENERS: dict[str, Callable[..., None]] = {
    "open": _on_open,
    "os.rename": _on_rename,
    "os.remove": _on_remove,
    "os.listdir": _on_listing,
    "os.scandir": _on_listing,
    "sqlite3.connect": _on_connect,
    "os.system": _rewriting.before_starting_a_child,
    "subprocess.Popen": _rewriting.before_starting_a_child,
}


class _Environment(os._Environ):  # type: ignore[type-arg]
    """No audit event tells of a variable, so `os.environ` does."""

    def __getitem__(self, name: str) -> Any:
        asker = _asker()
        if asker and isinstance(name, str) and (id(asker), asker.f_lasti) != _listed_at:
            _native.after_asking_for(os.fsencode(name))
        return super().__getitem__(name)

    def __iter__(self) -> Iterator[str]:
        global _listed_at
        if asker := _asker():
            _listed_at = (id(asker), asker.f_lasti)
        return super().__iter__()


def _asker() -> FrameType | None:
    """The frame that has come to `os.environ`, unless it is a library's."""
    frame = sys._getframe(1).f_back
    while frame and frame.f_code.co_name in _WAYS_TO_ASK:
        if frame.f_globals.get("__name__") not in ("os", "collections.abc", "_collections_abc"):
            break
        frame = frame.f_back
    file = frame.f_code.co_filename if frame else ""
    is_for_the_program = any(reader in file for reader in _READERS_OF_SETTINGS)
    return frame if is_for_the_program or not _program.is_library(file) else None


def _raw(stream: object) -> Any:
    """The file beneath a standard stream, whose methods can be replaced."""
    buffer = getattr(stream, "buffer", None)
    raw = getattr(buffer, "raw", buffer)
    return raw if isinstance(raw, io.FileIO) else None


def _watch_standard_input() -> None:
    if (raw := _raw(sys.__stdin__)) is None or _program.is_interactive():
        return

    def readinto(target: Any) -> int | None:
        count = io.FileIO.readinto(raw, target)
        if count is not None:
            _native.after_reading_input(bytes(target[:count]))
        return count

    def readall() -> bytes:
        rest = io.FileIO.readall(raw)
        for piece in (rest, b"") if rest else (b"",):
            _native.after_reading_input(piece)
        return rest

    raw.readinto, raw.readall = readinto, readall


def outlive_readers() -> None:
    """Ctrl-C ends `tee` too, and a `print` must not then fail before the next safe point."""

    # These outlast the globals of this module.
    as_usual, is_stopping_soon = io.FileIO.write, _native.is_stopping_soon
    has_no_reader = (errno.EPIPE, errno.EIO)

    def write(raw: io.FileIO, data: Any) -> int | None:
        try:
            return as_usual(raw, data)
        except OSError as error:
            if error.errno in has_no_reader and is_stopping_soon():
                return len(data)
            raise

    for raw in filter(None, map(_raw, (sys.__stdout__, sys.__stderr__))):
        raw.write = functools.partial(write, raw)


def _files_being_written() -> set[str]:
    """Those that are open for writing, and not to append."""
    found = set()
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        # The listing's own descriptor is closed by now, and a thread may close others.
        with contextlib.suppress(OSError):
            flags, facts = fcntl.fcntl(descriptor, fcntl.F_GETFL), os.fstat(descriptor)
            is_written = flags & os.O_ACCMODE != os.O_RDONLY and not flags & os.O_APPEND
            if is_written and stat.S_ISREG(facts.st_mode) and facts.st_nlink:
                found.add(os.readlink(f"/proc/self/fd/{descriptor}"))
    return found


def _inherited_files() -> set[str]:
    """The logs of a batch job, say. What Python or a library opens is not inheritable."""
    found = set()
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            if os.get_inheritable(descriptor):
                found.add(os.readlink(f"/proc/self/fd/{descriptor}"))
    return found


_INHERITED = _inherited_files()


def check_open_files(allowed: Collection[str]) -> None:
    """Refuses a file that a resumed run would create anew. `allowed` has files and folders."""
    written = _files_being_written()
    _updated.intersection_update(written)
    temporary = os.path.realpath(os.environ.get("TMPDIR") or "/tmp") + "/"
    for path in sorted(written - _updated - _INHERITED):
        is_near = path.startswith(os.getcwd() + "/")
        is_ambient = not is_near and path.startswith((*_OF_THE_SYSTEM, "/dev/", "/run/", temporary))
        if not is_ambient and not any(f"{path}/".startswith(f"{it}/") for it in allowed):
            raise StateError(
                f"the program keeps {os.path.relpath(path)!r} open for writing, and a resumed run "
                f"would lose or double what it holds; {_remedy(path)}. If the program sees to that "
                "itself, name it in `qoe.run(ignore_files=[...])`"
            )


def _remedy(path: str) -> str:
    if path.endswith(".log"):
        return 'open it to append, which for `logging` is `filemode="a"`'
    if path.endswith((".db", ".sqlite", ".sqlite3", ".h5", ".hdf5", ".nc")):
        return "gather the results in a list or an array, and open the file after the loop"
    return "open it with `rt.output`, or after the loop, or to append"

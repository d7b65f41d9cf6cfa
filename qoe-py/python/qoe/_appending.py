"""Flushes the files that the program keeps open to append, so that their lengths are true."""

import contextlib
import gc
import io
import os
import weakref

from qoe import _native

# For each file, by its descriptor and inode: the objects that write to it.
_writers: dict[tuple[int, int], weakref.WeakSet[io.IOBase]] = {}


def _writes_to(candidate: object, descriptor: int) -> bool:
    if not issubclass(type(candidate), io.IOBase):
        return False
    with contextlib.suppress(Exception):
        return candidate.fileno() == descriptor  # type: ignore[attr-defined, no-any-return]
    return False


def _is_found(writers: weakref.WeakSet[io.IOBase] | None) -> bool:
    return writers is not None and any(not writer.closed for writer in writers)


def flush() -> None:
    """No audit event gives the object that `open` has made, so it is looked for."""
    for descriptor in _native.descriptors_to_flush():
        key = (descriptor, os.fstat(descriptor).st_ino)
        if not _is_found(_writers.get(key)):
            found = (it for it in gc.get_objects() if _writes_to(it, descriptor))
            _writers[key] = weakref.WeakSet(found)
        for writer in list(_writers[key]):
            writer.flush()

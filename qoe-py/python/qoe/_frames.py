"""The frames of the program's functions, and their variables."""

import sys
from collections import ChainMap
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any

# Flags of code, as in `inspect`, which takes long to import.
_OPTIMIZED = 0x1
_GENERATOR = 0x20


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    """A frame, and then its callers."""
    while frame:
        yield frame
        frame = frame.f_back


def is_generator(frame: FrameType) -> bool:
    """Whether it is a generator's."""
    return bool(frame.f_code.co_flags & _GENERATOR)


def own_names(frame: FrameType) -> tuple[str, ...]:
    """The local variables of a function, without those of the functions around it."""
    return frame.f_code.co_varnames + frame.f_code.co_cellvars


def read(frame: FrameType) -> dict[str, Any]:
    """Its local and global variables."""
    local = frame.f_locals
    values = dict(ChainMap(local, frame.f_globals))
    if isinstance(local, dict) and frame.f_code.co_flags & _OPTIMIZED:
        # Before Python 3.13 this is a copy, which would keep alive what the program lets go of.
        local.clear()
    return values


def write(frame: FrameType, values: Mapping[str, object]) -> None:
    """Assigns variables, as a debugger does."""
    code, local = frame.f_code, frame.f_locals
    if not code.co_flags & _OPTIMIZED:
        local.update(values)
        return
    for name, value in values.items():
        (local if name in own_names(frame) + code.co_freevars else frame.f_globals)[name] = value
    if sys.version_info < (3, 13):
        import ctypes

        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), 0)
        local.clear()

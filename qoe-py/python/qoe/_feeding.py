"""The generators that give a loop its items.

A resumed run takes the earlier items from them again, but without the turns in between. If those
drew random numbers too, or changed what a generator reads, it comes to another state than it had.
A checkpoint therefore has the plain values in its variables, and what its own loops take next.
"""

import contextlib
import copy
import dis
import gc
import itertools
import pickle
import types
from collections.abc import Callable, Iterator
from typing import Any

from qoe import _frames, _program
from qoe._fixtures import Fixtures, Surveyor
from qoe._graph import is_a
from qoe._saved import Feeder

_COMPARED = 100

# A larger value is most likely data that the generator has loaded, and loads again.
_MOST_BYTES = 64 << 20

_OVER_SEQUENCES = ("list_iterator", "tuple_iterator", "range_iterator", "iterator")


def sources_of(items: object) -> list[Any]:
    """It, and the iterators that it takes from."""
    found, seen = [items], {id(items)}
    for source in found:
        is_built_in = type(source).__module__ in ("builtins", "itertools", "_csv", "_io")
        if isinstance(source, Iterator) and is_built_in and not _is_over_a_sequence(source):
            parts = gc.get_referents(source)
            if not isinstance(source, types.GeneratorType):
                parts += [it for part in parts if type(part) is tuple for it in part]
            for part in parts:
                if id(part) not in seen and isinstance(part, Iterator):
                    seen.add(id(part))
                    found.append(part)
    return found


def _is_over_a_sequence(source: object) -> bool:
    return type(source).__name__ in _OVER_SEQUENCES


def _feeders(items: object) -> list[Any]:
    return [
        it
        for it in sources_of(items)
        if isinstance(it, types.GeneratorType) and it.gi_suspended
        if not _program.is_library(it.gi_code.co_filename)
    ]


def _plain_variables(feeder: Any) -> dict[str, bytes]:
    """The pickles of those that it assigns, and that hold nothing of the program's classes."""
    instructions = dis.get_instructions(feeder.gi_code)
    assigned: set[str] = set()
    for it in instructions:
        if "STORE_FAST" in it.opname or it.opname == "STORE_DEREF":
            assigned.update(it.argval if isinstance(it.argval, tuple) else [it.argval])
    now, pickles = _frames.read(feeder.gi_frame), {}
    for name in assigned.intersection(_frames.own_names(feeder.gi_frame), now):
        surveyor = Surveyor(name, Fixtures())
        with contextlib.suppress(Exception):
            surveyor.dump(now[name])
            is_own = any(isinstance(it, type) and _program.is_own_class(it) for it in surveyor.code)
            if not is_own and not surveyor.found and surveyor.size() <= _MOST_BYTES:
                pickles[name] = pickle.dumps(now[name])
    return pickles


def _ahead(feeder: Any, label: Callable[[object], str]) -> list[list[str]]:
    """The next items of its loops over lists, ranges and arrays."""
    ahead = []
    for source in filter(_is_over_a_sequence, sources_of(feeder)):
        sequence = source.__reduce__()[1][0]
        if isinstance(sequence, list | tuple | range) or is_a(sequence, "numpy", "ndarray"):
            ahead.append([label(it) for it in itertools.islice(copy.copy(source), _COMPARED)])
    return ahead


def capture(items: object, label: Callable[[object], str]) -> list[Feeder]:
    """Where the program's generators behind these items are."""
    return [
        Feeder(
            name=it.__name__,
            line=it.gi_frame.f_lineno,
            variables=_plain_variables(it),
            ahead=_ahead(it, label),
        )
        for it in _feeders(items)
    ]


def restore(
    items: object, saved: list[Feeder], label: Callable[[object], str], is_same_code: bool
) -> str | None:
    """Puts back their variables. Gives the name of one that is elsewhere all the same."""
    feeders = _feeders(items)
    if [it.__name__ for it in feeders] != [it["name"] for it in saved]:
        return saved[0]["name"] if saved and is_same_code else None
    for feeder, was in zip(feeders, saved, strict=True):
        now = _plain_variables(feeder)
        differing = {name: it for name, it in was["variables"].items() if now.get(name, it) != it}
        _frames.write(feeder.gi_frame, {name: pickle.loads(it) for name, it in differing.items()})
    for feeder, was in zip(feeders, saved, strict=True):
        is_elsewhere = is_same_code and feeder.gi_frame.f_lineno != was["line"]
        if is_elsewhere or _ahead(feeder, label) != was["ahead"]:
            return was["name"]
    return None

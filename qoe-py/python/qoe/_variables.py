"""The variables of the function in which a loop runs, as far as the loop changes them."""

import array
import contextlib
import io
import re
import sys
import threading
import types
from collections import deque
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from typing import Any

from qoe import _frames, _generators, _kept, _pickling, _program, _source
from qoe._errors import StateError
from qoe._graph import is_a, is_array, is_atom
from qoe._reach import Doubt, Reach, is_place, own_name
from qoe._source import LoopText
from qoe._suspects import Suspects

# IPython keeps the results of cells under these.
_RESULT = re.compile(r"_+\d*")

_CONTAINERS = (list, dict, set, deque, bytearray, array.array, types.SimpleNamespace)


def places_of_callers() -> dict[int, int]:
    """For each frame on the stack, by its identity: the line that it is running."""
    return {id(frame): frame.f_lineno for frame in _frames.outwards(sys._getframe(1))}


def digest_of_generators() -> int:
    """Of the random generators that are variables of the program's innermost frame."""
    frames = _frames.outwards(sys._getframe(1))
    own = next((it for it in frames if not _program.is_library(it.f_code.co_filename)), None)
    values = _frames.read(own).values() if own else ()
    return _pickling.digest("a generator", list(filter(_generators.is_generator, values)))


def changed_by(text: LoopText, now: Mapping[str, Any]) -> set[str]:
    """The variables that a loop surely changes from turn to turn."""
    named = _named_through_functions(text.named, now)
    drawn_from = {name for name in named if _generators.is_generator(now[name])}
    return {name for name in text.changed if _is_data(now.get(name))} | drawn_from | text.carried


def have_computed_with(
    objects: Container[int], frame: types.FrameType, since: dict[int, int]
) -> bool:
    """Whether the code from those places to this frame has used any of these objects."""
    for caller in _frames.outwards(frame):
        is_own = not _program.is_library(caller.f_code.co_filename)
        with contextlib.suppress(_source.NoSourceError):
            if is_own and _uses_any(objects, caller, since.get(id(caller), 0)):
                return True
        if id(caller) in since:
            break
    return False


def _uses_any(objects: Container[int], frame: types.FrameType, line: int) -> bool:
    uses, now = _source.uses_since(frame, line), _frames.read(frame)
    names = set(uses.computed_with)
    for name, sources in uses.taken_from.items():
        if id(now.get(name)) not in objects:
            names |= sources
    for function in [now.get(name) for name in names]:
        if isinstance(function, types.FunctionType):
            names.update(function.__code__.co_names, function.__code__.co_freevars)
    return any(id(now.get(name)) in objects for name in names)


def is_loader(value: object) -> bool:
    """Whether it is a `DataLoader`."""
    return is_a(value, "torch.utils.data", "DataLoader")


def check_loader(value: Any) -> None:
    """Refuses a `DataLoader` whose epochs depend on those before."""
    if is_loader(value) and value.persistent_workers:
        raise StateError(
            "a DataLoader with `persistent_workers=True` keeps random generators in its workers, "
            "where no checkpoint can reach them; leave that option out"
        )


def _check_iterator(name: str, value: Any) -> None:
    """Refuses one that a resumed run would take from its start again."""
    is_file = isinstance(value, io.IOBase)
    is_read = not is_file or not value.closed and value.readable()
    if isinstance(value, Iterator) and is_read and _pickling.failure_of(value):
        raise StateError(
            f"the loop takes from {name!r}, whose position cannot be saved; loop over it, as in "
            f"`rt.steps({name})` or `rt.steps(zip(range(n), {name}))`. If it does not bear on the "
            f"results, say `qoe.run(ignore_names=[{name!r}])`"
        )


def _named_through_functions(names: Iterable[str], now: Mapping[str, Any]) -> set[str]:
    """These, and the names in those of the program's functions that they lead to."""
    found, waiting = set(), list(names)
    while waiting:
        if (name := waiting.pop()) in now and name not in found:
            found.add(name)
            code = now[name].__code__ if isinstance(now[name], types.FunctionType) else None
            if code and not _program.is_library(code.co_filename):
                waiting += code.co_names + code.co_freevars
    return found


def _is_data(value: object) -> bool:
    """A file, a figure or another object of a library's is not the program's to save."""
    if isinstance(value, _CONTAINERS) or is_a(value, "pandas.core.generic", "NDFrame"):
        return True
    if is_array(value):
        return not is_a(value, "numpy", "memmap")
    is_iterator = isinstance(value, Iterator) and not isinstance(value, io.IOBase)
    return is_iterator or not is_atom(value) and _program.is_own_class(type(value))


class Variables:
    """Those that a loop assigns or changes, and the generators and models that it can reach."""

    def __init__(
        self, frame: types.FrameType, text: LoopText | None, ignored: Container[str]
    ) -> None:
        self._ignored = ignored
        self.reach = Reach(frame, ignored)
        self._frame = frame
        now = {name: it for name, it in _frames.read(frame).items() if not _RESULT.fullmatch(name)}
        for value in now.values():
            check_loader(value)
        for name in text.changed if text else ():
            if name not in ignored:
                _check_iterator(name, now.get(name))
        assigned = text.carried | text.left if text else frozenset()
        changed = {name for name in (text.changed if text else ()) if _is_data(now.get(name))}
        self._text = text
        self.suspects = Suspects({}, {}, {})
        # The places that there were when the loop began, if they are watched.
        self._places: set[str] | None = None
        if threading.current_thread() is not threading.main_thread():
            self._text = None
            # The global ones are there for all threads.
            now = {name: it for name, it in now.items() if name in _frames.own_names(frame)}
        stateful = {name for name, it in now.items() if _kept.is_stateful(it) and not is_loader(it)}
        generators = {name for name, it in now.items() if _generators.is_generator(it)}
        generators |= {
            f"{name}.generator" for name, it in now.items() if is_loader(it) and it.generator
        }
        self._kept = sorted(name for name in stateful - assigned if name not in ignored)
        self._names: list[str] = []
        self._add(assigned | (changed - stateful) | generators)

    def values(self) -> dict[str, Any]:
        """Those that are pickled."""
        now = self.reach.read()
        values = {}
        for name in self._names:
            variable, _, attribute = name.partition(".")
            if variable in now:
                values[name] = (
                    getattr(now[variable], attribute, None) if attribute else now[variable]
                )
        return values

    def kept(self) -> dict[str, Any]:
        """Those that give their own state."""
        now = _frames.read(self._frame) if self._kept else {}
        return {name: now[name] for name in self._kept if _kept.is_stateful(now.get(name))}

    def suspect_the_rest(self, saved: Iterable[int], sources: Container[int]) -> list[Doubt]:
        """Watches all else that the loop can reach, unless it is `saved` anyway.

        The `sources` give this loop and those around it their items.
        """
        reach, text = self.reach, self._text
        sure = {*saved, *map(id, self.values().values()), *map(id, self.kept().values())}
        doubts: list[Doubt] = []
        if text:
            reach.explore(text.named, text.attributes, sure)
            doubts += reach.doubts(sources)
            reach.explore(text.heading, (), sure)
        watched = set(reach.digests)
        reach.explore(self._names, (), sure)
        now = reach.read()
        self._places = set(filter(is_place, now)) if text else None
        values = {
            name: now[name]
            for name in sorted(watched.difference(self._names, self._kept))
            if is_place(name) or not is_atom(now[name])
            if not (id(now[name]) in sources and isinstance(now[name], Iterator))
        }
        self.suspects = Suspects(values, reach.digests, reach.fixtures.names)
        return doubts

    def add_changed_suspects(self) -> None:
        """Saves them from now on, and also the places that the loop has made."""
        if self._places is not None:
            now = self.reach.read()
            new = set(filter(is_place, now)) - self._places
            self._places |= new
            self._add([*self.suspects.take_changed(now), *new])

    def add_aliases(self, objects: Container[int]) -> None:
        """Saves the other names for parts of a state, since the loop may replace those parts."""
        now = _frames.read(self._frame)
        self._add(name for name in now if id(now[name]) in objects and not _RESULT.fullmatch(name))

    def _add(self, names: Iterable[str]) -> None:
        self._names = sorted(
            {*self._names, *(it for it in names if own_name(it) not in self._ignored)}
        )

    def leave_out(self, names: Collection[str]) -> None:
        """Saves these no more."""
        self._names = [name for name in self._names if name not in names]
        self._kept = [name for name in self._kept if name not in names]

    def restore(self, values: Mapping[str, object]) -> None:
        """Assigns what `values` gave."""
        self._add(values)
        self.suspects.forget(list(values))
        self.reach.write({it: values[it] for it in self._names if it in values and "." not in it})


class _Outside(_pickling.Pickler):
    """Pickles what is no part of a state."""

    saved: Container[int] = ()

    def persistent_id(self, value: object) -> int | None:
        return 0 if id(value) in self.saved and not is_atom(value) else None


class Unsaved:
    """What a loop of the program's own can reach outside its states."""

    def __init__(
        self, frame: types.FrameType, text: LoopText, ignored: Container[str], saved: set[int]
    ) -> None:
        self._reach, self._saved, self._assigned = Reach(frame, ignored), saved, text.assigned
        self._reach.explore(text.named, text.attributes, saved)
        self._before = self._digests()

    def _digests(self) -> dict[str, int]:
        now, digests = self._reach.read(), {}
        for name in (self._reach.digests.keys() & now.keys()) - self._assigned:
            pickler = _Outside(self._reach.fixtures.names)
            pickler.saved = self._saved
            with contextlib.suppress(Exception):
                pickler.dump(now[name])
                digests[name] = pickler.digest()
        return digests

    def changed(self) -> list[str]:
        """The names of what differs by now."""
        now = self._digests()
        return sorted(own_name(it) for it in self._before if now.get(it) != self._before[it])

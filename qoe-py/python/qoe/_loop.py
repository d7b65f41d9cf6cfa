"""One loop over `Run.steps`: where it stands in the program, and what it takes its items from."""

import contextlib
import dis
import itertools
import numbers
import os
from collections import deque
from collections.abc import Container, Iterable, Iterator, Mapping, MappingView, Sequence, Sized
from types import FrameType
from typing import Any

from qoe import _feeding, _frames, _generators, _program, _source, _variables
from qoe._errors import StateError
from qoe._graph import is_array
from qoe._saved import LoopRecord

# So many items are compared, to see that a resumed loop has them in the same order.
_COMPARED = 100

# A `break` lets go of the loop's iterator with one of these. An exception does it at another.
_BREAKS = {dis.opmap[name] for name in ("POP_TOP", "POP_ITER") if name in dis.opmap}


def length_of(items: Any) -> int | None:
    """A `DataLoader` has `__len__` even where it has no length."""
    try:
        return len(items) if isinstance(items, Sized) else None
    except (TypeError, OverflowError):
        return None


def _label(item: object) -> str:
    """Tells most items apart, and is the same in every run and folder."""
    if isinstance(item, str | os.PathLike):
        return str(os.path.basename(item))
    if isinstance(item, tuple):
        return f"({', '.join(map(_label, item))})"
    return str(item) if isinstance(item, numbers.Number) else ""


def _cases(frame: FrameType) -> dict[str, str]:
    """Which turn the program's loops around this frame are in."""
    cases: dict[str, str] = {}
    for caller in _frames.outwards(frame):
        with contextlib.suppress(_source.NoSourceError):
            is_own = not _program.is_library(caller.f_code.co_filename)
            if is_own and (names := _source.cases_around(caller)):
                now = _frames.read(caller)
                cases = {name: _label(now.get(name)) for name in names} | cases
    return cases


class Loop:
    """It is made from within the loop's first call of `next`."""

    def __init__(self, items: Iterable[Any], caller: FrameType, ignored: Container[str]) -> None:
        # A wrapper such as tqdm is a generator.
        while _frames.is_generator(caller) and caller.f_back:
            caller = caller.f_back
        self.items, self.frame = items, caller
        self.text = self._read_text()
        _variables.check_loader(items)
        self.variables = _variables.Variables(caller, self.text, ignored)
        now = _frames.read(caller)
        self.heading = {id(now[it]) for it in (self.text.heading if self.text else ()) if it in now}
        self._cases = _cases(caller)
        self._line = caller.f_lineno
        self.length = length_of(items)
        self.was_left = False
        self._generators: bytes | None = None
        self._iterator: Iterator[Any] | None = None

    def _read_text(self) -> _source.LoopText | None:
        try:
            text = _source.loop_headed_at(self.frame)
        except _source.NoSourceError:
            return None
        if text is None:
            raise StateError(
                "`rt.steps` is for a `for` statement; what a comprehension or a function has taken "
                "from it so far cannot be saved, so write a loop that appends to a list"
            )
        if text.counter:
            raise StateError(
                f"`{text.counter}` around `rt.steps` would start again in a resumed run; put it "
                f"inside, as in `rt.steps({text.counter}(...))`"
            )
        return text

    @property
    def is_indexed(self) -> bool:
        """Whether passing over items has no effect on anything."""
        return isinstance(self.items, Sequence | Mapping | MappingView) or is_array(self.items)

    @property
    def may_draw(self) -> bool:
        """Whether its items may come from a state, as those of a shuffled loader do."""
        return not self.is_indexed and not isinstance(self.items, itertools.count)

    def start(self, generators: bytes | None) -> Iterator[Any]:
        """All its items."""
        self._generators = generators
        self._iterator = iter(self.items)
        return self._iterator

    def sources(self) -> set[int]:
        """The identities of the iterators that its items come from."""
        return {id(it) for root in (self.items, self._iterator) for it in _feeding.sources_of(root)}

    def go_on(self, record: LoopRecord) -> Iterator[Any]:
        """The items that are left. Those before are made again, from the same random numbers."""
        self._generators, self.was_left = record["generators"], record["was_left"]
        turns = record["turns"]
        if isinstance(self.items, range):
            return iter(() if self.was_left else self.items[turns:])
        is_over = self.was_left or turns == length_of(self.items)
        if is_over and not isinstance(self.items, Iterator):
            return iter(())
        if self._generators and self.may_draw:
            _generators.restore(self._generators)
        rest = self._iterator = iter(self.items)
        deque(itertools.islice(rest, turns), maxlen=0)
        return iter(()) if self.was_left else rest

    def record(self, turns: int) -> LoopRecord:
        """What a checkpoint holds of it."""
        first = itertools.islice(self.items, min(turns, _COMPARED)) if self.is_indexed else ()
        return LoopRecord(
            turns=turns,
            was_left=self.was_left,
            line=self._line,
            length=self.length,
            cases=self._cases,
            first_items=[_label(item) for item in first],
            generators=self._generators,
            feeders=[] if self.was_left else _feeding.capture(self._iterator, _label),
        )

    def restore_feeders(self, saved: LoopRecord, is_same_code: bool) -> str | None:
        """Follows `go_on`. Says why the items that are left may not be those of the first run."""
        feeders = saved.get("feeders", [])
        if name := _feeding.restore(self._iterator, feeders, _label, is_same_code):
            return (
                f"the generator {name!r} takes another course when its first {saved['turns']} "
                "items are made again, as it does if it shares a random generator with the loop; "
                "give it one of its own, with a seed"
            )
        return None

    def difference(self, saved: LoopRecord, is_same_code: bool) -> str | None:
        """Why this cannot be the loop that was saved."""
        where = f"the loop at line {self._line}"
        for name, was in saved["cases"].items():
            if self._cases.get(name, was) != was:
                return f"{where} was saved with {name} = {was}, and now has {self._cases[name]}"
        if is_same_code and saved["line"] != self._line:
            return f"the program has come to {where} in the place of that at line {saved['line']}"
        if is_same_code and saved["length"] != self.length:
            return f"{where} had {saved['length']} items, and now has {self.length}"
        # A list of work may have grown in the loop, and is restored by now.
        length = length_of(self.items)
        if length is not None and max(length, self.length or 0) < saved["turns"]:
            return f"{where} has made {saved['turns']} turns, and now has only {length} items"
        if self.record(saved["turns"])["first_items"] != saved["first_items"]:
            return f"{where} now has other items, or has them in another order"
        return None

    def is_at_a_break(self) -> bool:
        """Whether the loop, which has let go of its iterator, is done."""
        is_break = self.frame.f_code.co_code[self.frame.f_lasti] in _BREAKS
        return is_break and self.text is not None and self.text.can_be_skipped

"""The states of one thread, and its stages, which follow one another or nest: `Course`."""

import contextlib
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import Any

from qoe import _frames, _generators, _kept, _rewriting, _source, _variables
from qoe._context import Context
from qoe._errors import StateError, Stopped
from qoe._graph import Graph, is_atom, parts
from qoe._loop import Loop
from qoe._stage import Stage

# An inner loop that has taken fewer seconds is done again, which saves a copy of its last state.
_WORTH_KEEPING = 1.0

_USE_STEPS = "loop over `rt.steps`, which saves the variables of its loop"


def _in_no_state(name: str) -> StateError:
    return StateError(
        f"the variable {name!r} changes from turn to turn, and is in no state; put it into one, or "
        f"{_USE_STEPS}. If it does not bear on the results, say `qoe.run(ignore_names=[{name!r}])`"
    )


class Course:
    """Only its own thread uses it, until the run ends."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.states: dict[str, Any] = {}
        self.kept: dict[str, _kept.Stateful] = {}
        # The outermost comes first. All but the last are in a loop over `steps`.
        self._stages: list[Stage] = []
        self._inner_names: list[set[str]] = []
        self._last_name = "steps" if context.is_its_thread() else None
        self._loops = 0
        # What a loop of the program's own could change, from its first safe point to its second.
        self._unsaved: _variables.Unsaved | None = None
        self._is_initialising = False
        self._owns_generators = context.claim_generators()

    def generators(self) -> bytes | None:
        """The global ones, which only one thread saves."""
        return _generators.capture() if self._owns_generators else None

    def sources(self) -> set[int]:
        """The identities of the iterators that the loops under way take their items from."""
        return {it for stage in self._stages if stage.loop for it in stage.loop.sources()}

    def initialise(self, init: Callable[[], Any]) -> Any:
        """Makes a first state."""
        self._is_initialising = True
        try:
            return init()
        finally:
            self._is_initialising = False

    def stage_for(self, name: str) -> Stage:
        """The stage that a call of `resume` or `keep` adds to."""
        if not isinstance(name, str) or not name:
            raise TypeError(
                f"a state needs a name, as in `rt.resume('main', init)`, and not {name!r}"
            )
        stage = self._stage_without_loop() or self._open(name)
        if any(name in it.entries for it in self._stages):
            raise StateError(f"the name {name!r} is in use; give each state its own")
        self.states.pop(name, None)
        self.kept.pop(name, None)
        if self._inner_names:
            self._inner_names[-1].add(name)
        return stage

    def _stage_without_loop(self) -> Stage | None:
        """The stage that is being set up. One with a loop of the program's own is over by now."""
        if self._is_initialising:
            raise StateError(
                "the function that makes a first state is left out in a resumed run, so it cannot "
                "have states or steps of its own; call it before `rt.resume`"
            )
        if not self._stages or self._stages[-1].loop:
            return None
        if self._stages[-1].has_safepoints:
            self._finish(self._stages[-1])
            return None
        return self._stages[-1]

    def _open(self, name: str | None) -> Stage:
        if self._stages:
            name = name or f"{self._stages[-1].name}, inner loop"
        elif name:
            self._last_name, self._loops = name, 1
        elif self._last_name:
            self._loops += 1
            name = self._last_name if self._loops == 1 else f"{self._last_name}, loop {self._loops}"
        else:
            raise StateError(
                f"the thread {threading.current_thread().name!r} has no state by which a resumed "
                "run could know its loop; call `rt.resume` on it first, with a name of its own"
            )
        self.context.outputs.flush_wrappers()
        self._stages.append(Stage(self, name))
        return self._stages[-1]

    def forget_abandoned(self) -> None:
        """Lets go of the states of earlier stages that the program can no longer reach."""
        for name in list(self.states):
            if not any(name in stage.entries for stage in self._stages) and self._is_abandoned(
                name
            ):
                del self.states[name]
        for name in list(self.kept):
            # The dictionary and the call each have a reference.
            is_alone = sys.getrefcount(self.kept[name]) <= 2
            if is_alone and not any(name in stage.entries for stage in self._stages):
                del self.kept[name]

    def _is_abandoned(self, name: str) -> bool:
        only = {name: self.states[name]}
        self.states[name] = None
        try:
            return not Graph(only).has_aliases()
        finally:
            self.states[name] = only[name]

    def turns(self, items: Iterable[Any]) -> Iterator[Any]:
        """The iterator of `Run.steps`."""
        loop = Loop(items, sys._getframe(1), self.context.ignored_names)
        if loop.text is None:
            self.context.warn_once(
                "the text of a loop cannot be read, so only its states are saved, and not the "
                "variables that it changes"
            )
        stage = self._stage_without_loop() or self._open(None)
        inner_names: set[str] = set()
        self._inner_names.append(inner_names)
        try:
            rest = stage.enter(loop)
            is_outermost = stage is self._stages[0]
            turn, meter = (
                stage.native.turn,
                self.context.begin_loop(stage if is_outermost else None),
            )
            with _rewriting.watch(stage.native, self.context.ignored_files):
                for item in rest:
                    yield item
                    if turn(meter) or inner_names:
                        self._end_turn(stage, inner_names)
        except GeneratorExit:
            loop.was_left = loop.is_at_a_break()
            # Nothing can be raised from here, so the next safe point tells of a stop.
            if loop.was_left:
                with contextlib.suppress(Stopped):
                    self._finish(stage)
            raise
        else:
            self._finish(stage)
        finally:
            self._drop(stage)

    def _end_turn(self, stage: Stage, inner_names: set[str]) -> None:
        self._end_within(stage, inner_names)
        stage.native.safepoint(stage.dump)

    def _end_within(self, stage: Stage, inner_names: set[str]) -> None:
        """What has been resumed within a turn lasts until its end."""
        while stage in self._stages[:-1]:
            self._stages[-1].native.discard()
            self._drop(self._stages[-1])
        while inner_names:
            name = inner_names.pop()
            self.states.pop(name, None)
            self.kept.pop(name, None)

    def _finish(self, stage: Stage) -> None:
        if stage not in self._stages:
            return
        if stage.loop:
            self._end_within(stage, self._inner_names[self._stages.index(stage)])
        is_short = time.monotonic() - stage.began < _WORTH_KEEPING and not stage.was_saved
        if is_short and stage is not self._stages[0]:
            self.context.outputs.flush_wrappers()
            stage.native.discard()
        else:
            stage.finish()
        self._drop(stage)

    def _drop(self, stage: Stage) -> None:
        """A resumed run goes on with a stage that has not finished from its last checkpoint."""
        if stage in self._stages:
            depth = self._stages.index(stage)
            for dropped in reversed(self._stages[depth:]):
                dropped.native.abandon()
                self.context.end_stage(dropped)
            del self._stages[depth:], self._inner_names[depth:]
            self._unsaved = None

    def safepoint(self) -> None:
        """That of `Run.safepoint`."""
        stage = self._stages[-1] if self._stages else None
        if stage is None or not stage.has_safepoints:
            if stage and stage.loop:
                return self.context.warn_once(
                    "`rt.safepoint` does nothing within a turn of `rt.steps`, which a resumed run "
                    "could only begin again; use `rt.steps` for the inner loop too"
                )
            self._check_own_loop(sys._getframe(2), stage)
            stage = stage or self._open(None)
            stage.begin_safepoints()
        elif self._unsaved:
            unsaved, self._unsaved = self._unsaved, None
            for name in unsaved.changed():
                raise _in_no_state(name)
        if stage.native.is_due():
            stage.native.safepoint(stage.dump)
        return None

    def _check_own_loop(self, frame: FrameType, stage: Stage | None) -> None:
        """Refuses a loop of the program's own that plainly depends on what is not saved."""
        if not self.context.is_its_thread():
            raise StateError(
                "nothing tells when a thread's loop over `rt.safepoint` has ended; loop over "
                "`rt.steps` there, as in `for _ in rt.steps(itertools.count())`"
            )
        if not self.states and not self.kept:
            raise StateError(
                "there is no state to save; call `rt.resume` before `rt.safepoint`, or write the "
                "loop as `for _ in rt.steps(itertools.count())` with a `break`, which saves its "
                "variables"
            )
        try:
            text = _source.loop_around(frame)
        except _source.NoSourceError:
            text = None
        # A stage that begins at this call is restored here, with the loop already under way.
        if text and stage:
            now, saved = _frames.read(frame), self._saved_objects()
            for name in sorted(_variables.changed_by(text, now) - self.context.ignored_names):
                if name in now and id(now[name]) not in saved:
                    raise _in_no_state(name)
            self._unsaved = _variables.Unsaved(frame, text, self.context.ignored_names, saved)
            uses_a_state = any(
                id(now[it]) in saved and not is_atom(now[it]) for it in text.heading & now.keys()
            )
            if text.counts_from_zero and not uses_a_state:
                raise StateError(
                    f"a resumed run would make all turns of this `range` again; {_USE_STEPS}"
                )

    def _saved_objects(self) -> set[int]:
        nodes = Graph(self.states | self.kept).nodes
        return {*nodes, *(id(part) for node in nodes.values() for _, part in parts(node.value))}

    def end(self) -> None:
        """The run is over."""
        if self._stages:
            self._drop(self._stages[0])
        self.states.clear()
        self.kept.clear()

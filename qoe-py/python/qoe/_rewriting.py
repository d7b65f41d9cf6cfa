"""Refuses a turn that reads a file and then writes it anew, as to add a result to it.

After a kill such a file is ahead of the checkpoint, and the turns since would add to it again.
"""

import contextlib
import os
import threading
from collections.abc import Collection, Iterator
from typing import NoReturn

from qoe import _native
from qoe._errors import StateError


class _Turn:
    def __init__(self, stage: _native.Stage, ignored: Collection[str]) -> None:
        self.stage, self.ignored = stage, ignored
        self.number = -1
        # For each file that it has used: whether it began by reading what was there.
        self.was_read_first: dict[str, bool] = {}
        self.has_started_a_child = False
        # For each old file that it has opened to read and write: its time of change before that.
        self.updatable: dict[str, int | None] = {}
        # For each database: the turn that first opened it, and its time of change then.
        self.databases: dict[str, tuple[int, int | None]] = {}

    def ignores(self, path: str) -> bool:
        return any(f"{os.path.realpath(path)}/".startswith(f"{it}/") for it in self.ignored)


# The loops that are under way, by their process and thread.
_loops: dict[tuple[int, int], list[_Turn]] = {}


@contextlib.contextmanager
def watch(stage: _native.Stage, ignored: Collection[str]) -> Iterator[None]:
    """Lasts as long as a loop. `ignored` has files and folders."""
    turn, turns = _Turn(stage, ignored), _loops.setdefault((os.getpid(), threading.get_ident()), [])
    turns.append(turn)
    try:
        yield
    finally:
        turns[:] = [it for it in turns if it is not turn]


def _present_turns() -> list[_Turn]:
    turns = _loops.get((os.getpid(), threading.get_ident()), [])
    for turn in turns:
        if turn.number != turn.stage.turns:
            turn.number, turn.has_started_a_child = turn.stage.turns, False
            turn.was_read_first.clear()
            updatable, turn.updatable = turn.updatable, {}
            for path, before in updatable.items():
                if _time_of_change(path) not in (before, None):
                    _refuse_rewriting(os.path.relpath(path), "changes {!r} in place")
    return turns


def _time_of_change(path: str) -> int | None:
    return os.stat(path).st_mtime_ns if os.path.isfile(path) else None


def _refuse_rewriting(path: str, deed: str) -> NoReturn:
    raise StateError(
        f"a turn {deed.format(path)}, so after a kill the file would be ahead of the checkpoint; "
        "keep its contents in a variable and only write it, or append to it. If a turn that is "
        f"done twice does no harm, say `qoe.run(ignore_files=[{path!r}])`"
    )


def before_starting_a_child(*_: object) -> None:
    """What is read from now on may be its work."""
    for turn in _present_turns():
        turn.has_started_a_child = True


def before_reading(path: str) -> None:
    """The program opens a file to read it."""
    for turn in _present_turns():
        is_old = not turn.has_started_a_child and os.path.isfile(path)
        turn.was_read_first.setdefault(os.path.abspath(path), is_old)


def before_updating(path: str) -> None:
    """The program opens a file to read and write it. A later turn shows whether it wrote."""
    before_reading(path)
    for turn in _present_turns():
        if turn.was_read_first[os.path.abspath(path)] and not turn.ignores(path):
            turn.updatable.setdefault(os.path.abspath(path), _time_of_change(path))


def before_connecting(path: str) -> None:
    """The program opens an SQLite database, whose reads and writes cannot be seen."""
    changed = _time_of_change(path)
    for turn in _present_turns():
        number, before = turn.databases.setdefault(os.path.abspath(path), (turn.number, changed))
        if number != turn.number and changed not in (before, None) and not turn.ignores(path):
            raise StateError(
                f"the loop changes the database {path!r}, so after a kill that would be ahead of "
                "the checkpoint; gather the rows in a list, and insert them after the loop. If a "
                f"turn that is done twice does no harm, say `qoe.run(ignore_files=[{path!r}])`"
            )


def before_replacing(path: str) -> None:
    """The program empties a file, or moves another into its place."""
    for turn in _present_turns():
        if turn.was_read_first.setdefault(os.path.abspath(path), False) and not turn.ignores(path):
            _refuse_rewriting(path, "reads {!r} and then writes it anew")

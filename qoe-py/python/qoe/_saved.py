"""A stage in a checkpoint: its `Header`, a pickle for each of its entries, and then its `Rest`.

The keys of the dictionaries here are part of the format.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NotRequired, TypedDict

from qoe import _native
from qoe._errors import StateError
from qoe._pickling import Dump, Pickler, Unpickler

FORMAT = 1

# A resumed run hands a `direct` state to the program as it was saved. It makes an `attached` one
# again, as the program has more to do with it before the loop, and then restores it in place.
Kind = Literal["direct", "attached", "kept"]


class Entry(TypedDict):
    """One call of `resume` or `keep`."""

    kind: Kind
    # The global generators just after the call.
    generators: bytes | None


class Feeder(TypedDict):
    """A generator of the program's that gives a loop its items."""

    name: str
    line: int
    variables: dict[str, bytes]
    ahead: list[list[str]]


class LoopRecord(TypedDict):
    """Which loop the stage is of, and how far that is."""

    turns: int
    was_left: bool
    line: int
    length: int | None
    cases: dict[str, str]
    first_items: list[str]
    # The global generators when it began.
    generators: bytes | None
    feeders: NotRequired[list[Feeder]]


class Header(TypedDict):
    """What can be read without the program's classes."""

    format: int
    time: int
    modules: dict[str, int]
    entries: dict[str, Entry]
    loop: LoopRecord | None
    # The variables that had changed and could not be pickled, and why.
    lost: NotRequired[dict[str, str]]


class Rest(TypedDict):
    """What is restored when the program is back at its loop."""

    # Those of earlier and outer stages.
    states: dict[str, Any]
    kept: dict[str, Any]
    variables: dict[str, Any]
    kept_variables: dict[str, Any]
    anchors: dict[str, Any]
    generators: bytes | None


def dump(
    header: Header, entries: Iterable[object], rest: Rest, fixtures: Mapping[int, str]
) -> Dump:
    """Pickles a stage."""
    pickler = Pickler()
    for value in (header, *entries):
        pickler.dump(value)
    pickler.fixtures = fixtures
    pickler.dump(rest)
    return pickler.result()


class SavedStage:
    """Unpickles each entry only when it is asked for, since its classes may not exist before."""

    def __init__(self, saved: _native.Saved) -> None:
        self._unpickler = Unpickler(saved)
        self.header: Header = self._load("the checkpoint")
        if self.header["format"] != FORMAT:
            raise StateError("a later release has saved this checkpoint; upgrade qoe to open it")
        self._unread = list(self.header["entries"])
        self._entries: dict[str, Any] = {}

    def entry(self, name: str) -> Any:
        """The value of one of the header's entries."""
        while name not in self._entries:
            self._read_entry()
        return self._entries[name]

    def rest(self, fixtures: Mapping[str, object] | None = None) -> Rest:
        """It can be read only once."""
        while self._unread:
            self._read_entry()
        self._unpickler.fixtures = fixtures
        rest: Rest = self._load("an earlier state or a variable")
        return rest

    def arrays(self) -> list[Any]:
        """All that have been read."""
        return self._unpickler.arrays

    def _read_entry(self) -> None:
        name = self._unread.pop(0)
        self._entries[name] = self._load(f"the state {name!r}")

    def _load(self, what: str) -> Any:
        try:
            return self._unpickler.load()
        except Exception as error:
            raise StateError(
                f"{what} cannot be unpickled: {type(error).__name__}: {error}; its classes must be "
                "defined or importable, as they were when it was saved"
            ) from error

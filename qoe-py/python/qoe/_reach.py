"""All that a loop can change through the program's own functions, classes and modules: `Reach`.

Beside the variables of the loop's frame, there are *places*: the globals of other modules, the
attributes of classes, and the closures, defaults and attributes of functions. A place has a name
such as `helper:count`, which is that of its owner and then its own.
"""

import contextlib
import dis
import functools
import io
import sys
import types
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, MappingView
from typing import Any, NamedTuple

from qoe import _frames, _pickling, _program
from qoe._fixtures import METHODS, Fixtures, Surveyor, is_handle
from qoe._graph import holds_only_atoms, is_a, is_atom

_OF_GLOBALS = ("LOAD_GLOBAL", "STORE_GLOBAL", "LOAD_NAME")
_WAYS_TO_READ = frozenset({"next", "read", "readline", "readinto", "islice", "load", "fromfile"})


def is_place(name: str) -> bool:
    """Whether it is no variable of the loop's frame."""
    return ":" in name


def own_name(name: str) -> str:
    """What the program calls a variable or a place, and so what `ignore_names` takes."""
    owner, _, last = name.rpartition(":")
    return owner.partition("#")[0].rpartition("/")[2] if last.startswith("__") and owner else last


class Doubt(NamedTuple):
    """Something that may change where no checkpoint can see it."""

    name: str
    message: str
    # Whether it is a library's object, of which nothing is known.
    is_opaque: bool


class _Words(NamedTuple):
    globals: frozenset[str]
    attributes: frozenset[str]


@functools.lru_cache(maxsize=4096)
def _words(code: types.CodeType) -> _Words:
    inner = [_words(it) for it in code.co_consts if isinstance(it, types.CodeType)]
    own = frozenset(it.argval for it in dis.get_instructions(code) if it.opname in _OF_GLOBALS)
    return _Words(
        own.union(*(it.globals for it in inner)),
        frozenset(code.co_names).union(*(it.attributes for it in inner)),
    )


class Reach:
    """It is explored when the loop begins, in the same order in every run."""

    def __init__(self, frame: types.FrameType, ignored: Container[str]) -> None:
        self._frame, self._ignored = frame, ignored
        self.fixtures = Fixtures()
        self.variables: set[str] = set()
        # Of what each variable and place held, if that was asked for and it could be pickled.
        self.digests: dict[str, int] = {}
        self._failures: dict[str, Exception] = {}
        self._holders: dict[int, str] = {}
        self._explored: set[str] = set()
        self._followed: dict[int, object] = {}
        self._attributes: set[str] = set()
        self._owners: dict[str, Any] = {}
        self._labels: Counter[str] = Counter()
        # For the globals of each module: those that its functions name.
        self._globals: dict[int, set[str]] = {}
        self._modules: set[int] = set()

    def read(self) -> dict[str, Any]:
        """All variables of the frame, and the places that have been found."""
        values = _frames.read(self._frame)
        for label, owner in self._owners.items():
            values |= {f"{label}:{name}": it for name, it in self._contents(owner).items()}
        return values

    def _contents(self, owner: Any) -> dict[str, Any]:
        if isinstance(owner, METHODS):
            return {"__self__": owner.__self__}
        if isinstance(owner, types.FunctionType):
            names = ("__dict__", "__defaults__", "__kwdefaults__")
            contents = {it: getattr(owner, it) for it in names if getattr(owner, it) is not None}
            for name, cell in _cells(owner).items():
                with contextlib.suppress(ValueError):
                    contents[name] = cell.cell_contents
            return contents
        if isinstance(owner, type):
            return {
                name: it
                for name, it in vars(owner).items()
                if name in self._attributes
                and name[:2] != "__"
                and not hasattr(type(it), "__get__")
            }
        named = self._globals[id(owner)]
        named = named | self._attributes if id(owner) in self._modules else named
        return {name: owner[name] for name in named if name in owner and name[:2] != "__"}

    def can_write(self, name: str) -> bool:
        """Whether this run has the owner of a place that was saved."""
        return not is_place(name) or name.rpartition(":")[0] in self._owners

    def write(self, values: Mapping[str, object]) -> None:
        """Assigns variables and places. The object of a method is only ever restored in place."""
        _frames.write(self._frame, {name: it for name, it in values.items() if not is_place(name)})
        for place, value in values.items():
            label, _, name = place.rpartition(":")
            owner = self._owners.get(label)
            if isinstance(owner, dict):
                owner[name] = value
            elif isinstance(owner, types.FunctionType) and name in _cells(owner):
                _cells(owner)[name].cell_contents = value
            elif isinstance(owner, types.FunctionType | type):
                setattr(owner, name, value)

    def explore(
        self, variables: Iterable[str], attributes: Iterable[str], unwatched: Container[int]
    ) -> None:
        """Finds what these lead to, and takes the digests of all but the `unwatched` objects."""
        self.variables.update(variables)
        self._attributes.update(attributes)
        while True:
            now = self.read()
            names = {it for it in now if is_place(it) or it in self.variables} - self._explored
            if not names:
                return
            self._explored |= names
            for name in sorted(names):
                if own_name(name) not in self._ignored:
                    self._survey(name, now[name], id(now[name]) not in unwatched)

    def _survey(self, name: str, value: Any, is_watched: bool) -> None:
        if is_handle(value):
            self._holders.setdefault(id(value), name)
            if isinstance(value, io.IOBase):
                self.fixtures.add(name, value)
            return self._follow(value)
        if not is_watched and type(value) in (list, dict) and holds_only_atoms(value):
            return None
        surveyor = Surveyor(name, self.fixtures)
        try:
            surveyor.dump(value)
            if is_watched or is_atom(value):
                self.digests[name] = surveyor.digest()
        except Exception as error:
            if is_watched:
                self._failures[name] = error.with_traceback(None)
        for fixture in surveyor.found:
            self._holders.setdefault(id(fixture), name)
        for code in surveyor.code:
            self._follow(code)
        return None

    def _follow(self, value: Any) -> None:
        if id(value) in self._followed or not (callable(value) or _is_own_module(value)):
            return
        self._followed[id(value)] = value
        if isinstance(value, types.ModuleType):
            self._add_globals(vars(value), ())
            self._modules.add(id(vars(value)))
        elif isinstance(value, type):
            self._follow_class(value)
        elif isinstance(value, METHODS):
            if id(value) in self.fixtures.names and not is_handle(value.__self__):
                self._add_owner(value.__name__, value)
            self._follow(getattr(value, "__func__", None))
        elif isinstance(value, types.FunctionType) and _is_own_code(value.__code__):
            self._follow_function(value)
        else:
            self._follow(getattr(value, "__dict__", {}).get("__wrapped__"))

    def _follow_class(self, kind: type) -> None:
        if not _program.is_own_class(kind):
            return
        self._add_owner(kind.__qualname__, kind)
        for member in [*vars(kind).values(), *kind.__bases__]:
            if isinstance(member, property):
                self._follow(member.fget)
                self._follow(member.fset)
            elif isinstance(member, classmethod | staticmethod):
                self._follow(member.__func__)
            else:
                self._follow(member)

    def _follow_function(self, function: types.FunctionType) -> None:
        words = _words(function.__code__)
        self._add_owner(function.__qualname__, function)
        self._attributes |= words.attributes
        named = words.globals
        if function.__globals__ is self._frame.f_globals:
            hidden = named & {*_frames.own_names(self._frame), *self._frame.f_code.co_freevars}
            self.variables |= named - hidden
            named = hidden
        self._add_globals(function.__globals__, named)
        # It may import them itself.
        for name in sorted(words.attributes - words.globals):
            if _is_own_module(sys.modules.get(name)):
                self._follow(sys.modules[name])

    def _add_globals(self, namespace: dict[str, Any], names: Iterable[str]) -> None:
        if id(namespace) not in self._globals:
            self._add_owner(str(namespace.get("__name__")), namespace)
        self._globals.setdefault(id(namespace), set()).update(names)

    def _add_owner(self, name: str, owner: object) -> None:
        # A dot or a bracket would begin a path within the value.
        label = name.replace(".", "/").replace("[", "(")
        self._labels[label] += 1
        count = self._labels[label]
        self._owners[label if count == 1 else f"{label}#{count}"] = owner

    def doubts(self, sources: Container[int]) -> Iterator[Doubt]:
        """Of what has been explored so far. A resumed run takes from the `sources` again."""
        for name, failure in self._failures.items():
            message = f"the loop may change {own_name(name)!r}, which cannot be pickled ({failure})"
            yield Doubt(name, f"{message}; keep what changes in a state", is_opaque=True)
        for value in self.fixtures.objects.values():
            if id(value) not in sources and (doubt := self._doubt(value)):
                yield doubt

    def _doubt(self, value: Any) -> Doubt | None:
        name = self._holders.get(id(value), "")
        what = f"the {type(value).__name__} in {own_name(name)!r}"
        if is_a(value, "numpy", "memmap"):
            message = (
                f"the loop can write to {what}, whose file would not go back with a checkpoint; "
                'work on an array and save that after the loop, or map the file with the mode "r"'
            )
            return None if value.mode == "r" else Doubt(name, message, is_opaque=False)
        if self._may_be_taken_from(value):
            message = (
                f"the loop can take from {what}, whose position cannot be saved; loop over that, "
                "as in `rt.steps(zip(range(n), items))`"
            )
            return Doubt(name, message, is_opaque=False)
        if callable(value) or is_atom(value) or is_handle(value) or isinstance(value, Iterator):
            return None
        if is_a(value, "sqlite3", "Connection") or isinstance(
            value, MappingView | types.MappingProxyType
        ):
            return None
        failure = _pickling.failure_of(value)
        message = f"the loop may change {what}, which cannot be pickled ({failure})"
        return Doubt(name, f"{message}; keep what changes in a state", is_opaque=True)

    def _may_be_taken_from(self, value: Any) -> bool:
        if isinstance(value, io.IOBase):
            is_read = not value.closed and value.readable() and not value.writable()
            return (
                is_read
                and "seek" not in self._attributes
                and bool(self._attributes & _WAYS_TO_READ)
            )
        if isinstance(value, types.GeneratorType):
            return value.gi_frame is not None
        return isinstance(value, Iterator) and not is_a(value, "sqlite3", "Cursor")


def _cells(function: types.FunctionType) -> dict[str, types.CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def _is_own_code(code: types.CodeType) -> bool:
    return not _program.is_library(code.co_filename)


def _is_own_module(value: object) -> bool:
    file = vars(value).get("__file__") if isinstance(value, types.ModuleType) else None
    return isinstance(file, str) and not _program.is_library(file)

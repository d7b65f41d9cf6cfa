"""The objects that a state is made of, and whether anything else refers to them."""

import enum
import functools
import numbers
import os
import sys
import types
from collections import Counter, deque
from collections.abc import Container, Iterable, Mapping
from typing import Any, NamedTuple

_ATOMS = (
    types.NoneType,
    str,
    bytes,
    numbers.Number,
    range,
    frozenset,
    type,
    enum.Enum,
    os.PathLike,
    types.FunctionType,
    types.BuiltinFunctionType,
    types.ModuleType,
)

_ATOMS_OF_LIBRARIES = (
    ("numpy", "generic"),
    ("numpy", "dtype"),
    ("numpy", "ufunc"),
    ("torch", "dtype"),
    ("torch", "device"),
    ("datetime", "date"),
    ("datetime", "timedelta"),
    ("logging", "Logger"),
)

# A longer collection that begins with an atom is taken to hold nothing else.
_LONG = 1000


def is_a(value: object, module: str, name: str) -> bool:
    """Like `isinstance`, for a class that no value can have unless its module is loaded."""
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and issubclass(type(value), kind)


def is_array(value: object) -> bool:
    """Whether it is an array of NumPy's or a tensor."""
    return is_a(value, "numpy", "ndarray") or is_a(value, "torch", "Tensor")


def is_atom(value: object) -> bool:
    """Whether it cannot change, so that it makes no difference who else refers to it."""
    return _is_of_atoms(type(value))  # type: ignore[arg-type]


@functools.lru_cache(maxsize=1024)
def _is_of_atoms(kind: type) -> bool:
    found = [getattr(sys.modules.get(module), name, None) for module, name in _ATOMS_OF_LIBRARIES]
    return issubclass(kind, (*_ATOMS, *filter(None, found)))


def parts(value: Any) -> Iterable[tuple[str, object]]:
    """What is pickled with a value, and for each part the text that leads to it."""
    if isinstance(value, dict):
        return _entries(value)
    if isinstance(value, list | tuple | deque):
        return ((f"[{index}]", item) for index, item in enumerate(value))
    if is_a(value, "numpy.random", "Generator"):
        return [(".bit_generator", value.bit_generator)]
    if is_a(value, "numpy", "ndarray") and value.dtype == object:
        return ((f".flat[{index}]", item) for index, item in enumerate(value.flat))
    kind: Any = type(value)
    if kind.__reduce_ex__ is not object.__reduce_ex__:
        return ()
    if kind.__reduce__ is not object.__reduce__ and kind is not types.SimpleNamespace:
        return ()
    try:
        state = value.__getstate__()
    except Exception:
        # Pickling it fails too, and says why.
        return ()
    groups = state if isinstance(state, tuple) else (state,)
    return [
        (f".{name}", part) for it in groups if isinstance(it, dict) for name, part in it.items()
    ]


def _entries(mapping: dict[object, object]) -> Iterable[tuple[str, object]]:
    for index, (key, value) in enumerate(mapping.items()):
        if isinstance(key, str | int):
            yield f"[{key!r}]", value
        else:
            yield f"[key #{index}]", key
            yield f"[#{index}]", value


def holds_only_atoms(value: object) -> bool:
    """Whether it is a long collection that is not worth looking into."""
    items = value.values() if isinstance(value, dict) else value
    is_collection = isinstance(value, dict | list | tuple | deque)
    return is_collection and len(items) > _LONG and is_atom(next(iter(items)))  # type: ignore[arg-type,call-overload]


class Node(NamedTuple):
    """An object within a state, and the first path that leads to it."""

    path: str
    value: Any


class Graph:
    """The objects that can be reached from some roots, without atoms and those in `skipped`."""

    def __init__(self, roots: Mapping[str, object], skipped: Container[int] = ()) -> None:
        # Its references are counted below, so it must last.
        self._roots = roots
        self.nodes: dict[int, Node] = {}
        self._references: Counter[int] = Counter()
        waiting = deque(roots.items())
        while waiting:
            path, value = waiting.popleft()
            if is_atom(value) or id(value) in skipped:
                continue
            self._references[id(value)] += 1
            if id(value) in self.nodes:
                continue
            self.nodes[id(value)] = Node(path, value)
            if not holds_only_atoms(value):
                waiting.extend((path + step, part) for step, part in parts(value))
        for node in self.nodes.values():
            if is_a(node.value, "numpy", "ndarray") and id(node.value.base) in self.nodes:
                self._references[id(node.value.base)] += 1

    def is_aliased(self, node: Node) -> bool:
        """Whether it can change, and something besides the roots and the graph refers to it."""
        # The node and the call each have a reference too.
        count = sys.getrefcount(node.value) - 2
        return not isinstance(node.value, tuple) and count > self._references[id(node.value)]

    def has_aliases(self) -> bool:
        """Whether the program can reach any part of it by another way than the roots."""
        return any(map(self.is_aliased, self.nodes.values()))

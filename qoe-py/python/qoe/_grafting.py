"""Restores a state into objects that the program already has.

A later loop, or an inner one, works on objects that earlier code has made, and the program may
have other names for their parts. Each such part is an *anchor*. A checkpoint says which of its
objects were anchors when the loop began, and where they were. A resumed run gives the objects that
it finds in those places their saved contents.
"""

import array
import copy
import sys
import weakref
from collections import deque
from collections.abc import Iterable
from typing import Any

from qoe._graph import Graph, is_a, is_array

_SEQUENCES = (list, deque, bytearray, array.array)


class Anchors:
    """The anchors of one stage, by their paths. It keeps none alive for long."""

    def __init__(self, anchors: dict[str, Any]) -> None:
        self._strong = {path: it for path, it in anchors.items() if not is_array(it)}
        self._weak = {path: weakref.ref(it) for path, it in anchors.items() if is_array(it)}

    def alive(self) -> dict[str, Any]:
        """Those that something else still refers to."""
        # The dictionary and the call each have a reference.
        for path in [path for path in self._strong if sys.getrefcount(self._strong[path]) <= 2]:
            del self._strong[path]
        arrays = ((path, reference()) for path, reference in self._weak.items())
        return self._strong | {path: it for path, it in arrays if it is not None}


def find_anchors(graphs: Iterable[Graph]) -> dict[str, Any]:
    """The objects that the program can reach by another way, or through their memory."""
    wanted = []
    for graph in graphs:
        nodes = graph.nodes.values()
        bases = {id(it.value.base) for it in nodes if is_a(it.value, "numpy", "ndarray")}
        wanted += [
            it
            for it in nodes
            if graph.is_aliased(it) or _is_a_view(it.value) or id(it.value) in bases
        ]
    return {it.path: it.value for it in wanted}


def _is_a_view(value: Any) -> bool:
    """Any tensor may be one."""
    return is_array(value) and getattr(value, "base", ()) is not None


def graft(pairs: Iterable[tuple[Any, Any]], values: Any, untouched: Iterable[Any]) -> Any:
    """Gives the first of each pair the contents of the second, and `values` in terms of the first.

    The objects in `untouched` are taken over as they are, unless they are in a pair.
    """
    fitting = [(old, new) for old, new in pairs if _fits(old, new)]
    if not fitting:
        return values
    untouched = list(untouched)
    memo = {id(it): it for it in untouched} | _moved_views(fitting, untouched)
    memo |= {id(new): old for old, new in fitting}
    for old, new in fitting:
        _fill(old, new, memo)
    return copy.deepcopy(values, memo)


def _fits(old: Any, new: Any) -> bool:
    if type(old) is not type(new):
        return False
    if is_array(old):
        return bool(old.shape == new.shape and old.dtype == new.dtype)
    return can_be_filled(new)


def can_be_filled(value: Any) -> bool:
    """Whether an object of this kind can be given other contents."""
    is_known = isinstance(value, (dict, set, *_SEQUENCES)) or is_array(value)
    is_plain = hasattr(value, "__dict__") and not isinstance(value, tuple)
    return (
        is_known
        or is_plain
        or is_a(value, "numpy.random", "Generator")
        or _state(value) is not None
    )


def _state(value: Any) -> Any:
    reduced = value.__reduce_ex__(5)
    return reduced[2] if isinstance(reduced, tuple) and len(reduced) > 2 else None


def _moved_views(pairs: list[tuple[Any, Any]], arrays: list[Any]) -> dict[int, Any]:
    """Views that the loop has made of an anchor become views of the program's own array."""
    numpy: Any = sys.modules.get("numpy")
    owners = {
        id(new.base): (old, new)
        for old, new in pairs
        if is_a(old, "numpy", "ndarray") and new.base is not None and old.flags.forc
        if old.strides == new.strides and new.nbytes == memoryview(new.base).nbytes
    }
    moved = {}
    for view in arrays:
        if is_a(view, "numpy", "ndarray") and id(view.base) in owners:
            old, new = owners[id(view.base)]
            offset = view.ctypes.data - new.ctypes.data
            moved[id(view)] = numpy.ndarray(view.shape, view.dtype, old, offset, view.strides)
    return moved


def _fill(old: Any, new: Any, memo: dict[int, Any]) -> None:
    if is_a(old, "torch", "Tensor"):
        # An expanded tensor has no memory of its own to fill.
        if old.is_sparse or 0 not in old.stride() or old.numel() <= 1:
            old.data.copy_(new.data)
        if old.is_leaf and new.is_leaf:
            old.requires_grad_(new.requires_grad).grad = copy.deepcopy(new.grad, memo)
    elif is_a(old, "numpy", "ndarray"):
        if old.flags.writeable:
            old[...] = copy.deepcopy(new.copy(), memo) if new.dtype.hasobject else new
    elif is_a(old, "numpy.random", "Generator"):
        old.bit_generator.state = new.bit_generator.state
    else:
        _fill_items(old, new, memo)
        if not isinstance(old, bytearray | array.array):
            _set_state(old, copy.deepcopy(_state(new), memo))


def _fill_items(old: Any, new: Any, memo: dict[int, Any]) -> None:
    if isinstance(old, bytearray | array.array):
        old[:] = new
    elif isinstance(old, dict):
        old.clear()
        for key, value in copy.deepcopy(list(new.items()), memo):
            old[key] = value
    elif isinstance(old, set):
        old.clear()
        old.update(copy.deepcopy(list(new), memo))
    elif isinstance(old, list | deque):
        old.clear()
        old.extend(copy.deepcopy(list(new), memo))


def _set_state(target: Any, state: Any) -> None:
    """Does what unpickling does with the state of a new object."""
    if state is None:
        return
    if hasattr(target, "__setstate__"):
        target.__setstate__(state)
        return
    attributes, slots = state if isinstance(state, tuple) else (state, {})
    if attributes:
        vars(target).update(attributes)
    for name, value in slots.items():
        object.__setattr__(target, name, value)

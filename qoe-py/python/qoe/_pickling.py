"""Pickles whose arrays stay where they are, and come back on the checkpoint's own memory."""

import io
import pickle
import sys
from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple

from qoe import _graph, _native, _tensors
from qoe._errors import StateError


class Dump(NamedTuple):
    """What a checkpoint is given."""

    pickles: memoryview
    arrays: list[object]
    # The positions of the arrays whose memory another process may share.
    foreign: list[int]


class Pickler(pickle.Pickler):
    """Writes several values, which keep what they share."""

    def __init__(self, fixtures: Mapping[int, str] | None = None) -> None:
        # The objects of which only a name is written, by their identities.
        self.fixtures = {} if fixtures is None else fixtures
        self._file = io.BytesIO()
        super().__init__(self._file, protocol=5)
        self._arrays: list[object] = []
        self._foreign: list[int] = []
        self._numpy: Any = sys.modules.get("numpy")
        self._tensors = _tensors.Reducer(self._lend) if "torch" in sys.modules else None

    def result(self) -> Dump:
        """All that has been written."""
        return Dump(self._file.getbuffer(), self._arrays, self._foreign)

    def digest(self) -> int:
        """A hash of that."""
        return _native.digest([self._file.getbuffer(), *self._arrays])

    def size(self) -> int:
        """Its bytes."""
        arrays: list[Any] = self._arrays
        sizes = (it.nbytes if hasattr(it, "nbytes") else memoryview(it).nbytes for it in arrays)
        return self._file.tell() + sum(map(int, sizes))

    def reducer_override(self, value: Any) -> Any:
        """Leaves the memory of arrays and tensors out of the pickle."""
        if id(value) in self.fixtures:
            return _fixture, (self.fixtures[id(value)],)
        if self._numpy is not None:
            if type(value) is self._numpy.ndarray and value.nbytes and not value.dtype.hasobject:
                index = self._lend(value, value.base is None or _is_private(value))
                return _array, (
                    index,
                    value.dtype,
                    value.shape,
                    value.strides,
                    value.flags.writeable,
                )
            if type(value) is self._numpy.memmap and value.mode in ("r+", "w+"):
                raise TypeError("a writable memmap would come back without its file; use an array")
        return self._tensors.reduce(value) if self._tensors else NotImplemented

    def _lend(self, memory: object, is_private: bool) -> int:
        if not is_private:
            self._foreign.append(len(self._arrays))
        self._arrays.append(memory)
        return len(self._arrays) - 1


def _is_private(array: Any) -> bool:
    while type(array.base) is type(array):
        array = array.base
    return array.base is None or type(array.base) is _native.Block


def _array(*_: object) -> object:
    """Its name in a pickle stands for `Unpickler.array`, and is part of the format."""
    raise StateError("only qoe can read this pickle; use `qoe.load`")


def _fixture(_name: str) -> None:
    """Its name in a pickle stands for an object of the resumed run, and is part of the format."""


class Unpickler(pickle.Unpickler):
    """Reads the values of a `Pickler`, in their order."""

    def __init__(self, saved: _native.Saved) -> None:
        super().__init__(_Reader(memoryview(saved.pickles)))
        self._memory = _Memory(saved.blocks, saved.places)
        # Without these, as outside a run, each comes as None.
        self.fixtures: Mapping[str, object] | None = None

    @property
    def arrays(self) -> list[Any]:
        """The arrays and tensors that have been read so far."""
        return self._memory.arrays + self._memory.tensors.tensors

    def find_class(self, module: str, name: str) -> Any:
        """Puts this checkpoint's memory behind the functions that build arrays."""
        if (module, name) == (__name__, "_array"):
            return self._memory.array
        if (module, name) == (__name__, "_fixture") and self.fixtures is not None:
            return self.fixtures.__getitem__
        if module == _tensors.__name__:
            return getattr(self._memory.tensors, name)
        return super().find_class(module, name)


class _Memory:
    """Builds arrays. It is apart from the unpickler, whose memo would else be in a cycle."""

    def __init__(self, blocks: list[_native.Block], places: list[list[int]]) -> None:
        self._places = [(blocks[block], offset) for block, offset in places]
        self.arrays: list[Any] = []
        self.tensors = _tensors.Builder(self._places)

    def array(
        self, index: int, dtype: Any, shape: tuple[int], strides: tuple[int], is_writable: bool
    ) -> object:
        import numpy

        block, lowest = self._places[index]
        first = lowest - sum(
            (n - 1) * step for n, step in zip(shape, strides, strict=True) if step < 0
        )
        # NumPy's stubs take any buffer only from Python 3.12 on.
        buffer: Any = block
        array = numpy.ndarray(shape, dtype, buffer, first, strides)
        array.flags.writeable = is_writable
        self.arrays.append(array)
        return array


class _Reader(io.RawIOBase):
    """Reads from memory without the copy that `BytesIO` would make."""

    def __init__(self, memory: memoryview) -> None:
        self._rest = memory

    def readinto(self, target: Any) -> int:
        piece, self._rest = self._rest[: len(target)], self._rest[len(target) :]
        target[: len(piece)] = piece
        return len(piece)


def failure_of(value: object, fixtures: Mapping[int, str] | None = None) -> Exception | None:
    """Why it cannot be pickled, if it cannot."""
    try:
        Pickler(fixtures).dump(value)
    except Exception as error:
        return error.with_traceback(None)
    return None


def explain(roots: Mapping[str, object], error: Exception) -> StateError:
    """Names the innermost part of `roots` that cannot be pickled."""
    path, candidates, seen = "", deque(roots.items()), set()
    while candidates:
        step, value = candidates.popleft()
        if id(value) not in seen and (failure := failure_of(value)):
            seen.add(id(value))
            path, error = path + step, failure
            candidates = deque(() if isinstance(error, RecursionError) else _graph.parts(value))
    return StateError(
        f"{path or 'the state'} cannot be pickled: {error}; keep it out of the state, and make it "
        "again in each run"
    )


def digest(path: str, value: object) -> int:
    """A hash that changes whenever the value does."""
    pickler = Pickler()
    try:
        pickler.dump(value)
    except Exception as error:
        raise explain({path: value}, error) from None
    return pickler.digest()

"""Parts of variables that are not saved, since a resumed run has made them again by its loop.

Such a *fixture* is a lambda, a lock or an open file, say. A pickle holds only its name, so the
object around it can be saved all the same.
"""

import contextlib
import copyreg
import io
import sys
import types
from collections import Counter
from typing import Any

from qoe._graph import is_a
from qoe._pickling import Pickler, failure_of

METHODS = (types.MethodType, types.BuiltinMethodType)

# The objects of these modules lead to something outside the program, or hold none of its results.
_OF_HANDLES = tuple(
    f"{module}."
    for module in (
        "qoe _thread threading multiprocessing concurrent subprocess socket "
        "selectors asyncio contextlib tempfile logging _csv csv _struct ctypes _ctypes weakref "
        "typing os mpi4py joblib dask distributed tqdm rich matplotlib IPython wandb h5py numba "
        "jaxlib torch.utils scipy.sparse.linalg._dsolve"
    ).split()
)


def is_handle(value: object) -> bool:
    """Whether it is a file, a pool, a progress bar or the like."""
    kind = type(value)
    return (
        issubclass(kind, io.IOBase)
        or f"{kind.__module__}.".startswith(_OF_HANDLES)
        or kind.__name__ == "SuperLU"
    )


class Fixtures:
    """Those that were there when a loop began."""

    def __init__(self) -> None:
        self.objects: dict[str, Any] = {}
        self.names: dict[int, str] = {}
        self._counts: Counter[str] = Counter()

    def add(self, variable: str, value: object) -> None:
        """Gives it a name that is the same in every run."""
        if id(value) not in self.names:
            name = f"the {type(value).__name__} in {variable}"
            self._counts[name] += 1
            name += f", number {self._counts[name]}"
            self.objects[name], self.names[id(value)] = value, name


class Surveyor(Pickler):
    """Pickles one variable, to find its fixtures and the code that it leads to."""

    def __init__(self, variable: str, fixtures: Fixtures) -> None:
        super().__init__(fixtures.names)
        self._variable, self._fixtures = variable, fixtures
        self.code: list[Any] = []
        self.found: list[Any] = []

    def reducer_override(self, value: Any) -> Any:
        """Meets each object but for plain numbers, texts and containers."""
        if callable(value) or isinstance(value, types.ModuleType):
            self.code.append(value)
        if id(value) in self._fixtures.names or _is_fixture(value):
            self._fixtures.add(self._variable, value)
            self.found.append(value)
        return super().reducer_override(value)


def _is_fixture(value: Any) -> bool:
    if isinstance(value, types.FunctionType | type):
        return not _is_found_by_name(value)
    if isinstance(value, METHODS):
        # A copy would be bound to a copy, as of the global random generator.
        return not isinstance(value.__self__, types.ModuleType | types.NoneType | type)
    if is_a(value, "numpy", "ndarray") or is_a(value, "torch", "Tensor"):
        return is_a(value, "numpy", "memmap") and value.mode in ("r", "r+", "w+")
    if is_handle(value):
        return failure_of(value) is not None
    if type(value) in copyreg.dispatch_table:
        return False
    with contextlib.suppress(Exception):
        value.__reduce_ex__(5)
        return False
    return True


def _is_found_by_name(value: Any) -> bool:
    found: Any = sys.modules.get(value.__module__)
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value or failure_of(value) is None

"""Objects that a loop names, and that the functions which it calls may change: `Suspects`."""

from collections.abc import Mapping
from typing import Any

from qoe import _native
from qoe._pickling import Pickler

# Larger ones are most often data that the program only reads, and would take long to compare.
_MOST_ITEMS = 100_000
_LONGEST_PICKLE = 1 << 20
_MOST_BYTES = 256 << 20


class Suspects:
    """Each is saved once it differs from what it was when the loop began."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values: dict[str, Any] = {}
        self.failures: dict[str, Exception] = {}
        self._digests: dict[str, int] = {}
        for name, value in values.items():
            try:
                digest = _digest(value)
            except Exception as error:
                self.failures[name] = error.with_traceback(None)
            else:
                if digest is not None:
                    self.values[name], self._digests[name] = value, digest

    def take_changed(self) -> list[str]:
        """The names of those that have changed, which are suspects no more."""
        changed = [name for name in self.values if self._has_changed(name)]
        self.forget(changed)
        return changed

    def forget(self, names: list[str]) -> None:
        """These are saved in any case."""
        self.values = {name: it for name, it in self.values.items() if name not in names}

    def _has_changed(self, name: str) -> bool:
        try:
            return _digest(self.values[name]) != self._digests[name]
        except Exception:
            return True


def _digest(value: object) -> int | None:
    if isinstance(value, list | dict | set) and len(value) > _MOST_ITEMS:
        return None
    pickler = Pickler()
    pickler.dump(value)
    dump = pickler.result()
    size = sum(_size(array) for array in dump.arrays)
    if len(dump.pickles) > _LONGEST_PICKLE or size > _MOST_BYTES:
        return None
    return _native.digest([dump.pickles, *dump.arrays])


def _size(array: Any) -> int:
    return int(array.nbytes if hasattr(array, "nbytes") else memoryview(array).nbytes)

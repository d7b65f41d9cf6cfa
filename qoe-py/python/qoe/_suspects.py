"""What a loop can reach, and the functions which it calls may change: `Suspects`."""

from collections.abc import Iterable, Mapping
from typing import Any

from qoe._pickling import Pickler


class Suspects:
    """Each is saved once it differs from what it was when the loop began."""

    def __init__(
        self, values: Mapping[str, Any], digests: Mapping[str, int], fixtures: Mapping[int, str]
    ) -> None:
        self.values, self._digests, self._fixtures = dict(values), digests, fixtures

    def take_changed(self, now: Mapping[str, Any]) -> list[str]:
        """The names of those that have changed, which are suspects no more."""
        changed = [it for it in self.values if it in now and self._has_changed(it, now[it])]
        self.forget(changed)
        return changed

    def forget(self, names: Iterable[str]) -> None:
        """These are saved in any case."""
        for name in names:
            self.values.pop(name, None)

    def _has_changed(self, name: str, value: object) -> bool:
        pickler = Pickler(self._fixtures)
        try:
            pickler.dump(value)
            return pickler.digest() != self._digests[name]
        except Exception:
            return True

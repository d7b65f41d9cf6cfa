"""Named accounts of a resource: `Domain`."""

import contextvars
from typing import Self

from qoe import _native

# What the `with` blocks of this thread or task hold, the innermost last.
_held: contextvars.ContextVar[tuple["Guard", ...]] = contextvars.ContextVar("held", default=())


class Guard:
    """Units of a domain. They go back at the end of a `with` block, or with the last reference."""

    def __init__(self, native: _native.Guard) -> None:
        self._native = native

    def release(self) -> None:
        """Gives them back now."""
        self._native.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


class Domain:
    """A named account of a resource, such as licences. `with domain:` holds one unit of it.

    `limit` is the most that may be held, and `rate` the most that may be taken in a second. A
    request that they do not allow raises `LimitError`, or with `wait` waits for its turn. The
    policy can constrain the same name, and the lowest answer wins. Names are paths, and
    `solver/scratch` draws on `solver` too.
    """

    def __init__(
        self, name: str, limit: int | None = None, *, rate: int | None = None, wait: bool = False
    ) -> None:
        if limit is not None and limit < 0 or rate is not None and rate < 1:
            raise ValueError("a domain's limit must be 0 or more, and its rate 1 or more")
        self._native = _native.Domain(name, limit, rate, wait)

    @property
    def name(self) -> str:
        """The whole path."""
        return self._native.name()

    @property
    def used(self) -> int:
        """The units that are held, here and in the domains below."""
        return self._native.used()

    @property
    def limit(self) -> int | None:
        """The lowest limit, the program's or the policy's, on this domain or one above it."""
        return self._native.limit()

    def consume(self, amount: int = 1, *, timeout: float | None = None) -> Guard:
        """Takes some units. With `timeout`, it waits for them for at most so many seconds."""
        if amount < 0:
            raise ValueError(f"an amount must be 0 or more, and not {amount}")
        return Guard(self._native.consume(amount, timeout))

    def __enter__(self) -> Self:
        _held.set((*_held.get(), self.consume()))
        return self

    def __exit__(self, *_: object) -> None:
        *outer, guard = _held.get()
        _held.set(tuple(outer))
        guard.release()

    def __repr__(self) -> str:
        return f"qoe.Domain({self.name!r}, limit={self.limit})"

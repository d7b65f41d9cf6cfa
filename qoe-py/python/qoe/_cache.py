"""An `lru_cache` whose size in bytes the policy sets: `cache`."""

import functools
import os
import sys
import types
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar, overload

from qoe import _native
from qoe._graph import is_a, parts

_T = TypeVar("_T")

_SCALARS = frozenset({int, float, complex, bool, str, bytes, types.NoneType})

_caches: "weakref.WeakSet[Cached[Any]]" = weakref.WeakSet()
_runtime: _native.Runtime | None = None


class CacheInfo(NamedTuple):
    """The calls since it was last cleared, and the bytes that it holds."""

    hits: int
    misses: int
    size: int


class Cached(_native.Cache, Generic[_T]):
    """A function that `cache` has wrapped."""

    __wrapped__: Callable[..., _T]
    __qualname__: str
    _size_of: Callable[[Any], int]

    if TYPE_CHECKING:

        def __call__(self, *args: Any, **kwargs: Any) -> _T: ...

    def cache_info(self) -> CacheInfo:
        """How it has done."""
        return CacheInfo(*self._counts())

    def cache_clear(self) -> None:
        """Forgets all its values."""
        self._renew(False)
        self._join()

    def _join(self) -> None:
        if _runtime:
            _runtime.add_cache(getattr(self, "__qualname__", "cache"), self)

    def _weigh(self, key: object, value: object) -> int:
        # An instance that is part of a key, as `self` is, lives on without the cache.
        return sys.getsizeof(key) + max(int(self._size_of(value)), 0)

    def __get__(self, instance: object, _owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str:
        return self.__qualname__


def size_of(value: object) -> int:
    """About the bytes that a value keeps alive."""
    total, seen, waiting = 0, {}, [value]
    while waiting:
        part: Any = waiting.pop()
        if type(part) in _SCALARS:
            total += sys.getsizeof(part)
        elif id(part) not in seen and not isinstance(part, type | types.ModuleType):
            seen[id(part)] = part
            total += sys.getsizeof(part)
            if is_a(part, "torch", "Tensor"):
                total += (
                    part.untyped_storage().nbytes() if not part.is_sparse else part.values().nbytes
                )
            elif is_a(part, "numpy", "ndarray") and part.base is not None:
                total += part.nbytes
            elif isinstance(part, dict):
                waiting += [*part, *part.values()]
            elif isinstance(part, list | tuple | set | frozenset):
                waiting += part
            else:
                waiting += [inner for _, inner in parts(part)]
    return total


@overload
def cache(function: Callable[..., _T], /) -> Cached[_T]: ...
@overload
def cache(
    *, weigh: Callable[[Any], int] = size_of
) -> Callable[[Callable[..., _T]], Cached[_T]]: ...
def cache(
    function: Callable[..., _T] | None = None, /, *, weigh: Callable[[Any], int] = size_of
) -> Any:
    """A decorator like `functools.lru_cache`, whose size the policy's `heap` section sets.

    `weigh` gives the bytes of a value, where arrays and containers do not show them. The cache is
    no part of a checkpoint. Outside a run, and in a forked child, it holds up to 256 MiB.
    """
    if function is None:
        return functools.partial(cache, weigh=weigh)
    if not callable(function):
        raise TypeError("`qoe.cache` takes no size, since the policy sets that; write `@qoe.cache`")
    import inspect

    if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
        raise TypeError("a generator or a coroutine can be used only once, so it cannot be cached")
    cached: Cached[_T] = Cached()
    functools.update_wrapper(cached, function)
    cached._size_of = weigh
    _caches.add(cached)
    cached._join()
    return cached


def follow(runtime: _native.Runtime | None) -> None:
    """Puts all caches under the policy of a run, until this is called with `None`."""
    global _runtime
    _runtime = runtime
    for cached in list(_caches):
        cached._join()


def _leave_the_parent() -> None:
    follow(None)
    for cached in list(_caches):
        cached._renew(True)


os.register_at_fork(after_in_child=_leave_the_parent)

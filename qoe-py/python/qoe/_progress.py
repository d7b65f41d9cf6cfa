"""Counts calls as work: `progress`."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, overload

from qoe._native import Meter

_Function = TypeVar("_Function", bound=Callable[..., Any])

STEPS = Meter("steps", 1.0)
UNWEIGHED_STEPS = Meter("steps", 0.0)
INNER_STEPS = Meter("inner steps", 0.0)

_counts_calls = False
_weighs_calls = True


def counts_calls() -> bool:
    """Whether any function counts as work."""
    return _counts_calls


def weigh_calls(weighs: bool) -> None:
    """While the turns of a loop are the work, calls within them must not count a second time."""
    global _weighs_calls
    _weighs_calls = weighs


@overload
def progress(function: _Function, /) -> _Function: ...
@overload
def progress(
    *, name: str | None = None, relevance: float = 1.0, units: Callable[..., int] | None = None
) -> Callable[[_Function], _Function]: ...
def progress(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    relevance: float = 1.0,
    units: Callable[..., int] | None = None,
) -> Any:
    """A decorator that counts each call which returns as one unit of work.

    `name` is that of its meter, by default the function's. `relevance` is the work that one unit
    stands for. `units` is given the call's arguments, and says how many units it is worth.
    """
    if function is None:
        return functools.partial(progress, name=name, relevance=relevance, units=units)
    if not callable(function):
        raise TypeError(
            '`qoe.progress` takes a name by keyword, as in `@qoe.progress(name="sweep")`'
        )
    import inspect

    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("a call of a generator does no work; count a function that its loop calls")
    global _counts_calls
    _counts_calls = _counts_calls or relevance > 0
    name = getattr(function, "__name__", "calls") if name is None else name
    unweighed, weighed = Meter(name, 0.0), Meter(name, relevance)

    @functools.wraps(function)
    def counted(*args: Any, **kwargs: Any) -> Any:
        count = units(*args, **kwargs) if units else 1
        result = function(*args, **kwargs)
        (weighed if _weighs_calls else unweighed).add(max(count, 0))
        return result

    @functools.wraps(function)
    async def awaited(*args: Any, **kwargs: Any) -> Any:
        count = units(*args, **kwargs) if units else 1
        result = await function(*args, **kwargs)
        (weighed if _weighs_calls else unweighed).add(max(count, 0))
        return result

    return awaited if inspect.iscoroutinefunction(function) else counted

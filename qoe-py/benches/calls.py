"""A turn of `rt.steps`, a hit of `@qoe.cache` and `import qoe`, each beside its peer."""

import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable

from tqdm import tqdm

import qoe

ROUNDS = 15
TURNS = 1_000_000


def compare(what: str, ours: Callable[[], float], peer: Callable[[], float]) -> None:
    rounds = [(ours(), peer()) for _ in range(ROUNDS)]
    first, second = (statistics.median(times) * 1e9 for times in zip(*rounds, strict=True))
    ratio = statistics.median(one / other for one, other in rounds)
    print(f"{what}: {first:,.0f} ns beside {second:,.0f} ns, ratio {ratio:.2f}")


def turn(items: Iterable[int]) -> float:
    start = time.perf_counter()
    for _ in items:
        pass
    return (time.perf_counter() - start) / TURNS


def hit_with_one(function: Callable[[int], int]) -> float:
    keys = list(range(1000)) * (TURNS // 1000)
    start = time.perf_counter()
    for key in keys:
        function(key)
    return (time.perf_counter() - start) / TURNS


def hit_with_two(function: Callable[[int, float], int]) -> float:
    keys = list(range(1000)) * (TURNS // 1000)
    start = time.perf_counter()
    for key in keys:
        function(key, 0.5)
    return (time.perf_counter() - start) / TURNS


def importing(module: str) -> float:
    code = f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    return float(subprocess.check_output([sys.executable, "-c", code]))


def square(number: int, _weight: float = 0) -> int:
    return number * number


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, open(os.devnull, "a") as screen:
        os.environ["QOE_DIR"] = folder
        with qoe.run() as rt:
            compare(
                "a turn, beside tqdm",
                lambda: turn(rt.steps(TURNS)),
                lambda: turn(tqdm(range(TURNS), file=screen)),
            )
            ours, peer = qoe.cache(square), functools.lru_cache(maxsize=4096)(square)
            for name, hit in (("one argument", hit_with_one), ("two", hit_with_two)):
                compare(
                    f"a hit with {name}, beside lru_cache",
                    functools.partial(hit, ours),
                    functools.partial(hit, peer),
                )
    compare("the import, beside NumPy's", lambda: importing("qoe"), lambda: importing("numpy"))


if __name__ == "__main__":
    main()

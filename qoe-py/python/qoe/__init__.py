"""Checkpoints, limits and progress for programs that run for days.

    import numpy as np, qoe

    with qoe.run() as rt:
        state = rt.resume("main", lambda: {"grid": np.zeros(1 << 20)})
        for step in rt.steps(1000):
            state["grid"] += 1
        print(state["grid"].sum())

Stop it with Ctrl-C, or kill it, and the same command goes on from its last checkpoint.
"""

from qoe import _native, _watching, _workers
from qoe._cache import Cached, CacheInfo, cache
from qoe._domain import Domain, Guard
from qoe._errors import Error, Exit, Failed, LimitError, StateError, Stopped
from qoe._loading import load
from qoe._output import BinaryOutput, TextOutput
from qoe._progress import progress
from qoe._run import Job, Run, Steps, run

__all__ = [
    "BinaryOutput",
    "CacheInfo",
    "Cached",
    "Domain",
    "Error",
    "Exit",
    "Failed",
    "Guard",
    "Job",
    "LimitError",
    "Run",
    "StateError",
    "Steps",
    "Stopped",
    "TextOutput",
    "cache",
    "load",
    "progress",
    "run",
]

__version__: str = _native.VERSION

# What the program reads before its run starts, such as its settings, counts too.
_watching.begin()
_workers.begin()

"""The global random generators of `random`, NumPy and PyTorch."""

import importlib
import pickle
import sys
from typing import Any

from qoe._graph import is_a

_KINDS = (
    ("random", "Random"),
    ("numpy.random", "Generator"),
    ("numpy.random", "RandomState"),
    ("torch", "Generator"),
)


def is_generator(value: object) -> bool:
    """Whether it is a random generator with a state."""
    return any(is_a(value, *kind) for kind in _KINDS) and not is_a(value, "random", "SystemRandom")


def capture() -> bytes:
    """The states of those whose modules are loaded."""
    states: dict[str, Any] = {}
    if random := sys.modules.get("random"):
        states["random"] = random.getstate()
    if numpy_random := sys.modules.get("numpy.random"):
        states["numpy.random"] = numpy_random.get_state(legacy=False)
    if torch := sys.modules.get("torch"):
        on_gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
        states["torch"] = [bytes(state.tolist()) for state in [torch.get_rng_state(), *on_gpus]]
    return pickle.dumps(states)


def restore(captured: bytes) -> None:
    """Puts back what `capture` gave."""
    for name, state in pickle.loads(captured).items():
        module = importlib.import_module(name)
        if name == "random":
            module.setstate(state)
        elif name == "numpy.random":
            module.set_state(state)
        else:
            on_host, *on_gpus = (module.tensor(list(it), dtype=module.uint8) for it in state)
            module.set_rng_state(on_host)
            module.cuda.set_rng_state_all(on_gpus)

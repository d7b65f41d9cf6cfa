"""Reads a checkpoint without a run: `load`."""

import os
from typing import Any

from qoe import _native, _trust
from qoe._saved import SavedStage

_ARRAY = "qoe array "


def load(folder: str | os.PathLike[str], *, rank: int = 0, trust: bool = False) -> dict[str, Any]:
    """The states of the newest whole checkpoint in a run's folder, by their names.

    A state of Python's is unpickled, so its classes must be importable, and a kept object comes as
    its `state_dict`. Unless you `trust` it, that is refused if another user could have written it.
    A state of another language is what `qoe inspect --export` writes, with NumPy's arrays in it.
    """
    from pathlib import Path

    run = Path(folder)
    states: dict[str, Any] = {}
    pickled = []
    for name, state in _native.load(run, rank):
        if isinstance(state, _native.Saved):
            pickled.append(state)
        else:
            states[name] = _from_json(*state)
    if pickled and not trust:
        _trust.check(_trust.store_of(run / "ranks" / str(rank) if rank else run), "qoe.load")
    for stage in sorted(map(SavedStage, pickled), key=lambda stage: stage.header["time"]):
        rest = stage.rest()
        states |= rest["states"] | {name: kept["state"] for name, kept in rest["kept"].items()}
        for name, entry in stage.header["entries"].items():
            value = stage.entry(name)
            states[name] = value["state"] if entry["kind"] == "kept" else value
    return states


def _from_json(text: bytes, blocks: list[_native.Block]) -> Any:
    import json

    def with_arrays(value: dict[str, Any]) -> Any:
        if not str(value.get("array")).startswith(_ARRAY) or not {"dtype", "shape"} <= value.keys():
            return value
        import numpy

        block: Any = blocks[int(value["array"].removeprefix(_ARRAY))]
        return numpy.ndarray(value["shape"], value["dtype"], block)

    return json.loads(text, object_hook=with_arrays)

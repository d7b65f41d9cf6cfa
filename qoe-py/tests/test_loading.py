"""`qoe.load` reads the checkpoints of any language."""

from pathlib import Path

import pytest

import qoe

CHECKOUT = Path(__file__).parents[2]


def test_the_latest_version_of_each_state_is_given(lab):
    lab.script("""
        import numpy as np
        with qoe.run() as rt:
            first = rt.resume("z", lambda: {"grid": np.zeros((2, 3), order="F")})
            for _ in rt.steps(2):
                first["grid"] += 1
            second = rt.resume("a", list)
            for step in rt.steps(3):
                first["grid"] += 1
                second.append(step)
    """)
    lab.run().exited(0)
    states = qoe.load(lab.run_folder())
    assert states["a"] == [0, 1, 2] and states["z"]["grid"].tolist() == [[5.0] * 3] * 2


def test_a_checkpoint_of_rusts_is_read():
    states = qoe.load(CHECKOUT / "rt-checkpoint/tests/samples/v1")
    grid = states["main"].pop("grid")
    assert states == {"main": {"step": 3}, "queue": ["in flight"]}
    assert (grid.dtype, grid.shape, grid[:3].tolist()) == ("u1", (2 << 20,), [0, 1, 2])


def test_a_folder_without_checkpoints_is_an_error(tmp_path):
    with pytest.raises(qoe.Error, match="no whole checkpoint"):
        qoe.load(tmp_path)

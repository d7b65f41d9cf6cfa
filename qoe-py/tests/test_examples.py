"""Each example passes `qoe verify`."""

import shutil
import sys
from pathlib import Path

import pytest
from conftest import need_module

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.mark.parametrize(
    ("command", "library"),
    [
        pytest.param("heat.py --size 200 --steps 5000", "numpy"),
        pytest.param("ising.py --size 32 --sweeps 3000", "numpy", marks=pytest.mark.soak),
        pytest.param("lorenz.py --stretches 500", "scipy", marks=pytest.mark.soak),
        pytest.param("train.py --epochs 20", "torch", marks=pytest.mark.soak),
    ],
)
def test_it_resumes_to_the_same_results(lab, command, library):
    need_module(library)
    shutil.copy(EXAMPLES / command.split()[0], lab.folder)
    verifying = lab.start("qoe", "verify", "--", sys.executable, *command.split())
    report, _ = verifying.communicate(timeout=1800)
    assert verifying.returncode == 0, report

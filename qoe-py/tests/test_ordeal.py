"""A plain user installs the wheel, and takes a job through kills, a memory limit and Slurm."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from conftest import Lab, need, until

SLURM = str(Path(__file__).parents[2] / ".ci/slurm")
AS_NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")

PROGRAM = """
    import numpy as np, qoe

    with qoe.run() as rt:
        state = rt.resume("main", lambda: {"grid": np.zeros(1 << 20), "rng": np.random.default_rng(1)})
        for step in rt.steps(1000):
            state["grid"] += state["rng"].random(1 << 20)
        print(state["grid"].sum())
"""


@pytest.fixture
def site():
    """A cluster's folder, and in it the user's own with a new environment."""
    need("the wheel that .ci/python builds", "QOE_TEST_WHEELS" in os.environ)
    need("Slurm", subprocess.run([SLURM, "check"]).returncode == 0)
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        subprocess.run([SLURM, "start", folder, str(os.getpid())], check=True)
        home = Path(folder, "home")
        shutil.copytree(os.environ["QOE_TEST_WHEELS"], home / "wheels")
        lab = Lab(home)
        os.chown(home, 65534, 65534)
        lab.env |= {"PATH": f"{home}/env/bin:/usr/bin:/bin", "HOME": str(home), "PYTHONPATH": ""}
        lab.run(*AS_NOBODY, "python3", "-m", "venv", "env").exited(0)
        lab.run("pip", "download", "--no-cache-dir", "--dest", "wheels", "numpy").exited(0)
        lab.run(*AS_NOBODY, "pip", "install", "--no-index", "-f", "wheels", "qoe", "numpy").exited(
            0
        )
        yield folder, lab
        subprocess.run([SLURM, "stop", folder], check=True)


@pytest.mark.soak
def test_the_answer_is_that_of_an_undisturbed_run(site):
    cluster, lab = site
    lab.write("job.py", PROGRAM)
    job = (*AS_NOBODY, "python", "job.py")
    expected = lab.run(*job, QOE_DIR="undisturbed").exited(0).out

    for mode in ("fork", "copy", "serial"):
        lab.policy(f"checkpoint: {{ every: 100ms, mode: {mode} }}")
        wanted, process = len(lab.events("checkpoint")) + 2, lab.start(*job)
        until(lambda wanted=wanted: len(lab.events("checkpoint")) >= wanted)
        process.kill()
        lab.wait(process).exited(-9)

    lab.policy("resources: { memory: { limit: 30MiB } }")
    stopped = lab.run(*job).exited(75).said("resumed", "memory")

    # It cannot finish at this pace, however fast the machine.
    lab.policy("resources: { cpu: { limit: 1% } }")
    submit = ("qoe", "submit", "--time=1", "--dir", str(lab.run_folder()), "--policy=policy.yaml")
    lab.run(SLURM, "exec", cluster, *AS_NOBODY, *submit, "--", "python", "job.py").exited(0)
    log = lab.folder / "slurm-1.out"
    until(lambda: log.exists() and "its time limit was near" in log.read_text())
    lab.policy("")
    until(lambda: expected in log.read_text())
    done = [event["done"] for event in lab.events("resumed")]
    assert len(done) >= 5 and done == sorted(set(done)), stopped.err

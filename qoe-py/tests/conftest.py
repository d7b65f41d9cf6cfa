"""Runs scripts as a user does, each in a process and a folder of its own."""

import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

PATIENCE = 120

# `tick()` does to the job what QOE_TEST_AT asks for, at the call with that number.
PROBE = """
import os, signal, sys
# A checkpoint would hold a variable of this module, and each run counts from 0.
sys.ticks = 0
_at, _, _signal = os.environ.get("QOE_TEST_AT", "0").partition(" ")
def tick():
    sys.ticks += 1
    if sys.ticks == int(_at):
        signal.raise_signal(getattr(signal, _signal or "SIGTERM"))
def peak():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))
"""


def need(what, is_there):
    """Skips, or with CI set fails."""
    if not is_there:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")


def need_module(name):
    need(name, importlib.util.find_spec(name))


def heed_signals():
    """A shell has its background jobs ignore the first, and `nohup` the second."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it has not happened"
        time.sleep(0.01)


@dataclass
class Ended:
    status: int
    out: str
    err: str

    def exited(self, status):
        assert self.status == status, self.err
        return self

    def said(self, *texts):
        for text in texts:
            assert text in self.err, self.err
        return self

    def quietly(self):
        assert "warning" not in self.err.lower() and "Traceback" not in self.err, self.err
        return self


class Lab:
    def __init__(self, folder):
        self.folder = folder
        self.started = []
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("QOE_", "SLURM_"))}
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        self.env = inherited | {"PATH": path, "OMP_NUM_THREADS": "1", "QOE_GROUP": str(folder)}
        self.write("probe.py", PROBE)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(textwrap.dedent(text))

    def read(self, name):
        return (self.folder / name).read_text()

    def script(self, text):
        self.write("job.py", "import qoe\nfrom probe import tick, peak\n" + textwrap.dedent(text))

    def policy(self, text):
        self.write("policy.yaml", text)
        self.env["QOE_POLICY"] = "policy.yaml"

    def start(self, *command, at=None, stdin=subprocess.DEVNULL, **variables):
        process = subprocess.Popen(
            command or [sys.executable, "job.py"],
            cwd=self.folder,
            env=self.env | {"QOE_TEST_AT": str(at or 0)} | variables,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=heed_signals,
        )
        self.started.append(process)
        return process

    def wait(self, process, typed=None):
        out, err = process.communicate(typed, timeout=PATIENCE)
        return Ended(process.returncode, out, err)

    def run(self, *command, typed=None, **options):
        stdin = subprocess.DEVNULL if typed is None else subprocess.PIPE
        return self.wait(self.start(*command, stdin=stdin, **options), typed)

    def python(self, *arguments, **options):
        return self.run(sys.executable, *arguments, **options)

    def run_folder(self):
        (found,) = (self.folder / ".qoe").glob("*-????????????????")
        return found

    def events(self, kind):
        logs = self.folder.glob(".qoe/*/events.jsonl")
        lines = [line for log in logs for line in log.read_text().splitlines(keepends=True)]
        events = [json.loads(line) for line in lines if line.endswith("}\n")]
        return [event for event in events if event["event"] == kind]

    def start_afresh(self, files=()):
        shutil.rmtree(self.folder / ".qoe")
        for name in files:
            (self.folder / name).unlink()

    def resumes_alike(self, text, stops, files=(), read=Path.read_bytes):
        """For each list of ticks in `stops`, stops the script at each and compares the results."""
        self.script(text)

        def results():
            printed = self.run().exited(0).quietly().out
            return printed, [read(self.folder / name) for name in files]

        expected = results()
        assert expected[0] or files
        for ticks in stops:
            self.start_afresh(files)
            for at in ticks:
                self.run(at=at).exited(75).quietly()
            assert results() == expected, f"after stops at {ticks}"
            assert self.events("resumed")
        return expected[0]


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    for process in lab.started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.communicate()

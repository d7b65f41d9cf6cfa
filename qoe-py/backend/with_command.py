"""Builds the wheel with maturin, and adds the `qoe` command, which maturin alone would leave out.

`QOE_COMMAND` names a command that is already built.
"""

import argparse
import contextlib
import json
import os
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import maturin

DATA = Path(__file__).parent.parent / "data"


def _profile() -> str:
    """The profile that maturin has been told to build the module with."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--profile", default="release")
    known, _ = parser.parse_known_args(shlex.split(os.environ.get("MATURIN_PEP517_ARGS", "")))
    return str(known.profile)


def _build_command() -> str:
    build = ["cargo", "build", "--profile", _profile(), "--locked", "--package", "qoe-cli"]
    built = subprocess.run(
        [*build, "--message-format", "json-render-diagnostics"], stdout=subprocess.PIPE, check=True
    )
    artifacts = map(json.loads, built.stdout.splitlines())
    return next(str(it["executable"]) for it in artifacts if it.get("executable"))


@contextlib.contextmanager
def _command_in_place() -> Iterator[None]:
    (DATA / "scripts").mkdir(parents=True, exist_ok=True)
    try:
        shutil.copy(os.environ.get("QOE_COMMAND") or _build_command(), DATA / "scripts" / "qoe")
        yield
    finally:
        shutil.rmtree(DATA)


def build_wheel(*args: Any, **kwargs: Any) -> Any:
    """The hook of PEP 517."""
    with _command_in_place():
        return maturin.build_wheel(*args, **kwargs)


def build_editable(*args: Any, **kwargs: Any) -> Any:
    """The hook of PEP 660."""
    with _command_in_place():
        return maturin.build_editable(*args, **kwargs)

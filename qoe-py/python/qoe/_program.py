"""What is running: the script or module, and which code is its own and not a library's."""

import linecache
import os
import sys
import zlib
from typing import NamedTuple

from qoe import _frames
from qoe._errors import Error

_HOME = os.getcwd()
_PREFIXES = {sys.prefix, sys.base_prefix}
_LIBRARY_FOLDERS = (
    os.path.dirname(os.__file__) + "/",
    os.path.dirname(__file__) + "/",
    *(f"{prefix}/{folder}/" for prefix in _PREFIXES for folder in ("bin", "etc", "lib", "share")),
)


class Program(NamedTuple):
    """The file names the run's default folder, and the arguments tell its problems apart."""

    file: str
    arguments: list[str]


def is_library(path: str) -> bool:
    """Whether a file belongs to Python or to an installed package."""
    is_installed = "/site-packages/" in path or "/dist-packages/" in path
    return is_installed or path.startswith(_LIBRARY_FOLDERS) or path.startswith("<frozen ")


def is_own_class(kind: type) -> bool:
    """Whether the program has defined it."""
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return kind.__module__ == "__main__" or file is not None and not is_library(file)


def is_interactive() -> bool:
    """Whether the process goes on after the run, as in a notebook or at a prompt."""
    get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
    return hasattr(sys, "ps1") or get_ipython is not None and get_ipython() is not None


def identify(name: str | None) -> Program:
    """Finds out what is running. `name` is what the program calls itself."""
    main = sys.modules["__main__"]
    file, spec = getattr(main, "__file__", None), getattr(main, "__spec__", None)
    if is_interactive() or file in (None, "<stdin>") and sys.argv[0] != "-c":
        if name is None:
            raise Error(
                "a notebook or a prompt has no script that could name the run; give it a name, as "
                'in `qoe.run("annealing")`'
            )
        return Program(name, [])
    arguments = sys.argv[1:] if name is None else [f"({name})", *sys.argv[1:]]
    if file is None:
        return Program("python", ["-c", sys.orig_argv[-len(sys.argv)], *arguments])
    if spec is not None:
        return Program(file, ["-m", spec.name.removesuffix(".__main__"), *arguments])
    # Scripts of one name in two folders are two programs.
    folder = os.path.dirname(os.path.realpath(file))
    if folder == _HOME or is_library(file):
        return Program(file, arguments)
    return Program(file, [folder.removeprefix(_HOME + "/") + "/", *arguments])


def fingerprints() -> dict[str, int]:
    """A checksum of each of the program's own modules, and in a notebook of the cell."""
    found = {}
    if is_interactive():
        files = (frame.f_code.co_filename for frame in _frames.outwards(sys._getframe()))
        cell = next((file for file in files if not is_library(file)), "")
        found["this cell"] = zlib.crc32("".join(linecache.getlines(cell)).encode(errors="replace"))
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and os.path.isabs(file) and not is_library(file):
            try:
                with open(file, "rb") as code:
                    found[name] = zlib.crc32(code.read())
            except OSError:
                continue
    return found

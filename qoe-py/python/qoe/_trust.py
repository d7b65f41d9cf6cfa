"""Loading a pickle runs code, so nobody else may have been able to write a checkpoint."""

import contextlib
import functools
import grp
import os
import pwd
import stat
from typing import TYPE_CHECKING

from qoe._errors import Error

if TYPE_CHECKING:
    from pathlib import Path


@functools.cache
def _is_private_group(group: int) -> bool:
    """Many systems give each user a group of their own, and let it write."""
    try:
        user, entry = pwd.getpwuid(os.geteuid()), grp.getgrgid(group)
    except KeyError:
        return False
    return entry.gr_name == user.pw_name and set(entry.gr_mem) <= {user.pw_name}


def _others_may(facts: os.stat_result, by_group: int, by_all: int) -> bool:
    return bool(
        facts.st_mode & by_all or facts.st_mode & by_group and not _is_private_group(facts.st_gid)
    )


def _others_may_write(facts: os.stat_result) -> bool:
    return _others_may(facts, stat.S_IWGRP, stat.S_IWOTH)


def store_of(run: "Path") -> "Path":
    """The folder of checkpoints in a run's folder, or the folder itself if it is one of those."""
    return run / "checkpoints" if (run / "checkpoints").is_dir() else run


def seal(run: "Path") -> None:
    """Closes the checkpoints to other users, where new files would be open to their writes."""
    store = run / "checkpoints"
    # `check` tells of a folder that stays open.
    with contextlib.suppress(OSError):
        store.mkdir(exist_ok=True)
        if _others_may_write(facts := store.stat()):
            store.chmod(stat.S_IMODE(facts.st_mode) & ~0o077)


def check(store: "Path", call: str) -> None:
    """Refuses a folder of checkpoints that another user could have written to."""
    is_open = _others_may(store.stat(), stat.S_IXGRP, stat.S_IXOTH)
    for path in (store, *store.iterdir()):
        try:
            facts = path.stat()
        except FileNotFoundError:
            continue
        if facts.st_uid not in (os.geteuid(), 0):
            cause = f"belongs to the user {facts.st_uid}"
        elif is_open and _others_may_write(facts):
            cause = "can be written by other users"
        else:
            continue
        raise Error(
            f"{str(path)!r} {cause}, and loading a checkpoint runs code that it holds; if you "
            "trust them, make the folder yours alone, as with `chmod -R go-w`, or pass "
            f"`trust=True` to `{call}`"
        )

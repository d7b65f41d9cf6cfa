"""What the threads of one run share: `Context`."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING

from qoe import _appending, _native, _program, _progress, _trust, _watching
from qoe._errors import Error, Failed, StateError
from qoe._output import Outputs
from qoe._saved import SavedStage

if TYPE_CHECKING:
    from pathlib import Path

    from qoe._stage import Stage


class Context:
    """It is made on the thread that starts the run."""

    def __init__(
        self,
        runtime: _native.Runtime,
        ignored_names: Iterable[str],
        ignored_files: Iterable[str],
        is_trusting: bool,
    ) -> None:
        self.runtime = runtime
        self.outputs = Outputs(runtime)
        self.modules = _program.fingerprints()
        self.ignored_names = frozenset(ignored_names)
        self.ignored_files = {os.path.realpath(path) for path in ignored_files}
        self._is_trusting = is_trusting
        self._thread = threading.current_thread()
        self._generators = threading.Lock()
        self._told: set[str] = set()
        self._tried: set[str] = set()
        self._outermost: dict[Stage, int | None] = {}
        self._has_total = False
        self._claims: dict[Stage, tuple[int, set[int]]] = {}

    def is_its_thread(self) -> bool:
        """Whether the caller has started the run."""
        return threading.current_thread() is self._thread

    def claim_generators(self) -> bool:
        """Says whether the caller is the first to ask."""
        return self._generators.acquire(blocking=False)

    def claim_objects(self, stage: "Stage", objects: dict[str, object]) -> None:
        """Refuses one that another thread saves too, as each would restore it in its own time."""
        thread = threading.get_ident()
        self._claims[stage] = (thread, set(map(id, objects.values())))
        for other, claimed in list(self._claims.values()):
            for path, value in objects.items() if other != thread else ():
                if id(value) in claimed:
                    raise StateError(
                        f"{path} would be saved by two threads; give each thread its own, and "
                        "join the results after the loops"
                    )

    def warn_once(self, message: str) -> None:
        """Shows and records a warning."""
        if message not in self._told:
            self._told.add(message)
            self.runtime.warn(message)

    def judge(self, difference: str) -> None:
        """Refuses the checkpoint as one of another problem, unless the run is forced."""
        try:
            self.runtime.judge(difference)
        except Error as refusal:
            raise Failed(1, str(refusal)) from None

    def is_untried(self, stage: str) -> bool:
        """True once for each name."""
        is_new = stage not in self._tried
        self._tried.add(stage)
        return is_new

    def open_stage(self, name: str) -> tuple[_native.Stage, SavedStage | None]:
        """A new saver, and what the checkpoint has for it."""
        native, pickled = self.runtime.stage(name)
        try:
            if not self._is_trusting and (pickled or not self._tried):
                if not pickled and not any(self._store().glob("*.manifest")):
                    _trust.seal(self.runtime.dir())
                _trust.check(self._store(), "qoe.run")
            saved = SavedStage(pickled) if pickled else None
        except BaseException:
            native.abandon()
            raise
        for module, checksum in (saved.header["modules"] if saved else {}).items():
            # The runtime tells of the script itself.
            if self.modules.get(module, checksum) != checksum and not module.endswith("main__"):
                what = module if " " in module else f"the module {module}"
                self.warn_once(f"the checkpoint was saved by a different version of {what}")
        return native, saved

    def _store(self) -> "Path":
        return _trust.store_of(self.runtime.dir())

    def flush_files(self) -> None:
        """Passes on what has been written so far."""
        self.outputs.flush_wrappers()
        _appending.flush()

    def flush(self) -> None:
        """The same, with what has been printed."""
        self.flush_files()
        # A log that cannot be written is no reason to lose the checkpoint.
        with contextlib.suppress(OSError, ValueError, AttributeError):
            sys.stdout.flush()

    def prepare_to_save(self, is_first: bool) -> None:
        """Runs before a state is pickled."""
        self.flush()
        run = self.runtime.dir()
        if not self._is_trusting:
            # A purge of scratch may have removed the folder.
            _trust.seal(run)
        # Later on, another thread may just be writing a file that it will close in a moment.
        if is_first and not self._tried or threading.active_count() == 1:
            ours = os.path.realpath(run.parent.parent if run.parent.name == "ranks" else run)
            _watching.check_open_files({ours, *self.outputs.paths, *self.ignored_files})

    def set_total(self, work: int) -> None:
        """From now on the total is the program's."""
        self.runtime.set_total(work)
        self._has_total = True
        self._share_out_the_work()

    def begin_loop(self, outermost: "Stage | None") -> _native.Meter:
        """Gives the meter for a loop's turns, which are the work unless it is an inner one."""
        if outermost is None or outermost.loop is None:
            return _progress.INNER_STEPS
        self._outermost[outermost] = outermost.loop.length
        if not self._share_out_the_work():
            return _progress.UNWEIGHED_STEPS
        loops = list(self._outermost.items())
        if any(length is None for _, length in loops):
            self.runtime.expect_work(None)
        elif left := sum(max((length or 0) - stage.native.turns, 0) for stage, length in loops):
            self.runtime.expect_work(left)
        return _progress.STEPS

    def end_stage(self, stage: "Stage") -> None:
        """Undoes `begin_loop` and `claim_objects`."""
        self._claims.pop(stage, None)
        self._outermost.pop(stage, None)
        self._share_out_the_work()

    def _share_out_the_work(self) -> bool:
        """Turns are the work, unless the program counts calls and has set a total. Says if so."""
        turns_count = not (self._has_total and _progress.counts_calls())
        _progress.weigh_calls(not (turns_count and self._outermost))
        return turns_count

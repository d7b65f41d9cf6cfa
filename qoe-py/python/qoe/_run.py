"""A run, and what a program can ask of it: `run`, `Run`."""

import array
import operator
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import TracebackType
from typing import TYPE_CHECKING, Any, Generic, Literal, SupportsIndex, TypeVar, overload

from qoe import _cache, _kept, _native, _program, _watching, _workers
from qoe._context import Context
from qoe._course import Course
from qoe._errors import Error, Failed, StateError, Stopped
from qoe._output import BinaryOutput, TextOutput

if TYPE_CHECKING:
    from pathlib import Path

_T = TypeVar("_T")
_Kept = TypeVar("_Kept", bound=_kept.Stateful)
_Path = str | os.PathLike[str]

# The process whose run is under way.
_running: int | None = None

_present: "Run | None" = None

# What this process has run. A resumed script could not tell two runs of one problem apart.
_problems: set[str] = set()


def _present_run() -> "Run | None":
    """Its name in a pickle stands for `rt`, and is part of the format."""
    return _present


class Steps(Generic[_T]):
    """What `Run.steps` gives. It has a length if its items have, so that tqdm can wrap it."""

    def __init__(self, course: Callable[[], Course], items: Iterable[_T]) -> None:
        self._course, self._items = course, items

    def __iter__(self) -> Iterator[_T]:
        return self._course().turns(self._items)

    def __len__(self) -> int:
        return len(self._items)  # type: ignore[arg-type]


class Run:
    """One run of a job, from `with qoe.run() as rt`. Threads can share it."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._local = threading.local()
        self._courses: list[Course] = []

    def __reduce__(self) -> tuple[Callable[[], "Run | None"], tuple[()]]:
        return _present_run, ()

    def _course(self) -> Course:
        try:
            course: Course = self._local.course
        except AttributeError:
            course = self._local.course = Course(self._context)
            self._courses.append(course)
        return course

    def resume(self, name: str, init: Callable[[], _T]) -> _T:
        """The state of this name from the last checkpoint, or else what `init` makes.

        It is anything that pickles and that the program changes in place, such as a dict. If the
        program uses it before its loop, or has made its parts elsewhere, a resumed run calls
        `init` again, and restores the state in place when the loop begins.
        """
        if not callable(init):
            raise TypeError(
                f"`resume` takes a function that makes the first state, as in `rt.resume({name!r}, "
                "lambda: {...})`, and not the state itself"
            )
        state: _T = self._course().stage_for(name).resume(name, init)
        return state

    def keep(self, name: str, kept: _Kept) -> _Kept:
        """Saves a model or another object with `state_dict`, and restores it in place."""
        if not _kept.is_stateful(kept):
            raise TypeError(
                f"a {type(kept).__name__} has no `state_dict` and `load_state_dict`; save it with "
                "`rt.resume`"
            )
        self._course().stage_for(name).keep(name, kept)
        return kept

    @overload
    def steps(self, items: Iterable[_T]) -> Steps[_T]: ...
    @overload
    def steps(self, items: SupportsIndex) -> Steps[int]: ...
    def steps(self, items: Iterable[_T] | SupportsIndex) -> Steps[Any]:
        """Loops so many times, or over these items, and goes on where it was.

        Each turn counts as progress, and ends in a safe point. The variables that the loop changes
        are saved with the states. Loops may follow one another, and nest.
        """
        if isinstance(items, set | frozenset):
            raise StateError("a set has another order in each run; loop over `sorted(...)` of it")
        if not isinstance(items, Iterable):
            if isinstance(items, float):
                raise TypeError(f"a number of steps is whole; write `rt.steps(int({items!r}))`")
            return Steps(self._course, range(operator.index(items)))
        return Steps(self._course, items)

    def safepoint(self) -> None:
        """Says that the program could go on from its states as they are, in a loop of its own.

        It saves them if a checkpoint is due, and raises `Stopped` if the job must stop.
        """
        self._course().safepoint()

    @overload
    def output(
        self,
        path: _Path,
        mode: Literal["w", "wt"] = "w",
        *,
        encoding: str = "utf-8",
        newline: str | None = None,
    ) -> TextOutput: ...
    @overload
    def output(self, path: _Path, mode: Literal["wb"]) -> BinaryOutput: ...
    def output(
        self, path: _Path, mode: str = "w", *, encoding: str = "utf-8", newline: str | None = None
    ) -> TextOutput | BinaryOutput:
        """Opens a file that goes back with the state, so that no row is lost, doubled or torn.

        A name that ends in `.gz` is compressed.
        """
        return self._context.outputs.open(os.fsdecode(path), mode, encoding, newline)

    def set_total(self, work: int) -> None:
        """Says how much work there is in all, that of earlier runs included."""
        if work < 0:
            raise ValueError(f"the total must be 0 or more, and not {work}")
        self._context.set_total(int(work))

    def request_checkpoint(self) -> None:
        """Asks for a checkpoint at the next safe point."""
        self._context.runtime.request_checkpoint()

    def request_stop(self) -> None:
        """Asks for a checkpoint at the next safe point, and then a stop with status 75."""
        self._context.runtime.request_stop()

    def on_call(self, name: str, callback: Callable[[str], object]) -> None:
        """Registers what a rule's `{ call: name }` runs, with its reason, on another thread."""
        self._context.runtime.on_call(name, callback)

    @property
    def dir(self) -> "Path":
        """The run's folder."""
        return self._context.runtime.dir()

    def _end(self, failure: str | None) -> tuple[int, str | None]:
        try:
            self._context.outputs.close()
        except (Error, OSError) as error:
            failure = failure or str(error)
        for course in self._courses:
            course.end()
        return self._context.runtime.finish(failure)


class Job:
    """What `run` gives. The run lasts as long as its `with` block."""

    def __init__(self, start: Callable[[], Context]) -> None:
        self._start = start

    def __enter__(self) -> Run:
        global _running, _present
        context = self._start()
        self._run = _present = Run(context)
        _cache.follow(context.runtime)
        _running = os.getpid()
        if not _workers.mark_run(True):
            context.warn_once("a signal to the whole job may end its workers before it is saved")
        return self._run

    def __exit__(
        self,
        _kind: type[BaseException] | None,
        error: BaseException | None,
        _: TracebackType | None,
    ) -> None:
        global _running, _present
        _running = _present = None
        _workers.mark_run(False)
        _cache.follow(None)
        has_succeeded = error is None or isinstance(error, SystemExit) and error.code in (None, 0)
        summary = f"{type(error).__name__}: {error}".partition("\n")[0].removesuffix(": ")
        code, message = self._run._end(None if has_succeeded else summary)
        if code == Stopped().code:
            raise Stopped(code, message) from None
        if code and (has_succeeded or isinstance(error, Stopped)):
            raise Failed(code, message) from None

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(
            f"a run starts in a `with` block: write `with qoe.run() as rt:` and `rt.{name}`"
        )


def run(
    name: str | None = None,
    *,
    parameters: Mapping[str, object] | None = None,
    inputs: Iterable[_Path] = (),
    ignore_flags: Iterable[str] = (),
    ignore_options: Iterable[str] = (),
    ignore_variables: Iterable[str] = (),
    ignore_files: Iterable[_Path] = (),
    ignore_names: Iterable[str] = (),
    leave_signals: Iterable[int] = (),
    comm: Any = None,
    trust: bool = False,
) -> Job:
    """Runs a `with` block under the policy in `QOE_POLICY`, in the folder in `QOE_DIR`.

    A stop leaves the block by `Stopped`, which is `SystemExit(75)`. The problem is the script with
    its arguments, and what it has read since `import qoe`. A checkpoint of another is refused.

    Args:
        name: Names the run in a notebook, and tells the runs of one script apart.
        parameters: Values that define the problem. They name the default folder in the place of
            the arguments.
        inputs: Files that count although Python does not open them, as with HDF5.
        ignore_flags: Arguments that may change between runs, such as `--verbose`.
        ignore_options: The same with a value, such as `--threads`.
        ignore_variables: Environment variables that may change.
        ignore_files: Files or folders that may change, or that the program keeps open itself.
        ignore_names: Variables of the program's that a loop changes, and that are not saved.
        leave_signals: Signals that are the program's own, and neither save nor stop the job.
        comm: The communicator of mpi4py whose ranks save and resume as one.
        trust: Loads a checkpoint even if another user could have written it.
    """
    program = _program.identify(name)
    job = _native.Job(*program)
    ignored_files = [os.fsdecode(path) for path in _listed(ignore_files)]
    for key, value in (parameters or {}).items():
        job.parameter(key, str(value))
    settings: list[tuple[Callable[[Any], None], Iterable[Any]]] = [
        (job.input, inputs),
        (job.ignore_flag, ignore_flags),
        (job.ignore_option, ignore_options),
        (job.ignore_variable, ignore_variables),
        (job.ignore_file, ignored_files),
        (job.leave_signal, leave_signals),
    ]
    for add, values in settings:
        for value in _listed(values):
            add(value)
    if _program.is_interactive():
        job.keep_process()

    def start() -> Context:
        _claim(repr((program, parameters, os.getcwd(), os.environ.get("QOE_DIR"))))
        _add_ranks(job, comm)
        _watching.outlive_readers()
        _workers.prepare()
        return Context(job.start(), _listed(ignore_names), ignored_files, trust)

    return Job(start)


def _listed(values: Iterable[_T]) -> list[_T]:
    """One string is one value, and not a list of letters."""
    return [values] if isinstance(values, str | os.PathLike) else list(values)  # type: ignore[list-item]


def _claim(problem: str) -> None:
    if _running == os.getpid():
        raise Error("a run is already under way in this process; pass its `rt` on")
    if problem in _problems and not _program.is_interactive():
        raise Error(
            "this script has had a run of the same problem, and a resume could not tell the two "
            "apart; put the loops into one run, or give each run a name"
        )
    _problems.add(problem)


def _add_ranks(job: _native.Job, comm: Any) -> None:
    if comm is None:
        mpi = sys.modules.get("mpi4py.MPI")
        if mpi and mpi.Is_initialized() and mpi.COMM_WORLD.Get_size() > 1:
            raise Error(
                "this is one of several MPI ranks; write `qoe.run(comm=MPI.COMM_WORLD)` if they "
                "work together, or pass `MPI.COMM_SELF` and give each a name of its own"
            )
    elif comm.Get_size() > 1:
        # The program's own messages must not meet ours.
        own = comm.Dup()

        def add_up(numbers: list[int]) -> list[int]:
            sums = array.array("Q", numbers)
            own.Allreduce(array.array("Q", numbers), sums)
            return sums.tolist()

        job.ranks(comm.Get_rank(), comm.Get_size(), add_up)

"""The contenders of `checkpoints.py`, each in its best form."""

import contextlib
import json
import os
import pickle
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np

Arrays = dict[str, np.ndarray]


class Saver:
    """Making one imports its library, which is not timed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def adopt(self, make: Callable[[], Arrays]) -> Arrays:
        self.arrays = make()
        return self.arrays

    def prepare(self) -> None:
        """Removes the last save, which is not timed."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()

    def timed_save(self) -> tuple[float, float]:
        """Gives the times at which the pause began and ended."""
        start = time.perf_counter()
        self.save()
        return start, time.perf_counter()

    def save(self) -> None:
        """Returns when the program may change the arrays."""
        raise NotImplementedError

    def wait(self, paused: float) -> float:
        """Gives the seconds from the end of the pause, at `paused`, until the save was durable."""
        return 0

    def restore(self, shapes: dict[str, int]) -> Any:
        raise NotImplementedError

    def close(self) -> None:
        """Ends it, and leaves the last save."""


class Synchronous(Saver):
    def write(self, file: IO[bytes]) -> None:
        raise NotImplementedError

    def save(self) -> None:
        with open(self.folder / "state", "wb") as file:
            self.write(file)
            file.flush()
            os.fsync(file.fileno())


class NumpySave(Synchronous):
    def write(self, file: IO[bytes]) -> None:
        for array in self.arrays.values():
            np.save(file, array)

    def restore(self, shapes: dict[str, int]) -> Any:
        with open(self.folder / "state", "rb") as file:
            return {name: np.load(file) for name in shapes}


class Pickle(Synchronous):
    def write(self, file: IO[bytes]) -> None:
        pickle.dump(self.arrays, file, protocol=5)

    def restore(self, shapes: dict[str, int]) -> Any:
        with open(self.folder / "state", "rb") as file:
            return pickle.load(file)


class TorchSave(Synchronous):
    def __init__(self, folder: Path) -> None:
        import torch

        super().__init__(folder)
        self.torch = torch
        torch.serialization.set_crc32_options(False)

    def write(self, file: IO[bytes]) -> None:
        self.torch.save({name: self.torch.from_numpy(it) for name, it in self.arrays.items()}, file)

    def restore(self, shapes: dict[str, int]) -> Any:
        return self.torch.load(self.folder / "state")


class AsyncSave(Saver):
    """It keeps its staging buffers from one save to the next."""

    def __init__(self, folder: Path) -> None:
        import torch
        import torch.distributed.checkpoint as dcp
        from torch.distributed.checkpoint.staging import DefaultStager, StagingOptions

        super().__init__(folder)
        self.torch, self.dcp = torch, dcp
        self.stager = DefaultStager(StagingOptions(False, False, False, False))

    def adopt(self, make: Callable[[], Arrays]) -> Arrays:
        self.tensors = {name: self.torch.from_numpy(it) for name, it in super().adopt(make).items()}
        return self.arrays

    def save(self) -> None:
        self.future = self.dcp.async_save(
            self.tensors, checkpoint_id=self.folder, async_stager=self.stager, no_dist=True
        )

    def wait(self, paused: float) -> float:
        self.future.result()
        return time.perf_counter() - paused

    def restore(self, shapes: dict[str, int]) -> Any:
        tensors = {name: self.torch.from_numpy(np.empty(size)) for name, size in shapes.items()}
        self.dcp.load(tensors, checkpoint_id=self.folder, no_dist=True)
        return tensors


class Orbax(Saver):
    """Random numbers do not compress, so it is not asked to."""

    def __init__(self, folder: Path) -> None:
        import orbax.checkpoint as ocp

        super().__init__(folder)
        handler = ocp.PyTreeCheckpointHandler(use_compression=False)
        self.checkpointer = ocp.AsyncCheckpointer(handler)

    def save(self) -> None:
        self.checkpointer.save(self.folder / "state", self.arrays)

    def wait(self, paused: float) -> float:
        self.checkpointer.wait_until_finished()
        return time.perf_counter() - paused

    def restore(self, shapes: dict[str, int]) -> Any:
        return self.checkpointer.restore(self.folder / "state")


class Qoe(Saver):
    """The program asks for each save. The folder's name ends in the mode."""

    every = "never"

    def __init__(self, folder: Path) -> None:
        import qoe

        super().__init__(folder)
        policy = folder.with_suffix(".yaml")
        policy.write_text(
            f"checkpoint: {{ mode: {folder.name.split()[-1]}, every: {self.every}, keep: 1 }}"
        )
        os.environ.update(QOE_DIR=str(folder), QOE_POLICY=str(policy))
        self.job, self.stack, self.saves = qoe.run(), contextlib.ExitStack(), 0

    def adopt(self, make: Callable[[], Arrays]) -> Arrays:
        self.rt = self.stack.enter_context(self.job)
        self.arrays = self.rt.resume("main", make)
        self.rt.safepoint()
        return self.arrays

    def prepare(self) -> None:
        """The store removes the last save itself, after the next."""

    def save(self) -> None:
        self.saves += 1
        self.rt.request_checkpoint()
        self.rt.safepoint()

    def wait(self, paused: float) -> float:
        """A serial save is durable before the arrays have been rewritten, so its event is asked."""
        while True:
            lines = (self.folder / "events.jsonl").read_text().splitlines(keepends=True)
            saves = [json.loads(it) for it in lines if "durable_after_s" in it and it[-1] == "\n"]
            if len(saves) == self.saves:
                return saves[-1]["durable_after_s"] - saves[-1]["pause_s"]
            time.sleep(0.01)

    def restore(self, shapes: dict[str, int]) -> Any:
        os.environ["QOE_RESUME"] = "force"
        return self.adopt(dict)

    def close(self) -> None:
        self.stack.close()


class Witness:
    """It notices being saved."""

    saves = 0

    def __reduce__(self) -> tuple[type, tuple[()]]:
        Witness.saves += 1
        return Witness, ()


class Scheduled(Qoe):
    """Each save is due by the policy, so qoe can get its buffers ready while the program runs."""

    every = "1%"

    def adopt(self, make: Callable[[], Arrays]) -> Arrays:
        import qoe

        self.work = qoe.progress(lambda: None)
        self.rt = self.stack.enter_context(self.job)
        self.rt.set_total(100)
        self.arrays = self.rt.resume("main", make)
        self.rt.resume("witness", Witness)
        self.rt.safepoint()
        self.rt.safepoint()
        return self.arrays

    def timed_save(self) -> tuple[float, float]:
        self.saves += 1
        before = Witness.saves
        self.work()
        while Witness.saves == before:
            start = time.perf_counter()
            self.rt.safepoint()
        return start, time.perf_counter()


PEERS: dict[str, type[Saver]] = {
    "numpy.save": NumpySave,
    "pickle": Pickle,
    "torch.save": TorchSave,
    "async_save": AsyncSave,
    "Orbax": Orbax,
}
SAVERS = PEERS | {f"qoe {mode}": Qoe for mode in ("auto", "fork", "serial")}
SAVERS["due, auto"] = Scheduled

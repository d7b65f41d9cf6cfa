"""Saves and restores arrays with qoe and its peers, which take turns in a process each.

All of the state is rewritten after each pause, while a save may still be under way. A restore is in
a new process, after its files have been dropped from the page cache. TMPDIR must be on a disk.
"""

import argparse
import multiprocessing
import os
import statistics
import tempfile
import time
import warnings
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
from savers import SAVERS


def peak_memory() -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith("VmHWM"))


def saving(name: str, folder: Path, shapes: dict[str, int], driver: Connection) -> None:
    warnings.simplefilter("ignore")
    saver, rng = SAVERS[name](folder), np.random.default_rng(1)
    arrays = saver.adopt(lambda: {name: rng.random(size) for name, size in shapes.items()})
    driver.send(None)
    while driver.recv():
        saver.prepare()
        # No save pays for the removal of an earlier one.
        time.sleep(0.3)
        os.sync()
        start, end = saver.timed_save()
        pause = end - start
        for array in arrays.values():
            array += 1
        driver.send((pause, pause + saver.wait(end)))
    saver.close()


def restoring(name: str, folder: Path, shapes: dict[str, int], driver: Connection) -> None:
    warnings.simplefilter("ignore")
    saver = SAVERS[name](folder)
    for path in filter(Path.is_file, folder.rglob("*")):
        with open(path, "rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    # This resets the peak.
    Path("/proc/self/clear_refs").write_text("5")
    before, start = peak_memory(), time.perf_counter()
    restored = saver.restore(shapes)
    driver.send(
        (time.perf_counter() - start, (peak_memory() - before) / (8 * sum(shapes.values())))
    )
    assert all(restored[name][-1] >= 1 for name in shapes)
    saver.close()


def start(*arguments: object, target: object) -> tuple[multiprocessing.Process, Connection]:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.Process(target=target, args=(*arguments, theirs))
    process.start()
    return process, ours


def measure(
    names: list[str], home: Path, shapes: dict[str, int], rounds: int, restores: int
) -> None:
    workers = {name: start(name, home / name, shapes, target=saving) for name in names}
    saves = {name: [] for name in names}
    for _, worker in workers.values():
        worker.recv()
    for _ in range(1 + rounds):
        for name, (_, worker) in workers.items():
            worker.send(True)
            saves[name].append(worker.recv())
    for process, worker in workers.values():
        worker.send(False)
        process.join()
    loads = {name: [] for name in names if name not in ("qoe fork", "qoe serial", "due, auto")}
    for _ in range(restores):
        for name, results in loads.items():
            process, worker = start(name, home / name, shapes, target=restoring)
            results.append(worker.recv())
            process.join()
    print(f"{'ms':12}{'pause':>9}{'durable':>9}{'restore':>9}{'memory':>8}")
    for name in names:
        # The first save warms each up.
        figures = [*zip(*saves[name][1:], strict=True), *zip(*loads.get(name, []), strict=True)]
        medians = list(map(statistics.median, figures))
        times = "".join(f"{1000 * seconds:9.1f}" for seconds in medians[:3])
        print(f"{name:12}{times}" + "".join(f"{share:8.2f}" for share in medians[3:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--arrays", type=int, default=1)
    parser.add_argument("--mib", type=int, default=1024)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--restores", type=int, default=3)
    parser.add_argument("words", nargs="*", help="only the contenders with one in their names")
    args = parser.parse_args()
    multiprocessing.set_start_method("spawn")
    names = [name for name in SAVERS if any(word in name for word in args.words or [""])]
    shapes = {f"a{index}": (args.mib << 17) // args.arrays for index in range(args.arrays)}
    with tempfile.TemporaryDirectory() as home:
        measure(names, Path(home), shapes, args.rounds, args.restores)


if __name__ == "__main__":
    main()

"""Threads, other processes, MPI and notebooks."""

import os
import shutil
import signal
import sys

import pytest
from conftest import need, need_module, until


def test_threads_are_saved_at_one_moment(lab):
    script = """
        import random, threading
        from concurrent.futures import ThreadPoolExecutor
        both = threading.Barrier(2)
        def chain(seed):
            state = rt.resume(f"chain {seed}", lambda: {"rng": random.Random(seed), "x": 0})
            both.wait()
            for step in rt.steps(2000):
                state["x"] += state["rng"].random()
                if seed:
                    tick()
            return state["x"]
        with qoe.run() as rt, ThreadPoolExecutor(2) as pool:
            print(list(pool.map(chain, range(2))))
    """
    lab.resumes_alike(script, [[10, 500], [2000]])


def test_a_list_that_two_threads_fill_is_refused(lab):
    lab.script("""
        import threading
        from concurrent.futures import ThreadPoolExecutor
        results, failed = [], threading.Event()
        def chain(seed):
            rt.resume(f"chain {seed}", dict)
            try:
                for step in rt.steps(2):
                    results.append(step)
                    failed.wait()
            finally:
                failed.set()
        with qoe.run() as rt, ThreadPoolExecutor(2) as pool:
            list(pool.map(chain, range(2)))
    """)
    lab.run().exited(1).said("results would be saved by two threads")


def test_other_threads_run_while_one_waits_for_them_at_its_safe_point(lab):
    lab.script("""
        import threading
        def late():
            rt.resume("late", dict)
            for _ in rt.steps(1):
                ready.set()
                asked.wait()
                print(sum(range(10**6)), sum(i for i in range(10**6)))
        ready, asked = threading.Event(), threading.Event()
        with qoe.run() as rt:
            (thread := threading.Thread(target=late)).start()
            for _ in rt.steps(1):
                ready.wait()
                rt.request_stop()
                asked.set()
    """)
    assert lab.run().exited(75).quietly().out


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_pool_survives_a_signal_to_the_whole_job(lab, method, name):
    lab.script(f"""
        import multiprocessing, os, pathlib, time
        def work(x):
            if x == 5 and not os.path.exists("going"):
                pathlib.Path("going").touch()
                while not os.path.exists("signalled"):
                    time.sleep(0.01)
            return x * x
        if __name__ == "__main__":
            with qoe.run() as rt, multiprocessing.get_context({method!r}).Pool(1) as pool:
                total = 0
                for step in rt.steps(4):
                    total += sum(pool.map(work, range(step * 4, step * 4 + 4)))
                print(total)
    """)
    process = lab.start()
    until((lab.folder / "going").exists)
    os.killpg(process.pid, getattr(signal, name))
    (lab.folder / "signalled").touch()
    lab.wait(process).exited(75).quietly()
    assert lab.run().exited(0).said("resumed").out == "1240\n"


def test_a_forked_child_cannot_use_the_run(lab):
    lab.script("""
        import os
        with qoe.run() as rt:
            out = rt.output("rows.txt")
            out.write("parent")
            if os.fork() == 0:
                out.write("child")
            print(os.waitstatus_to_exitcode(os.wait()[1]))
    """)
    assert lab.run().exited(0).said("forked child").out == "1\n"
    assert lab.read("rows.txt") == "parent"


def test_ranks_save_and_resume_as_one(lab):
    need_module("mpi4py")
    need("MPICH", shutil.which("mpiexec.hydra"))
    script = """
        import time
        from mpi4py import MPI
        comm = MPI.COMM_WORLD
        with qoe.run(COMM) as rt:
            state = rt.resume("main", lambda: {"x": comm.rank + 1})
            for step in rt.steps(300):
                state["x"] = (state["x"] + comm.allreduce(state["x"])) % 1009
                time.sleep(0.002)
                if comm.rank:
                    tick()
            both = comm.gather(state["x"])
            if both:
                print(both)
    """
    lab.env["MPI4PY_MPIABI"] = "mpich"
    command = ("mpiexec.hydra", "-launcher", "fork", "-n", "2", sys.executable, "job.py")
    lab.script(script.replace("COMM)", ")"))
    lab.run(*command).exited(1).said("comm=MPI.COMM_WORLD")
    lab.script(script.replace("COMM)", "comm=comm)"))
    expected = lab.run(*command).exited(0).out
    lab.start_afresh()
    lab.run(*command, at=1).exited(75)
    assert lab.run(*command).exited(0).said("resumed").out == expected


def test_a_notebook_outlives_a_stop_and_goes_on_in_the_next_cell(lab):
    need_module("IPython")
    cell = """
with qoe.run(NAME) as rt:
    total = 0
    for step in rt.steps(5):
        total += step
        print(step)
        tick()
    print("total", total)
"""
    cells = [cell.replace("NAME", name) for name in ("", "'sum'", "'sum'")]
    lab.write(
        "kernel.py",
        f"""
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        for cell in ["import qoe; from probe import tick", *{cells!r}]:
            shell.run_cell(cell, store_history=True)
        """,
    )
    out = lab.python("kernel.py", at="2 SIGINT", IPYTHONDIR="ipython").exited(0).out
    assert "give it a name" in out and "Stopped" in out
    assert [line for line in out.splitlines() if line.isdigit()] == list("01234")
    assert "total 10" in out

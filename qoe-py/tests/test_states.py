"""What a state may be, and how it comes back."""

import shutil
from pathlib import Path

import pytest

CONTRACT = """
    import numpy as np
    with qoe.run() as rt:
        state = rt.resume(
            "main", lambda: {"grid": np.zeros(1 << 18), "rng": np.random.default_rng(1)}
        )
        for step in rt.steps(20):
            state["grid"] += state["rng"].random(1 << 18)
            tick()
        print(state["grid"].sum(), step)
"""


def test_a_stopped_job_goes_on_where_it_was(lab):
    lab.resumes_alike(CONTRACT, [[1], [7, 5], [20]])


@pytest.mark.parametrize("mode", ["fork", "copy", "serial"])
def test_each_mode_saves_the_moment_of_the_safe_point(lab, mode):
    lab.policy(f"checkpoint: {{ mode: {mode} }}")
    lab.script("""
        import os, numpy as np, time
        with qoe.run() as rt:
            state = rt.resume("main", lambda: [np.zeros(1 << 20), np.zeros(3)])
            for step in rt.steps(4):
                if step == 2 and not os.path.exists("killed"):
                    for part in state:
                        part[:] = -1
                    while '"checkpoint"' not in (rt.dir / "events.jsonl").read_text():
                        time.sleep(0.01)
                    os.mkdir("killed")
                    os.kill(os.getpid(), 9)
                for part in state:
                    part += 1
                if step == 1:
                    rt.request_checkpoint()
            print([set(part.tolist()) for part in state])
    """)
    lab.run().exited(-9)
    assert lab.events("checkpoint")[0]["mode"] == mode
    assert lab.run().exited(0).said("resumed").out == "[{4.0}, {4.0}]\n"


def test_arrays_keep_their_type_layout_and_sharing(lab):
    lab.script("""
        import numpy as np
        def make():
            big = np.arange(1 << 18, dtype="f8").reshape(512, 512)
            frozen = np.arange(5)
            frozen.flags.writeable = False
            shared = []
            return {
                "big": big, "again": big, "inner": big[1:-1, ::-3], "columns": big.T,
                "fortran": np.asfortranarray(big), "swapped": np.arange(9, dtype=">i2"),
                "dates": np.arange(4).astype("M8[D]"), "scalar": np.array(3j), "none": np.zeros((0, 4)),
                "records": np.array([(1, "ab")], "i1,U3"), "objects": np.array([shared, None], object),
                "spread": np.broadcast_to(np.arange(3), (4, 3)), "frozen": frozen,
                "masked": np.ma.array([1, 2], mask=[0, 1]), "lists": [shared, shared],
                "permuted": np.ones((2, 3, 4)).transpose(1, 0, 2) * 2, "bytes": bytearray(b"ab"),
            }
        with qoe.run() as rt:
            calls = []
            state = rt.resume("main", lambda: calls.append(1) or make())
            for _ in rt.steps(2):
                tick()
            for name, was in make().items():
                now = state[name]
                assert repr(now) == repr(was), name
                if isinstance(was, np.ndarray) and was.size:
                    assert (now.strides, now.flags.writeable) == (was.strides, was.flags.writeable), name
                    assert now.dtype == was.dtype and now.tolist() == was.tolist(), name
            state["inner"][0, 0] = -1
            assert state["big"][1, 511] == state["columns"][511, 1] == -1 != state["fortran"][1, 511]
            assert state["again"] is state["big"] and state["lists"][0] is state["objects"][0]
            print(len(calls))
    """)
    lab.run(at=1).exited(75)
    assert lab.events("checkpoint")[0]["bytes"] < 4.1 * 2**20
    assert lab.run().exited(0).quietly().out == "0\n"


def test_a_restore_needs_no_second_copy_and_unchanged_arrays_are_not_written_again(lab):
    lab.policy("checkpoint: { mode: serial, keep: 1 }")
    lab.script("""
        import numpy as np
        before = peak()
        with qoe.run() as rt:
            state = rt.resume("main", lambda: {"a": np.arange(1 << 24, dtype="f8")})
            print((peak() - before) / state["a"].nbytes)
            for step in rt.steps(3):
                state["a"][0] += 1
                rt.request_checkpoint()
                tick()
    """)
    lab.run(at=3).exited(75)
    first, *_, last = lab.events("checkpoint")
    assert first["written_bytes"] > 2**27 and last["written_bytes"] < 2**21
    assert float(lab.run().exited(0).out) < 1.1


def test_shared_memory_is_never_left_to_a_fork(lab):
    lab.policy("checkpoint: { mode: fork }")
    lab.script("""
        import mmap, numpy as np, time
        with qoe.run() as rt:
            state = rt.resume("main", lambda: np.frombuffer(mmap.mmap(-1, 1 << 21)))
            rt.request_checkpoint()
            for _ in rt.steps(1):
                pass
            while '"checkpoint"' not in (rt.dir / "events.jsonl").read_text():
                time.sleep(0.01)
    """)
    lab.run().exited(0).said("shared memory")
    assert lab.events("checkpoint")[0]["mode"] == "serial"


def test_the_global_generators_are_saved_unasked(lab):
    script = """
        import random, numpy as np
        random.seed(1), np.random.seed(2)
        with qoe.run() as rt:
            state = rt.resume("main", lambda: {"x": np.random.rand() + random.random()})
            coupling = np.random.rand() + random.random()
            for _ in rt.steps(9):
                state["x"] += coupling * random.gauss() + np.random.randn()
                tick()
            print(state)
    """
    lab.resumes_alike(script, [[3, 2]])


@pytest.mark.parametrize(
    ("state", "change", "message"),
    [
        ('{"a": [Box(lambda: 1)]}', "", "rt.resume('main')['a'][0].thing cannot be pickled"),
        ("{}", 'state["lock"] = threading.Lock()', "rt.resume('main')['lock'] cannot be pickled"),
        ("[Odd(1, 2)]", "", "cannot be unpickled: TypeError"),
        ("0", "", "cannot be changed in place"),
    ],
)
def test_what_cannot_be_saved_is_named_by_the_first_safe_point(lab, state, change, message):
    lab.script(f"""
        import threading
        class Box:
            def __init__(self, thing):
                self.thing = thing
        class Odd(Exception):
            def __init__(self, a, b):
                super().__init__(a)
        with qoe.run() as rt:
            state = rt.resume("main", lambda: {state})
            for step in rt.steps(5):
                print(step)
                {change}
    """)
    assert "1" not in lab.run().exited(1).said(message).out


def test_a_kept_object_is_restored_in_place(lab):
    script = """
        class Counter:
            count = 0
            def state_dict(self):
                return {"count": self.count}
            def load_state_dict(self, state):
                self.count = state["count"]
            def step(self):
                self.count += 1
        with qoe.run() as rt:
            counters = (rt.keep("counter", Counter()),)
            counters[0].count = 100
            for _ in rt.steps(5):
                counters[0].step()
                tick()
            print(counters[0].count)
    """
    assert lab.resumes_alike(script, [[2]]) == "105\n"


def test_a_checkpoint_that_others_could_write_is_refused(lab):
    lab.script(CONTRACT)
    lab.run("sh", "-c", "umask 0; exec python job.py", at=2).exited(75)
    lab.run(at=2).exited(75)
    (lab.run_folder() / "checkpoints").chmod(0o777)
    lab.run().exited(1).said("can be written by other users", "trust=True")
    load = f"import qoe; print(list(qoe.load({str(lab.run_folder())!r}, trust=TRUST)))"
    lab.python("-c", load.replace("TRUST", "False")).exited(1).said("written by other users")
    assert lab.python("-c", load.replace("TRUST", "True")).exited(0).out == "['main']\n"
    lab.run("chmod", "-R", "go-w", ".qoe").exited(0)
    lab.run().exited(0).said("resumed")


def test_a_stored_checkpoint_of_format_1_resumes(lab):
    shutil.copytree(Path(__file__).parent / "samples/format-1", lab.folder, dirs_exist_ok=True)
    lab.run("chmod", "-R", "go-w", "run").exited(0)
    ended = lab.python("stored.py", QOE_DIR="run").exited(0).said("resumed")
    assert ended.out == "5 6 7 8 9 [10.0, 10.0, 10.0] 45 10\n"

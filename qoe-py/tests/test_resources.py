"""Caches, domains, progress, and the command's view of a Python job."""

import json
import pickle
import threading

import pytest
from conftest import until

import qoe


@qoe.cache
def echo(*args, **kwargs):
    """Gives its arguments."""
    return args, kwargs


def test_a_cache_tells_all_calls_apart():
    echo.cache_clear()
    calls = [((), {}), ((-1,), {}), ((-2,), {}), (((1, 2),), {}), ((1, 2), {}), ((1,), {"a": 2})]
    for args, kwargs in calls * 2:
        assert echo(*args, **kwargs) == (args, kwargs)
    assert echo.cache_info()[:2] == (6, 6)
    assert pickle.loads(pickle.dumps(echo)) is echo and echo.__doc__ == "Gives its arguments."
    with pytest.raises(TypeError, match="unhashable"):
        echo([])


def test_a_cache_serves_methods_and_recursion_and_keeps_no_exception():
    class Series:
        @qoe.cache
        def term(self, n):
            return 1 // (n + 4) if n < -2 else self.term(n - 1) + 1

    series = Series()
    assert series.term(100) == 104
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            series.term(-4)
    assert Series.term.cache_info().misses == 106


def test_the_policy_sizes_a_cache_and_its_memory_is_freed(lab):
    lab.policy("heap: { resize: fixed, max: 64MiB }")
    lab.script("""
        import pathlib, time, weakref, numpy as np
        made = []
        @qoe.cache
        def row(index):
            made.append(weakref.ref(array := np.full(1 << 17, index)))
            return {"values": array}
        def alive():
            return sum(reference() is not None for reference in made)
        with qoe.run() as rt:
            assert all(row(index)["values"][0] == index for index in range(200))
            print(alive(), row.cache_info().size >> 20)
            pathlib.Path("new.yaml").write_text("heap: { resize: fixed, max: 8MiB }")
            pathlib.Path("new.yaml").rename("policy.yaml")
            while alive() > 8:
                time.sleep(0.01)
    """)
    alive, held = map(int, lab.run().exited(0).quietly().out.split())
    assert 50 < alive == held <= 64


def test_a_domain_is_held_for_a_block():
    seats = qoe.Domain("seats", limit=3)
    with seats, seats.consume(2):
        assert (seats.used, seats.limit) == (3, 3)
        with pytest.raises(qoe.LimitError, match="seats"), seats:
            pass
        with pytest.raises(qoe.LimitError):
            seats.consume(timeout=0.01)
    assert seats.used == 0


def test_a_thread_that_waits_for_a_domain_lets_others_run():
    licence, order = qoe.Domain("licence", limit=1, wait=True), []

    def second():
        order.append("asks")
        with licence:
            order.append("has it")

    with licence:
        (thread := threading.Thread(target=second)).start()
        until(lambda: order)
        thread.join(0.05)
        order.append("gives it back")
    thread.join()
    assert order == ["asks", "gives it back", "has it"]


def test_the_policy_can_tighten_a_domain(lab):
    lab.policy("domains: { seats: { limit: 1 } }")
    lab.script("""
        seats = qoe.Domain("seats", limit=5)
        with qoe.run(), seats, seats:
            pass
    """)
    lab.run().exited(1).said("qoe.LimitError")


@pytest.mark.parametrize(
    ("total", "done"), [("", "25.0% (2 of 8)"), ("rt.set_total(80)", "25.0% (20 of 80)")]
)
def test_work_is_counted_once_and_survives_a_resume(lab, total, done):
    lab.script(f"""
        @qoe.progress(units=len)
        def sweep(cells):
            return sum(cells)
        with qoe.run() as rt:
            {total}
            for _ in rt.steps(8):
                assert sweep(range(10)) == 45
                tick()
    """)
    lab.run(at=2).exited(75)
    lab.run().exited(0).said(done)


def test_the_command_watches_saves_stops_and_inspects_a_job(lab):
    lab.script("""
        import pathlib, time
        with qoe.run() as rt:
            state = rt.resume("main", lambda: {"steps": 0})
            for step in rt.steps(10**6):
                state["steps"] += 1
                pathlib.Path("going").touch()
                time.sleep(0.01)
    """)
    job = lab.start("qoe", "run", "--dir", "run", "--", "python", "job.py")
    until((lab.folder / "going").exists)
    lab.run("qoe", "checkpoint", "run").exited(0)
    assert json.loads(lab.run("qoe", "status", "run", "--json").out)["program"] == "job.py"
    lab.run("qoe", "stop", "run").exited(0)
    lab.wait(job).exited(75)
    assert "main" in lab.run("qoe", "inspect", "run").exited(0).out
    lab.run("qoe", "report", "run", "--output", "report.html").exited(0)
    assert qoe.load(lab.folder / "run")["main"]["steps"] > 1

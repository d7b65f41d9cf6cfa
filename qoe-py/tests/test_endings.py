"""Signals, exceptions and limits."""

import os
import signal

import pytest
from conftest import until

COUNTING = """
    import pathlib, time
    with qoe.run() as rt:
        for step in rt.steps(10**9):
            pathlib.Path("going").touch()
            {}
"""


def going(lab, *command):
    process = lab.start(*command)
    until((lab.folder / "going").exists)
    return process


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_saves_at_the_next_safe_point(lab, name):
    lab.script("""
        try:
            with qoe.run() as rt:
                for step in rt.steps(5):
                    tick()
                    print(step)
        except SystemExit as stop:
            print(type(stop).__name__, stop.code)
            raise
    """)
    assert lab.run(at=f"2 {name}").exited(75).quietly().out == "0\n1\nStopped 75\n"
    assert lab.run().exited(0).out == "2\n3\n4\n"


def test_a_second_ctrl_c_does_not_wait(lab):
    lab.script(COUNTING.format("time.sleep(1000)"))
    process = going(lab)
    process.send_signal(signal.SIGINT)
    assert "second Ctrl-C" in process.stderr.readline()
    process.send_signal(signal.SIGINT)
    lab.wait(process).exited(-signal.SIGINT)


def test_ctrl_c_saves_although_the_reader_of_the_output_dies(lab):
    lab.script(COUNTING.format("time.sleep(0.05); print(step, flush=True)"))
    process = going(lab, "sh", "-c", "python job.py | cat")
    os.killpg(process.pid, signal.SIGINT)
    lab.wait(process).said("is saved").quietly()


def test_an_exception_saves_nothing_and_keeps_its_traceback(lab):
    lab.script("""
        with qoe.run() as rt:
            for step in rt.steps(5):
                if 1 / (step - 2) > 9: break
    """)
    lab.run().exited(1).said("Traceback", 'job.py", line 6', "ZeroDivisionError")
    assert not lab.events("checkpoint")


def test_a_stop_that_the_program_swallows_still_ends_with_75(lab):
    lab.script("""
        with qoe.run() as rt:
            try:
                for step in rt.steps(5):
                    tick()
            except BaseException:
                pass
        print("finished")
    """)
    assert lab.run(at=1).exited(75).out == ""


def test_the_programs_own_status_is_kept(lab):
    lab.script("with qoe.run(): raise SystemExit(3)")
    lab.run().exited(3)


def test_a_stop_after_the_last_loop_loses_none_of_it(lab):
    lab.script("""
        import os, time
        with qoe.run() as rt:
            for step in rt.steps(3):
                print(step)
            tick()
            time.sleep(100 * int(os.environ["QOE_TEST_AT"]))
            print("after", step)
    """)
    assert lab.run(at=1).exited(75).out == "0\n1\n2\n"
    assert lab.run().exited(0).out == "after 2\n"


def test_a_limit_of_memory_saves_and_stops(lab):
    lab.policy("resources: { memory: { limit: 100MiB, on_limit: stop } }")
    lab.script("""
        import os, time, numpy as np
        with qoe.run() as rt:
            state = rt.resume("main", list)
            for step in rt.steps(10**6):
                if step < 15:
                    state.append(np.ones(1 << 20))
                elif not os.environ["QOE_POLICY"]:
                    break
                time.sleep(0.01)
            print(sum(it.sum() for it in state) / 2**20)
    """)
    lab.run().exited(75).said("memory")
    assert lab.run(QOE_POLICY="").exited(0).out == "15.0\n"


def test_a_bad_policy_is_status_2_with_no_traceback(lab):
    lab.policy("resourcse: {}")
    lab.script("with qoe.run(): print('ran')")
    assert lab.run().exited(2).said("resourcse").quietly().out == ""

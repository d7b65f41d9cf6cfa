"""Programs as people write them: several loops, nested ones, and variables outside the state."""

import pytest


def test_the_variables_of_a_loop_are_saved(lab):
    script = """
        import numpy as np
        rng = np.random.default_rng(3)
        calls = 0
        def noise():
            global calls
            calls += 1
            return rng.random()
        def solve(rt, history):
            x = rt.resume("x", lambda: np.zeros(4))
            total, best, counts = 0.0, None, np.zeros(3)
            for step in rt.steps(6):
                x = x + noise()
                total += x.sum()
                if best is None or step % 2:
                    best = total
                counts[step % 3] += 1
                history.append(total)
                last = step * 2
                tick()
            return x, best, counts, last
        with qoe.run() as rt:
            history = []
            print(solve(rt, history), history)
            for _ in rt.steps(3):
                noise()
                tick()
            print(calls, noise())
    """
    lab.resumes_alike(script, [[1, 2], [6], [8]])


def test_objects_that_called_functions_change_are_saved(lab):
    script = """
        import numpy as np
        class Walk:
            def __init__(self, rt):
                self.rt, self.rng, self.x = rt, np.random.default_rng(0), np.zeros(3)
            def step(self):
                self.x += self.rng.normal(size=3)
        def kick(speed, step):
            speed += settings["kick"]
            if step > 2:
                late["steps"].append(step)
        settings, speed, late = {"kick": KICK}, np.zeros(2), {"steps": []}
        with qoe.run() as rt:
            walk = Walk(rt)
            x, steps = walk.x, late["steps"]
            for step in rt.steps(6):
                walk.step()
                kick(speed, step)
                tick()
            print(speed, x, steps, walk.rt is rt)
    """
    lab.resumes_alike(script.replace("KICK", "1"), [[2, 2, 1]])
    lab.run(at=2).exited(75)
    lab.script(script.replace("KICK", "10"))
    assert lab.run().exited(0).out.startswith("[42. 42.]")


def test_a_sweep_that_passes_over_cases_does_not_get_the_loop_of_another(lab):
    lab.script("""
        import os
        def solve(case):
            for _ in rt.steps(3):
                tick()
            os.mkdir(f"done{case}")
        with qoe.run() as rt:
            for case in (1, 2):
                if not os.path.exists(f"done{case}"):
                    solve(case)
    """)
    lab.run(at=5).exited(75)
    lab.run().exited(1).said("was saved with case = 1, and now has 2").quietly()


def test_code_between_loops_sees_what_it_saw_in_the_first_run(lab):
    script = """
        import numpy as np
        with qoe.run() as rt:
            state = rt.resume("main", lambda: {"u": np.ones(9), "sum": 0.0, "log": []})
            state["u"][0] += 5
            state["inner"] = state["u"][1:-1]
            u, log = state["u"], state["log"]
            for _ in rt.steps(3):
                u[1:] += u[:-1]
                tick()
            middle = state["u"].sum()
            state["sum"] = 1.0
            before = state["w"] = np.ones(2)
            for step in rt.steps(4):
                state["inner"] *= 1.5
                state["tail"] = state["u"][step:]
                state["w"] = state["w"] * 2
                state["sum"] += u.sum()
                state["log"].append(step)
                tick()
            state["tail"][:] = 0
            state["sum"] /= 4
            print(middle, u, log, before, state)
    """
    lab.resumes_alike(script, [[2], [3], [4, 1], [7]])


@pytest.mark.parametrize(
    "before",
    ['first = state["u"].sum()', "first = energy()", 'first = state["u"]', 'first = state["t"]'],
)
def test_what_is_taken_from_the_first_state_stays_of_that(lab, before):
    script = f"""
        import numpy as np
        def energy():
            return state["u"] @ state["u"]
        with qoe.run() as rt:
            state = rt.resume("main", lambda: {{"u": np.ones(3), "t": 0}})
            {before}
            for _ in rt.steps(4):
                state.update(u=state["u"] * 2, t=state["t"] + 1)
                tick()
            print(first, state)
    """
    lab.resumes_alike(script, [[1, 1]])


def test_a_generator_that_has_made_the_first_state_goes_on_alike(lab):
    script = """
        import random
        rng = random.Random(1)
        with qoe.run() as rt:
            state = rt.resume("main", lambda: [rng.random()])
            coupling = rng.random()
            for _ in rt.steps(3):
                state[0] += coupling * rng.random()
                tick()
            print(state)
    """
    lab.resumes_alike(script, [[1]])


def test_a_state_that_is_only_shown_or_named_before_the_loop_is_not_made_again(lab):
    lab.script("""
        def make():
            print("made")
            return {"log": []}
        with qoe.run() as rt:
            state = rt.resume("main", make)
            log = state["log"]
            print(len(log))
            for step in rt.steps(3):
                with open("frame", "w") as file:
                    log.append(step)
                tick()
            with open("frame") as file:
                print(state, file.read())
    """)
    lab.run(at=2).exited(75).quietly()
    assert lab.run().exited(0).quietly().out == "2\n{'log': [0, 1, 2]} \n"


def test_a_last_state_is_saved_and_not_copied_if_memory_is_short(lab):
    lab.script("""
        import numpy as np
        with qoe.run() as rt:
            grid = rt.resume("main", lambda: np.ones(1 << 23))
            for step in rt.steps(2):
                grid += 1
                print(step)
            before = peak()
            tick()
            print(grid[-1], before < 150 << 20)
    """)
    lab.policy("{ resources: { memory: { limit: 300MiB } }, checkpoint: { mode: serial } }")
    lab.run(at="1 SIGKILL").exited(-9).quietly()
    assert lab.run().exited(0).quietly().out == "3.0 True\n"


def test_a_state_may_hold_what_was_made_before_it(lab):
    script = """
        import dataclasses, random
        @dataclasses.dataclass(slots=True)
        class Walker:
            rng: random.Random
            x: float = 0.0
        def move(walker):
            walker.x += walker.rng.random()
        walkers = [Walker(random.Random(seed)) for seed in range(3)]
        first = walkers[0]
        with qoe.run() as rt:
            state = rt.resume("main", lambda: {"walkers": walkers})
            for step in rt.steps(6):
                move(first), move(walkers[step % 3])
                walkers.reverse()
                tick()
            print([it.x for it in state["walkers"]], first.x)
    """
    lab.resumes_alike(script, [[3], [1, 3]])


@pytest.mark.parametrize(
    ("cases", "name"), [("[1, 2, 3]", 'f"case {case}"'), ("rt.steps([1, 2, 3])", '"solve"')]
)
def test_a_sweep_writes_each_case_once(lab, cases, name):
    script = f"""
        results = []
        with qoe.run() as rt:
            table = rt.output("sweep.csv")
            print("case,x", file=table)
            for case in {cases}:
                state = rt.resume({name}, lambda: {{"x": 1.0}})
                print("begin", case, file=table)
                for step in rt.steps(100):
                    state["x"] = (state["x"] + case / state["x"]) / 2
                    tick()
                    if step == 3:
                        break
                print(case, step, state["x"], file=table)
                results.append(state["x"])
            print(results)
    """
    lab.resumes_alike(script, [[2], [4], [6, 5], [11]], ["sweep.csv"])


def test_an_inner_loop_goes_on_within_its_shuffled_epoch(lab):
    script = """
        import random
        def batches(rng):
            yield from rng.sample(range(100), 4)
        with qoe.run() as rt:
            state = rt.resume("main", lambda: {"rng": random.Random(1), "w": 0})
            out = rt.output("epochs.txt")
            for epoch in rt.steps(3):
                state["loss"] = 0
                state["w"] += 1000
                for index, batch in rt.steps(enumerate(batches(state["rng"]))):
                    state["w"] = state["w"] * 3 + batch
                    state["loss"] += index * batch
                    print(epoch, index, batch, file=out)
                    tick()
                print(epoch, state["loss"], state["w"], file=out)
    """
    lab.resumes_alike(script, [[2], [4], [7, 5], [12]], ["epochs.txt"])


def test_a_loop_that_returns_or_has_an_else_is_not_skipped(lab):
    script = """
        def search(rt):
            for guess in rt.steps(9):
                tick()
                if guess == 2:
                    return guess
        with qoe.run() as rt:
            found = search(rt)
            for guess in rt.steps(9):
                tick()
                if guess == 1:
                    break
            else:
                found = None
            for _ in rt.steps(5):
                tick()
            print(found, guess)
    """
    assert lab.resumes_alike(script, [[1], [4], [7]]) == "2 1\n"


def test_a_count_that_comes_from_the_state_is_taken_once(lab):
    script = """
        with qoe.run() as rt:
            state = rt.resume("main", lambda: {"step": 0, "sum": 0})
            for step in rt.steps(range(state["step"], 8)):
                state["step"], state["sum"] = step + 1, state["sum"] + step
                tick()
            print(state)
    """
    lab.resumes_alike(script, [[3, 2]])


def test_loops_of_the_programs_own_follow_one_another(lab):
    script = """
        import random
        random.seed(1)
        with qoe.run() as rt:
            clock = rt.resume("clock", lambda: {"t": 0})
            walk = rt.resume("walk", lambda: [0.0])
            out = rt.output("walk.txt")
            while clock["t"] < 4:
                clock["t"] += 1
                walk[0] += random.random()
                print(walk[0], file=out)
                tick()
                rt.safepoint()
            second = rt.resume("second", lambda: {"n": 0})
            while second["n"] < 4:
                second["n"] += 1
                walk[0] *= random.random()
                print(walk[0], file=out)
                tick()
                rt.safepoint()
            print(walk, clock)
    """
    lab.resumes_alike(script, [[2], [4], [6, 1]], ["walk.txt"])


@pytest.mark.parametrize(
    ("loop", "message"),
    [
        ("for i, x in enumerate(rt.steps('abc')): pass", "`enumerate` around `rt.steps`"),
        ("squares = [i * i for i in rt.steps(3)]", "is for a `for` statement"),
        ("for x in rt.steps({'a', 'b'}): pass", "a set has another order"),
        ("for i in range(9): state.append(i); rt.safepoint()", "all turns of this `range` again"),
        ("while n < 9: n += 1; rt.safepoint()", "the variable 'n' changes from turn to turn"),
        ("for _ in rt.steps(3): next(source)", "the loop takes from 'source'"),
        ("for _ in rt.steps(3): file.readline()", "the loop takes from 'file'"),
        ("while len(state) < 9: state.append(rng.random()); rt.safepoint()", "the variable 'rng'"),
        ("rt.resume('main', list)", "the name 'main' is in use"),
    ],
)
def test_a_loop_that_could_not_go_on_is_refused_at_once(lab, loop, message):
    lab.script(f"""
        with qoe.run() as rt:
            state, n = rt.resume("main", list), 0
            rng = __import__("random").Random(1)
            source, file = (it for it in "abc"), open("probe.py")
            {loop}
    """)
    lab.run().exited(1).said(message)


def test_items_in_another_order_are_refused(lab):
    lab.script("""
        import os
        with qoe.run() as rt:
            for item in rt.steps([os.getpid(), 1, 2]):
                tick()
    """)
    lab.run(at=1).exited(75)
    lab.run().exited(1).said("other items", "QOE_RESUME=force")
    lab.run(QOE_RESUME="force").exited(0)


def test_a_variable_that_does_not_pickle_is_refused_and_can_be_ignored(lab):
    script = """
        with qoe.run(IGNORED) as rt:
            total = 0
            for step in rt.steps(4):
                total += step
                show = lambda: total
                tick()
            print(show())
    """
    lab.script(script.replace("IGNORED", ""))
    lab.run().exited(1).said("the variable 'show'")
    lab.script(script.replace("IGNORED", "ignore_names=['show']"))
    assert "'show'" not in lab.run(at=1).exited(75).err
    assert lab.run().exited(0).out == "6\n"


def test_a_finished_run_can_be_extended(lab):
    lab.script("""
        import sys
        with qoe.run() as rt:
            out = rt.output("rows.txt")
            for step in rt.steps(int(sys.argv[1])):
                print(step, file=out)
                print(step)
    """)
    lab.python("job.py", "2", QOE_DIR="run").exited(0)
    assert lab.python("job.py", "5", QOE_DIR="run", QOE_RESUME="force").exited(0).out == "2\n3\n4\n"
    assert lab.read("rows.txt") == "0\n1\n2\n3\n4\n"


def test_the_states_of_past_cases_are_not_saved_with_each_later_one(lab):
    lab.script("""
        import numpy as np
        with qoe.run() as rt:
            for case in range(8):
                state = rt.resume(f"case {case}", lambda: {"a": np.full(1 << 17, case)})
                for _ in rt.steps(1):
                    tick()
    """)
    lab.run(at=8).exited(75)
    assert lab.events("checkpoint")[-1]["bytes"] < 8.5 * 2**20

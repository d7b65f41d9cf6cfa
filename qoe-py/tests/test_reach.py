"""What a loop changes without naming it: it is saved, or else the program is refused."""

import textwrap

import pytest
from conftest import need_module

LOOP = """
with qoe.run({options}) as rt:
    for step in rt.steps({items}):
        {turn}
        tick()
print({result})
"""


def program(setup, turn, result="'done'", items="6", options=""):
    return textwrap.dedent(setup) + LOOP.format(
        turn=turn, result=result, items=items, options=options
    )


SAVED = {
    "a class's attributes": (
        """
        class Walk:
            steps = 0
            def step(self):
                Walk.steps += 1
                Walk.late = getattr(Walk, "late", 0) + 2
        walk = Walk()
        """,
        "walk.step()",
        "Walk.steps, Walk.late",
    ),
    "a global that a method changes": (
        """
        rows = []
        class Walk:
            def step(self):
                rows.append(len(rows))
        step_on = Walk().step
        """,
        "step_on()",
        "rows",
    ),
    "closures": (
        """
        def counter():
            total = 0
            def add(n):
                nonlocal total
                total += n
                return total
            return add
        one, other = counter(), counter()
        """,
        "one(1), other(step)",
        "one(0), other(0)",
    ),
    "a function's default and attribute": (
        """
        def energy(x, seen={}):
            seen[x] = 1
            energy.calls += 1
            return len(seen)
        energy.calls = 0
        """,
        "energy(step)",
        "energy(0), energy.calls",
    ),
    "another module": (
        "import helper\nfrom helper import bump, rows",
        "bump(); helper.other += 1",
        "helper.count, helper.other, rows",
    ),
    "a long list": (
        "cells = [0.0] * 200_000\ndef bump(index): cells[index] += 1",
        "bump(step)",
        "sum(cells)",
    ),
    "a defaultdict with a lambda": (
        "import collections\ncounts = collections.defaultdict(lambda: 10)",
        "counts[step % 4] += 1",
        "dict(counts)",
    ),
    "an object with parts that do not pickle": (
        """
        import random, threading
        random.seed(1)
        def make():
            class Walk:
                def __init__(self):
                    self.x, self.lock = 0, threading.Lock()
                    self.double, self.draw = lambda x: 2 * x, random.random
                def step(self):
                    with self.lock:
                        self.x += self.double(self.draw())
            return Walk()
        walk = make()
        """,
        "walk.step()",
        "walk.x, random.random()",
    ),
    "a part that two objects share": (
        """
        import types
        one = types.SimpleNamespace(rows=[])
        other = types.SimpleNamespace(rows=one.rows, turns=0)
        def bump():
            other.turns += 1
            if other.turns > 3:
                one.rows.append(1)
        """,
        "bump()",
        "other",
    ),
}


@pytest.mark.parametrize("case", SAVED)
def test_it_is_saved(lab, case):
    helper = """
        import random
        count, other, rows, rng = 0, 0, [], random.Random(1)
        def bump():
            global count
            count += 1
            rows.append(rng.random())
    """
    lab.write("helper.py", helper)
    lab.resumes_alike(program(*SAVED[case]), [[2, 2]])


def test_a_librarys_object_is_saved(lab):
    need_module("scipy")
    setup = "from scipy.integrate import RK45\nsolver = RK45(lambda t, y: -y, 0, [1.0], 100)"
    lab.resumes_alike(program(setup, "solver.step()", "solver.y, solver.nfev"), [[2]])


def test_a_list_of_work_may_grow(lab):
    turn = "work += [step + 2] if step < 6 else []"
    lab.resumes_alike(program("work = [0, 1]", turn, "work", items="work"), [[2, 3]])


BATCHES = """
    import itertools, random
    random.seed(1)
    data, taken = list(range(40)), []
    def batches(data):
        while True:
            {}
"""


def drawing_program(epoch):
    turn, items = "taken.append(step + random.random())", "itertools.islice(batches(data), 9)"
    return program(BATCHES.format("\n            ".join(epoch)), turn, "taken, data", items)


@pytest.mark.parametrize("shuffle", ["order = random.sample(data, 3)", "random.shuffle(data)"])
def test_a_generator_may_share_random_numbers_with_the_loop(lab, shuffle):
    source = "order" if "order" in shuffle else "data"
    epoch = [shuffle, f"for index in range(3): yield {source}[index]"]
    lab.resumes_alike(drawing_program(epoch), [[4, 3]])


def test_a_generator_that_takes_another_course_is_refused(lab):
    lab.script(drawing_program(["yield from random.sample(data, 3)"]))
    lab.run(at=4).exited(75)
    lab.run().exited(1).said("the generator 'batches' takes another course")


REFUSED = {
    "a generator within an object": (
        "box = {'items': (it for it in range(9))}\ndef take(): return next(box['items'])",
        "take()",
        "the generator in 'box'",
        "ignore_names=['box']",
    ),
    "a writable memmap": (
        "import numpy as np\nnp.zeros(2).tofile('m')\ncells = np.memmap('m')",
        "cells[0] += 1",
        "the memmap in 'cells'",
        "ignore_names=['cells']",
    ),
    "a library's object that does not pickle": (
        "import hashlib\nhashed = hashlib.sha256()",
        "hashed.update(b'x')",
        "in 'hashed', which cannot be pickled",
        "ignore_names=['hashed']",
    ),
    "a file that is read and written anew": (
        "from pathlib import Path\npath = Path('rows')\npath.write_text('')",
        "path.write_text(path.read_text() + 'x')",
        "reads 'rows' and then writes it anew",
        "ignore_files=['rows']",
    ),
    "a file that is changed in place": (
        "import os, pathlib\npathlib.Path('sum').write_text('0')\nos.utime('sum', (0, 0))",
        "file = open('sum', 'r+'); was = file.read(); file.write(was[-1]); file.close()",
        "changes 'sum' in place",
        "ignore_files=['sum']",
    ),
    "a database": (
        "import sqlite3",
        "db = sqlite3.connect('r.db'); db.execute(f'create table if not exists t{step}(x)')"
        "; db.close()",
        "changes the database 'r.db'",
        "ignore_files=['r.db']",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_it_is_refused_in_the_first_run_and_the_remedy_works(lab, case):
    setup, turn, cause, remedy = REFUSED[case]
    lab.script(program(setup, turn))
    lab.run().exited(1).said(cause, remedy)
    lab.script(program(setup, turn, options=remedy))
    lab.run().exited(0)


def test_a_file_may_be_written_and_then_read_in_each_turn(lab):
    setup = "from pathlib import Path\npath, rows = Path('scratch'), []"
    turn = "path.write_text(str(step)); rows.append(path.read_text()); path.write_text('')"
    lab.resumes_alike(program(setup, turn, "rows"), [[2]])


def test_a_checkpoint_that_lacks_a_variable_is_refused(lab):
    turn = "rules.append((lambda: 0) if step == 2 else 0)"
    lab.script(program("rules = []", turn, "len(rules)"))
    lab.run(at=4).exited(75).said("a resume will be refused")
    lab.run().exited(1).said("the checkpoint is not whole", "ignore_names=['rules']")
    lab.script(program("rules = []", turn, "len(rules)", options="ignore_names=['rules']"))
    assert lab.run().exited(0).out == "2\n"


@pytest.mark.parametrize(("change", "status"), [("self.x += 1", 1), ("self.state['x'] += 1", 0)])
def test_a_loop_of_the_programs_own_may_change_only_its_states(lab, change, status):
    lab.script(f"""
        class Walk:
            x = 0
            def step(self):
                {change}
        with qoe.run() as rt:
            walk = Walk()
            state = walk.state = rt.resume("main", lambda: {{"n": 0, "x": 0}})
            while state["n"] < 4:
                state["n"] += 1
                walk.step()
                rt.safepoint()
    """)
    assert ("'walk' changes from turn to turn" in lab.run().exited(status).err) == bool(status)


def test_a_worker_that_was_forked_in_the_run_can_be_terminated(lab):
    lab.script("""
        import multiprocessing, time
        context = multiprocessing.get_context("fork")
        def work(started):
            started.set()
            time.sleep(20)
        with qoe.run() as rt:
            worker = context.Process(target=work, args=(started := context.Event(),))
            worker.start()
            started.wait()
            worker.terminate()
            worker.join()
            print(worker.exitcode)
    """)
    assert lab.run().exited(0).out == "-15\n"


@pytest.mark.parametrize(
    ("setup", "remedy"),
    [
        ("import logging\nlogging.basicConfig(filename='run.log', filemode='w')", 'filemode="a"'),
        ("import sqlite3\ndb = sqlite3.connect('r.db')", "gather the results in a list"),
    ],
)
def test_the_remedy_for_an_open_file_suits_its_kind(lab, setup, remedy):
    lab.script(program(setup, "pass"))
    lab.run().exited(1).said(remedy)

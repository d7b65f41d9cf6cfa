"""No row is lost or doubled."""

import gzip

import pytest

WRITERS = {
    "print": ("out = rt.output(NAME); print('a,b', file=out)", "print(step, 'é', file=out)"),
    "csv": (
        "table = csv.writer(rt.output(NAME, newline='')); table.writerow('ab')",
        "table.writerow([step, step / 7])",
    ),
    "savetxt": ("out = rt.output(NAME)", "np.savetxt(out, [[step, 1]], header='row')"),
    "save": ("out = rt.output(NAME, 'wb')", "np.save(out, np.arange(step))"),
    "buffered": (
        "out = io.TextIOWrapper(io.BufferedWriter(rt.output(NAME, 'wb'))); out.write('a\\n')",
        "print(step, file=out)",
    ),
    "print.gz": ("out = rt.output(NAME); print('a,b', file=out)", "print(step, file=out)"),
    "wrapped.gz": (
        "table = csv.writer(gzip.open(rt.output(NAME, 'wb'), 'wt')); table.writerow('ab')",
        "table.writerow([step, step / 7])",
    ),
    "members.gz": ("out = rt.output(NAME, 'wb')", "out.write(gzip.compress(b'%d' % step))"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_way_to_write_gives_the_undisturbed_file(lab, name):
    opening, row = WRITERS[name]
    script = f"""
        import csv, gzip, io
        {"import numpy as np" if "np." in row else ""}
        NAME = {name!r}
        with qoe.run() as rt:
            state = rt.resume("main", dict)
            {opening}
            for step in rt.steps(6):
                {row}
                tick()
    """

    def read(path):
        contents = gzip.decompress(path.read_bytes()) if ".gz" in name else path.read_bytes()
        assert b"5" in contents or name == "save"
        return contents

    lab.resumes_alike(script, [[1, 3]], [name], read)


def test_rows_after_the_last_checkpoint_are_cut_off(lab):
    lab.script("""
        import gzip
        with qoe.run() as rt, gzip.open(rt.output("rows.gz"), "wt") as out:
            for step in rt.steps(6):
                print(step, file=out, flush=True)
                tick()
    """)
    lab.run(at=2).exited(75)
    lab.run(at="2 SIGKILL").exited(-9)
    lab.run().exited(0).quietly()
    assert gzip.decompress((lab.folder / "rows.gz").read_bytes()) == b"0\n1\n2\n3\n4\n5\n"


@pytest.mark.parametrize(
    ("opening", "message"),
    [
        ("open('rows.txt', 'w')", "keeps 'rows.txt' open for writing"),
        ("lzma.open(rt.output('rows.xz', 'wb'), 'wt')", "cannot be saved in its middle"),
        ("gzip.open(rt.output('rows', 'wb'), 'wt')", "ends in .gz"),
        ("rt.output('rows', 'a')", "the mode of an output"),
    ],
)
def test_a_file_that_could_not_go_on_is_refused_at_once(lab, opening, message):
    lab.script(f"""
        import gzip, lzma
        with qoe.run() as rt:
            out = {opening}
            for step in rt.steps(5):
                print(step, file=out)
                print(step)
    """)
    assert "1" not in lab.run().exited(1).said(message).out


def test_logs_and_files_that_are_closed_within_a_turn_need_nothing(lab):
    script = """
        import logging, pathlib
        logging.basicConfig(filename="run.log")
        with qoe.run() as rt:
            for step in rt.steps(4):
                logging.error(step)
                pathlib.Path(f"frame{step}").write_text(str(step))
                tick()
            print([pathlib.Path(f"frame{step}").read_text() for step in range(4)])
    """
    lab.resumes_alike(script, [[2]])


def test_another_problem_does_not_empty_the_files_of_an_unfinished_one(lab):
    lab.script("""
        with qoe.run() as rt:
            out = rt.output("rows.txt")
            for step in rt.steps(4):
                print(step, file=out)
                tick()
    """)
    lab.run(at=2).exited(75)
    lab.python("job.py", "other").exited(1).said("would empty")
    assert lab.read("rows.txt") == "0\n1\n"


def test_a_write_that_fails_fails_the_run(lab):
    lab.script("""
        import resource, signal
        with qoe.run() as rt:
            out = rt.output("rows.txt")
            resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 16, 1 << 16))
            try:
                out.write("x" * (1 << 20))
            except OSError:
                pass
    """)
    lab.run().exited(1).said("may be lost")


APPENDERS = {
    "after a header": (
        "with open('rows.csv', 'w') as out: print('a,b', file=out)",
        "with open('rows.csv', 'a') as out: print(step, file=out)",
    ),
    "with a header": (
        "with open('rows.csv', 'a') as out: print('a,b', file=out)",
        "with open('rows.csv', 'a') as out: print(step, file=out)",
    ),
    "kept open": ("out = open('rows.csv', 'a'); print('a,b', file=out)", "print(step, file=out)"),
}


@pytest.mark.parametrize("way", APPENDERS)
def test_a_table_that_is_appended_to_goes_back_with_the_state(lab, way):
    opening, row = APPENDERS[way]
    lab.script(f"""
        with qoe.run() as rt:
            {opening}
            for step in rt.steps(9):
                {row}
                tick()
    """)
    lab.run(at="2 SIGKILL").exited(-9)
    lab.run(at=2).exited(75).quietly()
    lab.run(at="3 SIGKILL").exited(-9)
    lab.run(at=1).exited(75).quietly()
    lab.run().exited(0).quietly()
    assert lab.read("rows.csv").split() == ["a,b", *"012345678"]


def test_a_row_that_is_appended_after_each_case_comes_once(lab):
    script = """
        with qoe.run() as rt:
            for case in range(3):
                total = 0
                for step in rt.steps(3):
                    total += case * step
                    tick()
                with open("rows.csv", "a") as out:
                    print(case, total, file=out)
    """
    lab.resumes_alike(script, [[3], [4, 3], [6, 1], [8]], ["rows.csv"])

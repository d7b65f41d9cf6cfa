"""A checkpoint belongs to the script, its arguments and what it has read."""

import pytest

JOB = """
    import glob, os, subprocess, sys
    {}
    with qoe.run({}) as rt:
        for step in rt.steps(4):
            tick()
"""


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_changed_file_is_refused_and_a_touched_one_is_not(lab, mode):
    lab.write("settings.txt", "1")
    lab.script(JOB.format(f"open('settings.txt', {mode!r}).read()", ""))
    lab.run(at=1).exited(75).quietly()
    lab.write("settings.txt", "2")
    lab.run().exited(1).said('"settings.txt" has changed', "QOE_RESUME=never")
    lab.write("settings.txt", "1")
    lab.run().exited(0).said("resumed")


def test_a_file_that_is_added_to_a_listed_folder_is_refused(lab):
    lab.write("data/a.txt", "1")
    lab.script(JOB.format("[open(it).read() for it in glob.glob('data/*')]", ""))
    lab.run(at=1).exited(75)
    lab.write("data/b.txt", "1")
    lab.run().exited(1).said("added to the folder")


@pytest.mark.parametrize(
    ("reading", "options", "status"),
    [
        ("os.environ['SEED']", "", 1),
        ("os.getenv('SEED')", "", 1),
        ("os.getenv('SEED')", "ignore_variables='SEED'", 0),
        ("dict(os.environ), os.environ.copy(), {**os.environ}, subprocess.run('true')", "", 0),
        ("[it for it in os.environ.items()]", "", 0),
    ],
)
def test_a_variable_counts_if_the_program_asks_for_it(lab, reading, options, status):
    lab.script(JOB.format(reading, options))
    lab.run(at=1, SEED="1").exited(75)
    lab.run(SEED="2").exited(status).said("SEED has changed" if status else "resumed")


@pytest.mark.parametrize("reading", ["input()", "sys.stdin.read()"])
def test_standard_input_counts(lab, reading):
    lab.script(JOB.format(reading, ""))
    lab.run(at=1, typed="1\n").exited(75)
    lab.run(typed="2\n").exited(1).said("standard input has changed")
    lab.run(typed="1\n").exited(0).said("resumed")


def test_an_edited_script_or_module_resumes_with_a_warning(lab):
    lab.write("helper.py", "A = 1")
    lab.script(JOB.format("import helper", ""))
    lab.run(at=1).exited(75)
    lab.write("helper.py", "A = 22")
    lab.run(at=1).exited(75).said("resumed", "different version of the module helper")
    lab.script(JOB.format("import helper\n    # A remark.", ""))
    lab.run().exited(0).said("resumed", "different version of job.py")


def test_the_interpreter_and_its_options_are_no_part_of_the_problem(lab):
    lab.script(JOB.format("", "ignore_options=['--threads']"))
    lab.python("job.py", "--threads", "1", at=1).exited(75)
    lab.python("-u", "-O", str(lab.folder / "job.py"), "--threads=2").exited(0).said("resumed")


def test_programs_of_one_name_have_a_folder_each(lab):
    lab.script(JOB.format("", ""))
    for package in "ab":
        lab.write(f"{package}/__main__.py", lab.read("job.py"))
        lab.write(f"{package}/probe.py", lab.read("probe.py"))
    commands = [("-m", "a"), ("-m", "b"), ("a/__main__.py",), ("b/__main__.py",)]
    for command in [*commands, ("-c", lab.read("job.py"))]:
        assert "resumed" not in lab.python(*command, at=1).exited(75).quietly().err


def test_two_runs_of_one_script_need_names(lab):
    lab.script("""
        for name in ["a", "b", "b"]:
            with qoe.run(name):
                print(name)
    """)
    assert lab.run().exited(1).said("give each run a name").out == "a\nb\n"

"""Each `python` block of the manual is run, stopped at its first safe point, and resumed."""

import re
from pathlib import Path

import pytest
from conftest import need_module

CHECKOUT = Path(__file__).parents[2]


def blocks():
    for page in [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]:
        for index, code in enumerate(
            re.findall(r"^```python\n(.*?)^```", page.read_text(), re.M | re.S)
        ):
            marks = [pytest.mark.soak] if "torch" in code else []
            yield pytest.param(code, id=f"{page.name}-{index}", marks=marks)


@pytest.mark.parametrize("code", list(blocks()))
def test_it_resumes_to_the_same_results(lab, code):
    if "torch" in code:
        need_module("torch")
    stop = "    if os.environ['QOE_TEST_AT'] == '1': rt.request_stop()\n"
    script = "import os\n" + code.replace(" as rt:\n", " as rt:\n" + stop)
    lab.resumes_alike(script, [[1]], re.findall(r'rt\.output\("(.*?)"', code))

"""ITT's tasks, from programs that know nothing of perfzone."""

import textwrap
from pathlib import Path

from helpers import needs, outline, perfzone

import perfzone as pz


@needs("ittapi")
def test_tasks_of_the_ittapi_package_nest():
    source = """
    import ittapi
    with ittapi.task("outer"), ittapi.task("inner"):
        pass
    """
    Path("program.py").write_text(textwrap.dedent(source))
    perfzone("run", "--annotations", "--no-gc", "-o", "rec", "program.py")
    assert outline(pz.load("rec")) == ["outer", "outer/inner"]

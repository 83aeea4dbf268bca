import os
import sys
from pathlib import Path

import pytest
from helpers import ROOT, run, script


@pytest.mark.unsanitized
def test_a_wheel_built_from_the_sdist_works_where_it_is_installed():
    tools = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    run(
        [sys.executable, "-m", "build", "--no-isolation", "-o", "dist", ROOT],
        env=tools,
        timeout=280,
    )
    (wheel,) = Path("dist").glob("*.whl")
    run([sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "-t", "site", wheel])
    for shipped in ("py.typed", "_marks.pyi", "include/perfzone.h"):
        assert Path("site/perfzone", shipped).is_file()
    assert list(Path("site").glob("*.dist-info/licenses/LICENSE"))

    program = script("with pz.zone('x'):\n    print(open('/proc/self/maps').read())")
    result = run(["site/bin/perfzone", "run", program], env={"PYTHONPATH": "site"})
    assert os.path.abspath("site/perfzone/lib/libperfzone.so") in result.stdout
    assert "1 call of 1 zone" in result.stderr

"""A short form of benchmarks/scripted_day.py."""

from pathlib import Path

import pytest
from scripted_day import MINUTE, Script, build, faults_in, play

# It builds the whole recorder afresh.
pytestmark = [pytest.mark.extras, pytest.mark.unsanitized]


def test_a_scripted_service_stays_in_its_bound_and_explains_an_old_incident():
    script = Script(
        length=20 * MINUTE,
        incident=(2 * MINUTE, 4 * MINUTE),
        quiet=(6 * MINUTE, 10 * MINUTE),
        max_total=4_000_000,
        workers=1,
        lifetime=7 * MINUTE,
        rate=50,
    )
    directory = Path("day").absolute()
    outcome = play(build(Path.cwd()), directory, script)
    assert outcome.requests > 55_000
    assert outcome.peak_bytes <= script.max_total
    assert not list(faults_in(directory, script, outcome))

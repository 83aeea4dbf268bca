"""What every test gets: an empty directory, a clean environment and seeded examples."""

import gc
import json
import os
import re
import shutil
from pathlib import Path

import pytest
import servers
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")
pytest.register_assert_rewrite("helpers", "machines", "traces")
pytest_plugins = ["browsers"]

# A collection inside a test would add its time to some zone, and could close an earlier test's
# files. So the collector runs only between tests, once this many objects are new.
NEW_OBJECTS_PER_COLLECTION = 20_000
gc.disable()

# Text is laid out for the terminal, so the tests all have the same one, whoever runs them.
os.environ["COLUMNS"] = "100"

GOLDEN = Path(__file__).parents[2] / "shared" / "golden"


def pytest_runtest_logfinish():
    if gc.get_count()[0] > NEW_OBJECTS_PER_COLLECTION:
        gc.collect(0)


@pytest.fixture(autouse=True)
def in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in [
        name for name in os.environ if re.search("PERFZONE_|COLOR|HOOKS?_|^PERF_", name)
    ]:
        monkeypatch.delenv(variable)
    # Collections come when they will, so only the tests that are about them record them.
    monkeypatch.setenv("PERFZONE_NO_GC", "1")
    # On a busy machine the sampler adds switches, which many tests count. See helpers.STACKS.
    monkeypatch.setenv("PERFZONE_STACKS", "0")
    # A report tells of a machine that is throttled or swapping, as the tests' own may be.
    monkeypatch.setenv("PERFZONE_NO_MACHINE", "1")


@pytest.fixture
def golden():
    """Reads the outputs of the tools that perfzone replaces, which are kept outside the project."""
    if not GOLDEN.exists():
        pytest.skip("the reference outputs are not beside this checkout")
    return lambda name: json.loads((GOLDEN / name).read_text())


@pytest.fixture(scope="session")
def postgres_port():
    if not servers.postgres_directory():
        pytest.skip("PostgreSQL is not installed")
    with servers.postgres() as port:
        yield port


@pytest.fixture(scope="session")
def redis_port():
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not on the PATH")
    with servers.redis() as port:
        yield port


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    excused = item.get_closest_marker("hardware") or (
        "golden" in item.fixturenames and not GOLDEN.exists()
    )
    if report.skipped and os.environ.get("CI") and not excused:
        report.outcome = "failed"
        report.longrepr = f"a test may not skip in CI: {report.longrepr}"
    return report

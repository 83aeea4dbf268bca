"""The workers of real Dask and Ray clusters join one recording, in each way that the docs give."""

import os
import re
import sys
from pathlib import Path

import pytest
from helpers import ROOT, flat, needs, rows, run, script

import perfzone as pz

# Ray asks the cloud providers' metadata addresses where it is, and has no switch for that. So each
# cluster has a network of its own, with nothing but loopback.
OFFLINE = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up; exec "$@"', "-"]
TIMEOUT_SECONDS = 600

# Each call waits for one in another process, so that both workers are sure to take part.
WORK = """
import os, pathlib, time

def meet(number):
    pathlib.Path(os.environ["MEETING"], str(os.getpid())).touch()
    while len(os.listdir(os.environ["MEETING"])) < 2:
        time.sleep(0.01)
    return number
"""
DASK_DRIVER = """
import sys
from dask.distributed import Client
from work import meet

if __name__ == "__main__":
    local = dict(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with Client(**({"scheduler_file": sys.argv[1]} if sys.argv[1:] else local)) as client:
        client.wait_for_workers(2)
        WHILE_CONNECTED
        client.shutdown()
"""
DASK_WORK = "assert sum(client.gather(client.map(meet, range(20)))) == 190"
DASK_SCHEDULER = "dask scheduler --host 127.0.0.1 --no-dashboard --scheduler-file cluster.json"
DASK_WORKER = (
    "dask worker --host 127.0.0.1 --no-dashboard --nthreads 1 --scheduler-file cluster.json"
)
RAY_DRIVER = """
import ray
from work import meet

ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=80 << 20, MORE)
assert sum(ray.get([ray.remote(meet).remote(number) for number in range(20)])) == 190
"""


@pytest.fixture
def offline(tmp_path_factory):
    """Gives a function that runs a line of the shell there."""
    if run([*OFFLINE, "true"], status=None).returncode:
        pytest.skip("this user may not make namespaces")
    script(WORK, "work.py")
    Path("meeting").mkdir()
    env = {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": os.getcwd(),
        "HOME": os.getcwd(),
        "MEETING": os.path.abspath("meeting"),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_raylet_start_wait_time_s": str(TIMEOUT_SECONDS),
    }
    return lambda line: run([*OFFLINE, "bash", "-ec", line], env=env, timeout=TIMEOUT_SECONDS)


def assert_both_workers_are_in(path):
    recording = pz.load(path)
    assert flat(recording)["work:meet"]["calls"] == 20
    pids = {str(call["pid"]) for call in rows(recording, "work:meet")}
    assert pids == set(os.listdir("meeting"))
    assert len(pids) >= 2


def example(beginning):
    """The example in the docs that begins so."""
    examples = re.findall(
        r"^```text\n(.*?)^```", (ROOT / "docs/reference/clusters.md").read_text(), re.M | re.S
    )
    return next(text for text in examples if text.startswith(beginning))


@needs("distributed")
@pytest.mark.hardware
def test_a_local_dask_cluster_joins_the_run_of_its_driver(offline):
    script(DASK_DRIVER.replace("WHILE_CONNECTED", DASK_WORK))
    offline("perfzone run --zone work:meet -o rec program.py")
    assert_both_workers_are_in("rec")


@needs("distributed")
@pytest.mark.hardware
def test_dask_workers_that_each_have_a_launcher_join_one_directory(offline):
    script(DASK_DRIVER.replace("WHILE_CONNECTED", DASK_WORK))
    worker = f"perfzone run --append --zone work:meet -o rec -- {DASK_WORKER}"
    offline(f"{DASK_SCHEDULER} & {worker} & {worker} & python program.py cluster.json; wait")
    assert_both_workers_are_in("rec")


@needs("distributed")
@pytest.mark.hardware
def test_dask_workers_that_already_run_are_recorded_by_a_plugin(offline):
    Path("work.py").write_text(f"import perfzone as pz{WORK}meet = pz.zone('work:meet')(meet)")
    recipe = example("class Recorded").replace("/shared", os.getcwd()).replace("...", DASK_WORK)
    imports = "import contextlib, distributed, perfzone as pz\n"
    script(DASK_DRIVER.replace("WHILE_CONNECTED", f"exec({imports + recipe!r})"))
    offline(f"{DASK_SCHEDULER} & {DASK_WORKER} --nworkers 2 & python program.py cluster.json; wait")
    assert_both_workers_are_in("job")


@needs("ray")
@pytest.mark.hardware
def test_a_local_ray_cluster_joins_the_run_of_its_driver(offline):
    script(RAY_DRIVER.replace("MORE", ""))
    offline("perfzone run --zone work:meet -o rec program.py")
    assert_both_workers_are_in("rec")


@needs("ray")
@pytest.mark.hardware
def test_a_ray_job_brings_its_workers_into_one_run_by_its_runtime_environment(offline):
    variables = example("variables =").split("\nray.init")[0]
    variables = variables.replace("/shared", os.getcwd()).replace("train:step", "work:meet")
    script(variables + RAY_DRIVER.replace("MORE", "runtime_env={'env_vars': variables}"))
    offline("python program.py")
    assert_both_workers_are_in("job.pz")

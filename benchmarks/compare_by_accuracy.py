"""How often `perfzone compare --by route` is right, with one recording a side.

compare_by_accuracy.py [SIMULATED PAIRS [REAL RUNS]]

The simulated runs are those of tests/support/simulated_deploys.py; seeds below 1000 were used in
tuning. The real ones are of compare_by_service.py under gunicorn, and every two of them are a pair.
"""

import collections
import contextlib
import http.client
import itertools
import os
import random
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from measuring import PERFZONE, ROOT, judge, scratch

from perfzone.analysis.choice import EVERY_CALL
from perfzone.analysis.compare.by_tag.model import ComparedBy, Pair
from perfzone.analysis.compare.gate import Gate
from perfzone.queries.compare_by import compare_by

sys.path.append(str(ROOT / "tests/support"))
import servers
from handmade_service import record
from simulated_deploys import more_queries, simulate, slower

FIRST_SEED = 1000
MACHINES = {"steady": 0.0, "varying by 10%": 0.1}
CHANGES = {"same": slower(1), "slower": slower(1.3), "n+1": more_queries(10)}
REAL_ROUTES, REAL_REQUESTS = ("orders", "users", "search", "report", "ping"), 1500


def verdict_of(compared: ComparedBy, plant: str, route: str) -> str:
    """An N+1 is found only if its query is named. A change in any other route is false."""
    found = [each for each in compared.values if any(c.significant for c in each.changes.values())]
    if any(plant == "same" or each.value != route for each in found):
        return "false alarm"
    if any(each.recounted for each in compared.values if plant != "n+1" or each.value != route):
        return "false alarm"
    if plant == "n+1" and any(each.recounted for each in compared.values):
        return "found" if found else "only its count"
    if not found:
        changes = (change for each in compared.values for change in each.changes.values())
        has_doubt = any(change.reason and change.low is not None for change in changes)
        return "cannot tell" if has_doubt else "no change"
    return "only its time" if plant == "n+1" else "found"


def shares(label: str, plant: str, route: str, pairs: Iterable[tuple[Path, Path]]) -> dict:
    verdicts: collections.Counter[str] = collections.Counter()
    for old, new in pairs:
        compared = compare_by(Pair([old], [new]), "route", EVERY_CALL, Gate())
        verdicts[verdict_of(compared, plant, route)] += 1
    print(f"{label}, {plant}: {dict(verdicts)} of {verdicts.total()}", flush=True)
    return {each: verdicts[each] / verdicts.total() for each in ("false alarm", "found")}


def simulated_pairs(
    directory: Path, plant: str, machine: float, count: int
) -> Iterator[tuple[Path, Path]]:
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        for side, change in ("old", CHANGES["same"]), ("new", CHANGES[plant]):
            shutil.rmtree(directory / side, ignore_errors=True)
            record(simulate(f"{side}{seed}", machine=machine, change=change), directory / side)
        yield directory / "old", directory / "new"


def record_service(recording: Path, plant: str, seed: int) -> None:
    port = servers.free_port()
    command = [*PERFZONE, "run", "--requests", "--otel", "-o", recording, "--", sys.executable]
    command += ["-m", "gunicorn", "--no-control-socket", "--workers", 2, "--preload"]
    command += ["--bind", f"127.0.0.1:{port}", "--pythonpath", Path(__file__).parent]
    with servers.running(
        [*command, "compare_by_service:app"],
        env=os.environ | {"PLANT": plant},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as server:
        servers.wait_until(lambda: servers.is_listening(port), server)
        for route in random.Random(seed).choices(REAL_ROUTES, k=REAL_REQUESTS):
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as client:
                client.request("GET", f"/{route}")
                response = client.getresponse()
                response.read()
            if response.status != 200:
                sys.exit(f"/{route} gave {response.status}")


def real_shares(directory: Path, runs: int) -> dict[str, dict]:
    paths = {plant: [directory / f"{plant}-{run}.pz" for run in range(runs)] for plant in CHANGES}
    for run, plant in itertools.product(range(runs), CHANGES):
        record_service(paths[plant][run], plant, FIRST_SEED + run)
    pairs = {plant: itertools.product(paths["same"], paths[plant]) for plant in CHANGES}
    pairs["same"] = itertools.combinations(paths["same"], 2)
    return {plant: shares("Real", plant, "/orders", pairs[plant]) for plant in CHANGES}


def main(pairs: int = 100, runs: int = 6) -> int:
    results = {}
    with scratch() as directory:
        for label, machine in MACHINES.items() if pairs else ():
            results[label] = {
                plant: shares(label, plant, "/2", simulated_pairs(directory, plant, machine, pairs))
                for plant in CHANGES
            }
        if runs:
            results["real"] = real_shares(directory, runs)
    checks = []
    for label, found in results.items():
        checks.append((f"{label}: false alarms", found["same"]["false alarm"], 0.05))
        checks.append((f"{label}: N+1 not found", 1 - found["n+1"]["found"], 0.1))
        if label == "steady":
            checks.append((f"{label}: 30% slower not found", 1 - found["slower"]["found"], 0.1))
    return judge(*checks)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))

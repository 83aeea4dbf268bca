"""How often `explain request` names a fault that was planted in an unedited web service.

The services are in shop/. Each runs under gunicorn with --requests --otel, on a real PostgreSQL,
and calls an upstream service on the loopback interface. Requests come at random times, and about
one in forty meets the fault. Seeds below 5000 were used in tuning.
"""

import argparse
import contextlib
import http.client
import http.server
import os
import random
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import psycopg
from line_accuracy_runs import add_options
from measuring import PERFZONE, ROOT, judge, scratch
from openings import Opening, opening_of
from shop.common import DELAY_SECONDS, FIRST_ORDER, ORDERS_OF_A_KIND, has_fault

import perfzone as pz

sys.path.append(str(ROOT / "tests/support"))
import servers

SHOP = Path(__file__).with_name("shop")
WORKERS = {"fastapi": ["-k", "uvicorn.workers.UvicornWorker"], "django": ["--threads", "8"]}
PLANTS = {
    "n+1": "An N+1 query",
    "slow-query": "A slow query",
    "upstream": "A slow upstream",
    "blocked-loop": "A blocked event loop",
    "pool": "An exhausted connection pool",
    "cold": "A cold worker",
    "nothing": "Nothing",
}
REQUESTS, REQUESTS_A_SECOND, FAULTY_REQUESTS, REINDEXINGS = 400, 120, 10, 3
REQUESTS_OF_A_COLD_WORKER = 60
LARGE_ORDER_ITEMS = 41
MOST_MISSED_PERCENT = 5


# ---- The service's surroundings ----


def fill_database(port: int) -> None:
    last_order = max(FIRST_ORDER.values()) + ORDERS_OF_A_KIND
    large, slow = (FIRST_ORDER[plant] // ORDERS_OF_A_KIND for plant in ("n+1", "slow-query"))
    with psycopg.connect(host="127.0.0.1", port=port, user="postgres") as connection:
        connection.execute(f"""
            CREATE TABLE products AS SELECT id, id AS price FROM generate_series(1, 100) id;
            CREATE TABLE orders AS
                SELECT id, CASE id / {ORDERS_OF_A_KIND} WHEN {slow} THEN {DELAY_SECONDS} ELSE 0 END
                    AS delay
                FROM generate_series(0, {last_order}) id;
            CREATE TABLE items AS
                SELECT row_number() OVER () AS id, orders.id AS order_id, product
                FROM orders, generate_series(1, {LARGE_ORDER_ITEMS}) product
                WHERE product = 1 OR orders.id / {ORDERS_OF_A_KIND} = {large};
            CREATE INDEX ON orders (id);
            CREATE INDEX ON items (order_id);
            ANALYZE""")


class Shipping(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        if has_fault(int(self.path.rpartition("/")[2]), "upstream"):
            time.sleep(DELAY_SECONDS)
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n5")


@contextlib.contextmanager
def surroundings() -> Iterator[dict[str, str]]:
    """Gives the variables by which a shop finds its database and its upstream."""
    with (
        servers.postgres() as port,
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), Shipping) as shipping,
    ):
        fill_database(port)
        threading.Thread(target=shipping.serve_forever, daemon=True).start()
        yield {
            "SHOP_DATABASE_PORT": str(port),
            "SHOP_SHIPPING_URL": f"http://127.0.0.1:{shipping.server_port}",
        }
        shipping.shutdown()


# ---- One run ----


def send(port: int, path: str) -> None:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as client:
        try:
            client.request("POST" if path == "/reindex" else "GET", path)
            response = client.getresponse()
        except ConnectionResetError:
            return  # A worker that is being recycled closes the connections that it has accepted.
        body = response.read()
    if response.status != 200:
        raise RuntimeError(f"{path} gave {response.status}: {body!r}")


def paths_for(plant: str, chance: random.Random) -> list[str]:
    routes = chance.choices(["orders", "tax"], [4, 1], k=REQUESTS)
    paths = [f"/{route}/{chance.randrange(ORDERS_OF_A_KIND)}" for route in routes]
    if plant in FIRST_ORDER:
        for at in chance.sample(range(REQUESTS), FAULTY_REQUESTS):
            paths[at] = f"/orders/{FIRST_ORDER[plant] + chance.randrange(ORDERS_OF_A_KIND)}"
    elif plant == "pool":
        for at in chance.sample(range(REQUESTS * 9 // 10), REINDEXINGS):
            paths[at] = "/reindex"
    return paths


def send_load(port: int, plant: str, seed: int) -> None:
    chance = random.Random(seed)
    send(port, "/tax/0")  # This waits for a worker to start.
    with ThreadPoolExecutor(16) as clients:
        answers = []
        for path in paths_for(plant, chance):
            time.sleep(chance.expovariate(REQUESTS_A_SECOND))
            answers.append(clients.submit(send, port, path))
        for answer in answers:
            answer.result()


def record(recording: Path, framework: str, plant: str, seed: int, variables: dict) -> None:
    port = servers.free_port()
    command = [*PERFZONE, "run", "--requests", "--otel", "-o", recording, "--"]
    command += [
        sys.executable,
        "-m",
        "gunicorn",
        "--no-control-socket",
        "--preload",
        "--bind",
        f"127.0.0.1:{port}",
    ]
    command += [*WORKERS[framework], "--pythonpath", SHOP, f"{framework}_shop:app"]
    if plant == "cold":
        command += ["--workers", 2, "--max-requests", REQUESTS_OF_A_COLD_WORKER]
        command += ["--max-requests-jitter", REQUESTS_OF_A_COLD_WORKER // 2]
    regions = {"SHOP_TAX_REGIONS": "600000" if plant == "cold" else "2"}
    recording.parent.mkdir(parents=True, exist_ok=True)
    with (
        recording.with_suffix(".log").open("w") as log,
        servers.running(
            command, env=os.environ | variables | regions, stdout=log, stderr=subprocess.STDOUT
        ) as server,
    ):
        servers.wait_until(lambda: servers.is_listening(port), server)
        send_load(port, plant, seed)


# ---- Judging ----


def marked_lines(source: Path, plant: str) -> list[int]:
    lines = enumerate(source.read_text().splitlines(), 1)
    return [number for number, line in lines if line.endswith(f"# {plant}")]


def fault_of_cause(cause: dict) -> str | None:
    if cause["kind"] != "child":
        return None
    if cause["name"] == "http":
        return "upstream"
    statement = cause["detail"] or ""
    is_repeated = cause["slow_count"] > 2 * cause["typical_count"]
    if "products" in statement and is_repeated:
        return "n+1"
    if "pg_sleep(delay)" in statement and not is_repeated:
        return "slow-query"
    return None


def fault_of_line(line: dict, source: Path) -> str | None:
    def is_under(entry: dict | None, plant: str) -> bool:
        frames = entry["stack"] if entry else []
        numbers = [frame["line"] for frame in frames if Path(frame["file"]).name == source.name]
        return not set(numbers).isdisjoint(marked_lines(source, plant))

    if line["on"] == "a connection pool" and is_under(line, "pool"):
        return "pool"
    if is_under(line, "blocked-loop") or is_under(line["holder"], "blocked-loop"):
        return "blocked-loop"
    return None


def faults_named(found: dict, source: Path) -> list[str | None]:
    """The fault that each finding describes, or None, with the largest effect first."""
    findings = [
        *(
            (each["effect"], fault_of_cause(each))
            for each in found["causes"]
            if each["kind"] == "child"
        ),
        *((each["effect"], fault_of_line(each, source)) for each in found["lines"]),
        *((each["effect"], "cold") for each in found["patterns"] if each["effect"]),
    ]
    return [fault for _, fault in sorted(findings, key=lambda finding: -finding[0])]


def fault_of_opening(opening: Opening, source: Path) -> str | None:
    if opening.line:
        return fault_of_line(opening.line, source)
    if opening.pattern:
        return "cold"
    return fault_of_cause(opening.cause) if opening.cause else None


class Outcome(NamedTuple):
    is_first: bool
    names_another: bool


def judge_run(recording: Path, plant: str, source: Path, is_verbose: bool) -> Outcome:
    """Of the six faults, the planted one must have the largest effect, and open the verdict.

    A real worker's first request is slow, so it is no error to name that beside the planted fault.
    """
    explanation = pz.load(recording).explain("request", brief=True)
    named = list(filter(None, faults_named(explanation.as_dict(), source)))
    opening = opening_of(explanation)
    opens_with = fault_of_opening(opening, source)
    is_first = named[:1] == [plant] and opens_with == plant
    is_invented = plant == "nothing" and opening.blames_the_program and opens_with != "cold"
    outcome = Outcome(is_first, is_invented or bool(set(named) - {plant, "cold"}))
    if is_verbose and (outcome.names_another or not (outcome.is_first or plant == "nothing")):
        print(f"{recording.name}: {named}\n{explanation}\n")
    return outcome


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plants", nargs="*", default=list(PLANTS), help=", ".join(PLANTS))
    parser.add_argument("--framework", choices=WORKERS, default="fastapi")
    add_options(parser, default_seeds="5000-5019")
    arguments = parser.parse_args()
    if not set(arguments.plants) <= PLANTS.keys():
        sys.exit(f"the plants are {', '.join(PLANTS)}")
    framework = arguments.framework
    source = SHOP / f"{framework}_shop.py"
    plants = [each for each in arguments.plants if (framework, each) != ("django", "blocked-loop")]
    outcomes = {plant: [] for plant in plants}
    place = contextlib.nullcontext(arguments.keep) if arguments.keep else scratch()
    with place as directory, surroundings() as variables:
        for plant in plants:
            for seed in arguments.seeds:
                recording = directory / f"{framework}-{plant}-{seed}.pz"
                if not recording.exists():
                    record(recording, framework, plant, seed, variables)
                outcomes[plant].append(judge_run(recording, plant, source, arguments.verbose))

    print("| Planted | Named first | Another of these named |\n|---|---|---|")
    runs, checks = len(arguments.seeds), []
    for plant, each in outcomes.items():
        right = sum(outcome.is_first for outcome in each)
        first = "" if plant == "nothing" else f"{right}/{runs}"
        others = sum(outcome.names_another for outcome in each)
        print(f"| {PLANTS[plant]} | {first} | {others}/{runs} |")
        if first:
            checks.append((f"{plant}: missed, %", 100 * (runs - right) / runs, MOST_MISSED_PERCENT))
    return judge(*checks)


if __name__ == "__main__":
    sys.exit(main())

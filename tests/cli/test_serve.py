"""perfzone serve: its totals from known recordings, and the real Prometheus scraping it."""

import contextlib
import itertools
import json
import random
import shutil
import socket
import subprocess
import sys
import urllib.parse
import urllib.request
from pathlib import Path

import pytest
from handmade import File
from helpers import MS, PERFZONE, error_line, flat, needs, perfzone, run, wait_for
from servers import free_port, is_listening, running, wait_until
from service_directory import Service

import perfzone as pz
from perfzone.analysis.metrics import OTHER_ZONES, Metrics, bucket_bounds_ns
from perfzone.queries.dashboard import Dashboard
from perfzone.recording.opening import open_source

AWKWARD = 'a"} 1\nfake_total{b="\\n\r\x1b[2J'
needs_client = needs("prometheus_client")
_open = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


def read(path, buckets=20, most_series=30_000, **options):
    dashboard = Dashboard(open_source(path), Metrics(buckets, most_series), **options)
    dashboard.read()
    return dashboard


def calls_of(totals):
    return {labels: sum(each.histogram.counts) for labels, each in totals.items()}


def write(file):
    Path("rec").mkdir()
    Path("rec/perfzone.run").write_text("run=handmade\n")
    file.write(Path("rec/1.pzr"))


def write_many(zones, routes):
    file = File()
    thread = file.thread()
    for number in range(1, zones + 1):
        thread.call(f"zone {number}", thread.now, thread.now + number * MS)
    for number in range(1, routes + 1):
        thread.begin("request", thread.now)
        thread.tag("route", f"/{number}")
        thread.end(thread.now + number * MS)
    write(file)


@pytest.mark.parametrize(("buckets", "error"), [(20, 0.15), (10, 0.28), (5, 0.6)])
def test_the_buckets_are_as_narrow_as_the_help_says(buckets, error):
    bounds_ns = bucket_bounds_ns(buckets, 10)
    assert (bounds_ns[0], bounds_ns[-1]) == (10, 4000 * 10**9)
    for low, high in itertools.pairwise(bounds_ns):
        assert high - low <= round(error * low, 6) + 1


def test_a_recursive_zone_has_every_call_but_each_count_once():
    file = File()
    thread = file.thread()
    thread.begin("walk", MS)
    thread.begin("between", 2 * MS)
    thread.begin("walk", 3 * MS)
    thread.count(1, 7)
    for at in (4, 5, 6):
        thread.end(at * MS)
    write(file)
    walk = read("rec").metrics.zones["walk", "cpu"]
    assert (sum(walk.histogram.counts), walk.histogram.total_ns) == (2, 6 * MS)
    assert walk.events["page-faults"].value == 7
    assert not read("rec", from_zero=True).metrics.zones


def test_past_the_bound_the_cheapest_are_added_up_and_no_call_is_lost():
    write_many(zones=30, routes=30)
    metrics = read("rec", buckets=5, most_series=1000).metrics
    zones, routes = calls_of(metrics.zones), calls_of(metrics.routes)
    assert metrics.has_overflowed
    assert (sum(zones.values()), sum(routes.values())) == (60, 30)
    assert zones["zone 30", "cpu"] == routes["request", "/30", ""] == 1
    assert min(zones[OTHER_ZONES], routes["request", "(other routes)", ""]) > 20


@contextlib.contextmanager
def serving(*arguments):
    command = [*PERFZONE, "serve", "--port", "0", *arguments]
    with running(command, stderr=subprocess.PIPE, text=True) as process:
        line = process.stderr.readline()
        assert line.startswith("perfzone: serving http://127.0.0.1:"), line
        url = line.split()[-1]
        wait_for(lambda: value(scrape(url), "reading_ok"))
        yield url
    assert process.returncode == 0


def scrape(url):
    from prometheus_client.parser import text_string_to_metric_families

    with _open(url) as response:
        families = text_string_to_metric_families(response.read().decode())
    return [sample for family in families for sample in family.samples]


def value(samples, name, **labels):
    found = (
        each.value
        for each in samples
        if each.name == f"perfzone_{name}" and labels.items() <= each.labels.items()
    )
    return next(found, None)


@needs_client
def test_it_never_gives_more_series_than_its_bound():
    write_many(zones=30, routes=30)
    with serving("rec", "--buckets", "5", "--max-series", "1000") as url:
        samples = scrape(url)
    assert 800 < len(samples) <= 1000
    assert value(samples, "series_overflow") == 1
    assert value(samples, "route_client_errors_total") is None  # No request has a status.


@needs_client
def test_it_says_when_recording_is_paused_has_warnings_or_cannot_be_read():
    def shows(name, wanted):
        return wait_for(lambda: value(samples := scrape(url), name) == wanted and samples)

    with Service() as service:
        worker = service.worker().serve("/a", 3)
        with serving("rec") as url:
            assert value(shows("paused", 0), "incomplete") == 0
            service.path.rename("aside")
            assert value(shows("reading_ok", 0), "zone_calls_total", zone="request") == 3
            worker.serve("/a", 2)
            Path("aside").rename(service.path)
            samples = shows("reading_ok", 1)
            assert value(samples, "route_duration_seconds_count", route="/a") == 5

            (service.path / "junk.pzr").write_bytes(b"junk" * 100)
            assert value(shows("incomplete", 1), "warnings") > value(samples, "warnings")
            perfzone("ctl", "rec", "stop")
            assert value(shows("paused", 1), "zone_calls_total", zone="request") == 5


@needs_client
def test_a_count_that_was_not_measured_is_absent():
    file = File()
    thread = file.thread()
    for zone, has_count in (("never", False), ("sometimes", False), ("sometimes", True)):
        thread.begin(zone, thread.now + MS)
        if has_count:
            thread.count(1, 5)
        else:
            thread.gap(1)
        thread.end(thread.now + MS)
    write(file)
    with serving("rec") as url:
        samples = scrape(url)
    for zone, faults in {"never": None, "sometimes": 5}.items():
        labels = {"zone": zone, "event": "page-faults"}
        assert value(samples, "zone_events_total", **labels) == faults
        assert value(samples, "zone_uncounted_calls_total", **labels) == 1
    assert value(samples, "route_queue_wait_seconds_count") is None


@needs_client
def test_bad_usage_names_the_fix():
    write_many(1, 0)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, words in {
            f"rec --port {taken.getsockname()[1]}": "choose another --host or --port",
            "rec --port 70000": "from 0 to 65535",
            "rec --port 0 --max-series 10": "must be at least",
            "nowhere --port 0": "there is no recording",
        }.items():
            assert words in error_line(perfzone("serve", *arguments.split(), status=2))


def test_without_the_client_it_says_what_to_install():
    start = "import sys, perfzone.cli; sys.modules['prometheus_client'] = None; perfzone.cli.main()"
    result = run([sys.executable, "-c", start, "serve", "rec", "--port", "0"], status=2)
    assert "pip install 'perfzone[prometheus]'" in error_line(result)


@contextlib.contextmanager
def prometheus(url):
    job = {"job_name": "perfzone", "static_configs": [{"targets": [url.split("/")[2]]}]}
    settings = {"scrape_interval": "2s", "scrape_timeout": "2s"}
    Path("prometheus.yml").write_text(json.dumps({"global": settings, "scrape_configs": [job]}))
    port = free_port()

    def query(expression):
        parameters = urllib.parse.urlencode({"query": expression})
        try:
            with _open(f"http://127.0.0.1:{port}/api/v1/query?{parameters}") as response:
                results = json.load(response)["data"]["result"]
        except urllib.error.HTTPError as error:
            if error.code != 503:  # That one means that it is still starting.
                raise
            return []
        return [(each["metric"], float(each["value"][1])) for each in results]

    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    command = ["prometheus", *options, f"--web.listen-address=127.0.0.1:{port}"]
    with running(command, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: is_listening(port), process)
        yield query


@needs_client
@pytest.mark.skipif(not shutil.which("prometheus"), reason="Prometheus is not installed")
def test_prometheus_scrapes_it_and_agrees_with_the_report():
    rng = random.Random(1)
    file = File()
    thread = file.thread()
    for typical_ns in (40, 3000, 700_000, 60 * MS, 90_000 * MS):
        for _ in range(150):
            duration_ns = round(typical_ns * rng.lognormvariate(0, 0.6))
            thread.call(f"about {typical_ns}", thread.now, thread.now + duration_ns)
    for _ in range(50):  # This is just inside the widest bucket, which is the worst case.
        thread.call(f"{AWKWARD} é\U0001f525", thread.now, thread.now + 1_400_001)
    for number in range(220):
        thread.begin("request", thread.now)
        thread.tag("route", [AWKWARD, "/a"][number % 2])
        thread.end(thread.now + round(20 * MS * rng.lognormvariate(number % 2, 0.6)))
    write(file)
    recording = pz.load("rec")
    zones = flat(recording)
    routes = {row["route"]: row for row in recording.report().as_dict()["routes"]}
    assert AWKWARD in routes

    with serving("rec") as url, prometheus(url) as query:

        def ask(expression, label):
            """A scrape that takes too long on a busy machine leaves no series until the next."""
            found = wait_for(lambda: query(f"({expression}) and on() (up == 1)"), seconds=120)
            return {labels[label]: number for labels, number in found}

        def p99_ns(kind):
            quantile = f"histogram_quantile(0.99, perfzone_{kind}_duration_seconds_bucket)"
            return ask(f"1e9 * {quantile}", kind)

        # A query can see a part of the first scrape, but `up` is stored last.
        wait_for(lambda: query("up == 1"), seconds=120)
        calls = ask("perfzone_zone_calls_total", "zone")
        by_zone, by_route = p99_ns("zone"), p99_ns("route")
    assert calls == {name: zone["calls"] for name, zone in zones.items()}
    assert by_zone == pytest.approx(
        {name: zone["p99_ns"] for name, zone in zones.items()}, rel=0.15
    )
    assert by_route == pytest.approx({key: row["p99_ns"] for key, row in routes.items()}, rel=0.15)

"""A service's report opens with a table of its routes, and a worker's with one of its tasks."""

import handmade
import pytest
from helpers import MS, perfzone, python, recorded, strict_json
from rich.cells import cell_len

SERVICE = """
    import asyncio, contextlib

    def request(route, status, queries=0, error=None, method="GET"):
        with contextlib.suppress(BaseException), pz.zone("request", route="(unmatched)"):
            with pz.zone("view"):
                for _ in range(queries):
                    with pz.zone("query"), pz.zone("query"):  # An ORM's, around its driver's.
                        pass
            pz.tag(route=route, method=method, status=status)
            if error:
                raise error

    request("/a", 200, queries=3)
    request("/a", 200, queries=4)
    request("/a", 404)
    request("/a", 503)
    request("/a", 500, error=KeyError)
    request("/a", 200, error=KeyError)
    request("/a", 499, error=asyncio.CancelledError)
    if not os.fork():
        request("/a", 200, queries=1)
        request("/a", 201, method="POST")
        os._exit(0)
    os.wait()
    with pz.zone("query"):
        pass
"""


def serve(file, requests, zone="request"):
    """Each of the requests is its duration in ms and its tags. They begin a second apart."""
    thread = file.thread()
    for at, (ms, tags) in enumerate(requests):
        thread.begin(zone, at * 1000 * MS)
        for key, value in tags.items():
            thread.tag(key, value)
        thread.end(thread.now + ms * MS)
    return file


def routes_of(rec, *keys, **options):
    return [tuple(map(route.get, keys)) for route in rec.report(**options).as_dict()["routes"]]


def test_outcomes_and_queries_are_counted_over_all_processes():
    rec = recorded(SERVICE)
    keys = "method", "route", "calls", "errors", "client_errors", "cancelled", "queries"
    assert sorted(routes_of(rec, *keys)) == [
        ("GET", "/a", 8, 3, 1, 1, 8),
        ("POST", "/a", 1, 0, 0, 0, 0),
    ]
    assert routes_of(rec, *keys, where="status=200") == [("GET", "/a", 4, 1, 0, 0, 8)]
    lines = perfzone("report", "rec", "--sort", "calls").stdout.splitlines()
    assert " ".join(lines[2].split()) == "route calls errors 4xx 499 total p50 p99 max queries"
    assert lines[3].split()[:6] + lines[3].split()[-1:] == ["GET", "/a", "8", "3", "1", "1", "1"]


def test_the_times_are_each_routes_own_and_the_costliest_comes_first():
    requests = [(ms, {"route": "/many"}) for ms in range(1, 201)]
    rec = serve(handmade.File(), [(900, {"route": "/one"}), (5, {}), *requests]).load()
    many, one, unnamed = rec.report().as_dict()["routes"]
    assert many == {
        "route": "/many",
        "method": None,
        "calls": 200,
        "errors": 0,
        "cancelled": 0,
        "total_ns": 20_100 * MS,
        "max_ns": 200 * MS,
        "queries": None,
        "queried_calls": None,
        "client_errors": None,
        "p50_ns": pytest.approx(100 * MS, rel=0.008),
        "p99_ns": pytest.approx(198 * MS, rel=0.008),
    }
    assert (one["route"], one["p50_ns"], unnamed["route"]) == ("/one", 900 * MS, "(no route)")
    assert routes_of(rec, "route", sort="p99") == [("/one",), ("/many",), ("(no route)",)]
    # The recording began at the Unix time 1e9.
    assert routes_of(rec, "route", "calls", since="1000000102") == [("/many", 100)]


def test_tasks_have_their_waits_in_the_queue():
    tasks = [(ms, {"task": "mail.send", "queue_wait_ns": 10 * ms * MS}) for ms in (1, 2, 3)]
    rec = serve(handmade.File(), [*tasks, (1, {"task": "tidy"})], "task").load()
    report = rec.report()
    send, tidy = report.as_dict()["tasks"]
    assert (send["task"], send["total_ns"], send["wait_p99_ns"]) == ("mail.send", 6 * MS, 30 * MS)
    assert send["wait_p50_ns"] == pytest.approx(20 * MS, rel=0.008)
    assert tidy["wait_p50_ns"] is None
    assert str(report).splitlines()[4].split()[-2:] == ["-", "-"]
    assert not report.as_dict()["routes"]


def test_any_number_of_routes_gives_a_short_narrow_table_that_adds_up():
    hostile = "/\x1b[2J\n<script>" + "長" * 300
    rec = recorded(f"""
        for route in [{hostile!r}] * 9 + [f"/item/{{number}}" for number in range(5000)]:
            with pz.zone("request", route=route, method="GET", status=200):
                pass
    """)
    calls = dict(routes_of(rec, "route", "calls"))
    assert (sum(calls.values()), calls["(other routes)"]) == (5009, 905)
    table = str(rec.report(sort="calls")).split("\n\n")[1].splitlines()
    assert len(table) < 25
    assert max(map(cell_len, table)) <= 80
    assert all(line.isprintable() for line in table)
    assert [line.split()[:3] for line in table if "more)" in line] == [["(4,082", "more)", "4,082"]]
    assert str(rec.report(min_ms=0)).count("GET /item/") == 4095
    assert "<script>" not in rec.report(sort="calls")._repr_html_()


def test_the_page_opens_with_the_table():
    serve(handmade.File(), [(7, {"route": "/a", "method": "PUT"})]).load()
    page = perfzone("report", "handmade", "--format", "html").stdout
    data = page[page.index('{"name":"handmade"') :].partition("</script>")[0]
    card = next(each for each in strict_json(data)["tabs"][0]["blocks"] if each["kind"] == "card")
    (row,) = card["blocks"][0]["rows"]
    assert (card["title"], row["name"], row["cells"][2]) == ("Requests", "PUT /a", ["7.00ms"])


def test_past_the_size_limit_every_route_keeps_its_totals():
    source = """
        for number in range(60_000):
            with pz.zone("request", method="GET"):
                pz.tag(route=f"/{number % 3}", status=500 if number % 1000 == 0 else 200)
                with pz.zone("query"):
                    pass
            with pz.zone("task", task=f"name {number % 300}"):
                pass
    """
    report = recorded(source, env={"PERFZONE_MAX_SIZE": "1M"}).report().as_dict()
    assert report["retained_calls"] < 60_000
    routes = {(each["route"], each["calls"], each["errors"]) for each in report["routes"]}
    assert routes == {(f"/{number}", 20_000, 20) for number in range(3)}
    request = next(zone for zone in report["zones"] if zone["name"] == "request")
    assert sum(each["total_ns"] for each in report["routes"]) == request["total_ns"]
    assert all(each["queries"] == each["queried_calls"] < 20_000 for each in report["routes"])
    assert "The queries of each route are those of" in " ".join(report["notes"])

    tasks = {each["task"]: each["calls"] for each in report["tasks"]}
    assert sum(tasks.values()) == 60_000
    assert tasks["name 127"] == 200
    assert tasks["name 128"] < 200 < tasks["(other tasks)"]
    assert "are in (other tasks)" in " ".join(report["notes"])


def test_the_hints_are_about_requests_though_another_zone_has_a_longer_tail():
    file = serve(handmade.File(), [(ms, {"route": "/a"}) for ms in range(1, 30)])
    serve(file, [(30 * ms, {}) for ms in range(1, 30)], "redis").load()
    assert perfzone("report", "handmade").stdout.endswith("\n  perfzone explain handmade request\n")


def test_requests_with_no_route_get_no_table():
    report = serve(handmade.File(), [(1, {"status": 200})]).load().report()
    assert report.as_dict()["routes"] == []
    assert str(report).splitlines()[2].startswith("zone")


def test_the_table_needs_no_numpy():
    serve(handmade.File(), [(1, {"route": "/a"})]).load()
    source = "print('/a' in str(pz.load('handmade').report()), 'numpy' in sys.modules)"
    assert python(source).stdout == "True False\n"


def test_a_query_counts_however_far_from_its_request_it_was_spawned():
    """Each task's records come after those of its spawner, which has ended by then."""
    file = handmade.File()
    first, second, third = file.thread(), file.thread(), file.thread()
    first.begin("request", 0)
    first.tag("route", "/a")
    view = first.call("view", 1, 2)
    first.end(3)
    second.task(file.task(spawner=view))
    second.call("query", 4, 5)
    helper = second.call("helper", 5, 6)
    third.task(file.task(spawner=helper))
    third.call("query", 7, 8)
    third.call("query", 8, 9)
    third.task(None)
    third.call("query", 9, 10)
    assert routes_of(file.load(), "calls", "queries") == [(1, 3)]

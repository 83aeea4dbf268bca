"""What each form of --where chooses."""

import pytest
from handmade import File
from helpers import MS, error_line, perfzone

import perfzone as pz

REQUESTS = [
    {"route": "/api/items", "status": 200, "wait_ns": 5 * MS},
    {"route": "/api/users", "status": 404, "wait_ns": 50 * MS},
    {"route": "/items/[id]", "status": 500},
    {"route": "/items/i", "status": 503},
    {"route": r"^files/(?P<path>.*)$", "status": 200, "a<b": 1, "wow!": "x=y"},
    {"route": "a*b", "big": 2**62 + 1},
    {"route": "axb", "big": 2**62},
]


@pytest.fixture
def service():
    """Request N takes 10 (N + 1) ms, of which its query takes 10 - N. One zone is around them."""
    file = File()
    thread = file.thread()
    thread.begin("serve", 0)
    for number, tags in enumerate(REQUESTS):
        at = (number + 1) * 100 * MS
        thread.begin("request", at)
        thread.begin("query", at)
        thread.tag("n", number)
        thread.end(at + (10 - number) * MS)
        for key, value in {**tags, "n": number}.items():
            thread.tag(key, value)
        thread.end(at + 10 * (number + 1) * MS)
    thread.end(1000 * MS)
    return file.load()


@pytest.mark.parametrize(
    ("where", "numbers"),
    [
        ("status=200", [0, 4]),
        ("status==200", [0, 4]),
        ("status!=200", [1, 2, 3]),
        ("status!=418", [0, 1, 2, 3, 4]),
        ("status>=500", [2, 3]),
        ("status > 500", [3]),
        ("status<404", [0, 4]),
        ("status<=404.5", [0, 1, 4]),
        ("status=5*", [2, 3]),
        ("status=5xx", [2, 3]),
        ("status=?0?", [0, 1, 2, 3, 4]),
        ("status>=600", []),
        ("status=6*", []),
        (["status>=400", "status<503"], [1, 2]),
        ("route=/api/*", [0, 1]),
        ("route!=/api/*", [2, 3, 4, 5, 6]),
        ("route=/items/[id]", [2]),
        ("route=/items/[id]*", [2]),
        (r"route=^files/(?P<path>.*)$", [4]),
        ("route=a*b", [5]),
        ("route=a?b", [5, 6]),
        ({"route": "a*b"}, [5]),
        ("a<b=1", [4]),
        ("a<b>=1", [4]),
        ("wow!=x=y", [4]),
        (f"big>{2**62}", [5]),
        ("wait_ns>10ms", [1]),
        ("duration>50ms", [5, 6]),
        ("duration<=0.01s", [0]),
        ("pid=42", list(range(7))),
        ("pid!=42", []),
    ],
)
def test_a_condition_chooses_requests_with_what_is_inside_them(service, where, numbers):
    assert service.calls("request", where=where)["tag.n"].to_pylist() == numbers
    report = service.report(where=where).as_dict()
    calls = {node["name"]: node["calls"] for node in report["flat"]}
    assert calls.get("request", 0) == calls.get("query", 0) == len(numbers)
    assert service.explain("request", where=where).as_dict()["calls"] == len(numbers)


def test_the_duration_is_that_of_the_zone_that_is_named(service):
    assert service.calls("query", where="duration>8ms")["tag.n"].to_pylist() == [0, 1]
    assert service.explain("query", where="duration>8ms").as_dict()["calls"] == 2


def test_chosen_calls_are_the_very_rows_of_the_whole_table(service):
    whole = {call["call_id"]: call for call in service.calls().to_pylist()}
    chosen = service.calls(where="status=404").to_pylist()
    assert [call["name"] for call in chosen] == ["request", "query"]
    for call in chosen:
        assert call.items() <= whole[call["call_id"]].items()


def test_a_tag_takes_the_place_of_a_field_and_text_that_spells_a_number_is_one():
    with pz.record() as rec:
        for value in (3, "7", "none", 9.5):
            with pz.zone("work", duration=1, pid=value):
                pass
    assert rec.calls(where=["pid>5", "duration=1"])["tag.pid"].to_pylist() == ["7", "9.5"]


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ("status", "in quotes, since the shell takes < and >"),
        ("stauts>=500", "no call has the tag 'stauts'; did you mean 'status'?"),
        ("route=/api/item", "no call has route=/api/item; did you mean '/api/items'"),
        ("status=418", "no call has status=418"),
        ("status>=high", "status must be compared with a number, not 'high'"),
        ("route>/a", "'route' is not a number"),
        ("duration>100", "duration must be compared with a time"),
        ("duration=10ms", "duration takes <, <=, > or >="),
        ("pid=7", "no call has pid=7; there is '42'"),
    ],
)
def test_a_mistake_is_named(service, where, words):
    assert words in error_line(perfzone("report", "handmade", "--where", where, status=2))


def test_a_mapping_has_no_wildcards(service):
    with pytest.raises(ValueError, match=r"no call has route=/api/\*"):
        service.calls(where={"route": "/api/*"})

"""--where, --by and --per, against a model of random recordings, and with very many values."""

import collections
import fnmatch
import resource
import signal

import pytest
from handmade import TASK_CALL, File
from handmade_spawns import paths
from handmade_tagged import KEYS, write_tagged
from helpers import MS, PERFZONE, error_line, python, run

import perfzone as pz

SEEDS = range(4)


def has(key, test):
    return lambda call: call.tag(key) is not None and test(call.tag(key))


def unit_has(test):
    return lambda call: call.unit().duration_ns is not None and test(call.unit())


CONDITIONS = {
    "route=/a": has("route", lambda route: route == "/a"),
    "route=/api/*": has("route", lambda route: fnmatch.fnmatch(route, "/api/*")),
    "route!=/b": has("route", lambda route: route != "/b"),
    "user=user 1?": has("user", lambda user: len(user) == 7 and user[5] == "1"),
    "status=5xx": has("status", lambda status: status >= 500),
    "size<50.5": has("size", lambda size: size < 50.5),
    "rows>=4": has("rows", lambda rows: rows >= 4),
    "hit=true": has("hit", bool),
    "mixed=1": has("mixed", lambda mixed: str(mixed) == "1"),
    "mixed>2": has("mixed", lambda mixed: mixed in (2.5, 70)),
    "duration>3ms": unit_has(lambda unit: unit.duration_ns > 3 * MS),
    "page-faults=2": unit_has(lambda unit: unit.faults == 2),
    "pid=42": lambda call: call.pid == 42,
}


def totals(calls):
    found = collections.defaultdict(lambda: [0, 0, 0])
    for call in calls:
        found[call.zone][call.duration_ns is None] += 1
        found[call.zone][2] += call.self_ns
    return dict(found)


def totals_in(nodes):
    return {
        node["name"]: [node["calls"], node["unfinished"], node["self_ns"] or 0] for node in nodes
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_conditions_choose_what_the_model_does(seed):
    calls, rec = write_tagged("tagged", seed), pz.load("tagged")
    texts = list(CONDITIONS)
    for where in [*([text] for text in texts), texts[2::4], texts[4::6]]:
        chosen = [call for call in calls if all(CONDITIONS[text](call) for text in where)]
        assert totals_in(rec.report(where=where).as_dict()["flat"]) == totals(chosen), where

    listed = rec.calls(where="status=5xx").select(["pid", "start_ns"]).to_pylist()
    expected = {(call.pid, call.start_ns) for call in calls if CONDITIONS["status=5xx"](call)}
    assert {tuple(row.values()) for row in listed} == expected


def groups_of(calls, key):
    """By name, in the order in which they are shown."""
    by_value = collections.defaultdict(list)
    for call in calls:
        if (value := call.tag(key)) is not None:
            by_value[float(value) if key == "size" else value].append(call)
    if key in ("size", "rows") and len(by_value) > 12:
        ordered = sorted(value for value, members in by_value.items() for _ in members)
        bounds = sorted({ordered[len(ordered) * part // 5] for part in range(5)})
        ranges = (
            [value for value in sorted(by_value) if low <= value < high]
            for low, high in zip(bounds, [*bounds[1:], float("inf")], strict=True)
        )
        return {
            f"{each[0]:g} to {each[-1]:g}": [call for value in each for call in by_value[value]]
            for each in ranges
        }
    by_name = collections.defaultdict(list)
    for value, members in by_value.items():
        by_name[str(value)] += members
    costliest = sorted(by_name, key=lambda name: -sum(call.self_ns for call in by_name[name]))
    groups = {name: by_name[name] for name in costliest[:12]}
    if others := [call for name in costliest[12:] for call in by_name[name]]:
        groups["(other values)"] = others
    return groups


@pytest.mark.parametrize("seed", SEEDS)
def test_groups_are_those_of_the_model(seed):
    calls, rec = write_tagged("tagged", seed), pz.load("tagged")
    for key, where in [*((key, None) for key in KEYS), ("user", "rows>=4"), ("size", "pid=42")]:
        chosen = filter(CONDITIONS.get(where), calls)
        expected = [(name, totals(each)) for name, each in groups_of(chosen, key).items()]
        groups = rec.report(by=key, where=where).as_dict()["groups"]
        assert [(group["value"], totals_in(group["flat"])) for group in groups] == expected, key


@pytest.mark.parametrize("seed", SEEDS)
def test_items_are_the_calls_own(seed):
    calls, rec = write_tagged("tagged", seed), pz.load("tagged")

    def is_outermost(call):
        """Recursion counts once, but a zone that spawns itself is not recursion."""
        return all(each.zone != call.zone or not each.duration_ns for each in call.parents())

    finished = [call for call in calls if call.duration_ns and is_outermost(call)]
    for node in rec.report(per="rows").as_dict()["flat"]:
        items = [call.own("rows") or 0 for call in finished if call.zone == node["name"]]
        assert node["per_item"]["items"] == sum(items)


def test_a_job_that_threads_hand_back_and_forth_keeps_its_tag_and_its_tree():
    file = File()
    threads = [file.thread(), file.thread()]
    threads[1].begin("start", 0)
    threads[1].tag("job", "a")
    spawner = threads[1].stack[-1]
    threads[1].end(1)
    for hop in range(120):
        thread = threads[hop % 2]
        thread.task(file.task(spawner))
        thread.begin(TASK_CALL, 10 + 2 * hop)
        spawner = thread.call("hop", 10 + 2 * hop, 11 + 2 * hop)
        thread.end(11 + 2 * hop)
    rec = file.load()
    (group,) = rec.report(by="job").as_dict()["groups"]
    assert paths(group["zones"]) == paths(rec.report().as_dict()["zones"])
    assert len(rec.calls("hop", where="job=a")) == 120


# ---- More values than a survey follows, and more labels than memory keeps ----

MANY = 50_000


@pytest.fixture
def many():
    with pz.record("many") as rec:
        for number in range(MANY):
            with pz.zone("outer", id=f"call {number}", n=number), pz.zone("inner"):
                pass
    return rec


def calls_in(group):
    return {node["name"]: node["calls"] for node in group["flat"] if not node["automatic"]}


def test_of_values_that_all_differ_the_slowest_have_tables(many):
    report = many.report(by="id").as_dict()
    *shown, others = report["groups"]
    calls = many.calls("outer").sort_by([("duration_ns", "descending")])
    durations_ns = dict(zip(*calls.select(["tag.id", "duration_ns"]).to_pydict().values()))  # noqa: B905
    assert [durations_ns[group["value"]] for group in shown] == list(durations_ns.values())[:12]
    assert calls_in(others) == {"outer": MANY - 12, "inner": MANY - 12}
    assert any("too many values of id" in note for note in report["notes"])


def test_ranges_of_very_many_numbers_have_just_the_calls_that_their_names_say(many):
    groups = many.report(by="n").as_dict()["groups"]
    ends = [tuple(map(int, group["value"].split(" to "))) for group in groups]
    assert [low for low, _ in ends] == [0, *(high + 1 for _, high in ends[:-1])]
    for (low, high), group in zip(ends, groups, strict=True):
        assert calls_in(group) == {"outer": high + 1 - low, "inner": high + 1 - low}
        assert high - low == pytest.approx(MANY / 5, rel=0.05)
    assert ends[-1][1] == MANY - 1


def test_any_of_very_many_values_can_be_chosen(many):
    for where, count in {
        "id=call 20000": 1,
        "id=call 2000?": 10,
        "n=20000": 1,
        "n<777": 777,
    }.items():
        assert calls_in(many.report(where=where).as_dict()) == {"outer": count, "inner": count}
    with pytest.raises(ValueError, match="no call has n=-1"):
        many.report(where="n=-1")


def test_labels_come_back_from_the_temporary_file_and_a_full_disk_is_an_error():
    python("""
        import perfzone as pz
        with pz.record("large"), pz.zone("main"):
            for number in range(2_700_000):
                with pz.zone("step", k=number % 3):
                    pass
            pz.tag(k=7)
    """)
    groups = pz.load("large").report(by="k").as_dict()["groups"]
    found = {group["value"]: calls_in(group) for group in groups}
    assert found == {"7": {"main": 1}} | {k: {"step": 900_000} for k in "012"}

    def allow_only_small_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    command = [*PERFZONE, "report", "large", "--by", "k"]
    refusal = error_line(run(command, status=2, preexec_fn=allow_only_small_files))
    assert "set TMPDIR to a directory with room" in refusal

"""All that programs may rely on is listed in surface.toml. It may grow, and must never shrink."""

import collections
import inspect
import json
import re
import tomllib
from pathlib import Path

import handmade_allocations
import handmade_culprits
import handmade_history
import handmade_service
import handmade_stragglers
import jobs
import pytest
import sampled_steps
from helpers import PACKAGE, ROOT, compiled, perfzone, python, run
from released import unpacked

import perfzone as pz
from perfzone import cli
from perfzone.analysis.compare.model import Origin
from perfzone.analysis.frames.rows import FrameRow
from perfzone.recording.names import SAMPLE_WEIGHT

LISTED = tomllib.loads(Path(__file__).with_name("surface.toml").read_text())
# JSON objects whose keys are the user's own names.
NAMED_BY_USER = """
changes counters cpus event_names events overhead ratio_reasons ratios sources tags zone_cost_ns"""


def listed(section):
    return {owner: set(words.split()) for owner, words in LISTED[section].items()}


def parameters(function):
    """Those that go by position alone are numbered, as their names do not matter."""
    found = inspect.signature(function).parameters.values()
    return {
        {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**", each.KEYWORD_ONLY: each.name}.get(
            each.kind, f"{at}" if each.kind == each.POSITIONAL_ONLY else f"{at}:{each.name}"
        )
        for at, each in enumerate(found)
        if each.name != "self"
    }


def python_names():
    found = {"FrameRow": set(FrameRow._fields)}
    for name in pz.__all__:
        thing = getattr(pz, name)
        if not inspect.isclass(thing):
            found[name] = parameters(thing)
            continue
        members = [each for each in dir(thing) if each not in dir(Exception) and each[0] != "_"]
        found[name] = {each for each in members if not callable(getattr(thing, each))}
        for method in set(members) - found[name]:
            found[f"{name}.{method}"] = parameters(getattr(thing, method))
    found["Bench"] |= {name for name in vars(pz.Bench(None, 0, 0, {})) if name[0] != "_"}
    constructed = "Counters", "WSGIMiddleware", "ASGIMiddleware"
    return found | {f"{name}()": parameters(getattr(pz, name)) for name in constructed}


def flags():
    found, app = {}, cli._app()
    for command in cli._COMMANDS:
        options = app[command].assemble_argument_collection(default_parameter=app.default_parameter)
        found[command] = {name for each in options for name in each.names if name[0] == "-"}
        found[command] |= {
            f"{each.name}={choice}" for each in options for choice in each.get_choices() or ()
        }
    return found


def variables():
    sources = [*(ROOT / "native").rglob("*.c"), *(ROOT / "src").rglob("*.py")]
    pattern = r"\b(?:PERFZONE_|HOOKS_|IREE_HOOK_|PERF_EVENT_NAM|PERF_GROUP_S)[A-Z_]+\b"
    return {"read": {name for file in sources for name in re.findall(pattern, file.read_text())}}


def symbols():
    listing = run(["nm", "--dynamic", "--defined-only", PACKAGE / "lib/libperfzone.so"]).stdout
    names = {line.split()[-1] for line in listing.splitlines()}
    return {"libperfzone": {name for name in names if not name.startswith("pz_private_")}}


def sizes():
    types = [each.partition("=")[0] for each in listed("sizes")["bytes"]]
    lines = (f'printf("{name}=%zu ", sizeof({name}));' for name in types)
    source = "#include <perfzone.h>\n#include <stdio.h>\nint main(void) { " + "".join(lines) + " }"
    return {"bytes": set(run([compiled(source, link=False)]).stdout.split())}


def add_keys(found, owner, value):
    if isinstance(value, list):
        for item in value:
            add_keys(found, owner, item)
    elif isinstance(value, dict):
        found[owner] |= value.keys()
        for key, item in value.items():
            is_named = key in NAMED_BY_USER.split() and isinstance(item, dict)
            part = "zones" if key in ("children", "flat") else key
            add_keys(found, f"{owner.split('.')[0]}.{part}", [*item.values()] if is_named else item)


def record_a_deploy():
    """The new version has a query in every request, and a burst of errors."""
    handmade_service.record(handmade_service.requests(1), "old")
    calls = handmade_service.requests(2)
    for call in calls:
        call.inside = [("query", {"statement": "SELECT ?"}, 5)]
    for call in calls[300:330]:
        call.ms, call.tags["status"] = 40, 500
    handmade_service.record(calls, "new")


def json_keys():
    rec, found = unpacked(1), collections.defaultdict(set)
    commands = [
        "report released --by-thread",
        "report released --by cached --per pages",
        "explain released step --by cached --by-thread",
        "explain released step --per pages",
        "explain handmade step",
        "report handmade --lines",
        "report service",
        "show service --slowest task",
        "show handmade",
        "show released",
        "show withheld",
        "frames released --budget 1ms",
        "ranks released",
        "ranks job",
        "compare released again",
        "compare old new --by route",
        "explain new request",
        "explain withheld step",
        "explain stragglers step",
        "frames withheld",
        "explain allocating step",
        "report allocating --lines",
        "stat -e task-clock -o stat.json -- true",
        "events task-clock --all",
        "doctor",
    ]
    jobs.write_job([[10, 40]] * 3)
    Path("rec").rename("job")
    handmade_allocations.record_large_temporaries().path.rename("allocating")
    handmade_culprits.record(handmade_culprits.RIVAL, with_frames=True).path.rename("withheld")
    sampled_steps.Program(lambda slow: slow.wait(9, ["a.py:1 f"], "lock", holder=(7, ["b.py:1 g"])))
    with pz.record("service"), pz.zone("request", route="/"), pz.zone("task", task="mail"):
        pass
    handmade_stragglers.record(handmade_stragglers.slow_read)
    record_a_deploy()
    Path("again").mkdir()
    for file in rec.path.iterdir():
        Path("again", file.name).write_bytes(file.read_bytes())
    for name, *arguments in map(str.split, commands):
        printed = perfzone(name, "--format", "json", *arguments, status=None).stdout
        add_keys(found, name, json.loads(printed or Path("stat.json").read_text()))
    with pz.record("paused"):
        printed = perfzone("ctl", "paused", "stop", "--format", "json").stdout
    add_keys(found, "ctl", json.loads(printed))
    add_keys(found, "report", pz.load("paused").report().as_dict())
    periods, _ = handmade_history.fold_at(
        handmade_history.shop(6, [3]).contents("shop/0.pzr"), [None]
    )
    add_keys(found, "report", handmade_history.as_service(periods).report().as_dict())
    found["compare.origin"] = set(Origin.__annotations__)  # Those recordings do not give it.
    return {**found, "calls()": {*rec.calls().column_names, SAMPLE_WEIGHT}}


SECTIONS = [python_names, flags, variables, symbols, sizes, json_keys]


@pytest.mark.unsanitized
@pytest.mark.parametrize("section", SECTIONS)
def test_the_surface_is_what_is_listed(section):
    assert section() == listed(section.__name__)


def test_nothing_else_in_the_package_looks_public():
    source = "import perfzone; print(*(name for name in dir(perfzone) if name[0] != '_'))"
    assert set(python(source).stdout.split()) == {*pz.__all__, "load_ipython_extension"}

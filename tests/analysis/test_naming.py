"""A zone's name means the same to every command, option and function that takes one."""

import json
import random
import shutil
import sys

import handmade
import pytest
from helpers import (
    MS,
    PERFZONE,
    compiled,
    flat,
    perfzone,
    recorded,
    run,
    script,
    support_program,
    warnings_of,
)
from simulator_markers import MARKERS

import perfzone as pz
from perfzone.analysis.naming import describe_misfits, find_zone, find_zones, spelling
from perfzone.recording.names import ZoneKey, label_zones

ASCII_LOCALE = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def cpu(name):
    return ZoneKey(name, gpu=False, automatic=False)


def gpu(name):
    return ZoneKey(name, gpu=True, automatic=False)


COLLECTOR = ZoneKey("gc", gpu=False, automatic=True)


@pytest.fixture
def job():
    """Two ranks, and a copy of them. Each has 3 calls of every zone, and two zones named load."""
    for rank in range(2):
        file = handmade.File()
        file.properties.append(f"rank={rank} 2")
        thread = file.thread()
        for at, name in enumerate(["app:step", "app:caf\xe9", "disk:load", "net:load"] * 3):
            thread.call(name, (2 * at + 1) * MS, (2 * at + 2) * MS)
        file.write(f"rec/{rank}.pzr")
    shutil.copytree("rec", "copy")
    return pz.load("rec")


# Each gives the arguments that name a zone, and the status for a name that fits none or several.
COMMANDS = {
    "explain": (lambda name: ["explain", "rec", name, "--format=json"], 2),
    "check": (lambda name: ["check", "rec", f"{name}: calls == 6"], 3),
    "export": (lambda name: ["export", "rec", "--format=csv", "--zone", name], 2),
    "ranks": (lambda name: ["ranks", "rec", "--format=json", "--wait", name], 2),
    "compare": (lambda name: ["compare", "rec", "copy", "--format=json", "--gate", name], 2),
}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_takes_a_short_name_and_refuses_a_doubtful_one(job, command):
    arguments, status = COMMANDS[command]
    in_full = perfzone(*arguments("app:step"), status=None)
    short = perfzone(*arguments("step"), status=None)
    assert not short.stderr
    assert short.returncode == in_full.returncode
    assert short.stdout.replace("app:", "") == in_full.stdout.replace("app:", "")
    for name, words in {"load": "'disk:load', 'net:load'", "stpe": "mean 'app:step'"}.items():
        refused = perfzone(*arguments(name), status=status)
        assert words in " ".join((refused.stdout + refused.stderr).split())


def test_wait_and_gate_choose_just_the_zones_that_they_name(job):
    ranks = json.loads(perfzone("ranks", "rec", "--format=json", "--wait", "lo*").stdout)
    assert {zone["name"] for zone in ranks["zones"] if zone["waiting"]} == {"disk:load", "net:load"}
    gate = "--format=json", "--fail-above=5%", "--gate=step"
    compared = json.loads(perfzone("compare", "rec", "copy", *gate, status=3).stdout)
    assert [zone["name"] for zone in compared["zones"] if zone["outcome"]] == ["app:step"]


def test_calls_takes_a_short_name_and_is_never_empty_in_silence(job):
    assert job.calls("step")["name"].to_pylist() == ["app:step"] * 6
    with pytest.raises(ValueError, match="several zones; choose from 'disk:load', 'net:load'"):
        job.calls("load")
    with pytest.warns(RuntimeWarning, match="did you mean 'app:step'"):
        assert job.calls("stpe").schema == job.calls().schema


@pytest.mark.unsanitized
def test_names_beyond_ascii_work_in_an_ascii_locale():
    program = script(r"""
        for name in "app:caf\xe9", "app:na\xefve", "other":
            with pz.zone(name, **{"cl\xe9": "\xe9t\xe9"}):
                pass
        """)
    only = "--only", "caf\xe9", "--only", "na?ve", "--skip-start", "0\xb5s"
    ran = run([*PERFZONE, "run", "-o", "rec", *only, program], env=ASCII_LOCALE)
    assert "matched no zone" not in ran.stderr
    assert flat(pz.load("rec")).keys() == {"app:caf\xe9", "app:na\xefve"}
    run([*PERFZONE, "check", "rec", "caf\xe9: max < 9e9\xb5s"], env=ASCII_LOCALE)
    run([*PERFZONE, "report", "rec", "--where", "cl\xe9=\xe9t\xe9"], env=ASCII_LOCALE)
    source = r"""
        with pz.record("own", only="caf\xe9"), pz.zone("caf\xe9"), pz.zone("other"):
            pass
        """
    run([sys.executable, script(source)], env=ASCII_LOCALE)
    assert flat(pz.load("own")).keys() == {"caf\xe9"}


def test_only_says_which_patterns_fitted_nothing_and_which_names_fitted_several():
    source = """
        for name in "disk:load", "net:load", "app:parse", "map<int,int>", "other":
            with pz.zone(name):
                pass
        """
    rec = recorded(source, env={"PERFZONE_ONLY": "load,prase,map<int,int>"})
    assert flat(rec).keys() == {"disk:load", "net:load", "map<int,int>"}
    assert warnings_of(rec) == [
        "--only 'load' fits several zones, and took them all: 'disk:load', 'net:load'",
        "--only 'prase' matched no zone; near it: app:parse",
    ]


@pytest.mark.unsanitized
def test_roi_takes_a_short_name_in_a_c_program():
    program = compiled("""
        #include <perfzone.h>
        #include <signal.h>
        static void relax(void) { PZ_ZONE("solver::relax"); }
        static void unrelax(void) { PZ_ZONE("solver::unrelax"); }
        int main(void) {
            signal(SIGUSR1, SIG_IGN);
            relax(), unrelax();  /* Single-stepping their first calls would be slow. */
            raise(SIGUSR1);
            relax(), unrelax();
            raise(SIGUSR1);
        }
        """)
    options = "--simulator", "sniper", "--roi", "relax", "-e", "none"
    result = perfzone("run", *options, "--", support_program("marker_tracer.c"), program)
    begin, end = MARKERS["sniper"]
    assert result.stdout.splitlines() == [*begin, *end]
    assert "--roi" not in result.stderr


def test_the_recorder_and_the_readers_agree_on_what_a_pattern_fits():
    names = ["run", "m:run", "n::run", "m:C.run", "gpu:up", "\xe9t\xe9", "a[0]"]
    patterns = ["run", "r*", "m:*", "C.run", "up", "gpu:up", "gpu:d*", "g*", "?t?", "[^m]*n"]
    patterns += ["a[0]", "[\xe0-\xea]t*", "un", "*:run", "down"]
    for pattern in patterns:
        with pz.record(only=pattern) as rec:
            for name in names:
                with pz.zone(name):
                    pass
            pz.add_gpu_zone("down", 0, 10)
        expected = {
            key.name
            for key in [*map(cpu, names), gpu("down")]
            if not any(describe_misfits("--only", pattern, [key]))
        }
        assert flat(rec).keys() == expected, pattern
        assert bool(expected) == (pattern != "un"), pattern


@pytest.mark.parametrize(
    ("text", "among", "meant"),
    [
        ("step", [cpu("m:step"), cpu("step")], cpu("step")),
        ("step", [cpu("m:step"), cpu("m:step")], cpu("m:step")),
        ("a\\nb", [cpu("m:a\nb")], cpu("m:a\nb")),
        ("up", [gpu("up"), cpu("up")], cpu("up")),
        ("gpu:up", [gpu("up"), cpu("up")], gpu("up")),
        ("gpu:up", [gpu("up"), cpu("gpu:up")], cpu("gpu:up")),
        ("up", [gpu("up"), cpu("gpu:up")], gpu("up")),
        ("gc", [COLLECTOR], COLLECTOR),
        ("automatic:gc", [COLLECTOR], COLLECTOR),
        ("gc", [COLLECTOR, gpu("gc")], gpu("gc")),
    ],
)
def test_which_zone_a_name_means(text, among, meant):
    assert find_zone(text, among) == find_zone(text, among[::-1]) == meant


def test_wildcards_reach_short_names_only_if_they_fit_no_full_one():
    zones = [cpu("step"), cpu("m:stop"), gpu("draw")]
    assert find_zones("--gate", ["st*"], zones) == [cpu("step")]
    assert find_zones("--gate", ["sto*", "gpu:*"], zones) == [cpu("m:stop"), gpu("draw")]
    with pytest.raises(ValueError, match=r"no zone 'g\*' was recorded for --gate"):
        find_zones("--gate", ["g*"], zones)


def test_every_zone_has_a_spelling_and_a_label_that_find_it():
    names = ["gc", "gpu:gc", "automatic:gc", "x", "gpu:x", "gpu:gpu:x"]
    zones = [*map(cpu, names), *map(gpu, names), COLLECTOR]
    chance = random.Random(0)
    for _ in range(200):
        among = chance.sample(zones, chance.randint(1, len(zones)))
        for zone, label in label_zones(among).items():
            assert find_zone(label, among) == find_zone(spelling(zone, among), among) == zone

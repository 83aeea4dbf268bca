"""Programs linked with -static, as a simulator that emulates system calls wants them."""

import json
import os
import resource
import shlex
import signal
from pathlib import Path

import pytest
from helpers import ROOT, outline, perfzone, run, support_program
from simulator_markers import MARKERS

import perfzone as pz

pytestmark = pytest.mark.unsanitized

ZONES = r"""
#include <perfzone.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static void call(const char *name, const char *line)
{
    pz_call open = pz_begin(name);
    pz_tag_int("bytes", write(1, line, strlen(line)));
    pz_end(open);
}

int main(void)
{
    signal(SIGUSR1, SIG_IGN);
    pz_set_thread_name("main");
    pz_set_attr_int("size", 3);
    pz_frame();
    /* The tracer is slow, so the names are made before it starts to step. */
    call("load", "");
    call("solve", "");
    raise(SIGUSR1);
    call("load", "loading\n");
    call("solve", "first\n");
    pz_set_enabled(PZ_CPU_ZONES, false);
    call("solve", "switched off\n");
    pz_set_enabled(PZ_CPU_ZONES, true);
    call("solve", "last\n");
    raise(SIGUSR1);
}
"""


def static(source):
    flags = shlex.split(perfzone("config", "--cflags", "--libs").stdout)
    run(["cc", "-static", source, *flags, "-o", "program"])
    return "./program"


def test_the_chosen_zones_have_markers_with_no_recording_and_only_gem5s_system_calls():
    Path("zones.c").write_text(ZONES)
    command = support_program("marker_tracer.c"), support_program("like_gem5.c"), static("zones.c")
    result = run(command, env={"PERFZONE_SIMULATOR": "gem5", "PERFZONE_ROI": "solve"})
    begin, end = MARKERS["gem5"]
    expected = ["loading", *begin, "first", *end, "switched off", *begin, "last", *end]
    assert result.stdout.splitlines() == expected
    assert not result.stderr
    assert sorted(os.listdir()) == ["program", "zones.c"]


def test_regions_need_only_gem5s_system_calls_but_recording_needs_more():
    program = static(ROOT / "tests/support/marked_regions.c")
    confined = support_program("like_gem5.c"), program
    run(confined, env={"PERFZONE_SIMULATOR": "sniper", "HOOKS_FILENAME": "lines"})
    assert json.loads(Path("lines").read_text())["region_name"] == "region"

    run([program], env={"PERFZONE_OUTPUT": "rec", "HOOKS_FILENAME": "lines"})
    assert outline(pz.load("rec")) == ["main", "main/solve", "main/solve/solve", "main/region"]
    run(
        confined,
        env={"PERFZONE_OUTPUT": "other"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)),
        status=-signal.SIGSYS,
    )

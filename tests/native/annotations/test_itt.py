"""ITT's tasks, from programs that know nothing of perfzone."""

import textwrap

from annotated import (
    annotated,
    annotated_script,
    has_only_wall_time,
    include_flag,
    place_of,
    tags_of,
)
from helpers import MS, compiled, needs, outline, python, row, rows, warnings_of


@needs("ittapi")
def test_the_ittapi_package():
    rec = annotated_script("""\
    import time, ittapi
    early = ittapi.task("outer", domain="made before the tool was loaded")
    ittapi.thread_set_name("chief")
    with early, ittapi.task("inner"), ittapi.event("event"):
        time.sleep(0.02)
    first, second = ittapi.overlapped_task("first"), ittapi.overlapped_task("second")
    first.begin(), second.begin(), first.end(), second.end()
    ittapi.pause()
    with ittapi.task("paused"):
        ittapi.resume()
    with ittapi.task("resumed"):
        pass
    """)
    paths = ["outer", "outer/inner", "outer/inner/event", "first", "first/second", "resumed"]
    assert outline(rec) == paths
    assert row(rec, "event")["duration_ns"] >= 20 * MS
    assert has_only_wall_time(row(rec, "second"))
    outer = row(rec, "outer")
    assert (outer["thread"], place_of(rec, "outer")) == ("chief", "program.py:4")
    assert tags_of(outer) == {"domain": "made before the tool was loaded"}
    assert warnings_of(rec) == []


@needs("ittapi")
def test_a_pause_ends_with_its_recording():
    python("""
    import ittapi
    with pz.record(annotations=True):
        ittapi.pause()
        assert not pz.get_enabled()["cpu"]
    assert pz.get_enabled()["cpu"]
    """)


@needs("torch")
def test_pytorchs_own_itt():
    rec = annotated_script("""
    import torch
    def batches():
        with torch.profiler.record_function("epoch"):
            yield torch.ones(8, 8)
    with torch.autograd.profiler.emit_itt():
        source = batches()
        with torch.profiler.record_function("load"):
            batch = next(source)
        with torch.profiler.record_function("step"):
            batch.mm(batch)
        next(source, None)
    """)
    assert {"load/epoch/aten::ones", "step/aten::mm"} <= set(outline(rec))
    assert has_only_wall_time(row(rec, "epoch"))
    assert warnings_of(rec) == []


# PyTorch ships Intel's header but not its loader. This one has just what the program uses, which is
# the part of ITT that no package calls.
LOADER = r"""
#include <dlfcn.h>
#include <ittnotify.h>
#include <pthread.h>
#include <stdlib.h>

#define USED(EACH) EACH(domain_create) EACH(string_handle_create) EACH(task_begin) \
    EACH(task_begin_fn) EACH(task_begin_ex) EACH(task_end) EACH(region_begin) EACH(region_end) \
    EACH(marker) EACH(frame_begin_v3) EACH(frame_end_v3) EACH(metadata_add) \
    EACH(metadata_str_add) EACH(metadata_str_add_with_scope) EACH(counter_inc_v3)
#define DEFINE(name) __typeof__(ITTNOTIFY_NAME(name)) ITTNOTIFY_NAME(name);
#define LIST(name) {"__itt_" #name, &ITTNOTIFY_NAME(name), NULL, NULL, -1},
USED(DEFINE)

__attribute__((constructor)) static void load(void)
{
    struct { char *name; void *pointer, *first, *idle; int groups; } list[] = {USED(LIST) {0}};
    struct { long head[7]; pthread_mutex_t mutex; void *middle[3], *list; } global = {.list = list};
    void *tool = dlopen(getenv("INTEL_LIBITTNOTIFY64"), RTLD_LAZY);
    ((void (*)(void *, int))dlsym(tool, "__itt_api_init"))(&global, -1);
}

#define NAME __itt_string_handle_create
"""


def c_program(source):
    source = LOADER + textwrap.dedent(source)
    return compiled(source, include_flag("torch"), "-rdynamic", "-ldl", link=False)


@needs("torch")
def test_metadata_markers_regions_and_functions():
    source = """
    void solve(void) {}
    int main(void)
    {
        __itt_domain *domain = __itt_domain_create("d");
        __itt_id id = __itt_id_make(&id, 1), region = __itt_id_make(&id, 2);
        short shape[] = {-1, 2};
        float scale = 0.5;
        __itt_region_begin(domain, region, __itt_null, NAME("region"));
        __itt_metadata_str_add(domain, region, NAME("phase"), "warm-up", 4);
        __itt_task_begin(domain, id, __itt_null, NAME("task"));
        __itt_metadata_add(domain, id, NAME("scale"), __itt_metadata_float, 1, &scale);
        __itt_metadata_add(domain, __itt_null, NAME("shape"), __itt_metadata_s16, 2, shape);
        __itt_metadata_str_add_with_scope(domain, __itt_scope_task, NAME("mode"), "fast", 0);
        __itt_metadata_str_add(domain, region, NAME("of another"), "", 0);
        __itt_counter_inc_v3(domain, NAME("ignored"));
        __itt_task_begin_ex(domain, NULL, 5, __itt_null, __itt_null, NAME("own clock"));
        __itt_task_end(domain);
        __itt_marker(domain, __itt_null, NAME("marker"), __itt_scope_global);
        __itt_task_begin_fn(domain, __itt_null, __itt_null, solve), __itt_task_end(domain);
        __itt_task_end(domain);
        __itt_region_end(domain, region);
    }
    """
    rec = annotated(c_program(source))
    assert outline(rec) == ["region", "region/task", "region/task/marker", "region/task/solve"]
    assert list(map(tags_of, rows(rec)))[:3] == [
        {"domain": "d", "phase": "warm"},
        {"domain": "d", "scale": 0.5, "shape": "[-1, 2]", "mode": "fast"},
        {"domain": "d", "mark": True},
    ]
    (warning,) = warnings_of(rec)
    assert "their own timestamps" in warning


@needs("torch")
def test_the_first_domains_frames_are_the_recordings():
    source = """
    int main(void)
    {
        __itt_domain *game = __itt_domain_create("game"), *audio = __itt_domain_create("audio");
        for (int frame = 0; frame < 3; frame++) {
            __itt_id id = __itt_id_make(game, frame);
            __itt_frame_begin_v3(game, &id), __itt_frame_begin_v3(game, &id);
            __itt_frame_begin_v3(audio, NULL), __itt_frame_end_v3(audio, NULL);
            __itt_frame_end_v3(game, NULL), __itt_frame_end_v3(game, &id);
        }
    }
    """
    rec = annotated(c_program(source))
    assert outline(rec) == ["game", "game/audio"] * 3
    assert [call["frame"] for call in rows(rec, "game")] == [0, 1, 2]
    assert warnings_of(rec) == []

"""The frames of perfzone.h: raw frames, spans, filters, outputs, and why there are none."""

import errno
import json

import pyarrow.compute as pc
import pytest
from helpers import compiled, perfzone, rows, run, strict_json

import perfzone as pz

PRELUDE = """\
    #include <perfzone.h>
    #include <math.h>
    #include <pthread.h>
    #include <stdio.h>
    #include <stdlib.h>

    __attribute__((unused)) static void show(pz_frame_tree *tree)
    {
        const char *problem = pz_frame_tree_problem(tree);
        printf("%zu frames: %s\\n", tree->frames, problem ? problem : "rows");
        for (const pz_row *row = tree->rows; row < tree->rows + tree->row_count; row++)
            printf("%d %s %g%s\\n", row->depth, row->name, row->calls, row->is_parent ? " +" : "");
        free(tree);
    }
"""


def output_of(source, *arguments, env=None):
    return run([compiled(PRELUDE + source), *arguments], env=env)


def sections(text):
    return [part.strip("\n") for part in text.split("--\n")]


GAME = """
    static void *load(void *unused)
    {
        pz_set_thread_name("loader");
        PZ_ZONE("load");
        return unused;
    }

    /* Frame N has N + 1 calls of "body". The padding makes the threads' blocks fill up. */
    static void play(int frames, int padding)
    {
        pz_set_thread_name("main");
        for (int step = 0; step < frames; step++) {
            int64_t frame = pz_frame();
            PZ_ZONE("update");
            for (int body = 0; body <= step; body++) {
                PZ_ZONE("body");
                for (int at = 0; at < padding; at++) {
                    PZ_ZONE("atom");
                }
            }
            pthread_t loader;
            if (step == frames - 2 && !pthread_create(&loader, NULL, load, NULL))
                pthread_join(loader, NULL);
            uint64_t now = pz_now_ns();
            pz_add_gpu_zone("blur", now + 100, now + 1000100, frame, 1, NULL, PZ_CPU_CLOCK);
            pz_add_gpu_zone("post", now, now + 2000000, frame, 0, NULL, PZ_CPU_CLOCK);
        }
        pz_frame();
    }
"""


@pytest.mark.parametrize("writing", ["mapped", "buffered"])
def test_raw_frames_have_the_calls_that_the_recording_has(writing):
    main = """
    int main(void)
    {
        pz_start_recording("rec", NULL);
        play(8, 900);
        pz_frame_list *list = pz_list_frames(3);
        for (const pz_raw_frame *frame = list->frames; frame < list->frames + list->count; frame++)
            for (int side = PZ_CPU_ZONES; side <= PZ_GPU_ZONES; side++)
                for (size_t at = 0; at < frame->zone_count[side]; at++) {
                    const pz_frame_zone *zone = &frame->zones[side][at];
                    printf("%d %s %s %u %lu %lu\\n", (int)frame->index, zone->name,
                           zone->queue ? zone->queue : list->thread_names[zone->thread],
                           zone->depth, (unsigned long)zone->start_ns, (unsigned long)zone->end_ns);
                }
        return list->problem != NULL;
    }
    """
    printed = output_of(GAME + main, env={"PERFZONE_WRITE": writing}).stdout
    found = [
        (int(frame), name, where, *map(int, numbers))
        for frame, name, where, *numbers in map(str.split, printed.splitlines())
    ]
    places = {"load": "loader", "blur": "Queue", "post": "Queue"}
    expected = [
        (
            call["frame"],
            call["name"],
            places.get(call["name"], "main"),
            call["depth"],
            call["start_ns"],
            call["start_ns"] + call["duration_ns"],
        )
        for call in rows(pz.load("rec"))
        if call["frame"] >= 5
    ]
    assert len(found) == 3 * 3 + (6 + 7 + 8) * 901 + 1
    assert sorted(found) == sorted(expected)
    ends = [(frame, where == "Queue", end) for frame, _, where, _, _, end in found]
    assert ends == sorted(ends)


def test_any_span_is_averaged_from_the_totals_and_from_a_list_alike():
    main = """
    int main(void)
    {
        pz_start_recording(NULL, NULL);
        pz_set_frame_history(5);
        play(8, 0);
        pz_frame_list *list = pz_list_frames(0), span = *list;
        printf("%zu of %zu, from %d\\n", list->count, pz_frame_history(), (int)list->frames->index);
        span.frames += 2, span.count = 2;
        for (pz_side side = PZ_CPU_ZONES; side <= PZ_GPU_ZONES; side++) {
            puts("--"), show(pz_read_frame_span(side, 5, 6));
            puts("--"), show(pz_average_frames(side, &span));
        }
        puts("--");
        puts(pz_frames_json(pz_read_frame_span(PZ_CPU_ZONES, 5, 6),
                            pz_read_frame_span(PZ_GPU_ZONES, 5, 6)));
        puts("--");
        puts(pz_frames_json(pz_average_frames(PZ_CPU_ZONES, &span),
                            pz_average_frames(PZ_GPU_ZONES, &span)));
        puts("--"), printf("%d", (int)pz_thread_index());
        for (char **name = pz_thread_names(); *name; name++)
            printf(" %s", *name);
    }
    """
    size, cpu, listed_cpu, gpu, listed_gpu, totals, listed, threads = sections(
        output_of(GAME + main).stdout
    )
    assert size == "5 of 5, from 3"
    assert cpu == "2 frames: rows\n0 main 1 +\n1 update 1 +\n2 body 6.5\n0 loader 1 +\n1 load 0.5"
    assert gpu == "2 frames: rows\n0 Queue 1 +\n1 post 1 +\n2 blur 1"
    assert (listed_cpu, listed_gpu, listed) == (cpu, gpu, totals)
    assert threads == "0 main loader"


@pytest.mark.parametrize(
    ("depth", "min_ms", "order", "sort"),
    [(8, 0, 0, "first"), (0, 0, 1, "total"), (2, 0, 2, "calls"), (8, 1.5, 3, "name")],
)
def test_the_text_and_the_json_are_those_of_the_command(depth, min_ms, order, sort):
    main = """
    static pz_frame_tree *filtered(pz_side side, char **arguments)
    {
        pz_frame_tree *whole = pz_read_frames(side, 0);
        pz_frame_tree *tree =
            pz_filter_rows(whole, atoi(arguments[1]), atof(arguments[2]), atoi(arguments[3]));
        free(whole);
        return tree;
    }

    int main(int count, char **arguments)
    {
        pz_start_recording("rec", NULL);
        play(count, 2);
        printf("%s--\\n%s", pz_frames_text(filtered(0, arguments), filtered(1, arguments)),
               pz_frames_json(pz_read_frames(0, 0), pz_read_frames(1, 0)));
    }
    """
    text, trees = output_of(GAME + main, depth, min_ms, order).stdout.split("--\n")
    options = "--brief", "--depth", depth, "--min-ms", min_ms, "--sort", sort
    assert text == perfzone("frames", "rec", *options).stdout
    assert "  post " in text
    assert ("blur" in text) == (depth > 0 and not min_ms)
    assert strict_json(trees) == pz.load("rec").frames(brief=True).as_dict()


def test_a_programs_own_tree_is_filtered_and_its_names_stay_text():
    main = r"""
    int main(void)
    {
        pz_row rows[] = {
            {.name = "b", .depth = 0, .ms = 2, .calls = 1},
            {.name = "tiny", .depth = 1, .ms = 0.1, .calls = 9},
            {.name = "inside tiny", .depth = 2, .ms = 1, .calls = 1},
            {.name = "c", .depth = 0, .ms = 2, .calls = 3},
            {.name = "a\n\"\x1b[2J\xff\xc2\x9b\xc3\xa9", .depth = 0, .ms = 5, .percent = NAN},
        };
        pz_frame_tree tree = {.frames = 1, .ms = 9, .row_count = 4, .rows = rows}, none = {0};
        show(pz_filter_rows(&tree, 8, 0.5, PZ_BY_TIME));
        show(pz_filter_rows(&tree, 1, 0, PZ_BY_CALLS));
        show(pz_filter_rows(&tree, 8, 99, PZ_BY_NAME));
        tree.rows += 4, tree.row_count = 1;
        printf("--\n%s--\n%s", pz_frames_text(&tree, &none), pz_frames_json(&tree, &none));
        return pz_filter_rows(NULL, 1, 0, 0) || pz_frames_text(&tree, NULL) ||
               pz_average_frames(0, NULL) || pz_frames_trace(NULL);
    }
    """
    filtered, text, trees = sections(output_of(main).stdout)
    assert filtered.splitlines() == [
        *("1 frames: rows", "0 b 1", "0 c 3"),
        *("1 frames: rows", "0 c 3", "0 b 1 +", "1 tiny 9"),
        "1 frames: the filter hides every row",
    ]
    assert text.splitlines()[-1] == r'  a\x0a"\x1b[2J\xff\x9bé'.ljust(56) + f"{5:13.3f}{'-':>11}"
    (node,) = strict_json(trees)["cpu"]["zones"]
    assert (node["name"], node["percent"]) == ('a\n"\x1b[2J\\xff\x9bé', None)


def test_the_trace_has_each_call_where_it_ran():
    main = """
    int main(void)
    {
        pz_start_recording("rec", NULL);
        play(4, 0);
        puts(pz_frames_trace(pz_list_frames(0)));
    }
    """
    events = strict_json(output_of(GAME + main).stdout)["traceEvents"]
    tracks = {
        (event["pid"], event["tid"]): event["args"]["name"]
        for event in events
        if event["name"] == "thread_name"
    }
    assert sorted(tracks.values()) == ["Frames", "Queue", "loader", "main"]

    def slices(events):
        found = [event for event in events if event["ph"] == "X"]
        origin = next(event["ts"] for event in found if event["name"] == "Frame 0")
        return sorted((each["name"], round(each["ts"] - origin, 3), each["dur"]) for each in found)

    exported = json.loads(perfzone("export", "rec", "--format", "trace").stdout)["traceEvents"]
    assert slices(events) == slices(exported)


def test_clearing_drops_the_open_frames_calls_from_a_list_too():
    main = """
    static void mark(const char *name)
    {
        pz_end(pz_begin(name));
        pz_add_gpu_zone(name, 1, 2, PZ_CURRENT_FRAME, 0, NULL, PZ_DEVICE_CLOCK);
    }

    int main(void)
    {
        pz_start_recording(NULL, NULL);
        pz_set_thread_name("main");
        pz_frame(), pz_frame(), mark("before");
        pz_clear_frame_history();
        pz_call call = pz_begin("after"); /* A clock may be too coarse to part them by itself. */
        for (int64_t start = pz_now_ns(); pz_now_ns() < start + 1000000;)
            continue;
        pz_end(call);
        pz_add_gpu_zone("after", 5, 6, PZ_CURRENT_FRAME, 0, NULL, PZ_DEVICE_CLOCK);
        pz_frame();
        show(pz_average_frames(PZ_CPU_ZONES, pz_list_frames(0)));
        show(pz_average_frames(PZ_GPU_ZONES, pz_list_frames(0)));
    }
    """
    assert output_of(main).stdout.splitlines() == [
        *("1 frames: rows", "0 main 1 +", "1 after 1"),
        *("1 frames: rows", "0 Queue 1 +", "1 after 1"),
    ]


def test_an_empty_result_says_why():
    main = """
    static void ask(void)
    {
        pz_saved saved = pz_save_frames("never", 0);
        show(pz_read_frames(PZ_CPU_ZONES, 0));
        printf("%s\\n%d %s\\n--\\n", pz_list_frames(0)->problem, saved.error, saved.problem);
    }

    int main(void)
    {
        pz_frame(), pz_frame(), ask(), ask();
        pz_start_recording(NULL, NULL), ask();
        pz_frame(), ask();
        pz_frame(), pz_clear_frame_history(), ask();
        pz_frame();
        show(pz_read_frames(PZ_CPU_ZONES, 0)), show(pz_read_frames(PZ_GPU_ZONES, 0));
        show(pz_read_frame_span(PZ_CPU_ZONES, 50, 60));
        pz_set_enabled(PZ_CPU_ZONES, false), pz_set_enabled(PZ_GPU_ZONES, false);
        show(pz_read_frames(PZ_CPU_ZONES, 0)), show(pz_read_frames(PZ_GPU_ZONES, 0));
    }
    """
    result = output_of(main)
    *asked, rest = sections(result.stdout)
    reasons = ["no recording is running"] * 2
    reasons += ["no frame has been recorded", "no frame has finished;", "since the history was"]
    for answers, reason in zip(asked, reasons, strict=True):
        assert [reason in line for line in answers.splitlines()] == [True] * 3
        assert f"\n{errno.ENODATA} there are no frames to save" in answers
    assert rest.splitlines() == [
        "1 frames: no call ended in these frames",
        "0 frames: no GPU zone has been added to these frames",
        "0 frames: the history has no finished frame with such an index",
        "1 frames: CPU zones are switched off; see pz_set_enabled",
        "0 frames: GPU zones are switched off; see pz_set_enabled",
    ]
    (message,) = result.stderr.splitlines()
    assert "pz_read_frames has no frames, as no recording is running" in message


SAVING_UNDER_LOAD = """
    #include <sched.h>
    #include <stdatomic.h>

    static atomic_long jobs[2];
    static atomic_bool is_over;

    static void *work(void *count)
    {
        PZ_ZONE("worker");
        while (!is_over) {
            PZ_ZONE("job");
            for (int part = 0; part < 100; part++) {
                PZ_ZONE("part");
            }
            if (++*(atomic_long *)count % 16 == 0)
                sched_yield();
        }
        return NULL;
    }

    int main(int count, char **arguments)
    {
        pz_start_recording(count > 1 ? arguments[1] : NULL, NULL);
        pthread_t workers[2];
        for (int at = 0; at < 2; at++)
            pthread_create(&workers[at], NULL, work, &jobs[at]);
        for (int saves = 0; saves < 3;) {
            long enough = jobs[0] + jobs[1] + 2000; /* These fill most of the size limit. */
            while (jobs[0] + jobs[1] < enough) {
                int64_t frame = pz_frame();
                PZ_ZONE("update");
                pz_tag_int("number", frame);
                sched_yield();
            }
            pz_frame(), pz_frame();
            char path[32];
            sprintf(path, "dumps/%d", saves);
            pz_saved saved = pz_save_frames(path, 0);
            if (!saved.error)
                printf("%zu\\n", saved.frames), saves++;
        }
        is_over = true;
        for (int at = 0; at < 2; at++)
            pthread_join(workers[at], NULL);
    }
"""


def named(calls, name):
    return calls.filter(pc.field("name") == name).to_pylist()


@pytest.mark.parametrize("arguments", [[], ["rec"]])
def test_saving_is_whole_while_other_threads_reuse_the_blocks(arguments):
    result = output_of(SAVING_UNDER_LOAD, *arguments, env={"PERFZONE_MAX_SIZE": "4M"})
    counts = list(map(int, result.stdout.split()))
    assert len(counts) == 3
    for number, count in enumerate(counts):
        saved = pz.load(f"dumps/{number}")
        frames = saved.frames()
        assert len(frames.times_ms()) == count
        assert not [text for text in frames.as_dict()["warnings"] if "damaged" in text]
        calls = saved.calls()
        parents = calls.group_by(["name", "parent_id"]).aggregate([([], "count_all")]).to_pylist()
        parts = {each["parent_id"]: each["count_all"] for each in parents if each["name"] == "part"}
        # A job of each thread may lie across the end of the last frame.
        sizes = [parts.get(job["call_id"]) for job in named(calls, "job")]
        assert len(sizes) - sizes.count(100) <= 2
        updates = named(calls, "update")
        assert [call["frame"] for call in updates] == [call["tag.number"] for call in updates]


def test_a_failed_save_leaves_the_directory_empty_and_the_program_running():
    main = """
    #include <dirent.h>
    #include <sys/resource.h>

    int main(void)
    {
        pz_start_recording(NULL, NULL);
        pz_frame(), pz_frame();
        struct rlimit usual, small;
        getrlimit(RLIMIT_FSIZE, &usual);
        small = (struct rlimit){70000, usual.rlim_max};
        setrlimit(RLIMIT_FSIZE, &small);
        pz_saved failed = pz_save_frames("dump", 0);
        setrlimit(RLIMIT_FSIZE, &usual);
        printf("%d %s\\n", failed.error, failed.problem);
        printf("%d\\n", pz_save_frames(NULL, 0).error);
        return pz_save_frames("dump", 0).error;
    }
    """
    too_large, no_path = output_of(main).stdout.splitlines()
    assert too_large.startswith(f"{errno.EFBIG} cannot save the frames in dump: ")
    assert no_path == str(errno.EINVAL)
    assert list(pz.load("dump").frames().times_ms()) == [0]


@pytest.mark.unsanitized
def test_listing_and_averaging_do_not_take_the_recorders_lock_for_each_call():
    """A game's panel does both in every frame, while its other threads record."""
    main = """
    #include <dlfcn.h>
    static long locks;
    int pthread_mutex_trylock(pthread_mutex_t *mutex)
    {
        int (*real)(pthread_mutex_t *) = dlsym(RTLD_NEXT, "pthread_mutex_trylock");
        locks++;
        return real(mutex);
    }

    int main(void)
    {
        pz_start_recording(NULL, NULL);
        for (int64_t frame = pz_frame(); frame < 10; frame = pz_frame()) {
            for (uint64_t call = 0; call < 500; call++) {
                PZ_ZONE("step");
                pz_add_gpu_zone("draw", call, call + 1, frame, 0, NULL, PZ_DEVICE_CLOCK);
            }
        }
        locks = 0;
        pz_frame_list *list = pz_list_frames(0);
        pz_frame_tree *cpu = pz_average_frames(PZ_CPU_ZONES, list);
        pz_frame_tree *gpu = pz_average_frames(PZ_GPU_ZONES, list);
        printf("%g %g %ld", cpu->rows[1].calls, gpu->rows[1].calls, locks);
    }
    """
    output = run([compiled(PRELUDE + main, "-D_GNU_SOURCE", "-ldl")]).stdout
    cpu_calls, gpu_calls, locks = map(int, output.split())
    assert cpu_calls == gpu_calls == 500
    assert 0 < locks < 500


def test_it_all_compiles_away():
    main = """
    int main(void)
    {
        pz_frame_list *list = pz_list_frames(0);
        pz_frame_tree *tree = pz_filter_rows(pz_average_frames(PZ_CPU_ZONES, list), 1, 0, 0);
        puts(pz_save_frames("dump", 0).problem);
        return pz_frames_text(tree, pz_read_frame_span(PZ_GPU_ZONES, 0, 1)) ||
               pz_frames_json(tree, tree) || pz_frames_trace(list) || pz_thread_names() ||
               pz_frame_history() || pz_thread_index() != -1;
    }
    """
    program = compiled(PRELUDE + main, "-DPERFZONE_DISABLE", link=False)
    assert run([program]).stdout == "perfzone was compiled out\n"

/* The functions of perfzone.h for marking frames and GPU zones, and for the history's totals. */

#include "api/frames.h"

#include <inttypes.h>
#include <stdio.h>

#include "allocations/own.h"
#include "api/api.h"
#include "record/base/generation.h"
#include "record/base/lock.h"
#include "record/base/text.h"
#include "record/buffer/history.h"
#include "record/meters/overhead.h"
#include "replay/frame_rows.h"
#include "support/zone_names.h"

/* A duration this long comes only from a timestamp that has wrapped around. */
#define DURATION_LIMIT_NS (UINT64_C(1) << 62)

int64_t pz_frame(void) { return pz_private_frame(); }
int64_t pz_frame_index(void) { return pz_private_frame_index(); }
void pz_clear_frame_history(void) { pz_private_clear_history(); }

void pz_set_frame_history(size_t frames)
{
    if (frames < 1 || frames > PZ_MAX_HISTORY)
        pz_complain("the history can hold 1 to %d frames, not %zu", PZ_MAX_HISTORY, frames);
    else
        pz_private_set_history(frames);
}

size_t pz_frame_history(void)
{
    pz_lock();
    size_t frames = pz_history_size();
    pz_unlock();
    return frames;
}

const char *pz_zone_or_queue_name(uint32_t string)
{
    if (string == PZ_AUTOMATIC_NAME)
        return PZ_COLLECTOR_ALIAS;
    return string ? pz_private_string_text(string).bytes : PZ_OVERFLOW_ZONE_NAME;
}

const char *pz_name_of_thread(const pz_frame_list *list, uint32_t thread,
                              char room[PZ_THREAD_NAME_ROOM])
{
    const char *name = NULL;
    if (!list) {
        int size = pz_private_thread_name(thread, room);
        room[pz_max(size, 0)] = '\0';
        name = room;
    } else if (thread < list->thread_count) {
        name = list->thread_names[thread];
    }
    if (name && *name)
        return name;
    sprintf(room, "Thread %" PRIu32, thread);
    return room;
}

struct naming {
    const pz_frame_list *list;
    char room[PZ_THREAD_NAME_ROOM];
};

static bool name_row(void *context, pz_row *row, uint32_t name, bool is_thread)
{
    struct naming *naming = context;
    if (!is_thread)
        row->name = pz_zone_or_queue_name(name);
    else if (name == PZ_FRAME_THREADS)
        row->name = "(other threads)";
    else
        row->name = pz_name_of_thread(naming->list, name, naming->room);
    return true;
}

pz_frame_tree *pz_named_tree(const struct pz_frame_report *report, pz_side side,
                             const pz_frame_list *list)
{
    return pz_tree_of_report(report, side, name_row, &(struct naming){.list = list});
}

const char *pz_frame_tree_problem(const pz_frame_tree *tree)
{
    return tree ? pz_tree_problem(tree) : "out of memory";
}

/* The reason for an empty tree that the state of the recorder gives, or NULL. */
static const char *why_empty(const struct pz_frame_report *report, pz_side side)
{
    if (!report->spans.count) {
        pz_lock();
        const char *problem = pz_history_why_empty();
        pz_unlock();
        return problem ? problem : "the history has no finished frame with such an index";
    }
    if (pz_is_enabled(side))
        return NULL;
    return side == PZ_GPU_ZONES ? "GPU zones are switched off; see pz_set_enabled"
                                : "CPU zones are switched off; see pz_set_enabled";
}

/* Frees the report. It is not whole if memory ran out. */
static pz_frame_tree *tree_of_history(struct pz_frame_report *report, bool is_whole, pz_side side)
{
    pz_frame_tree *tree = is_whole ? pz_named_tree(report, side, NULL) : NULL;
    if (tree && !tree->row_count)
        pz_tree_set_problem(tree, why_empty(report, side));
    pz_frame_report_free(report);
    return tree;
}

pz_frame_tree *pz_read_frames(pz_side side, size_t last)
{
    /* The other reasons come and go as a program runs, and are only in the tree. */
    if (!(pz_load(&pz_generation) & PZ_GENERATION_RECORDING))
        pz_complain("pz_read_frames has no frames, as no recording is running; call "
                    "pz_start_recording(NULL, NULL) to record in memory, or use `perfzone run`");
    struct pz_frame_report report = {0};
    bool is_whole = pz_private_read_history(0, last ? last : SIZE_MAX, &report);
    return tree_of_history(&report, is_whole, side);
}

pz_frame_tree *pz_read_frame_span(pz_side side, int64_t first, int64_t last)
{
    struct pz_frame_report report = {0};
    struct pz_overhead overhead = pz_lock_as_overhead();
    bool is_whole = pz_history_report_span(first, last, &report);
    pz_unlock_as_overhead(overhead);
    return tree_of_history(&report, is_whole, side);
}

void pz_add_gpu_zone(const char *name, uint64_t start_ns, uint64_t end_ns, int64_t frame, int depth,
                     const char *queue, pz_gpu_clock clock)
{
    if (!pz_is_given(name, __func__, "name"))
        return;
    if (depth < 0) {
        pz_complain("GPU zone '%.200s' has a negative depth, and is not recorded", name);
        return;
    }
    if (end_ns < start_ns || end_ns - start_ns >= DURATION_LIMIT_NS) {
        pz_complain("GPU zone '%.200s' ends before it starts, and is not recorded", name);
        return;
    }
    PZ_OWN_ALLOCATIONS;
    struct pz_gpu_zone *zone = malloc(sizeof *zone); /* It is too large for a small stack. */
    if (!zone)
        return;
    uint32_t zone_id = pz_private_zone(pz_text_of(name), "", 0, PZ_ZONE_GPU);
    if (pz_private_gpu_launch(zone, zone_id, NULL, 0)) {
        uint64_t queue_id = pz_private_gpu_queue(pz_text_of(pz_queue_or_default(queue)));
        pz_private_gpu_add(zone, queue_id, (uint32_t)depth, start_ns, (int64_t)(end_ns - start_ns),
                           frame < 0 ? zone->launch.frame : frame, clock == PZ_CPU_CLOCK);
    }
    free(zone);
}

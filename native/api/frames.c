/* The functions of perfzone.h for frames and GPU zones. */

#include <inttypes.h>
#include <math.h>

#include "allocations/own.h"
#include "api/api.h"
#include "record/base/text.h"
#include "replay/frames.h"
#include "support/zone_names.h"

enum { NAME_BYTES = PZ_MAX_THREAD_NAME_BYTES + 1 };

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

/* A thread's name is copied to `*room`, which is advanced. Any other name lasts for good. */
static const char *name_of(const struct pz_frame_row *row, char **room)
{
    if (row->name == PZ_AUTOMATIC_NAME)
        return PZ_COLLECTOR_ALIAS;
    if (row->level || row->gpu)
        return row->name ? pz_private_string_text(row->name).bytes : PZ_OVERFLOW_ZONE_NAME;
    char *name = *room;
    *room += NAME_BYTES;
    return pz_private_thread_name(row->name, name) < 0 ? "(other threads)" : name;
}

/* The time that a row's percentage is of: that of the frames, or that of all the GPU's queues. */
static double whole_ns_of(const struct pz_frame_report *report, bool gpu)
{
    double whole_ns = 0;
    if (gpu) {
        const struct pz_frame_row *rows = report->rows.items;
        for (size_t at = 0; at < report->rows.count; at++)
            if (rows[at].gpu && rows[at].level == 0)
                whole_ns += (double)rows[at].total_ns;
    } else {
        for (size_t at = 0; at < report->spans.count; at++)
            whole_ns += (double)pz_vector_at(&report->spans, struct pz_frame_span, at).duration_ns;
    }
    return whole_ns;
}

/* The tree, its rows and its threads' names are one allocation, so that free() releases them all.
 */
static pz_frame_tree *tree_of(const struct pz_frame_report *report, bool gpu)
{
    const struct pz_frame_row *rows = report->rows.items;
    size_t count = 0, roots = 0;
    for (size_t at = 0; at < report->rows.count; at++) {
        if (rows[at].gpu == gpu)
            count++;
        if (rows[at].level == 0)
            roots++;
    }
    pz_frame_tree *tree = calloc(1, sizeof *tree + count * sizeof(pz_row) + roots * NAME_BYTES);
    if (!tree)
        return NULL;
    pz_row *shown = (pz_row *)(tree + 1);
    char *room = (char *)(shown + count);

    size_t frames = gpu ? report->gpu_frames : report->spans.count;
    double whole_ns = whole_ns_of(report, gpu);
    double frame_ms = frames ? whole_ns / 1e6 / (double)frames : (double)NAN;
    *tree = (pz_frame_tree){frames, frame_ms, count, shown};
    for (size_t at = 0; at < report->rows.count; at++) {
        const struct pz_frame_row *row = &rows[at];
        if (row->gpu != gpu)
            continue;
        double ms = (double)row->total_ns / 1e6 / (double)frames;
        double calls = row->level ? (double)row->calls / (double)frames : 1;
        double percent = whole_ns != 0 ? 100 * (double)row->total_ns / whole_ns : (double)NAN;
        *shown++ = (pz_row){name_of(row, &room), row->level, ms, calls, percent, {0}};
    }
    return tree;
}

pz_frame_tree *pz_read_frames(pz_side side, size_t last)
{
    struct pz_frame_report report = {0};
    bool is_whole = pz_private_read_history(0, last ? last : SIZE_MAX, &report);
    pz_frame_tree *tree = is_whole ? tree_of(&report, side == PZ_GPU_ZONES) : NULL;
    pz_frame_report_free(&report);
    return tree;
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
        uint64_t queue_id = pz_private_gpu_queue(pz_text_of(queue && *queue ? queue : "Queue"));
        pz_private_gpu_add(zone, queue_id, (uint32_t)depth, start_ns, (int64_t)(end_ns - start_ns),
                           frame < 0 ? zone->launch.frame : frame, clock == PZ_CPU_CLOCK);
    }
    free(zone);
}

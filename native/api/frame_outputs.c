/* The functions of perfzone.h that filter trees, and that write trees and lists as ernie's profiler
 * does. The trace has the CPU as process 1 and the GPU as process 2. */

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "api/frames.h"
#include "export/trace.h"
#include "replay/frame_text.h"

enum { CPU_PID = 1, GPU_PID = 2 };

/* GPU work that starts later than this after its frame has ended is taken to have another clock. */
#define MAX_GPU_LAG_NS UINT64_C(1000000000)

pz_frame_tree *pz_filter_rows(const pz_frame_tree *tree, int depth, double min_ms,
                              pz_row_order order)
{
    return tree ? pz_tree_filtered(tree, depth, min_ms, order) : NULL;
}

/* Makes the bytes a string for the program to free, or else frees them and returns NULL. */
static char *hand_over(struct pz_bytes *bytes)
{
    pz_add_bytes(bytes, "", 1);
    if (bytes->failed)
        pz_vector_free(&bytes->held);
    return bytes->held.items;
}

/* A filter that hides nothing still takes out a lone queue, and evens out a program's own depths.
 */
static char *write_trees(void (*add)(struct pz_bytes *, const pz_frame_tree *,
                                     const pz_frame_tree *),
                         const pz_frame_tree *cpu, const pz_frame_tree *gpu)
{
    pz_frame_tree *shown_cpu = pz_filter_rows(cpu, INT_MAX, 0, PZ_AS_FIRST_SEEN);
    pz_frame_tree *shown_gpu = pz_filter_rows(gpu, INT_MAX, 0, PZ_AS_FIRST_SEEN);
    struct pz_bytes out = {.failed = !shown_cpu || !shown_gpu};
    if (!out.failed)
        add(&out, shown_cpu, shown_gpu);
    free(shown_cpu);
    free(shown_gpu);
    return hand_over(&out);
}

char *pz_frames_text(const pz_frame_tree *cpu, const pz_frame_tree *gpu)
{
    return write_trees(pz_add_trees_text, cpu, gpu);
}

char *pz_frames_json(const pz_frame_tree *cpu, const pz_frame_tree *gpu)
{
    return write_trees(pz_add_trees_json, cpu, gpu);
}

struct frames_trace {
    struct pz_trace trace;
    const pz_frame_list *list;
    struct pz_map named_threads;
    struct pz_vector queues; /* their names, by tid */
};

static struct pz_label label_of(const char *text)
{
    return (struct pz_label){text, text ? strlen(text) : 0, 0};
}

static void name_track(struct pz_trace *trace, struct pz_track track, const char *name)
{
    struct pz_label label = label_of(name);
    pz_add_bytes(&track.name, label.text, label.size);
    trace->bytes.failed |= track.name.failed;
    pz_chrome.track(trace, &track);
    pz_vector_free(&track.name.held);
}

static void add_slice(struct pz_trace *trace, struct pz_track track, const char *name,
                      uint64_t start_ns, uint64_t end_ns)
{
    struct pz_slice slice = {.track = &track,
                             .name = label_of(name),
                             .start_ns = start_ns + trace->shift_ns,
                             .end_ns = pz_max(start_ns, end_ns) + trace->shift_ns};
    pz_chrome.end(trace, &slice, NULL, 0);
}

/* These two name the track when they first meet it. */
static struct pz_track thread_track(struct frames_trace *out, uint32_t thread)
{
    struct pz_track track = {.tid = thread};
    if (!pz_map_get(&out->named_threads, thread)) {
        char room[PZ_THREAD_NAME_ROOM];
        name_track(&out->trace, track, pz_name_of_thread(out->list, thread, room));
        out->trace.bytes.failed |= !pz_map_put(&out->named_threads, thread, out);
    }
    return track;
}

static struct pz_track queue_track(struct frames_trace *out, const char *given)
{
    const char *queue = pz_queue_or_default(given);
    struct pz_track track = {0};
    for (; track.tid < out->queues.count; track.tid++)
        if (!strcmp(pz_vector_at(&out->queues, const char *, track.tid), queue))
            return track;
    name_track(&out->trace, track, queue);
    out->trace.bytes.failed |= !pz_vector_push_pointer(&out->queues, (void *)queue);
    return track;
}

static void add_cpu_side(struct frames_trace *out, const pz_raw_frame *frame)
{
    struct pz_trace *trace = &out->trace;
    struct pz_track frames = {.number = 1};
    if (frame == out->list->frames)
        name_track(trace, frames, "Frames");
    char name[32];
    sprintf(name, "Frame %" PRId64, frame->index);
    add_slice(trace, frames, name, frame->start_ns, frame->end_ns);
    for (size_t at = 0; at < frame->zone_count[PZ_CPU_ZONES]; at++) {
        const pz_frame_zone *zone = &frame->zones[PZ_CPU_ZONES][at];
        add_slice(trace, thread_track(out, zone->thread), zone->name, zone->start_ns, zone->end_ns);
    }
}

/* The zones stay where they ran. If they cannot be on the frame's clock, the earliest is moved to
 * the start of the frame and the others with it. */
static void add_gpu_side(struct frames_trace *out, const pz_raw_frame *frame)
{
    const pz_frame_zone *zones = frame->zones[PZ_GPU_ZONES];
    size_t count = frame->zone_count[PZ_GPU_ZONES];
    uint64_t earliest_ns = UINT64_MAX;
    for (size_t at = 0; at < count; at++)
        earliest_ns = pz_min(earliest_ns, zones[at].start_ns);
    bool shares_clock =
        earliest_ns >= frame->start_ns && earliest_ns <= frame->end_ns + MAX_GPU_LAG_NS;
    uint64_t shift_ns = shares_clock ? 0 : frame->start_ns - earliest_ns;
    for (size_t at = 0; at < count; at++)
        add_slice(&out->trace, queue_track(out, zones[at].queue), zones[at].name,
                  zones[at].start_ns + shift_ns, zones[at].end_ns + shift_ns);
}

static void add_process(struct frames_trace *out, uint64_t pid, const char *name,
                        void (*add_side)(struct frames_trace *, const pz_raw_frame *))
{
    out->trace.pid = pid;
    pz_chrome.process(&out->trace, label_of(name));
    for (size_t at = 0; at < out->list->count; at++)
        add_side(out, &out->list->frames[at]);
}

char *pz_frames_trace(const pz_frame_list *list)
{
    if (!list)
        return NULL;
    struct frames_trace out = {.trace.shift_ns = list->count ? -list->frames->start_ns : 0,
                               .list = list};
    struct pz_bytes *bytes = &out.trace.bytes;
    pz_add_literal(bytes, "{\"displayTimeUnit\":\"ms\",\"traceEvents\":[");
    size_t first_comma = bytes->held.count; /* Every event starts with one. */
    add_process(&out, CPU_PID, "CPU", add_cpu_side);
    add_process(&out, GPU_PID, "GPU", add_gpu_side);
    if (!out.queues.count)
        queue_track(&out, NULL);
    pz_add_literal(bytes, "\n]}");
    if (!bytes->failed)
        pz_vector_at(&bytes->held, char, first_comma) = ' ';
    pz_map_free(&out.named_threads);
    pz_vector_free(&out.queues);
    return hand_over(bytes);
}

/* The functions of perfzone.h for raw frames and the threads' names. The calls are found by
 * replaying a copy of the last frames' blocks. */

#include "allocations/own.h"
#include "api/frames.h"
#include "record/base/thread.h"
#include "record/buffer/recent.h"
#include "record/threads/attach.h"

/* A call, until all have been found and each can have its place in the list. */
struct found_zone {
    pz_frame_zone zone;
    uint32_t frame; /* its place among the frames */
    pz_side side;
};

/* The sink of frames, with its own `begin` and `end`. */
struct finder {
    struct pz_frames frames;
    struct pz_history_clearing cleared;
    struct pz_vector found;
    struct pz_map texts; /* by string */
};

/* Finding a text takes the recorder's lock, so each is found once. */
static const char *text_of(struct finder *finder, uint32_t string)
{
    const char *text = pz_map_get(&finder->texts, string);
    if (!text) {
        text = pz_zone_or_queue_name(string);
        pz_map_put(&finder->texts, string, (void *)text);
    }
    return text;
}

static const char *name_of_zone(struct finder *finder, uint32_t zone)
{
    return text_of(finder, pz_string_of_name(pz_catalog_name_of(finder->frames.catalog, zone)));
}

static bool end(struct pz_sink *sink, struct pz_replayed_thread *thread,
                const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    (void)thread;
    struct finder *finder = (struct finder *)sink;
    const struct pz_call_state *state = &call->state;
    const struct pz_frame *frame = pz_frames_owner(&finder->frames, call, result);
    if (!frame)
        return true;
    bool gpu = pz_is_queue(state->thread);
    uint64_t end_ns = state->start_ns + result->duration_ns;
    if (gpu ? state->id < finder->cleared.gpu_id
            : end_ns < finder->cleared.time_ns || end_ns >= frame->end_ns)
        return true;
    struct found_zone *found = pz_vector_push(&finder->found, struct found_zone);
    if (!found)
        return false;
    *found = (struct found_zone){
        .zone = {.name = name_of_zone(finder, state->zone),
                 .start_ns = state->start_ns,
                 .end_ns = end_ns,
                 .depth = state->depth,
                 .thread = gpu ? 0 : (uint32_t)state->thread,
                 .queue = gpu ? text_of(finder, pz_queue_name(state->thread)) : NULL},
        .frame = (uint32_t)(frame - (const struct pz_frame *)finder->frames.list.items),
        .side = gpu ? PZ_GPU_ZONES : PZ_CPU_ZONES,
    };
    return true;
}

/* Appends a found_zone for each call of the frames. Returns false if memory runs out. */
static bool find_zones(const struct pz_recent *recent, struct pz_vector *found)
{
    struct finder finder = {.cleared = recent->cleared};
    pz_frames_init(&finder.frames, &recent->catalog, false);
    finder.frames.sink.begin = pz_sink_ignore_begin;
    finder.frames.sink.end = end;
    finder.frames.list = recent->frames; /* It is only borrowed. */
    struct pz_replay replay;
    pz_replay_init(&replay, &recent->catalog, &finder.frames.sink,
                   (struct pz_window){0, UINT64_MAX});
    for (size_t at = 0; at < recent->events.count; at++) {
        struct pz_block block = pz_recent_block(recent, at);
        pz_replay_block(&replay, &block);
    }
    pz_replay_finish(&replay);
    bool ok = !replay.out_of_memory;
    pz_replay_free(&replay);
    pz_map_free(&finder.texts);
    *found = finder.found;
    return ok;
}

static int by_end(const void *left, const void *right)
{
    const pz_frame_zone *a = left, *b = right;
    if (a->end_ns != b->end_ns)
        return a->end_ns < b->end_ns ? -1 : 1;
    return pz_compare_numbers(b->depth, a->depth);
}

/* One thread's calls are in order already. */
static void sort_by_end(pz_frame_zone *zones, size_t count)
{
    for (size_t at = 1; at < count; at++) {
        if (zones[at].end_ns < zones[at - 1].end_ns) {
            qsort(zones, count, sizeof *zones, by_end);
            return;
        }
    }
}

/* Gives each side of each frame its run of `zones`, and fills those in. */
static void deal_zones(const struct pz_vector *found, pz_raw_frame *frames, size_t frame_count,
                       pz_frame_zone *zones)
{
    const struct found_zone *all = found->items;
    for (size_t at = 0; at < found->count; at++)
        frames[all[at].frame].zone_count[all[at].side]++;
    const pz_frame_zone *next = zones;
    for (pz_raw_frame *frame = frames; frame < frames + frame_count; frame++) {
        for (pz_side side = PZ_CPU_ZONES; side <= PZ_GPU_ZONES; side++) {
            frame->zones[side] = next;
            next += frame->zone_count[side];
            frame->zone_count[side] = 0;
        }
    }
    for (size_t at = 0; at < found->count; at++) {
        pz_raw_frame *frame = &frames[all[at].frame];
        pz_side side = all[at].side;
        ((pz_frame_zone *)frame->zones[side])[frame->zone_count[side]++] = all[at].zone;
    }
    for (pz_raw_frame *frame = frames; frame < frames + frame_count; frame++)
        for (pz_side side = PZ_CPU_ZONES; side <= PZ_GPU_ZONES; side++)
            sort_by_end((pz_frame_zone *)frame->zones[side], frame->zone_count[side]);
}

/* Allocates so many zeroed bytes, and after them the threads' names as pz_thread_names gives them.
 * Returns NULL if memory runs out. */
static void *with_thread_names(size_t bytes, size_t *count)
{

    char name[PZ_THREAD_NAME_ROOM];
    *count = 0;
    while (pz_private_thread_name(*count, name) >= 0)
        ++*count;
    char *memory = calloc(1, bytes + (*count + 1) * sizeof(char *) + *count * PZ_THREAD_NAME_ROOM);
    if (!memory)
        return NULL;
    char **names = (void *)(memory + bytes);
    for (size_t at = 0; at < *count; at++) {
        names[at] = (char *)(names + *count + 1) + at * PZ_THREAD_NAME_ROOM;
        pz_private_thread_name(at, names[at]);
    }
    return memory;
}

static pz_frame_list *list_of(const struct pz_recent *recent, const struct pz_vector *found)
{
    size_t count = recent->frames.count, thread_count;
    size_t bytes =
        sizeof(pz_frame_list) + count * sizeof(pz_raw_frame) + found->count * sizeof(pz_frame_zone);
    pz_frame_list *list = with_thread_names(bytes, &thread_count);
    if (!list)
        return NULL;
    pz_raw_frame *frames = (void *)(list + 1);
    for (size_t at = 0; at < count; at++) {
        const struct pz_frame *frame = &pz_vector_at(&recent->frames, struct pz_frame, at);
        frames[at] = (pz_raw_frame){.index = (int64_t)frame->record.index,
                                    .start_ns = frame->record.start_ns,
                                    .end_ns = frame->end_ns};
    }
    deal_zones(found, frames, count, (void *)(frames + count));
    *list = (pz_frame_list){.count = count,
                            .frames = frames,
                            .thread_count = thread_count,
                            .thread_names = (void *)((char *)list + bytes),
                            .problem = recent->problem};
    return list;
}

pz_frame_list *pz_list_frames(size_t last)
{
    PZ_OWN_ALLOCATIONS;
    struct pz_overhead overhead = pz_private_overhead_begin();
    struct pz_recent recent;
    struct pz_vector found = {0};
    bool ok = pz_recent_take(&recent, last ? last : SIZE_MAX);
    if (ok && recent.frames.count)
        ok = find_zones(&recent, &found);
    pz_frame_list *list = ok ? list_of(&recent, &found) : NULL;
    pz_vector_free(&found);
    pz_recent_free(&recent);
    pz_private_overhead_end(overhead);
    return list;
}

char **pz_thread_names(void)
{
    size_t count;
    return with_thread_names(0, &count);
}

int64_t pz_thread_index(void)
{
    const struct pz_thread *thread = pz_attach_thread();
    return thread ? (int64_t)thread->identity.index : -1;
}

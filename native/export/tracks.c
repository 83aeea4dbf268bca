/* Makes and names the tracks of a trace, and finds the calls that do not nest on them. */

#include "export/tracks.h"

#include "export/args.h"

/* A server starts tasks without end, so the idle ones' tracks are closed from time to time. */
enum { MAX_IDLE_TASK_GROUPS = 4096 };

/* How many idle lanes are looked at before a new one is made. */
enum { LANES_TRIED = 16 };

/* The key of a group is the number of its thread, with one of these bits or neither. */
#define OF_TASK (UINT64_C(1) << 63)
#define OF_KEPT (UINT64_C(1) << 62)

void pz_track_open(struct pz_trace *trace, struct pz_track *track)
{
    track->number = trace->next_number++;
    trace->failed |= track->name.failed;
    if (trace->format->track)
        trace->format->track(trace, track);
}

void pz_track_close(struct pz_trace *trace, struct pz_track *track)
{
    if (trace && trace->format->close)
        trace->format->close(trace, track);
    pz_vector_free(&track->name.held);
    pz_vector_free(&track->pending.held);
}

static void close_group(struct pz_tracks *tracks, struct pz_track_group *group)
{
    pz_track_close(tracks->trace, &group->track);
    for (size_t at = 0; at < group->lanes.count; at++) {
        pz_track_close(tracks->trace, pz_vector_at(&group->lanes, struct pz_track *, at));
        free(pz_vector_at(&group->lanes, void *, at));
    }
    pz_vector_free(&group->lanes);
    free(group);
}

static void close_idle_task_groups(struct pz_tracks *tracks)
{
    for (size_t at = 0; at < tracks->groups.capacity;) {
        struct pz_track_group *group = tracks->groups.entries[at].value;
        if (group && group->key & OF_TASK && !group->open_calls) {
            /* Another entry may move into this slot, so the slot is looked at again. */
            close_group(tracks, pz_map_take(&tracks->groups, group->key));
            tracks->task_groups--;
        } else {
            at++;
        }
    }
    tracks->busy_task_groups = tracks->task_groups;
}

/* Names the track of a thread or queue. It also gets the thread's id, unless a track has that. */
static bool name_thread(struct pz_tracks *tracks, struct pz_track *track, uint64_t index, bool kept)
{
    const struct pz_replayed_thread *thread =
        pz_map_get(&tracks->first_replay->threads_by_index, index);
    if (pz_is_queue(index)) {
        struct pz_label name = pz_string_label(tracks->first_replay->catalog, pz_queue_name(index));
        pz_add_literal(&track->name, "GPU ");
        pz_add_bytes(&track->name, name.text, name.size);
    } else if (thread && thread->name.count) {
        pz_add_bytes(&track->name, thread->name.items, thread->name.count);
    } else {
        pz_add_literal(&track->name, "Thread ");
        pz_add_decimal(&track->name, index);
    }
    if (kept)
        pz_add_literal(&track->name, " (slowest of the older calls)");
    if (kept || !thread || thread->tid > INT32_MAX || pz_map_get(&tracks->tids, thread->tid))
        return true;
    track->tid = thread->tid;
    return pz_map_put(&tracks->tids, thread->tid, tracks);
}

static void name_task(struct pz_track *track, const uint64_t *task)
{
    const struct pz_task_record *record = pz_task_in(task);
    pz_add_bytes(&track->name, record + 1, record->name_bytes);
    if (!record->name_bytes)
        pz_add_literal(&track->name, "Task");
}

static uint64_t group_key(uint64_t thread, const uint64_t *task, bool kept)
{
    enum { TASK_BITS = 40 };
    if (kept)
        return OF_KEPT | thread;
    if (task)
        return OF_TASK | thread << TASK_BITS | pz_arg_of(*task);
    return thread;
}

struct pz_track_group *pz_track_group_of(struct pz_tracks *tracks, uint64_t thread,
                                         const uint64_t *task, bool kept)
{
    uint64_t key = group_key(thread, task, kept);
    struct pz_track_group *group = pz_map_get(&tracks->groups, key);
    if (pz_likely(group))
        return group;
    if (tracks->task_groups > 2 * tracks->busy_task_groups + MAX_IDLE_TASK_GROUPS)
        close_idle_task_groups(tracks);
    group = calloc(1, sizeof *group);
    if (!group || !pz_map_put(&tracks->groups, key, group)) {
        free(group);
        return NULL;
    }
    group->key = key;
    group->innermost = &group->base;
    if (key & OF_TASK)
        tracks->task_groups++;
    if (!tracks->trace)
        return group;
    if (task && !kept)
        name_task(&group->track, task);
    else if (!name_thread(tracks, &group->track, thread, kept))
        return NULL;
    pz_track_open(tracks->trace, &group->track);
    return group;
}

static void unlink_nesting(struct pz_track_group *group, struct pz_nesting *nesting)
{
    nesting->outer->floor_ns = pz_max(nesting->outer->floor_ns, nesting->floor_ns);
    if (nesting->inner)
        nesting->inner->outer = nesting->outer;
    else
        group->innermost = nesting->outer;
    nesting->outer->inner = nesting->inner;
    nesting->outer = NULL;
}

bool pz_nesting_begin(struct pz_tracks *tracks, struct pz_track_group *group,
                      struct pz_nesting *nesting, uint64_t id, uint64_t start_ns)
{
    *nesting = (struct pz_nesting){.id = id, .floor_ns = start_ns};
    if (start_ns < group->innermost->floor_ns)
        return pz_ids_add(&tracks->overlapping, id);
    nesting->outer = group->innermost;
    nesting->outer->inner = nesting;
    group->innermost = nesting;
    return true;
}

bool pz_nesting_end(struct pz_tracks *tracks, struct pz_track_group *group,
                    struct pz_nesting *nesting, uint64_t end_ns, bool in_order, bool yields)
{
    bool ok = true;
    if (!nesting->outer)
        return true;
    while (nesting->inner && in_order && !yields) {
        ok &= pz_ids_add(&tracks->overlapping, group->innermost->id);
        unlink_nesting(group, group->innermost);
    }
    if (in_order && !nesting->inner && end_ns >= nesting->floor_ns)
        nesting->floor_ns = end_ns;
    else
        ok &= pz_ids_add(&tracks->overlapping, nesting->id);
    unlink_nesting(group, nesting);
    return ok;
}

struct pz_track *pz_lane_take(struct pz_tracks *tracks, struct pz_track_group *group,
                              uint64_t start_ns)
{
    struct pz_track **lanes = group->lanes.items;
    for (size_t at = group->lanes.count; at && at + LANES_TRIED > group->lanes.count; at--) {
        struct pz_track *idle = lanes[at - 1];
        if (idle->last_ns <= start_ns) {
            lanes[at - 1] = lanes[--group->lanes.count];
            return idle;
        }
    }
    struct pz_track *lane = calloc(1, sizeof *lane);
    if (!lane)
        return NULL;
    pz_add_bytes(&lane->name, group->track.name.held.items, group->track.name.held.count);
    pz_add_literal(&lane->name, " (overlapping)");
    pz_track_open(tracks->trace, lane);
    return lane;
}

bool pz_lane_give(struct pz_tracks *tracks, struct pz_track_group *group, struct pz_track *lane,
                  uint64_t end_ns)
{
    lane->last_ns = end_ns;
    if (pz_vector_push_pointer(&group->lanes, lane))
        return true;
    pz_track_close(tracks->trace, lane);
    free(lane);
    return false;
}

void pz_tracks_close(struct pz_tracks *tracks)
{
    for (size_t at = 0; at < tracks->groups.capacity; at++)
        if (tracks->groups.entries[at].value)
            close_group(tracks, tracks->groups.entries[at].value);
    pz_map_free(&tracks->groups);
    pz_map_free(&tracks->tids);
    tracks->task_groups = tracks->busy_task_groups = 0;
}

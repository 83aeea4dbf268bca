#include "export/tracks.h"

#include "export/args.h"

/* A server starts tasks without end, so the idle ones' tracks are closed from time to time. */
enum { IDLE_TASK_HOMES = 4096, LANES_TRIED = 16 };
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

static void close_home(struct pz_tracks *tracks, struct pz_home *home)
{
    pz_track_close(tracks->trace, &home->track);
    for (size_t at = 0; at < home->lanes.count; at++) {
        pz_track_close(tracks->trace, pz_vector_at(&home->lanes, struct pz_track *, at));
        free(pz_vector_at(&home->lanes, void *, at));
    }
    pz_vector_free(&home->lanes);
    free(home);
}

static void close_idle_task_homes(struct pz_tracks *tracks)
{
    for (size_t at = 0; at < tracks->homes.capacity;) {
        struct pz_home *home = tracks->homes.entries[at].value;
        if (home && home->key & OF_TASK && !home->open_calls) {
            close_home(tracks, pz_map_take(&tracks->homes, home->key)); /* another may move here */
            tracks->task_homes--;
        } else {
            at++;
        }
    }
    tracks->busy_task_homes = tracks->task_homes;
}

static bool name_thread(struct pz_tracks *tracks, struct pz_track *track, uint64_t index, bool kept)
{
    const struct pz_replayed_thread *thread = pz_map_get(&tracks->planned->threads_by_index, index);
    if (pz_is_queue(index)) {
        struct pz_label name = pz_string_label(tracks->planned->catalog, pz_queue_name(index));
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
    const struct pz_task_record *record = (const void *)(task + 1);
    pz_add_bytes(&track->name, record + 1, record->name_bytes);
    if (!record->name_bytes)
        pz_add_literal(&track->name, "Task");
}

struct pz_home *pz_home_of(struct pz_tracks *tracks, uint64_t thread, const uint64_t *task,
                           bool kept)
{
    uint64_t key = kept   ? OF_KEPT | thread
                   : task ? OF_TASK | thread << 40 | pz_arg_of(*task)
                          : thread;
    struct pz_home *home = pz_map_get(&tracks->homes, key);
    if (pz_likely(home))
        return home;
    if (tracks->task_homes > 2 * tracks->busy_task_homes + IDLE_TASK_HOMES)
        close_idle_task_homes(tracks);
    if (!(home = calloc(1, sizeof *home)) || !pz_map_put(&tracks->homes, key, home)) {
        free(home);
        return NULL;
    }
    home->key = key;
    home->innermost = &home->base;
    tracks->task_homes += key >= OF_TASK;
    if (!tracks->trace)
        return home;
    if (task && !kept)
        name_task(&home->track, task);
    else if (!name_thread(tracks, &home->track, thread, kept))
        return NULL;
    pz_track_open(tracks->trace, &home->track);
    return home;
}

static void unlink_fit(struct pz_home *home, struct pz_fit *fit)
{
    fit->outer->floor_ns = pz_max(fit->outer->floor_ns, fit->floor_ns);
    *(fit->inner ? &fit->inner->outer : &home->innermost) = fit->outer;
    fit->outer->inner = fit->inner;
    fit->outer = NULL;
}

bool pz_fit_begin(struct pz_tracks *tracks, struct pz_home *home, struct pz_fit *fit, uint64_t id,
                  uint64_t start_ns)
{
    *fit = (struct pz_fit){.id = id, .floor_ns = start_ns};
    if (start_ns < home->innermost->floor_ns)
        return pz_ids_add(&tracks->misfits, id);
    fit->outer = home->innermost;
    home->innermost = fit->outer->inner = fit;
    return true;
}

bool pz_fit_end(struct pz_tracks *tracks, struct pz_home *home, struct pz_fit *fit, uint64_t end_ns,
                bool in_order, bool yields)
{
    bool ok = true;
    if (!fit->outer)
        return true;
    while (fit->inner && in_order && !yields) {
        ok = pz_ids_add(&tracks->misfits, home->innermost->id) && ok;
        unlink_fit(home, home->innermost);
    }
    if (in_order && !fit->inner && end_ns >= fit->floor_ns)
        fit->floor_ns = end_ns;
    else
        ok = pz_ids_add(&tracks->misfits, fit->id) && ok;
    unlink_fit(home, fit);
    return ok;
}

struct pz_track *pz_lane_take(struct pz_tracks *tracks, struct pz_home *home, uint64_t start_ns)
{
    struct pz_track **lanes = home->lanes.items, *lane;
    for (size_t at = home->lanes.count; at && at + LANES_TRIED > home->lanes.count; at--) {
        if ((lane = lanes[at - 1])->last_ns <= start_ns) {
            lanes[at - 1] = lanes[--home->lanes.count];
            return lane;
        }
    }
    if ((lane = calloc(1, sizeof *lane))) {
        pz_add_bytes(&lane->name, home->track.name.held.items, home->track.name.held.count);
        pz_add_literal(&lane->name, " (overlapping)");
        pz_track_open(tracks->trace, lane);
    }
    return lane;
}

bool pz_lane_give(struct pz_tracks *tracks, struct pz_home *home, struct pz_track *lane,
                  uint64_t end_ns)
{
    void **place = pz_vector_push(&home->lanes, void *);
    lane->last_ns = end_ns;
    if (place) {
        *place = lane;
    } else {
        pz_track_close(tracks->trace, lane);
        free(lane);
    }
    return place;
}

void pz_tracks_close(struct pz_tracks *tracks)
{
    for (size_t at = 0; at < tracks->homes.capacity; at++)
        if (tracks->homes.entries[at].value)
            close_home(tracks, tracks->homes.entries[at].value);
    pz_map_free(&tracks->homes);
    pz_map_free(&tracks->tids);
    tracks->task_homes = tracks->busy_task_homes = 0;
}

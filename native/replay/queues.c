/* Places GPU intervals on the process's clock, nests them, and plays them as calls. */

#include "replay/queues.h"

#include "replay/calls.h"

/* An interval waits for its parent until at least this many more have come. */
enum { HELD_INTERVALS = 4096 };

typedef struct pz_interval_record interval;

/* The payload of a PZ_INTERVAL, or NULL if it is not valid. */
static const interval *interval_in(const uint64_t *record)
{
    const interval *zone = pz_payload(record, sizeof *zone);
    if (!zone || !zone->id || zone->id >> PZ_CALL_ID_BITS || !pz_is_queue(zone->queue))
        return NULL;
    return zone;
}

/* Chooses a zone's start on the process's clock.
 *
 * A zone keeps the offset of the one before, unless its bounds forbid that. An aligned outermost
 * zone goes as early as it can, since the lower bound is the tighter. Without a comparison of the
 * clocks the bounds are loose, and only the first zone of a frame is moved back. */
static uint64_t place(struct pz_lane *lane, const interval *zone, bool outermost,
                      uint64_t last_end_ns)
{
    bool aligned = zone->flags & PZ_INTERVAL_ALIGNED;
    bool is_first = outermost && (zone->launch.frame < 0 || zone->launch.frame != lane->frame);
    uint64_t start_ns = zone->start_ns + lane->offset_ns;
    if (!lane->placed || start_ns > INT64_MAX)
        start_ns = zone->earliest_ns ? zone->earliest_ns : zone->latest_ns;
    else if (aligned && outermost)
        start_ns = pz_min(start_ns, last_end_ns);
    if (zone->latest_ns && (aligned || is_first))
        start_ns = pz_min(start_ns, zone->latest_ns);
    if (aligned || outermost)
        start_ns = pz_max(start_ns, zone->earliest_ns);
    lane->placed = true;
    lane->offset_ns = start_ns - zone->start_ns;
    lane->frame = zone->launch.frame;
    return start_ns;
}

/* The most by which the chosen start can be wrong, or -1 if the zone has no usable bounds. */
static int64_t error_of(const interval *zone, uint64_t start_ns)
{
    if (!zone->earliest_ns || zone->earliest_ns > zone->latest_ns)
        return -1;
    return (int64_t)pz_max(pz_sub_or_zero(start_ns, zone->earliest_ns),
                           pz_sub_or_zero(zone->latest_ns, start_ns));
}

/* Gives the sink a zone's launch, with the error filled in, and then the zone's tags. */
static bool annotate(struct pz_sink *sink, struct pz_replayed_call *call, const uint64_t *record,
                     int64_t error_ns)
{
    const interval *zone = interval_in(record);
    struct {
        uint64_t head;
        struct pz_launch_record launch;
    } note = {pz_long(PZ_LAUNCH, sizeof note / 8, 0), zone->launch};
    note.launch.error_ns = error_ns;
    bool ok = sink->annotate(sink, call, (const void *)&note);
    struct pz_records tags = {(const uint64_t *)(zone + 1), record + pz_words_of(*record), 0};
    const uint64_t *tag;
    while (ok && pz_records_next(&tags, &tag))
        if (pz_kind_of(*tag) == PZ_TAG && pz_is_valid_value(tag))
            ok = sink->annotate(sink, call, tag);
    return ok;
}

/* Begins the call for a valid interval. Returns false if memory runs out. */
static bool begin(struct pz_replay *replay, struct pz_replayed_thread *queue,
                  const uint64_t *record)
{
    const interval *zone = interval_in(record);
    queue->now_ns = place(&queue->lane, zone, queue->top == &queue->base, queue->now_ns);
    int64_t error_ns = error_of(zone, queue->now_ns);
    queue->lane.error_ns = pz_max(queue->lane.error_ns, (uint64_t)error_ns);
    struct pz_replayed_call *call =
        pz_call_begin(replay, queue, pz_id_in(record), zone->id, queue->now_ns, 0);
    if (call && replay->sink->annotate && !(call->state.flags & PZ_CALL_HIDDEN))
        replay->out_of_memory |= !annotate(replay->sink, call, record, error_ns);
    return call != NULL;
}

static void end(struct pz_replay *replay, struct pz_replayed_thread *queue, int64_t duration_ns)
{
    queue->now_ns = queue->top->state.start_ns + (uint64_t)duration_ns;
    pz_call_end_slow_path(replay, queue);
}

static int by_frame_start_and_depth(const void *left, const void *right)
{
    const interval *a = interval_in(*(const uint64_t *const *)left),
                   *b = interval_in(*(const uint64_t *const *)right);
    if (a->launch.frame != b->launch.frame)
        return a->launch.frame < b->launch.frame ? -1 : 1;
    if (a->start_ns != b->start_ns)
        return a->start_ns < b->start_ns ? -1 : 1;
    if (a->depth != b->depth)
        return a->depth < b->depth ? -1 : 1;
    return pz_compare_numbers(a->id, b->id);
}

/* One entry in the stack of intervals that are being nested. */
struct level {
    const interval *zone;
    uint64_t covered_ns, covered_until_ns; /* by its children, which may overlap */
    bool played;                           /* its call has begun */
};

static uint64_t end_of(const interval *zone)
{
    return zone->start_ns + (uint64_t)zone->duration_ns;
}

static bool is_inside(const interval *zone, const interval *parent)
{
    return zone->depth > parent->depth && zone->start_ns >= parent->start_ns &&
           zone->start_ns <= end_of(parent);
}

/* Adds the part of a child that no earlier child has covered to its parent's covered time. */
static void cover(struct level *parent, const interval *zone)
{
    uint64_t to_ns = pz_min(end_of(zone), end_of(parent->zone));
    parent->covered_ns += pz_sub_or_zero(to_ns, pz_max(zone->start_ns, parent->covered_until_ns));
    parent->covered_until_ns = pz_max(parent->covered_until_ns, to_ns);
}

static void leave(struct pz_replay *replay, struct pz_replayed_thread *queue, struct level *level)
{
    if (level->played) {
        queue->top->state.covered_ns = level->covered_ns;
        end(replay, queue, level->zone->duration_ns);
    }
}

/* Nests the intervals into trees. A tree is played if the id of its top is below `roots_before`, or
 * for an orphan below `orphans_before`. Otherwise the tree is held again. */
static void play_sorted(struct pz_replay *replay, struct pz_replayed_thread *queue,
                        const uint64_t **sorted, size_t count, uint64_t roots_before,
                        uint64_t orphans_before)
{
    struct level *levels = malloc(count * sizeof *levels);
    if (!levels) {
        replay->out_of_memory = true;
        return;
    }
    size_t depth = 0;
    bool due = false; /* whether the current tree is to be played */
    for (size_t at = 0; at < count; at++) {
        const interval *zone = interval_in(sorted[at]);
        while (depth && !is_inside(zone, levels[depth - 1].zone))
            leave(replay, queue, &levels[--depth]);
        if (depth)
            cover(&levels[depth - 1], zone);
        else
            due = zone->id < (zone->depth ? orphans_before : roots_before);
        bool played = false;
        if (due)
            played = begin(replay, queue, sorted[at]);
        else
            pz_queues_hold(replay, queue, sorted[at]);
        levels[depth++] = (struct level){.zone = zone, .played = played};
    }
    while (depth)
        leave(replay, queue, &levels[--depth]);
    free(levels);
}

/* Sorts the intervals that one lane holds, and plays those that are due. */
static void release(struct pz_replay *replay, struct pz_replayed_thread *queue,
                    uint64_t roots_before, uint64_t orphans_before)
{
    struct pz_vector held = queue->lane.held;
    size_t count = queue->lane.held_count;
    if (!count)
        return;
    const uint64_t **sorted = malloc(count * sizeof *sorted);
    if (!sorted) {
        replay->out_of_memory = true;
        return;
    }
    queue->lane.held = (struct pz_vector){0};
    queue->lane.held_count = 0;
    struct pz_records records = pz_records_in(&held);
    for (size_t at = 0; at < count; at++)
        pz_records_next(&records, &sorted[at]);
    qsort(sorted, count, sizeof *sorted, by_frame_start_and_depth);
    play_sorted(replay, queue, sorted, count, roots_before, orphans_before);
    free(sorted);
    pz_vector_free(&held);
}

void pz_queues_release(struct pz_replay *replay, uint64_t orphans_before)
{
    for (size_t number = 0; number < replay->threads.count; number++)
        release(replay, pz_replay_thread_at(replay, number), UINT64_MAX, orphans_before);
}

void pz_queues_hold(struct pz_replay *replay, struct pz_replayed_thread *queue,
                    const uint64_t *record)
{
    if (!interval_in(record))
        return;
    if (pz_words_add(&queue->lane.held, record, pz_words_of(*record)))
        queue->lane.held_count++;
    else
        replay->out_of_memory = true;
}

void pz_queues_add(struct pz_replay *replay, const uint64_t *record)
{
    const interval *zone = interval_in(record);
    if (!zone)
        return;
    struct pz_replayed_thread *queue = pz_replay_thread(replay, zone->queue);
    if (!queue) {
        replay->out_of_memory = true;
        return;
    }
    if (zone->duration_ns < 0) {
        /* This is a timer's zone, whose end follows. No other can be open around an outermost
         * one. */
        while (!zone->depth && queue->top != &queue->base)
            pz_call_abandon(replay, queue);
        begin(replay, queue, record);
        return;
    }
    pz_queues_hold(replay, queue, record);
    queue->lane.added++;
    if (queue->lane.added % HELD_INTERVALS == 0) {
        release(replay, queue, queue->lane.old_id, queue->lane.old_id);
        queue->lane.old_id = zone->id;
    }
}

void pz_queues_end(struct pz_replay *replay, const uint64_t *record)
{
    const struct pz_interval_end_record *ending = pz_payload(record, sizeof *ending);
    if (!ending || !ending->id || !pz_is_queue(ending->queue))
        return;
    struct pz_replayed_thread *queue = pz_map_get(&replay->threads_by_index, ending->queue);
    if (!queue)
        return;
    const struct pz_replayed_call *call = queue->top;
    while (call && call->state.id != ending->id)
        call = call->below;
    if (!call)
        return;
    while (queue->top != call)
        pz_call_abandon(replay, queue);
    if (ending->duration_ns < 0)
        pz_call_abandon(replay, queue);
    else
        end(replay, queue, ending->duration_ns);
}

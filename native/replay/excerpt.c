/* Collects the ids of an excerpt's calls. Each take_ function adds a call if it belongs for one
 * reason, and returns false only if memory runs out. */

#include "replay/excerpt.h"

static bool has_span(const struct pz_excerpt *excerpt)
{
    return excerpt->span.from_ns < excerpt->span.to_ns;
}

static bool take_if(struct pz_excerpt *excerpt, uint64_t id, bool wanted)
{
    if (!wanted || pz_ids_contain(&excerpt->ids, id))
        return true;
    excerpt->has_grown = true;
    return pz_ids_add(&excerpt->ids, id);
}

static bool take_child(struct pz_excerpt *excerpt, uint64_t id, uint64_t parent_id)
{
    return take_if(excerpt, id, !has_span(excerpt) && pz_ids_contain(&excerpt->ids, parent_id));
}

static bool take_overlapping(struct pz_excerpt *excerpt, uint64_t id, uint64_t thread,
                             uint64_t start_ns, uint64_t duration_ns)
{
    bool goes_by_time = has_span(excerpt) && (excerpt->first_frame < 0 || !pz_is_queue(thread));
    bool overlaps =
        start_ns < excerpt->span.to_ns && start_ns + duration_ns >= excerpt->span.from_ns;
    return take_if(excerpt, id, goes_by_time && overlaps);
}

/* Takes a GPU zone that a call or a frame of the excerpt launched. */
static bool take_launched(struct pz_excerpt *excerpt, uint64_t id, const uint64_t *record)
{
    const struct pz_launch_record *launch = pz_launch_in(record);
    if (!launch)
        return true;
    if (!take_child(excerpt, id, launch->call))
        return false;
    bool is_in_frames = excerpt->first_frame >= 0 && launch->frame >= excerpt->first_frame &&
                        launch->frame <= excerpt->last_frame;
    return take_if(excerpt, id, is_in_frames);
}

static bool take_by_values(struct pz_excerpt *excerpt, uint64_t id, struct pz_records values)
{
    if (!take_child(excerpt, id, pz_spawner_in(values)))
        return false;
    const uint64_t *record;
    while (pz_records_next(&values, &record))
        if (!take_launched(excerpt, id, record))
            return false;
    return true;
}

static bool begin(struct pz_sink *sink, struct pz_replayed_thread *thread,
                  struct pz_replayed_call *call, const struct pz_replayed_call *parent)
{
    if (call->state.flags & PZ_CALL_MADE_UP)
        return true;
    uint64_t above = parent ? parent->state.id : pz_spawner_of(thread);
    return take_child((struct pz_excerpt *)sink, call->state.id, above);
}

static bool end(struct pz_sink *sink, struct pz_replayed_thread *thread,
                const struct pz_replayed_call *call, const struct pz_call_result *result)
{
    (void)thread;
    return take_overlapping((struct pz_excerpt *)sink, call->state.id, call->state.thread,
                            call->state.start_ns, result->duration_ns);
}

static bool annotate(struct pz_sink *sink, struct pz_replayed_call *call, const uint64_t *record)
{
    return take_launched((struct pz_excerpt *)sink, call->state.id, record);
}

struct link {
    uint64_t id, parent_id;
};

/* Puts take_child() off until the snapshot has been loaded. */
static bool take_child_later(struct pz_excerpt *excerpt, uint64_t id, uint64_t parent_id)
{
    struct link *link = pz_vector_push(&excerpt->links, struct link);
    if (!link)
        return false;
    *link = (struct link){id, parent_id};
    return true;
}

static int by_id(const void *left, const void *right)
{
    const struct link *a = left, *b = right;
    return pz_compare_numbers(a->id, b->id);
}

/* A snapshot lists its calls in any order. A parent has the lower id, so sorting puts it first. */
static bool snapshot_loaded(struct pz_sink *sink)
{
    struct pz_excerpt *excerpt = (struct pz_excerpt *)sink;
    struct link *links = excerpt->links.items;
    bool ok = true;
    if (links)
        qsort(links, excerpt->links.count, sizeof *links, by_id);
    for (size_t at = 0; ok && at < excerpt->links.count; at++)
        ok = take_child(excerpt, links[at].id, links[at].parent_id);
    pz_vector_free(&excerpt->links);
    return ok;
}

static bool restore(struct pz_sink *sink, const uint64_t *record, struct pz_records values)
{
    struct pz_excerpt *excerpt = (struct pz_excerpt *)sink;
    const struct pz_row_record *row = pz_row_in(record);
    if (!row)
        return true;
    uint64_t id = (uint64_t)row->call_id;
    if (!take_child_later(excerpt, id, (uint64_t)row->parent_id))
        return false;
    if (!take_by_values(excerpt, id, values))
        return false;
    return take_overlapping(excerpt, id, (uint64_t)row->thread, (uint64_t)row->start_ns,
                            (uint64_t)row->duration_ns);
}

static bool restore_open_call(struct pz_sink *sink, struct pz_replayed_call *call, uint64_t node,
                              struct pz_records values)
{
    (void)node;
    struct pz_excerpt *excerpt = (struct pz_excerpt *)sink;
    if (!take_child_later(excerpt, call->state.id, call->state.parent_id))
        return false;
    return take_by_values(excerpt, call->state.id, values);
}

void pz_excerpt_init(struct pz_excerpt *excerpt)
{
    *excerpt = (struct pz_excerpt){.sink = {.begin = begin,
                                            .end = end,
                                            .annotate = annotate,
                                            .restore = restore,
                                            .restore_open_call = restore_open_call,
                                            .snapshot_loaded = snapshot_loaded},
                                   .first_frame = -1};
}
